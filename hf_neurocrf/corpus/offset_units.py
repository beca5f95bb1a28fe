"""What a file's character offsets count. Tools differ where a text has emoji, or Windows' line ends."""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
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

    def has_text(self, found: str) -> bool:
        """Tell whether the span may be `found`. Label Studio writes a line break as a backslash and an n."""
        return self.text is None or found.split() in (self.text.split(), self.text.replace("\\n", " ").split())


def is_uneven(text: str) -> bool:
    """Tell whether a text has a character or a line end that some units count differently."""
    return bool(_UNEVEN.search(text))


def in_code_points(text: str, offset: int, unit: str) -> int:
    """Convert an offset. The result is -1 if it lies outside the text, or inside a character."""
    if unit == CODE_POINTS or not is_uneven(text):
        return offset if 0 <= offset <= len(text) else -1
    places = _places(text, unit)
    return places[offset] if 0 <= offset < len(places) else -1


def in_unit(text: str, offset: int, unit: str) -> int:
    """Convert an offset from code points to the unit."""
    if unit == CODE_POINTS:
        return offset
    before = text[:offset]
    length = len(before.encode("utf-16-le", "surrogatepass")) // 2 if unit.startswith("utf-16") else offset
    return length - (before.count("\r\n") if unit.endswith("lf") else 0)


def choose_unit(texts: Iterable[tuple[str, Sequence[Marked]]], place: str, is_documented: bool) -> str:
    """Return the unit under which the spans fit their texts clearly best, or raise if there is none.

    With `is_documented`, the format is known to count code points, which win unless another unit clearly does.
    """
    uneven = [(text, span) for text, spans in texts if is_uneven(text) for span in spans]
    readings = {unit: [_reading(text, span, unit) for text, span in uneven] for unit in UNITS}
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


@lru_cache(maxsize=len(UNITS))
def _places(text: str, unit: str) -> list[int]:
    """Return the code point at each offset of the unit."""
    places = []
    for index, character in enumerate(text):
        if not (unit.endswith("lf") and index and text.startswith("\r\n", index - 1)):
            places += [index, -1] if unit.startswith("utf-16") and character > "\uffff" else [index]
    return [*places, len(text)]


class _Reading(NamedTuple):
    """Where a span lies under one unit, and how well it fits there."""

    start: int
    stop: int
    is_impossible: bool
    flaws: int  # its edges that cut a word, and 1 for a space at either end


def _reading(text: str, span: Marked, unit: str) -> _Reading:
    start, stop = in_code_points(text, span.start, unit), in_code_points(text, span.stop, unit)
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
