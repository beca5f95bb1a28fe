"""The products of a vector with a matrix. A block of the result stays in registers while the matrix's rows pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from hf_neurocrf.kernels.rows import FIRST
from hf_neurocrf.kernels.support.jit import inline, routine
from hf_neurocrf.kernels.support.memory import forbid_unrolling, load, moved, store
from hf_neurocrf.kernels.support.simd import LANES, SINGLE_LANES, broadcast, emit_larger, intrinsic, variable

_WIDEST = 12  # the most vectors in a block, of AVX2's 16 registers
_USUAL = 8  # enough to keep two multiply-adds starting in each cycle


class Strided(NamedTuple):
    """Entries, or rows of entries, that begin at the pointer `first` and lie `stride` floats apart."""

    first: Any
    stride: int


class _Form(NamedTuple):
    """A kind of product. Each weight, and each entry of the matrix, is one float or a whole vector."""

    vector: Any  # the LLVM type of the results
    weight_size: int
    entry_size: int
    maxima: bool = False  # (max, +) in place of (+, *)


@inline
def block_size(done: int, vectors: int) -> int:
    """Return the size of the block that follows the first `done` of a result's `vectors`."""
    return vectors - done if vectors - done <= _WIDEST else _USUAL


@routine
def pack_blocks(source: np.ndarray, first: int, count: int, packed: np.ndarray) -> None:
    """Copy `count` rows from `first` on to the same rows of `packed`, one block of columns after another.

    A matrix too large for the first cache is then read in order, which is a fifth faster.
    """
    done, place, vectors = FIRST, 0, source.shape[1] // LANES
    while done < vectors:
        size = block_size(done, vectors)
        for i in range(first, first + count):
            for j in range(done, done + size):
                store(packed, first, place, load(source, i, j * LANES, LANES))
                place += LANES
        done += size


def _block(form: _Form) -> Callable[[Strided, Strided, int, Any, int], None]:
    """Build a function that computes up to _WIDEST vectors of a product, by a loop written for their number."""

    @intrinsic
    def any_block(_typing: Any, weights: Any, matrix: Any, count: Any, out: Any, size: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            done = builder.append_basic_block()
            switch = builder.switch(args[-1], done)
            for vectors in range(1, _WIDEST + 1):
                switch.add_case(vectors, case := builder.append_basic_block())
                builder.position_at_end(case)
                _emit_block(builder, form, vectors, args)
                builder.branch(done)
            builder.position_at_end(done)

        return types.none(weights, matrix, types.intp, out, types.intp), generate

    @routine
    def block(weights: Strided, matrix: Strided, count: int, out: Any, size: int) -> None:
        any_block(weights, matrix, count, out, size)

    return block


@contextmanager
def _loop(builder: Any, count: Any) -> Iterator[Any]:
    """Emit a loop around the block's instructions, and yield its index, which runs from 0 to below `count`."""
    before, test = builder.block, builder.append_basic_block()
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.phi(count.type)
    index.add_incoming(count.type(0), before)
    body, done = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("<", index, count), body, done)
    builder.position_at_end(body)
    yield index
    index.add_incoming(builder.add(index, count.type(1), flags=["nsw"]), builder.block)
    builder.branch(test)
    builder.position_at_end(done)


def _emit_block(builder: Any, form: _Form, vectors: int, args: Any) -> None:
    weights, matrix, count, out, _ = args
    lanes = form.vector.count

    def row_of(strided: Any, index: Any) -> Any:
        first, stride = builder.extract_value(strided, 0), builder.extract_value(strided, 1)
        return builder.gep(first, [builder.mul(index, stride)])

    def vector_at(row: Any, place: int) -> Any:
        kind = ir.VectorType(row.type.pointee, lanes)
        return builder.bitcast(builder.gep(row, [count.type(place * lanes)]), kind.as_pointer())

    def read(row: Any, place: int, size: int) -> Any:
        if size == 1:
            return broadcast(builder, builder.load(builder.gep(row, [count.type(place)])), lanes)
        values = builder.load(vector_at(row, place), align=4)
        return values if values.type == form.vector else builder.fpext(values, form.vector)

    # A maximum shares AMD's adders, so the multipliers add, by x * 1 + y. LLVM must not see that this is 1.
    hidden = builder.call(ir.InlineAsm(ir.FunctionType(count.type, [count.type]), "", "=r,0"), [count.type(1)])
    one = broadcast(builder, builder.sitofp(hidden, form.vector.element), lanes)
    empty = form.vector([-inf if form.maxima else 0.0] * lanes)
    results = [variable(builder, form.vector) for _ in range(vectors)]
    for result in results:
        builder.store(empty, result)
    with _loop(builder, count) as index:
        forbid_unrolling(builder)
        weight, row = read(row_of(weights, index), 0, form.weight_size), row_of(matrix, index)
        for place, result in enumerate(results):
            entry, kept = read(row, place, form.entry_size), builder.load(result)
            if form.maxima:
                builder.store(emit_larger(builder, kept, builder.fadd(builder.fmul(entry, one), weight)), result)
            else:
                builder.store(builder.fadd(kept, builder.fmul(entry, weight)), result)
    for place, result in enumerate(results):
        builder.store(builder.load(result), vector_at(out, place), align=4)


def _products(form: _Form) -> tuple[Callable[..., None], Callable[..., None]]:
    """Build a product for a matrix in rows, and one for a packed matrix."""
    block, lanes, entry_size = _block(form), form.vector.count, form.entry_size

    @inline
    def by_rows(weights: Strided, matrix: Strided, count: int, out: Any, width: int) -> None:
        done, vectors = FIRST, width // lanes
        while done < vectors:
            size, columns = block_size(done, vectors), Strided(moved(matrix.first, done * entry_size), matrix.stride)
            block(weights, columns, count, moved(out, done * lanes), size)
            done += size

    @inline
    def packed(weights: Any, matrix: Any, count: int, out: Any, width: int, turn: int) -> None:
        # Every other turn goes through the matrix backwards, to begin with what is still in the first cache.
        last = max(width // lanes - _WIDEST + _USUAL - 1, 0) // _USUAL * _USUAL
        row, direction = (count - 1, -1) if turn & 1 else (0, 1)
        for passed in range(0, last + 1, _USUAL):
            done = last - passed if turn & 1 else passed
            size = block_size(done, width // lanes)
            rows = Strided(moved(matrix, (done * count + row * size) * lanes), direction * size * lanes)
            block(Strided(moved(weights, row), direction), rows, count, moved(out, done * lanes), size)

    return by_rows, packed


# Each sums over `count` rows i, and writes `width` floats, which must be whole vectors, from the pointer `out` on.
_DOUBLES, _SINGLES = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.FloatType(), SINGLE_LANES)
multiply, multiply_packed = _products(_Form(_DOUBLES, 1, LANES))  # out[j] = sum_i weights[i] * matrix[i, j]
max_plus, max_plus_packed = _products(_Form(_DOUBLES, 1, LANES, True))  # out[j] = max_i(weights[i] + matrix[i, j])
# In these two each lane s has its own weights. out[j, s] = sum_i weights[i, s] * matrix[i, j], or matrix[i, j, s]
multiply_lanes = _products(_Form(_SINGLES, SINGLE_LANES, 1))[0]
multiply_within_lanes = _products(_Form(_SINGLES, SINGLE_LANES, SINGLE_LANES))[0]
