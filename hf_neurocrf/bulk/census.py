"""Counting what the column of texts holds, since a wrong column must not pass for a few bad rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hf_neurocrf.bulk.chunks import Chunk
from hf_neurocrf.bulk.texts import NoTextError, no_text
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.messages import unless_hidden


class Census(NamedTuple):
    """How many records hold a text, and how many something else. A blank counts for neither, as any column has them."""

    texts: int = 0
    others: int = 0
    first_other: str = ""  # its place, and what it holds
    blank_column: str = ""  # the place of the first blank, and its column's name

    @classmethod
    def of(cls, chunk: Chunk, texts: Sequence[Any]) -> "Census":
        """Count a chunk's texts, among which an error stands for each bad record."""
        count, others, blanks = 0, [], []
        for index, text in enumerate(texts):
            if isinstance(text, NoTextError):
                others.append((index, text))
            elif isinstance(text, str) and chunk.is_number(text):
                others.append(
                    (index, no_text(f"the column {chunk.text_column!r} holds the number {unless_hidden(text[:60])}"))
                )
            elif isinstance(text, str) and text.strip():
                count += 1
            elif isinstance(text, str) and chunk.has_columns:
                blanks.append(index)
        other = f"{chunk.place(others[0][0])}: {others[0][1]}" if others else ""
        blank = f"{chunk.place(blanks[0])}: the column {chunk.text_column!r}" if blanks else ""
        return cls(count, len(others), other, blank)

    def plus(self, later: "Census") -> "Census":
        """Return the counts of these records and of later ones."""
        places = self.first_other or later.first_other, self.blank_column or later.blank_column
        return Census(self.texts + later.texts, self.others + later.others, *places)

    def check(self, problems: Problems) -> None:
        """Do `problems.check`, which advises passing over bad rows only if the column has mostly held texts so far."""
        problems.has_good_rows = self.texts >= max(self.others, 1)
        problems.check()

    def report(self, problems: Problems) -> None:
        """At the end, raise if the column mostly holds something other than texts, or is blank throughout."""
        if self.others > self.texts:
            raise NoTextError(
                f"{self.first_other}. Records without a text there: {self.others:,}; with one: {self.texts:,}"
            )
        problems.report()
        if self.blank_column and not self.texts:
            raise no_text(f"{self.blank_column} is blank here and in every other record")
