"""The decorators that compile the kernels, and the functions that they call, with numba.

`cache`, `linking` and a few options rely on private parts of numba. If they fail a trial when this module is imported,
everything is compiled through numba's public interface instead.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

from hf_neurocrf.errors import CompileError

logger = logging.getLogger(__name__)

# fastmath=True would assume that no score is infinite, and would undo the rounding in `exponentiate`.
_jit: Any = partial(numba.njit, error_model="numpy", fastmath={"contract"})  # type: ignore[call-overload]
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))
_IS_OFF = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_LONGEST_WAIT = 120  # seconds, for another process's compiler


def _private_kernel(function: Callable[..., Any]) -> Any:
    compiled = _jit(nogil=True, no_cfunc_wrapper=True)(_named(function, ""))
    enable_caching(compiled)
    return compiled


def _public_kernel(function: Callable[..., Any]) -> Any:
    function = _named(function, "_public")  # numba's own cache cannot read the entries of ours
    try:
        return _jit(nogil=True, cache=True)(function)
    except RuntimeError:  # numba found no folder that it may write to
        return _jit(nogil=True)(function)


def _named(function: Callable[..., Any], suffix: str) -> Callable[..., Any]:
    # numba's cache misses changes to the other files that a kernel calls into, so the name holds a hash of them all.
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:8]}{suffix}"
    return function


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()[:300]}"


def _trial(value: int) -> int:
    return _doubled(value)


try:
    from hf_neurocrf.kernels.support.cache import enable_caching, on_cache_miss
    from hf_neurocrf.kernels.support.linking import LinkOnlyCompiler

    _linked = partial(_jit, no_cfunc_wrapper=True, no_cpython_wrapper=True, pipeline_class=LinkOnlyCompiler)
    _uncounted, _kernel, _on_miss = partial(_linked, _nrt=False), _private_kernel, on_cache_miss
    _doubled = _uncounted()(lambda value: 2 * value)
    with _on_miss(lambda: None):  # the trial is cached too, so it is compiled once for each version of numba
        if not _IS_OFF and _kernel(_trial)(21) != 42:
            raise CompileError("a trial gave a wrong result")
except Exception as error:  # a change inside numba may raise anything
    logger.warning(
        f"the CRF kernels will compile and run more slowly, since numba {numba.__version__} has changed inside "
        f"({_reason(error)}): upgrade hf-neurocrf, or install an earlier numba"
    )
    _linked = _uncounted = _jit
    _kernel, _on_miss = _public_kernel, lambda action: nullcontext()

# Decorators for the functions that kernels call. Only an `allocator` may create or return an array, or call another
# allocator, because `routine` and `inline` turn off numba's reference counting, in what they call too.
allocator = _linked()
routine = _uncounted()
inline = _uncounted(forceinline=True)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, at its first call, and cache the result. That may raise `CompileError`."""
    if _IS_OFF:
        return _refuse
    compiled = _kernel(function)
    compiled.compile = partial(_compile, compiled, compiled.compile)
    return compiled


def is_missing_from_cache(compiled: Any) -> bool:
    """Tell whether a kernel has a folder to be cached in, and nothing there yet."""
    folder = None if _IS_OFF else compiled.stats.cache_path
    return folder is not None and not any(Path(folder).glob(f"*.{compiled.py_func.__qualname__}-*.nbi"))


@contextmanager
def _one_process_at_a_time(compiled: Any) -> Iterator[None]:
    """Wait for any other process that is compiling this kernel, so that its result can be loaded."""
    with ExitStack() as held:
        if is_missing_from_cache(compiled):
            from filelock import FileLock  # which is slow to import

            _announce()
            with suppress(OSError):  # after a timeout, or on a disk without locks, both processes compile
                held.enter_context(
                    FileLock(Path(compiled.stats.cache_path, f"{compiled.__name__}.lock"), _LONGEST_WAIT)
                )
        yield


def _compile(compiled: Any, load_or_compile: Callable[[Any], Any], signature: Any) -> Any:
    try:
        with _one_process_at_a_time(compiled), _on_miss(_announce):
            return load_or_compile(signature)
    except Exception as error:  # from numba, LLVM or the system, which share no type
        raise CompileError(f"numba cannot compile the CRF kernels here ({_reason(error)})") from error


def _refuse(*_arguments: Any) -> None:
    raise CompileError("numba cannot compile the CRF kernels here (NUMBA_DISABLE_JIT is set)")


@cache  # once in a process
def _announce() -> None:
    logger.warning(
        "Compiling the CRF kernels for this processor. Each takes some seconds at its first use, and is kept."
    )
