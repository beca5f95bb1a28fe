"""The error that the library raises for a user's mistake."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError


class NeuroCRFError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


@contextmanager
def loading(name: str | Path, expected: str = "a model") -> Iterator[None]:
    """Around `from_pretrained`: report what could not be loaded, in one line."""
    try:
        yield
    except NeuroCRFError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        absent = "" if Path(name).exists() else "there is no such path, and the Hub gave nothing: "
        raise NeuroCRFError(f"cannot load {str(name)!r} as {expected}: {absent}{reason}") from error
