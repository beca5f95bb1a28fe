"""How predicted spans differ from gold ones. Spans that overlap, directly or through others, are judged together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hf_neurocrf.tags.layers import overlapping_groups
from hf_neurocrf.tags.spans import Span, type_name

KINDS = ("type", "boundary", "type and boundary", "missed", "spurious")

_MISTAKES_LISTED = 20
_TYPES_SHOWN = 4

Group = tuple[list[Span], list[Span]]  # gold spans, and the predicted spans that they are compared with


class _Pattern(NamedTuple):
    """The fields that mistakes must share to be counted together. `Mistake` describes them."""

    kind: str
    detail: str
    gold: str
    predicted: str


@dataclass(frozen=True)
class Mistake:
    """Describes one pattern of mistake, how often it was made, and where it was first made.

    Args:
        kind: "type", "boundary", "type and boundary", "missed" or "spurious".
        detail: what happened to the boundaries, such as "starts late", "split" or "merged". Empty if nothing did.
        gold: the types of the gold spans involved, separated by spaces.
        predicted: the types of the predicted spans involved, separated by spaces.
        count: how many times the mistake was made.
        sentence: the number of the first sentence that has it, from 1.
        word: the number of the word at which it starts there, from 1.
    """

    kind: str
    detail: str
    gold: str
    predicted: str
    count: int
    sentence: int
    word: int


@dataclass(frozen=True)
class Mistakes:
    """Summarises how predicted spans differ from gold ones. Spans that overlap count together, as one mistake.

    Args:
        counts: the number of mistakes of each kind: "type", "boundary", "type and boundary", "missed" and "spurious".
        commonest: up to 20 patterns of mistake, the most frequent first.
    """

    counts: dict[str, int]
    commonest: list[Mistake]


def find_mistakes(gold: Sequence[list[Span]], predicted: Sequence[list[Span]]) -> Mistakes:
    """Classify and count the differences between each sentence's gold and predicted spans."""
    counts: Counter[_Pattern] = Counter()
    first_places: dict[_Pattern, tuple[int, int]] = {}
    for sentence, (gold_spans, predicted_spans) in enumerate(zip(gold, predicted, strict=True), 1):
        for wanted, found in _overlapping_groups(gold_spans, predicted_spans):
            pattern = _Pattern(_kind(wanted, found), _detail(wanted, found), _types(wanted), _types(found))
            counts[pattern] += 1
            word = 1 + min(span.start for span in wanted + found)
            first_places.setdefault(pattern, (sentence, word))
    by_kind = {kind: sum(count for pattern, count in counts.items() if pattern.kind == kind) for kind in KINDS}
    commonest = []
    for pattern, count in counts.most_common(_MISTAKES_LISTED):
        sentence, word = first_places[pattern]
        commonest.append(Mistake(**pattern._asdict(), count=count, sentence=sentence, word=word))
    return Mistakes(by_kind, commonest)


def partial_credit(gold: list[Span], predicted: list[Span]) -> float:
    """Score one sentence as MUC does: half a point for exact boundaries, and half for the right type on an overlap.

    No span is paired twice, and the pairing is the best one. Equal spans are paired first, since two other pairs could
    earn no more. Every other pair earns a half, so the best pairing of the rest is the one with the most pairs.
    """
    partners: dict[Span, list[Span]] = defaultdict(list)  # for each gold span, the predicted ones that earn it a half
    unfinished: Group = ([], [])
    for span, side in _unmatched(gold, predicted):
        others = unfinished[1 - side]
        others[:] = [other for other in others if other.stop > span.start]
        for other in others:
            if other.type == span.type or other[:2] == span[:2]:
                partners[other if side else span].append(span if side else other)
        unfinished[side].append(span)
    paired: dict[Span, Span] = {}
    for span in partners:
        _pair(span, partners, paired)
    return len(set(gold) & set(predicted)) + len(paired) / 2


def _pair(span: Span, partners: dict[Span, list[Span]], paired: dict[Span, Span]) -> None:
    """Add a gold span to `paired`, which is keyed by predicted span, if need be by giving others another partner."""
    takers: dict[Span, tuple[Span, Span | None]] = {}  # the gold span that would take each, and the one it gives up
    queue: list[tuple[Span, Span | None]] = [(span, None)]
    for taker in queue:
        for found in (found for found in partners[taker[0]] if found not in takers):
            takers[found] = taker
            if found not in paired:
                free: Span | None = found
                while free:
                    paired[free], free = takers[free]
                return
            queue.append((paired[found], found))


def _unmatched(gold: list[Span], predicted: list[Span]) -> list[tuple[Span, int]]:
    """Return the spans that only one side has, from left to right, each with 0 if it is gold and 1 if predicted."""
    wanted, found = set(gold), set(predicted)
    return sorted([(span, 0) for span in wanted - found] + [(span, 1) for span in found - wanted])


def _overlapping_groups(gold: list[Span], predicted: list[Span]) -> Iterator[Group]:
    """Yield each group of unmatched spans that overlap, directly or through others, from left to right."""
    wanted = set(gold)
    for group in overlapping_groups(wanted.symmetric_difference(predicted)):
        yield [span for span in group if span in wanted], [span for span in group if span not in wanted]


def _kind(gold: list[Span], predicted: list[Span]) -> str:
    if not (gold and predicted):
        return "missed" if gold else "spurious"
    if len({span.type for span in gold + predicted}) == 1:
        return "boundary"
    return "type and boundary" if _detail(gold, predicted) else "type"


def _detail(gold: list[Span], predicted: list[Span]) -> str:
    """Say how the boundaries differ within a group. The result is empty if they agree, or if one side has no span."""
    if not (gold and predicted):
        return ""
    if len(gold) > 1 and len(predicted) > 1:
        return "regrouped"
    if len(predicted) > 1:
        return "split"
    if len(gold) > 1:
        return "merged"
    shifts = {"starts": predicted[0].start - gold[0].start, "ends": predicted[0].stop - gold[0].stop}
    return ", ".join(f"{edge} {'late' if shift > 0 else 'early'}" for edge, shift in shifts.items() if shift)


def _types(spans: list[Span]) -> str:
    names = " ".join(type_name(span.type) for span in spans[:_TYPES_SHOWN])
    return f"{names} ..." if len(spans) > _TYPES_SHOWN else names
