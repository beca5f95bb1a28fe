"""A linear layer in float32, on one thread. Unlike BLAS, it gives a row the same bits whichever rows are beside it."""

import os

import numpy as np
from llvmlite.binding import get_host_cpu_features

from hf_neurocrf.kernels.support.jit import inline, kernel, routine
from hf_neurocrf.kernels.support.memory import aligned_empty, load_single, store
from hf_neurocrf.kernels.support.simd import Vector

# Six rows share each load of the weights. Their sums take 12 of AVX2's 16 registers, or 12 of AVX-512's 32.
_ROWS, _NARROW, _WIDE = 6, 16, 32
_ROWS_IN_CACHE = 16 * _ROWS
_HAS_WIDE_REGISTERS = "NUMBA_CPU_NAME" not in os.environ and get_host_cpu_features().get("avx512f", False)


def pack(weight: np.ndarray, bias: np.ndarray | float = 0.0) -> np.ndarray:
    """Lay out a layer's weights (M, D) and bias (M,) for `apply_layer`: D + 1 rows for each vector of outputs."""
    outputs, inputs = weight.shape
    lanes = _WIDE if _HAS_WIDE_REGISTERS else _NARROW
    whole = np.zeros((-(-outputs // lanes) * lanes, inputs + 1), np.float32)
    whole[:outputs, :inputs], whole[:outputs, inputs] = weight, bias
    layer = aligned_empty(whole.size // lanes, lanes)
    layer[:] = whole.reshape(-1, lanes, inputs + 1).transpose(0, 2, 1).reshape(-1, lanes)
    return layer


@kernel
def apply_layer(layer: np.ndarray, inputs: np.ndarray, out: np.ndarray, rows: np.ndarray) -> None:
    """Set `out[rows[n]]` to the output of a packed layer for `inputs[n]`."""
    multiply(layer, inputs, out, rows, np.empty((1, _WIDE), np.float32))


@routine
def multiply(layer: np.ndarray, inputs: np.ndarray, out: np.ndarray, rows: np.ndarray, spare: np.ndarray) -> None:
    """Do what `apply_layer` does, given a float32 work array as wide as the layer."""
    for first in range(0, len(inputs), _ROWS_IN_CACHE):
        for column in range(0, out.shape[1], layer.shape[1]):
            for row in range(first, min(first + _ROWS_IN_CACHE, len(inputs)), _ROWS):
                if layer.shape[1] == _WIDE and column + _NARROW < out.shape[1]:
                    _six_rows(layer, inputs, row, out, rows, column, spare, _WIDE)
                else:
                    _six_rows(layer, inputs, row, out, rows, column, spare, _NARROW)


@inline
def _six_rows(
    layer: np.ndarray,
    inputs: np.ndarray,
    a: int,
    out: np.ndarray,
    rows: np.ndarray,
    column: int,
    spare: np.ndarray,
    lanes: int,
) -> None:
    """Compute one vector of outputs for six rows from row `a`. The last row stands in for those past it."""
    last, depth = len(inputs) - 1, inputs.shape[1]
    b, c, d, e, f = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last), min(a + 5, last)
    top = column // layer.shape[1] * (depth + 1)
    sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = load_single(layer, top + depth, 0, lanes)
    for i in range(depth):
        weights = load_single(layer, top + i, 0, lanes)
        sum_a = sum_a + weights * np.float64(inputs[a, i])
        sum_b = sum_b + weights * np.float64(inputs[b, i])
        sum_c = sum_c + weights * np.float64(inputs[c, i])
        sum_d = sum_d + weights * np.float64(inputs[d, i])
        sum_e = sum_e + weights * np.float64(inputs[e, i])
        sum_f = sum_f + weights * np.float64(inputs[f, i])
    _write(sum_a, lanes, out, rows[a], column, spare)
    _write(sum_b, lanes, out, rows[b], column, spare)
    _write(sum_c, lanes, out, rows[c], column, spare)
    _write(sum_d, lanes, out, rows[d], column, spare)
    _write(sum_e, lanes, out, rows[e], column, spare)
    _write(sum_f, lanes, out, rows[f], column, spare)


@routine
def _write(values: Vector, lanes: int, out: np.ndarray, row: int, column: int, spare: np.ndarray) -> None:
    """Store as many of the values as the row has room for."""
    if column + lanes <= out.shape[1]:
        store(out, row, column, values)
        return
    store(spare, 0, 0, values)
    target = out[row, column:]
    for j in range(len(target)):
        target[j] = spare[0, j]
