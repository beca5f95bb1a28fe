"""Telling plain words from email addresses, URLs and ids, which a saved model must not give away."""

import regex

from hf_neurocrf.text.units import Range

# One character, or letters with any hyphens and apostrophes between them. No email address, URL or number is one.
_PLAIN_WORD = regex.compile(r"\X|(?=.{2,24}$)[\p{L}\p{M}]+(?:[-'\u2019\u200c\u200d][\p{L}\p{M}]+){0,2}[.,;:]?")
# Text between spaces that has a sign of an address or a path, a domain's dot, or a digit beside a letter.
_ADDRESS = regex.compile(r"(?<!\S)\S*?(?:[@_/\\]|\p{L}\.\p{L}{2}|[a-z][0-9]|[0-9][a-z])\S*", regex.IGNORECASE)


def is_plain_word(word: str) -> bool:
    """Tell whether a word is one character, or is made of letters as a word or a name is."""
    return bool(_PLAIN_WORD.fullmatch(word))


def in_address(text: str, ranges: list[Range]) -> list[bool]:
    """Tell of each unit of a text whether it starts inside something like an email address, a URL or an id."""
    inside = bytearray(len(text))
    for found in _ADDRESS.finditer(text):
        inside[found.start() : found.end()] = b"\1" * len(found[0])
    return [bool(inside[start]) for start, _ in ranges]
