"""The capitals that the rules for words and breaks go by, guessed for a text that has none. No model sees them."""

import regex

from hf_neurocrf.text.units import ABBREVIATIONS

_LINE = regex.compile(r"[^\n\r]+")
_WORD_START = regex.compile(r"(?<!\S)\p{Ll}")
_INITIAL = r"(?<![\w.'\u2019-])\p{Ll}\.\s{1,8}"
_LIKELY_CAPITAL = regex.compile(
    rf"(?<![\w.'\u2019-])(?=(?!vs)(?:{ABBREVIATIONS.lower()})\.|\p{{Ll}}\.\s{{1,8}}\p{{Ll}})\p{{Ll}}"  # mr. or j. roe
    rf"|\p{{Ll}}(?<=(?:^|\n|{_INITIAL}|[.!?] ?[\"\u201d] |[!?] ).)"  # after an initial, or at the start of a sentence
)
_LEAST_PROSE_WORDS, _MOST_FIGURES = 6, 0.2


def with_likely_capitals(text: str) -> str:
    """Capitalise a lower-case text's abbreviations, initials, openings, headings and rows. Its length stays."""
    return _LIKELY_CAPITAL.sub(_capital, _LINE.sub(_titled_unless_prose, text) if "\n" in text else text)


def _titled_unless_prose(line: regex.Match) -> str:
    words = line[0].split()
    figures = sum(word.lstrip("(")[:1].isdigit() for word in words)
    is_prose = len(words) >= _LEAST_PROSE_WORDS and figures <= _MOST_FIGURES * len(words)
    return line[0] if is_prose else _WORD_START.sub(_capital, line[0])


def _capital(letter: regex.Match) -> str:
    return capital if len(capital := letter[0].upper()) == 1 else letter[0]
