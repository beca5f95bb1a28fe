"""Features that a word's spelling gives."""

import re
from collections.abc import Callable
from itertools import groupby

from hf_neurocrf.errors import NeuroCRFError


def capitalisation(word: str) -> str:
    if word.isupper():
        return "upper"
    if word[:1].isupper():
        return "initial"
    return "inner" if any(map(str.isupper, word)) else "lower"


def shape(word: str) -> str:
    """Runs of capitals, other letters and digits become X, x and d: "McD-12" is "XxX-d"."""
    classes = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
    return "".join(key for key, _ in groupby(classes))


def spelling_feature(name: str) -> Callable[[str], str]:
    """caps, shape, or prefix or suffix with a length, such as suffix3."""
    if match := re.fullmatch(r"(prefix|suffix)([1-9])", name):
        part = slice(int(match[2])) if match[1] == "prefix" else slice(-int(match[2]), None)
        return lambda word: word.lower()[part]
    if name not in ("caps", "shape"):
        raise NeuroCRFError(f"unknown feature {name!r}: choose caps, shape, prefix1 to prefix9 or suffix1 to suffix9")
    return capitalisation if name == "caps" else shape
