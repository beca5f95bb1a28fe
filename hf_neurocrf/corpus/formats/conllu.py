"""CoNLL-U. Comments, ranges and empty nodes are not words, and are kept as notes."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from hf_neurocrf.corpus.formats.cells import BLANKS, is_span_tag, split_line
from hf_neurocrf.corpus.roles import RawSentence, Request, Role, find_columns, other_columns
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.label_lists import with_position_first
from hf_neurocrf.tags.spans import OUTSIDE

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

PLUS_HEADER = re.compile(r"#\s*global\.columns\s*=(.*)")  # with which a CoNLL-U Plus file names its own columns

_ID = re.compile(r"(\d{1,9})([-.]\d{1,9})?")  # a word (3), a range of words (3-4) or an empty node (3.1)
_NEW_DOCUMENT = re.compile(r"#\s*newdoc(?:[ _]+id\s*=(.*)|\b|_)")
_SENTENCE_ID = re.compile(r"#\s*sent_id\s*=\s*(.+)")
_DEFAULTS = {"word": "form", "tag": "upos"}


def is_conllu_row(line: str) -> bool:
    cells = split_line(line.rstrip(" \t"), BLANKS, may_quote=False)
    return len(cells) == len(FIELDS) and bool(_ID.fullmatch(cells[0]))


def read_conllu(lines: Iterator[tuple[int, str]], request: Request) -> Iterator[RawSentence]:
    """Read the sentences of a CoNLL-U file. One ends at a blank line or a comment, or where the ids start again."""
    prefix = f"{request.path}:"
    first = next(((number, line) for number, line in lines if line.strip()), (0, ""))
    header = PLUS_HEADER.match(first[1].strip())
    fields = header[1].lower().split() if header else list(FIELDS)
    if fields[:1] != ["id"]:
        as_table = argument("format='tsv'")
        raise NeuroCRFError(f"{prefix}{first[0]}: the first of global.columns is not ID: read it with {as_table}")
    lines = lines if header else chain([first], lines)
    roles, keys = _roles(request, fields)
    indices = [find_columns([role], fields, str(request.path), range(len(fields)))[0] for role in roles]
    whole = [role for role in roles if role.name not in keys]
    used = find_columns(whole, fields, str(request.path), range(len(fields)))  # which refuses two roles in one column
    columns = dict(zip((role.name for role in roles), indices, strict=True))
    if request.keep_all:
        columns |= other_columns(roles, fields, [0, *used])
    groups: list[RawSentence] = []
    rows: list[tuple[int, list[str]]] = []
    notes: dict[str, Any] = {}
    skipped = 0  # rows of this sentence
    for number, line in chain(lines, [(0, "")]):  # a blank line is added, to end the last sentence
        line = line.strip(" \t")
        if (later := PLUS_HEADER.match(line)) and later[1].lower().split() != fields:
            raise NeuroCRFError(f"{prefix}{number}: global.columns must be the first line, and hold for the whole file")
        cells = [] if line.startswith("#") or not line.strip() else split_line(line, BLANKS, may_quote=False)
        if cells and (fault := _fault(cells, len(fields), indices)):
            request.problems.bad_row(f"{prefix}{number}: {fault}")
            skipped += 1
            continue
        row_id = cells[0] if cells else ""
        if rows and (not cells or row_id == "1" or row_id.startswith("1-")):
            values = {name: [row[index] for _, row in rows] for name, index in columns.items()}
            kept = notes if request.keep_all else sentence_ids(notes)
            document = opened_document(notes.get("comments", ()))
            groups.append(RawSentence(values, prefix, [number for number, _ in rows], kept, document=document))
            rows, notes, skipped = [], {}, 0
        if row_id.isdecimal():
            if not 0 < int(row_id) - len(rows) <= 1 + skipped or len(rows) == MAX_WORDS:
                problem = (
                    f"over {MAX_WORDS:,} words" if len(rows) == MAX_WORDS else f"no word {len(rows) + 1} before this"
                )
                as_table = "; if this is not CoNLL-U, pass " + argument("format='tsv'")
                advice = "" if request.format == "conllu" else as_table  # the format was guessed from the first row
                raise NeuroCRFError(f"{prefix}{number}: the sentence has {problem}{advice}")
            rows.append((number, cells))
        elif line.strip():
            notes.setdefault("non_words" if cells else "comments", []).append("\t".join(cells) or line)
    for name, key in keys.items():
        _pick_key(groups, name, key, request)
    if header:
        for name in (role.name for role in roles if role.holds_tags):
            _fill_stars(groups, name, request)
    return iter(groups)


def _roles(request: Request, fields: list[str]) -> tuple[list[Role], dict[str, str]]:
    """Return the roles with their default fields, and by role the key that a choice such as "misc.name" picks."""
    roles, keys = [], {}
    own = [name for name in fields if name not in FIELDS]  # one column that CoNLL-U lacks is what the file is for
    defaults = _DEFAULTS | ({"tag": own[0]} if len(own) == 1 else {})
    for role in request.roles:
        field, _, key = str(role.chosen).partition(".")
        if key and field.lower() in ("misc", "feats"):
            keys[role.name] = key
        if role.name == "tag" and role.chosen is None and len(own) > 1:
            raise NeuroCRFError(f"{request.path}: choose among {', '.join(own)} with {argument(role.argument_name)}")
        roles.append(role._replace(chosen=field if role.name in keys else role.chosen or defaults.get(role.name)))
    return roles, keys


def _pick_key(groups: list[RawSentence], name: str, key: str, request: Request) -> None:
    """Replace each cell of pairs by its value for `key`. Without the key it is O among span tags, and otherwise _."""
    pattern = re.compile(rf"(?:^|\|){re.escape(key)}=([^|]+)", re.IGNORECASE)
    cells = {cell for group in groups for cell in group.columns[name]}
    values = {cell: match[1] for cell in cells if (match := pattern.search(cell))}
    if groups and not values:
        raise NeuroCRFError(f"{request.path}: no word has a value for the key {key!r}")
    absent = OUTSIDE if _mark_spans(set(values.values()), request) else "_"
    for group in groups:
        group.columns[name][:] = [values.get(cell, absent) for cell in group.columns[name]]


def _fill_stars(groups: list[RawSentence], name: str, request: Request) -> None:
    """Among span tags, read as O the * with which CoNLL-U Plus marks an empty field."""
    tags = {tag for group in groups for tag in group.columns[name] if tag not in ("*", "_", request.unknown_tag)}
    if tags and request.unknown_tag != "*" and _mark_spans(tags, request):
        for group in groups:
            group.columns[name][:] = [OUTSIDE if tag == "*" else tag for tag in group.columns[name]]


def _mark_spans(tags: set[str], request: Request) -> bool:
    if request.scheme:
        return request.scheme.lower() != "plain"
    return OUTSIDE in tags or all(map(is_span_tag, with_position_first(tags).values() or tags))


def opened_document(comments: Iterable[Any]) -> str | None:
    """Return the id of the document that a sentence's comments open, which may be empty, or None if they open none."""
    match = next(filter(None, (_NEW_DOCUMENT.match(str(line)) for line in comments)), None)
    return (match[1] or "").strip() if match else None


def sentence_ids(notes: dict[str, Any]) -> dict[str, str]:
    """Return the "sent_id" that a sentence's comments give, if they do."""
    match = next(filter(None, map(_SENTENCE_ID.fullmatch, notes.get("comments", ()))), None)
    return {"sent_id": match[1]} if match else {}


def format_conllu(sentence: Sentence, comments: Iterable[str]) -> str:
    """Format a sentence as CoNLL-U, under `comments`, with its notes' ranges and empty nodes. "pos" goes in XPOS."""
    given = {"xpos" if name == "pos" else name: values for name, values in sentence.columns.items()}
    ids = [str(number) for number in range(1, len(sentence.words) + 1)]
    given |= {"id": ids, "form": sentence.words, tag_field(sentence.columns): sentence.tags}
    rows = ["\t".join(row) for row in zip(*(given.get(name, ["_"] * len(ids)) for name in FIELDS), strict=True)]
    rows += [line for line in sentence.note_lines("non_words") if is_conllu_row(line)]
    return "".join(f"{line}\n" for line in [*comments, *sorted(rows, key=_order), ""])


def tag_field(columns: Collection[str]) -> str:
    """Choose the field to write tags in: UPOS, unless an extra column has that name, and then the next free one.

    That way, tags that were read from XPOS, with UPOS kept as an extra column, go back to XPOS.
    """
    return next((name for name in (*FIELDS[FIELDS.index("upos") :], "lemma") if name not in columns), "upos")


def _fault(cells: list[str], width: int, wanted: list[int]) -> str | None:
    """Say what is wrong with a row that is malformed, or in which a `wanted` cell is empty."""
    if len(cells) != width or not _ID.fullmatch(cells[0]):
        return f"expected {width} columns of CoNLL-U, the first an id, but found {len(cells)}: {' '.join(cells)!r:.40}"
    return next((f"column {index + 1} is empty" for index in wanted if not cells[index]), None)


def _order(row: str) -> tuple[int, int]:
    """Return a row's sort key. A range stands before its first word, and an empty node after the word it follows."""
    match: Any = _ID.match(row.lstrip(" "))
    word, suffix = int(match[1]), match[2]
    if suffix is None:
        return word, 0
    if suffix.startswith("-"):
        return word, -1
    return word, int(suffix.removeprefix("."))
