"""The window encoder over numpy's arrays, with a table of the words that it has met."""

from collections.abc import Iterator, Mapping
from threading import Lock
from typing import Any

import numpy as np

from hf_neurocrf.kernels.batch import Batch
from hf_neurocrf.kernels.paths import pad_rows
from hf_neurocrf.kernels.products import apply_layer, pack
from hf_neurocrf.kernels.support.memory import aligned_empty
from hf_neurocrf.kernels.window_table import BOUNDARY, LANES, Table, fill_states
from hf_neurocrf.limits import MAX_TABLE_BYTES
from hf_neurocrf.runtime.head import ArrayHeads
from hf_neurocrf.text.features.word_pieces import PIECES_PER_WORD
from hf_neurocrf.text.token_ids import Tokens

_PIECE = 192  # words whose hidden states are held at once, so that they stay in the processor's cache
_INDEX_BYTES = 16  # the most that a slot takes in the hash table


def table_size(window: int, width: int, hidden_size: int) -> int:
    """Return how many words the table holds for an encoder of these sizes, or 0 if too few for it to work."""
    size = MAX_TABLE_BYTES // (4 * (window * _padded(hidden_size) + width) + _INDEX_BYTES)
    return size if size > _PIECE + window else 0


class WindowScorer:
    """Scores sentences with a window encoder and its head. Several threads may share one.

    The hidden layer is a sum of one product for each place in the window. A word's products are computed when it is
    first met, and kept in a table, which is emptied when it is full.

    Args:
        arrays: the heads', and the encoder's. `hidden_weight` and `hidden_bias` are the hidden layer's, whose outputs
            are clipped to the two `bounds`, and `boundary` is its input beyond a sentence. `embeddings.0` is the words'
            table, each further `embeddings.N` a hand feature's, and `scales.N` multiplies it. To a word's are added any
            `vectors`, times `vector_scales`, and beside those the mean of its rows of each `pieces.N`. These
            tables and scales are read at each call, and the other arrays only now.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays, self._lock = arrays, Lock()
        self._ones = np.ones(len(arrays["scales.0"]), np.float32)  # held, since the table has only its address
        embeddings = list(_describe_tables(arrays, self._ones))
        width = sum(len(scales) for name, scales in arrays.items() if name.startswith("scales."))
        hidden_size, window = len(arrays["hidden_bias"]), arrays["hidden_weight"].shape[1] // width
        self._head = ArrayHeads(arrays, _padded(hidden_size))
        weight = np.zeros((window, self._head.width, width), np.float32)
        weight[:, :hidden_size] = arrays["hidden_weight"].reshape(hidden_size, window, width).transpose(1, 0, 2)
        bias = np.pad(arrays["hidden_bias"], (0, window * self._head.width - hidden_size))
        size = table_size(window, width, hidden_size)
        self._table = table = Table(
            np.array(embeddings, np.int64),
            pack(weight.reshape(-1, width), bias),
            arrays["bounds"].astype(float),
            kept=aligned_empty(size, width),  # the system gives these two their memory only as they fill
            products=aligned_empty(size, len(bias)),
            entries=np.zeros(2 << size.bit_length(), np.int32),
            used=np.array([BOUNDARY + 1]),
        )
        table.kept[BOUNDARY] = arrays["boundary"]
        apply_layer(table.layer, table.kept[: BOUNDARY + 1], table.products, np.array([BOUNDARY]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._arrays,)  # a copy's arrays are at other addresses

    def __call__(self, tokens: Tokens, max_tokens: int | None) -> list[Batch]:
        """Score a batch. The encoder sees one window at a time, so `max_tokens` need cut no row."""
        ids, lengths = tokens.ids, tokens.lengths
        mask, places = np.empty((len(lengths), max(lengths.tolist())), bool), np.empty((2, len(ids)), np.int64)
        pad_rows(lengths, mask, places)
        return self._head(self._states(ids, places[1]), mask, places[0])

    def _states(self, ids: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the words' hidden states, piece by piece. `rows` says which sentence each word is in."""
        for first in range(0, len(ids), _PIECE):
            states = np.empty((min(_PIECE, len(ids) - first), self._head.width), np.float32)
            with self._lock:
                fill_states(self._table, ids, rows, first, states)
            yield states


def _describe_tables(arrays: Mapping[str, np.ndarray], ones: np.ndarray) -> Iterator[tuple[int, ...]]:
    """Yield the rows of `Table.embeddings`."""

    def describe(table: np.ndarray, scales: np.ndarray, column: int, offset: int, count: int = 1) -> tuple[int, ...]:
        return table.ctypes.data, *table.shape, scales.ctypes.data, column, offset, count

    def numbered(kind: str) -> list[np.ndarray]:
        return [arrays[f"{kind}.{index}"] for index in range(sum(name.startswith(f"{kind}.") for name in arrays))]

    (words, word_scales), *features = zip(numbered("embeddings"), numbered("scales"), strict=True)
    yield describe(words, word_scales, 0, 0)
    column, offset = 1, 0
    if "vectors" in arrays:
        yield describe(arrays["vectors"], arrays["vector_scales"], 0, 0)
        offset = len(arrays["vector_scales"])
    for table in numbered("pieces"):
        yield describe(table, ones, column, offset, PIECES_PER_WORD)
        column, offset = column + PIECES_PER_WORD, offset + table.shape[1]
    offset = len(word_scales)
    for table, scales in features:
        yield describe(table, scales, column, offset)
        column, offset = column + 1, offset + len(scales)


def _padded(size: int) -> int:
    return -(-size // LANES) * LANES
