"""Viterbi decoding and max-marginals. A tie goes to the lower label."""

from math import inf, isfinite, nan
from typing import NamedTuple

import numpy as np

from hf_neurocrf.kernels.batch import (
    NO_TAG,
    SHARED,
    Batch,
    SentenceSteps,
    new_steps,
    read_run,
    read_shared_transitions,
    read_steps,
    transition,
)
from hf_neurocrf.kernels.blocks import Strided, max_plus, max_plus_packed, pack_blocks
from hf_neurocrf.kernels.rows import FIRST, copy_row, fill_row, padded, zero_rows
from hf_neurocrf.kernels.support.jit import allocator, inline, kernel, routine
from hf_neurocrf.kernels.support.memory import load, pointer_to, store
from hf_neurocrf.kernels.support.simd import LANES, larger, largest, splat, total, where_less


class Lattice(NamedTuple):
    """The work arrays that the Viterbi pass fills for one sentence."""

    delta: np.ndarray  # (T, K) the score of the best prefix that ends in each label
    reach: np.ndarray  # (T, K) the same, before the step's own emissions
    tags: np.ndarray  # (T,) the best path's label at each step
    matrix: np.ndarray  # (2 K, K) shared transitions and then their transpose, or (1, E) those of one step
    packed: np.ndarray  # (K, K) shared transitions, as `pack_blocks` lays them out
    indices: np.ndarray  # (1, K) the labels negated, so that a maximum picks the lowest of those that tie
    broken: bool  # whether a shared transition is NaN or +inf


@kernel
def best_paths(batch: Batch, paths: np.ndarray, scores: np.ndarray, gaps: np.ndarray, first: int, stop: int) -> bool:
    """Fill the Viterbi `paths` (B, T) and `scores` (B,) of rows `first:stop`. Return whether all scores are finite.

    Unless it is empty, `gaps` (B * T, K) gets the score of the best path through each label, minus the best score.
    """
    buffer, lattice, length = new_steps(batch), new_lattice(batch), batch.mask.shape[1]
    finite = True
    for b in range(first, stop):
        sentence = read_steps(batch, b, buffer)
        scores[b] = viterbi(batch, sentence, lattice)
        finite &= isfinite(scores[b])
        write_path(sentence, lattice.tags, paths[b])
        if len(gaps):
            zero_rows(gaps, b * length, (b + 1) * length)
            _write_gaps(batch, sentence, lattice, scores[b], gaps[b * length :], np.empty((2, buffer.nodes.shape[1])))
    return finite


@allocator
def new_lattice(batch: Batch) -> Lattice:
    length, labels = batch.mask.shape[1], len(batch.edge_index)
    width, shared = padded(labels), batch.layout == SHARED
    indices = np.empty((1, width))
    for j in range(width):
        indices[0, j] = -j
    matrix = np.empty((2 * labels, width) if shared else (1, max(padded(batch.transitions.shape[1]) + LANES, width)))
    packed = np.empty((labels if shared else 0, width))
    if shared:
        read_shared_transitions(batch, matrix)
        pack_blocks(matrix, FIRST, labels, packed)
    delta, reach, tags = np.empty((length, width)), np.empty((length, width)), np.empty(length, np.int64)
    return Lattice(delta, reach, tags, matrix, packed, indices, _is_broken(packed))


@routine
def viterbi(batch: Batch, sentence: SentenceSteps, lattice: Lattice) -> float:
    """Fill the lattice, and return the best score: NaN if any score in use is NaN or +inf."""
    # delta_n(j) = nodes_n(j) + max_i(delta_{n-1}(i) + transitions_n(i, j))
    delta, reach, nodes = lattice.delta, lattice.reach, sentence.nodes
    labels, width = len(batch.edge_index), delta.shape[1]
    if not len(nodes):
        return 0.0
    broken = _is_broken(nodes) or (lattice.broken and len(nodes) > 1)
    for n in range(len(nodes)):
        if n == 0:
            fill_row(reach, n, 0.0)
        elif batch.layout == SHARED:
            before, matrix = pointer_to(delta, n - 1, 0), pointer_to(lattice.packed, 0, 0)
            max_plus_packed(before, matrix, labels, pointer_to(reach, n, 0), width, n)
        else:
            broken |= _step_forward(batch, sentence.rows[n], lattice, n)
        for j in range(0, width, LANES):
            store(delta, n, j, load(reach, n, j, LANES) + load(nodes, n, j, LANES))
    last = len(nodes) - 1
    lattice.tags[last] = 0
    for j in range(labels):
        if delta[last, j] > delta[last, lattice.tags[last]]:
            lattice.tags[last] = j
    follow_back(batch, sentence, lattice, lattice.tags, last)
    return nan if broken else delta[last, lattice.tags[last]]


@routine
def follow_back(batch: Batch, sentence: SentenceSteps, lattice: Lattice, tags: np.ndarray, step: int) -> None:
    """Fill `tags[:step]` with the best prefix that leads to `tags[step]`.

    Each predecessor is found again, at K operations a step, so the forward pass's K * K loop stores no back-pointers.
    """
    delta, ways_in, labels, tag = lattice.delta, lattice.matrix, len(batch.edge_index), tags[step]
    for n in range(step, 0, -1):
        row = labels + tag if batch.layout == SHARED else _gather_ways_in(batch, sentence.rows[n], tag, ways_in)
        best, found = load(lattice.reach, n, tag, 1)[0], splat(1.0 - labels, LANES)
        for i in range(0, delta.shape[1], LANES):
            scores = load(delta, n - 1, i, LANES) + load(ways_in, row, i, LANES)
            found = larger(found, where_less(scores, best, -inf, load(lattice.indices, 0, i, LANES)))
        tags[n - 1] = tag = -int(largest(found))


@routine
def write_path(sentence: SentenceSteps, tags: np.ndarray, path: np.ndarray) -> None:
    """Copy `tags`, indexed by step, into `path`, indexed by position. Masked positions get `NO_TAG`."""
    for t in range(len(path)):
        path[t] = NO_TAG
    for n, t in enumerate(sentence.positions):
        path[t] = tags[n]


@inline
def _is_broken(work: np.ndarray) -> bool:
    """Return whether any value of a work array is NaN or +inf."""
    found = splat(0.0, LANES)
    for j in range(0, work.size, LANES):
        found = where_less(load(work, 0, j, LANES), inf, found, 1.0)
    return total(found) > 0


@inline
def _step_forward(batch: Batch, row: int, lattice: Lattice, n: int) -> bool:
    """Set reach_n from the step's own transitions. Return whether one is NaN or +inf."""
    delta, reach, edges = lattice.delta, lattice.reach, lattice.matrix
    labels = len(batch.edge_index)
    copy_row(batch.transitions, row, edges, FIRST)
    if batch.transitions.shape[1] == labels * labels:
        before, matrix = Strided(pointer_to(delta, n - 1, 0), 1), Strided(pointer_to(edges, 0, 0), labels)
        max_plus(before, matrix, labels, pointer_to(reach, n, 0), reach.shape[1])
        return _is_broken(edges)
    fill_row(reach, n, -inf)
    for r in range(len(batch.runs)):
        i, j, edge, count = read_run(batch, r)
        score, whole = pointer_to(delta, n - 1, i)[0], count // LANES * LANES
        for k in range(0, whole, LANES):
            store(reach, n, j + k, larger(load(reach, n, j + k, LANES), load(edges, 0, edge + k, LANES) + score))
        for k in range(whole, count):
            store(reach, n, j + k, larger(load(reach, n, j + k, 1), load(edges, 0, edge + k, 1) + score))
    return _is_broken(edges)


@inline
def _gather_ways_in(batch: Batch, row: int, label: int, ways_in: np.ndarray) -> int:
    """Copy one step's transitions into `label` to row 0 of `ways_in`, and return that row's index."""
    labels = len(batch.edge_index)
    for i in range(padded(labels)):
        store(ways_in, 0, i, splat(transition(batch, row, i, label) if i < labels else -inf, 1))
    return 0


@routine
def _write_gaps(
    batch: Batch, sentence: SentenceSteps, lattice: Lattice, best: float, gaps: np.ndarray, work: np.ndarray
) -> None:
    """Fill `gaps` with the score of the best path through each label at each step, minus the `best` score."""
    # beta_{n-1}(i) = max_j(transitions_n(i, j) + nodes_n(j) + beta_n(j))
    labels, beta, onward = len(batch.edge_index), work[0], work[1]
    fill_row(work, FIRST, 0.0)
    for n in range(len(sentence.nodes) - 1, -1, -1):
        for j in range(labels):
            gaps[sentence.positions[n], j] = lattice.delta[n, j] + beta[j] - best
            onward[j], beta[j] = sentence.nodes[n, j] + beta[j], -inf
        if batch.layout == SHARED:
            after, matrix = (
                Strided(pointer_to(work, 1, 0), 1),
                Strided(pointer_to(lattice.matrix, labels, 0), len(beta)),
            )
            max_plus(after, matrix, labels, pointer_to(work, 0, 0), len(beta))
        elif n > 0:
            for r in range(len(batch.runs)):
                i, j, edge, count = read_run(batch, r)
                for k in range(count):
                    beta[i] = max(beta[i], batch.transitions[sentence.rows[n], edge + k] + onward[j + k])
