"""The model that a run starts from: a new window network, a new head on a transformer, or a saved NeuroCRF."""

from pathlib import Path
from typing import Any

from transformers import AutoConfig

from hf_neurocrf.errors import NeuroCRFError, loading
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models import NeuroCRFConfig, NeuroCRFForTokenClassification, NeuroCRFTokenizer, WindowConfig
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.training.data import RunData
from hf_neurocrf.training.recipes import TRANSFORMER, WINDOW, Recipe
from hf_neurocrf.training.window import build_window_model, text_unit

Start = tuple[NeuroCRFForTokenClassification, NeuroCRFTokenizer]


def encoder_config(encoder: str | Path) -> Any:
    if encoder == "window":
        return WindowConfig()
    with loading(encoder, "an encoder"):
        return AutoConfig.from_pretrained(encoder, trust_remote_code=False)


def recipe_for(config: Any) -> Recipe:
    return WINDOW if isinstance(config.get_text_config(), WindowConfig) else TRANSFORMER


def starting_model(
    encoder: str | Path, config: Any, data: RunData, model_scheme: str | None, settings: dict[str, Any]
) -> Start:
    """`config` is the encoder's, and `settings` are further arguments for whichever function makes the model."""
    settings = settings | {"data_scheme": data.scheme.name}
    if isinstance(config, NeuroCRFConfig):
        return _saved_model(encoder, data, model_scheme, settings)
    scheme = get_scheme(model_scheme or ("BIOES" if data.scheme.has_spans else "plain"))
    labels, settings = data.labels(scheme), settings | {"scheme": scheme.name}
    if encoder == "window":
        return build_window_model(data.training, labels, **settings)
    _check_columns(data, [])
    # The head has a learning rate of its own here, so the transitions need less of a lift. Adam needs float32 weights.
    defaults: dict[str, Any] = {"transition_scale": 10.0, "dtype": "float32"}
    unit = text_unit(word for sentence in data.training for word in sentence.words)
    with loading(encoder, "an encoder"):
        model = NeuroCRFForTokenClassification.from_encoder_pretrained(encoder, labels, **defaults | settings)
        return model, NeuroCRFTokenizer.from_encoder_pretrained(encoder, unit)


def _saved_model(name: str | Path, data: RunData, model_scheme: str | None, settings: dict[str, Any]) -> Start:
    saved = Tagger.from_pretrained(name)
    config = saved.model.config
    if model_scheme and get_scheme(model_scheme).name != config.scheme:
        raise NeuroCRFError(f"{name} is in {config.scheme}, and a trained model's scheme cannot change")
    _check_columns(data, saved.tokenizer.column_names)
    return saved.model.float().extended(data.labels(config.tag_scheme), **settings), saved.tokenizer


def _check_columns(data: RunData, known: list[str]) -> None:
    if unused := data.training[0].columns.keys() - known:
        raise NeuroCRFError(
            f"this encoder takes no {min(unused)} column: columns are for a window encoder built with them"
        )
