"""Spelling features: a word's capitalisation, shape, prefixes and suffixes."""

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


def _affix(part: slice, word: str) -> str:
    return word.lower()[part]


def is_affix(name: str) -> bool:
    return bool(_AFFIX.fullmatch(name))


def is_spelling_feature(name: str) -> bool:
    return name in ("caps", "shape") or is_affix(name)


def spelling_feature(name: str) -> Callable[[str], str]:
    """Return the function for a spelling feature: "caps", "shape", or an affix with its length, such as "suffix3"."""
    if not is_spelling_feature(name):
        raise NeuroCRFError(f"unknown feature {name!r}: choose caps, shape, prefix1 to prefix9 or suffix1 to suffix9")
    if match := _AFFIX.fullmatch(name):
        end, length = match[1], int(match[2])
        part = slice(length) if end == "prefix" else slice(-length, None)
        return partial(_affix, part)
    return capitalisation if name == "caps" else shape
