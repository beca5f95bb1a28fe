"""Compiling a function only to be linked into kernels. It uses numba's private parts, as `cache` does.

numba optimises each function with everything that it calls, and makes machine code of it, and then does both again
for each of its callers. Doing them once, for the kernel, takes a third off the time to compile.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from hf_neurocrf.kernels.support.cache import check_overrides


@check_overrides
class LinkOnlyCompiler(Compiler):
    """numba's pipeline, for a function that Python never calls."""

    def compile_extra(self, func: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


@check_overrides
class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        defined = [(function, function.linkage) for function in self.get_defined_functions()]
        for function, _ in defined:
            function.linkage = "available_externally"  # for which LLVM makes no machine code
        super()._finalize_final_module()
        for function, linkage in defined:
            function.linkage = linkage
