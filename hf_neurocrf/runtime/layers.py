"""Joining what the layers of a nested model found in one passage. Each layer is a chain of its own."""

import re
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from operator import itemgetter

from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.prediction import (
    Asked,
    Decoded,
    RankedPath,
    ScoredLabel,
    ScoredSpan,
    best_combinations,
    in_order,
)
from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.spans import OUTSIDE, Span

_UNCOVERED = re.compile(b"\0+")


def joined_rows(by_layer: Iterable[Sequence[Decoded]], asked: Asked, decoding: Decoding) -> list[Decoded]:
    """Join the layers of each row of a batch."""
    return [_joined(layers, asked, decoding.outermost) for layers in zip(*by_layer, strict=True)]


def joined_paths(
    by_layer: Sequence[Sequence[RankedPath]], asked: Asked, decoding: Decoding, n: int
) -> list[RankedPath]:
    """Return the different taggings among a row's `n` best, given each layer's. Of equal ones, the best stands."""
    distinct: dict[Hashable, RankedPath] = {}
    for rank_score, log_prob, layers in best_combinations(by_layer, n):
        own = _joined(layers, asked, decoding.outermost)
        labels = (label for each in own.layers or [own] for label, *_ in each.labels)
        content = tuple(own.tags), frozenset(span[:3] for span in own.spans), tuple(labels)
        distinct.setdefault(content, RankedPath(rank_score, log_prob, own))
    return list(distinct.values())


def _joined(layers: Sequence[Decoded], asked: Asked, outermost: bool) -> Decoded:
    """Return each layer's spans, or only the `outermost` of them. Tags hold the outermost in any case."""
    joined = first = layers[0]
    outer = [each for each in layers[1:] if each.spans or each.tags.count(OUTSIDE) < len(each.tags)]
    if outer and (scheme := asked.tags):
        found = dict.fromkeys(span for each in (first, *outer) for span in scheme.read(each.tags))
        kept = without_overlaps(found)
        inner = [] if outermost else sorted(found.keys() - kept)
        joined = joined._replace(tags=scheme.write(kept, len(first.tags)), inner=inner)
    if outer and asked.spans:
        spans = _joined_spans((each.spans for each in layers), outermost)
        if asked.outside:
            spans = in_order([*spans, *outside_runs(first.spans, spans)])
        joined = joined._replace(spans=spans)
    if asked.temperatures:
        by_temperature = zip(*(each.tempered for each in layers), strict=True)
        joined = joined._replace(tempered=[_joined_spans(spans, outermost) for spans in by_temperature])
    if asked.likely:
        joined = joined._replace(likely=_joined_spans(each.likely for each in layers))
    if asked.labels or asked.marginals:
        labels = reduce(_outer_labels, (each.labels for each in layers))
        joined = joined._replace(labels=labels, layers=() if outermost else layers)
    return joined


def _joined_spans(by_layer: Iterable[Sequence[ScoredSpan]], outermost: bool = False) -> list[ScoredSpan]:
    """Return each span once, with its highest score, by its start and the longer first. Runs of O are left out."""
    scores: dict[tuple[int, int, str], float] = {}
    for spans in by_layer:
        for start, stop, kind, score in spans:
            if kind != OUTSIDE:
                scores[start, stop, kind] = max(score, scores.get((start, stop, kind), 0))
    kept = without_overlaps(map(Span._make, scores)) if outermost else scores
    return in_order((*span, scores[span]) for span in kept)


def outside_runs(of_chain: Sequence[ScoredSpan], spans: Sequence[ScoredSpan]) -> Iterable[ScoredSpan]:
    """Yield what the spans leave of one chain's runs of O, each part with the score of its run."""
    covered = bytearray(max(map(itemgetter(1), [*of_chain, *spans]), default=0))
    for start, stop, *_ in spans:
        covered[start:stop] = b"\1" * (stop - start)
    for start, stop, kind, score in of_chain:
        if kind == OUTSIDE:
            yield from ((*part.span(), kind, score) for part in _UNCOVERED.finditer(covered, start, stop))


def _outer_labels(inner: Sequence[ScoredLabel], outer: Sequence[ScoredLabel]) -> Sequence[ScoredLabel]:
    """Return each word's label in the higher of two layers that has it in a span, or else the less certain O."""
    pairs = zip(inner, outer, strict=True)
    return [high if high[0] != OUTSIDE or (low[0] == OUTSIDE and high[1] < low[1]) else low for low, high in pairs]
