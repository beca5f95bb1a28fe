"""Labels that are not complete, as the model's inputs `tag_weights` and `ruled_out`.

If each span of a type was marked with probability c, the labels that were seen have the likelihood

    sum over the paths y that hold the marked spans, of p(y) * (1 - c) ** (the other spans of y)

up to a constant. So a label that opens an unmarked span has the weight 1 - c: 0 for a type that is complete, and 1 for
one that nobody looked for. At a word where no mark was possible, c is 0 for every type that is not complete.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from hf_neurocrf.data.example import Passage
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.tags.known import Known
from hf_neurocrf.tags.label_lists import FILLER
from hf_neurocrf.tags.spans import Span, joins, parse_tag


class OpenLabels:
    """Says how well each of a model's labels fits what is known of a passage."""

    def __init__(self, config: NeuroCRFConfig) -> None:
        self._scheme, self._tags = config.tag_scheme, list(map(parse_tag, config.tags))
        self._is_filler = np.array([tag == FILLER for tag in config.tags])
        self._types = {parse_tag(tag).type for tag in config.tags if tag != FILLER and self._scheme.has_spans}
        # Where nothing makes a span begin with a label of its own, each of its words takes the weight.
        counts_spans = config.constrained and config.head != "softmax" and self._scheme.first != self._scheme.middle
        self._weighted = {self._scheme.first, self._scheme.single} if counts_spans else {*self._scheme.prefixes, ""}

    def leaves_open(self, known: Known) -> bool:
        """Tell whether a span of one of the model's types may stand unmarked."""
        return known.marked is not None and any(known.share(kind) < 1 for kind in self._types if kind is not None)

    def weights(self, passage: Passage, allowed: Sequence[Sequence[bool]]) -> np.ndarray:
        """Return (T, K), given the labels that each word would be `allowed` if every type were complete."""
        weights = np.array(allowed, np.float32).reshape(len(passage.words), len(self._tags))
        is_unmarked = np.ones(len(weights), bool)
        is_unmarked[list(passage.known.unknown)] = False
        for start, stop, _ in passage.spans:
            is_unmarked[start:stop] = False
        if self.leaves_open(passage.known):
            missed = [1 if kind is None else 1 - passage.known.share(kind) for _, kind in self._tags]
            is_weighted = [prefix in self._weighted for prefix, _ in self._tags]
            weights[is_unmarked] = np.where(is_weighted, missed, np.ceil(missed)) * ~self._is_filler
            undecided = list(passage.known.undecided)
            weights[undecided] = np.ceil(weights[undecided])
            self._close(weights, passage.spans, is_unmarked)
        return weights

    def ruled_out(self, passage: Passage, count: int) -> np.ndarray:
        """Return (T, count, K): for each span that is ruled out, the labels of the paths that hold it."""
        sets = np.zeros((len(passage.words), count, len(self._tags)), bool)
        for allowed, span in zip(sets.swapaxes(0, 1), passage.known.ruled_out, strict=False):
            own = map(parse_tag, self._scheme.write([span], span.stop)[span.start :])
            allowed[:] = True
            allowed[span.start : span.stop] = [[tag == label for label in self._tags] for tag in own]
            self._close(allowed, [span], np.ones(len(allowed), bool))
        return sets

    def _close(self, weights: np.ndarray, spans: Iterable[Span], may_change: np.ndarray) -> None:
        """Keep the words beside the spans from running into them, as they could in a scheme such as IOB2."""
        for start, stop, kind in spans:
            written = self._scheme.write([Span(0, stop - start, kind)], stop - start)
            if start and may_change[start - 1]:
                weights[start - 1, [joins(tag, parse_tag(written[0])) for tag in self._tags]] = 0
            if stop < len(weights) and may_change[stop]:
                weights[stop, [joins(parse_tag(written[-1]), tag) for tag in self._tags]] = 0
