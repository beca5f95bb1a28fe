"""Ways to read a batch of paths (B, T): as tags, as scored words, or as scored spans. Each gives a list a row."""

import numpy as np
import torch
from torch import Tensor

from hf_neurocrf.chain import NO_TAG, ChainCRF
from hf_neurocrf.chain.potentials import as_lists
from hf_neurocrf.models import NeuroCRFConfig
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, joins, parse_tag


class Views:
    def __init__(self, config: NeuroCRFConfig) -> None:
        self._labels, self._scheme = config.labels, config.tag_scheme
        tags, has_spans = list(map(parse_tag, self._labels)), self._scheme.has_spans
        types = [OUTSIDE if tag.type is None else tag.type for tag in tags] if has_spans else self._labels
        self._types = list(dict.fromkeys(types))
        self._kinds = np.array([self._types.index(name) for name in types])
        self._is_outside = np.array([has_spans and tag.type is None for tag in tags])
        self._joins = np.array([[has_spans and (joins(a, b) or a.type is b.type is None) for b in tags] for a in tags])

    def tags(self, chain: ChainCRF, paths: Tensor, threshold: float) -> list[list[str]]:
        """In the model's scheme. A span under the threshold becomes O, and a plain tag becomes unknown."""
        rows = [list(map(self._labels.__getitem__, path)) for path in as_lists(paths)]
        if not threshold:
            return rows
        if not self._scheme.has_spans:
            scored = self.words(chain, paths)
            return [[label if score >= threshold else UNKNOWN for label, score, _ in words] for words in scored]
        kept = ([span for span, _ in spans] for spans in self.spans(chain, paths, threshold))
        return list(map(self._scheme.write, kept, map(len, rows)))

    def words(self, chain: ChainCRF, paths: Tensor) -> list[list[tuple[str, float, int]]]:
        """Each word's label, that label's posterior, and the index of the word's first token."""
        scores = chain.marginals().gather(2, paths.clamp(min=0)[..., None])[..., 0]
        return [
            [(self._labels[tag], score, t) for t, (tag, score) in enumerate(zip(*row, strict=True)) if tag != NO_TAG]
            for row in zip(paths.tolist(), scores.tolist(), strict=True)
        ]

    def spans(
        self, chain: ChainCRF, paths: Tensor, threshold: float, outside: bool = False
    ) -> list[list[tuple[Span, float]]]:
        """Each span, with the total probability of the paths that hold exactly it. If `outside`, runs of O too."""
        segments = self._segments(paths.numpy(force=True), outside)
        tables = (torch.from_numpy(table) for table in (segments, self._kinds, self._joins))
        scores = chain.segment_probabilities(*tables).tolist()
        rows: list[list[tuple[Span, float]]] = [[] for _ in range(len(paths))]
        for row, start, stop, kind, score in zip(*segments.T.tolist(), scores, strict=True):
            if score >= threshold:
                rows[row].append((Span(start, stop, self._types[kind]), score))
        return rows

    def _segments(self, paths: np.ndarray, outside: bool) -> np.ndarray:
        """(S, 4), as `ChainCRF.segment_probabilities` takes them: `tags.spans.read_spans`, for a batch at once."""
        is_step = paths != NO_TAG
        rows, steps, tags = is_step.nonzero()[0], (is_step.cumsum(1) - 1)[is_step], paths[is_step]
        (firsts,) = ((steps == 0) | ~self._joins[np.roll(tags, 1), tags]).nonzero()
        stops = steps[firsts] + np.diff(firsts, append=len(tags))
        segments = np.stack([rows[firsts], steps[firsts], stops, self._kinds[tags[firsts]]], 1)
        return segments if outside else segments[~self._is_outside[tags[firsts]]]
