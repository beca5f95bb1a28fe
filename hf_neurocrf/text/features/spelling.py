"""Spelling features: a word's capitalisation, shape, length, prefixes and suffixes."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import groupby

from hf_neurocrf.errors import NeuroCRFError

_AFFIX = re.compile(r"(prefix|suffix)([1-9])")


def capitalisation(word: str) -> str:
    """Classify a word's capitals: "upper" (NATO), "initial" (Paris), "inner" (iPod), or "lower" if it has none."""
    if word.isupper():
        return "upper"
    if word[:1].isupper():
        return "initial"
    return "inner" if any(map(str.isupper, word)) else "lower"


@lru_cache(maxsize=2**16)
def shape(word: str) -> str:
    """Replace each run of capitals, other letters or digits with X, x or d: "McD-12" becomes "XxX-d"."""
    classes = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
    return "".join(key for key, _ in groupby(classes))


def length(word: str) -> str:
    """Give the kinds of character in a word, and their number up to 10: "90210" is "d5", and "Apt" is "x3"."""
    return f"{'d' * any(map(str.isdigit, word))}{'x' * any(map(str.isalpha, word))}{min(len(word), 10)}"


_OF_WHOLE_WORDS: dict[str, Callable[[str], str]] = {"caps": capitalisation, "shape": shape, "length": length}


def _affix(part: slice, word: str) -> str:
    return word.lower()[part]


def is_affix(name: str) -> bool:
    return bool(_AFFIX.fullmatch(name))


def is_spelling_feature(name: str) -> bool:
    return name in _OF_WHOLE_WORDS or is_affix(name)


def spelling_feature(name: str) -> Callable[[str], str]:
    """Return the function for a spelling feature: "caps", "shape", "length", or an affix such as "suffix3"."""
    if not is_spelling_feature(name):
        raise NeuroCRFError(
            f"unknown feature {name!r}: choose caps, shape, length, prefix1 to prefix9 or suffix1 to suffix9"
        )
    if match := _AFFIX.fullmatch(name):
        end, size = match[1], int(match[2])
        part = slice(size) if end == "prefix" else slice(-size, None)
        return partial(_affix, part)
    return _OF_WHOLE_WORDS[name]
