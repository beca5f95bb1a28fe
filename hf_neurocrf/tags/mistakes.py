"""How predicted spans differ from gold ones. Spans that overlap, directly or through others, are judged together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import merge

from hf_neurocrf.tags.spans import Span, type_name

KINDS = ("type", "boundary", "type and boundary", "missed", "spurious")

_LISTED, _TYPES_SHOWN = 20, 4

Group = tuple[list[Span], list[Span]]  # gold and predicted


@dataclass(frozen=True)
class Mistake:
    """Like errors, counted. The first is at `sentence` and `word`, which count from 1."""

    kind: str
    detail: str  # what happened to the boundaries
    gold: str
    predicted: str
    count: int
    sentence: int
    word: int


@dataclass(frozen=True)
class Mistakes:
    counts: dict[str, int]  # by kind
    commonest: list[Mistake]


def find_mistakes(gold: Sequence[list[Span]], predicted: Sequence[list[Span]]) -> Mistakes:
    counts: Counter[tuple[str, str, str, str]] = Counter()
    places: dict[tuple[str, str, str, str], tuple[int, int]] = {}
    for sentence, spans in enumerate(zip(gold, predicted, strict=True), 1):
        for wanted, found in _groups(*spans):
            if wanted != found:
                key = (_kind(wanted, found), _detail(wanted, found), _types(wanted), _types(found))
                counts[key] += 1
                places.setdefault(key, (sentence, 1 + min(span.start for span in wanted + found)))
    by_kind = {kind: sum(count for key, count in counts.items() if key[0] == kind) for kind in KINDS}
    return Mistakes(by_kind, [Mistake(*key, count, *places[key]) for key, count in counts.most_common(_LISTED)])


def partial_credit(gold: list[Span], predicted: list[Span]) -> float:
    """As MUC scores names: half a point for exact boundaries, and half for the right type on an overlapping span.

    No span earns twice. Taking the leftmost pair first gives the most pairs, since neither side overlaps itself.
    """
    halves = len({span[:2] for span in gold} & {span[:2] for span in predicted})
    by_type: dict[str, Group] = {}
    for side, spans in enumerate((gold, predicted)):
        for span in reversed(spans):
            by_type.setdefault(span.type, ([], []))[side].append(span)
    for wanted, found in by_type.values():
        while wanted and found:
            if wanted[-1].stop <= found[-1].start:
                wanted.pop()
            elif found[-1].stop <= wanted[-1].start:
                found.pop()
            else:
                halves += 1
                del wanted[-1], found[-1]
    return halves / 2


def _groups(gold: list[Span], predicted: list[Span]) -> Iterator[Group]:
    group: Group = ([], [])
    reach = 0
    for span, side in merge(((span, 0) for span in gold), ((span, 1) for span in predicted)):
        if 0 < reach <= span.start:
            yield group
            group = ([], [])
        group[side].append(span)
        reach = max(reach, span.stop)
    yield group


def _kind(gold: list[Span], predicted: list[Span]) -> str:
    if not (gold and predicted):
        return "missed" if gold else "spurious"
    if len({span.type for span in gold + predicted}) == 1:
        return "boundary"
    return "type and boundary" if _detail(gold, predicted) else "type"


def _detail(gold: list[Span], predicted: list[Span]) -> str:
    if not (gold and predicted):
        return ""
    if len(gold) + len(predicted) > 2:
        return "split" if len(gold) == 1 else "merged" if len(predicted) == 1 else "regrouped"
    shifts = {"starts": predicted[0].start - gold[0].start, "ends": predicted[0].stop - gold[0].stop}
    return ", ".join(f"{edge} {'late' if shift > 0 else 'early'}" for edge, shift in shifts.items() if shift)


def _types(spans: list[Span]) -> str:
    return " ".join([type_name(span.type) for span in spans[:_TYPES_SHOWN]] + ["..."] * (len(spans) > _TYPES_SHOWN))
