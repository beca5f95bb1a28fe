"""Where a line's sentences start. A missed break costs little, and a false one may cut a name.

Saved models rely on this rule, so its results must not change. That is why the marks are listed here: Unicode's
property for them grows with the releases of `regex`.
"""

import re
from collections.abc import Iterator

import regex

_STOPS = (
    ".!?\u203c\u2047-\u2049"
    "\u3002\uff61\uff0e\uff01\uff1f"  # Chinese and Japanese
    "\u0964\u0965\u061f\u06d4"  # the dandas, and Arabic script
    "\u0589\u1362\u1367\u104b\u17d4"  # Armenian, Ethiopic, Burmese and Khmer
)
_PAIRS = "() [] \u201c\u201d \u201e\u201c \u00ab\u00bb \u300c\u300d \u300e\u300f \u300a\u300b \uff08\uff09".split()
_CLOSERS = ")\\]\u2019\u201d\u300d\u300f\u300b\uff09"
_QUOTES = "\"'\u2018\u201c\u00ab\u00bb"  # each of these opens a quotation in some languages, and closes it in others
_NEAR = "{0,1000}+"  # characters; a mark with no partner this near has probably lost it
# The abbreviations that stand before or inside names, and that their shape does not give away.
_ABBREVIATIONS = frozenset(
    "mr mrs ms dr st mt prof capt brig lieut pres supt insp atty messrs mlle srta dott "
    "corp inc ltd pvt bros dept univ inst assn assoc hosp attn blvd avda sept calif approx vs cf bzw".split()
)

_INNER_STOP = re.compile(rf"[{_STOPS}](?!\s*$)")
# A run of stops, or all that quotation marks or brackets enclose, which may be a title; then the marks that close it.
# Starting with one class of characters lets `re` skip the rest of the text quickly.
_POSSIBLE_END = re.compile(
    rf"[{_STOPS}\"{re.escape(''.join(pair[0] for pair in _PAIRS))}]"
    rf'(?:(?<=[{_STOPS}])(?: ?[{_STOPS}](?!\b))*+|(?<=")(?<![^\s(]")[^"]{_NEAR}"|'
    + "|".join(rf"(?<=\{pair[0]})[^{re.escape(pair)}]{_NEAR}\{pair[1]}" for pair in _PAIRS)
    + rf")(?:[{_CLOSERS}]|[{_QUOTES}](?!\w)| [{_CLOSERS}'](?!\S)| \"(?!\S|[^\"]{_NEAR}\"))*+\s*+"
)
# These are matched backwards, from the end of a possible sentence.
_ENDING = regex.compile(rf"(?r)([{_STOPS}]++)((?:\s?[{_CLOSERS}{_QUOTES}])*+)(\s*+)")
_WORD = regex.compile(r"(?r)\w{0,8}")
_DOUBTFUL_WORD = regex.compile(
    r"(?r)(?<![\w.,:/-])(?:\p{Lu}\p{Ll}{0,2}|\d{1,2}|\p{Cyrillic}{2})"  # Av. or an ordinal
    r"|(?<![\w'\u2019])(?:\p{L}\p{M}?|\p{Lu}[b-df-hj-np-tv-xz]{3})"  # U.S. or Bldg.
)


def sentence_starts(text: str) -> Iterator[int]:
    """Yield the offset at which each sentence but the first starts. A line break counts as a space."""
    if _INNER_STOP.search(text):  # most lines are one sentence
        for match in _POSSIBLE_END.finditer(text):
            if match.end() < len(text) and _ends_sentence(text, *match.span()):
                yield match.end()


def _ends_sentence(text: str, start: int, end: int) -> bool:
    """Tell whether a match of `_POSSIBLE_END` surely ends a sentence."""
    following = text[end]
    if text[start:end] == ". " and not following.islower() and following not in ",;":
        word = text[max(start - 8, 0) : start].rpartition(" ")[2]
        if not word or (len(word) > 4 and word.isalpha()):  # the usual end; the rules below would agree, more slowly
            return word.lower() not in _ABBREVIATIONS
    if following in ",;" or not (ending := _ENDING.match(text, start, end)):
        return False
    stops, closers, space = ending.groups()
    word = _WORD.match(text, 0, ending.start())[0]
    if stops.isascii() and not space:
        return False
    if following.islower() and (closers or stops != "."):  # Mamma Mia! in
        return False
    if closers.strip(")] ") or stops not in (".", "\uff0e"):
        return word + stops != "Yahoo!"
    if len(word) <= 3 and word.isalpha() and (following.isdigit() or following.islower()):  # fig. 3, or etc. and
        return False
    return word.lower() not in _ABBREVIATIONS and not _DOUBTFUL_WORD.match(text, 0, ending.start())
