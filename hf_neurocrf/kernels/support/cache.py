"""numba's cache of compiled code, made to survive damage and a full disk. It uses numba's private parts."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from inspect import isfunction
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


def check_overrides(subclass: Any) -> Any:
    """Raise `AttributeError` if a method overrides none of its base class's, so that numba would never call it."""
    for name, member in vars(subclass).items():
        if isfunction(member):
            getattr(subclass.__base__, name)
    return subclass


def on_cache_miss(action: Callable[[], None]) -> AbstractContextManager[Any]:
    """Return a context that calls `action` whenever numba starts to compile. Loading from the cache does not count."""

    class Listener(event.Listener):
        def on_start(self, _event: event.Event) -> None:
            action()

        def on_end(self, _event: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", Listener())


def enable_caching(dispatcher: Any) -> None:
    """Cache a compiled function beside its source, or else in the user's cache folder, if either is writable."""
    with suppress(RuntimeError):  # numba found no folder that it may write to
        _replace(dispatcher, "_cache", _Cache(dispatcher.py_func))


def _replace(owner: Any, name: str, value: Any) -> None:
    getattr(owner, name)  # raises if numba has renamed it, where setting it would silently do nothing
    setattr(owner, name, value)


@check_overrides
class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # A kernel's name holds a hash of its source. numba would go by the file's time, which a container image rounds.
        _replace(self._cache_file, "_source_stamp", None)
        self._cache_file: Any = _Checked(self._cache_file)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # the function still runs, and the next process compiles it again
            super().save_overload(signature, compiled)


class _Checked:
    """Keeps a checksum with each entry, because LLVM aborts the process if it is given damaged machine code."""

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        """Return the entry, or None if it must be compiled."""
        try:
            entry = self.files.load(key)
            if entry is None:
                return None
            checksum, contents = entry
            return pickle.loads(contents) if zlib.crc32(contents) == checksum else None
        except Exception:  # unpickling damaged bytes raises errors of any kind
            with suppress(OSError):
                self.flush()
            return None

    def save(self, key: Any, entry: Any) -> None:
        contents = dumps(entry)
        self.files.save(key, (zlib.crc32(contents), contents))
