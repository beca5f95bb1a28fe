"""A SIMD vector type for numba, with +, -, *, / and indexing. `memory` loads and stores it.

LLVM's own vectoriser gains little on loops as short as a label set, so the kernels use explicit vectors, which LLVM
maps to the registers of whichever processor it runs on.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES, SINGLE_LANES = 4, 8  # how many float64, and float32, fill a register
INT32, BYTE_POINTER = ir.IntType(32), ir.IntType(8).as_pointer()
Vector: TypeAlias = Any
intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which numba's annotations do not say


class VectorType(types.Type):
    """numba's type of a vector of so many floats, of 32 or 64 bits."""

    def __init__(self, lanes: int, bits: int = 64) -> None:
        self.lanes, self.bits = lanes, bits
        self.llvm = ir.VectorType(ir.DoubleType() if bits == 64 else ir.FloatType(), lanes)
        super().__init__(f"Vector({lanes}, {bits})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


@intrinsic(prefer_literal=True)
def splat(_typing: Any, value: Any, lanes: Any) -> Any:
    """Return a vector with `value` in every lane. `lanes` must be a compile-time constant."""
    vector = VectorType(lanes.literal_value)
    return vector(types.float64, lanes), lambda _context, builder, _signature, args: spread(builder, args[0], vector)


def _fold(combine: Any) -> Any:
    """Build a function that combines a vector's lanes into one float64, by halves."""

    @intrinsic
    def fold(_typing: Any, vector: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            (values,) = args
            while (half := values.type.count // 2) > 0:
                places = [ir.VectorType(INT32, half)([*range(first, first + half)]) for first in (0, half)]
                values = combine(builder, *(builder.shuffle_vector(values, values, place) for place in places))
            return convert(builder, builder.extract_element(values, INT32(0)), ir.DoubleType())

        return types.float64(vector), generate

    return fold


def emit_larger(builder: Any, kept: Any, new: Any) -> Any:
    """Emit the larger of two LLVM values in each lane. If either is NaN, that is `kept`."""
    return builder.select(builder.fcmp_ordered("<", kept, new), new, kept)


largest, total = _fold(emit_larger), _fold(ir.IRBuilder.fadd)


@intrinsic
def larger(_typing: Any, kept: Any, new: Any) -> Any:
    """Return the larger of two vectors in each lane. If either is NaN, that is `kept`."""
    return kept(kept, new), lambda _context, builder, _signature, args: emit_larger(builder, *args)


@intrinsic
def where_less(_typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen if left < right else otherwise` in each lane. Up to three of the arguments may be scalars."""
    given = (left, right, chosen, otherwise)
    vector = next(kind for kind in given if isinstance(kind, VectorType))

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        a, b, x, y = (spread(builder, arg, vector) for arg in args)
        return builder.select(builder.fcmp_ordered("<", a, b), x, y)

    return vector(*(vector if isinstance(kind, VectorType) else types.float64 for kind in given)), generate


@intrinsic
def low_bits_as_exponent(_typing: Any, vector: Any) -> Any:
    """Shift each lane's lowest bits into the exponent field of a float. `exp` builds 2^n this way."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.bits), vector.lanes)
        shifted = builder.shl(
            builder.bitcast(args[0], integers), integers([52 if vector.bits == 64 else 23] * vector.lanes)
        )
        return builder.bitcast(shifted, vector.llvm)

    return vector(vector), generate


@type_callable(operator.getitem)
def _type_lane(_context: Any) -> Any:
    return lambda vector, index: types.float64 if isinstance(vector, VectorType) else None


@lower_builtin(operator.getitem, VectorType, types.Integer)
def _lane(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return convert(builder, builder.extract_element(*args), ir.DoubleType())


def _define(symbol: Any, instruction: str) -> None:
    """Define an arithmetic operator between two vectors, or between a vector and a float64."""

    @type_callable(symbol)
    def _type(_context: Any) -> Any:
        return lambda left, right: next((kind for kind in (left, right) if isinstance(kind, VectorType)), None)

    @lower_builtin(symbol, VectorType, VectorType)
    @lower_builtin(symbol, VectorType, types.float64)
    @lower_builtin(symbol, types.float64, VectorType)
    def _lower(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(spread(builder, arg, signature.return_type) for arg in args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def variable(builder: Any, kind: Any) -> Any:
    """Emit a stack slot for a value of the LLVM type `kind`. It is in the entry block, so that a loop reuses it."""
    with builder.goto_entry_block():
        return builder.alloca(kind)


def spread(builder: Any, value: Any, vector: VectorType) -> Any:
    """Broadcast an LLVM scalar to every lane. A vector is returned as it is."""
    if value.type == vector.llvm:
        return value
    return broadcast(builder, convert(builder, value, vector.llvm.element), vector.lanes)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    """Emit an LLVM vector that has the scalar in every lane."""
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))


def convert(builder: Any, value: Any, kind: Any) -> Any:
    """Emit a float, or a vector of them, in the precision of the LLVM type `kind`."""
    if value.type == kind:
        return value
    return (builder.fpext if getattr(kind, "element", kind) == ir.DoubleType() else builder.fptrunc)(value, kind)
