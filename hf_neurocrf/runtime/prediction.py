"""What tagging returns: a `Decoded` for each passage, and a `Prediction` for each text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import Span, joins, parse_tag
from hf_neurocrf.text.splitting import SplitText

ScoredSpan = tuple[int, int, str, float]  # a start, a stop, a type and a probability; a plain tuple is quicker to make
ScoredLabel = tuple[str, float, int]  # a unit's label, that label's posterior, and the index of the unit's first token


class Asked(NamedTuple):
    """Which fields of `Decoded` to compute. The others stay empty, and cost nothing."""

    tags: Scheme | None = None  # the scheme to write them in: the model's own, or its training data's
    spans: bool = False
    outside: bool = False  # whether runs of O are among those spans
    labels: bool = False
    marginals: bool = False
    temperatures: Sequence[float] = ()
    likely: tuple[float, float] | None = None  # a temperature, and the least probability of a span under it


class Decoded(NamedTuple):
    """One passage's path, and what was asked about it. Spans count the passage's units."""

    tags: Sequence[str] = ()
    spans: Sequence[ScoredSpan] = ()
    labels: Sequence[ScoredLabel] = ()
    marginals: np.ndarray | None = None  # (T, K)
    tempered: Sequence[Sequence[ScoredSpan]] = ()  # the path's spans at each of the temperatures, with no threshold
    likely: Sequence[ScoredSpan] = ()  # spans on any path, which may overlap
    inner: Sequence[Span] = ()  # a nested model's spans that its `tags` cannot hold
    layers: Sequence["Decoded"] = ()  # for such a model, what each chain gave, if labels or marginals were asked

    def spans_in_tags(self, scheme: Scheme, strict: bool = False) -> list[Span]:
        """Return the spans that the tags mark, and those inside them. The arguments are as `Scheme.read` has them."""
        return sorted([*scheme.read(self.tags, strict), *self.inner])


class RankedPath(NamedTuple):
    """One of a sentence's n best paths."""

    rank_score: float  # its log-probability under any bias
    log_prob: float  # the model's own
    decoded: Decoded


@dataclass(slots=True)
class Prediction:
    """A tagged text. Each passage is a chain of its own, so the text's distribution is the product of theirs.

    Attributes:
        split: the text, its units and its passages.
        passages: what was decoded in each passage.
        probability: for one of the n best taggings, its probability.
        forced: if there are rules, the spans of characters that they force.
        forced_units: the same in each passage, as the whole units that stand for them in `passages`.
    """

    split: SplitText
    passages: Sequence[Decoded]
    probability: float | None = None
    forced: Sequence[Span] | None = None
    forced_units: Sequence[Sequence[Span]] = ()

    def tags(self, scheme: Scheme) -> list[str]:
        """Return a tag for each unit, rewritten if two passages' spans would run together in the tags' `scheme`."""
        by_passage = [decoded.tags for decoded in self.passages]
        joined = list(chain.from_iterable(by_passage))
        if scheme.has_spans and any(joins(parse_tag(a[-1]), parse_tag(b[0])) for a, b in pairwise(by_passage)):
            return scheme.write(map(Span._make, self.by_units(map(scheme.read, by_passage))), len(joined))
        return joined

    def spans(self) -> list[ScoredSpan]:
        """Return the scored spans, by characters."""
        ranges, spans = self.split.ranges, []
        # This is `by_characters` for four fields, in a third of the time.
        for passage, decoded in zip(self.split.passages, self.passages, strict=True):
            own = ranges[passage]
            spans += [(own[first][0], own[stop - 1][1], kind, score) for first, stop, kind, score in decoded.spans]
        return self._with_exact_offsets(spans, 1.0) if self.forced else spans

    def spans_in_tags(self, scheme: Scheme, strict: bool = False) -> list[Span]:
        """Return the passages' `spans_in_tags`, by characters."""
        spans = self.by_characters(each.spans_in_tags(scheme, strict) for each in self.passages)
        return list(map(Span._make, self._with_exact_offsets(spans) if self.forced else spans))

    def _with_exact_offsets(self, spans: list[Any], *score: float) -> list[Any]:
        """Put the forced spans in place of their units. One may cut a unit, cross a break, or lie between units."""
        stand_ins = {*self.by_characters(self.forced_units), *(self.forced or ())}
        others = (span for span in spans if span[:3] not in stand_ins)
        return in_order([*others, *((*span, *score) for span in self.forced or ())])

    def by_units(self, by_passage: Iterable[Sequence[tuple[Any, ...]]]) -> list[Any]:
        """Turn each passage's spans into spans that count the whole text's units. Their other fields stay."""
        return [
            (span[0] + passage.start, span[1] + passage.start, *span[2:])
            for passage, spans in zip(self.split.passages, by_passage, strict=True)
            for span in spans
        ]

    def by_characters(self, by_passage: Iterable[Sequence[tuple[Any, ...]]]) -> list[Any]:
        """Turn each passage's spans into spans that count the text's characters. Their other fields stay."""
        ranges = self.split.ranges
        return [
            (ranges[passage.start + span[0]][0], ranges[passage.start + span[1] - 1][1], *span[2:])
            for passage, spans in zip(self.split.passages, by_passage, strict=True)
            for span in spans
        ]


def in_order(spans: Iterable[Any]) -> list[Any]:
    """Return spans by their starts, the longer first."""
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def best_combinations(chains: Iterable[Sequence[RankedPath]], n: int) -> list[tuple[float, float, list[Decoded]]]:
    """Return the `n` best ways to take one path from each of some independent chains, whose own paths are in order.

    Each comes with the sums of its paths' `rank_score` and `log_prob`.
    """
    best: list[tuple[float, float, Any]] = [(0.0, 0.0, None)]  # two scores, and a linked list with the last path first
    for paths in chains:
        # The i-th of one list with the j-th of the other is beaten by i * j - 1 pairs, so most need not be tried.
        options = (
            (rank_score + path.rank_score, log_prob + path.log_prob, (earlier, path.decoded))
            for place, (rank_score, log_prob, earlier) in enumerate(best, 1)
            for path in islice(paths, n // place)
        )
        best = nlargest(n, options, key=itemgetter(0))
    return [(rank_score, log_prob, _unlinked(linked)) for rank_score, log_prob, linked in best]


def _unlinked(linked: Any) -> list[Decoded]:
    found = []
    while linked:
        linked, last = linked
        found.append(last)
    return found[::-1]
