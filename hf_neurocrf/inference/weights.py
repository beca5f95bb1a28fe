"""A model's weights as the arrays that the runtime takes. They may come from torch's modules or from a saved file."""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Any

import numpy as np

from hf_neurocrf.linear.weights import Weights
from hf_neurocrf.runtime.head import layer_prefix
from hf_neurocrf.text.features.key_layout import KeyLayout
from hf_neurocrf.text.features.word_pieces import PIECES_PER_WORD

Arrays = dict[str, np.ndarray]
Weight = Callable[[str], np.ndarray]  # gives one of a module's parameters or buffers, by its name there


def of_head(weight: Weight, kind: str, label_term: bool, scale: float, legal: Iterable[np.ndarray]) -> Arrays:
    """Return what `ArrayHead` takes. `legal` are the head's `Constraints`, and `scale` its `transition_scale`."""
    pairs, start, end = legal

    def scores(name: str, allowed: np.ndarray) -> np.ndarray:
        return np.where(allowed, 0 if kind == "softmax" else scale * weight(name), -inf).astype(np.float32)

    ends = {"start": scores("start_bias", start), "end": scores("end_bias", end)}
    if kind != "full-rank":
        return ends | {
            "weight": weight("weight"),
            "bias": weight("bias"),
            "transitions": scores("transition_bias", pairs),
        }
    first = weight("start_weight")
    return ends | {
        "weight": weight("label_weight") if label_term else np.zeros_like(first),
        "bias": np.zeros(len(first), np.float32),
        "first_weight": first,
        "legal": pairs,
        "pair_weight": weight("pair_weight"),
        "pair_bias": scale * weight("transition_bias"),
    }


def of_layers(heads: Iterable[Arrays]) -> Arrays:
    """Return what `ArrayHeads` takes, given what `of_head` returned for each layer."""
    return {layer_prefix(layer) + name: array for layer, arrays in enumerate(heads) for name, array in arrays.items()}


def of_indicators(weight: Weight, layout: KeyLayout, is_sparse: bool) -> Arrays:
    """Return a features encoder's part of what `IndicatorScorer` takes. Its keys and weights are not copied."""
    parts, edges = layout.as_arrays()
    arrays = {"parts": parts, "edges": edges, "keys": weight("keys")}
    if is_sparse:
        return arrays | {name: weight(f"indicators.{name}") for name in Weights._fields}
    table = weight("indicators.weight")
    offsets = np.arange(0, table.size + 1, table.shape[1], dtype=np.int32)
    return arrays | {"offsets": offsets, "columns": np.empty(0, np.int16), "values": table.ravel()}


def of_window(weight: Weight, config: Mapping[str, Any], bounds: Any) -> Arrays:
    """Return a window encoder's part of what `WindowScorer` takes. Its tables are not copied.

    `config` has the fields of its `WindowConfig`, and `bounds` are those to which its activation clips.
    """
    arrays = {"hidden_weight": weight("hidden.weight"), "hidden_bias": weight("hidden.bias")}
    arrays |= {"boundary": weight("boundary.weight")[0], "bounds": np.array(bounds, np.float32)}
    if config["has_vectors"]:
        arrays |= {"vectors": weight("vectors"), "vector_scales": weight("vector_scale")}
    piece_tables = len(config.get("piece_dims", ()))
    arrays |= {f"pieces.{index}": weight(f"pieces.{index}.vectors") for index in range(piece_tables)}
    features = range(len(config["feature_sizes"]) - PIECES_PER_WORD * piece_tables)
    tables = [
        weight("words.weight")[: config["trained_vocab_size"]],
        *(weight(f"features.{n}.weight") for n in features),
    ]
    for column, table in enumerate(tables):
        scale = config["feature_scale" if column else "word_update_scale"]
        arrays |= {f"embeddings.{column}": table, f"scales.{column}": np.full(table.shape[1], scale, np.float32)}
    return arrays
