"""The arrays that hold each row's gradients, and the functions that fill and weigh them."""

from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.kernels.batch import BY_POSITION, SHARED, Batch, SentenceSteps
from hf_neurocrf.kernels.rows import FIRST, NO, YES, write_row, zero_rows
from hf_neurocrf.kernels.support.jit import kernel, routine
from hf_neurocrf.kernels.support.memory import pointer_to
from hf_neurocrf.kernels.tape import Tape


class Gradients(NamedTuple):
    """The gradients of each row's value. If none is wanted all are empty; for marginals, only `transitions` is."""

    emissions: np.ndarray  # (B * T, K)
    transitions: np.ndarray  # (B * K, K) if shared, else the shape of `Batch.transitions`
    start: np.ndarray  # (B, K)
    end: np.ndarray


@kernel
def weigh_rows(
    gradients: Gradients, weights: np.ndarray, shared: bool, one_start: bool, one_end: bool, totals: np.ndarray
) -> None:
    """Multiply each row's gradients by its weight, in place, but leave those of transitions that are not `shared`.

    For the scores that all rows share, the sums over the rows go in `totals`: start, end, and K rows of transitions.
    """
    sums = np.empty(totals.size)
    zero_rows(totals, FIRST, len(totals))  # for a batch of no rows
    _weigh(gradients.emissions, weights, NO, sums, pointer_to(totals, 0, 0))
    _weigh(gradients.start, weights, one_start, sums, pointer_to(totals, 0, 0))
    _weigh(gradients.end, weights, one_end, sums, pointer_to(totals, 1, 0))
    if shared:
        _weigh(gradients.transitions, weights, shared, sums, pointer_to(totals, 2, 0))


@routine
def _weigh(gradient: np.ndarray, weights: np.ndarray, adding: bool, sums: np.ndarray, total: Any) -> None:
    """Weigh the B equal parts of `gradient` in place or, if `adding`, write their weighted sum, taken in float64."""
    count = gradient.size // max(len(weights), 1)
    for j in range(count * adding):
        sums[j] = 0.0
    for b in range(len(weights)):
        part, weight = pointer_to(gradient, 0, b * count), weights[b]
        for j in range(count * adding):
            sums[j] += np.float64(part[j]) * weight
        for j in range(0 if adding else count):
            part[j] *= weight
    for j in range(count * adding):
        total[j] = sums[j]


@routine
def clear(batch: Batch, b: int, sentence: SentenceSteps, tape: Tape, gradients: Gradients) -> None:
    """Zero `tape.counts` and sentence b's gradients, except the rows that are overwritten for its steps."""
    length, by_step = batch.mask.shape[1], batch.layout != SHARED and len(gradients.transitions) > 0
    zero_rows(gradients.start, b, b + 1)
    zero_rows(gradients.end, b, b + 1)
    if len(sentence.nodes) < length:
        zero_rows(gradients.emissions, b * length, (b + 1) * length)
    if batch.layout == SHARED and len(gradients.transitions):
        zero_rows(tape.counts, FIRST, len(tape.counts))
    if by_step and len(sentence.nodes):  # no transition leads into the first step
        zero_rows(gradients.transitions, sentence.rows[0], sentence.rows[0] + 1)
    if by_step and batch.layout == BY_POSITION:
        for t in range(length):
            if not batch.mask[b, t]:
                zero_rows(gradients.transitions, b * length + t, b * length + t + 1)


@routine
def write_nodes(
    batch: Batch, b: int, sentence: SentenceSteps, nodes: np.ndarray, gradients: Gradients, overwrite: bool
) -> None:
    """Add `nodes` (L, K) to the gradients of sentence b's emissions, start and end, or replace those."""
    for n in range(len(sentence.nodes)):
        write_row(nodes, n, gradients.emissions, b * batch.mask.shape[1] + sentence.positions[n], overwrite)
    write_row(nodes, FIRST, gradients.start, b, overwrite)
    write_row(nodes, len(sentence.nodes) - 1, gradients.end, b, overwrite)


@routine
def write_counts(batch: Batch, b: int, tape: Tape, gradients: Gradients) -> None:
    """Copy `tape.counts` to sentence b's gradient, if the transitions are shared and that is wanted."""
    if batch.layout == SHARED and len(gradients.transitions):
        for i in range(len(tape.counts)):
            write_row(tape.counts, i, gradients.transitions, b * len(tape.counts) + i, YES)
