"""A saved NeuroCRF, made ready to train further on new data."""

from pathlib import Path
from typing import Any

from hf_neurocrf.data.example import Passage
from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.encoders.transformer import HUB_OPTIONS
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models.configuration import FORMAT_VERSION
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.training.building.model_settings import InputSettings
from hf_neurocrf.training.building.new_model import ModelAndTokenizer
from hf_neurocrf.training.preparing.run_data import RunData


def extend_saved_model(
    name: str | Path, saved: Tagger, data: RunData, first: Passage, model_scheme: str | None, settings: dict[str, Any]
) -> ModelAndTokenizer:
    """Return a saved NeuroCRF in float32, with any labels of `data` that it lacks.

    `first` is a passage of that data, which shows its columns. `settings` go to `extended`.
    """
    config = saved.model.config
    if model_scheme and get_scheme(model_scheme).name != config.scheme:
        raise NeuroCRFError(f"{name} is in {config.scheme}, and a trained model's scheme cannot change")
    if unused := first.columns.keys() - saved.tokenizer.accepted_columns:
        raise NeuroCRFError(f"{name} takes no {min(unused)} column, and a trained model cannot be given one")
    settings = {name: value for name, value in settings.items() if name not in HUB_OPTIONS}
    InputSettings.among(settings)  # which checks their values
    settings = {profile_of(config).dropout_field if key == "dropout" else key: value for key, value in settings.items()}
    if isinstance(config.text_config, WordConfig):
        # A trained small encoder's dropout rates are the only fields of its own config that can change.
        rates = [key for key in settings if key.endswith("dropout") and key in config.text_config]
        config.text_config.update({key: settings.pop(key) for key in rates})
    config.format_version = FORMAT_VERSION
    return saved.model.float().extended(data.labels(config.tag_scheme), **settings), saved.tokenizer
