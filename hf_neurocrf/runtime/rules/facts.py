"""What rules say of each passage, and how its chain and its results come to keep to that."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.layers import outside_runs
from hf_neurocrf.runtime.prediction import Asked, Decoded, in_order
from hf_neurocrf.runtime.rules.rule_set import Rules
from hf_neurocrf.tags.offsets import over_units, spans_within, without_overlaps
from hf_neurocrf.tags.spans import OUTSIDE, Span, joins, parse_tag
from hf_neurocrf.text.splitting import SplitText


class Facts(NamedTuple):
    """What rules say of one passage. Spans count its units, and take in all of any that they cut."""

    forced: Sequence[Span] = ()
    never: Sequence[Span] = ()
    used_up: Collection[str] = ()  # types that occur once, and of which the text has a forced span


NO_FACTS = Facts()


def find_facts(rules: Rules, split: SplitText, fixed: Sequence[str | None] | None) -> tuple[list[Span], list[Facts]]:
    """Return the spans of characters that rules force in a text, and its passages' facts. Fixed tags overrule them."""
    matches, never = rules.matches(split.text) if rules.terms or rules.patterns or rules.never else ([], [])
    if not (matches or never):
        return [], [NO_FACTS] * len(split.passages)
    if fixed:
        matches, never = ([each for each in own if not _is_fixed(each, split, fixed)] for own in (matches, never))
    forced = without_overlaps(matches)
    used_up = {span.type for span in forced}.intersection(rules.once)
    spans, phrases = (over_units(own, split.ranges) for own in (forced, never))
    return forced, [Facts(spans_within(spans, each), spans_within(phrases, each), used_up) for each in split.passages]


class FactKeeper:
    """Keeps the chains of a model to the facts of a batch's rows."""

    def __init__(self, labels: Labels) -> None:
        self._scheme, tags = labels.scheme, list(map(parse_tag, labels.tags))
        self._ids = {tag: index for index, tag in enumerate(tags)}
        self.types = np.array([OUTSIDE if tag.type is None else tag.type for tag in tags], object)
        self.joins = np.array([[joins(first, second) for second in tags] for first in tags])
        self._is_outside = np.array([tag == OUTSIDE for tag in labels.tags])

    def given(self, chains: Chains, facts: Sequence[Facts], is_first_layer: bool) -> Chains:
        """Return the chains of one layer, given the facts. Forced spans stand in the first."""
        if not any(map(any, facts)):
            return chains
        ends = chains.mask.sum(1).cumsum().tolist()
        allowed = np.ones((ends[-1], len(self.types)), bool)
        rows = list(map(slice, [0, *ends], ends))
        for row, own in zip(rows, facts, strict=True):
            for kind in own.used_up:
                allowed[row, self.types == kind] = False
            if is_first_layer and own.forced:
                self._force(allowed[row], own.forced)
        # A phrase is cleared only once the best path has no longer span over it, so `never` cuts no name in two.
        waiting = [(row, span) for row, own in zip(rows, facts, strict=True) for span in own.never]
        while waiting:
            path, spared = chains.given(allowed).argmax()[chains.mask], []
            for row, span in waiting:
                if self._runs_past(path[row], span) or not allowed[row][span.start : span.stop, self._is_outside].all():
                    spared.append((row, span))
                else:
                    self._clear(allowed[row], span)
            waiting = spared if len(spared) < len(waiting) else []
        return chains.given(allowed)

    def with_forced(self, decoded: Decoded, facts: Facts, asked: Asked) -> Decoded:
        """Put the forced spans in place of whatever the chain has there, which is O for a type that it lacks."""
        if not (forced := facts.forced):
            return decoded
        taken = {unit for span in forced for unit in range(span.start, span.stop)}
        if scheme := asked.tags:
            others = [span for span in scheme.read(decoded.tags) if taken.isdisjoint(range(span.start, span.stop))]
            decoded = decoded._replace(tags=scheme.write(sorted([*others, *forced]), len(decoded.tags)))
        if asked.spans:
            spans = [each for each in decoded.spans if each[2] != OUTSIDE and taken.isdisjoint(range(*each[:2]))]
            spans += [(*span, 1.0) for span in forced]
            decoded = decoded._replace(spans=in_order([*spans, *outside_runs(decoded.spans, spans)]))
        if asked.labels:
            written = enumerate(zip(self._scheme.write(forced, len(decoded.labels)), decoded.labels, strict=True))
            decoded = decoded._replace(labels=[(tag, 1.0, own[2]) if n in taken else own for n, (tag, own) in written])
        return decoded

    def _force(self, allowed: np.ndarray, forced: Sequence[Span]) -> None:
        """Allow only the paths that hold these spans, or for a type that the model lacks, no span over their units."""
        written = [self._ids.get(parse_tag(tag), -1) for tag in self._scheme.write(forced, len(allowed))]
        known = [span for span in forced if -1 not in written[span.start : span.stop]]
        for start, stop, _ in known:  # the units beside it must not run into it, as they could in IOB2
            allowed[max(start - 1, 0) : start, self.joins[:, written[start]]] = False
            allowed[stop : stop + 1, self.joins[written[stop - 1]]] = False
        for span in set(forced).difference(known):
            allowed[span.start : span.stop] = True
            self._clear(allowed, span)
        for start, stop, _ in known:
            allowed[start:stop] = np.equal.outer(written[start:stop], range(len(self.types)))

    def _clear(self, allowed: np.ndarray, span: Span) -> None:
        """Allow only O over a span's units. A model with no O can only be kept from running across its ends."""
        if self._is_outside.any():
            allowed[span.start : span.stop] = self._is_outside
        elif (opens := ~self.joins.any(0)).any():
            allowed[[unit for unit in span[:2] if unit < len(allowed)]] &= opens

    def _runs_past(self, path: np.ndarray, span: Span) -> bool:
        return any(self.joins[path[edge - 1], path[edge]] for edge in span[:2] if 0 < edge < len(path))


def _is_fixed(span: Span, split: SplitText, fixed: Sequence[str | None]) -> bool:
    return any(any(fixed[start:stop]) for start, stop, _ in over_units([span], split.ranges))
