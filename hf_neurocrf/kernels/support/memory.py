"""Loading and storing vectors, and pointers into arrays. A vector is float64 unless its loader says otherwise.

The arrays must be two-dimensional, contiguous, and float32 or float64. No access is bounds-checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from hf_neurocrf.kernels.support.simd import (
    BYTE_POINTER,
    INT32,
    LANES,
    VectorType,
    broadcast,
    convert,
    intrinsic,
    spread,
    variable,
)

_NATIVE_BITS = 512  # two of AVX2's registers, whose long chains of operations then overlap
_CACHE_LINE = 64


def aligned_empty(rows: int, columns: int) -> np.ndarray:
    """Allocate a float32 matrix at the start of a cache line, so that no whole vector of it lies across two."""
    spacious = np.empty(rows * columns + _CACHE_LINE // 4, np.float32)
    skipped = -spacious.ctypes.data % _CACHE_LINE // 4
    return spacious[skipped : skipped + rows * columns].reshape(rows, columns)


def _loader(bits: int) -> Any:
    """Build `load(array, row, column, lanes)`, which reads consecutive values as a vector of `bits`-bit floats."""

    @intrinsic(prefer_literal=True)
    def load(_typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
        vector = VectorType(lanes.literal_value, bits)

        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            pointer, stored = _address(context, builder, array, args[:3], vector)
            return convert(builder, builder.load(pointer, align=array.dtype.bitwidth // 8, typ=stored), vector.llvm)

        return vector(array, types.intp, types.intp, lanes), generate

    return load


@intrinsic
def load_native(_typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Read `native_lanes` consecutive values, as the array's own kind of float."""
    vector = VectorType(_NATIVE_BITS // array.dtype.bitwidth, array.dtype.bitwidth)
    return vector(array, types.intp, types.intp), lambda context, builder, _, args: builder.load(
        _address(context, builder, array, args, vector)[0], align=vector.bits // 8, typ=vector.llvm
    )


def _bounded_loader(native: bool) -> Any:
    """Build `load(array, row, column, stop, filler)`, which reads no column from `stop` on, and gives `filler` there.

    It reads `native_lanes` of the array's own kind of float if `native`, and otherwise LANES as float64.
    """

    @intrinsic
    def load(_typing: Any, array: Any, row: Any, column: Any, stop: Any, filler: Any) -> Any:
        bits = array.dtype.bitwidth if native else 64
        vector = VectorType(_NATIVE_BITS // bits if native else LANES, bits)

        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            pointer, stored = _address(context, builder, array, args[:3], vector)
            count, size = builder.sub(args[3], args[2]), array.dtype.bitwidth // 8
            result = variable(builder, stored)
            with builder.if_else(builder.icmp_signed(">=", count, count.type(vector.lanes))) as (whole, part):
                with whole:
                    builder.store(builder.load(pointer, align=size, typ=stored), result)
                with part:
                    rest = spread(builder, args[4], VectorType(vector.lanes, array.dtype.bitwidth))
                    operands = [pointer, INT32(size), _first_lanes(builder, count, vector), rest]
                    builder.store(_call_masked(builder, "load", stored, stored, operands), result)
            return convert(builder, builder.load(result), vector.llvm)

        return vector(array, types.intp, types.intp, types.intp, types.float64), generate

    return load


load, load_single = _loader(64), _loader(32)
load_up_to, load_native_up_to = _bounded_loader(native=False), _bounded_loader(native=True)


@intrinsic
def store(_typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pointer, stored = _address(context, builder, array, args[:3], vector)
        builder.store(convert(builder, args[3], stored), pointer, align=array.dtype.bitwidth // 8)

    return types.none(array, types.intp, types.intp, vector), generate


@intrinsic
def store_up_to(_typing: Any, array: Any, row: Any, column: Any, stop: Any, vector: Any) -> Any:
    """Store the lanes that fall before the column `stop`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pointer, stored = _address(context, builder, array, args[:3], vector)
        count, size = builder.sub(args[3], args[2]), array.dtype.bitwidth // 8
        values = convert(builder, args[4], stored)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(vector.lanes))) as (whole, part):
            with whole:
                builder.store(values, pointer, align=size)
            with part:
                operands = [values, pointer, INT32(size), _first_lanes(builder, count, vector)]
                _call_masked(builder, "store", ir.VoidType(), stored, operands)

    return types.none(array, types.intp, types.intp, types.intp, vector), generate


@intrinsic
def pointer_to(_typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Return a pointer to an entry. It is far cheaper to pass to a function than an array is."""
    pointer = types.CPointer(array.dtype)
    return pointer(array, types.intp, types.intp), lambda context, builder, _, args: builder.bitcast(
        _address(context, builder, array, args, VectorType(1))[0], context.get_value_type(pointer)
    )


@intrinsic
def moved(_typing: Any, pointer: Any, count: Any) -> Any:
    """Return a pointer to the value `count` places further on."""
    return pointer(pointer, types.intp), lambda _context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def is_single(_typing: Any, array: Any) -> Any:
    """Return whether the array is float32, as a constant."""
    return types.boolean(array), lambda *_: ir.IntType(1)(array.dtype.bitwidth == 32)


@intrinsic
def native_lanes(_typing: Any, array: Any) -> Any:
    """Return how many values `load_native` reads from the array, as a constant."""
    lanes = _NATIVE_BITS // array.dtype.bitwidth
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def prefetch(_typing: Any, address: Any) -> Any:
    """Begin to fetch what a pointer points to, which need not exist."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(args[0], BYTE_POINTER)
        hints = [INT32(value) for value in (0, 2, 1)]  # for reading, into the second level, as data
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *[INT32] * 3])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), [pointer, *hints])

    return types.none(address), generate


@intrinsic
def floats_at(_typing: Any, address: Any) -> Any:
    """Return a pointer to the float32 values at an address, to be indexed."""
    pointer = types.CPointer(types.float32)
    return pointer(types.intp), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


def forbid_unrolling(builder: Any) -> None:
    """Emit an empty, convergent call. Unrolling the loop around it would gain nothing, and double the compile time."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=["convergent", "nounwind"])


def _first_lanes(builder: Any, count: Any, vector: VectorType) -> Any:
    """Return an LLVM mask that is true in the first `count` lanes."""
    indices = ir.VectorType(INT32, vector.lanes)
    return builder.icmp_signed(
        "<", indices([*range(vector.lanes)]), broadcast(builder, builder.trunc(count, indices.element), vector.lanes)
    )


def _call_masked(builder: Any, action: str, result: Any, stored: Any, operands: list[Any]) -> Any:
    name = f"llvm.masked.{action}.v{stored.count}{stored.element.intrinsic_name}.p0"
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), operands)


def _address(context: Any, builder: Any, kind: Any, place: Any, vector: VectorType) -> Any:
    """Return a vector pointer to `place`, which is (array, row, column), and the LLVM type stored there."""
    value, row, column = place
    forbid_unrolling(builder)
    array = context.make_array(kind)(context, builder, value)
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    stored = ir.VectorType(context.get_value_type(kind.dtype), vector.lanes)
    return builder.bitcast(builder.gep(array.data, [offset]), stored.as_pointer()), stored
