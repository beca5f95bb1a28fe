"""Samples and segment probabilities. Both run the forward pass, then walk backwards using P(y_{n-1} | y_n)."""

from math import exp, isfinite

import numpy as np

from hf_neurocrf.kernels.batch import SHARED, Batch, SentenceSteps, new_steps, read_steps
from hf_neurocrf.kernels.rows import NO
from hf_neurocrf.kernels.sums import sweep
from hf_neurocrf.kernels.support.jit import inline, kernel, routine
from hf_neurocrf.kernels.support.memory import load, store
from hf_neurocrf.kernels.support.simd import LANES, splat, total, where_less
from hf_neurocrf.kernels.tape import Tape, new_tape
from hf_neurocrf.kernels.viterbi import write_path


@kernel
def draw_paths(batch: Batch, uniform: np.ndarray, paths: np.ndarray, log_z: np.ndarray) -> None:
    """Sample `paths` (B, n, T), using `uniform` numbers in [0, 1) of the same shape, and fill `log_z` (B,).

    A row whose log Z is not finite is skipped.
    """
    buffer, tape, labels = new_steps(batch), new_tape(batch), len(batch.edge_index)
    tags = np.empty(batch.mask.shape[1], np.int64)
    for b in range(len(paths)):
        sentence = read_steps(batch, b, buffer)
        last = len(sentence.nodes) - 1
        if last < 0:
            continue
        log_z[b], in_logs = sweep(batch, sentence, tape, 1.0, batch.transitions[:0], NO)
        if not isfinite(log_z[b]):
            continue
        for draw in range(paths.shape[1]):
            for n in range(last, -1, -1):
                remaining = uniform[b, draw, n]
                for i in range(labels):
                    if n == last:
                        chance = tape.gamma[n, i]
                    else:
                        chance = _before(batch, sentence, tape, in_logs, n + 1, i, tags[n + 1])
                    if chance > 0 and remaining >= 0:  # if rounding leaves some over, the last possible label takes it
                        tags[n] = i
                    remaining -= chance
            write_path(sentence, tags, paths[b, draw])


@kernel
def segment_masses(
    batch: Batch, segments: np.ndarray, kinds: np.ndarray, joins: np.ndarray, masses: np.ndarray, log_z: np.ndarray
) -> None:
    """Fill `masses` (S,) with the probabilities of `segments` (S, 4), which must be grouped by row."""
    buffer, tape = new_steps(batch), new_tape(batch)
    labels, width = len(kinds), tape.alpha.shape[1]
    work, members, sentence, in_logs = np.zeros((2, width)), np.empty(labels, np.int64), buffer, False
    # The shared factors of the pairs that do not join, and then their transpose.
    apart = np.zeros((2 * labels if batch.layout == SHARED else 0, width))
    for i in range(len(apart) // 2):
        for j in range(labels):
            apart[i, j] = apart[labels + j, i] = 0.0 if joins[i, j] else tape.shared[i, j]
    for s in range(len(segments)):
        b = segments[s, 0]
        if s == 0 or b != segments[s - 1, 0]:
            sentence = read_steps(batch, b, buffer)
            log_z[b], in_logs = sweep(batch, sentence, tape, 1.0, batch.transitions[:0], NO)
        if in_logs or batch.layout != SHARED:
            masses[s] = _segment_mass(batch, sentence, tape, in_logs, segments[s], kinds, joins, work)
            continue
        count = 0
        for j in range(labels):
            members[count] = j
            count += kinds[j] == segments[s, 3]
        masses[s] = _shared_segment_mass(tape, len(sentence.nodes), segments[s], members[:count], joins, apart, work)


@routine
def _shared_segment_mass(
    tape: Tape,
    steps: int,
    segment: np.ndarray,
    members: np.ndarray,
    joins: np.ndarray,
    apart: np.ndarray,
    work: np.ndarray,
) -> float:
    """Do what `_segment_mass` does for the usual case, with vectors. `members` are the labels of the segment's kind."""
    first, stop, labels = segment[1], segment[2], len(joins)
    mass, ratio = work[0], work[1]  # ratio = mass / reach
    if stop < steps:
        for j in range(0, work.shape[1], LANES):
            reach = load(tape.reach, stop, j, LANES)
            store(work, 1, j, where_less(0.0, reach, load(tape.gamma, stop, j, LANES) / reach, 0.0))
    for i in members:
        mass[i] = tape.alpha[stop - 1, i] * _dot(apart, i, work, 1) if stop < steps else tape.gamma[stop - 1, i]
    for n in range(stop - 1, max(first - 1, 0), -1):
        for j in members:
            ratio[j] = mass[j] / tape.reach[n, j] if mass[j] > 0 else 0.0
        for i in members:
            if n == first:  # what is left of each label's mass, once the step before must not join it
                mass[i] = ratio[i] * _dot(apart, labels + i, tape.alpha, n - 1)
                continue
            onward = 0.0
            for j in members:
                onward += tape.shared[i, j] * ratio[j] * joins[i, j]
            mass[i] = tape.alpha[n - 1, i] * onward
    found = 0.0
    for i in members:
        found += mass[i]
    return min(found, 1.0)


@inline
def _dot(one: np.ndarray, row: int, other: np.ndarray, other_row: int) -> float:
    sums = splat(0.0, LANES)
    for j in range(0, one.shape[1], LANES):
        sums = sums + load(one, row, j, LANES) * load(other, other_row, j, LANES)
    return total(sums)


@routine
def _segment_mass(
    batch: Batch,
    sentence: SentenceSteps,
    tape: Tape,
    in_logs: bool,
    segment: np.ndarray,
    kinds: np.ndarray,
    joins: np.ndarray,
    work: np.ndarray,
) -> float:
    """Return one segment's probability.

    This carries the marginals back from the step after the segment to the step before it, along the label pairs that
    join inside the segment and do not join across its bounds.
    """
    first, stop, kind, mass, earlier = segment[1], segment[2], segment[3], work[0], work[1]
    last = min(stop, len(sentence.nodes) - 1)
    for j in range(len(kinds)):
        mass[j] = tape.gamma[last, j] if last == stop or kinds[j] == kind else 0.0
    for n in range(last, max(first - 1, 0), -1):
        for i in range(len(kinds)):
            earlier[i] = 0.0
        inside = first < n < stop
        if n == stop:
            for i in range(len(kinds)):
                if kinds[i] != kind:
                    continue
                for j in range(len(kinds)):
                    if mass[j] > 0 and not joins[i, j]:
                        earlier[i] += mass[j] * _before(batch, sentence, tape, in_logs, n, i, j)
        else:
            for j in range(len(kinds)):
                if mass[j] > 0:
                    for i in range(len(kinds)):
                        if joins[i, j] == inside and (kinds[i] == kind or not inside):
                            earlier[i] += mass[j] * _before(batch, sentence, tape, in_logs, n, i, j)
        mass, earlier = earlier, mass
    found = 0.0
    for j in range(len(kinds)):
        found += mass[j]
    return min(found, 1.0)


@inline
def _before(batch: Batch, sentence: SentenceSteps, tape: Tape, in_logs: bool, n: int, i: int, j: int) -> float:
    """Return P(y_{n-1} = i | y_n = j). Label j must have a positive probability at step n."""
    edge = batch.edge_index[i, j]
    if edge < 0:
        return 0.0
    if in_logs:
        return exp(tape.alpha[n - 1, i] + batch.transitions[sentence.rows[n], edge] - tape.reach[n, j])
    if batch.layout == SHARED:
        factor = tape.shared[i, j]
    elif n < len(tape.factors) - 1:
        factor = tape.factors[n, edge]
    else:  # the tape did not keep it
        factor = exp(batch.transitions[sentence.rows[n], edge] - tape.shifts[n]) / tape.scale.least
    return tape.alpha[n - 1, i] * factor / tape.reach[n, j]
