"""Splitting a table's lines into cells, and finding its delimiter."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, starmap
from typing import NamedTuple

from hf_neurocrf.corpus.roles import TAG_NAMES, WORD_NAMES, Request, is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import DELIMITER_HINT, DELIMITERS, named_delimiter
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.spans import OUTSIDE, parse_tag

SAMPLE = 2000  # how many lines are examined to work out a file's layout
BLANKS = "\t"  # this delimiter splits a line at its tabs if it has any, and otherwise at its spaces
# CoNLL-U's forms of comment, which are comments even where they have as many cells as a row.
COMMENT = re.compile(r"# ?([A-Za-z_][\w.:\[\] -]* =( .*)?|newdoc|newpar)")

_HASHES = re.compile(r"#+[ \t]+\S")
_LABEL_STUDIO_ROW = re.compile(r"(\S+) (-X-) (_) ([BI]-\S.*?) *")  # whose type may hold spaces
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')


class Row(NamedTuple):
    """One line of a table."""

    number: int
    cells: list[str]  # empty if the row is blank
    text: str
    is_comment: bool = False

    @property
    def width(self) -> int:
        """The number of cells, not counting the empty ones that a spreadsheet leaves at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip(" "):
            width -= 1
        return width


def split_lines(lines: Iterator[tuple[int, str]], request: Request) -> Iterator[Row]:
    """Split numbered lines into rows. The first lines decide the delimiter, if none is given, and the quoting."""
    sample = list(islice(lines, SAMPLE))
    delimiter = request.delimiter
    if sample and (hint := DELIMITER_HINT.fullmatch(sample[0][1])):
        delimiter = delimiter or hint[1]
        del sample[0]
    if delimiter in ("space", " "):
        delimiter = BLANKS
    delimiter = named_delimiter(delimiter) if delimiter else _find_delimiter(sample, request)
    first_line = next((line for _, line in sample if line.strip()), "")
    names = split_line(first_line, BLANKS, may_quote=False)
    has_header = any(is_among(name, WORD_NAMES) for name in names) and any(is_among(name, TAG_NAMES) for name in names)
    may_quote = request.format != "conll" or has_header
    quotes_all = has_header and all(f'"{name}"' in first_line for name in names)

    def as_row(number: int, line: str) -> Row:
        cells = split_line(line, delimiter, may_quote, quotes_all)
        if " -X- _ " in line and (match := _LABEL_STUDIO_ROW.fullmatch(line)):
            cells = list(match.groups())
        return Row(number, cells if "".join(cells).strip() else [], line)

    marks = ("#", request.comments or "#")
    others = [row for row in starmap(as_row, sample) if row.cells and not row.text.startswith(marks)]
    usual = _usual_row(others, delimiter)
    for row in starmap(as_row, chain(sample, lines)):
        yield row._replace(is_comment=True) if _is_comment(row, usual, request) else row


class _UsualRow(NamedTuple):
    """What the first rows that cannot be comments have in common."""

    separator: str
    width: int
    last_cells: set[str]
    is_numbered: bool  # whether each starts with a number
    has_span_tags: bool  # whether each ends with a span tag


def _usual_row(rows: list[Row], delimiter: str) -> _UsualRow:
    separator = delimiter if delimiter != BLANKS or 2 * sum("\t" in row.text for row in rows) > len(rows) else " "
    widths = Counter(row.width for row in rows)
    width = max(widths, key=widths.__getitem__, default=0)
    rows = [row for row in rows if row.width == width]
    last_cells = {row.cells[width - 1] for row in rows}
    is_numbered = width > 2 and len(rows) > 1 and all(row.cells[0].isdecimal() for row in rows)
    has_span_tags = all(map(is_span_tag, last_cells)) and any(map(has_prefix_and_type, last_cells))
    return _UsualRow(separator, width, last_cells, is_numbered, has_span_tags)


def _is_comment(row: Row, usual: _UsualRow, request: Request) -> bool:
    """Tell whether a line starts as the user says that comments do, or else with hashes and is no word's row."""
    if not row.cells or not row.text.startswith(request.comments or "#") or request.comments == "":
        return False
    place, last = f"{request.path}:{row.number}", row.cells[row.width - 1]
    if request.comments:
        if row.width == usual.width and last in usual.last_cells:
            request.problems.add(f"lines like a word's row, left out because of {argument('comments')}", place)
        return True
    if COMMENT.fullmatch(row.text.rstrip()) and usual.separator not in row.text.replace(" ", ""):
        return True
    if not _HASHES.match(row.text):
        return False
    if (is_span_tag(last) and (" " not in last or row.cells[0] == "#")) or last == request.unknown_tag:
        return False
    goes_on = usual.separator != " " and " " in row.text.partition(usual.separator)[0].strip()
    if row.width != usual.width or goes_on or usual.is_numbered or usual.has_span_tags:
        return True
    if (
        usual.separator == " "
        and last.strip("#")
        and last not in usual.last_cells
        and not any(map(is_span_tag, row.cells))
    ):
        advice = f"if they are comments, give {argument('comments=...')}"
        request.problems.add(f"lines read as the word # with a tag of its own ({advice})", place)
    return False


def is_span_tag(cell: str) -> bool:
    """Return whether a cell is O, or a tag such as B-PER."""
    return cell == OUTSIDE or has_prefix_and_type(cell)


def has_prefix_and_type(cell: str) -> bool:
    tag = parse_tag(cell)
    return bool(tag.prefix and tag.type)


def split_line(line: str, delimiter: str, may_quote: bool, quotes_all: bool = False) -> list[str]:
    """Split a line into cells. Each loses the spaces around it, unless it is all spaces. Malformed quoting is text.

    Args:
        line: the line, without its ending.
        delimiter: one character, or `BLANKS`. The other two arguments apply only to `BLANKS`.
        may_quote: whether a spreadsheet may have written the file, and quoted the cells that need it.
        quotes_all: whether the file is known to quote every cell.
    """
    if delimiter != BLANKS:
        line = line.rstrip(" \t")
        unquoted = _unquoted(line, delimiter) if '"' in line else None
        return [cell.strip(" ") or cell for cell in unquoted or line.split(delimiter)]
    # A tab at the end of a line is no delimiter if spaces separate the line's cells.
    has_tabs = "\t" in line and ("\t" in line.rstrip(" \t") or " " not in line.strip(" \t"))
    if has_tabs:
        cells = [cell.strip(" ") or cell for cell in line.rstrip(" ").split("\t")]
    else:
        cells = list(filter(None, line.rstrip("\t ").split(" ")))
    if '"' not in line:
        return cells
    # CoNLL files quote nothing, so `"Hi"` may be a word. But a quoted tag shows that the writer quoted every cell
    # except numbers. The tag is taken to be the last cell, other than the first, that is not a number.
    tag = next((cell for cell in reversed(cells[1:]) if not cell.isdecimal()), "")
    if quotes_all or _QUOTED.fullmatch(tag):
        return _unquoted(line.strip(" "), "\t" if has_tabs else " ") or cells
    return list(map(without_needed_quotes, cells)) if may_quote and has_tabs else cells


def _unquoted(line: str, delimiter: str) -> list[str] | None:
    """Split a line by CSV's quoting rules, or return None if it breaks them."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def without_needed_quotes(cell: str) -> str:
    """Unquote a cell if it holds a quote or a comma, which is when a spreadsheet quotes one in a TSV file."""
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match and ('"' in match[1] or "," in match[1]) else cell


def _find_delimiter(sample: list[tuple[int, str]], request: Request) -> str:
    """Find the delimiter that splits the most lines into the same number of cells, two or more.

    A tie goes to blanks, unless the file is CSV. Any other tie is an error.
    """
    lines = [(number, line) for number, line in sample if line.strip() and not COMMENT.fullmatch(line)]
    lines = [(number, line) for number, line in lines if not line.startswith(request.comments or "# ")] or lines

    def fit(delimiter: str) -> int:
        widths = Counter(Row(number, split_line(line, delimiter, may_quote=True), line).width for number, line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    fits = {delimiter: fit(delimiter) for delimiter in DELIMITERS}
    best = [delimiter for delimiter, count in fits.items() if count == max(fits.values())]
    if BLANKS in best and request.format != "csv":
        return BLANKS
    if not any(fits.values()):
        return ","
    if not any("\t" in line for _, line in lines):  # then blanks are only the spaces inside cells
        best = [delimiter for delimiter in best if delimiter != BLANKS] or best
    if len(best) > 1:
        first_number, _ = lines[0]
        raise NeuroCRFError(
            f"{request.path}:{first_number}: either {best[0]!r} or {best[1]!r} could separate the columns: "
            f"say which with {argument('delimiter=...')}"
        )
    return best[0]
