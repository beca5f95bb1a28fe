"""What a file's character offsets count. Tools differ where a text has emoji, or Windows' line ends."""

import logging
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument

logger = logging.getLogger(__name__)

CODE_POINTS = "code-points"
# In "utf-16" an emoji counts twice, as in JavaScript. With "lf", a carriage return and a line feed count once together.
UNITS = (CODE_POINTS, "utf-16", "lf", "utf-16-lf")

_UNEVEN = re.compile("\r\n|[\U00010000-\U0010ffff]")


class Marked(NamedTuple):
    """A span as a file gives it."""

    start: int
    stop: int
    label: str
    text: str | None  # some tools repeat the span's text
    is_wrong: bool = False  # whether the file says that this is no span

    def has_text(self, found: str) -> bool:
        """Tell whether the span may be `found`. Label Studio writes a line break as a backslash and an n."""
        return self.text is None or found.split() in (self.text.split(), self.text.replace("\\n", " ").split())


def is_uneven(text: str) -> bool:
    """Tell whether a text has a character or a line end that some units count differently."""
    return bool(_UNEVEN.search(text))


def offsets_in(text: str, unit: str) -> Sequence[int]:
    """Return the offset, in the unit, of each code point and of the text's end. Call it once for a text."""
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


def choose_unit(texts: Iterable[tuple[str, Sequence[Marked]]], place: str, is_documented: bool) -> str:
    """Return the unit under which the spans fit their texts clearly best, or raise if there is none.

    With `is_documented`, the format is known to count code points, which win unless another unit clearly does.
    """
    uneven = [(text, spans) for text, spans in texts if is_uneven(text)]
    readings = {unit: [each for text, spans in uneven for each in _readings(text, spans, unit)] for unit in UNITS}
    possible = [row for row in zip(*readings.values(), strict=True) if not all(each.is_impossible for each in row)]
    readings = {unit: [row[index] for row in possible] for index, unit in enumerate(UNITS)}
    best = min(UNITS, key=lambda unit: _faults(readings[unit]))
    rivals = [unit for unit in UNITS if not _beats(readings[best], readings[unit])]
    if is_documented and CODE_POINTS in (best, *rivals):
        return CODE_POINTS
    if rivals:
        raise NeuroCRFError(
            f"{place}: emoji or line ends make the offsets mean one thing as {best} and another as {rivals[0]}, which "
            f"the spans do not settle: say which with {argument('offsets=...')} (doccano counts utf-16)"
        )
    if best != CODE_POINTS:
        logger.warning(f"{place}: reading the offsets as {best}, which fits the words; {argument('offsets')} overrules")
    return best


class _Reading(NamedTuple):
    """Where a span lies under one unit, and how well it fits there."""

    start: int
    stop: int
    is_impossible: bool
    flaws: int  # its edges that cut a word, and 1 for a space at either end


def _readings(text: str, spans: Sequence[Marked], unit: str) -> list[_Reading]:
    offsets = offsets_in(text, unit)
    return [_reading(text, span, offsets) for span in spans]


def _reading(text: str, span: Marked, offsets: Sequence[int]) -> _Reading:
    start, stop = in_code_points(offsets, span.start), in_code_points(offsets, span.stop)
    if not 0 <= start <= stop or not span.has_text(text[start:stop]):
        return _Reading(-1, -1, True, 0)
    cuts = sum(text[edge - 1 : edge + 1].isalnum() for edge in (start, stop) if 0 < edge < len(text))
    return _Reading(start, stop, False, cuts + (text[start:stop] != text[start:stop].strip()))


def _faults(readings: Sequence[_Reading]) -> tuple[int, int]:
    return sum(each.is_impossible for each in readings), sum(each.flaws for each in readings)


def _beats(ours: Sequence[_Reading], theirs: Sequence[_Reading]) -> bool:
    """Tell whether, wherever two units differ, the first has fewer impossible spans, or under half as many flaws.

    The margin is for languages such as Chinese, in which most spans seem to cut a word under any unit.
    """
    differing = [index for index, reading in enumerate(ours) if reading != theirs[index]]
    (impossible, flaws), their_faults = (_faults([side[index] for index in differing]) for side in (ours, theirs))
    return not differing or (impossible, 2 * flaws) < their_faults
