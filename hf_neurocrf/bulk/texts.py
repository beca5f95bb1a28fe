"""Tagging the texts of records, so that one bad text spoils no other."""

from collections.abc import Callable, Sequence
from typing import Any

from hf_neurocrf.errors import CompileError, DivergedError, NeuroCRFError
from hf_neurocrf.messages import argument, quoted


def as_text(value: Any) -> str | NeuroCRFError:
    """Return a field as a text, of which a null is an empty one, or return the reason why it is none."""
    if isinstance(value, str | NeuroCRFError):
        return value
    return "" if value is None else no_text(f"the text must be a string, but is {quoted(value)}")


class NoTextError(NeuroCRFError):
    """Raised where the column of texts holds something else."""


def no_text(reason: str) -> NoTextError:
    """Return the error for a record whose column of texts holds none."""
    return NoTextError(f"{reason}; if the texts are in another column, name it with {argument('text_column=...')}")


def tag_each(tag: Callable[[list[str]], list[Any]], texts: Sequence[str | NeuroCRFError]) -> list[Any]:
    """Return `tag`'s result for each text, or its error. An error in a text's place is passed through."""
    found = iter(_by_halves(tag, [text for text in texts if isinstance(text, str)]))
    return [next(found) if isinstance(text, str) else text for text in texts]


def _by_halves(tag: Callable[[list[str]], list[Any]], texts: list[str]) -> list[Any]:
    try:
        return tag(texts)
    except NeuroCRFError as error:
        if not texts or isinstance(error, DivergedError | CompileError):  # the model's fault, or the machine's
            raise
        if len(texts) == 1:
            return [error]
    middle = len(texts) // 2
    return _by_halves(tag, texts[:middle]) + _by_halves(tag, texts[middle:])
