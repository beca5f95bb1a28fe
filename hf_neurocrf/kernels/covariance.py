"""Second derivatives of log Z along a direction: what the gradient of a marginal or of an entropy needs.

The direction gives each path a value S, as scores do. The derivative of E[S] in a score is the covariance of S with
the number of times that a path uses the score.
"""

from math import inf

import numpy as np

from hf_neurocrf.kernels import log_space
from hf_neurocrf.kernels.batch import SHARED, Batch, SentenceSteps, new_steps, read_pairs, read_steps
from hf_neurocrf.kernels.gradients import Gradients, clear, write_counts, write_nodes
from hf_neurocrf.kernels.rescaled import factors_of, unraised
from hf_neurocrf.kernels.rows import NO, YES, add_row, fill_row, zero_rows
from hf_neurocrf.kernels.sums import sweep
from hf_neurocrf.kernels.support.jit import kernel, routine
from hf_neurocrf.kernels.support.memory import load, store
from hf_neurocrf.kernels.support.simd import LANES, splat, total, where_less
from hf_neurocrf.kernels.tape import Tape, new_tape


@kernel
def covariances(
    batch: Batch, weights: np.ndarray, direction: Gradients, gradients: Gradients, first: int, stop: int
) -> None:
    """Fill rows `first:stop` of `gradients`, as `queries.second_derivatives` describes.

    `direction.transitions` is empty if it is 0. Each row must have a legal path.
    """
    buffer, tape = new_steps(batch), new_tape(batch)
    before, through, values = np.empty_like(tape.alpha), np.empty_like(tape.alpha), np.zeros(tape.pairs.shape)
    for b in range(first, stop):
        sentence = read_steps(batch, b, buffer)
        clear(batch, b, sentence, tape, gradients)
        if len(sentence.nodes):
            in_logs = sweep(batch, sentence, tape, 1.0, batch.transitions[:0], NO)[1]
            if batch.layout != SHARED:
                zero_rows(gradients.transitions, sentence.rows[0], sentence.rows[len(sentence.rows) - 1] + 1)
            _forward(batch, b, sentence, tape, in_logs, direction, values, before, through)
            weight = np.float64(weights[b])
            _backward(batch, b, sentence, tape, in_logs, weight, direction, values, before, through, gradients)
            write_nodes(batch, b, sentence, sentence.nodes, gradients, YES)
        write_counts(batch, b, tape, gradients)


@routine
def _forward(
    batch: Batch,
    b: int,
    sentence: SentenceSteps,
    tape: Tape,
    in_logs: bool,
    direction: Gradients,
    values: np.ndarray,
    before: np.ndarray,
    through: np.ndarray,
) -> None:
    """Fill `before` and `through`: a prefix's expected value, given its last label, without and with that label's."""
    # before_n(j) = sum_i P(i | j) (through_{n-1}(i) + values_n(i, j));  through_n(j) = before_n(j) + nodes_n(j)
    last, width = len(sentence.nodes) - 1, values.shape[1]
    for n in range(last + 1):
        fill_row(before, n, 0.0)
        if n > 0:
            _read_step(batch, b, sentence, tape, in_logs, n, direction, values)
            for i in range(len(values)):
                earlier = through[n - 1, i]
                for j in range(0, width, LANES):
                    added = load(tape.pairs, i, j, LANES) * (load(values, i, j, LANES) + earlier)
                    store(before, n, j, load(before, n, j, LANES) + added)
        for j in range(0, width, LANES):
            store(through, n, j, load(before, n, j, LANES))
        add_row(direction.emissions, b * batch.mask.shape[1] + sentence.positions[n], through, n)
        if n == 0:
            add_row(direction.start, b, through, n)
    add_row(direction.end, b, through, last)


@routine
def _backward(
    batch: Batch,
    b: int,
    sentence: SentenceSteps,
    tape: Tape,
    in_logs: bool,
    weight: float,
    direction: Gradients,
    values: np.ndarray,
    before: np.ndarray,
    through: np.ndarray,
    gradients: Gradients,
) -> None:
    """Replace `sentence.nodes` by their gradients g, and add those of the edges where `rescaled.backward` would."""
    # g_n(i, j) = P(i | j) (g_n(j) + gamma_n(j) (through_{n-1}(i) + values_n(i, j) - before_n(j)))
    # g_{n-1}(i) = sum_j g_n(i, j)
    nodes, gamma, last, width = sentence.nodes, tape.gamma, len(sentence.nodes) - 1, values.shape[1]
    mean = splat(0.0, LANES)
    for j in range(0, width, LANES):
        mean = mean + load(gamma, last, j, LANES) * load(through, last, j, LANES)
    for j in range(0, width, LANES):
        store(nodes, last, j, load(gamma, last, j, LANES) * (load(through, last, j, LANES) - total(mean) + weight))
    for n in range(last, 0, -1):
        _read_step(batch, b, sentence, tape, in_logs, n, direction, values)
        for i in range(len(values)):
            earlier = through[n - 1, i]
            for j in range(0, width, LANES):
                surprise = load(values, i, j, LANES) + earlier - load(before, n, j, LANES)
                given = load(nodes, n, j, LANES) + load(gamma, n, j, LANES) * surprise
                store(tape.pairs, i, j, load(tape.pairs, i, j, LANES) * given)
        log_space.pass_back(batch, tape, nodes, n - 1, gradients.transitions, sentence.rows[n])


@routine
def _read_step(
    batch: Batch,
    b: int,
    sentence: SentenceSteps,
    tape: Tape,
    in_logs: bool,
    n: int,
    direction: Gradients,
    values: np.ndarray,
) -> None:
    """Set `tape.pairs` to P(y_{n-1} = i | y_n = j), and `values` to the direction's values of those pairs."""
    pairs, labels = tape.pairs, len(values)
    if len(direction.transitions) and (batch.layout != SHARED or n == 1):
        read_pairs(
            batch, direction.transitions, b * labels if batch.layout == SHARED else sentence.rows[n], 0.0, values
        )
    if in_logs:
        read_pairs(batch, batch.transitions, sentence.rows[n], -inf, pairs)
        log_space.divide_by_reach(tape, n)
        return
    factors = tape.shared
    if batch.layout != SHARED:
        read_pairs(batch, tape.factors, factors_of(batch, sentence, tape, n, 0.0), 0.0, pairs)
        factors = pairs
    for j in range(0, pairs.shape[1], LANES):
        reach = load(tape.reach, n, j, LANES)
        inverse = where_less(0.0, reach, 1.0 / reach, 0.0)
        for i in range(labels):
            weights = unraised(load(factors, i, j, LANES), tape.scale.least) * load(tape.alpha, n - 1, i, 1)[0]
            store(pairs, i, j, weights * inverse)
