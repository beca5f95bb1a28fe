"""Tags, some of them unknown, as the model's labels."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels.batch import NO_TAG
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.tags.known import rewritten_tags
from hf_neurocrf.tags.spans import UNKNOWN, parse_tag

LabelSet = frozenset[int]  # the labels that a word may have; the empty set allows any


class LabelSets:
    """Turns a sentence's tags into the set of the model's labels that each word may have."""

    def __init__(self, labels: Labels) -> None:
        names, self._scheme, self._data_scheme, self._constrained, _ = labels
        self._labels = labels.tags
        self._tag_of = dict(zip(names, self._labels, strict=True))
        self._ids = {self._scheme.meaning(label): index for index, label in enumerate(self._labels)}
        self._sets: dict[frozenset[str], LabelSet] = {}
        self._rows: dict[LabelSet, list[bool]] = {}

    def read(self, words: Sequence[str], possible: Sequence[frozenset[str]]) -> list[LabelSet]:
        """Read the tags that each word may have in the model's scheme, as `possible_tags` returns them."""
        sets = [self._sets.get(tags) or self._sets.setdefault(tags, self._find(tags, words)) for tags in possible]
        if not all(sets) and not self._has_path(sets):
            shown = " ".join(
                f"{word}/{'|'.join(sorted(tags)) or '?'}" for word, tags in zip(words, possible, strict=True)
            )
            raise NeuroCRFError(f"no tags can fill the unknown ones legally in {shown!r:.300}")
        return sets

    def read_fixed(self, words: Sequence[str], given: Sequence[str | None] | None) -> list[LabelSet]:
        """Read the tags that decoding must keep to: each a tag of the data, a model's label, a type or None."""
        tags = [UNKNOWN] * len(words) if given is None else [UNKNOWN if tag is None else tag for tag in given]
        if isinstance(given, str) or len(tags) != len(words) or not all(isinstance(tag, str) for tag in tags):
            raise NeuroCRFError(f"give a fixed tag or None for each of the {len(words)} words, not {given!r:.60}")
        tags, source = [self._tag_of.get(tag, tag) for tag in tags], self._data_scheme
        data_tags = [
            tag if not source.has_spans or parse_tag(tag).prefix in ("O", *source.prefixes) else UNKNOWN for tag in tags
        ]
        sets = []
        for tag, readings in zip(tags, rewritten_tags(data_tags, source, self._scheme), strict=True):
            labels = list(readings)
            if tag and not labels:  # not in the data's scheme, so a bare type or else one of the model's own labels
                labels = [label for label in self._labels if parse_tag(label).type == tag] or [tag]
            sets.append(self._find(labels, words))
        if source.count_illegal(data_tags) or not self._has_path(sets):
            raise NeuroCRFError(f"no legal path has the fixed tags {given!r:.120}")
        return sets

    @staticmethod
    def label(labels: LabelSet) -> int:
        """Return a word's entry in the model's `labels` input: its label's id if it has just one, or else -100."""
        return min(labels) if len(labels) == 1 else NO_TAG

    def allowed(self, labels: LabelSet) -> list[bool]:
        """Return a word's row of `allowed_tags`. Equal sets share one list, which saves a factor K of memory."""
        if labels not in self._rows:
            self._rows[labels] = [index in labels or not labels for index in range(len(self._labels))]
        return self._rows[labels]

    def _find(self, labels: Iterable[str], words: Sequence[str]) -> LabelSet:
        """Return the ids of those labels that the model has. Raises if there are labels, and it has none of them."""
        labels = list(labels)
        found = frozenset(self._ids[key] for key in map(self._scheme.meaning, labels) if key in self._ids)
        if labels and not found:
            raise NeuroCRFError(f"the model has no label {min(labels)!r}, which {' '.join(words)!r:.60} needs")
        return found

    def _has_path(self, sets: Sequence[LabelSet]) -> bool:
        """Tell whether some legal path takes a label from each set."""
        if not self._constrained:
            return True
        pairs, reachable, end = self._legal[1:, 1:], self._legal[0, 1:], self._legal[1:, 0]
        for labels in sets[:-1]:
            reachable = pairs[reachable & self.allowed(labels)].any(0)
        return not sets or bool((reachable & self.allowed(sets[-1]) & end).any())

    @cached_property
    def _legal(self) -> np.ndarray:
        return np.array(self._scheme.legal_table(self._labels))
