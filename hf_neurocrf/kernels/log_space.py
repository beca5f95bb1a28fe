"""The forward and backward passes in log space: slower than those in `rescaled`, but right for any scores."""

from math import exp, inf, log

import numpy as np

from hf_neurocrf.kernels.batch import SHARED, Batch, SentenceSteps, read_pairs, write_pairs
from hf_neurocrf.kernels.blocks import Strided, max_plus
from hf_neurocrf.kernels.rows import FIRST, fill_row, row_maximum
from hf_neurocrf.kernels.support.exp import Scale, exponentiate
from hf_neurocrf.kernels.support.jit import routine
from hf_neurocrf.kernels.support.memory import load, pointer_to, store
from hf_neurocrf.kernels.support.simd import LANES, splat, total, where_less
from hf_neurocrf.kernels.tape import DEPTH, Tape


@routine
def forward(batch: Batch, sentence: SentenceSteps, tape: Tape) -> float:
    """Fill `tape.alpha` and `tape.reach` with logarithms, and return log Z. The last alpha is normalised."""
    # reach_n(j) = logsumexp_i(alpha_{n-1}(i) + transitions_n(i, j));  alpha_n(j) = reach_n(j) + nodes_n(j)
    alpha, reach, pairs = tape.alpha, tape.reach, tape.pairs
    last, labels, width = len(sentence.nodes) - 1, len(pairs), pairs.shape[1]
    for n in range(last + 1):
        fill_row(reach, n, 0.0)
        if n > 0:
            read_pairs(batch, batch.transitions, sentence.rows[n], -inf, pairs)
            before, matrix = Strided(pointer_to(alpha, n - 1, 0), 1), Strided(pointer_to(pairs, 0, 0), width)
            max_plus(before, matrix, labels, pointer_to(reach, n, 0), width)
            divide_by_reach(tape, n)
            for j in range(0, width, LANES):
                shares = splat(0.0, LANES)
                for i in range(labels):
                    shares = shares + load(pairs, i, j, LANES)
                for lane in range(LANES):
                    reach[n, j + lane] += log(shares[lane])
        for j in range(0, width, LANES):
            store(alpha, n, j, load(reach, n, j, LANES) + load(sentence.nodes, n, j, LANES))
    top, share = row_maximum(alpha, last, width), 0.0
    for j in range(labels):
        share += exp(alpha[last, j] - (top if top > -inf else 0.0))
    for j in range(0, width, LANES):
        store(alpha, last, j, load(alpha, last, j, LANES) - top - log(share))
    return top + log(share)


@routine
def divide_by_reach(tape: Tape, n: int) -> None:
    """Replace the transitions in `tape.pairs` by exp(alpha_{n-1}(i) + transitions(i, j) - reach_n(j))."""
    pairs = tape.pairs
    for i in range(len(pairs)):
        for j in range(0, pairs.shape[1], LANES):
            reach = load(tape.reach, n, j, LANES)
            store(pairs, i, j, load(pairs, i, j, LANES) + tape.alpha[n - 1, i] - where_less(-inf, reach, reach, 0.0))
    exponentiate(pairs, FIRST, pairs.size, 0.0, Scale(0.0, DEPTH, 0.0, tape.scale.precise), pointer_to(pairs, 0, 0))


@routine
def backward(batch: Batch, sentence: SentenceSteps, tape: Tape, weight: float, gradient: np.ndarray) -> None:
    """Set `tape.gamma` and add the edge marginals, as `rescaled.backward` does."""
    # xi_n(i, j) = exp(alpha_{n-1}(i) + transitions_n(i, j) - reach_n(j)) gamma_n(j)
    gamma, pairs, last = tape.gamma, tape.pairs, len(sentence.nodes) - 1
    for j in range(pairs.shape[1]):
        gamma[last, j] = weight * exp(tape.alpha[last, j])
    for n in range(last, 0, -1):
        read_pairs(batch, batch.transitions, sentence.rows[n], -inf, pairs)
        divide_by_reach(tape, n)
        for i in range(len(pairs)):
            for j in range(0, pairs.shape[1], LANES):
                store(pairs, i, j, load(pairs, i, j, LANES) * load(gamma, n, j, LANES))
        pass_back(batch, tape, gamma, n - 1, gradient, sentence.rows[n])


@routine
def pass_back(batch: Batch, tape: Tape, nodes: np.ndarray, n: int, gradient: np.ndarray, row: int) -> None:
    """Set `nodes[n]` to the sums of the rows of `tape.pairs`, and add the pairs where `rescaled.backward` would."""
    pairs = tape.pairs
    fill_row(nodes, n, 0.0)
    for i in range(len(pairs)):
        sums = splat(0.0, LANES)
        for j in range(0, pairs.shape[1], LANES):
            sums = sums + load(pairs, i, j, LANES)
            if batch.layout == SHARED and len(gradient):
                store(tape.counts, i, j, load(tape.counts, i, j, LANES) + load(pairs, i, j, LANES))
        nodes[n, i] = total(sums)
    if batch.layout != SHARED and len(gradient):
        write_pairs(batch, pairs, gradient, row)
