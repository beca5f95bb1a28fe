"""The window encoder by lookup. A word's products with the hidden layer, one for each place, are kept in a table."""

from typing import NamedTuple

import numpy as np

from hf_neurocrf.kernels.products import multiply
from hf_neurocrf.kernels.support.jit import inline, kernel, routine
from hf_neurocrf.kernels.support.memory import floats_at, load_single, pointer_to, prefetch, store
from hf_neurocrf.kernels.support.simd import where_less

LANES = 16  # the hidden layer is padded to a multiple of this
BOUNDARY = 0  # the slot of what the window sees beyond a sentence. In the index, it marks a free entry.
_MULTIPLIER = 0x9E3779B1


class Table(NamedTuple):
    """A window encoder, and the words that it has met. A word's slot is its row of `kept` and of `products`."""

    # A row for each table of embeddings: its address, its rows, its width, the address of its scales, the first column
    # of the ids that it reads, where in a word's embedding it adds, and how many columns it reads. By address, one
    # compiled kernel takes any number.
    embeddings: np.ndarray
    layer: np.ndarray  # the hidden layer, packed, with an output for each place and unit. Place 0 has the bias.
    bounds: np.ndarray  # (2,) to which the activation clips
    kept: np.ndarray  # (slots, D) each word's embedding
    products: np.ndarray  # (slots, window * H)
    entries: np.ndarray  # a hash table of slots, of a power of two in size
    used: np.ndarray  # (1,) how many slots are in use


@kernel
def fill_states(table: Table, ids: np.ndarray, rows: np.ndarray, first: int, states: np.ndarray) -> None:
    """Fill `states` for the words from `first` on. `rows` says which sentence each word is in."""
    width = states.shape[1]
    window = table.products.shape[1] // width
    start, stop = max(first - window // 2, 0), min(first + len(states) + window // 2, len(ids))
    slots, starts = np.empty(stop - start, np.int64), np.empty(window, np.int64)
    if table.used[0] + len(slots) > len(table.kept):
        table.entries.fill(BOUNDARY)
        table.used[0] = BOUNDARY + 1
    known = table.used[0]
    for n in range(start, stop):
        slots[n - start] = _find_slot(table, ids[n])
    new, spare = np.arange(known, table.used[0]), np.empty((1, table.layer.shape[1]), np.float32)
    multiply(table.layer, table.kept[known : table.used[0]], table.products, new, spare)
    for n in range(first, first + len(states)):
        for place in range(window):
            near = n + place - window // 2
            slot = slots[near - start] if start <= near < stop and rows[near] == rows[n] else BOUNDARY
            starts[place] = slot * table.products.shape[1] + place * width
        upcoming = slots[min(n + window // 2 + 1, stop - 1) - start]
        for j in range(0, width, LANES):
            sums = load_single(table.products, 0, starts[0] + j, LANES)
            prefetch(pointer_to(table.products, upcoming, j * window))
            for place in range(1, window):
                sums = sums + load_single(table.products, 0, starts[place] + j, LANES)
                prefetch(pointer_to(table.products, upcoming, j * window + place * LANES))
            raised = where_less(sums, table.bounds[0], table.bounds[0], sums)
            store(states, n - first, j, where_less(table.bounds[1], raised, table.bounds[1], raised))


@routine
def _find_slot(table: Table, ids: np.ndarray) -> int:
    """Return a word's slot, which is a new one if the table lacks the word.

    Its ids choose where to look, but only an equal embedding is a match, so a word whose embedding has changed is new.
    """
    free, last, entry = table.used[0], len(table.entries) - 1, 0
    _embed(table.embeddings, ids, table.kept[free])
    for column in range(len(ids)):
        entry = ((entry + ids[column]) * _MULTIPLIER >> 7) & 0x7FFFFFFF
    entry &= last
    while table.entries[entry] != BOUNDARY and _differ(table.kept[free], table.kept[table.entries[entry]]):
        entry = (entry + 1) & last
    if table.entries[entry] == BOUNDARY:
        table.entries[entry] = free
        table.used[0] += 1
    return table.entries[entry]


@inline
def _embed(embeddings: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    """Write a word's embedding. A table adds the mean of its ids' rows, of which a later 0 is padding.

    Row 0 stands for an id past a table's end.
    """
    for j in range(len(out)):
        out[j] = 0
    for e in range(len(embeddings)):
        width, first, target = embeddings[e, 2], embeddings[e, 4], out[embeddings[e, 5] :]
        count = 1
        while count < embeddings[e, 6] and ids[first + count] != 0:
            count += 1
        scales, share = floats_at(embeddings[e, 3]), np.float32(1) / np.float32(count)
        for column in range(first, first + count):
            row = floats_at(embeddings[e, 0] + 4 * width * (ids[column] if 0 <= ids[column] < embeddings[e, 1] else 0))
            for j in range(width):
                target[j] += share * scales[j] * row[j]


@inline
def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    found = False
    for j in range(len(one)):
        found |= one[j] != other[j]
    return found
