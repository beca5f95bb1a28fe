"""What a corpus is, once read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hf_neurocrf.errors import NeuroCRFError


@dataclass(frozen=True)
class Sentence:
    """Words, their tags, and any further columns by name, such as `{"pos": ["DT", "NN"]}`.

    The empty string is an unknown tag.
    """

    words: Sequence[str]
    tags: Sequence[str]
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, values in [("words", self.words), ("tags", self.tags), *self.columns.items()]:
            if isinstance(values, str) or not all(isinstance(value, str) for value in values):
                raise NeuroCRFError(f"{name} must be a list of strings, got {values!r:.80}")
            if len(values) != len(self.words):
                raise NeuroCRFError(f"a sentence has {len(self.words)} words but {len(values)} values for {name}")


@dataclass(frozen=True)
class Columns:
    """Where things stand in a corpus: by number, from 1 or back from -1, or by name in a dataset.

    In a column file the word is first and the tag last by default; in CoNLL-U they are FORM and UPOS. A tag equal to
    `unknown_tag`, such as "?", marks a word that was left unlabelled.
    """

    word: int | str | None = None
    tag: int | str | None = None
    extra: Mapping[str, int | str] = field(default_factory=dict)
    unknown_tag: str | None = None
