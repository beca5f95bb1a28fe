"""How kernels are compiled.

numba invalidates a cached kernel only when its own file changes, so a kernel calls no kernel of another file.
"""

from collections.abc import Callable
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {
    "nogil": True,  # and serial: numba's own thread pool kills forked DataLoader workers
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},  # fastmath=True would also assume that no score is infinite
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile at first call. The cache goes beside the source, else in the user's cache folder, else nowhere."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder it may write to
        return numba.njit(**_OPTIONS)(function)
