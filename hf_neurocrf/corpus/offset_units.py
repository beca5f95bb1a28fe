"""What a file's offsets count. Tools differ where a text has emoji or Windows' line ends, and some count words."""

import logging
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

import regex

from hf_neurocrf.corpus.given_spans import Marked
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.text.units import IDEOGRAPHS, UNSPACED, Range

logger = logging.getLogger(__name__)

CODE_POINTS = "code-points"
# In "utf-16" an emoji counts twice, as in JavaScript. With "lf", a carriage return and a line feed count once together.
UNITS = (CODE_POINTS, "utf-16", "lf", "utf-16-lf", "graphemes", "utf-8")
INCLUSIVE, WORDS = "code-points-inclusive", ("words", "words-inclusive")  # an inclusive end is in its span
READINGS = (*UNITS, INCLUSIVE, *WORDS, "code-points-from-1", "words-from-1")  # from 1, the end is included too

_UNEVEN = re.compile("\r\n|[\U00010000-\U0010ffff]")
_JOINS = regex.compile(r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}\p{GCB=Prepend}\p{GCB=L}\p{GCB=V}\p{GCB=T}]")
# A place inside a word of a script that has spaces. Korean spans end before a particle, but start with their word.
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{IDEOGRAPHS}{UNSPACED}]]"
_CUT_START = regex.compile(rf"(?V1)(?<={_LETTER}){_LETTER}|(?<=\d)\d|(?<=.)\p{{M}}")
_CUT_END = regex.compile(rf"(?V1)(?!\p{{Hangul}})(?:{_CUT_START.pattern})")
_NEAR = 20  # characters
_MANY_SPANS = 30  # of so many, one stands before a space, a stop or the end of its text
_STOPS = ".,;:!?([\u3001\u3002\uff0c"  # with which a span seldom ends


class MarkedText(NamedTuple):
    """A text, its own words if its record lists any, and its spans with the offsets that the file gave."""

    text: str
    words: Sequence[str]
    spans: Sequence[Marked]


def is_uneven(text: str) -> bool:
    """Tell whether a text has a character or a line end that annotation tools count differently."""
    return bool(_UNEVEN.search(text))


def offsets_in(text: str, unit: str) -> Sequence[int]:
    """Return the offset, in the unit, of each code point and of the text's end. Call it once for a text."""
    if unit == "utf-8":
        return array("q", accumulate(map(len, map(str.encode, text)), initial=0))
    if unit == "graphemes":
        ends = [count for count, each in enumerate(regex.findall(r"\X", text), 1) for _ in each]
        return array("q", [0, *ends])
    if unit == CODE_POINTS or not is_uneven(text):
        return range(len(text) + 1)
    widths = bytearray([1]) * len(text)
    for found in _UNEVEN.finditer(text):
        if found[0] == "\r\n":
            widths[found.end() - 1] = 0 if unit.endswith("lf") else 1
        elif unit.startswith("utf-16"):
            widths[found.start()] = 2
    return array("q", accumulate(widths, initial=0))


def in_code_points(offsets: Sequence[int], offset: int) -> int:
    """Return the code point that has this one of a text's `offsets`, or -1 outside the text and inside a character."""
    index = bisect_right(offsets, offset) - 1
    return index if offsets[index] == offset else -1


def align(text: str, words: Sequence[str]) -> list[Range] | None:
    """Find each word in the text, after the word before it. Return None if one is not there."""
    ranges, stop = [], 0
    for word in words:
        if (start := text.find(word, stop)) < 0:
            return None
        stop = start + len(word)
        ranges.append((start, stop))
    return ranges


def with_ranges(words: Sequence[str], text: object = None) -> tuple[str, list[Range]]:
    """Return a text and where the words stand in it: `text` if it holds them, or else the words joined by spaces."""
    if isinstance(text, str) and (ranges := align(text, words)) is not None:
        return text, ranges
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return " ".join(words), [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]


def locate(marked: MarkedText, reading: str) -> tuple[str, list[Range]]:
    """Return the text, and each span's code points under one of `READINGS`. An offset outside the text gives -1."""
    from_one, is_inclusive = reading.endswith("-from-1"), reading.endswith("-inclusive")
    unit = reading.removesuffix("-from-1").removesuffix("-inclusive")
    given = [(span.start - from_one, span.stop + is_inclusive) for span in marked.spans]
    if unit == "words":
        text, words = with_ranges(marked.words or marked.text.split(), marked.text)
        return text, [(words[a][0], words[b - 1][1]) if 0 <= a < b <= len(words) else (-1, -1) for a, b in given]
    offsets = offsets_in(marked.text, unit)
    return marked.text, [(in_code_points(offsets, a), in_code_points(offsets, b)) for a, b in given]


class _Fit(IntEnum):
    """How well a span fits where a reading puts it, from best to worst."""

    OWN_TEXT = 0
    GOOD = 1
    LOOSE = 2  # it is empty, has a space at an end, or ends in a stop or an opening bracket
    CUTS = 3
    IMPOSSIBLE = 4


_Fits = list[tuple[_Fit, str]]  # for each span, with the text that it is given


def choose_reading(texts: Sequence[MarkedText], place: str, usual: Sequence[str]) -> str:
    """Return the reading that the spans fit clearly best. Raise if there is none, or if most spans cut words.

    The `usual` readings are those that files of this shape are known to have. Any other needs evidence.
    """
    texts = [marked for marked in texts if marked.spans]
    plain = [_fits(marked, CODE_POINTS) for marked in texts]

    def fits_under(name: str) -> Iterator[tuple[_Fit, str]]:
        for marked, own in zip(texts, plain, strict=True):
            yield from own if _counts_code_points(marked.text, name) else _fits(marked, name)

    fits = {name: list(fits_under(name)) for name in usual}
    first = min(fits.values(), key=_cost)
    ideal = (_Fit.GOOD if span.text is None else _Fit.OWN_TEXT for marked in texts for span in marked.spans)
    doubts = sum(fit > own for (fit, _), own in zip(first, ideal, strict=True))
    for name in (name for name in READINGS if name not in usual and doubts):
        if own := _if_better(fits_under(name), first, doubts):
            fits[name] = own
    # In a script without spaces, a span that lacks its last character cuts no word, and so raises no doubt.
    may_hide_inclusive = INCLUSIVE not in fits and CODE_POINTS in usual and len(first) >= _MANY_SPANS
    if may_hide_inclusive and (own := _if_no_worse(fits_under(INCLUSIVE), first)):
        fits[INCLUSIVE] = own
    best = min(fits, key=lambda name: _cost(fits[name]))
    possible = sum(fit != _Fit.IMPOSSIBLE for fit, _ in fits[best])  # the others are bad rows
    option = argument("offsets=...")
    if 2 * len(cutting := [text for fit, text in fits[best] if fit == _Fit.CUTS]) > possible:
        raise NeuroCRFError(
            f"{place}: {len(cutting):,} of {possible:,} spans cut words, as {cutting[0]!r:.40} does. Offsets drift if "
            f"a text is changed after it was labelled. If the spans are right, choose {best} with {option}"
        )
    for rival in fits:
        differing = [(a, b) for (_, a), (_, b) in zip(fits[best], fits[rival], strict=True) if a != b]
        if differing and not _beats(fits[best], fits[rival], 0 if best in usual else max(2, len(differing) / 10)):
            raise NeuroCRFError(
                f"{place}: a span is {differing[0][0]!r:.40} if the offsets are {best}, and {differing[0][1]!r:.40} if "
                f"they are {rival}, which the other spans do not settle: say which with {option}"
            )
    if best not in (CODE_POINTS, *WORDS) or best not in usual:
        logger.warning(f"{place}: reading the offsets as {best}, which fits the words; {argument('offsets')} overrules")
    return best


def _counts_code_points(text: str, reading: str) -> bool:
    """Tell, where that is quick, whether a reading is sure to give a text the same offsets as code points do."""
    if reading == CODE_POINTS or reading not in UNITS or is_uneven(text):
        return reading == CODE_POINTS
    return reading in UNITS[:4] or text.isascii() or (reading == "graphemes" and not _JOINS.search(text))


def _cost(fits: _Fits) -> int:
    return sum(fit for fit, _ in fits)


def _if_better(fits: Iterator[tuple[_Fit, str]], usual: _Fits, doubts: int) -> _Fits | None:
    """Return a reading's fits if most are good and they beat the `usual` ones, of which `doubts` could be better."""
    own, worse = [], 0
    for each, (theirs, _) in zip(fits, usual, strict=True):
        own.append(each)
        if 2 * (worse := worse + (each[0] > theirs)) >= doubts:  # it can no longer win
            return None
    return own if 4 * sum(fit > _Fit.GOOD for fit, _ in own) <= len(own) and _beats(own, usual, 0) else None


def _if_no_worse(fits: Iterator[tuple[_Fit, str]], usual: _Fits) -> _Fits | None:
    """Return a reading's fits, or None as soon as one is worse than the `usual` one."""
    own = []
    for each, (theirs, _) in zip(fits, usual, strict=True):
        if each[0] > theirs:
            return None
        own.append(each)
    return own


def _fits(marked: MarkedText, reading: str) -> _Fits:
    text, ranges = locate(marked, reading)
    edges = {edge for word in align(text, marked.words) or () for edge in word}
    fits = []
    for span, (start, stop) in zip(marked.spans, ranges, strict=True):
        found = text[start:stop] if 0 <= start <= stop else None
        if found is not None and span.has_text(found):
            fit = _Fit.OWN_TEXT
        elif found is None or span.is_exact:
            fit = _Fit.IMPOSSIBLE
        elif (
            (_CUT_START.match(text, start) and start not in edges)
            or (_CUT_END.match(text, stop) and stop not in edges)
            or (span.text and span.text in text[max(start - _NEAR, 0) : stop + _NEAR])
        ):
            fit = _Fit.CUTS
        else:
            ends_longer_word = start < stop and stop in edges and stop - 1 not in edges  # as the stop of "U.S." does
            is_loose = found != found.strip() or (found[-1:] in _STOPS and not ends_longer_word)
            fit = _Fit.LOOSE if is_loose else _Fit.GOOD
        fits.append((fit, (found or "").strip()))
    return fits


def _beats(ours: _Fits, theirs: _Fits, least: float) -> bool:
    """Tell whether over twice as many spans fit the first reading better, and at `least` so many or by their text."""
    pairs = [(a, b) for (a, _), (b, _) in zip(ours, theirs, strict=True) if a != b]
    better = sum(a < b for a, b in pairs)
    return 3 * better > 2 * len(pairs) and (better >= least or (_Fit.OWN_TEXT in (a for a, _ in pairs)))
