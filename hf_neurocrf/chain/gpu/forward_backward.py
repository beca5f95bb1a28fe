"""Sums over paths, and their gradients. Vectors have the scores' dtype, and totals over a sentence are float64."""

from typing import NamedTuple

import triton
import triton.language as tl

from hf_neurocrf.chain.gpu.steps import (
    INF,
    NO_TAG,
    SCAN,
    SHARED,
    SIZES,
    Chain,
    below,
    find_steps,
    finite_or_zero,
    first_row,
    load_edges,
    load_nodes,
    on_tape,
)
from hf_neurocrf.kernels.batch import Wanted

MARGINALS, GRADIENTS = tl.constexpr(int(Wanted.MARGINALS)), tl.constexpr(int(Wanted.GRADIENTS))


class TapePointers(NamedTuple):
    """Pointers to one sentence's three (T, K) scratch planes. `_forward` and `_backward` give their equations."""

    alpha: tl.tensor
    reach: tl.tensor
    gamma: tl.tensor


class Given(NamedTuple):
    """Pointers to one sentence's tags and allowed labels. `allowed` may be read only if `has_sets`."""

    tags: tl.tensor
    allowed: tl.tensor
    has_sets: tl.tensor


class GradientPointers(NamedTuple):
    """Pointers to one sentence's gradients, and the `Wanted` level that says which of them exist."""

    emissions: tl.tensor
    transitions: tl.tensor
    start: tl.tensor
    end: tl.tensor
    wanted: tl.tensor


@triton.jit(do_not_specialize=[*SIZES, "has_tags", "has_sets", "wanted"])
def sum_paths(
    emissions: tl.tensor,
    transitions: tl.tensor,
    start: tl.tensor,
    end: tl.tensor,
    mask: tl.tensor,
    edge_index: tl.tensor,
    offsets: tl.tensor,
    positions: tl.tensor,
    tape: tl.tensor,
    length: tl.tensor,
    labels: tl.tensor,
    edges: tl.tensor,
    start_stride: tl.tensor,
    end_stride: tl.tensor,
    tags: tl.tensor,
    allowed: tl.tensor,
    values: tl.tensor,
    d_emissions: tl.tensor,
    d_transitions: tl.tensor,
    d_start: tl.tensor,
    d_end: tl.tensor,
    has_tags: tl.tensor,
    has_sets: tl.tensor,
    wanted: tl.tensor,
    LAYOUT: tl.constexpr,
    BLOCK: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """Compute the results of `operators.Kernels.sums`. The gradients must start at 0. `tape` is (B, 3, T, K)."""
    b = tl.program_id(0).to(tl.int64)
    row, plane = first_row(b, length, offsets, LAYOUT), length.to(tl.int64) * labels
    chain = Chain(
        emissions + b * plane,
        transitions + row * edges,
        start + b * start_stride,
        end + b * end_stride,
        edge_index,
        positions + b * length,
        find_steps(mask + b * length, positions + b * length, length),
        labels,
        edges,
    )
    planes = TapePointers(tape + 3 * b * plane, tape + (3 * b + 1) * plane, tape + (3 * b + 2) * plane)
    if LAYOUT == SHARED:
        row = b  # shared transitions still have a separate gradient for each sentence
    gradients = GradientPointers(
        d_emissions + b * plane, d_transitions + row * edges, d_start + b * labels, d_end + b * labels, wanted
    )
    given = Given(tags + b * length, allowed + b * plane, has_sets)

    log_z, fitting, sweeps = tl.zeros((), tl.float64), tl.zeros((), tl.float64), 1
    if has_tags != 0:
        if (has_sets != 0) | _has_unknown_tag(given.tags, chain.positions, chain.steps):
            sweeps = 2
        else:
            fitting = _score_path(chain, given.tags, gradients, LAYOUT)
    if chain.steps > 0:
        for sweep in range(sweeps):  # the second is over the paths that fit the tags
            total = _forward(chain, given, sweep == 1, planes, LAYOUT, BLOCK, CHUNK)
            log_z, fitting = tl.where(sweep == 0, total, log_z), tl.where(sweep == 0, fitting, total)
            if (wanted >= MARGINALS) & (total != -INF):
                weight = tl.where((has_tags != 0) & (sweep == 0), -1.0, 1.0)
                _backward(chain, planes, weight, gradients, LAYOUT, BLOCK, CHUNK)
    # With no legal path, -inf - -inf would be NaN. A difference that rounding lifts above 0 is set to 0.
    log_prob = tl.where(log_z == -INF, log_z, tl.where(fitting > log_z, 0.0, fitting - log_z))
    tl.store(values + b, tl.where(has_tags != 0, log_prob, log_z))


@triton.jit
def _forward(
    chain: Chain,
    given: Given,
    restricted: tl.tensor,
    tape: TapePointers,
    LAYOUT: tl.constexpr,
    BLOCK: tl.constexpr,
    CHUNK: tl.constexpr,
) -> tl.tensor:
    # reach_n(j) = logsumexp_i(alpha_{n-1}(i) + transitions_n(i, j));  alpha_n(j) = reach_n(j) + nodes_n(j) - shift_n
    positions, steps, labels = chain.positions, chain.steps, chain.labels
    j = tl.arange(0, BLOCK)
    log_z, alpha = tl.zeros((), tl.float64), tl.zeros((BLOCK,), tape.alpha.dtype.element_ty)
    for n in range(steps):
        reach = tl.zeros_like(alpha)
        if n > 0:
            top, mass = reach - INF, tl.zeros_like(alpha)
            for first in range(0, labels, CHUNK):
                i = first + tl.arange(0, CHUNK)
                before = tl.load(on_tape(tape.alpha, n - 1, labels, i), i < labels, other=-INF)
                scores = before[:, None] + load_edges(chain, n, i[:, None], j[None, :], LAYOUT)[0]
                higher = tl.maximum(top, tl.max(scores, 0))
                base = finite_or_zero(higher)
                top, mass = higher, mass * tl.exp(top - base) + tl.sum(tl.exp(scores - base[None, :]), 0)
            reach = finite_or_zero(top) + tl.log(mass)
        alpha = reach + load_nodes(chain, n, j)
        if restricted:
            t = tl.load(positions + n)
            tag = tl.load(given.tags + t)
            in_set = tl.load(given.allowed + t * labels + j, below(j, labels, given.has_sets != 0), other=1) != 0
            alpha = tl.where(in_set & (below(j, labels, tag == NO_TAG) | (j == tag)), alpha, -INF)
        shift = finite_or_zero(tl.max(alpha, 0))
        alpha -= shift
        log_z += shift.to(tl.float64)
        tl.store(on_tape(tape.alpha, n, labels, j), alpha, j < labels)
        tl.store(on_tape(tape.reach, n, labels, j), reach, j < labels)
        tl.debug_barrier()
    return log_z + tl.log(tl.sum(tl.exp(alpha), 0)).to(tl.float64)


@triton.jit
def _backward(
    chain: Chain,
    tape: TapePointers,
    weight: tl.tensor,
    gradients: GradientPointers,
    LAYOUT: tl.constexpr,
    BLOCK: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    # xi_n(i, j) = exp(alpha_{n-1}(i) + transitions_n(i, j) - reach_n(j)) gamma_n(j);  gamma_{n-1}(i) = sum_j xi_n(i, j)
    positions, steps, labels = chain.positions, chain.steps, chain.labels
    j = tl.arange(0, BLOCK)
    gamma = tl.exp(tl.load(on_tape(tape.alpha, steps - 1, labels, j), j < labels, other=-INF))
    for done in range(steps):
        n = steps - 1 - done
        gamma = gamma / tl.sum(gamma, 0)  # at every step, or rounding would build up along a long sentence
        # n + 0 * j is n, broadcast to the shape of j.
        _add_to_nodes(gradients, n + 0 * j, steps, tl.load(positions + n) * labels, j, weight * gamma, j < labels)
        if n > 0:
            reach = finite_or_zero(tl.load(on_tape(tape.reach, n, labels, j), j < labels, other=0.0))
            for first in range(0, labels, CHUNK):
                i = first + tl.arange(0, CHUNK)
                before = tl.load(on_tape(tape.alpha, n - 1, labels, i), i < labels, other=-INF)
                scores, offsets, exists = load_edges(chain, n, i[:, None], j[None, :], LAYOUT)
                xi = tl.exp(before[:, None] + scores - reach[None, :]) * gamma[None, :]
                if gradients.wanted == GRADIENTS:
                    tl.atomic_add(gradients.transitions + offsets, weight * xi, exists, sem="relaxed")
                tl.store(on_tape(tape.gamma, n - 1, labels, i), tl.sum(xi, 1), i < labels)
            tl.debug_barrier()
            gamma = tl.load(on_tape(tape.gamma, n - 1, labels, j), j < labels, other=0.0)
    tl.debug_barrier()  # a second sweep overwrites the tape


@triton.jit
def _has_unknown_tag(tags: tl.tensor, positions: tl.tensor, steps: tl.tensor) -> tl.tensor:
    unknown = tl.zeros((SCAN,), tl.int32)
    for first in range(0, steps, SCAN):
        n = first + tl.arange(0, SCAN)
        t = tl.load(positions + n, n < steps, other=0)
        unknown += (tl.load(tags + t, n < steps, other=0) == NO_TAG).to(tl.int32)
    return tl.sum(unknown, 0) > 0


@triton.jit
def _score_path(chain: Chain, tags: tl.tensor, gradients: GradientPointers, LAYOUT: tl.constexpr) -> tl.tensor:
    """Return the score of the path `tags`, and add 1 to the gradient of each score along it."""
    emissions, positions, steps, labels = chain.emissions, chain.positions, chain.steps, chain.labels
    total, ones = tl.zeros((SCAN,), tl.float64), tl.full((SCAN,), 1, emissions.dtype.element_ty)
    for first in range(0, steps, SCAN):
        n = first + tl.arange(0, SCAN)
        inside, follows = n < steps, (n < steps) & (n > 0)
        t = tl.load(positions + n, inside, other=0)
        tag = tl.load(tags + t, inside, other=0)
        previous = tl.load(tags + tl.load(positions + n - 1, follows, other=0), follows, other=0)
        step, offsets, exists = load_edges(chain, n, previous, tag, LAYOUT)
        total += tl.where(follows, step, 0.0).to(tl.float64)
        total += tl.load(emissions + t * labels + tag, inside, other=0.0).to(tl.float64)
        total += tl.load(chain.start + tag, n == 0, other=0.0).to(tl.float64)
        total += tl.load(chain.end + tag, n == steps - 1, other=0.0).to(tl.float64)
        if gradients.wanted == GRADIENTS:
            _add_to_nodes(gradients, n, steps, t * labels, tag, ones, inside)
            tl.atomic_add(gradients.transitions + offsets, ones, exists, sem="relaxed")
    tl.debug_barrier()  # so that these whole numbers are summed before any fraction is, whatever the threads' order
    return tl.sum(total, 0)


@triton.jit
def _add_to_nodes(
    gradients: GradientPointers,
    n: tl.tensor,
    steps: tl.tensor,
    offset: tl.tensor,
    j: tl.tensor,
    amount: tl.tensor,
    on: tl.tensor,
) -> None:
    """Add `amount` to the gradients of labels j at step n, where `on`: emissions, and start or end at the two ends.

    No other program adds to these addresses. The adds are atomic only because those need not wait for a load.
    """
    tl.atomic_add(gradients.emissions + offset + j, amount, on, sem="relaxed")
    if gradients.wanted == GRADIENTS:
        tl.atomic_add(gradients.start + j, amount, on & (n == 0), sem="relaxed")
        tl.atomic_add(gradients.end + j, amount, on & (n == steps - 1), sem="relaxed")
