"""SIMD exponentials, in the precision of the array that holds them.

exp(x) = 2^n exp(x - n log 2), where n is the integer nearest x / log 2, and the second factor is a short Taylor series.
"""

from math import factorial, inf, log
from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.kernels.support.jit import routine
from hf_neurocrf.kernels.support.memory import (
    is_single,
    load_native,
    load_native_up_to,
    moved,
    native_lanes,
    prefetch,
    store,
)
from hf_neurocrf.kernels.support.simd import larger, largest, low_bits_as_exponent, where_less

_LOG_2 = log(2)
_SHORT_LOG_2 = 355 / 512  # log 2 to nine bits, so that its products with n are exact in float32
_TAYLOR = tuple(1 / factorial(degree) for degree in range(13))
# Added to a small float, these round it to an integer n, and leave the exponent field of 2^n in the lowest bits.
_ROUNDER, _SINGLE_ROUNDER = 1.5 * 2.0**52 + 1023, 1.5 * 2.0**23 + 127
_LARGE = 500.0  # subtracting a larger top from the values near it is exact, even in float32


class Scale(NamedTuple):
    """The range of the results of `exponentiate`."""

    lift: float  # they are multiplied by 2^lift, which none exceeds
    depth: float  # a result under 2^(lift - depth) is replaced, unless it is exp(-inf)
    least: float  # what it is replaced by
    precise: bool  # whether float64 results have a relative error of 1e-13, rather than 1e-8


@routine
def exponentiate(work: np.ndarray, row: int, count: int, top: float, scale: Scale, upcoming: Any) -> tuple[float, bool]:
    """Replace `count` values from the start of a row by 2^lift exp(value - shift). It works on whole vectors.

    The shift is under log 2 above `top`, their maximum. Returns it, and whether any result became a positive `least`.
    Meanwhile it prefetches as many values from the pointer `upcoming`.
    """
    # shift = base + power * log 2. Subtracting power from n is exact, whereas subtracting a small top would round.
    base = 0.0 if abs(top) < _LARGE else top
    for j in range(0, count if base else 0, native_lanes(work)):
        store(work, row, j, load_native(work, row, j) - base)
    power = np.ceil((top - base) / _LOG_2)
    rounder = (_SINGLE_ROUNDER if is_single(work) else _ROUNDER) + scale.lift - power
    low, replaced = (power - scale.depth) * _LOG_2, load_native_up_to(work, row, 0, 0, 0.0)
    for j in range(0, count, native_lanes(work)):
        values = load_native(work, row, j)
        prefetch(moved(upcoming, j))
        rounded = values * (1 / _LOG_2) + rounder
        n = rounded - rounder
        x = (values - n * _SHORT_LOG_2) - n * (_LOG_2 - _SHORT_LOG_2)
        series = x * _TAYLOR[7] + _TAYLOR[6]
        if scale.precise and not is_single(work):
            series = (x * _TAYLOR[12] + _TAYLOR[11]) * x + _TAYLOR[10]
            series = (((series * x + _TAYLOR[9]) * x + _TAYLOR[8]) * x + _TAYLOR[7]) * x + _TAYLOR[6]
        series = (((series * x + _TAYLOR[5]) * x + _TAYLOR[4]) * x + _TAYLOR[3]) * x + _TAYLOR[2]
        results = ((series * x + 1.0) * x + 1.0) * low_bits_as_exponent(rounded)
        least = where_less(values, low, where_less(-inf, values, scale.least, 0.0), 0.0)
        store(work, row, j, where_less(values, low, least, results))
        replaced = larger(replaced, least)
    return base + power * _LOG_2, largest(replaced) > 0


@routine
def copy_scores(source: np.ndarray, row: int, work: np.ndarray, into: int) -> float:
    """Copy `source[row]` to `work[into]`, of the same dtype, and pad it with -inf. Return its maximum, ignoring NaN."""
    count, lanes = source.shape[1], native_lanes(work)
    whole, tops = count // lanes * lanes, load_native_up_to(source, row, 0, 0, -inf)
    for j in range(0, whole, lanes):
        values = load_native(source, row, j)
        store(work, into, j, values)
        tops = larger(tops, values)
    for j in range(whole, work.shape[1], lanes):
        values = load_native_up_to(source, row, j, count, -inf)
        store(work, into, j, values)
        tops = larger(tops, values)
    return largest(tops)
