"""What all CSV and TSV files share: how their delimiter is named, and how a formula is escaped."""

import re

from hf_neurocrf.errors import NeuroCRFError

DELIMITER_HINT = re.compile(r"sep=(.)[ \r\n]*")  # Excel's way to name the delimiter, on the first line
# The start of a cell that a spreadsheet would run as a formula. A negative number is none. Apostrophes before a
# formula match too, so that a reader can undo the escaping.
FORMULA = re.compile(r"(?!-\d+([.,]\d+)?([eE][-+]?\d+)?\Z)'*[=+\-@\t\r]")


def named_delimiter(name: str) -> str:
    """Return the character that a user or a file's hint names as the delimiter."""
    if name in ("tab", "\\t"):
        return "\t"
    if len(name) != 1 or name in '"\r\n':
        raise NeuroCRFError(f"the delimiter must be one character, or tab; got {name!r}")
    return name


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell
