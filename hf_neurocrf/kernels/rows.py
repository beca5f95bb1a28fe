"""Arithmetic on the rows of matrices. A work array has rows that are padded to whole vectors."""

from math import inf
from typing import cast

import numpy as np

from hf_neurocrf.kernels.support.jit import inline
from hf_neurocrf.kernels.support.memory import load, load_up_to, pointer_to, store, store_up_to
from hf_neurocrf.kernels.support.simd import LANES, larger, largest, splat

# numba compiles a function again for each Python constant that it is passed, but not for these.
FIRST, YES, NO = cast(int, np.intp(0)), cast(bool, np.True_), cast(bool, np.False_)


@inline
def padded(count: int) -> int:
    """Round `count` up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


@inline
def copy_row(source: np.ndarray, row: int, work: np.ndarray, into: int) -> None:
    """Copy `source[row]` to `work[into]`, and pad it with -inf."""
    whole = source.shape[1] // LANES * LANES
    for j in range(0, whole, LANES):
        store(work, into, j, load(source, row, j, LANES))
    for j in range(whole, work.shape[1], LANES):
        store(work, into, j, load_up_to(source, row, j, source.shape[1], -inf))


@inline
def add_row(source: np.ndarray, row: int, work: np.ndarray, into: int) -> None:
    """Add `source[row]` to `work[into]`."""
    for j in range(0, work.shape[1], LANES):
        store(work, into, j, load(work, into, j, LANES) + load_up_to(source, row, j, source.shape[1], 0.0))


@inline
def write_row(work: np.ndarray, row: int, target: np.ndarray, into: int, overwrite: bool) -> None:
    """Add `work[row]`, without its padding, to `target[into]`, or replace that if `overwrite`."""
    count = target.shape[1]
    for j in range(0, count, LANES):
        values = load(work, row, j, LANES)
        store_up_to(target, into, j, count, values if overwrite else values + load_up_to(target, into, j, count, 0.0))


@inline
def fill_row(work: np.ndarray, row: int, value: float) -> None:
    for j in range(0, work.shape[1], LANES):
        store(work, row, j, splat(value, LANES))


@inline
def zero_rows(array: np.ndarray, first: int, stop: int) -> None:
    values = pointer_to(array, first, 0)
    for index in range((stop - first) * array.shape[1]):
        values[index] = 0


@inline
def row_maximum(work: np.ndarray, row: int, count: int) -> float:
    """Return the largest of `count` values from the start of a row, ignoring NaN. They may run on into later rows."""
    tops = splat(-inf, LANES)
    for j in range(0, count, LANES):
        tops = larger(tops, load(work, row, j, LANES))
    return largest(tops)
