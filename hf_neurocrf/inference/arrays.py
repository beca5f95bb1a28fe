"""A torch model's weights as the arrays that the runtime takes."""

from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hf_neurocrf.encoders.indicators.features_model import FeaturesModel
from hf_neurocrf.encoders.indicators.sparse_table import SparseTable
from hf_neurocrf.encoders.window import WindowModel
from hf_neurocrf.models.heads import FullRankCRFHead, LowRankCRFHead, SoftmaxHead
from hf_neurocrf.runtime.head import layer_prefix
from hf_neurocrf.runtime.window_scorer import table_size

PLAIN_HEADS = (SoftmaxHead, LowRankCRFHead, FullRankCRFHead)


def head_arrays(model: Any) -> dict[str, np.ndarray]:
    """Return what `ArrayHeads` takes, for a model on the CPU whose heads are among the `PLAIN_HEADS`."""
    by_layer = enumerate(map(_of_head, model.heads))
    return {layer_prefix(layer) + name: array for layer, arrays in by_layer for name, array in arrays.items()}


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def _of_head(head: Any) -> dict[str, np.ndarray]:
    # For a hidden state of 0, the scores are the biases.
    zero = torch.zeros(1, 1, head.hidden_size, dtype=torch.float32, device="cpu")
    bias, transitions, start, end = head.dense_scores(zero, zero.new_ones(1, 1, dtype=torch.bool))
    tensors = {"bias": bias[0, 0], "start": start, "end": end}
    if not isinstance(head, FullRankCRFHead):
        return _as_arrays(tensors | {"weight": head.weight, "transitions": transitions})
    tensors |= {"legal": head.legal_pairs, "pair_weight": head.pair_weight, "first_weight": head.start_weight}
    weight = head.label_weight if head.label_term else torch.zeros_like(head.start_weight)
    return _as_arrays(tensors | {"weight": weight, "pair_bias": transitions[0, 0][head.legal_pairs]})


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


def scorer_arrays(model: Any) -> dict[str, np.ndarray]:
    """Return what `new_scorer` takes, for a model that `has_array_scorer`. Its tables share the model's memory."""
    of_encoder = _indicator_arrays if isinstance(model.encoder, FeaturesModel) else _window_arrays
    return of_encoder(model.encoder) | head_arrays(model)


def _indicator_arrays(encoder: Any) -> dict[str, np.ndarray]:
    table, (parts, edges) = encoder.indicators, encoder.templates.as_arrays()
    arrays = {"parts": parts, "edges": edges, "keys": encoder.keys.numpy()}
    if isinstance(table, SparseTable):
        return arrays | _as_arrays(table.state_dict())
    offsets = np.arange(0, table.weight.numel() + 1, table.embedding_dim, dtype=np.int32)
    return (
        arrays | {"offsets": offsets, "columns": np.empty(0, np.int16)} | _as_arrays({"values": table.weight.flatten()})
    )


def _window_arrays(encoder: Any) -> dict[str, np.ndarray]:
    config = encoder.config
    tensors = {"hidden_weight": encoder.hidden.weight, "hidden_bias": encoder.hidden.bias}
    tensors |= {"boundary": encoder.boundary.weight[0]}
    if config.has_vectors:
        tensors |= {"vectors": encoder.vectors, "vector_scales": encoder.vector_scale}
    tensors |= {f"pieces.{index}": table.vectors for index, table in enumerate(encoder.pieces)}
    arrays = {"bounds": np.array(activation_bounds(encoder.activation), np.float32)}
    for column, table in enumerate([encoder.words, *encoder.features]):
        scale = config.feature_scale if column else config.word_update_scale
        tensors[f"embeddings.{column}"] = table.weight if column else table.weight[: config.trained_vocab_size]
        arrays[f"scales.{column}"] = np.full(table.weight.shape[1], scale, np.float32)
    return arrays | _as_arrays(tensors)


def _as_arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().contiguous().numpy() for name, tensor in tensors.items()}
