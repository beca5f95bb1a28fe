"""Spans that count characters, and their places among a text's units."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter

from hf_neurocrf.tags.spans import Span

Ranges = Sequence[tuple[int, int]]  # each unit's start and end, in characters and in order


def without_overlaps(spans: Iterable[Span]) -> list[Span]:
    """Keep the longest of any spans that overlap, or of equals the first, and return them from left to right."""
    longest_first = sorted(spans, key=lambda span: (span.start - span.stop, span.start))
    covered = bytearray(max((span.stop for span in longest_first), default=0))  # 1 for each character of a kept span
    kept = []
    for span in longest_first:
        if covered.find(1, span.start, span.stop) < 0:
            covered[span.start : span.stop] = b"\1" * (span.stop - span.start)
            kept.append(span)
    return sorted(kept)


def over_units(spans: Iterable[Span], ranges: Ranges) -> list[Span]:
    """Turn spans of characters into spans of units that do not overlap. A span that cuts a unit takes in all of it."""
    widened = (
        Span(bisect_right(ranges, start, key=itemgetter(1)), bisect_left(ranges, stop, key=itemgetter(0)), kind)
        for start, stop, kind in spans
    )
    return without_overlaps(span for span in widened if span.start < span.stop)


def over_characters(spans: Iterable[Span], ranges: Ranges) -> list[Span]:
    """Turn spans of units into spans of characters."""
    return [Span(ranges[first][0], ranges[stop - 1][1], kind) for first, stop, kind in spans]


def reachable(spans: Iterable[Span], ranges: Ranges, passages: Iterable[slice]) -> list[Span]:
    """Return the spans of characters that a tagger could find: those that are whole units of one passage."""
    starts, ends = {}, {}
    for number, passage in enumerate(passages):
        for start, end in ranges[passage]:
            starts[start] = ends[end] = number
    return [span for span in spans if span.start in starts and starts[span.start] == ends.get(span.stop)]


def spans_within(spans: Sequence[Span], part: slice) -> list[Span]:
    """Return what lies in the part of sorted spans that do not overlap, counted from its start."""
    first = bisect_right(spans, part.start, key=attrgetter("stop"))
    inside = spans[first : bisect_left(spans, part.stop, key=attrgetter("start"))]
    return [Span(max(start - part.start, 0), min(stop, part.stop) - part.start, kind) for start, stop, kind in inside]
