"""Reading a batch of decoded paths as tags, scored labels and scored spans."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, pairwise, repeat
from typing import Any

import numpy as np

from hf_neurocrf.kernels.batch import NO_TAG
from hf_neurocrf.kernels.paths import CONTEXTS, JOINS_AFTER, JOINS_BEFORE, LIKE_BEFORE, find_segments, labels_in_context
from hf_neurocrf.kernels.queries import segment_probabilities
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.prediction import Asked, Decoded, ScoredLabel, ScoredSpan
from hf_neurocrf.tags.known import Neighbour, tag_between
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, Tag, joins, parse_tag

_new_decoded: Any = partial(tuple.__new__, Decoded)  # which takes a third of the time of `Decoded._make`


class PathReader:
    """Reads paths over a model's labels. Each method takes a batch's chains and paths (B, T), and answers by row."""

    def __init__(self, labels: Labels) -> None:
        self._labels, self._scheme = np.array(labels.names, object), labels.scheme
        tags, has_spans = list(map(parse_tag, labels.tags)), labels.scheme.has_spans
        types = [OUTSIDE if tag.type is None else tag.type for tag in tags] if has_spans else labels.names
        distinct = list(dict.fromkeys(types))
        self.types, self._kinds = np.array(distinct, object), np.array([distinct.index(name) for name in types])
        is_outside = np.array([has_spans and tag.type is None for tag in tags])
        self._wanted = {False: ~is_outside, True: np.ones_like(is_outside)}  # by whether runs of O are
        # True where the second label continues the first one's span. A run of O counts as a span here.
        self._joins = np.array([[has_spans and joins(a, b) for b in tags] for a in tags])
        self._joins |= np.outer(is_outside, is_outside)
        # Each label's tag in each context.
        self._own_tags = self._data_tags = np.array(labels.tags, object).repeat(CONTEXTS)
        if labels.data_scheme != labels.scheme:
            written = [_in_context(tag, context, labels.data_scheme) for tag in tags for context in range(CONTEXTS)]
            self._data_tags = np.array(written, object)

    def read(self, chains: Chains, paths: np.ndarray, asked: Asked, threshold: float = 0) -> list[Decoded]:
        """Return what was asked about each row. Spans whose probability is under `threshold` are left out."""
        nothing: Any = repeat(())
        fields = (
            self._tags(chains, paths, threshold, asked.tags) if asked.tags else nothing,
            self._spans(chains, paths, threshold, asked.outside) if asked.spans else nothing,
            self._scored_labels(chains, paths) if asked.labels else nothing,
            _by_row(chains.marginals()[chains.mask], chains.mask.sum(1).cumsum()) if asked.marginals else repeat(None),
            self._tempered(chains, paths, asked.temperatures) if asked.temperatures else nothing,
            self._likely_spans(chains.tempered(asked.likely[0]), asked.likely[1]) if asked.likely else nothing,
            nothing,  # these two are for layers that were joined
            nothing,
        )
        return list(map(_new_decoded, islice(zip(*fields, strict=False), len(paths))))

    def segments(self, paths: np.ndarray, outside: bool = False) -> np.ndarray:
        """Return (S, 4): each span's row, first step, stop, and index among `types`. `outside` adds the runs of O."""
        return find_segments(*self._codes(paths), self._kinds, self._wanted[bool(outside)])

    def _tempered(self, chains: Chains, paths: np.ndarray, temperatures: Sequence[float]) -> Iterator[Any]:
        return zip(*(self._spans(chains.tempered(each), paths, 0) for each in temperatures), strict=True)

    def _tags(self, chains: Chains, paths: np.ndarray, threshold: float, scheme: Scheme) -> list[list[str]]:
        """Under the threshold, a span becomes O and a plain tag becomes unknown."""
        if not threshold:
            codes, ends = self._codes(paths)
            names = self._own_tags if scheme == self._scheme else self._data_tags
            return _by_row(names[codes].tolist(), ends)
        if not scheme.has_spans:
            scored = self._scored_labels(chains, paths)
            return [[label if score >= threshold else UNKNOWN for label, score, _ in words] for words in scored]
        kept = ([Span(*span[:3]) for span in spans] for spans in self._spans(chains, paths, threshold))
        return list(map(scheme.write, kept, (paths != NO_TAG).sum(1).tolist()))

    def _scored_labels(self, chains: Chains, paths: np.ndarray) -> list[list[ScoredLabel]]:
        is_step = paths != NO_TAG
        (rows, tokens), tags = is_step.nonzero(), paths[is_step]
        fields = self._labels[tags].tolist(), chains.marginals()[rows, tokens, tags].tolist(), tokens.tolist()
        return _by_row(list(zip(*fields, strict=True)), is_step.sum(1).cumsum())

    def _spans(
        self, chains: Chains, paths: np.ndarray, threshold: float, outside: bool = False
    ) -> list[list[ScoredSpan]]:
        """Return each span with the probability of the paths that hold exactly it. `outside` adds the runs of O."""
        segments = self.segments(paths, outside)
        scores = segment_probabilities(chains.scores, segments, self._kinds, self._joins)
        if threshold:
            kept = scores.astype(float) >= threshold
            segments, scores = segments[kept], scores[kept]
        return self._scored(segments, scores, len(paths))

    def _likely_spans(self, chains: Chains, least: float) -> list[list[ScoredSpan]]:
        """Return every span whose probability is at least `least`, on whatever path. They may overlap."""
        marginals, rows, steps = chains.marginals()[chains.mask], chains.mask.nonzero()[0], chains.mask.cumsum(1) - 1
        of_kind = np.equal.outer(self._kinds, range(len(self.types))) & self._wanted[False][:, None]
        # A span is no likelier than that its first word has its type, or that a later word has a label that goes on.
        goes_on = marginals @ (of_kind & self._joins.any(0, keepdims=True).T) >= least
        goes_on[steps[chains.mask] == 0] = False
        words, kinds = (marginals @ of_kind >= least).nonzero()
        growing = np.stack([rows[words], steps[chains.mask][words], steps[chains.mask][words] + 1, kinds], 1)
        found = [growing]
        while len(growing):
            words = words + 1
            longer = goes_on[words % len(goes_on), growing[:, 3]]  # past the end is a first word, which never goes on
            words, growing = words[longer], growing[longer] + np.array([0, 0, 1, 0])
            found.append(growing)
        segments = np.concatenate(found)
        segments = segments[segments[:, 0].argsort(kind="stable")]
        scores = segment_probabilities(chains.scores, segments, self._kinds, self._joins)
        return self._scored(segments[scores >= least], scores[scores >= least], len(chains.mask))

    def _scored(self, segments: np.ndarray, scores: np.ndarray, row_count: int) -> list[list[ScoredSpan]]:
        rows, starts, stops, kinds = segments.T
        fields = starts.tolist(), stops.tolist(), self.types[kinds].tolist(), scores.tolist()
        return _by_row(list(zip(*fields, strict=True)), np.bincount(rows, minlength=row_count).cumsum())

    def _codes(self, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes, ends = np.empty(paths.size, np.int64), np.empty(len(paths), np.int64)
        return codes[: labels_in_context(paths, self._kinds, self._joins, codes, ends)], ends


def _in_context(label: Tag, context: int, scheme: Scheme) -> str:
    """Return a label's tag in another scheme, which depends only on how it stands to its two neighbours."""
    if label.type is None:
        return OUTSIDE
    apart = Neighbour.SAME_TYPE if context & LIKE_BEFORE else Neighbour.OTHER
    previous = Neighbour.SAME_SPAN if context & JOINS_BEFORE else apart
    return tag_between(previous, label.type, Neighbour.SAME_SPAN if context & JOINS_AFTER else Neighbour.OTHER, scheme)


def _by_row(values: Any, ends: np.ndarray) -> list[Any]:
    return [values[first:stop] for first, stop in pairwise([0, *ends.tolist()])]
