"""The questions that the kernels answer about a batch: each function allocates the results, and checks them."""

from collections.abc import Callable
from math import inf, nan
from numbers import Integral
from typing import Any

import numpy as np

from hf_neurocrf.errors import DivergedError, NeuroCRFError
from hf_neurocrf.kernels.batch import NO_TAG, SHARED, Batch, Wanted
from hf_neurocrf.kernels.covariance import covariances
from hf_neurocrf.kernels.gradients import Gradients
from hf_neurocrf.kernels.lockstep import sum_groups
from hf_neurocrf.kernels.posterior import draw_paths, segment_masses
from hf_neurocrf.kernels.search import beam_paths, top_paths
from hf_neurocrf.kernels.sums import WRONG_TAG, sum_paths
from hf_neurocrf.kernels.support.simd import SINGLE_LANES
from hf_neurocrf.kernels.viterbi import best_paths
from hf_neurocrf.limits import MAX_PATH_TAGS, MAX_PATHS

# Calls `kernel(batch, *arguments, first, stop)` on ranges that cover the batch's rows, and split no run of `together`.
Run = Callable[..., list[Any]]

# Empty arrays stand for absent arguments, because None would make numba compile each kernel again.
NO_TAGS, NO_SETS = np.empty((0, 0), np.int64), np.empty((0, 0, 0), bool)


def on_this_thread(kernel: Callable[..., Any], batch: Batch, *arguments: Any, together: int = 1) -> list[Any]:
    return [kernel(batch, *arguments, 0, len(batch.mask))]


def sums(
    batch: Batch, tags: np.ndarray, allowed: np.ndarray, wanted: int, run: Run = on_this_thread
) -> tuple[np.ndarray, Gradients]:
    """Return (B,) log-probabilities of the paths that fit, or log partitions without tags, and their gradients."""
    values, gradients = np.empty(len(batch.mask)), _new_gradients(batch, wanted)
    values.fill(nan)
    if wanted == Wanted.GRADIENTS and _suits_lockstep(batch):
        finished = run(sum_groups, batch, tags, allowed, values, gradients, together=SINGLE_LANES)
        if all(finished):
            return values, gradients
    if WRONG_TAG in run(sum_paths, batch, tags, allowed, values, gradients):
        check_tags(tags, batch.mask, len(batch.edge_index))
    return values, gradients


def second_derivatives(batch: Batch, weights: np.ndarray, direction: Gradients, run: Run = on_this_thread) -> Gradients:
    """Return each row's gradients of `weights` (B,) times log Z, plus the product of `direction` with its gradients."""
    gradients = _new_gradients(batch, Wanted.GRADIENTS)
    run(covariances, batch, weights, direction, gradients)
    return gradients


def maxima(batch: Batch, with_gaps: bool, run: Run = on_this_thread) -> tuple[np.ndarray, np.ndarray]:
    """Return the Viterbi paths (B, T), and the gaps (B * T, K) of `best_paths`, which are empty unless asked for."""
    paths, scores = np.empty(batch.mask.shape, np.int64), np.empty(len(batch.mask))
    gaps = np.empty_like(batch.emissions) if with_gaps else batch.emissions[:0]
    if not all(run(best_paths, batch, paths, scores, gaps)):
        check_totals(scores)
    return paths, gaps


def topk(batch: Batch, count: int, run: Run = on_this_thread) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best paths (B, n, T), and their log-probabilities (B, n)."""
    check_count("n", count, *batch.mask.shape)
    log_z, _ = sums(batch, NO_TAGS, NO_SETS, Wanted.VALUES, run)
    check_totals(log_z)
    paths, scores = _no_paths(batch, count), np.full((len(log_z), count), -inf)
    top_paths(batch, paths, scores)
    return paths, np.minimum(scores - log_z[:, None], 0).astype(batch.emissions.dtype)


def beam_search(batch: Batch, width: int, run: Run = on_this_thread) -> np.ndarray:
    """Return the best paths (B, T) that a beam of `width` prefixes finds."""
    check_count("the beam's width", width, 1, batch.mask.shape[1])
    paths, gaps = maxima(batch, True, run)
    beam_paths(batch, (gaps > -inf).reshape(*paths.shape, len(batch.edge_index)), width, paths)
    return paths


def sample(batch: Batch, uniform: np.ndarray) -> np.ndarray:
    """Return paths (B, n, T) that are drawn with `uniform` numbers of the same shape."""
    paths, log_z = _no_paths(batch, uniform.shape[1]), np.zeros(len(batch.mask))
    draw_paths(batch, uniform, paths, log_z)
    check_totals(log_z)
    return paths


def segment_probabilities(batch: Batch, segments: np.ndarray, kinds: np.ndarray, joins: np.ndarray) -> np.ndarray:
    """Return the probabilities (S,) of segments (S, 4), which must be grouped by row and lie within their rows."""
    masses, log_z = np.empty(len(segments)), np.zeros(len(batch.mask))
    segment_masses(batch, segments, kinds, joins, masses, log_z)
    check_totals(log_z)
    return masses.astype(batch.emissions.dtype)


def check_tags(tags: np.ndarray, mask: np.ndarray, labels: int) -> None:
    """Raise if an unmasked entry of `tags` (B, T) is neither a label nor `NO_TAG`."""
    for row, position in np.argwhere(mask & (tags != NO_TAG) & ((tags < 0) | (tags >= labels)))[:1]:
        raise NeuroCRFError(
            f"tag {tags[row, position]} at row {row}, position {position} is out of range: "
            f"expected 0 to {labels - 1}, or {NO_TAG} for unknown"
        )


def check_totals(totals: np.ndarray) -> None:
    """Raise unless all `totals` (B,), the rows' log partitions or best scores, are finite."""
    finite = np.isfinite(totals)
    if not finite.all():
        row = finite.argmin()
        if totals[row] < 0:
            raise NeuroCRFError(f"row {row} has no legal path: every one scores -inf")
        raise DivergedError(f"row {row} has a score that is NaN or +inf")


def check_count(name: str, paths: int, rows: int, length: int) -> None:
    """Check that a query may hold `paths` paths for each of `rows` rows. `name` is what the error calls `paths`."""
    if not isinstance(paths, Integral) or not 1 <= paths <= MAX_PATHS:
        raise NeuroCRFError(f"{name} must be a whole number from 1 to {MAX_PATHS:,}, got {paths!r}")
    if (tags := rows * paths * length) > MAX_PATH_TAGS:
        raise NeuroCRFError(
            f"{paths:,} paths would hold {tags:,} tags, more than the limit of {MAX_PATH_TAGS:,}: "
            "ask for fewer, or use smaller batches"
        )


def _suits_lockstep(batch: Batch) -> bool:
    """`sum_groups` runs all its lanes to the longest row's end, so with under half of them in use it is the slower."""
    is_plain = batch.layout == SHARED and batch.emissions.itemsize == 4
    return is_plain and 2 * np.count_nonzero(batch.mask) >= SINGLE_LANES * batch.mask.shape[1]


def _new_gradients(batch: Batch, wanted: int) -> Gradients:
    (size, length), labels, dtype = batch.mask.shape, len(batch.edge_index), batch.emissions.dtype
    rows = size if wanted >= Wanted.MARGINALS else 0
    edges = (size * labels, labels) if batch.layout == SHARED else batch.transitions.shape
    return Gradients(
        np.empty((rows * length, labels), dtype),
        np.empty(edges if wanted > Wanted.MARGINALS else (0, 0), dtype),
        np.empty((rows, labels), dtype),
        np.empty((rows, labels), dtype),
    )


def _no_paths(batch: Batch, count: int) -> np.ndarray:
    return np.full((len(batch.mask), count, batch.mask.shape[1]), NO_TAG, np.int64)
