"""What passes between a reader, the model and a writer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from hf_neurocrf.bulk.text_column import check_unused
from hf_neurocrf.bulk.texts import as_text, no_text
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.json_text import to_json
from hf_neurocrf.runtime.groups import read_ahead

Record = dict[str, Any]


@dataclass(frozen=True)
class TextFile:
    """A file to tag, and how to read it."""

    path: Path
    format: str
    encoding: str = "utf-8"
    text_column: int | str | None = None
    delimiter: str | None = None
    is_typed: bool = False  # then each record is answered at once
    batch_size: int | None = None
    quotes: bool | None = None  # whether a table's quotes enclose cells; None means yes, unless that is in doubt
    is_format_given: bool = False  # by the user, and not by the file's name
    opens_tasks: bool = False  # whether a task of Label Studio's stands for its data, and need not come back whole

    def groups(self, items: Iterable[Any], size: Callable[[Any], int]) -> Iterator[list[Any]]:
        """Group items as chunks. No items give one empty group, so that a writer still learns the columns."""
        groups = ([item] for item in items) if self.is_typed else read_ahead(items, size, self.batch_size or 0)
        yield next(groups, [])
        yield from groups


@dataclass
class Chunk(ABC):
    """Consecutive records, in a form that is cheap to read and to send to a worker, which parses it."""

    prefix: str  # what a message puts before a record's number, such as "docs.jsonl:"
    numbers: Sequence[int]
    names: list[str]  # the columns that the whole file is known to have
    text_column: str

    has_columns = True  # of which the wrong one may have been chosen

    @abstractmethod
    def parse(self) -> Iterable[Record | NeuroCRFError]:
        """Return each record's fields, or the reason why it cannot be read."""

    @cached_property
    def records(self) -> list[Any]:
        return list(self.parse())

    def place(self, index: int) -> str:
        return f"{self.prefix}{self.numbers[index]}"

    def field_names(self) -> set[str]:
        return set(self.names).union(*(() if self.names else (r for r in self.records if isinstance(r, dict))))

    def with_texts(self, texts: Mapping[int, str]) -> Self:
        """Return a copy in which the records at these indices have these texts. A null stays one."""
        changed = copy(self)
        changed.records = [
            record | {self.text_column: texts[index]} if texts.get(index) else record
            for index, record in enumerate(self.records)
        ]
        return changed

    def check_unused(self, added: Sequence[str]) -> None:
        """Raise if a record has a field with one of these names."""
        check_unused(added, self.names, self.prefix.rpartition(":")[0])

    def texts(self) -> list[str | NeuroCRFError]:
        """Return each record's text, or the reason why it has none."""
        missing = no_text(f"there is no field {self.text_column!r}")
        return [as_text(r.get(self.text_column, missing) if isinstance(r, dict) else r) for r in self.records]

    def is_number(self, text: str) -> bool:
        """Tell whether a text stands for a number, as it may in a format without types."""
        return False

    def json_object(self, index: int) -> str:
        return to_json(self.records[index])

    def columns(self, kept: Sequence[int]) -> dict[str, list[Any]]:
        """Return some of the records as columns, with a null where one lacks a field."""
        records = [self.records[index] for index in kept]
        names = dict.fromkeys([*self.names, *(name for record in records for name in record)])
        return {name: [record.get(name) for record in records] for name in names}


class Tagged(NamedTuple):
    """A chunk with the model's results."""

    chunk: Chunk
    kept: list[int]  # the indices of the records that could be tagged
    texts: list[str]  # of those records
    found: list[Any]  # the tagger's result for each text
    added: dict[str, list[Any]]  # the same as columns, for a writer that adds them
    entity_keys: Sequence[str]  # of each entity in those


class Writer(ABC):
    """An output format. `encode` may run in a worker; `write` gets its results, in order, in the main process."""

    adds_columns = True  # to each record
    takes_word_tags = False  # in place of entities

    @abstractmethod
    def encode(self, tagged: Tagged) -> Any:
        """Serialise one chunk, as far as that can be done without seeing the others."""

    def write(self, pieces: Iterator[Any], file: Any) -> None:
        """Write the encoded chunks, of which there is at least one, to a binary file."""
        for piece in pieces:
            file.write(piece)
            file.flush()
