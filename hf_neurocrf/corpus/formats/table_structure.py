"""Working out a table's structure from its first rows: the header, the columns, and what ends a sentence."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hf_neurocrf.corpus.formats.cells import Row, has_prefix_and_type, is_span_tag
from hf_neurocrf.corpus.given_spans import parts_of_span
from hf_neurocrf.corpus.roles import (
    GOLD_NAMES,
    PREDICTED_NAMES,
    SENTENCE_NAMES,
    WORD_NAMES,
    Request,
    Role,
    find_columns,
    is_among,
    named_column,
    names_documents,
    other_columns,
    plain_name,
)
from hf_neurocrf.corpus.tag_columns import layered_columns
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import TITLE_ROWS
from hf_neurocrf.limits import MAX_LABELS
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.spans import OUTSIDE, parse_tag

logger = logging.getLogger(__name__)

_FEW_ROWS = 4  # with no more than this many, a pattern must hold in the first row too
_MANY_ROWS = 20  # a pattern that holds over this many rows is taken to be no accident
_OTHER_NAMES = (("pos", "upos", "xpos", "chunk", "lemma", "text", "id"),)
_NO_TAG = re.compile(r"[a-z]{2}[.!?]$|</\w+>|[\]}]{2}$")
_WORD_NUMBER = re.compile(r"\d+([-.]\d+)?")
_NUMBERING_NAME = re.compile(r"|.*(id|idx|index|no|num|number)|unnamed\d*")  # also matches no name at all


class TableStructure(NamedTuple):
    """What a table's first rows say about how to read it. Columns are given by index, from 0."""

    header: Row | None
    width: int
    columns: dict[str, int]  # the column of each role, and each other column that is kept
    sentence_id: int | None  # the column of sentence ids; if there is one, blank rows end no sentence
    ids: list[int]  # columns in which a change of value ends a sentence; `sentence_id` is the first
    counters: list[int]  # columns that number a sentence's words, and end it when they start again
    document: int | None  # the one of `ids` that names documents


def find_header(rows: Sequence[Row], request: Request) -> Row | None:
    """Find the row that names the columns, or return None if there is none.

    It is the row with the most kinds of known column name, provided that neither it nor a row above looks like data.
    """
    if request.header is False:
        return None
    width = commonest_width(rows)
    first_full = next(row for row in rows if row.width == width)
    choices = [request.sentence_column, *(role.chosen for role in request.roles)]
    chosen_names = (tuple(choice for choice in choices if isinstance(choice, str)),)
    kinds_of_name = [chosen_names, WORD_NAMES, GOLD_NAMES, PREDICTED_NAMES, SENTENCE_NAMES, _OTHER_NAMES]
    has_span_tags = any(has_prefix_and_type(cell) for row in rows for cell in row.cells)

    def strength(row: Row) -> int:
        """Score a row as a header. 0 means that it cannot be one."""
        cells = [cell for cell in row.cells if cell]
        kinds_named = sum(any(is_among(cell, kind) for cell in cells) for kind in kinds_of_name)
        names_a_choice = any(is_among(cell, chosen_names) for cell in cells)
        names_the_words = is_among(cells[0], WORD_NAMES) and has_span_tags and not any(map(is_span_tag, cells))
        names_an_end = row is first_full and (is_among(cells[-1], GOLD_NAMES) or names_the_words)
        names_enough = kinds_named > 1 or names_a_choice or names_an_end
        # A row's last cell is where its tag would be. Tags recur further down, and names and titles do not.
        last_cells_below = {
            other.cells[other.width - 1] for other in rows if other.number > row.number and other.cells != row.cells
        }
        last_cells_above = [
            other.cells[width - 1] for other in rows if other.number < row.number and other.width == width
        ]
        is_data = cells[-1] in last_cells_below
        follows_data = any(cell in last_cells_below or is_span_tag(cell) for cell in last_cells_above)
        if not names_enough or row.width < 2 or is_data or follows_data:
            return 0
        return kinds_named + 1 if row.width >= width else kinds_named

    best = max(rows[:TITLE_ROWS], key=strength)
    if strength(best):
        return best
    return first_full if request.header else None


def find_structure(header: Row | None, rows: Sequence[Row], request: Request, prefix: str) -> TableStructure:
    """Work out what each column holds, from the header, if there is one, and the first `rows` of data."""
    width = header.width if header else commonest_width(rows)
    place = f"{prefix}{(header or rows[0]).number}"
    if width < 2:
        marks = set.intersection(*(set(re.findall(r"[^\w\s]", row.text.strip()[1:-1])) for row in rows))
        advice = f": if it is {min(marks)!r}, give that as {argument('delimiter=...')}" if marks else ""
        raise NeuroCRFError(f"{place}: expected a word and a tag with a separator, but found one column{advice}")
    names = [name.strip() for name in header.cells[:width]] if header else [""] * width
    count, rows = len(rows), [row for row in rows if len(row.cells) >= width and row.width <= width]
    table = [[row.cells[index] for row in rows] for index in range(width)]
    named = {role.name: named_column(role, names, place) for role in request.roles}
    taken = list(named.values())
    id_role = Role("sentence id", "Columns(sentence=...)", request.sentence_column, SENTENCE_NAMES)
    sentence_id = _sentence_id_column(id_role, names, taken, place)
    needs_word = "word" in named and named["word"] is None
    kinds = _numbering(table, names, sentence_id, taken, place, needs_word)
    free = [index for index in range(width) if index not in kinds and index != sentence_id]
    roles = list(request.roles)
    ids = [index for index, kind in kinds.items() if kind == "id"]
    if sentence_id is not None:
        roles.append(id_role._replace(chosen=sentence_id + 1))  # so that no other role can share its column
        ids.insert(0, sentence_id)
    indices = find_columns(roles, names, place, free)
    columns = dict(zip((role.name for role in request.roles), indices, strict=False))
    of_spans = [index for index in free if index not in indices and all(map(is_span_tag, table[index]))]
    if "tag" in columns and rows:
        first_place = f"{prefix}{rows[0].number}"
        if not request.scheme and not any(map(has_prefix_and_type, table[columns["tag"]])):
            if {"start", "end"} <= parts_of_span(tuple((header or rows[0]).cells)).keys():
                raise NeuroCRFError(
                    f"{place}: a span on each row is a format that we do not read: save texts with spans"
                )
            _refuse_prose(table[columns["word"]], table[columns["tag"]], count, width, first_place)
        if named["tag"] is None:
            layers, _ = layered_columns({index: table[index] for index in (columns["tag"], *of_spans)})
            _check_rival_columns(table, columns | {f"layer {index}": index for index in layers}, request, first_place)
        if header is None and request.header is None:
            _check_first_tag(table[columns["tag"]], request, first_place)
    document = next((index for index in ids if names_documents(names[index])), None)
    if request.keep_all:
        needless = [index for index, kind in kinds.items() if kind == "empty" or index == document]
        columns |= other_columns(request.roles, names, [*indices, *needless])
    elif request.seeks_layers:
        columns |= other_columns(request.roles, names, [index for index in range(width) if index not in of_spans])
    counters = [index for index, kind in kinds.items() if kind == "counter"]
    return TableStructure(header, width, columns, sentence_id, ids, counters, document)


def commonest_width(rows: Sequence[Row]) -> int:
    [(width, _)] = Counter(row.width for row in rows).most_common(1)
    return width


def _sentence_id_column(role: Role, names: list[str], taken: list[int | None], place: str) -> int | None:
    """Return the chosen column of sentence ids, or else one with a usual name that no other role has `taken`."""
    if role.chosen:
        return find_columns([role], names, place)[0]
    index = named_column(role, names, place)
    return None if index in taken else index


def _numbering(
    table: list[list[str]],
    names: list[str],
    sentence_id: int | None,
    taken: list[int | None],
    place: str,
    needs_word: bool,
) -> dict[int, str]:
    """Classify the columns before the words that number sentences ("id") or words ("counter"), or are "empty".

    `table` holds each column's values. `needs_word` says that the words will be taken from the first other column.
    """
    kinds = {}
    for index, values in enumerate(table[:-2]):  # two columns must remain, for the words and the tags
        if index in taken:
            break
        if index == sentence_id:
            continue
        if names_documents(names[index]):
            kinds[index] = "id"
        elif _NUMBERING_NAME.fullmatch(plain_name(names[index])) and (kind := _kind(values)):
            kinds[index] = kind
        elif needs_word:
            _refuse_ids(values, f"{place}: column {index + 1}")
            break
    return kinds


def _refuse_ids(values: list[str], column: str) -> None:
    """Raise if the column that would be taken for the words holds only numbers, or many values with digits."""
    body = values[1:] if len(values) > _FEW_ROWS else values  # the first may be a name that we do not know
    are_numbers = len(body) > 1 and all(map(_WORD_NUMBER.fullmatch, body))
    if are_numbers and "1" in values and any("-" in value for value in values):
        raise NeuroCRFError(
            f"{column} numbers words and ranges of them, as CoNLL-U Plus does: "
            "name the columns in a first line, such as '# global.columns = ID FORM NER'"
        )
    if are_numbers or (len(values) >= _MANY_ROWS and all(re.search(r"\d", value) for value in body)):
        raise NeuroCRFError(f"{column} seems to hold ids, not words: give {argument('Columns(word=...)')}")


def _kind(values: list[str]) -> str | None:
    """Classify a column by its values, as "empty", "counter" or "id". Return None if it is none of them."""
    filled = [value for value in values if value]
    if not filled:
        return "empty"
    if all(map(is_count, values)):
        steps = [(int(a), int(b)) for a, b in pairwise(values)]
        rises_by_one = any(b == a + 1 for a, b in steps) and all(b in (a + 1, 0, 1) for a, b in steps)
        # Sentence ids rise by one too, but they repeat and never fall.
        if rises_by_one and (any(b < a for a, b in steps) or all(a != b for a, b in steps)):
            return "counter"
    repeats = len(values) - len(filled) + sum(a == b for a, b in pairwise(filled))  # an empty cell repeats an id
    has_digits = all(re.search(r"\d", value) for value in filled)
    mostly_repeats = len(values) >= _MANY_ROWS and 2 * repeats > len(values)
    return "id" if (repeats and has_digits) or mostly_repeats else None


def is_count(cell: str) -> bool:
    """Return whether a cell is a whole number, short enough to fit in 64 bits."""
    return cell.isdecimal() and len(cell) < 19


def _refuse_prose(words: list[str], tags: list[str], count: int, width: int, place: str) -> None:
    """Raise if a table with no span tags seems to be no table of words. It has `count` rows, the uneven ones too."""
    texts = [any(cell.strip().count(" ") > 1 for cell in pair) for pair in zip(words[1:], tags[1:], strict=True)]
    signs = {
        "its rows differ in width": 2 * len(tags) <= count > 2,
        "its rows hold whole texts": (any(texts) and 2 * sum(texts) >= len(texts))
        or (count < 3 and width > _MANY_ROWS),
        "its tags are prose or markup": 2 * sum(bool(_NO_TAG.search(tag[-200:])) for tag in tags) > len(tags),
        "hardly a tag recurs": len(tags) >= _MANY_ROWS and 0.9 * len(tags) < len(set(tags)) <= MAX_LABELS,
    }
    for sign in filter(signs.get, signs):
        raise NeuroCRFError(f"{place}: this is no table of words and tags, since {sign}, and no spans are marked in it")


def _check_rival_columns(table: list[list[str]], columns: dict[str, int], request: Request, place: str) -> None:
    """Raise or warn if the tags were taken by position alone, and another column holds span tags."""
    tags = table[columns["tag"]]
    has_spans = any(map(has_prefix_and_type, tags))
    types = {parse_tag(tag).type for tag in tags} - {None}
    accounted_for = {index for name, index in columns.items() if name != "word"}  # the "words" may be the tags
    for index, values in enumerate(table):
        if index in accounted_for or not all(map(is_span_tag, values)) or set(values) == {OUTSIDE}:
            continue
        rivals = f"{place}: column {index + 1} holds span tags and column {columns['tag'] + 1}"
        if types and not has_spans and not request.scheme:
            raise NeuroCRFError(f"{rivals} does not: say which to use with {argument('Columns(tag=...)')}")
        shares_types = has_spans and types & {parse_tag(value).type for value in values}
        if not types or shares_types:  # the two may be gold and predicted tags
            logger.warning(f"{rivals} is taken for the tags: if that is wrong, give {argument('Columns(tag=...)')}")


def _check_first_tag(tags: list[str], request: Request, place: str) -> None:
    """Raise or warn if the first row's tag does not recur, which suggests a header that was not recognised."""
    first, *others = tags
    if first in others or first == request.unknown_tag:
        return
    has_spans = any(map(has_prefix_and_type, tags))
    remedy = f"pass {argument('header=True')}"
    if has_spans and not request.scheme and not parse_tag(first).prefix:
        raise NeuroCRFError(f"{place}: {first!r} is no span tag: if this row names the columns, {remedy}")
    if not has_spans and len(tags) >= _MANY_ROWS:
        logger.warning(f"{place}: no row near it has the tag {first!r}: if it names the columns, {remedy}")
