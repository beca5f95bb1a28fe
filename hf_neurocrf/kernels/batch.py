"""The arrays that the kernels read: a whole batch, and one sentence with its masked positions removed."""

from enum import IntEnum
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from hf_neurocrf.kernels.rows import FIRST, add_row, copy_row, fill_row, padded
from hf_neurocrf.kernels.support.jit import allocator, inline, routine
from hf_neurocrf.kernels.support.memory import load, load_up_to, pointer_to, store, store_up_to
from hf_neurocrf.kernels.support.simd import LANES, splat

NO_TAG = -100
"""Marks an unknown tag in the tags given to a chain, and a masked position in the paths that it returns."""


class Layout(IntEnum):
    """How a chain's transition scores are stored."""

    SHARED = 0  # (K, K)
    BY_POSITION = 1  # (B, T, K, K)
    PACKED = 2  # (N, E): the N unmasked positions in order, and the E true entries of `legal`, row by row


class Wanted(IntEnum):
    """Which results a sum over paths should compute. Each level includes those before it."""

    VALUES = 0
    MARGINALS = 1
    GRADIENTS = 2


SHARED, BY_POSITION, PACKED = map(int, Layout)


class Batch(NamedTuple):
    """The scores of a batch of chains. An edge is a legal (source, destination) pair of labels, and there are E.

    The edges are grouped into runs of consecutive destinations, so that one loop serves dense and sparse chains.
    """

    emissions: np.ndarray  # (B * T, K)
    transitions: np.ndarray  # (1, E), (B * T, E) or (N, E), by layout
    start: np.ndarray  # (1, K) or (B, K)
    end: np.ndarray
    mask: np.ndarray  # (B, T)
    runs: np.ndarray  # (M, 4): source, first destination, first edge, length
    edge_index: np.ndarray  # (K, K) the edge of each pair, -1 if it is illegal
    offsets: np.ndarray  # (B + 1,) where each sentence's transitions begin, only in the packed layout
    layout: int


class SentenceSteps(NamedTuple):
    """The L unmasked positions, or steps, of one sentence. The kernels index steps by n and positions by t."""

    positions: np.ndarray  # (L,) each step's position
    rows: np.ndarray  # (L,) the row of `Batch.transitions` that scores the transition into each step
    nodes: np.ndarray  # (L, K padded) the emissions, plus start scores at the first step and end scores at the last


_NO_OFFSETS = np.zeros(0, np.int64)


def new_batch(
    emissions: np.ndarray,
    transitions: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    mask: np.ndarray,
    legal: np.ndarray | None = None,
) -> Batch:
    """Make a batch from contiguous arrays, in the shapes that `ChainCRF` or, with `legal`, its `from_edges` takes."""
    labels, offsets = emissions.shape[-1], _NO_OFFSETS
    runs, edge_index = _index_edges(labels, None if legal is None else legal.tobytes())
    if legal is None:
        layout, transitions = SHARED if transitions.ndim == 2 else BY_POSITION, transitions.reshape(-1, labels * labels)
    else:
        layout, offsets = PACKED, np.append(0, mask.sum(1).cumsum())
    emissions, start, end = emissions.reshape(-1, labels), start.reshape(-1, labels), end.reshape(-1, labels)
    return Batch(emissions, transitions, start, end, mask, runs, edge_index, offsets, layout)


@lru_cache(maxsize=16)
def _index_edges(labels: int, pairs: bytes | None) -> tuple[np.ndarray, np.ndarray]:
    """Return `Batch.runs` and `Batch.edge_index`. `pairs` is the legal matrix, as bytes so that it can be hashed."""
    legal = np.ones((labels, labels), bool) if pairs is None else np.frombuffer(pairs, bool).reshape(labels, labels)
    edge_index = np.where(legal, legal.cumsum().reshape(legal.shape) - 1, -1).astype(np.int32)
    sources, bounds = np.diff(legal, prepend=False, append=False).nonzero()  # each run's beginning, then its end
    sources, first, stop = sources[::2], bounds[::2], bounds[1::2]
    return np.stack([sources, first, edge_index[sources, first], stop - first], 1).astype(np.intp), edge_index


@allocator
def new_steps(batch: Batch) -> SentenceSteps:
    """Allocate a buffer that can hold any sentence of the batch."""
    length, width = batch.mask.shape[1], padded(len(batch.edge_index))
    return SentenceSteps(np.empty(length, np.int64), np.empty(length, np.int64), np.empty((length, width)))


@allocator
def read_steps(batch: Batch, b: int, buffer: SentenceSteps) -> SentenceSteps:
    """Copy sentence b's steps into `buffer`, and return the part of it that they fill."""
    length, steps = batch.mask.shape[1], FIRST
    for t in range(length):
        if batch.mask[b, t]:
            buffer.positions[steps] = t
            if batch.layout == SHARED:
                buffer.rows[steps] = 0
            else:
                buffer.rows[steps] = b * length + t if batch.layout == BY_POSITION else batch.offsets[b] + steps
            copy_row(batch.emissions, b * length + t, buffer.nodes, steps)
            steps += 1
    if steps:  # the remainder is 0 if all sentences share one row of scores, and b otherwise
        add_row(batch.start, b % len(batch.start), buffer.nodes, FIRST)
        add_row(batch.end, b % len(batch.end), buffer.nodes, steps - 1)
    return SentenceSteps(buffer.positions[:steps], buffer.rows[:steps], buffer.nodes[:steps])


@inline
def read_run(batch: Batch, r: int) -> tuple[int, int, int, int]:
    """Return a run's source, first destination, first edge and length."""
    run = pointer_to(batch.runs, r, 0)
    return run[0], run[1], run[2], run[3]


@inline
def transition(batch: Batch, row: int, source: int, destination: int) -> float:
    """Return the score of a pair of labels in a row of `batch.transitions`, or -inf if the pair is illegal."""
    edge = batch.edge_index[source, destination]
    return np.float64(batch.transitions[row, edge]) if edge >= 0 else -inf


@routine
def read_shared_transitions(batch: Batch, work: np.ndarray) -> None:
    """Copy the (K, K) transitions, and then their transpose, into a work array of 2 K rows, padded with -inf."""
    labels = len(batch.edge_index)
    for i in range(labels):
        for j in range(0, work.shape[1], LANES):
            store(work, i, j, load_up_to(batch.transitions, 0, i * labels + j, (i + 1) * labels, -inf))
        store(work, labels + i, work.shape[1] - LANES, splat(-inf, LANES))
        for j in range(labels):
            store(work, labels + i, j, load(batch.transitions, 0, j * labels + i, 1))


@routine
def read_pairs(batch: Batch, edges: np.ndarray, row: int, missing: float, pairs: np.ndarray) -> None:
    """Lay out `edges[row]`, a value for each edge, as the (K, K) work array `pairs`, which is `missing` elsewhere."""
    for i in range(len(pairs)):
        fill_row(pairs, i, missing)
    for r in range(len(batch.runs)):
        i, j, edge, count = read_run(batch, r)
        for k in range(0, count, LANES):
            store_up_to(pairs, i, j + k, j + count, load_up_to(edges, row, edge + k, edge + count, 0.0))


@routine
def write_pairs(batch: Batch, pairs: np.ndarray, edges: np.ndarray, row: int) -> None:
    """Add to `edges[row]` the entries of the (K, K) work array `pairs` that are edges."""
    for r in range(len(batch.runs)):
        i, j, edge, count = read_run(batch, r)
        for k in range(0, count, LANES):
            added = load_up_to(pairs, i, j + k, j + count, 0.0) + load_up_to(edges, row, edge + k, edge + count, 0.0)
            store_up_to(edges, row, edge + k, edge + count, added)
