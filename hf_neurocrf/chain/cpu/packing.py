"""Resolve the mask and the legal pairs once, so that the other kernels see neither.

They take, for the N unmasked positions ("steps") of a batch:

    nodes        (N, K) float64 emissions, with the start and end scores added at each sentence's two ends
    transitions  (R, E) edge scores
    rows         (N,) the row of `transitions` that scores the way into each step
    offsets      (B + 1,) where each sentence's steps begin
    runs         (M, 4) the edges, as runs of consecutive destinations: source, destination, edge, length
    edge_index   (K, K) the edge of each pair, -1 if it is illegal

A run is contiguous in both the edge scores and the labels, so one vectorised loop serves dense and sparse chains.
"""

import numpy as np

from hf_neurocrf.chain.cpu.jit import kernel


@kernel
def index_edges(legal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels = len(legal)
    # Unsigned indices spare the inner loops numba's test for negative ones, which would stop vectorisation.
    runs = np.empty((labels * (labels + 1) // 2, 4), np.uint32)
    edge_index = np.full((labels, labels), -1, np.int32)
    edge = count = 0
    for i in range(labels):
        for j in range(labels):
            if not legal[i, j]:
                continue
            if j == 0 or not legal[i, j - 1]:
                runs[count, 0], runs[count, 1], runs[count, 2], runs[count, 3] = i, j, edge, 0
                count += 1
            runs[count - 1, 3] += 1
            edge_index[i, j] = edge
            edge += 1
    return runs[:count], edge_index


@kernel
def pack_nodes(
    emissions: np.ndarray, start: np.ndarray, end: np.ndarray, positions: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """`emissions` is (B * T, K), which `positions` (N,) indexes. `start` and `end` are (1, K) or (B, K)."""
    labels = emissions.shape[1]
    nodes = np.empty((len(positions), labels))
    for n in range(len(positions)):
        for j in range(labels):
            nodes[n, j] = emissions[positions[n], j]
    for b in range(len(offsets) - 1):
        if offsets[b] < offsets[b + 1]:
            for j in range(labels):
                nodes[offsets[b], j] += start[b % len(start), j]
                nodes[offsets[b + 1] - 1, j] += end[b % len(end), j]
    return nodes


@kernel
def unpack_nodes(
    nodes: np.ndarray,
    positions: np.ndarray,
    offsets: np.ndarray,
    emissions: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
) -> None:
    """The transpose of `pack_nodes`, into zeroed arrays (B * T, K), (B, K) and (B, K)."""
    labels = nodes.shape[1]
    for n in range(len(positions)):
        for j in range(labels):
            emissions[positions[n], j] = nodes[n, j]
    for b in range(len(offsets) - 1):
        if offsets[b] < offsets[b + 1]:
            for j in range(labels):
                start[b, j] = nodes[offsets[b], j]
                end[b, j] = nodes[offsets[b + 1] - 1, j]
