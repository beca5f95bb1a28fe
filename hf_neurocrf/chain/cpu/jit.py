"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba

# fastmath=True would assume that no score is infinite, and would undo the rounding in `exponentiate`.
_jit: Any = partial(numba.njit, error_model="numpy", fastmath={"contract"}, no_cfunc_wrapper=True)  # type: ignore[call-overload]
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# What kernels call. Only an `allocator` may make or return an array: the other two do not count references.
allocator = _jit(no_cpython_wrapper=True)
routine = _jit(no_cpython_wrapper=True, _nrt=False)
inline = _jit(no_cpython_wrapper=True, _nrt=False, forceinline=True)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile at first call. The cache goes beside the source, else in the user's cache folder, else nowhere."""
    # numba files a kernel under its name, and would not notice a change to the other files that it calls into.
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:8]}"
    try:
        return _jit(cache=True, nogil=True)(function)
    except RuntimeError:  # numba found no folder it may write to
        return _jit(nogil=True)(function)
