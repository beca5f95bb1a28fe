"""The parts of a message that depend on who reads it: the names of arguments, and users' own text."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

_option_names: ContextVar[Mapping[str, str]] = ContextVar("option_names", default=MappingProxyType({}))
_hides_text: ContextVar[bool] = ContextVar("hides_text", default=False)


def argument(spelling: str) -> str:
    """Name a Python argument in a message. Under the command line, this returns the argument's option instead.

    Args:
        spelling: the argument as a Python user should read it, such as "learning_rate", "delimiter=...",
            "header=True" or "Columns(tag=...)". A final "=..." plays no part in finding the option.
    """
    return _option_names.get().get(spelling.removesuffix("=..."), spelling)


def option_names() -> dict[str, str]:
    """The names that `showing_options` has put in force, to pass on to another process."""
    return dict(_option_names.get())


@contextmanager
def showing_options(names: Mapping[str, str]) -> Iterator[None]:
    """Inside the block, `argument` returns these options, which are keyed by the arguments' Python spellings."""
    token = _option_names.set(option_names() | dict(names))
    try:
        yield
    finally:
        _option_names.reset(token)


@contextmanager
def hiding_text() -> Iterator[None]:
    """Inside the block, `unless_hidden` shows nothing, so that no message gives away what is being redacted."""
    token = _hides_text.set(True)
    try:
        yield
    finally:
        _hides_text.reset(token)


def unless_hidden(text: str) -> str:
    """Return a part of a message that shows what was to be tagged, unless `hiding_text` is in force."""
    return "(not shown)" if _hides_text.get() else text


def quoted(value: object) -> str:
    """Return the start of a value's `repr`, through `unless_hidden`."""
    return unless_hidden(f"{value!r:.60}")


def printable(text: str) -> str:
    """Return users' text with its control characters escaped, so that it cannot drive a terminal or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str, width: int = 200) -> str:
    """Return users' text as `printable` does, with "..." in place of what is past the width."""
    return printable(text[:width]) + ("..." if len(text) > width else "")


def listed(names: Iterable[str]) -> str:
    """Return users' names in order, with commas between them, as `shortened` does."""
    return shortened(", ".join(name or "spans without a type" for name in sorted(names))) or "none"
