"""Turning JSON or Parquet records into sentences.

A record holds a sentence as lists of words and tags, a sentence as a text with character spans, or one word.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from hf_neurocrf.corpus.annotated_texts import read_text, token_texts
from hf_neurocrf.corpus.formats.cells import SAMPLE, Row
from hf_neurocrf.corpus.formats.conllu import opened_document
from hf_neurocrf.corpus.formats.label_fields import Labels, find_labels
from hf_neurocrf.corpus.formats.prodigy import REFUSALS, is_open, merged_answers, shares_of
from hf_neurocrf.corpus.formats.record_shapes import as_plain_record
from hf_neurocrf.corpus.formats.table import read_table
from hf_neurocrf.corpus.given_spans import marked_spans, may_be_span
from hf_neurocrf.corpus.offset_units import CODE_POINTS, INCLUSIVE, UNITS, WORDS, MarkedText, choose_reading
from hf_neurocrf.corpus.roles import (
    SPAN_NAMES,
    TAG_NAMES,
    WORD_NAMES,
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
    first_number, first_record = sample[0]
    labels = find_labels([record for _, record in sample], request, first := f"{prefix}{first_number}")
    (request, rewrite, _), records, names = labels or Labels(request), chain(sample, records), list(first_record)
    if not labels and all(isinstance(value, str) for value in _main_values(first_record, request, first)):
        yield from read_table(_as_rows(records, names, request, prefix), request, prefix, Row(first_number, names, ""))
        return
    found: list[tuple[Any, Record, str | None, MarkedText | None]] = []  # with each text's field
    has_labels = False
    for number, record in records:
        with problems.row():
            record = rewrite(record, place := f"{prefix}{number}")
            text = _text_field(record, request, place)
            # Prodigy omits the field of spans if it is empty.
            has_labels |= text is None or bool(_span_fields(record, request, place))
            found.append((number, record, text, None if text is None else _marked(record, text, request, place)))
    if found and not has_labels:
        values = (value for _, record in sample for value in record.values() if isinstance(value, list) and value)
        marked_spans(filter(may_be_span, (value[0] for value in values)), first, request.span_keys)  # for its advice
        raise NeuroCRFError(f"{request.path}: no accepted record has spans or tags, under any name or as markup")
    texts = [marked for *_, marked in found if marked]
    if any(span.label.startswith("I-") for marked in texts for span in marked.spans):
        raise NeuroCRFError(f"{request.path}: the spans have tags such as I-PER, and so are tokens: export whole spans")
    reading = request.offsets or choose_reading(texts, str(request.path), _usual_readings(first_record, found))
    for number, record, text, marked in found:
        with problems.row():
            yield _group(record, text, marked, reading, request, prefix, number)


def _usual_readings(first: Record, found: list[tuple[Any, Record, str | None, MarkedText | None]]) -> Sequence[str]:
    """Return what the offsets are known to count in files of this shape."""
    if "tokenized_text" in first:  # GLiNER's
        return WORDS[1:]
    if all(isinstance(record[text], list) for _, record, text, _ in found if text):
        return WORDS
    # Prodigy's, spaCy's and brat's files count code points. doccano writes one of these fields, and never "spans".
    is_doccanos = first.keys() & {"label", "labels", "id", "relations"} and not first.keys() & {"tokens", "spans"}
    is_plain = all(span.has_plain_keys for *_, marked in found if marked for span in marked.spans)
    return [*(UNITS[:4] if is_doccanos else [CODE_POINTS]), *([] if is_plain else [INCLUSIVE])]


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


def _group(
    record: Record,
    text: str | None,
    marked: MarkedText | None,
    reading: str,
    request: Request,
    prefix: str,
    number: Any,
) -> RawSentence:
    place, source = f"{prefix}{number}", None
    ids = id_fields(record)
    if text is None or marked is None:
        columns, notes = _from_lists(record, request, place)
        if None not in map(record.get, ("text", "spans")) and request.roles[1].chosen is None and "word" in columns:
            advice = f"to go by the text, choose spans with {argument('Columns(tag=...)')}"
            request.problems.add(f"records read as words and tags ({advice})", place)
    else:
        columns, notes, source = _from_text(record, text, marked, reading, ids, request, place)
    length = len(columns[request.roles[0].name])
    document = _document({name: value for name, value in record.items() if name != text})
    group = RawSentence(columns, prefix, [number] * length, notes if request.keep_all else ids, source, document)
    return group._replace(marked=shares_of(record)) if source else group


def _document(fields: Record) -> str | None:
    """Name the document that a record is in. It may also open one with the marks of a CoNLL file."""
    comments = fields.get("comments")
    opened = opened_document(comments if isinstance(comments, list) else ())
    return named_document(fields) or opened or ("" if fields.get("docstart") is True else opened)


def _marked(record: Record, text: str, request: Request, place: str) -> MarkedText:
    """Return a record's text, words and spans. `text` names the field of the text, or of the words if it has none."""
    tokens = _main_values(record, request, place)[0]
    words = token_texts(tokens, record[text], place) if tokens and not isinstance(tokens, str) else []
    values, spans = list(record.values()), []
    filled = [values[index] for index in _span_fields(record, request, place) if values[index]]
    if len(filled) > 1 and request.roles[1].chosen is None:
        advice = f"to read one, choose it with {argument(request.roles[1].argument_name)}"
        request.problems.add(f"records whose spans come from several fields ({advice})", place)
    for item in chain.from_iterable(each if isinstance(each, list) else [each] for each in filled):
        if item == [] or (isinstance(item, dict) and item and all(value == [] for value in item.values())):
            continue
        answer = item.get("answer") if isinstance(item, dict) else None
        if answer == "reject" and is_open(record):
            spans += [span._replace(is_wrong=True) for span in marked_spans([item], place, request.span_keys)]
        elif answer in REFUSALS:
            request.problems.add("spans left out for the answer reject or ignore", place)
        else:
            spans += marked_spans([item], place, request.span_keys)
    return MarkedText(record[text] if isinstance(record[text], str) else " ".join(words), words, spans)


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
    """Return the field that the record's spans are in: its text, or else its words. Return None if it has tags."""
    names, word = list(record), request.roles[0]
    if word.name != "word":
        return None
    words, tags = _main_values(record, request, place)
    has_tags = isinstance(tags, list) and not any(isinstance(tag, list | dict) for tag in tags)
    names_spans = any(name in request.span_fields or is_among(name, SPAN_NAMES) for name in names)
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
    if names_spans and isinstance(words, list) and not (has_tags and tags):
        return next(name for name in names if record[name] is words)
    if names_spans and not has_tags:
        raise NeuroCRFError(f"{place}: there are spans but no text")
    return None


def _from_lists(record: Record, request: Request, place: str) -> tuple[dict[str, list[str]], Record]:
    """Return the columns and notes of a record that holds a list for each role."""
    names = list(record)
    firsts = [value[0] if isinstance(value, list) and value else value for value in record.values()]
    if sum(not isinstance(first, list | dict) for first in firsts) < 2:  # so no choice of fields would help
        raise NeuroCRFError(f"{place}: no fields hold a text with spans, or words with tags, in a form that we read")
    indices = find_columns(request.roles, names, place)
    columns = {
        role.name: _strings(record, names[i], role, request, place)
        for role, i in zip(request.roles, indices, strict=True)
    }
    count = len(record[names[indices[0]]])
    for index in indices:
        if len(record[names[index]]) != count:
            first, other = (re.sub("^column", "in column ", names[each]) for each in (indices[0], index))
            raise NeuroCRFError(f"{place}: {count} {first} but {len(record[names[index]])} {other}")
    if request.keep_all or (request.seeks_layers and len(names) > len(indices)):
        return _with_others(columns, record, indices, request, count)
    return columns, {}


def _from_text(
    record: Record, text: str, marked: MarkedText, reading: str, ids: Record, request: Request, place: str
) -> tuple[dict[str, list[str]], Record, AnnotatedText | None]:
    """Return the columns, notes and source of a record with character spans. `text` names the text's field."""
    names = list(record)
    word, *others = request.roles
    fields, extra = _span_fields(record, request, place), [role for role in others if not role.holds_tags]
    scheme = get_scheme(request.scheme or "IOB2")
    if not scheme.has_spans:
        raise NeuroCRFError(f"{place}: these are spans, which the plain scheme cannot hold")
    tokens_index = named_column(word, names, place)
    used = [*fields, names.index(text), *([] if tokens_index is None else [tokens_index])]
    sentence = read_text(marked, scheme, ids, place, request.problems, reading)
    is_split = isinstance(record[text], list) and not sentence.inner_spans()  # then its tags say all
    source = None if is_split else sentence.source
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
        return columns, {}, source
    count = len(words) if marked.words else None  # a record without tokens cannot know how its text is split
    return *_with_others(columns, record, [*used, *indices], request, count), source


def _span_fields(record: Record, request: Request, place: str) -> list[int]:
    """Return the indices of the fields that hold spans.

    A list of strings is passed over: doccano keeps a text's categories under "label" when its spans are in "entities".
    """
    names, values, tag = list(record), list(record.values()), request.roles[1]
    if tag.chosen is None:
        named = [
            index
            for index, name in enumerate(names)
            if name in request.span_fields or is_among(name, SPAN_NAMES, TAG_NAMES)
        ]
    else:
        chosen = (named_column(role, names, place) for role in request.roles if role.holds_tags)
        named = [index for index in chosen if index is not None]
    fields = [i for i in named if isinstance(values[i] or [], list) and str not in map(type, values[i] or [])]
    fields += [i for i in named if isinstance(values[i], dict) and names[i] in request.span_fields]
    if named and not fields:
        raise NeuroCRFError(f"{place}: {names[named[0]]} holds no spans{_other_lists(record, names[named[0]], tag)}")
    return fields


def _other_lists(record: Record, name: str, role: Role) -> str:
    """Return advice to choose another field than `name`, if the record has one that could serve."""
    others = [key for key, value in record.items() if isinstance(value, list) and not is_among(key, WORD_NAMES)]
    return f"; or choose another with {argument(role.argument_name)}" if set(others) - {name} else ""


def _strings(record: Record, name: str, role: Role, request: Request, place: str) -> list[str]:
    """Return a field as a list of strings. A null tag is unknown, if the request has a mark for unknown tags."""
    values = record[name]
    if not isinstance(values, list):
        raise NeuroCRFError(f"{place}: {name} must be a list, but is {values!r:.40}{_other_lists(record, name, role)}")
    if role.holds_tags and request.unknown_tag is not None:
        values = [
            request.unknown_tag if value is None or str(value) == request.unknown_tag else value for value in values
        ]
    if role.holds_tags and request.label_names:
        values = [str(value) if type(value) is int else value for value in values]
    for value in values:
        if not isinstance(value, str):
            is_id = type(value) is int and role.holds_tags
            hint = f": ids need their names, which {argument('label_names=...')} gives" if is_id else ""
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
