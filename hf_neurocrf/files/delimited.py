"""What all CSV and TSV files share: their delimiters, how rows are written, and how a formula is escaped."""

import csv
import io
import re
from collections.abc import Iterable

from hf_neurocrf.errors import NeuroCRFError

DELIMITERS = ",;\t|"  # those that a reader tries if none is named
FORMAT_DELIMITERS = {"csv": ",", "tsv": "\t"}  # those that are written
DELIMITER_HINT = re.compile(r"sep=(.)[ \r\n]*")  # Excel's way to name the delimiter, on the first line
# The start of a cell that a spreadsheet would run as a formula. A negative number is none. Apostrophes before a
# formula match too, so that a reader can undo the escaping.
_FORMULA = re.compile(r"(?!-\d+([.,]\d+)?([eE][-+]?\d+)?\Z)'*[=+\-@\t\r]")


def named_delimiter(name: str) -> str:
    """Return the character that a user or a file's hint names as the delimiter."""
    if name in ("tab", "\\t"):
        return "\t"
    if len(name) != 1 or name in '"\r\n':
        raise NeuroCRFError(f"the delimiter must be one character, or tab; got {name!r}")
    return name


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
