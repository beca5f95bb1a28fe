"""The loss and gradient of float32 chains with shared transitions, for eight sentences at once: one in each lane.

The recursions are those of `rescaled`, with its floor, in float32. The totals are float64. A row that this cannot
vouch for is left to `sums.sum_paths`: one with a wrong tag, or in which a path wins from some 50 nats behind.
"""

from math import inf, isfinite, log, nan
from typing import NamedTuple

import numpy as np

from hf_neurocrf.kernels.batch import NO_TAG, Batch, SentenceSteps, new_steps, read_steps
from hf_neurocrf.kernels.blocks import Strided, block_size, multiply_lanes, multiply_within_lanes
from hf_neurocrf.kernels.gradients import Gradients
from hf_neurocrf.kernels.rows import FIRST, row_maximum, zero_rows
from hf_neurocrf.kernels.sums import restrict
from hf_neurocrf.kernels.support.denormals import flush_denormals, restore_mode
from hf_neurocrf.kernels.support.exp import Scale, copy_scores, exponentiate
from hf_neurocrf.kernels.support.jit import allocator, kernel, routine
from hf_neurocrf.kernels.support.memory import load_single, moved, pointer_to, store
from hf_neurocrf.kernels.support.simd import SINGLE_LANES as GROUP
from hf_neurocrf.kernels.support.simd import larger, where_less

# Alpha and gamma sum to _UNIT, and the factors lie between 1 / _UNIT and _UNIT. So a weight, before it is rescaled, is
# at most _UNIT^2, and its floor is 1.
_LIFT = 56.0
_UNIT = 2.0**_LIFT
_NEGLIGIBLE = 1e-8  # a probability that is lost in the rounding of float32
_BLOCK = 64  # steps whose edge marginals are summed in one product, from the first cache


class Group(NamedTuple):
    """The work arrays of GROUP sentences. In those of shape (T, K * GROUP), a label's lanes are side by side."""

    alpha: np.ndarray  # (T, K * GROUP) at first the exponentiated emissions
    reach: np.ndarray  # (T, K * GROUP) after the backward pass, gamma / reach
    gamma: np.ndarray  # (T, K * GROUP)
    scales: np.ndarray  # (T, GROUP) what each step's weights were multiplied by
    lasts: np.ndarray  # (1, GROUP) each sentence's last step
    doubts: np.ndarray  # (1, GROUP) a bound on the probability of its raised weights
    factors: np.ndarray  # (2, K * K) the factors, and their transpose
    sums: np.ndarray  # (1, K * GROUP) for the work of one product
    shift: float  # what was subtracted from the transitions
    labels: int


@kernel
def sum_groups(
    batch: Batch, tags: np.ndarray, allowed: np.ndarray, values: np.ndarray, gradients: Gradients, first: int, stop: int
) -> bool:
    """Do what `sum_paths` does, but leave NaN as some rows' values. Return whether it left none."""
    buffer, group, order = new_steps(batch), _new_group(batch), _longest_first(batch.mask, first, stop)
    chosen, done, mode = np.empty(len(order), np.intp), True, flush_denormals()
    # One sweep is over all paths. Rows whose tags fit several paths are grouped apart, and get a second over those.
    for sweeps in range(1, 3):
        count = FIRST
        for b in order:
            if 1 + (len(tags) > 0 and _is_partial(batch.mask, tags, allowed, b)) == sweeps:
                chosen[count] = b
                count += 1
        for start in range(0, count, GROUP):
            rows = chosen[start : min(start + GROUP, count)]
            done &= _sum_group(batch, tags, allowed, rows, sweeps, buffer, group, values, gradients)
    restore_mode(mode)
    return done


@routine
def _is_partial(mask: np.ndarray, tags: np.ndarray, allowed: np.ndarray, b: int) -> bool:
    is_partial = len(allowed) > 0
    for t in range(tags.shape[1]):
        is_partial |= mask[b, t] & (tags[b, t] == NO_TAG)
    return is_partial


@allocator
def _sum_group(
    batch: Batch,
    tags: np.ndarray,
    allowed: np.ndarray,
    rows: np.ndarray,
    sweeps: int,
    buffer: SentenceSteps,
    group: Group,
    values: np.ndarray,
    gradients: Gradients,
) -> bool:
    """Do the work of `sum_groups` for up to GROUP rows, of which the first is the longest."""
    done, paths = True, tags if sweeps == 1 else tags[:0]
    for b in rows:
        values[b] = 0.0
        zero_rows(gradients.emissions, b * batch.mask.shape[1], (b + 1) * batch.mask.shape[1])
        zero_rows(gradients.transitions, b * group.labels, (b + 1) * group.labels)
    for sweep in range(sweeps):
        # log p = log Z(paths that fit) - log Z(all paths)
        weight, steps, any_usable = -1.0 if len(tags) and sweep == 0 else 1.0, FIRST, False
        for lane in range(GROUP):
            b = rows[min(lane, len(rows) - 1)]  # spare lanes repeat the last row
            sentence = read_steps(batch, b, buffer)
            if sweep:
                restrict(sentence, b, tags, allowed, group.labels)
            steps = max(steps, len(sentence.nodes))
            tops = _write_lane(sentence, group, lane, steps)
            if lane < len(rows):
                values[b] += weight * tops + (_path_score(batch, sentence, paths[b]) if len(paths) else 0.0)
                any_usable |= isfinite(values[b])
        if any_usable:
            _forward(group, steps)
            _backward(group, steps)
            _count(group, steps, rows, weight, gradients.transitions)
        for lane, b in enumerate(rows):
            value = values[b] + weight * _log_scales(group, lane)
            if isfinite(value) and group.doubts[0, lane] < _NEGLIGIBLE:
                values[b] = min(value, 0.0) if len(tags) and sweep == sweeps - 1 else value
                _read_lane(batch, b, paths, group, lane, weight, gradients)
            else:
                values[b], done = nan, False
    return done


@allocator
def _new_group(batch: Batch) -> Group:
    length, labels = batch.mask.shape[1] + 1, len(batch.edge_index)  # `exponentiate` may spoil part of one more row
    work = np.empty((3 * length + 1, labels * GROUP), np.float32)
    lanes = np.empty((length + 2, GROUP), np.float32)
    factors = np.empty((2, (labels * labels // (2 * GROUP) + 1) * 2 * GROUP), np.float32)
    top, scale = copy_scores(batch.transitions, FIRST, factors, FIRST), Scale(_LIFT, 2 * _LIFT, 1 / _UNIT, False)
    shift, _ = exponentiate(factors, FIRST, factors.shape[1], top, scale, pointer_to(work, 0, 0))
    plain, transposed = pointer_to(factors, 0, 0), pointer_to(factors, 1, 0)
    for i in range(labels):
        for j in range(labels):
            transposed[i * labels + j] = plain[j * labels + i]
    alpha, reach, gamma = work[:length], work[length : 2 * length], work[2 * length : 3 * length]
    return Group(alpha, reach, gamma, lanes[2:], lanes[:1], lanes[1:2], factors, work[3 * length :], shift, labels)


@allocator
def _longest_first(mask: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Sort rows `first:stop` by length, so that a group's sentences end together. `argsort` is slow to compile."""
    gaps, places = np.empty(stop - first, np.intp), np.empty(mask.shape[1] + 2, np.intp)
    for gap in range(len(places)):
        places[gap] = 0
    for b in range(first, stop):
        gap, row = mask.shape[1], mask[b]
        for t in range(len(row)):
            gap -= row[t]
        gaps[b - first] = gap
        places[gap + 1] += 1
    for gap in range(1, len(places)):
        places[gap] += places[gap - 1]
    order = np.empty(stop - first, np.intp)
    for b in range(first, stop):
        order[places[gaps[b - first]]] = b
        places[gaps[b - first]] += 1
    return order


@routine
def _write_lane(sentence: SentenceSteps, group: Group, lane: int, steps: int) -> float:
    """Copy a sentence's scores to a lane of alpha, less each step's largest. Return the sum of what was subtracted."""
    nodes, tops = sentence.nodes, 0.0
    for n in range(len(nodes)):
        top = row_maximum(nodes, n, nodes.shape[1])
        scores, target = pointer_to(nodes, n, 0), pointer_to(group.alpha, n, lane)
        for j in range(group.labels):
            target[j * GROUP] = scores[j] - top
        tops += top
    for j in range(len(nodes) * group.labels, steps * group.labels):
        pointer_to(group.alpha, 0, lane + j * GROUP)[0] = -inf
    group.lasts[0, lane] = len(nodes) - 1
    return tops + (len(nodes) - 1) * group.shift if len(nodes) else nan


@routine
def _path_score(batch: Batch, sentence: SentenceSteps, tags: np.ndarray) -> float:
    """Return the score of the path `tags`, or NaN if one of them is not a label."""
    score, previous, labels = 0.0, 0, len(batch.edge_index)
    for n in range(len(sentence.nodes)):
        tag = tags[sentence.positions[n]]
        if not 0 <= tag < labels:
            return nan
        score += sentence.nodes[n, tag] + (batch.transitions[0, previous * labels + tag] if n else 0.0)
        previous = tag
    return score


@routine
def _forward(group: Group, steps: int) -> None:
    alpha, reach, labels, width = group.alpha, group.reach, group.labels, group.alpha.shape[1]
    exponentiate(alpha, FIRST, steps * width, 0.0, Scale(0.0, 2 * _LIFT, _UNIT**-2, False), pointer_to(reach, 0, 0))
    for j in range(width):
        pointer_to(reach, 0, j)[0] = _UNIT**2
    for n in range(steps):
        if n > 0:
            before, factors = (
                Strided(pointer_to(alpha, n - 1, 0), GROUP),
                Strided(pointer_to(group.factors, 0, 0), labels),
            )
            multiply_lanes(before, factors, labels, pointer_to(reach, n, 0), width)
        mass = load_single(group.lasts, 0, 0, GROUP) * 0.0
        for j in range(0, width, GROUP):
            arriving, emitted = load_single(reach, n, j, GROUP), load_single(alpha, n, j, GROUP)
            weights = larger(arriving * emitted, where_less(0.0, arriving, where_less(0.0, emitted, 1.0, 0.0), 0.0))
            store(alpha, n, j, weights)
            mass = mass + weights
        scale = where_less(0.0, mass, _UNIT / mass, 0.0)
        store(group.scales, n, 0, scale)
        for j in range(0, width, GROUP):
            store(alpha, n, j, load_single(alpha, n, j, GROUP) * scale)


@routine
def _backward(group: Group, steps: int) -> None:
    """Fill gamma, and replace reach by gamma / reach. Each gamma is made to sum to _UNIT, so no error builds up."""
    # beta_n(i) = sum_j factors(i, j) gamma_{n+1}(j) / reach_{n+1}(j), or 1 at the last step;  gamma = alpha * beta
    gamma, reach, labels, width = group.gamma, group.reach, group.labels, group.alpha.shape[1]
    last = load_single(group.lasts, 0, 0, GROUP)
    zero = doubt = last * 0.0
    for n in range(steps - 1, -1, -1):
        if n < steps - 1:
            after, factors = (
                Strided(pointer_to(reach, n + 1, 0), GROUP),
                Strided(pointer_to(group.factors, 1, 0), labels),
            )
            multiply_lanes(after, factors, labels, pointer_to(gamma, n, 0), width)
        ending, mass, betas = where_less(last, n, 0.0, 1.0), zero, zero
        for j in range(0, width, GROUP):
            beta = where_less(n, last, load_single(gamma, n, j, GROUP), ending)
            weights = load_single(group.alpha, n, j, GROUP) * beta
            store(gamma, n, j, weights)
            mass, betas = mass + weights, betas + beta
        # The floors add at most 3 to a weight, and beta times the scale is the probability that each 1 of it has.
        doubt = doubt + betas * load_single(group.scales, n, 0, GROUP) * (3 / _UNIT)
        scale = where_less(0.0, mass, _UNIT / mass, 0.0)
        for j in range(0, width, GROUP):
            weights, arriving = load_single(gamma, n, j, GROUP) * scale, load_single(reach, n, j, GROUP)
            store(gamma, n, j, weights)
            store(reach, n, j, where_less(0.0, arriving, weights / arriving, 0.0))
    store(group.doubts, 0, 0, doubt)


@routine
def _count(group: Group, steps: int, rows: np.ndarray, weight: float, counts: np.ndarray) -> None:
    """Add to each row's part of `counts` (B * K, K) `weight` times its edge marginals, summed over the steps."""
    # counts(i, j) = factors(i, j) sum_n alpha_{n-1}(i) gamma_n(j) / reach_n(j)
    labels, width, sums = group.labels, group.alpha.shape[1], pointer_to(group.sums, 0, 0)
    for first in range(1, steps, _BLOCK):
        j = FIRST
        while j < labels:
            size, ratios = block_size(j, labels), Strided(pointer_to(group.reach, first, j * GROUP), width)
            for i in range(labels):
                before = Strided(pointer_to(group.alpha, first - 1, i * GROUP), width)
                multiply_within_lanes(before, ratios, min(_BLOCK, steps - first), sums, size * GROUP)
                for k in range(size):
                    factor = pointer_to(group.factors, 0, i * labels + j + k)[0] * (weight / _UNIT)
                    found = load_single(group.sums, 0, k * GROUP, GROUP)
                    # Only a forbidden pair's sum can overflow, and its factor of 0 would then give NaN.
                    store(group.sums, 0, k * GROUP, where_less(found, inf, found, 0.0) * factor)
                for lane in range(len(rows)):
                    target = pointer_to(counts, rows[lane] * labels + i, j)
                    for k in range(size):
                        target[k] += moved(sums, lane)[k * GROUP]
            j += size


@routine
def _log_scales(group: Group, lane: int) -> float:
    """Return log Z of a lane's sentence, less what `_write_lane` subtracted. It is not finite if all paths died."""
    logs, product = 0.0, 1.0
    for n in range(int(group.lasts[0, lane]) + 1):
        product *= pointer_to(group.scales, n, lane)[0] * _UNIT
        if not 1e-200 < product < 1e200:
            logs, product = logs + log(product), 1.0
    return -(logs + log(product))


@routine
def _read_lane(batch: Batch, b: int, tags: np.ndarray, group: Group, lane: int, weight: float, out: Gradients) -> None:
    """Add `weight` times a lane's marginals to row b's gradients. If there are `tags`, add their own counts."""
    length, labels, scale = batch.mask.shape[1], group.labels, np.float32(weight / _UNIT)
    n, previous, start, last = 0, 0, pointer_to(out.start, b, 0), pointer_to(out.end, b, 0)
    for t in range(length):
        if not batch.mask[b, t]:
            continue
        gamma, last = pointer_to(group.gamma, n, lane), pointer_to(out.emissions, b * length + t, 0)
        for j in range(labels):
            last[j] += gamma[j * GROUP] * scale
        if len(tags):
            last[tags[b, t]] += 1
            out.transitions[b * labels + previous, tags[b, t]] += n > 0
            previous = tags[b, t]
        for j in range(labels if n == 0 else 0):
            start[j] = last[j]
        n += 1
    for j in range(labels):
        out.end[b, j] = last[j]
