"""The posterior probability of a segment. `packing` describes the arguments."""

from math import exp

import numpy as np

from hf_neurocrf.chain.cpu.jit import kernel


@kernel
def segment_masses(
    transitions: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    edge_index: np.ndarray,
    log_alpha: np.ndarray,
    log_reach: np.ndarray,
    gamma: np.ndarray,
    segments: np.ndarray,
    kinds: np.ndarray,
    joins: np.ndarray,
) -> np.ndarray:
    """Carry the marginals back from the step after each segment to the one before, along the pairs that fit it."""
    # P(y_{n-1} = i | y_n = j) = exp(log_alpha_{n-1}(i) + transitions_n(i, j) - log_reach_n(j))
    labels = len(kinds)
    masses = np.empty(len(segments))
    for s in range(len(segments)):
        b, kind = segments[s, 0], segments[s, 3]
        first, stop = offsets[b] + segments[s, 1], offsets[b] + segments[s, 2]
        last = min(stop, offsets[b + 1] - 1)
        mass = gamma[last].copy()
        for j in range(labels):
            if last < stop and kinds[j] != kind:
                mass[j] = 0.0
        for n in range(last, max(first - 1, offsets[b]), -1):
            earlier = np.zeros(labels)
            for i in range(labels):
                if n > first and kinds[i] != kind:
                    continue
                for j in range(labels):
                    edge = edge_index[i, j]
                    if mass[j] > 0 and edge >= 0 and joins[i, j] == (first < n < stop):
                        earlier[i] += mass[j] * exp(log_alpha[n - 1, i] + transitions[rows[n], edge] - log_reach[n, j])
            mass = earlier
        masses[s] = min(mass.sum(), 1.0)
    return masses
