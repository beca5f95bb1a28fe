"""Replacing parts of a text, and finding where the new text's ranges were in the old one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from hf_neurocrf.text.units import Range

Edit = tuple[int, int, str]  # the start and end of some text, and what takes its place


class Rewritten:
    """A text after some edits, which must be in order and must not overlap.

    Attributes:
        text: the new text.
    """

    def __init__(self, old: str, edits: Iterable[Edit]) -> None:
        self._replaced: list[Range] = []  # in the old text
        self._starts: list[int] = []  # where each replacement starts in the new text
        self._ends: list[int] = []
        parts: list[str] = []
        done = length = 0
        for start, end, new in edits:
            parts += old[done:start], new
            self._replaced.append((start, end))
            self._starts.append(length + start - done)
            done, length = end, self._starts[-1] + len(new)
            self._ends.append(length)
        self.text = "".join([*parts, old[done:]])

    def new_offsets(self, offsets: Iterable[int]) -> Iterator[int]:
        """Yield where these offsets of the old text are now, but for any that lie in an edit or at its end."""
        for offset in offsets:
            index = bisect_left(self._replaced, (offset,)) - 1
            if index < 0:
                yield offset
            elif (past := offset - self._replaced[index][1]) > 0:
                yield self._ends[index] + past

    def old_ranges(self, ranges: Iterable[Range]) -> list[Range]:
        """Return where ranges of the new text were. One takes in all that it replaced, and no deletion at its ends."""
        return [(self._old_start(start), self._old_end(end)) for start, end in ranges]

    def _old_start(self, offset: int) -> int:
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return offset
        start, end = self._replaced[index]
        return start if offset < self._ends[index] else end + offset - self._ends[index]

    def _old_end(self, offset: int) -> int:
        index = bisect_left(self._starts, offset) - 1
        return offset if index < 0 else self._replaced[index][1] + max(offset - self._ends[index], 0)


def original_ranges(ranges: list[Range], steps: Sequence[Rewritten]) -> list[Range]:
    """Return where ranges of the last step's text were before the first step."""
    for step in reversed(steps):
        ranges = step.old_ranges(ranges)
    return ranges
