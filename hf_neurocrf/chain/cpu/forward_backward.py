"""Sums over paths, and their gradients. `packing` describes the arguments.

A sentence is first tried on rescaled probabilities, where the inner loop is a multiply-add. That is exact while every
factor is either 0, from a score of -inf, or at least FLOOR: a step multiplies three of them, which cannot underflow
float64. A sentence that breaks the rule is done again in log space.
"""

from math import exp, inf, isnan, log, nan

import numpy as np

from hf_neurocrf.chain.cpu.jit import kernel

FLOOR = 1e-100
LOG_FLOOR = log(FLOOR)


@kernel
def sum_paths(
    nodes: np.ndarray,
    transitions: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    runs: np.ndarray,
    shared: bool,
    weight: float,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Forward, then backward unless `weight` is 0.

    Adds `weight` times the edge marginals to `counts`: to the sentence's row if all steps share one row of
    transitions, else to the step's. Returns log Z (B,); `weight` times the label marginals (N, K); the forward pass's
    alpha and reach (N, K); and whether those two are in log space (B,).
    """
    log_z = np.zeros(len(offsets) - 1)
    in_logs = np.zeros(len(log_z), np.bool_)
    alpha, reach, gamma = np.empty_like(nodes), np.zeros_like(nodes), np.zeros_like(nodes)
    longest = 1
    for b in range(len(log_z)):
        longest = max(longest, offsets[b + 1] - offsets[b])
    factors = np.empty((1 if shared else longest, transitions.shape[1]))
    shared_shift = _exponentiate(transitions, 0, factors, 0) if shared else 0.0
    for b in range(len(log_z)):
        first, stop = offsets[b], offsets[b + 1]
        if first == stop:
            continue
        shift = 0.0
        for n in range(first + 1, stop):
            shift += shared_shift if shared else _exponentiate(transitions, rows[n], factors, n - first)
        log_z[b] = shift + _scaled_forward(nodes, factors, runs, first, stop, shared, alpha, reach)
        in_logs[b] = isnan(log_z[b])
        if in_logs[b]:
            log_z[b] = _log_forward(nodes, transitions, rows, runs, first, stop, alpha, reach)
        if weight == 0 or log_z[b] == -inf:
            continue
        for j in range(nodes.shape[1]):
            gamma[stop - 1, j] = weight * (exp(alpha[stop - 1, j] - log_z[b]) if in_logs[b] else alpha[stop - 1, j])
        for n in range(stop - 1, first, -1):
            row = b if shared else rows[n]
            if in_logs[b]:
                _log_step_back(transitions, rows[n], runs, n, alpha, reach, gamma, counts, row)
            else:
                _scaled_step_back(factors, 0 if shared else n - first, runs, n, alpha, reach, gamma, counts, row)
    return log_z, gamma, alpha, reach, in_logs


@kernel
def score_paths(
    nodes: np.ndarray,
    transitions: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    edge_index: np.ndarray,
    shared: bool,
    tags: np.ndarray,
    weight: float,
    gamma: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """(B,) scores of the paths `tags` (N,). Adds `weight` to `gamma` and `counts` along them, unless it is 0."""
    scores = np.zeros(len(offsets) - 1)
    for b in range(len(scores)):
        for n in range(offsets[b], offsets[b + 1]):
            scores[b] += nodes[n, tags[n]]
            gamma[n, tags[n]] += weight
            if n > offsets[b]:
                edge = edge_index[tags[n - 1], tags[n]]
                scores[b] += transitions[rows[n], edge] if edge >= 0 else -inf
                if weight != 0 and edge >= 0:
                    counts[b if shared else rows[n], edge] += weight
    return scores


@kernel
def _exponentiate(scores: np.ndarray, row: int, factors: np.ndarray, into: int) -> float:
    """factors[into] = exp(scores[row] - top). Returns top, or NaN if a factor would fall between 0 and FLOOR."""
    top = -inf
    for k in range(scores.shape[1]):
        top = max(top, scores[row, k])
    for k in range(scores.shape[1]):
        gap = scores[row, k] - top
        if not (gap >= LOG_FLOOR or gap == -inf):
            return nan
        factors[into, k] = exp(gap)
    return top


@kernel
def _scaled_forward(
    nodes: np.ndarray,
    factors: np.ndarray,
    runs: np.ndarray,
    first: int,
    stop: int,
    shared: bool,
    alpha: np.ndarray,
    reach: np.ndarray,
) -> float:
    # reach_n(j) = sum_i alpha_{n-1}(i) factors_n(i, j)
    # alpha_n(j) = reach_n(j) exp(nodes_n(j)) / total_n, which sums to 1;  log Z = sum_n log total_n
    labels = nodes.shape[1]
    log_z = 0.0
    for n in range(first, stop):
        log_z += _exponentiate(nodes, n, alpha, n)
        if n > first:
            row = 0 if shared else n - first
            for r in range(len(runs)):
                mass, j, edge = alpha[n - 1, runs[r, 0]], runs[r, 1], runs[r, 2]
                for k in range(runs[r, 3]):
                    reach[n, j + k] += mass * factors[row, edge + k]
            for j in range(labels):
                alpha[n, j] *= reach[n, j]
        total = 0.0
        for j in range(labels):
            total += alpha[n, j]
        if isnan(log_z) or not total > 0:
            return nan
        for j in range(labels):
            alpha[n, j] /= total
            if 0 < alpha[n, j] < FLOOR:
                return nan
        log_z += log(total)
    return log_z


@kernel
def _scaled_step_back(
    factors: np.ndarray,
    row: int,
    runs: np.ndarray,
    n: int,
    alpha: np.ndarray,
    reach: np.ndarray,
    gamma: np.ndarray,
    counts: np.ndarray,
    into: int,
) -> None:
    # xi_n(i, j) = alpha_{n-1}(i) factors_n(i, j) gamma_n(j) / reach_n(j);  gamma_{n-1}(i) = sum_j xi_n(i, j)
    # Unlike the textbook's beta, these are all probabilities, so none can overflow.
    ratio = np.empty(alpha.shape[1])
    for j in range(len(ratio)):
        ratio[j] = gamma[n, j] / reach[n, j] if reach[n, j] > 0 else 0.0
    for r in range(len(runs)):
        i, j, edge = runs[r, 0], runs[r, 1], runs[r, 2]
        mass, total = alpha[n - 1, i], 0.0
        for k in range(runs[r, 3]):
            xi = mass * factors[row, edge + k] * ratio[j + k]
            counts[into, edge + k] += xi
            total += xi
        gamma[n - 1, i] += total


@kernel
def _log_forward(
    nodes: np.ndarray,
    transitions: np.ndarray,
    rows: np.ndarray,
    runs: np.ndarray,
    first: int,
    stop: int,
    alpha: np.ndarray,
    reach: np.ndarray,
) -> float:
    # reach_n(j) = logsumexp_i(alpha_{n-1}(i) + transitions_n(i, j));  alpha_n(j) = reach_n(j) + nodes_n(j)
    labels = nodes.shape[1]
    for n in range(first, stop):
        for j in range(labels):
            reach[n, j] = 0.0 if n == first else -inf
        if n > first:
            for r in range(len(runs)):
                score, j, edge = alpha[n - 1, runs[r, 0]], runs[r, 1], runs[r, 2]
                for k in range(runs[r, 3]):
                    reach[n, j + k] = np.logaddexp(reach[n, j + k], score + transitions[rows[n], edge + k])
        for j in range(labels):
            alpha[n, j] = reach[n, j] + nodes[n, j]
    log_z = -inf
    for j in range(labels):
        log_z = np.logaddexp(log_z, alpha[stop - 1, j])
    return log_z


@kernel
def _log_step_back(
    transitions: np.ndarray,
    row: int,
    runs: np.ndarray,
    n: int,
    alpha: np.ndarray,
    reach: np.ndarray,
    gamma: np.ndarray,
    counts: np.ndarray,
    into: int,
) -> None:
    # xi_n(i, j) = exp(alpha_{n-1}(i) + transitions_n(i, j) - reach_n(j)) gamma_n(j)
    for r in range(len(runs)):
        i, j, edge = runs[r, 0], runs[r, 1], runs[r, 2]
        for k in range(runs[r, 3]):
            if gamma[n, j + k] != 0:
                xi = exp(alpha[n - 1, i] + transitions[row, edge + k] - reach[n, j + k]) * gamma[n, j + k]
                counts[into, edge + k] += xi
                gamma[n - 1, i] += xi
