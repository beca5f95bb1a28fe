"""Rounding denormal floats to 0 while a kernel runs. Many x86 processors take a hundred times as long over them."""

from typing import Any

from llvmlite import ir
from numba import types

from hf_neurocrf.kernels.support.simd import BYTE_POINTER, INT32, intrinsic, variable


@intrinsic
def flush_denormals(_typing: Any) -> Any:
    """Make this thread round denormal floats to 0. Return the mode to restore."""

    def generate(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        mode = _use_mode(builder, "stmxcsr", INT32(0))
        _use_mode(builder, "ldmxcsr", builder.or_(mode, mode.type(0x8040)))
        return mode

    return types.int32(), generate


@intrinsic
def restore_mode(_typing: Any, mode: Any) -> Any:
    return mode(mode), lambda _context, builder, _signature, args: _use_mode(builder, "ldmxcsr", args[0])


def _use_mode(builder: Any, instruction: str, mode: Any) -> Any:
    """Emit an instruction that reads or writes x86's floating-point mode, and return its operand afterwards."""
    builder.store(mode, slot := variable(builder, mode.type))
    if builder.module.triple.startswith("x86_64"):
        kind = ir.FunctionType(ir.VoidType(), [BYTE_POINTER])
        function = builder.module.declare_intrinsic(f"llvm.x86.sse.{instruction}", fnty=kind)
        builder.call(function, [builder.bitcast(slot, BYTE_POINTER)])
    return builder.load(slot)
