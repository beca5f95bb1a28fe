"""Tables and lists with a whole text on each row, which are read as records."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from hf_neurocrf.corpus.formats.cells import is_span_tag, without_needed_quotes
from hf_neurocrf.corpus.formats.inline import markup_style
from hf_neurocrf.corpus.formats.label_fields import TAGS, find_labels
from hf_neurocrf.corpus.roles import SPAN_NAMES, TAG_NAMES, WORD_NAMES, Request, is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import find_header, unescape_formula
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.files.streams import numbered_lines, reading
from hf_neurocrf.limits import MAX_CHARACTERS

logger = logging.getLogger(__name__)

Line = tuple[int, str]
Rows = Iterator[tuple[int, list[str]]]

_NAMES = re.compile(r"([^\W\d]\w+([,;\t]|$))+")  # a row of single words, which no row of a text with labels is
_BULLET = re.compile(r"\s*[-*] +(?!\w+: )")
_HEADING = re.compile(r"\s*(?:-|##) *(intent|synonym|regex|lookup):")  # in Rasa's files, only an intent has texts


def sentence_rows(head: Sequence[Line], lines: Iterator[Line], request: Request) -> Iterator[tuple[int, Any]] | None:
    """Return a numbered record for each row, or None unless the first lines, `head`, have labels for whole texts."""
    known = (TEXT_NAMES, WORD_NAMES, TAG_NAMES, SPAN_NAMES, (tuple(str(role.chosen) for role in request.roles),))
    marked = list(islice((index for index, (_, line) in enumerate(head) if _has_markup(line)), 2))
    top = head[: marked[0] + 1] if marked[1:] else head  # no header stands below the first of the texts with spans
    header = find_header(top, request.delimiter, lambda name: request.header or is_among(name, *known))
    body = [item for item in head if item[0] >= header.number and item[1].strip()]
    first, second = [*(line for _, line in body[:2]), "", ""][:2]
    is_named = request.format != "conll" and _NAMES.fullmatch(first) and ("\t" in first) == ("\t" in second)
    named = header.number if (header.is_named or is_named) and request.header is not False else None
    if not body or 2 * sum(is_span_tag(line.split()[-1]) and line.count(" ") < 2 for _, line in body) > len(body):
        return None
    delimiter = header.delimiter if named or request.delimiter else _delimiter(body, request)
    rows = list(_rows(body, delimiter, request))
    start = named or _under_titles(rows)
    sample = [record for _, record in _records((row for row in rows if row[0] >= start), named)]
    try:
        labels = sample and "word" not in sample[0] and find_labels(sample, request, "")
    except NeuroCRFError:  # a table of words is read otherwise, and has messages of its own
        labels = None
    # A table of words has rows of one width, of which a few may be like markup.
    if not labels or (labels.is_markup and len(body) > 20 and len({len(line.split()) for _, line in body[1:]}) < 3):
        return None
    if start > next(number for number, line in head if line.strip()):
        logger.info(f"{request.path}: skipping the titles above line {start}")
    # A cell's line ends must stay as they are, since offsets count them.
    whole = numbered_lines(request.path, request.encoding, newline="") if request.path.is_file() else chain(head, lines)
    every = _rows((item for item in whole if item[0] >= start), delimiter, request)
    is_list = all(_BULLET.match(line) for _, line in body) or any(_HEADING.match(line) for _, line in body)
    return _records(_bullets(every) if labels.is_markup and is_list else every, named, request)


def _delimiter(lines: Sequence[Line], request: Request) -> str:
    """Find what separates the cells under no header. Texts have commas too, so tags or ids must be beside them."""
    for delimiter in "\t;|,":
        rows = [cells for _, cells in _rows(lines, delimiter, request) if cells[1:]]
        is_sure = any(TAGS.match(cell) for row in rows for cell in row) or all(any(map(str.isdecimal, r)) for r in rows)
        if 2 * len(rows) > len(lines) and (delimiter == "\t" or is_sure or request.format == "csv"):
            return delimiter
    return "," if request.format == "csv" else "\t"


def _under_titles(rows: list[tuple[int, list[str]]]) -> int:
    """Return the line of the first row with several cells, if the rows above are fewer and have no spans, or else 0."""
    wide = [index for index, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1]
    if not wide or not wide[0] <= len(wide) == len(rows) - wide[0]:
        return 0
    return 0 if any(_has_markup(cell) for _, cells in rows[: wide[0]] for cell in cells) else rows[wide[0]][0]


def _has_markup(text: str) -> bool:
    return markup_style([text])[1] > 0


def _rows(lines: Iterable[Line], delimiter: str, request: Request) -> Rows:
    """Yield the cells of each row that is not blank. Between tabs, a quote may be a word, and no cell has two lines."""
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield f"{line}\n"

    csv.field_size_limit(MAX_CHARACTERS)
    tabbed = (_between_tabs(line.rstrip("\r\n")) for line in texts())
    with reading(request.path, csv.Error):
        for cells in tabbed if delimiter == "\t" else csv.reader(texts(), delimiter=delimiter, skipinitialspace=True):
            if "".join(cells).strip():
                yield numbers[0], cells
            numbers.clear()


def _between_tabs(line: str) -> list[str]:
    quotes_all = '"\t"' in line and line[0] == line[-1] == '"'
    return next(csv.reader([line], delimiter="\t")) if quotes_all else [*map(without_needed_quotes, line.split("\t"))]


def _bullets(rows: Rows) -> Rows:
    """Keep the items of a list in Markdown or YAML."""
    has_texts = True
    for number, (first, *others) in rows:
        if heading := _HEADING.match(first):
            has_texts = heading[1] == "intent"
        elif has_texts and (bullet := _BULLET.match(first)):
            yield number, [first[bullet.end() :], *others]


def _records(rows: Rows, header: int | None, request: Request | None = None) -> Iterator[tuple[int, dict[str, str]]]:
    """Name each row's cells by the row at the line `header`, which may be repeated, or else by their numbers."""
    names: list[str] = []
    for number, cells in rows:
        if number == header or [cell.strip(' "') for cell in cells] == names:
            names = [cell.strip(' "') for cell in cells]
        elif request and len(cells) < len(names):
            request.problems.bad_row(f"{request.path}:{number}: expected {len(names)} cells, but found {len(cells)}")
        else:
            pairs = enumerate(zip_longest(names, map(unescape_formula, cells), fillvalue=""), 1)
            yield number, {name or f"column{index}": cell for index, (name, cell) in pairs}
