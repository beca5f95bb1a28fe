"""The tag command."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hf_neurocrf.bulk.annotations import ConllWriter, HtmlWriter, LabelStudioWriter
from hf_neurocrf.bulk.chunks import Tagged, TextFile, Writer
from hf_neurocrf.bulk.json_lines import JsonLinesWriter, JsonListWriter
from hf_neurocrf.bulk.settings import Settings
from hf_neurocrf.bulk.tables import TableWriter
from hf_neurocrf.bulk.text_column import ENTITIES
from hf_neurocrf.cli import options
from hf_neurocrf.cli.options import reading_option
from hf_neurocrf.cli.report import print_highlighted
from hf_neurocrf.cli.rule_options import RuleOptions
from hf_neurocrf.cli.sources import column
from hf_neurocrf.corpus.formats.label_studio import TaskStyle
from hf_neurocrf.corpus.formats.registry import choose_format
from hf_neurocrf.corpus.highlighting import is_page
from hf_neurocrf.corpus.offset_units import UNITS
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import FORMAT_DELIMITERS
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.files.streams import check_new_file, unzipped_name

STANDARD = Path("-")
_OTHER_COMPRESSIONS = (".bz2", ".xz", ".zst")
_RECORD_FORMATS = ("jsonl", "csv", "tsv", "parquet")


class OutputFormat(StrEnum):
    """The ways to print what was found."""

    JSON = "json"
    CONLL = "conll"
    TEXT = "text"
    HTML = "html"
    LABEL_STUDIO = "label-studio"


@dataclass
class Input:
    """The options that say how to read the texts."""

    input_format: Annotated[
        str | None, reading_option("One of lines, jsonl, csv, tsv and parquet. By default the file's name gives it.")
    ] = None
    text_column: Annotated[
        str | None, reading_option("The column of the texts: a name, or a number from 1. By default it is text.")
    ] = None
    whole: Annotated[
        bool,
        reading_option("Take all the input as one document, with its line breaks, and not a text a line.", "--whole"),
    ] = False
    delimiter: Annotated[str | None, reading_option("What separates a table's cells: one character, or tab.")] = None
    quotes: Annotated[
        bool | None, reading_option("Whether a table's quotes enclose cells, or are text.", "--quotes/--no-quotes")
    ] = None
    encoding: options.Encoding = "utf-8"
    on_error: Annotated[str, reading_option("At a bad record: stop, or skip it and count it.")] = "stop"

    def source(self, file: Path, batch_size: int | None) -> TextFile:
        """Return what to read, or refuse an option that its format cannot honour."""
        if file.is_dir():
            raise NeuroCRFError(f"{file} is a folder: run the command on each of its files")
        if file.suffix.lower() in _OTHER_COMPRESSIONS:
            raise NeuroCRFError(f"{file}: only gzip and zip are read: unpack it, or pipe it in and give --input-format")
        named = choose_format(file, None) if file.suffix else "lines"
        named = "jsonl" if named in ("json", "spans") else named
        format = (self.input_format or (named if named in _RECORD_FORMATS else "lines")).lower()
        if format not in ("lines", *_RECORD_FORMATS):
            raise NeuroCRFError(f"unknown --input-format {format!r}: choose lines, {', '.join(_RECORD_FORMATS)}")
        refused = {
            "--whole": self.whole and format != "lines",
            "--text-column": self.text_column is not None and format == "lines",
            "--delimiter": self.delimiter is not None and format not in ("csv", "tsv"),
            "--quotes": self.quotes is not None and format not in ("csv", "tsv"),
            "--encoding": self.encoding.lower() not in ("utf-8", "utf8") and format == "parquet",
        }
        for option, is_refused in refused.items():
            if is_refused:
                raise NeuroCRFError(f"{option} is not for {format}: leave it out, or give another --input-format")
        chosen = None if self.text_column is None else column(self.text_column)
        is_typed = file == STANDARD and sys.stdin.isatty()
        format = "whole" if self.whole else format
        is_given = self.input_format is not None
        return TextFile(
            file, format, self.encoding, chosen, self.delimiter, is_typed, batch_size, self.quotes, is_given
        )


@dataclass
class Output:
    """The options that say where the results go, and how many processes make them."""

    output: Annotated[
        Path | None,
        Option(help="Write to this new file: .jsonl, .json, .parquet, .csv, .tsv, .conll or .html; any .gz."),
    ] = None
    output_format: Annotated[
        OutputFormat | None,
        Option("--format", help="How to print the results: json by default, but text for lines on a terminal."),
    ] = None
    control: options.Control = None
    offsets: Annotated[str | None, Option(help=f"For Label Studio, what offsets count: {', '.join(UNITS)}.")] = None
    workers: Annotated[int, Option(help="How many processes tag at once, each with its own model.", min=1)] = 1
    batch_size: Annotated[
        int | None, Option(help="Passages in a batch. By default batches are sized by their tokens.", min=1)
    ] = None

    def checked_file(self, source: TextFile) -> Path | None:
        """Return the new file, or None for standard output. Raise if it cannot be made, or the workers cannot run."""
        if source.is_typed and self.workers > 1:
            raise NeuroCRFError("typed lines are answered one by one: leave --workers out")
        check_new_file(output := None if self.output == STANDARD else self.output)
        return output

    def writer(self, source: TextFile, output: Path | None, n_best: int | None = None) -> Writer:
        """Return the writer of the format that the options agree on. `output` is what `checked_file` returned."""
        format = _format_to_write(self.output_format, output, source)
        if (self.control or self.offsets) and format != OutputFormat.LABEL_STUDIO:
            raise NeuroCRFError("--control and --offsets are for --format label-studio")
        return _writer(format, output, source, n_best, TaskStyle.of(self.control, self.offsets))


TextsFile = Annotated[
    Path, Argument(help="JSON, JSON Lines, Parquet, CSV, TSV, or a text on each line; - is standard input.")
]


def tag(
    reading: Input,
    writing: Output,
    choices: options.DecodingOptions,
    rule_options: RuleOptions,
    text_options: options.TextOptions,
    model: options.ModelOrBundle,
    file: TextsFile = STANDARD,
    entities_column: Annotated[str, Option(help="The name of the field that is added to each record.")] = ENTITIES,
    n_best: options.NBest = None,
    device: options.Device = "cpu",
    revision: options.Revision = None,
) -> None:
    """Tag raw text. Each line or record comes back, in order, with its fields and its entities."""
    from hf_neurocrf.bulk.tagging import tag_file

    source, problems = reading.source(file, writing.batch_size), Problems(reading.on_error)
    output = writing.checked_file(source)
    writer = writing.writer(source, output, n_best)
    if entities_column != ENTITIES and not writer.adds_columns:
        raise NeuroCRFError("--entities-column is for JSON, Parquet, CSV and TSV output: leave it out")
    given = {"batch_size": writing.batch_size, "n_best": n_best, "rules": rule_options.rules()}
    settings = Settings(model, device, revision, given | choices.arguments() | asdict(text_options), entities_column)
    tag_file(settings, source, writer, output, writing.workers, problems)


def _format_to_write(chosen: OutputFormat | None, output: Path | None, source: TextFile) -> str:
    """Return the format that `--format` and the name of `--output` agree on."""
    asked = "jsonl" if chosen == OutputFormat.JSON else chosen
    if output is None:
        return asked or ("text" if sys.stdout.isatty() and source.format not in _RECORD_FORMATS else "jsonl")
    if chosen == OutputFormat.TEXT:
        raise NeuroCRFError("--format text is for a terminal: leave it out, or leave --output out")
    named = OutputFormat.HTML if is_page(output) else choose_format(output, None)
    if named == "json" and asked not in (OutputFormat.CONLL, OutputFormat.HTML):
        return OutputFormat.LABEL_STUDIO if asked == OutputFormat.LABEL_STUDIO else named
    if named in ("json", OutputFormat.HTML, *_RECORD_FORMATS):
        if asked not in (None, named):
            raise NeuroCRFError(f"--format {chosen} cannot be written to {output}: leave it out, or rename the file")
        return named
    if asked is None and not unzipped_name(output).endswith(".conll"):
        raise NeuroCRFError(
            f"the name of --output {output} gives no format: end it in .jsonl, .parquet, .csv or .tsv, or give --format"
        )
    return asked or "conll"


def _writer(format: str, output: Path | None, source: TextFile, n_best: int | None, style: TaskStyle) -> Writer:
    for_terminal = output is None and sys.stdout.isatty()
    spool_in = output.parent if output and source.format == "jsonl" else None  # any line may bring a new field
    match format:
        case "parquet":
            from hf_neurocrf.bulk.parquet import ParquetWriter  # needs pyarrow

            return ParquetWriter(spool_in)
        case "csv" | "tsv":
            return TableWriter(FORMAT_DELIMITERS[format], spool_in)
        case "conll":
            return ConllWriter(n_best or 1, for_terminal)
        case "html":
            return HtmlWriter(has_paths=n_best is not None)
        case "text":
            return _HighlightingWriter(has_paths=n_best is not None)
        case "label-studio":
            if n_best:
                raise NeuroCRFError("a task for Label Studio holds one tagging: leave --n-best out")
            return LabelStudioWriter(for_terminal, style)
    return (JsonListWriter if format == "json" else JsonLinesWriter)(for_terminal)


@dataclass
class _HighlightingWriter(Writer):
    """Each text with its entities marked, or a line for each of its paths, on standard output."""

    has_paths: bool
    adds_columns = False

    def encode(self, tagged: Tagged) -> list[tuple[str, Any]]:
        return list(zip(tagged.texts, tagged.found, strict=True))

    def write(self, pieces: Iterator[list[tuple[str, Any]]], file: Any) -> None:
        for piece in pieces:
            for text, found in piece:
                if not self.has_paths:
                    print_highlighted(text, found)
                    continue
                for path in found:
                    print(f"{path['score']:.4f}", end=" ")
                    print_highlighted(text, path["entities"])
            sys.stdout.flush()
