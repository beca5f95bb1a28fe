"""The inputs that only some encoders take, such as LayoutLM's `bbox`."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from types import MethodType
from typing import Any

from torch import nn

from hf_neurocrf.errors import NeuroCRFError

# The arguments of an encoder that a tagger sets itself, or that are for generating text.
_NOT_INPUTS = {"use_cache", "past_key_values", "cache_position", "encoder_hidden_states", "encoder_attention_mask"}
_USUAL = "position_ids"  # nearly every transformer takes it, so `forward` names it


def own_inputs(encoder: nn.Module, forward: Callable[..., Any]) -> tuple[str, ...]:
    """Return the names of the encoder's inputs beyond the tokenizer's, given the tagger's `forward`."""
    known = _NOT_INPUTS | (inspect.signature(forward).parameters.keys() - {_USUAL})
    parameters = inspect.signature(encoder.forward).parameters
    return tuple(name for name, each in parameters.items() if each.kind != each.VAR_KEYWORD and name not in known)


def check_inputs(given: Mapping[str, Any], taken: tuple[str, ...]) -> None:
    """Refuse by name an input that the encoder would not use. Many encoders would accept it, and ignore it."""
    if unknown := [name for name in given if name not in taken]:  # torch 2.11 cannot compile `keys() - taken`
        raise NeuroCRFError(f"this model's encoder takes no {min(unknown)}")


class NamingEncoderInputs:
    """Decorates `forward`, so that its signature on each model names that model's `encoder_inputs`.

    The Trainer keeps the columns that the signature names. A fixed list would keep `bbox` for BERT, which takes none.
    """

    def __init__(self, forward: Callable[..., Any]) -> None:
        self._forward = forward

    def __get__(self, model: Any, owner: Any = None) -> Any:
        if model is None:
            return self._forward
        if model.encoder_inputs in ((), (_USUAL,)):
            return MethodType(self._forward, model)

        @wraps(self._forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            return self._forward(*args, **kwargs)

        *named, rest = inspect.signature(self._forward).parameters.values()
        names = [name for name in model.encoder_inputs if name != _USUAL]
        added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names]
        forward.__signature__ = inspect.Signature([*named, *added, rest])  # type: ignore[attr-defined]
        return MethodType(forward, model)
