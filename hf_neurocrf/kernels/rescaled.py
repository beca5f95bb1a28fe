"""The forward and backward passes on rescaled probabilities, where the inner loop is a multiply-add.

A weight too small for its float is raised to a floor, and only a forbidden one is 0. That can only add to the weight of
a path, so if the paths through raised weights have no probability to speak of even then, the results are exact.
`is_exact` checks that. It holds for masks such as -10,000, and fails if a path wins from some 380 nats behind.
"""

from math import log

import numpy as np

from hf_neurocrf.kernels.batch import SHARED, Batch, SentenceSteps, read_run
from hf_neurocrf.kernels.blocks import Strided, multiply, multiply_packed
from hf_neurocrf.kernels.rows import FIRST, fill_row, row_maximum, write_row
from hf_neurocrf.kernels.support.exp import Scale, copy_scores, exponentiate
from hf_neurocrf.kernels.support.jit import inline, routine
from hf_neurocrf.kernels.support.memory import load, load_up_to, pointer_to, prefetch, store, store_up_to
from hf_neurocrf.kernels.support.simd import LANES, Vector, larger, largest, splat, total, where_less
from hf_neurocrf.kernels.tape import BLOCK, DEPTH, Tape

_FLOOR = 2.0**-DEPTH
_DRIFT = 1e10  # how far the sum of alpha may stray from 1 before it is rescaled
_FAINT = 2 * _DRIFT * _FLOOR  # no greater weight was raised, nor was its emission
_NEGLIGIBLE = 1e-17  # a probability that is lost in the rounding of float64


@routine
def forward(batch: Batch, sentence: SentenceSteps, tape: Tape) -> tuple[float, bool, bool]:
    """Fill `tape.alpha` and `tape.reach`. Return log Z, whether a weight is faint, and whether a factor was raised."""
    # reach_n(j) = sum_i alpha_{n-1}(i) factors_n(i, j);  alpha_n(j) = reach_n(j) exp(nodes_n(j) - top_n)
    alpha, reach, nodes, lift = tape.alpha, tape.reach, sentence.nodes, tape.scale.lift
    steps, labels, width = len(nodes), len(batch.edge_index), nodes.shape[1]
    log_z, raised, faint = 0.0, tape.raised, splat(0.0, LANES)
    for n in range(steps):
        top = row_maximum(nodes, n, width)
        log_z += top
        for j in range(0, width, LANES):
            store(alpha, n, j, load(nodes, n, j, LANES) - top)
    # The emissions are lowered by as much as the factors are lifted.
    lowered = Scale(-lift, DEPTH, tape.scale.least * _FLOOR, tape.scale.precise)
    exponentiate(alpha, FIRST, steps * width, 0.0, lowered, pointer_to(reach, 0, 0))
    for n in range(steps):
        if n == 0:
            fill_row(reach, n, 1 / tape.scale.least)
        elif batch.layout == SHARED:
            before, matrix = pointer_to(alpha, n - 1, 0), pointer_to(tape.packed, 0, 0)
            multiply_packed(before, matrix, labels, pointer_to(reach, n, 0), width, n)
            log_z += tape.shift
        else:
            held = min(n, len(tape.factors) - 1)
            tape.shifts[n], raised_here = _fill_factors(batch, sentence.rows[n], tape, held, tape.scale.least)
            log_z, raised = log_z + tape.shifts[n], raised | raised_here
            _step_forward(batch, tape, n, held)
        masses = splat(0.0, LANES)
        for j in range(0, width, LANES):
            arriving, emitted = load(reach, n, j, LANES), load(alpha, n, j, LANES)
            floor = where_less(0.0, arriving, where_less(0.0, emitted, _FLOOR, 0.0), 0.0)
            weights = larger(arriving * emitted, floor)
            store(alpha, n, j, weights)
            masses, faint = masses + weights, larger(faint, where_less(weights, _FAINT, floor, 0.0))
        mass, tape.faint[n] = total(masses), _FAINT
        if n == steps - 1 or not 1 / _DRIFT < mass < _DRIFT:
            log_z, tape.faint[n] = log_z + log(mass), _FAINT / mass
            for j in range(0, width, LANES):
                store(alpha, n, j, load(alpha, n, j, LANES) * (1 / mass))
    return log_z, largest(faint) > 0, raised


@inline
def _fill_factors(batch: Batch, row: int, tape: Tape, held: int, least: float) -> tuple[float, bool]:
    """Exponentiate `batch.transitions[row]` into `tape.factors[held]`, and return what `exponentiate` does."""
    top, upcoming = copy_scores(batch.transitions, row, tape.factors, held), pointer_to(batch.transitions, row + 1, 0)
    scale = Scale(tape.scale.lift, tape.scale.depth, least, tape.scale.precise)
    return exponentiate(tape.factors, held, tape.factors.shape[1], top, scale, upcoming)


@inline
def factors_of(batch: Batch, sentence: SentenceSteps, tape: Tape, n: int, least: float) -> int:
    """Return the row of `tape.factors` with step n's. If they are computed again, one too small becomes `least`."""
    shared_row = len(tape.factors) - 1
    if n >= shared_row:
        _fill_factors(batch, sentence.rows[n], tape, shared_row, least)
    return min(n, shared_row)


@routine
def is_exact(steps: int, tape: Tape, raised: bool) -> bool:
    """Given the marginals in `tape.gamma`, return whether what `forward` raised is negligible, and set that to 0."""
    # The raised factors into a label add at most `added` to its reach.
    added, doubt = _DRIFT * tape.scale.least if raised else 0.0, splat(0.0, LANES)
    for n in range(steps):
        for j in range(0, tape.alpha.shape[1], LANES):
            alpha, reach = load(tape.alpha, n, j, LANES), load(tape.reach, n, j, LANES)
            share = where_less(alpha, tape.faint[n], 1.0, where_less(added, reach, added / reach, 1.0))
            doubt = doubt + load(tape.gamma, n, j, LANES) * share
            store(tape.alpha, n, j, where_less(alpha, tape.faint[n], 0.0, alpha))
    if raised and len(tape.factors):
        for j in range(tape.factors.shape[1], min(steps, len(tape.factors)) * tape.factors.shape[1], LANES):
            store(tape.factors, 0, j, unraised(load(tape.factors, 0, j, LANES), tape.scale.least))
    return total(doubt) < _NEGLIGIBLE


@inline
def unraised(factors: Vector, least: float) -> Vector:
    return where_less(least, factors, factors, 0.0)


@routine
def backward(
    batch: Batch,
    sentence: SentenceSteps,
    tape: Tape,
    weight: float,
    gradient: np.ndarray,
    overwrite: bool,
    least: float,
) -> None:
    """Set `tape.gamma` to `weight` times the marginals. `least` is what a raised factor is: 0 after `is_exact`.

    Unless `gradient` is empty, also add `weight` times the edge marginals to it, or to `tape.counts` if transitions are
    shared. If `overwrite`, they replace those rows of `gradient`, which saves a pass through memory to zero them.
    """
    # xi_n(i, j) = alpha_{n-1}(i) factors_n(i, j) gamma_n(j) / reach_n(j);  gamma_{n-1}(i) = sum_j xi_n(i, j)
    # Unlike the textbook's beta, these are all probabilities, so none can overflow.
    alpha, gamma, ratio = tape.alpha, tape.gamma, tape.ratio
    last, labels, width = len(sentence.nodes) - 1, len(batch.edge_index), alpha.shape[1]
    for j in range(0, width, LANES):
        store(gamma, last, j, load(alpha, last, j, LANES) * weight)
    for n in range(last, 0, -1):
        slot = (n - 1) & (BLOCK - 1)
        for j in range(0, width, LANES):
            reach = load(tape.reach, n, j, LANES)
            store(ratio, slot, j, load(gamma, n, j, LANES) * where_less(0.0, reach, 1.0 / reach, 0.0))
        if batch.layout != SHARED:
            xi, row = (gradient, sentence.rows[n]) if overwrite and len(gradient) else (tape.factors, FIRST)
            _step_back(batch, tape, n, factors_of(batch, sentence, tape, n, least), slot, xi, row)
            if len(gradient) and not overwrite:
                write_row(xi, row, gradient, sentence.rows[n], overwrite)
            continue
        after, matrix = pointer_to(ratio, slot, 0), pointer_to(tape.packed, labels, 0)
        multiply_packed(after, matrix, labels, pointer_to(gamma, n - 1, 0), width, n)
        for j in range(0, width, LANES):
            store(gamma, n - 1, j, load(gamma, n - 1, j, LANES) * load(alpha, n - 1, j, LANES))
        if slot == 0 and len(gradient):
            _count_block(tape, n - 1, min(BLOCK, last - n + 1))


@inline
def _step_forward(batch: Batch, tape: Tape, n: int, held: int) -> None:
    """Compute reach_n, for transitions that differ from step to step, whose factors are in the row `held`."""
    reach, factors, labels = tape.reach, tape.factors, len(batch.edge_index)
    if batch.transitions.shape[1] == labels * labels:
        before, matrix = Strided(pointer_to(tape.alpha, n - 1, 0), 1), Strided(pointer_to(factors, held, 0), labels)
        multiply(before, matrix, labels, pointer_to(reach, n, 0), reach.shape[1])
        return
    fill_row(reach, n, 0.0)
    for r in range(len(batch.runs)):
        i, j, edge, count = read_run(batch, r)
        mass, whole = pointer_to(tape.alpha, n - 1, i)[0], count // LANES * LANES
        for k in range(0, whole, LANES):
            store(reach, n, j + k, load(reach, n, j + k, LANES) + load(factors, held, edge + k, LANES) * mass)
        for k in range(whole, count):
            store(reach, n, j + k, load(reach, n, j + k, 1) + load(factors, held, edge + k, 1) * mass)


@inline
def _step_back(batch: Batch, tape: Tape, n: int, held: int, slot: int, xi: np.ndarray, row: int) -> None:
    """Compute gamma_{n-1}, for transitions that differ from step to step. Write xi_n in `xi[row]`."""
    ratio, factors = tape.ratio, tape.factors
    fill_row(tape.gamma, n - 1, 0.0)
    for r in range(len(batch.runs)):
        i, j, edge, count = read_run(batch, r)
        mass, last = pointer_to(tape.alpha, n - 1, i)[0], (count - 1) // LANES * LANES
        prefetch(pointer_to(xi, row - 1, edge))
        # The last vector may pass the run's end, where the next run overwrites it.
        sums = load(factors, held, edge + last, LANES) * load_up_to(ratio, slot, j + last, j + count, 0.0)
        store_up_to(xi, row, edge + last, xi.shape[1], sums * mass)
        for k in range(0, last, LANES):
            onward = load(factors, held, edge + k, LANES) * load(ratio, slot, j + k, LANES)
            store(xi, row, edge + k, onward * mass)
            sums = sums + onward
        pointer_to(tape.gamma, n - 1, i)[0] += total(sums) * mass


@inline
def _count_block(tape: Tape, first: int, count: int) -> None:
    """Add to `tape.counts` the edge marginals of the transitions out of `count` steps from `first` on."""
    # counts(i, j) += factors(i, j) sum_n alpha_{n-1}(i) ratio_n(j)
    counts, sums, width = tape.counts, tape.pairs, tape.ratio.shape[1]
    for i in range(len(counts)):
        before, matrix = Strided(pointer_to(tape.alpha, first, i), width), Strided(pointer_to(tape.ratio, 0, 0), width)
        multiply(before, matrix, count, pointer_to(sums, 0, 0), width)
        for j in range(0, width, LANES):
            edges = load(sums, 0, j, LANES) * unraised(load(tape.shared, i, j, LANES), tape.scale.least)
            store(counts, i, j, load(counts, i, j, LANES) + edges)
