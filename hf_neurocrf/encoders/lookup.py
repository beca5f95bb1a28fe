"""Finding an encoder's class by its name, and asking the same questions of a small encoder and of a transformer."""

from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from hf_neurocrf.encoder_names import SMALL_ENCODERS
from hf_neurocrf.encoders import transformer
from hf_neurocrf.encoders.base import WordConfig, WordModel
from hf_neurocrf.encoders.profile import EncoderProfile


def small_encoders() -> dict[str, type[WordModel]]:
    """Return each small encoder's model class, by the encoder's name."""
    return {name: resolve_name(path) for name, path in SMALL_ENCODERS.items()}


def profile_of(config: PreTrainedConfig, frozen: bool = False) -> EncoderProfile:
    """Return the profile of an encoder.

    Args:
        config: the encoder's config, or that of a tagger which holds it.
        frozen: whether the encoder's weights stay fixed in training, which gives a transformer another recipe.
    """
    encoder = config.get_text_config()
    return encoder.profile if isinstance(encoder, WordConfig) else transformer.profile(encoder, frozen)


def embedding_layers(encoder: PreTrainedModel) -> list[nn.Module]:
    """Return the layers whose outputs are the encoder's input embeddings, which adversarial training moves."""
    return encoder.embedding_layers() if isinstance(encoder, WordModel) else transformer.embedding_layers(encoder)


def pop_features_for_output(encoder: nn.Module, inputs: dict[str, Any]) -> Tensor | None:
    """For a transformer, remove `feature_ids` from `inputs` and return them: they are concatenated to its output.

    A small encoder takes them as input, so for it this changes nothing and returns None.
    """
    return None if isinstance(encoder, WordModel) else inputs.pop("feature_ids", None)
