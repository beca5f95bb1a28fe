"""Reading and writing CSV and TSV files that have a header, and a document in each row."""

import csv
import io
import logging
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from hf_neurocrf.bulk.chunks import Chunk, Record, Tagged, TextFile, Writer
from hf_neurocrf.bulk.layouts import common_layout
from hf_neurocrf.bulk.text_column import TEXT, check_distinct, find_text_column
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import DELIMITER_HINT, DELIMITERS, delimited_rows, escape_formula, named_delimiter
from hf_neurocrf.files.json_text import to_cell
from hf_neurocrf.files.streams import decoding_error, raw_lines
from hf_neurocrf.limits import MAX_CHARACTERS
from hf_neurocrf.messages import argument

logger = logging.getLogger(__name__)

_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)

_Cells = list[str] | NeuroCRFError


@dataclass
class TableChunk(Chunk):
    """Rows of cells."""

    rows: list[_Cells]
    encoding: str

    def parse(self) -> Iterator[Record | NeuroCRFError]:
        for row in self.rows:
            if isinstance(row, NeuroCRFError):
                yield row
            elif len(row) != len(self.names):
                yield NeuroCRFError(f"expected {len(self.names)} cells, as the header has, but found {len(row)}")
            else:
                yield decoding_error("".join(row), self.encoding) or dict(zip(self.names, row, strict=True))

    def is_number(self, text: str) -> bool:
        return bool(_NUMBER.fullmatch(text.strip()))


def read_csv(source: TextFile) -> Iterator[Chunk]:
    """Read the rows under a header. Each is numbered by the line that it starts on."""
    prefix, rows = f"{source.path}:", _rows(source)
    number, names = next(rows, (1, None))
    if names is None:
        yield TableChunk(prefix, [], [], TEXT, [], source.encoding)
        return
    if error := names if isinstance(names, NeuroCRFError) else decoding_error("".join(names), source.encoding):
        raise NeuroCRFError(f"{prefix}{number}: {error}")
    assert isinstance(names, list)
    check_distinct(names, f"{prefix}{number}")
    column = find_text_column(names, source.text_column, f"{prefix}{number}")
    for group in source.groups(rows, lambda item: sum(map(len, item[1])) if isinstance(item[1], list) else 0):
        yield TableChunk(prefix, [n for n, _ in group], names, column, [row for _, row in group], source.encoding)


def _rows(source: TextFile) -> Iterator[tuple[int, _Cells]]:
    """Yield each row that is not a blank line, with the number of its first line."""
    csv.field_size_limit(MAX_CHARACTERS)
    lines = raw_lines(source.path, "", source.encoding)
    header = next((item for item in lines if not item[1].isspace()), None)
    if header is None:
        return
    hint = DELIMITER_HINT.fullmatch(header[1])
    delimiter = _delimiter(source, hint[1] if hint else None, header[1])
    taken: list[tuple[int, str]] = []  # the lines of the row that is being read

    def taking() -> Iterator[str]:
        for item in lines if hint else chain([header], lines):
            taken.append(item)
            yield item[1]

    quoting: Any = csv.QUOTE_NONE if source.quotes is False else csv.QUOTE_MINIMAL
    reader = csv.reader(taking(), delimiter=delimiter, quoting=quoting, strict=True)
    may_be_unquoted, width = delimiter == "\t" and source.quotes is None, 0  # many TSV files quote nothing
    while True:
        row: _Cells
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if len(taken) > 1:  # it may have swallowed good rows, so it is never passed over
                raise NeuroCRFError(
                    f"{source.path}:{taken[0][0]}: a quoted cell is not closed properly by line {taken[-1][0]}: "
                    f"{error}. If the file's quotes are only text, give {argument('quotes=False')}"
                ) from error
            cells = taken[0][1].rstrip("\r\n").split(delimiter)
            row = cells if may_be_unquoted else NeuroCRFError(f"a quoted cell is not closed properly: {error}")
        if may_be_unquoted and len(taken) > 1 and _may_be_rows([line for _, line in taken], width):
            raise NeuroCRFError(
                f"{source.path}:{taken[0][0]}: the lines up to {taken[-1][0]} may be one quoted cell, or a row each: "
                f"say which with {argument('quotes')} or {argument('quotes=False')}"
            )
        count = len(row) if isinstance(row, list) else 0
        if not taken[0][1].isspace() or 0 < count == width:  # a row's cells may all be blank
            width = width or count
            yield taken[0][0], row
        taken.clear()


def _may_be_rows(lines: list[str], width: int) -> bool:
    """Tell whether each line could be a TSV row that quotes nothing. Only a writer that quotes doubles a quote."""
    return all(line.count("\t") == width - 1 and '""' not in line for line in lines)


def _delimiter(source: TextFile, hint: str | None, header: str) -> str:
    if name := source.delimiter or hint:
        return named_delimiter(name)
    return "\t" if source.format == "tsv" else max(DELIMITERS, key=_QUOTED.sub("", header).count)


class _EncodedRows(NamedTuple):
    own: list[str]  # the names of the records' columns
    added: list[str]
    rows: bytes
    escaped: int  # how many cells were given an apostrophe


@dataclass
class TableWriter(Writer):
    """A row for each record. Lists and objects, such as the entities, are JSON text."""

    delimiter: str
    spool_in: Path | None

    def encode(self, tagged: Tagged) -> _EncodedRows:
        own = tagged.chunk.columns(tagged.kept)
        rows, escaped = [], 0
        for values in zip(*own.values(), *tagged.added.values(), strict=True):
            cells = list(map(to_cell, values))
            rows.append(list(map(escape_formula, cells)))
            escaped += sum(map(operator.ne, cells, rows[-1]))
        return _EncodedRows(list(own), list(tagged.added), delimited_rows(rows, self.delimiter), escaped)

    def write(self, pieces: Iterator[_EncodedRows], file: Any) -> None:
        escaped = 0
        with common_layout(pieces, _widened, self.spool_in) as ((own, added), pieces):
            file.write(delimited_rows([map(escape_formula, own + added)], self.delimiter))
            for piece in pieces:
                file.write(piece.rows if piece.own == own else self._rearranged(piece, own + added))
                escaped += piece.escaped
        if escaped:
            logger.warning(
                f"cells given a first apostrophe, so that a spreadsheet does not run them: {escaped:,}. "
                "Offsets do not count it"
            )

    def _rearranged(self, piece: _EncodedRows, names: list[str]) -> bytes:
        csv.field_size_limit(max(MAX_CHARACTERS, len(piece.rows)))
        text = io.StringIO(piece.rows.decode(), newline="")
        records = csv.DictReader(text, piece.own + piece.added, delimiter=self.delimiter)
        return delimited_rows(([record.get(name, "") for name in names] for record in records), self.delimiter)


def _widened(layout: tuple[list[str], list[str]] | None, piece: _EncodedRows) -> tuple[list[str], list[str]]:
    return list(dict.fromkeys((layout[0] if layout else []) + piece.own)), piece.added
