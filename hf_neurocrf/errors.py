"""The error that the library raises for a user's mistake."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError


class NeuroCRFError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class DivergedError(NeuroCRFError):
    """A score or a loss is no longer a number."""


@contextmanager
def loading(name: str | Path, expected: str = "a model", *also: type[Exception]) -> Iterator[None]:
    """Around `from_pretrained` and its kin: report what could not be loaded, in one line."""
    failures: tuple[type[Exception], ...] = (OSError, ValueError, SafetensorError, *also)
    try:
        yield
    except NeuroCRFError:
        raise
    except failures as error:
        reason = str(error).strip().partition("\n")[0] or "it is empty"
        absent = "" if Path(name).exists() else "there is no such path, and the Hub gave nothing: "
        raise NeuroCRFError(f"cannot load {str(name)!r} as {expected}: {absent}{reason}") from error


def check_new_file(path: Path | None) -> None:
    if path and path.exists():
        raise NeuroCRFError(f"{path} already exists: choose another name, or remove it")
    if path and not path.parent.is_dir():
        raise NeuroCRFError(f"cannot write {path}: there is no folder {path.parent}")


def printable(text: str) -> str:
    """Users' text with its control characters as escapes, so that it cannot drive a terminal or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
