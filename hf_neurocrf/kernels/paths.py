"""Laying out padded rows, and reading their paths. numpy would take longer to start on one sentence than these take."""

import numpy as np

from hf_neurocrf.kernels.batch import NO_TAG
from hf_neurocrf.kernels.support.jit import kernel

CONTEXTS = 8
JOINS_BEFORE, JOINS_AFTER, LIKE_BEFORE = 1, 2, 4  # the bits of a label's context


@kernel
def pad_rows(lengths: np.ndarray, mask: np.ndarray, places: np.ndarray) -> None:
    """Fill the `mask` (B, T) of rows of these lengths, and `places` (2, N): each true entry's flat position and row."""
    n = 0
    for b in range(len(lengths)):
        for t in range(mask.shape[1]):
            mask[b, t] = t < lengths[b]
        for t in range(lengths[b]):
            places[0, n], places[1, n] = b * mask.shape[1] + t, b
            n += 1


@kernel
def close_gaps(paths: np.ndarray, lengths: np.ndarray) -> None:
    """Move the tags of each of the paths (B, T) to the start of its row, and fill `lengths` (B,) with their number."""
    for b in range(len(paths)):
        n = 0
        for t in range(paths.shape[1]):
            paths[b, n] = paths[b, t]
            n += paths[b, t] != NO_TAG
        lengths[b] = n


@kernel
def labels_in_context(
    paths: np.ndarray, kinds: np.ndarray, joins: np.ndarray, codes: np.ndarray, ends: np.ndarray
) -> int:
    """Fill `codes` with `label * CONTEXTS + context` for each step of the paths (B, T), and return how many there are.

    `ends` (B,) gets the end of each row's codes. `kinds` and `joins` are those of `ChainCRF.segment_probabilities`.
    """
    n = 0
    for b in range(len(paths)):
        before = NO_TAG
        for t in range(paths.shape[1]):
            label = paths[b, t]
            if label == NO_TAG:
                continue
            codes[n] = label * CONTEXTS
            if before != NO_TAG:
                codes[n] += JOINS_BEFORE * joins[before, label] + LIKE_BEFORE * (kinds[before] == kinds[label])
                codes[n - 1] += JOINS_AFTER * joins[before, label]
            before, n = label, n + 1
        ends[b] = n
    return n


@kernel
def find_segments(codes: np.ndarray, ends: np.ndarray, kinds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return (S, 4): the row, first step, stop and kind of each segment whose labels are `wanted` (K,)."""
    segments, count, first = np.empty((len(codes), 4), np.int64), 0, 0
    for b in range(len(ends)):
        row_start = ends[b - 1] if b else 0
        for n in range(row_start, ends[b]):
            if not codes[n] & JOINS_BEFORE:
                first = n
            if not codes[n] & JOINS_AFTER and wanted[codes[n] // CONTEXTS]:
                segments[count, 0], segments[count, 3] = b, kinds[codes[n] // CONTEXTS]
                segments[count, 1], segments[count, 2] = first - row_start, n + 1 - row_start
                count += 1
    return segments[:count]
