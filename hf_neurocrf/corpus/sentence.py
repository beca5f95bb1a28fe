"""What a corpus is, once read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hf_neurocrf.errors import NeuroCRFError


@dataclass(frozen=True)
class Sentence:
    """Words, their tags, and any further columns by name, such as `{"pos": ["DT", "NN"]}`.

    The empty string is an unknown tag. `notes` holds what else a file said of the sentence, if that was asked for.
    """

    words: Sequence[str]
    tags: Sequence[str]
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, values in [("words", self.words), ("tags", self.tags), *self.columns.items()]:
            if isinstance(values, str) or not all(isinstance(value, str) for value in values):
                raise NeuroCRFError(f"{name} must be a list of strings, got {values!r:.80}")
            if len(values) != len(self.words):
                raise NeuroCRFError(f"a sentence has {len(self.words)} words but {len(values)} values for {name}")

    def note_lines(self, name: str) -> list[str]:
        """A note such as "comments", if it is a list of lines."""
        note = self.notes.get(name)
        return note if isinstance(note, list) and all(isinstance(line, str) for line in note) else []


@dataclass(frozen=True)
class Columns:
    """Where things stand in a corpus: by number, from 1 or back from -1, or by name.

    By default the word and the tag are found by their usual names, or else are first and last. A tag equal to
    `unknown_tag`, such as "?", marks a word that was left unlabelled. `sentence` is a table's column of sentence ids.
    """

    word: int | str | None = None
    tag: int | str | None = None
    extra: Mapping[str, int | str] = field(default_factory=dict)
    unknown_tag: str | None = None
    sentence: int | str | None = None
