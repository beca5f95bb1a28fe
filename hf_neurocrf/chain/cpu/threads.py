"""Sharing a batch's rows among as many threads as torch uses.

The pool is Python's, and the kernels release the GIL: numba's own pool kills forked DataLoader workers.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

from hf_neurocrf.chain.cpu.batch import SHARED, Batch

_WORK_PER_THREAD = 1_500_000  # in multiply-adds; with less, waking a thread costs more than it saves
_EXP_COST, _STEP_COST = 8, 200


def run(kernel: Callable[..., Any], batch: Batch, *arguments: Any) -> list[Any]:
    """The results of `kernel(batch, *arguments, part, parts)` for each part. Rows do not depend on the split."""
    edges = batch.transitions.shape[1] * (1 if batch.layout == SHARED else _EXP_COST)
    parts = min(batch.mask.size * (edges + _STEP_COST) // _WORK_PER_THREAD, len(batch.mask))
    if parts < 2 or (parts := min(parts, torch.get_num_threads())) < 2:
        return [kernel(batch, *arguments, 0, 1)]
    others = [_pool(os.getpid()).submit(kernel, batch, *arguments, part, parts) for part in range(1, parts)]
    return [kernel(batch, *arguments, 0, parts), *(other.result() for other in others)]


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One for each process, because a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), "neurocrf")
