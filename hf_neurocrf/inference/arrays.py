"""Whether the runtime's arrays can stand for a torch model, and those arrays."""

from functools import partial
from math import inf
from operator import attrgetter
from typing import Any

import numpy as np
from torch import nn

from hf_neurocrf.encoders.indicators.features_model import FeaturesModel
from hf_neurocrf.encoders.indicators.sparse_table import SparseTable
from hf_neurocrf.encoders.window import WindowModel
from hf_neurocrf.inference import weights
from hf_neurocrf.models.heads import FullRankCRFHead, LowRankCRFHead, SoftmaxHead
from hf_neurocrf.runtime.window_scorer import table_size

PLAIN_HEADS: dict[type, str] = {SoftmaxHead: "softmax", LowRankCRFHead: "low-rank", FullRankCRFHead: "full-rank"}


def head_arrays(model: Any) -> weights.Arrays:
    """Return what `ArrayHeads` takes, for a model on the CPU whose heads are among the `PLAIN_HEADS`."""
    return weights.of_layers(map(_of_head, model.heads))


def _of_head(head: Any) -> weights.Arrays:
    weight, label_term = partial(_weight, head), getattr(head, "label_term", False)
    legal = map(weight, ("legal_pairs", "legal_start", "legal_end"))
    return weights.of_head(weight, PLAIN_HEADS[type(head)], label_term, head.transition_scale, legal)


def activation_bounds(activation: Any) -> tuple[float, float] | None:
    """Return the range to which an activation clips its input, or None if it does anything else."""
    if type(activation) is nn.Hardtanh:
        return activation.min_val, activation.max_val
    return (0.0, inf) if type(activation) is nn.ReLU else None


def has_array_scorer(model: Any) -> bool:
    """Tell whether `new_scorer` computes what the model does. An adapter or another activation would change that."""
    encoder = model.encoder
    if (
        not all(type(head) in PLAIN_HEADS for head in model.heads)
        or model.config.has_word_layers
        or model.trained_layers
    ):
        return False
    if type(encoder) is FeaturesModel:
        return type(encoder.indicators) in (nn.Embedding, SparseTable) and not getattr(
            encoder.indicators, "max_norm", None
        )
    if type(encoder) is not WindowModel:
        return False
    tables = [encoder.words, encoder.boundary, *encoder.features]
    return (
        all(type(table) is nn.Embedding and table.max_norm is None for table in tables)
        and type(encoder.hidden) is nn.Linear
        and encoder.hidden.bias is not None
        and activation_bounds(encoder.activation) is not None
        and table_size(encoder.config.window, encoder.width, encoder.config.hidden_size) > 0
    )


def scorer_arrays(model: Any) -> weights.Arrays:
    """Return what `new_scorer` takes, for a model that `has_array_scorer`. Its tables share the model's memory."""
    encoder = model.encoder
    weight = partial(_weight, encoder)
    if isinstance(encoder, FeaturesModel):
        arrays = weights.of_indicators(weight, encoder.templates, isinstance(encoder.indicators, SparseTable))
    else:
        arrays = weights.of_window(weight, vars(encoder.config), activation_bounds(encoder.activation))
    return arrays | head_arrays(model)


def _weight(module: nn.Module, name: str) -> np.ndarray:
    return attrgetter(name)(module).detach().contiguous().numpy()
