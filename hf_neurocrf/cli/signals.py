"""Stopping a command at Ctrl-C, SIGTERM or SIGHUP."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_REPEAT = 0.1


class _Terminated(SystemExit):
    """The process got SIGTERM or SIGHUP."""


@contextmanager
def cleaning_up_at_signals() -> Iterator[None]:
    """At SIGTERM or SIGHUP, leave the block as at Ctrl-C, which removes its drafts, and only then die of the signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Windows has no SIGHUP, and a signal that is ignored, as under nohup, stays so.
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled, received = [number for number in known if signal.getsignal(number) == signal.SIG_DFL], []

    def stop(number: int, _frame: object) -> None:
        if not isinstance(sys.exception(), _Terminated):  # a second signal must not cut the cleaning short
            received.append(number)
            raise _Terminated(128 + number)

    def repeat_if_lost(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a finaliser, and one is often the first code to run after a slow import."""
        if isinstance(dropped.exc_value, KeyboardInterrupt | _Terminated):
            number = received[-1] if dropped.exc_type is _Terminated else signal.SIGINT
            threading.Timer(_SECONDS_TO_REPEAT, signal.raise_signal, [number]).start()  # in here, it would be lost too
        else:
            usual_hook(dropped)

    for number in handled:
        signal.signal(number, stop)
    usual_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_lost
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if isinstance(sys.exception(), _Terminated):
            signal.raise_signal(received[-1])
