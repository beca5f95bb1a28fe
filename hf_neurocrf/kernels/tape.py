"""The work arrays of a sum over paths, which hold one sentence at a time."""

from typing import NamedTuple

import numpy as np

from hf_neurocrf.kernels.batch import SHARED, Batch, read_shared_transitions
from hf_neurocrf.kernels.blocks import pack_blocks
from hf_neurocrf.kernels.rows import FIRST, padded, row_maximum
from hf_neurocrf.kernels.support.exp import Scale, exponentiate
from hf_neurocrf.kernels.support.jit import allocator
from hf_neurocrf.kernels.support.memory import is_single, native_lanes, pointer_to
from hf_neurocrf.kernels.support.simd import LANES

BLOCK = 32  # steps whose edge marginals are summed in one matrix product
DEPTH = 640.0  # in bits: how far a float64 weight may lie under the largest of its step
_SINGLE_DEPTH = 240.0  # the same for a float32 factor
HELD_FACTORS = 2**24  # the most that a tape keeps. All of a long sentence's would be a second copy of its scores.


class Tape(NamedTuple):
    """What the forward and backward passes fill. A factor is an exponentiated transition score."""

    alpha: np.ndarray  # (T, K) the weight of the prefixes that end in each label
    reach: np.ndarray  # (T, K) the same, before the step's own emissions
    gamma: np.ndarray  # (T, K) marginals, times a weight
    faint: np.ndarray  # (T,) an alpha under this may have been raised
    shared: np.ndarray  # (2 K, K) the shared factors, and then their transpose
    packed: np.ndarray  # (2 K, K) the same, each as `pack_blocks` lays it out
    factors: np.ndarray  # (N, E) each step's own, in the scores' dtype. Row 0 is spare, and later steps share the last.
    shifts: np.ndarray  # (T,) what was subtracted from each step's own transitions
    counts: np.ndarray  # (K, K) the edge marginals of shared transitions, summed over the steps
    pairs: np.ndarray  # (K, K) for the work of one step
    ratio: np.ndarray  # (BLOCK, K) gamma / reach
    scale: Scale  # of the factors
    shift: float  # what was subtracted from the shared transitions
    raised: bool  # whether a shared factor was raised


@allocator
def new_tape(batch: Batch) -> Tape:
    """Allocate a tape for any sentence of the batch. Shared transitions are exponentiated here, once."""
    length, labels, is_shared = batch.mask.shape[1], len(batch.edge_index), batch.layout == SHARED
    width, precise = padded(labels), not is_single(batch.transitions)
    # The factors lie on both sides of 1, so that their products with the smallest weights do not underflow.
    depth = DEPTH if is_shared or precise else _SINGLE_DEPTH
    scale, shift, raised = Scale(depth / 2, depth, 2.0 ** (-depth / 2), precise), 0.0, False
    # `exponentiate` may run a vector past alpha or the pairs, into arrays that are filled after them.
    work = np.empty((3 * length + 6 * labels + BLOCK, width))
    steps, squares = work[: 3 * length], work[3 * length :]
    shared, packed = squares[: 2 * labels], squares[2 * labels : 4 * labels]
    if is_shared:
        read_shared_transitions(batch, shared)
        top = row_maximum(shared, FIRST, shared.size)
        shift, raised = exponentiate(shared, FIRST, shared.size, top, scale, pointer_to(packed, 0, 0))
        pack_blocks(shared, FIRST, labels, packed)
        pack_blocks(shared, labels, labels, packed)
    lanes = native_lanes(batch.transitions)
    edges = (batch.transitions.shape[1] + LANES + lanes - 1) // lanes * lanes  # a product reads past the last edge
    return Tape(
        steps[:length],
        steps[length : 2 * length],
        steps[2 * length :],
        np.empty(length),
        shared,
        packed,
        np.empty((0 if is_shared else min(length, HELD_FACTORS // edges + 1) + 1, edges), batch.transitions.dtype),
        np.empty(length),
        squares[4 * labels : 5 * labels],
        squares[5 * labels : 6 * labels],
        squares[6 * labels :],
        scale,
        shift,
        raised,
    )
