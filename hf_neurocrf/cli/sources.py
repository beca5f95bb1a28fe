"""The options that say where sentences come from, and how to read them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

from hf_neurocrf.cli import options
from hf_neurocrf.cli.options import reading_option
from hf_neurocrf.corpus.arrow import DatasetSentences, load_splits
from hf_neurocrf.corpus.columns import Columns
from hf_neurocrf.corpus.formats.registry import FORMATS
from hf_neurocrf.corpus.offset_units import READINGS
from hf_neurocrf.corpus.reading import read_corpus
from hf_neurocrf.corpus.tag_columns import with_all_spans
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import printable

logger = logging.getLogger(__name__)


@dataclass
class Files:
    """The options that say how to read a file of sentences."""

    word_column: Annotated[
        str | None, reading_option("The column of the words: a name, or a number from 1, or -1 for the last.")
    ] = None
    text_column: Annotated[
        str | None, reading_option("The field or XML element of the texts. Beside --unlabelled, it names theirs.")
    ] = None
    span_keys: Annotated[
        str | None, reading_option("What a span calls its start, its end and its type.", metavar="START,END,TYPE")
    ] = None
    tag_columns: Annotated[
        list[str] | None,
        reading_option(
            "The column of the gold tags. Repeat it for spans that overlap.", "--tag-column", metavar="COLUMN"
        ),
    ] = None
    pos_column: Annotated[str | None, reading_option("A column of POS tags, to use as a hand feature; 0 for none.")] = (
        None
    )
    extra_columns: Annotated[
        list[str] | None,
        reading_option("Another column to use as a hand feature. Repeatable.", "--extra-column", metavar="NAME=COLUMN"),
    ] = None
    sentence_column: Annotated[
        str | None, reading_option("The column of sentence ids, given on every row or on each sentence's first.")
    ] = None
    unknown_tag: Annotated[str | None, reading_option("The tag, such as ?, that marks a word left unlabelled.")] = None
    scheme: options.SchemeName = None
    input_format: Annotated[
        str | None, reading_option(f"One of {', '.join(FORMATS)}. By default the file's name gives it.")
    ] = None
    delimiter: Annotated[str | None, reading_option("What separates a table's cells: one character, or tab.")] = None
    header: Annotated[bool | None, reading_option("Whether a row names the columns.", "--header/--no-header")] = None
    encoding: options.Encoding = "utf-8"
    on_error: Annotated[str, reading_option("At a bad row or record: stop, or skip it and count it.")] = "stop"
    comments: Annotated[str | None, reading_option("What a table's comment lines start with, or none.")] = None
    offsets: Annotated[str | None, reading_option(f"What the offsets of spans count: {', '.join(READINGS)}.")] = None
    label_names: Annotated[
        str | None, reading_option("For tags that are integers, their names from 0, with commas between them.")
    ] = None

    def columns(self, defaults: Columns) -> Columns:
        """Return the columns that these options choose, with `defaults` for those that they do not."""
        extra = dict(defaults.extra) | ({} if self.pos_column is None else {"pos": column(self.pos_column)})
        for option in self.extra_columns or ():
            name, _, chosen = option.partition("=")
            if not (name and chosen):
                raise NeuroCRFError(f"--extra-column takes NAME=COLUMN, such as chunk=3; got {option!r}")
            extra[name] = column(chosen)
        tags = list(dict.fromkeys(map(column, self.tag_columns or ())))
        if self.word_column and self.text_column:
            raise NeuroCRFError("spans lie in a text or in its words: give --text-column or --word-column, not both")
        word = self.text_column or self.word_column
        return Columns(
            defaults.word if word is None else column(word),
            tags if len(tags) > 1 else tags[0] if tags else defaults.tag,
            {name: chosen for name, chosen in extra.items() if chosen},
            defaults.unknown_tag if self.unknown_tag is None else self.unknown_tag,
            defaults.sentence if self.sentence_column is None else column(self.sentence_column) or None,
        )

    def reader_options(self) -> dict[str, Any]:
        """Return the other options as arguments of `read_corpus`."""
        shape = {"format": self.input_format, "delimiter": self.delimiter, "header": self.header}
        if (self.label_names or "").startswith(('["', "['")):
            raise NeuroCRFError("--label-names takes names with commas between them, such as O,B-PER,I-PER")
        names = self.label_names and [name.strip() for name in self.label_names.split(",")]
        meaning = {"scheme": self.scheme, "offsets": self.offsets and self.offsets.lower(), "label_names": names}
        return {
            "encoding": self.encoding,
            "on_error": self.on_error.lower(),
            "comments": self.comments,
            "span_keys": None if self.span_keys is None else names_in(self.span_keys),
            **shape,
            **meaning,
        }


@dataclass
class Source(Files):
    """The options that say how to read sentences, from files or from the splits of a dataset."""

    dataset: Annotated[
        str | None, reading_option("A Hub or local dataset to read. Name its splits in place of files.")
    ] = None
    dataset_config: Annotated[str | None, reading_option("The dataset's configuration.")] = None

    @cached_property
    def splits(self) -> Mapping[str, Any]:
        """The dataset's splits by name, or nothing if files are read."""
        return load_splits(self.dataset, self.dataset_config) if self.dataset else {}

    def choose(self, given: list[str] | None, *usual: str) -> list[str]:
        """Return the files or splits that were given, or else the first of the `usual` splits that the dataset has."""
        return given or [name for name in usual if name in self.splits][:1]

    def require(self, given: list[str] | None, usual: str) -> list[str]:
        """Return the files or splits that were given, or else the `usual` split. Raise if there is no data at all."""
        if not (given or self.dataset):
            raise NeuroCRFError("give a file, or --dataset")
        return given or [usual]

    def read_all(self, names: list[str]) -> Sequence[Sentence]:
        """Read these files or splits one after another."""
        return concatenated(list(map(self.read, names)))

    def read(self, name: str, columns: Columns | None = None, keep_all: bool = False) -> Sequence[Sentence]:
        """Read the file or the split of this name. With `keep_all`, warn of a dataset's columns that are left out."""
        columns = columns or self.columns(Columns())
        if not self.dataset:
            return read_corpus(name, columns, keep_all=keep_all, **self.reader_options())
        if self.label_names or self.offsets or self.span_keys or self.comments or self.on_error != "stop":
            raise NeuroCRFError(
                "--label-names, --offsets, --span-keys, --comments and --on-error are for files, not for --dataset"
            )
        if name not in self.splits:
            raise NeuroCRFError(f"the dataset has no split {name}: choose one of {', '.join(self.splits)}")
        sentences, *further = (DatasetSentences(self.splits[name], replace(columns, tag=tag)) for tag in columns.tags)
        read = [column for each in (sentences, *further) for column in each.column_order]
        if keep_all and (unread := [column for column in self.splits[name].column_names if column not in read]):
            logger.warning(f"leaving out {printable(', '.join(unread))}: keep a list of strings with --extra-column")
        if not further:
            return sentences
        tags = [[each.tags for each in own] for own in zip(*further, strict=True)]
        return with_all_spans(list(sentences), tags, self.scheme)


def concatenated(parts: list[Sequence[Sentence]]) -> Sequence[Sentence]:
    """Return the parts' sentences. A single part stays as it is, since a dataset's may be too large for memory."""
    return parts[0] if len(parts) == 1 else [each for part in parts for each in part]


def names_in(option: str) -> list[str]:
    """Read an option's value as names with commas between them."""
    return [name.strip() for name in option.split(",") if name.strip()]


def column(given: str) -> int | str:
    """Read an option's value as a column's number, or else as its name."""
    return int(given) if given.removeprefix("-").isdecimal() else given
