"""What all CSV and TSV files share: their delimiters, how rows are written, and how a formula is escaped."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from hf_neurocrf.errors import NeuroCRFError

DELIMITERS = ",;\t|"  # those that a reader tries if none is named
TITLE_ROWS = 10  # a header is looked for among this many rows, since titles may stand above it
_QUOTED = re.compile(r'"[^"]*"')
FORMAT_DELIMITERS = {"csv": ",", "tsv": "\t"}  # those that are written
DELIMITER_HINT = re.compile(r"sep=(.)[ \r\n]*")  # Excel's way to name the delimiter, on the first line
# The start of a cell that a spreadsheet would run as a formula. A negative number is none. Apostrophes before a
# formula match too, so that a reader can undo the escaping.
_FORMULA = re.compile(r"(?!-\d+([.,]\d+)?([eE][-+]?\d+)?\Z)'*[=+\-@\t\r]")


def named_delimiter(name: str) -> str:
    """Return the character that a user or a file's hint names as the delimiter."""
    if name in ("tab", "\\t", "space"):
        return " " if name == "space" else "\t"
    if len(name) != 1 or name in '"\r\n':
        raise NeuroCRFError(f"the delimiter must be one character, or tab; got {name!r}")
    return name


class Header(NamedTuple):
    """Where a table starts, under any titles."""

    number: int
    delimiter: str
    is_named: bool  # whether that line has a known name


def find_header(lines: Iterable[tuple[int, str]], given: str | None, is_name: Callable[[str], object]) -> Header:
    """Find the first line with a known name in a cell, if all above it have fewer cells, or else take the first.

    The delimiter is the one that is `given`, or that a hint names, or that the line has most of outside quotes.
    """
    first, widest = None, 0
    for number, line in islice((item for item in lines if item[1].strip()), TITLE_ROWS):
        if not first and (hint := DELIMITER_HINT.fullmatch(line)):
            given = given or hint[1]
            continue
        delimiter = named_delimiter(given) if given else max(DELIMITERS, key=_QUOTED.sub("", line).count)
        cells = [name for cell in line.split(delimiter) if (name := cell.strip(' "\r\n'))]
        if widest < max(len(cells), 2) and any(len(cell) < 100 and is_name(cell) for cell in cells):
            return Header(number, delimiter, True)
        first, widest = first or Header(number, delimiter, False), max(widest, len(cells))
    return first or Header(1, ",", False)


def delimited_rows(rows: Iterable[Iterable[str]], delimiter: str, ending: str = "\r\n") -> bytes:
    """Return rows in UTF-8, quoted where needed. A cell with a lone CR is quoted only if `ending` has a CR."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return text.getvalue().encode()


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Take off the apostrophe that `escape_formula` put before a cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
