"""Tags, some of them unknown, as the model's labels."""

from collections.abc import Sequence

from hf_neurocrf.chain import NO_TAG
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.tags.schemes import Scheme


class LabelSets:
    """A word's tag is a set of labels, as `Scheme.readings` gives it. The empty set says nothing."""

    def __init__(self, config: NeuroCRFConfig) -> None:
        self._scheme, self._count = config.tag_scheme, len(config.labels)
        self._ids = {self._scheme.meaning(label): index for index, label in enumerate(config.labels)}
        self._rows: dict[frozenset[int], list[bool]] = {}

    def read(self, words: Sequence[str], tags: Sequence[str], source: Scheme) -> list[frozenset[int]]:
        sets = []
        for labels in self._scheme.readings(tags, source):
            sets.append(frozenset(self._ids[key] for key in map(self._scheme.meaning, labels) if key in self._ids))
            if labels and not sets[-1]:
                raise NeuroCRFError(f"the model has no label {min(labels)!r}, which {' '.join(words)!r:.60} needs")
        return sets

    @staticmethod
    def label(labels: frozenset[int]) -> int:
        """As `labels` holds it."""
        return min(labels) if len(labels) == 1 else NO_TAG

    def allowed(self, labels: frozenset[int]) -> list[bool]:
        """As `allowed_tags` holds it. Equal sets share one list, or a corpus would take K times the memory."""
        if labels not in self._rows:
            self._rows[labels] = [index in labels or not labels for index in range(self._count)]
        return self._rows[labels]
