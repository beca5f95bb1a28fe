"""Scores from a torch model: over numpy's arrays where that gives the same, and otherwise by the model."""

from collections.abc import Iterator
from inspect import isroutine
from itertools import chain
from operator import eq
from typing import Any

import torch
from torch import Tensor, nn
from xxhash import xxh3_64_intdigest

from hf_neurocrf.encoders.indicators.features_config import FeaturesConfig
from hf_neurocrf.encoders.placement import input_device
from hf_neurocrf.encoders.window import WindowConfig
from hf_neurocrf.inference.arrays import activation_bounds, has_array_scorer, scorer_arrays
from hf_neurocrf.inference.out_of_memory import TorchOutOfMemoryError, is_out_of_memory
from hf_neurocrf.kernels.batch import Batch
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.runtime.bundle import new_scorer
from hf_neurocrf.runtime.core import Score
from hf_neurocrf.text.token_ids import Tokens

_PLAIN_TYPES = (torch.float32, torch.bool, torch.int16, torch.int32, torch.int64)


class ModelScorer:
    """The function that gives scores, for a model whose weights, layers or device may change between any two calls.

    Attributes:
        is_sole_holder: whether nothing else refers to the model, which then cannot change and need not be checked.
    """

    def __init__(self, model: NeuroCRFForTokenClassification) -> None:
        self._model, self.is_sole_holder = model, False
        self._snapshot: _Snapshot | None = None

    @property
    def model(self) -> NeuroCRFForTokenClassification:
        self.is_sole_holder = False
        return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)  # a copy's arrays would not share the memory of its model

    def __call__(self, tokens: Tokens, max_tokens: int | None) -> list[Batch]:
        try:
            return (self._table() or self._by_model)(tokens, max_tokens)
        except Exception as error:
            if is_out_of_memory(error):
                raise TorchOutOfMemoryError(error) from error
            raise

    def _table(self) -> Score | None:
        snapshot = self._snapshot
        if snapshot is None or not (self.is_sole_holder or snapshot.is_current()):
            if not isinstance(self._model.config.text_config, WindowConfig | FeaturesConfig):
                return None
            self._snapshot = snapshot = _Snapshot(self._model)
        return snapshot.scorer

    @torch.inference_mode()
    def _by_model(self, tokens: Tokens, max_tokens: int | None) -> list[Batch]:
        device = input_device(self._model)
        inputs: dict[str, Any] = {name: torch.from_numpy(ids).to(device) for name, ids in tokens.model_inputs().items()}
        if max_tokens:
            inputs["max_tokens"] = max_tokens
        model = self._model  # a subclass may override `distribution`
        chains = model.distributions(**inputs) if model.config.span_layers > 1 else [model.distribution(**inputs)]
        return [chain.as_arrays() for chain in chains]


class _Snapshot:
    """A model's scorer over arrays, if it can have one, and all that must be unchanged for the scorer to stay right.

    torch counts a tensor's changes, but not those made through `.data`, so the weights are hashed at every call.
    Tables are left out, since the scorer reads them afresh. The private dicts of `nn.Module` are read because its
    public methods take longer than tagging a sentence does.
    """

    def __init__(self, model: Any) -> None:
        modules, self.scorer = list(model.modules()), None
        holders = [each for module in modules for each in (module._modules, module._parameters, module._buffers)]
        hooks = [each for module in modules for each in (module._forward_hooks, module._forward_pre_hooks)]
        self._counted, self._holders = [*map(vars, modules), *holders, *hooks], list(filter(None, holders))
        self._settings = vars(model.config.text_config), list(map(vars, model.heads))
        self._activation = getattr(model.encoder, "activation", None)
        self._tables = [module for module in modules if isinstance(module, nn.Embedding)]
        self._tensors, self._weights = [], []
        self._members = list(self._find_members())  # held, so that no other object can take one's id
        tensors = [*model.parameters(), *model.buffers()]
        if has_array_scorer(model) and not any(map(_is_altered, modules)):
            self._tensors = [tensor for tensor in tensors if type(tensor) in (Tensor, nn.Parameter) and tensor.is_cpu]
        if len(self._tensors) == len(tensors) and all(map(_is_plain_tensor, tensors)):
            layers = [getattr(model.encoder, name) for name in ("hidden", "boundary") if hasattr(model.encoder, name)]
            layers += model.heads
            self._weights = [
                each.detach().numpy() for layer in layers for each in (*layer.parameters(), *layer.buffers())
            ]
            self.scorer = new_scorer(scorer_arrays(model))
        self._state = list(self._describe())

    def is_current(self) -> bool:
        # The addresses come first, since a tensor that has moved may have freed the memory that would be hashed.
        return all(map(eq, self._describe(), self._state))

    def _find_members(self) -> Iterator[Any]:
        return chain.from_iterable(map(dict.values, self._holders))

    def _describe(self) -> Iterator[list[Any]]:
        encoder, heads = self._settings
        yield [
            encoder.get("word_update_scale"),
            encoder.get("feature_scale"),
            *[each.get("transition_scale") for each in heads],
        ]
        yield [activation_bounds(self._activation), *[table.max_norm for table in self._tables]]
        yield list(map(len, self._counted))
        yield list(map(id, self._find_members()))
        yield list(map(Tensor.data_ptr, self._tensors))
        yield list(map(xxh3_64_intdigest, self._weights))


def _is_altered(module: nn.Module) -> bool:
    """Tell whether a module has hooks, or a method that its class does not. Tagging never calls the whole model."""
    replaced = {name for name in vars(module) if isroutine(getattr(type(module), name, None))}
    if isinstance(module, NeuroCRFForTokenClassification):
        return type(module) is not NeuroCRFForTokenClassification or bool(replaced - {"forward"})
    return bool(replaced or module._forward_hooks or module._forward_pre_hooks)


def _is_plain_tensor(tensor: Tensor) -> bool:
    is_aligned = tensor.data_ptr() % tensor.element_size() == 0
    return tensor.dtype in _PLAIN_TYPES and tensor.is_contiguous() and is_aligned
