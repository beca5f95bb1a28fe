"""Turning JSON or Parquet records into sentences.

A record holds a sentence as lists of words and tags, a sentence as a text with character spans, or one word.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from hf_neurocrf.corpus.annotated_texts import marked_spans, read_text
from hf_neurocrf.corpus.formats.cells import SAMPLE, Row
from hf_neurocrf.corpus.formats.conllu import opened_document
from hf_neurocrf.corpus.formats.prodigy import REFUSALS, is_open, merged_answers, shares_of
from hf_neurocrf.corpus.formats.record_shapes import as_plain_record, spaced_fields, split_at_spaces
from hf_neurocrf.corpus.formats.table import read_table
from hf_neurocrf.corpus.offset_units import CODE_POINTS, Marked, choose_unit
from hf_neurocrf.corpus.roles import (
    SPAN_NAMES,
    TAG_NAMES,
    RawSentence,
    Request,
    Role,
    find_columns,
    id_fields,
    is_among,
    named_column,
    named_document,
    other_columns,
)
from hf_neurocrf.data.sentence import AnnotatedText
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.schemes import get_scheme

Record = Mapping[str, Any]

_NOTES = ("comments", "non_words")  # always notes, even if they happen to have as many lines as there are words


def read_records(given: Iterator[tuple[Any, Any]], prefix: str, request: Request) -> Iterator[RawSentence]:
    """Yield the sentences in numbered records. `prefix` is what a message puts before a record's number."""
    groups: Iterable[RawSentence] = _groups(given, prefix, request)
    if not request.keep_all:
        yield from groups
        return
    # A list that has a string for each word of one record is no column, unless it has in every record.
    groups = list(groups)
    fields = {name for group in groups for name in group.notes} - {role.name for role in request.roles}
    for group in groups:
        columns = dict(group.columns)
        notes = {name: columns.pop(name) for name in group.columns if name in fields}
        yield group._replace(columns=columns, notes={**group.notes, **notes})


def _groups(given: Iterator[tuple[Any, Any]], prefix: str, request: Request) -> Iterator[RawSentence]:
    records, problems = merged_answers(_plain(given, prefix, request), prefix, request), request.problems
    if not (sample := list(islice(records, SAMPLE))):
        return
    records = chain(sample, records)
    first_number, first_record = sample[0]
    if spaced := spaced_fields([record for _, record in sample], request, f"{prefix}{first_number}"):
        yield from _read_spaced(records, spaced, request, prefix)
        return
    names = list(first_record)
    main_values = _main_values(first_record, request, f"{prefix}{first_number}")
    if all(isinstance(value, str) for value in main_values):  # a word a record, which is a table
        rows = _as_rows(records, names, request, prefix)
        yield from read_table(rows, request, prefix, header=Row(first_number, names, ""))
        return
    texts: list[tuple[Any, Record, str | None, list[Marked]]] = []  # with each text's field, and its spans
    has_labels = False
    for number, record in records:
        with problems.row():
            text = _text_field(record, request, place := f"{prefix}{number}")
            # Prodigy omits the field of spans if it is empty.
            has_labels |= text is None or bool(_span_fields(record, request, place))
            texts.append((number, record, text, [] if text is None else _spans(record, request, place)))
    if texts and not has_labels:
        raise NeuroCRFError(
            f"{request.path}: no accepted record has spans, entities or tags: "
            f"name the field with {argument(request.roles[1].argument_name)}"
        )
    marked = ((record[text], spans) for _, record, text, spans in texts if text)
    # Prodigy's, spaCy's and brat's files count code points. doccano writes one of these fields, and never "spans".
    is_doccanos = not first_record.keys().isdisjoint({"label", "labels", "id", "relations"})
    is_documented = not is_doccanos or not first_record.keys().isdisjoint({"tokens", "spans"})
    unit = request.offsets or choose_unit(marked, str(request.path), is_documented)
    for number, record, text, spans in texts:
        with problems.row():
            yield _group(record, text, spans, unit, request, prefix, number)


def _plain(records: Iterator[tuple[Any, Any]], prefix: str, request: Request) -> Iterator[tuple[Any, Record]]:
    last_task = None
    for number, given in records:
        with request.problems.row():
            if (record := as_plain_record(given, place := f"{prefix}{number}", request)) is None:
                continue
            if "annotation_id" in record and "id" in record:  # Label Studio's JSON-MIN has a record for each annotation
                if record["id"] == last_task:
                    request.problems.add("further annotations of a task, each read as a text of its own", place)
                last_task = record["id"]
            yield number, record


def _read_spaced(
    records: Iterator[tuple[Any, Record]], fields: tuple[str, str], request: Request, prefix: str
) -> Iterator[RawSentence]:
    """Read records in which each column is one string with spaces. `fields` name the words and the tags."""
    main = [role._replace(chosen=name) for role, name in zip(request.roles, fields, strict=False)]
    request = replace(request, roles=[*main, *request.roles[2:]])
    for number, record in records:
        with request.problems.row():
            names = list(record)
            wanted = [names[index] for index in find_columns(request.roles, names, f"{prefix}{number}")]
            split = {**record, **{name: split_at_spaces(record[name]) for name in wanted}}
            yield _group(split, None, [], CODE_POINTS, request, prefix, number)


def _group(
    record: Record, text: str | None, spans: list[Marked], unit: str, request: Request, prefix: str, number: Any
) -> RawSentence:
    place, source = f"{prefix}{number}", None
    ids = id_fields(record)
    if text is None:
        columns, notes = _from_lists(record, request, place)
        if None not in map(record.get, ("text", "spans")) and request.roles[1].chosen is None and "word" in columns:
            advice = f"to go by the text, choose spans with {argument('Columns(tag=...)')}"
            request.problems.add(f"records read as words and tags ({advice})", place)
    else:
        columns, notes, source = _from_text(record, text, spans, unit, ids, request, place)
    length = len(columns[request.roles[0].name])
    document = _document({name: value for name, value in record.items() if name != text})
    group = RawSentence(columns, prefix, [number] * length, notes if request.keep_all else ids, source, document)
    return group._replace(marked=shares_of(record)) if source else group


def _document(fields: Record) -> str | None:
    """Name the document that a record is in. It may also open one with the marks of a CoNLL file."""
    comments = fields.get("comments")
    opened = opened_document(comments if isinstance(comments, list) else ())
    return named_document(fields) or opened or ("" if fields.get("docstart") is True else opened)


def _spans(record: Record, request: Request, place: str) -> list[Marked]:
    values, spans = list(record.values()), []
    filled = [values[index] for index in _span_fields(record, request, place) if values[index]]
    if len(filled) > 1 and request.roles[1].chosen is None:
        advice = f"to read one, choose it with {argument(request.roles[1].argument_name)}"
        request.problems.add(f"records whose spans come from several fields ({advice})", place)
    for item in chain.from_iterable(filled):
        answer = item.get("answer") if isinstance(item, dict) else None
        if answer == "reject" and is_open(record):
            spans += [span._replace(is_wrong=True) for span in marked_spans([item], place)]
        elif answer in REFUSALS:
            request.problems.add("spans left out for the answer reject or ignore", place)
        else:
            spans += marked_spans([item], place)
    return spans


def _main_values(record: Record, request: Request, place: str) -> list[Any]:
    """Return the record's words and tags, or its gold and predicted tags, with None for a field that is missing."""
    names = list(record)
    indices = [named_column(role, names, place) for role in request.roles[:2]]
    return [None if index is None else record[names[index]] for index in indices]


def _as_rows(records: Iterator[tuple[Any, Record]], names: list[str], request: Request, prefix: str) -> Iterator[Row]:
    for number, record in records:
        if extra := record.keys() - set(names):
            request.problems.bad_row(f"{prefix}{number}: the first record has no field {min(extra)}")
            continue
        cells = ["" if record.get(name) is None else str(record[name]) for name in names]
        yield Row(number, cells if any(cells) else [], "")


def _text_field(record: Record, request: Request, place: str) -> str | None:
    """Return the name of the field that holds the record's text, or None if the record is to be read as lists."""
    names, word = list(record), request.roles[0]
    if word.name != "word":
        return None
    words, tags = _main_values(record, request, place)
    has_tags = isinstance(tags, list) and not any(isinstance(tag, list | dict) for tag in tags)
    names_spans = any(is_among(name, SPAN_NAMES) for name in names)
    has_words = isinstance(words, list) and str in map(type, words)
    # Beside spans and Prodigy's tokens, which are objects, a list of strings is the text's categories.
    if isinstance(words, list) and has_tags and (tags or not words) and (has_words or not names_spans):
        return None
    if has_words and not names_spans and (has_tags or not isinstance(tags, list)):
        return None  # its tags are missing, which is not the same as having no spans
    text_role = word._replace(usual=TEXT_NAMES, chosen=word.chosen if isinstance(words, str) else None)
    index = named_column(text_role, names, place)
    if index is not None and isinstance(record[names[index]], str):
        return names[index]
    if names_spans and not has_tags:
        raise NeuroCRFError(
            f"{place}: there are spans but no text: name its field with {argument('Columns(word=...)')}"
        )
    return None


def _from_lists(record: Record, request: Request, place: str) -> tuple[dict[str, list[str]], Record]:
    """Return the columns and notes of a record that holds a list for each role."""
    names = list(record)
    indices = find_columns(request.roles, names, place)
    columns = {
        role.name: _strings(record, names[i], role, request, place)
        for role, i in zip(request.roles, indices, strict=True)
    }
    count = len(record[names[indices[0]]])
    for index in indices:
        if len(record[names[index]]) != count:
            raise NeuroCRFError(f"{place}: {count} {names[indices[0]]} but {len(record[names[index]])} {names[index]}")
    if request.keep_all or (request.seeks_layers and len(names) > len(indices)):
        return _with_others(columns, record, indices, request, count)
    return columns, {}


def _from_text(
    record: Record, text: str, spans: list[Marked], unit: str, ids: Record, request: Request, place: str
) -> tuple[dict[str, list[str]], Record, AnnotatedText | None]:
    """Return the columns, notes and source of a record with character spans. `text` names the text's field."""
    names = list(record)
    word, *others = request.roles
    fields, extra = _span_fields(record, request, place), [role for role in others if not role.holds_tags]
    scheme = get_scheme(request.scheme or "IOB2")
    if not scheme.has_spans:
        raise NeuroCRFError(f"{place}: these are spans, which the plain scheme cannot hold")
    used = [*fields, names.index(text)]
    tokens = None
    tokens_index = named_column(word, names, place)
    if tokens_index is not None and names[tokens_index] != text:
        tokens = record[names[tokens_index]]
        used.append(tokens_index)
    sentence = read_text(record[text], tokens, spans, scheme, ids, place, request.problems, unit)
    words = list(sentence.words)
    columns = {"word": words} | {role.name: list(sentence.tags) for role in others if role.holds_tags}
    indices = find_columns(extra, names, place)
    for role, index in zip(extra, indices, strict=True):
        if index == tokens_index:
            raise NeuroCRFError(f"{place}: {names[index]} cannot be both the words and the {role.name}")
        columns[role.name] = _strings(record, names[index], role, request, place)
        if len(columns[role.name]) != len(words):
            raise NeuroCRFError(f"{place}: {len(words)} words but {len(columns[role.name])} {names[index]}")
    if not request.keep_all:
        return columns, {}, sentence.source
    count = len(words) if tokens else None  # a record without tokens cannot know how its text is split
    return *_with_others(columns, record, [*used, *indices], request, count), sentence.source


def _span_fields(record: Record, request: Request, place: str) -> list[int]:
    """Return the indices of the fields that hold spans.

    A list of strings is passed over: doccano keeps a text's categories under "label" when its spans are in "entities".
    """
    names, values, tag = list(record), list(record.values()), request.roles[1]
    if tag.chosen is None:
        named = [index for index, name in enumerate(names) if is_among(name, SPAN_NAMES, TAG_NAMES)]
    else:
        chosen = (named_column(role, names, place) for role in request.roles if role.holds_tags)
        named = [index for index in chosen if index is not None]
    fields = [i for i in named if isinstance(values[i] or [], list) and str not in map(type, values[i] or [])]
    if named and not fields:
        raise NeuroCRFError(
            f"{place}: {names[named[0]]} holds no spans: name the field of spans, or of tags that go with a list of "
            f"tokens, with {argument(tag.argument_name)}"
        )
    return fields


def _strings(record: Record, name: str, role: Role, request: Request, place: str) -> list[str]:
    """Return a field as a list of strings. A null tag is unknown, if the request has a mark for unknown tags."""
    values = record[name]
    if not isinstance(values, list):
        raise NeuroCRFError(
            f"{place}: {name} must be a list, but is {values!r:.40}; "
            f"or choose another with {argument(role.argument_name)}"
        )
    if role.holds_tags and request.unknown_tag is not None:
        values = [
            request.unknown_tag if value is None or str(value) == request.unknown_tag else value for value in values
        ]
    if role.holds_tags and request.label_names:
        values = [str(value) if type(value) is int else value for value in values]
    for value in values:
        if not isinstance(value, str):
            hint = ""
            if type(value) is int and role.holds_tags:
                sources = f"a Parquet file from `datasets` or {argument('DatasetSentences')}"
                hint = f": ids need their names, which {argument('label_names=...')} gives, and {sources} has"
            raise NeuroCRFError(f"{place}: {name} must hold strings, but has {value!r:.40}{hint}")
    return [value.strip() for value in values] if role.holds_tags else list(values)


def _with_others(
    columns: dict[str, list[str]], record: Record, used: list[int], request: Request, count: int | None
) -> tuple[dict[str, list[str]], Record]:
    """Add the fields that are not `used`: as a column if one is a list of `count` strings, or else as a note."""
    values = list(record.values())
    notes = {}
    for name, index in other_columns(request.roles, list(record), used).items():
        value = values[index]
        fits_words = isinstance(value, list) and len(value) == count and all(isinstance(item, str) for item in value)
        if fits_words and name not in _NOTES:
            columns[name] = value
        elif value is not None:
            notes[name] = value
    return columns, notes
