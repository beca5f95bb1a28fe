"""The features encoder over numpy's arrays."""

from collections.abc import Mapping

import numpy as np

from hf_neurocrf.kernels.batch import Batch
from hf_neurocrf.kernels.indicators import find_rows
from hf_neurocrf.kernels.paths import pad_rows
from hf_neurocrf.kernels.sparse import IN_ORDER, sum_weights
from hf_neurocrf.linear.weights import ONES, Weights
from hf_neurocrf.runtime.head import ArrayHeads
from hf_neurocrf.text.token_ids import Tokens

ARRAYS = ("parts", "edges", "keys", *Weights._fields)


class IndicatorScorer:
    """Scores sentences with a features encoder and its head. Several threads may share one.

    Args:
        arrays: the heads', and the encoder's `ARRAYS`: `parts`, `edges` and `keys`, as `find_rows` takes them, and the
            indicators' `Weights`. The keys and the weights' values are read at each call.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._head = ArrayHeads(arrays)
        self._templates, self._weights = [arrays[name] for name in ARRAYS[:3]], [arrays[name] for name in ARRAYS[3:]]

    def __call__(self, tokens: Tokens, max_tokens: int | None) -> list[Batch]:
        """Score a batch. A template sees only a few words, so `max_tokens` need cut no row."""
        ids, lengths = tokens.ids, tokens.lengths
        mask, places = np.empty((len(lengths), max(lengths.tolist())), bool), np.empty((2, len(ids)), np.int64)
        pad_rows(lengths, mask, places)
        states = np.empty((len(ids), self._head.width), np.float32)
        sum_weights(*find_rows(ids, lengths, *self._templates), ONES, *self._weights, IN_ORDER, states)
        return self._head([states], mask, places[0])


def are_sound(arrays: Mapping[str, np.ndarray], columns: int) -> bool:
    """Tell whether the encoder's arrays fit each other and so many columns of ids. The kernels check no bounds."""
    parts, edges, keys = (arrays[name] for name in ARRAYS[:3])
    kinds = [(each.dtype, each.shape) for each in (parts, edges, keys)]
    if kinds != [("int64", (max(len(parts), 1), 4)), ("int64", (columns,)), ("int64", (max(keys.size, 1),))]:
        return False
    in_order = (parts[:, 0] == (parts[:, 2] < 0).cumsum() - 1).all() and parts[0, 2] < 0
    weights = Weights(*(arrays[name] for name in Weights._fields))
    return bool(in_order and (parts[:, 2] < columns).all() and weights.is_sound(len(keys), arrays["weight"].shape[1]))
