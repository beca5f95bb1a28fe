"""Tables with a word a row: CoNLL columns, CSV and TSV."""

import logging
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from hf_neurocrf.corpus.formats.cells import SAMPLE, Row, is_span_tag
from hf_neurocrf.corpus.formats.conllu import opened_document, sentence_ids
from hf_neurocrf.corpus.formats.table_structure import (
    TableStructure,
    commonest_width,
    find_header,
    find_structure,
    is_count,
)
from hf_neurocrf.corpus.roles import RawSentence, Request, empty_tag_advice
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import unescape_formula
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.messages import argument, printable

logger = logging.getLogger(__name__)

DOCSTART = "-DOCSTART-"

_LONG_SENTENCE = 200  # words; a file that is one sentence this long has probably lost its sentence breaks


def read_table(rows: Iterator[Row], request: Request, prefix: str, header: Row | None = None) -> Iterator[RawSentence]:
    """Group a table's rows into sentences.

    Args:
        rows: the rows, blank ones and comments included.
        request: what to read.
        prefix: what a message puts before a row's number.
        header: the column names, for a source such as JSON that keeps them apart from its rows.
    """
    sample = list(islice(rows, SAMPLE))
    while sample and not any(map(_is_data, sample)):  # nothing to learn from yet
        sample = list(islice(rows, SAMPLE))
    data = list(filter(_is_data, sample))
    if data and header is None and (header := find_header(data, request)):
        for row in data[: data.index(header)]:
            logger.info(f"{prefix}{row.number}: skipping a title above the header: {printable(row.text):.60}")
        sample, data = ([row for row in part if row.number > header.number] for part in (sample, data))
        if data and all(row.width == header.width + 1 and is_count(row.cells[0]) for row in data):
            header = header._replace(cells=["", *header.cells])  # R gives its column of row numbers no name
    if not data:
        return
    if header is None:
        width = commonest_width(data)
        sample = [_evened(row, width, request, prefix) for row in sample]
        data, rows = list(filter(_is_data, sample)), (_evened(row, width, request, prefix) for row in rows)
    without_repeated_headers = [row for row in data if not header or row.cells != header.cells]
    structure = find_structure(header, without_repeated_headers or data, request, prefix)
    sizes = []
    for block, notes in _blocks(chain(sample, rows), structure, request, prefix):
        yield _group(block, notes, structure, request, prefix)
        sizes.append(len(block))
    if len(sizes) == 1 and sizes[0] >= _LONG_SENTENCE:
        logger.warning(
            f"{request.path} is one sentence of {sizes[0]:,} words: "
            f"if a column has ids, give {argument('Columns(sentence=...)')}"
        )


def _evened(row: Row, width: int, request: Request, prefix: str) -> Row:
    """Give a row of tabs the usual width, if the tags' column was chosen by number and holds a span tag in it."""
    if row.width == width or row.is_comment or "\t" not in row.text:
        return row
    tag = request.roles[1].chosen
    if not (isinstance(tag, int) and 0 < tag <= min(width, row.width) and is_span_tag(row.cells[tag - 1])):
        return row
    if any(isinstance(role.chosen, int) and not 0 < role.chosen <= tag for role in request.roles):
        return row
    request.problems.add("rows with more or fewer cells after the tag than most have", f"{prefix}{row.number}")
    return row._replace(cells=[*row.cells[: row.width], *["_"] * width][:width])


def _is_data(row: Row) -> bool:
    return bool(row.cells) and not _is_docstart(row) and not row.is_comment


def _is_docstart(row: Row) -> bool:
    return DOCSTART in row.cells or (DOCSTART in row.text and row.text.split()[0] == DOCSTART)


def _blocks(
    rows: Iterator[Row], structure: TableStructure, request: Request, prefix: str
) -> Iterator[tuple[list[Row], dict[str, Any]]]:
    """Yield each sentence's rows and its notes.

    A sentence ends at a document marker, a repeated header, a change of id, or a word number that starts again. It
    also ends at a blank row, unless the table has a column of sentence ids.
    """
    block: list[Row] = []
    notes: dict[str, Any] = {}
    ids, seen = [""] * len(structure.ids), set()
    for row in rows:
        if row.is_comment:
            notes.setdefault("comments", []).append(row.text.rstrip())
            continue
        if not row.cells and structure.sentence_id is not None:
            continue
        is_docstart = _is_docstart(row)
        is_break = is_docstart or not row.cells or bool(structure.header and row.cells == structure.header.cells)
        ends = is_break
        if not is_break:
            if fault := _fault(row, structure, request):
                request.problems.bad_row(f"{prefix}{row.number}: {fault}")
                continue
            if structure.ids:
                previous_ids = ids
                # An empty cell keeps the id above it: some tables give an id only on a sentence's first row.
                ids = [row.cells[index] or kept for index, kept in zip(structure.ids, previous_ids, strict=True)]
                ends = ids != previous_ids
                if ends and tuple(ids) in seen:
                    kind = "sentences whose id comes back, each read by itself (to join them, sort the rows by id)"
                    request.problems.add(kind, f"{prefix}{row.number}")
                seen.add(tuple(ids))
            if structure.counters and block:
                ends |= any(_restarts(block[-1].cells[index], row.cells[index]) for index in structure.counters)
        if ends and block:
            yield block, notes
            block, notes = [], {}
        if is_docstart:
            notes["docstart"] = True
        if not is_break:
            if not block and structure.sentence_id is not None:
                notes["sentence_id"] = ids[0]
            block.append(row)
        if len(block) > MAX_WORDS:
            raise NeuroCRFError(
                f"{prefix}{row.number}: a sentence of over {MAX_WORDS:,} words; end each with a blank row, "
                f"or name their ids with {argument('Columns(sentence=...)')}"
            )
    if block:
        yield block, notes


def _restarts(before: str, count: str) -> bool:
    """Return whether a word number fails to rise from one row to the next."""
    return is_count(before) and is_count(count) and int(count) <= int(before)


def _fault(row: Row, structure: TableStructure, request: Request) -> str | None:
    """Say what is wrong with a row that has too few cells, too many that are filled, or an empty one that is wanted."""
    if len(row.cells) < structure.width or (len(row.cells) > structure.width and row.width > structure.width):
        hint = ""
        if row.text.startswith("#"):
            hint = f"; if it is a comment, say what those start with, with {argument('comments=...')}"
        elif "\t" in row.text and not structure.header and any(map(is_span_tag, row.cells[1 : structure.width])):
            hint = f"; if rows differ only after the tag, give its number with {argument('Columns(tag=...)')}"
        elif row.width > structure.width:
            hint = "; quote a word that holds the delimiter"
        elif row.text.count('"') % 2:
            hint = "; a cell cannot hold a line break"
        model = "the header" if structure.header else "most rows"
        return f"expected {structure.width} columns, as in {model}, but found {row.width}{hint}"
    for role in request.roles:
        if not row.cells[index := structure.columns[role.name]] and not (role.holds_tags and request.unknown_tag == ""):
            return f"column {index + 1} is empty" + (f"; {empty_tag_advice()}" if role.holds_tags else "")
    return None


def _group(
    block: list[Row], notes: dict[str, Any], structure: TableStructure, request: Request, prefix: str
) -> RawSentence:
    """Turn one sentence's rows into columns."""
    columns = {name: [row.cells[index] for row in block] for name, index in structure.columns.items()}
    document = opened_document(notes.get("comments", ()))
    if notes.pop("docstart", False):
        document = document or ""
    if structure.document is not None:
        document = block[0].cells[structure.document] or document
    if structure.header and structure.header.cells[0].startswith("'"):  # the writer escaped formulas
        columns = {name: list(map(unescape_formula, values)) for name, values in columns.items()}
        notes = {name: unescape_formula(note) if isinstance(note, str) else note for name, note in notes.items()}
        document = document and unescape_formula(document)
    ids = {name: note for name, note in notes.items() if name == "sentence_id"} | sentence_ids(notes)
    return RawSentence(
        columns, prefix, [row.number for row in block], notes if request.keep_all else ids, document=document
    )
