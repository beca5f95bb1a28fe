"""Maxima over paths. `packing` describes the arguments."""

from math import inf

import numpy as np

from hf_neurocrf.chain.cpu.jit import kernel


@kernel
def best_paths(
    nodes: np.ndarray,
    transitions: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    runs: np.ndarray,
    edge_index: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Viterbi tags (N,), their scores (B,) and delta (N, K). A tie goes to the lower label."""
    # delta_n(j) = nodes_n(j) + max_i(delta_{n-1}(i) + transitions_n(i, j))
    labels = nodes.shape[1]
    tags = np.zeros(len(nodes), np.int64)
    best = np.zeros(len(offsets) - 1)
    delta = np.full(nodes.shape, -inf)
    for b in range(len(best)):
        first, stop = offsets[b], offsets[b + 1]
        if first == stop:
            continue
        for j in range(labels):
            delta[first, j] = nodes[first, j]
        for n in range(first + 1, stop):
            row = rows[n]
            for r in range(len(runs)):
                score, j, edge = delta[n - 1, runs[r, 0]], runs[r, 1], runs[r, 2]
                for k in range(runs[r, 3]):
                    delta[n, j + k] = _larger(delta[n, j + k], score + transitions[row, edge + k])
            for j in range(labels):
                delta[n, j] += nodes[n, j]
        tags[stop - 1] = np.argmax(delta[stop - 1])
        best[b] = delta[stop - 1, tags[stop - 1]]
        # Finding the one predecessor again costs K a step, and frees the K * K loop above from back-pointers.
        for n in range(stop - 1, first, -1):
            top = -inf
            for i in range(labels):
                edge = edge_index[i, tags[n]]
                if edge >= 0 and delta[n - 1, i] + transitions[rows[n], edge] > top:
                    top, tags[n - 1] = delta[n - 1, i] + transitions[rows[n], edge], i
    return tags, best, delta


@kernel
def gaps_to_best(
    nodes: np.ndarray,
    transitions: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    runs: np.ndarray,
    best: np.ndarray,
    delta: np.ndarray,
) -> np.ndarray:
    """(N, K) the score of the best path through each label, less the best score."""
    # beta_{n-1}(i) = max_j(transitions_n(i, j) + nodes_n(j) + beta_n(j))
    gaps = np.empty_like(nodes)
    beta, onward = np.empty(nodes.shape[1]), np.empty(nodes.shape[1])
    for b in range(len(best)):
        beta[:] = 0.0
        for n in range(offsets[b + 1] - 1, offsets[b] - 1, -1):
            for j in range(len(beta)):
                gaps[n, j] = delta[n, j] + beta[j] - best[b]
                onward[j] = nodes[n, j] + beta[j]
                beta[j] = -inf
            for r in range(len(runs) if n > offsets[b] else 0):
                i, j, edge = runs[r, 0], runs[r, 1], runs[r, 2]
                for k in range(runs[r, 3]):
                    beta[i] = max(beta[i], transitions[rows[n], edge + k] + onward[j + k])
    return gaps


@kernel
def _larger(kept: float, new: float) -> float:
    """The maximum, with NaN winning so that it shows in the best score."""
    return new if new > kept or new != new else kept
