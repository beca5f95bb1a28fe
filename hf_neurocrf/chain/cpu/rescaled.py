"""Forward and backward on rescaled probabilities, where the inner loop is a multiply-add.

A step multiplies three numbers, each 0 or at least about FLOOR, so nothing underflows float64. The forward pass
declines a sentence where it cannot keep to that exactly.
"""

from math import inf, log, nan
from typing import NamedTuple

import numpy as np

from hf_neurocrf.chain.cpu.batch import SHARED, Batch, Sentence, read_shared_transitions
from hf_neurocrf.chain.cpu.jit import allocator, inline, routine
from hf_neurocrf.chain.cpu.rows import (
    FLOOR,
    Matrix,
    exponentiate,
    fill_row,
    larger,
    largest,
    multiply,
    padded,
    row_maximum,
    total,
)
from hf_neurocrf.chain.cpu.vectors import LANES, load, splat, store, where_less

_BLOCK = 32  # steps whose edge marginals are summed in one matrix product
_SPARE_ROWS = 1  # for the zeros that `exponentiate` writes after its results
_NEGLIGIBLE = 40.0  # nats: exp(-40) is lost in the rounding of float64
_DRIFT = 1e10  # how far the sum of alpha may stray from 1 before it is rescaled


class Tape(NamedTuple):
    """What the passes over one sentence leave, in work arrays."""

    alpha: np.ndarray  # (T, K) the weight of the prefixes that end in each label
    reach: np.ndarray  # (T, K) the same, before the step's own emissions
    gamma: np.ndarray  # (T, K) marginals, times a weight
    factors: np.ndarray  # exponentiated transitions: (K, K) if shared, else (T, E), or (1, E) with no backward pass
    transposed: np.ndarray  # (K, K) shared factors
    counts: np.ndarray  # (K, K) the edge marginals of shared transitions, summed over the steps
    ratio: np.ndarray  # (_BLOCK, K) gamma / reach
    scratch: np.ndarray  # (1, K)
    top: float  # the largest shared transition
    dropped: float  # the largest that `exponentiate` dropped, less `top`


@allocator
def new_tape(batch: Batch, for_backward: bool) -> Tape:
    length, labels, edges = batch.mask.shape[1], len(batch.edge_index), batch.transitions.shape[1]
    width = padded(labels, LANES)
    square = (labels + _SPARE_ROWS if batch.layout == SHARED else 0, width)
    factors, transposed, top, dropped = np.empty(square), np.empty(square), 0.0, -inf
    if batch.layout == SHARED:
        read_shared_transitions(batch, factors, transposed)
        top = row_maximum(factors, 0, labels * width)
        for matrix in (factors, transposed):
            dropped = exponentiate(matrix, 0, labels * width, top, matrix, 0, _is_precise(batch))
    else:
        factors = np.empty((length if for_backward else 1, padded(edges + 1, LANES)))
    steps = (length + _SPARE_ROWS, width)
    alpha, reach, gamma, counts = np.empty(steps), np.empty(steps), np.empty(steps), np.empty(square)
    ratio, scratch = np.empty((_BLOCK, width)), np.empty((1, width))
    return Tape(alpha, reach, gamma, factors, transposed, counts, ratio, scratch, top, dropped)


@routine
def forward(batch: Batch, sentence: Sentence, tape: Tape) -> float:
    """log Z, or NaN if the sentence must be done in log space."""
    # reach_n(j) = sum_i alpha_{n-1}(i) factors_n(i, j);  alpha_n(j) = reach_n(j) exp(nodes_n(j) - top_n)
    alpha, reach, nodes = tape.alpha, tape.reach, sentence.nodes
    steps, labels, width = len(nodes), len(batch.edge_index), nodes.shape[1]
    tops = 0.0
    for n in range(steps):
        top = row_maximum(nodes, n, width)
        tops += top
        for j in range(0, width, LANES):
            store(alpha, n, j, load(nodes, n, j, LANES) - top)
    dropped = max(tape.dropped, exponentiate(alpha, 0, steps * width, 0.0, alpha, 0, _is_precise(batch)))
    log_scale, mass, faint = 0.0, 1.0, splat(0.0, LANES)
    for n in range(steps):
        if n == 0:
            fill_row(reach, 0, 1.0)
        elif batch.layout == SHARED:
            multiply(alpha[n - 1, :labels], Matrix(tape.factors, 0, width), reach, n)
            tops += tape.top
        else:
            top, lost = _step_forward(batch, sentence.rows[n], tape, n)
            tops, dropped = tops + top, max(dropped, lost)
        masses = splat(0.0, LANES)
        for j in range(0, width, LANES):
            weights = load(reach, n, j, LANES) * load(alpha, n, j, LANES)
            store(alpha, n, j, weights)
            masses, faint = masses + weights, larger(faint, where_less(weights, FLOOR, weights, 0.0))
        mass = total(masses)
        if n == steps - 1 or not 1 / _DRIFT < mass < _DRIFT:
            log_scale += log(mass)
            for j in range(0, width, LANES):
                store(alpha, n, j, load(alpha, n, j, LANES) * (1 / mass))
    # No factor is over 1, so the paths through dropped ones weigh under K^L exp(dropped). Masks of -10,000 pass.
    exact = largest(faint) == 0 and dropped + steps * log(labels) + _NEGLIGIBLE < log_scale
    return tops + log_scale if exact else nan


@routine
def backward(batch: Batch, sentence: Sentence, tape: Tape, weight: float, gradient: np.ndarray) -> None:
    """Set `tape.gamma` to `weight` times the marginals.

    Unless `gradient` is empty, add as much of the edge marginals to it or, if transitions are shared, to `tape.counts`.
    """
    # xi_n(i, j) = alpha_{n-1}(i) factors_n(i, j) gamma_n(j) / reach_n(j);  gamma_{n-1}(i) = sum_j xi_n(i, j)
    # Unlike the textbook's beta, these are all probabilities, so none can overflow.
    alpha, gamma, ratio = tape.alpha, tape.gamma, tape.ratio
    last, labels, width = len(sentence.nodes) - 1, len(batch.edge_index), alpha.shape[1]
    for j in range(0, width, LANES):
        store(gamma, last, j, load(alpha, last, j, LANES) * weight)
    for n in range(last, 0, -1):
        slot = (n - 1) % _BLOCK
        for j in range(0, width, LANES):
            reach = load(tape.reach, n, j, LANES)
            store(ratio, slot, j, load(gamma, n, j, LANES) * where_less(0.0, reach, 1.0 / reach, 0.0))
        if batch.layout != SHARED:
            _step_back(batch, sentence.rows[n], tape, n, slot, gradient)
            continue
        multiply(ratio[slot, :labels], Matrix(tape.transposed, 0, width), gamma, n - 1)
        for j in range(0, width, LANES):
            store(gamma, n - 1, j, load(gamma, n - 1, j, LANES) * load(alpha, n - 1, j, LANES))
        if slot == 0 and len(gradient):
            _count_block(tape, labels, n - 1, min(n - 1 + _BLOCK, last))


@inline
def _is_precise(batch: Batch) -> bool:
    return batch.emissions.itemsize == 8


@inline
def _step_forward(batch: Batch, row: int, tape: Tape, n: int) -> tuple[float, float]:
    """reach_n, from the step's own transitions. Returns the largest of them, and the largest dropped."""
    factors, reach, runs, slot = tape.factors, tape.reach, batch.runs, min(n, len(tape.factors) - 1)
    labels, edges = len(batch.edge_index), batch.transitions.shape[1]
    top = row_maximum(batch.transitions, row, edges)
    dropped = exponentiate(batch.transitions, row, edges, top, factors, slot, _is_precise(batch))
    if edges == labels * labels:
        multiply(tape.alpha[n - 1, :labels], Matrix(factors, slot, labels), reach, n)
        return top, dropped
    fill_row(reach, n, 0.0)
    for r in range(len(runs)):
        mass, j, edge, count = tape.alpha[n - 1, runs[r, 0]], runs[r, 1], runs[r, 2], runs[r, 3]
        whole = count // LANES * LANES
        for k in range(0, whole, LANES):
            store(reach, n, j + k, load(reach, n, j + k, LANES) + load(factors, slot, edge + k, LANES) * mass)
        for k in range(count % LANES):
            reach[n, j + whole + k] += factors[slot, edge + whole + k] * mass
    return top, dropped


@inline
def _step_back(batch: Batch, row: int, tape: Tape, n: int, slot: int, gradient: np.ndarray) -> None:
    factors, ratio, runs = tape.factors, tape.ratio, batch.runs
    fill_row(tape.gamma, n - 1, 0.0)
    for r in range(len(runs)):
        i, j, edge, count = runs[r, 0], runs[r, 1], runs[r, 2], runs[r, 3]
        mass, whole, sums = tape.alpha[n - 1, i], count // LANES * LANES, splat(0.0, LANES)
        for k in range(0, whole, LANES):
            xis = load(factors, n, edge + k, LANES) * mass * load(ratio, slot, j + k, LANES)
            sums = sums + xis
            if len(gradient):
                store(gradient, row, edge + k, load(gradient, row, edge + k, LANES) + xis)
        marginal = total(sums)
        for k in range(count % LANES):
            xi = factors[n, edge + whole + k] * mass * ratio[slot, j + whole + k]
            marginal += xi
            if len(gradient):
                gradient[row, edge + whole + k] += xi
        tape.gamma[n - 1, i] += marginal


@inline
def _count_block(tape: Tape, labels: int, first: int, stop: int) -> None:
    # counts(i, j) += factors(i, j) sum_n alpha_{n-1}(i) ratio_n(j)
    for i in range(labels):
        multiply(tape.alpha[first:stop, i], Matrix(tape.ratio, 0, tape.ratio.shape[1]), tape.scratch, 0)
        for j in range(0, tape.counts.shape[1], LANES):
            edges = load(tape.scratch, 0, j, LANES) * load(tape.factors, i, j, LANES)
            store(tape.counts, i, j, load(tape.counts, i, j, LANES) + edges)
