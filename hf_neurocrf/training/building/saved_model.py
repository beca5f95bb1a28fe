"""A saved NeuroCRF, made ready to train further on new data."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import torch

from hf_neurocrf.data.example import Passage
from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.encoders.transformer import HUB_OPTIONS
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models.configuration import FORMAT_VERSION, OWN_FIELDS, NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.upgrade import places_of_labels
from hf_neurocrf.models.word_tokenization import WordTokenizer
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.tags.spans import parse_tag
from hf_neurocrf.training.building.growing import grown
from hf_neurocrf.training.building.model_settings import InputSettings
from hf_neurocrf.training.building.new_model import ModelAndTokenizer
from hf_neurocrf.training.preparing.run_data import RunData
from hf_neurocrf.training.run_options import TrainingOptions


def extend_saved_model(
    saved: Tagger, data: RunData, passages: Sequence[Passage], options: TrainingOptions, settings: dict[str, Any]
) -> ModelAndTokenizer:
    """Return a saved NeuroCRF in float32, with any labels of `data` that it lacks, and without those to forget.

    A small encoder gets the words of the `passages` too. `settings` go to `extended`.
    """
    config, name, model_scheme = saved.model.config, options.encoder, options.model_scheme
    if model_scheme and get_scheme(model_scheme).name != config.scheme:
        raise NeuroCRFError(f"{name} is in {config.scheme}, and a trained model's scheme cannot change")
    if unused := passages[0].columns.keys() - saved.tokenizer.accepted_columns:
        raise NeuroCRFError(f"{name} takes no {min(unused)} column, and a trained model cannot be given one")
    settings = {name: value for name, value in settings.items() if name not in HUB_OPTIONS}
    InputSettings.among(settings)  # which checks their values
    settings = {profile_of(config).dropout_field if key == "dropout" else key: value for key, value in settings.items()}
    if isinstance(config.text_config, WordConfig):
        # A trained small encoder's dropout rates are the only fields of its own config that can change.
        rates = [key for key in settings if key.endswith("dropout") and key in config.text_config]
        config.text_config.update({key: settings.pop(key) for key in rates})
    config.format_version = FORMAT_VERSION
    old = _without_types(saved.model.float(), data.forgotten_types)
    model = old.extended(data.labels(config.tag_scheme), **settings)
    if isinstance(saved.tokenizer, WordTokenizer) and not options.freeze_encoder:
        labels = len(model.config.labels)
        new_labels = [labels - len(old.config.labels) * (layer < len(old.heads)) for layer in range(len(model.heads))]
        return grown(model, saved.tokenizer, passages, new_labels)
    return model, saved.tokenizer


def _without_types(model: NeuroCRFForTokenClassification, types: Collection[str]) -> NeuroCRFForTokenClassification:
    """Return the model without the labels of these types. The two share their encoder."""
    is_kept = [parse_tag(tag).type not in types for tag in model.config.tags]
    if all(is_kept):
        return model
    kept = {name: getattr(model.config, name) for name in OWN_FIELDS}
    config = NeuroCRFConfig(id2label=dict(enumerate(compress(model.config.labels, is_kept))), **kept)
    config.name_or_path = model.name_or_path
    smaller = NeuroCRFForTokenClassification(config, model.encoder)
    smaller.trained_layers, smaller.word_layers = model.trained_layers, model.word_layers
    for head, smaller_head in zip(model.heads, smaller.heads, strict=True):
        old, new = head.state_dict(), smaller_head.state_dict()
        for name, places in places_of_labels(head, torch.tensor(is_kept)).items():
            new[name].copy_(old[name][places].view_as(new[name]))
    return smaller
