"""Spans that overlap, dealt into layers. No two spans of a layer overlap, so one chain can mark it."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.spans import Span


def in_layers(spans: Iterable[Span], count: int) -> list[list[Span]]:
    """Deal spans into `count` layers, innermost first. Each layer's are from left to right.

    All are kept if no place is in more than `count` spans. Otherwise the outermost are left out, except that a single
    layer keeps the longest, as tags do.
    """
    if count == 1:
        return [without_overlaps(spans)]
    layers: list[list[Span]] = [[] for _ in range(count)]
    for group in overlapping_groups(set(spans)):
        # In the order in which they end, spans come after those inside them, and so take a higher layer.
        dealt = _first_fit(sorted(group, key=lambda span: (span.stop, -span.start, span.type)), count)
        if _size(dealt) < len(group):  # spans that cross may need the order of their starts, which wastes no layer
            by_start = _first_fit(group, count)
            dealt = by_start if _size(by_start) == len(group) else dealt
        for layer, own in zip(layers, dealt, strict=True):
            layer += own
    return layers


def count_left_out(spans: Collection[Span], count: int) -> int:
    """Return how many of some different spans do not fit in `count` layers."""
    return len(spans) - _size(in_layers(spans, count))


def inner_spans(spans: Collection[Span]) -> list[Span]:
    """Return the spans that tags cannot hold: each overlaps one that is no shorter, and mostly lies inside it."""
    return sorted(set(spans).difference(without_overlaps(spans)))


def are_nested(first: Span, second: Span) -> bool:
    """Tell whether one of two spans lies inside the other, and is shorter."""
    return first[:2] != second[:2] and (first.start - second.start) * (first.stop - second.stop) <= 0


def overlapping_groups(spans: Iterable[Span]) -> Iterator[list[Span]]:
    """Yield each group of spans that overlap, directly or through others, from left to right."""
    group: list[Span] = []
    end = 0
    for span in sorted(spans):
        if group and span.start >= end:
            yield group
            group = []
        group.append(span)
        end = max(end, span.stop)
    if group:
        yield group


def _first_fit(spans: Iterable[Span], count: int) -> list[list[Span]]:
    """Put each span in turn at the end of the first layer that has room for it, if any has."""
    layers: list[list[Span]] = [[] for _ in range(count)]
    for span in spans:
        for layer in layers:
            if not layer or layer[-1].stop <= span.start:
                layer.append(span)
                break
    return layers


def _size(layers: Sequence[Sequence[Span]]) -> int:
    return sum(map(len, layers))
