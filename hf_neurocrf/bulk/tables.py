"""Reading and writing CSV and TSV files that have a header, and a document in each row."""

import csv
import io
import logging
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, dropwhile, islice, tee, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from hf_neurocrf.bulk.chunks import Chunk, Record, Tagged, TextFile, Writer
from hf_neurocrf.bulk.layouts import common_layout
from hf_neurocrf.bulk.text_column import TEXT, check_distinct, find_text_column
from hf_neurocrf.corpus.roles import is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import Header, delimited_rows, escape_formula, find_header, unescape_formula
from hf_neurocrf.files.json_text import to_cell
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.files.streams import decoding_error, raw_lines
from hf_neurocrf.limits import MAX_CHARACTERS
from hf_neurocrf.messages import argument

logger = logging.getLogger(__name__)

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)

Line = tuple[int, str]
_Cells = list[str] | NeuroCRFError


@dataclass
class TableChunk(Chunk):
    """Rows of cells."""

    rows: list[_Cells]
    encoding: str
    columns_read: Sequence[bool] = ()  # for each of the header's cells; an empty column without a name is not read

    def parse(self) -> Iterator[Record | NeuroCRFError]:
        for row in self.rows:
            if isinstance(row, NeuroCRFError):
                yield row
                continue
            cells = [cell for cell, is_read in zip_longest(row, self.columns_read) if is_read or (cell or "").strip()]
            if len(cells) != len(self.names) or None in cells:
                yield NeuroCRFError(f"expected {len(self.names)} cells, as the header has, but found {len(row)}")
            else:
                record = dict(zip(self.names, map(unescape_formula, cells), strict=True))
                yield decoding_error("".join(row), self.encoding) or record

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
    groups = source.groups(rows, lambda item: sum(map(len, item[1])) if isinstance(item[1], list) else 0)
    first = next(groups)
    filled = {n for _, row in first if isinstance(row, list) for n, cell in enumerate(row) if cell.strip()}
    names = [unescape_formula(name.strip()) for name in names]
    names = [name or f"column{n + 1}" * (n > 0 and n in filled) for n, name in enumerate(names)]
    column = find_text_column(names, source.text_column, f"{prefix}{number}")
    read = [bool(name) or n in filled or name == column for n, name in enumerate(names)]
    check_distinct(names := list(compress(names, read)), f"{prefix}{number}")
    for group in chain([first], groups):
        yield TableChunk(prefix, [n for n, _ in group], names, column, [row for _, row in group], source.encoding, read)


def _rows(source: TextFile) -> Iterator[tuple[int, _Cells]]:
    """Yield each row that is not a blank line, with the number of its first line."""
    csv.field_size_limit(MAX_CHARACTERS)
    lines = raw_lines(source.path, "", source.encoding)
    lines, header = _from_header(lines, source)
    taken: list[tuple[int, str]] = []  # the lines of the row that is being read
    first = list(islice(lines, 1))
    delimiter, is_spaced = header.delimiter, any(f"{header.delimiter} " in line for _, line in first)

    def taking() -> Iterator[str]:
        for item in chain(first, lines):
            taken.append(item)
            yield item[1]

    quoting: Any = csv.QUOTE_NONE if source.quotes is False else csv.QUOTE_MINIMAL
    reader = csv.reader(taking(), delimiter=delimiter, quoting=quoting, skipinitialspace=is_spaced, strict=True)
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
        if not isinstance(row, list) or "".join(row).strip() or count == width == 1:  # a lone cell may be blank
            width = width or count
            yield taken[0][0], row
        taken.clear()


def _from_header(lines: Iterator[Line], source: TextFile) -> tuple[Iterator[Line], Header]:
    """Pass over any titles. A TSV file has tabs, unless only another delimiter gives it a column of texts."""
    chosen = source.text_column
    names = ((chosen,),) if isinstance(chosen, str) else TEXT_NAMES
    lines, *ahead = tee(lines, 3)
    givens = [source.delimiter or ("\t" if source.format == "tsv" else None), source.delimiter]
    headers = [
        find_header(own, given, lambda name: isinstance(chosen, int) or is_among(name, names))
        for own, given in zip(ahead, givens, strict=True)
    ]
    header = max(headers, key=lambda each: each.is_named)
    return dropwhile(lambda item: item[0] < header.number, lines), header


def _may_be_rows(lines: list[str], width: int) -> bool:
    """Tell whether each line could be a TSV row that quotes nothing. Only a writer that quotes doubles a quote."""
    return all(line.count("\t") == width - 1 and '""' not in line for line in lines)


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
