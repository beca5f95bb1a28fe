"""Other tools' JSON records, rewritten as lists of words and tags, or as a text with spans."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hf_neurocrf.corpus.annotated_texts import joined_text
from hf_neurocrf.corpus.formats.cells import is_span_tag
from hf_neurocrf.corpus.formats.label_studio import from_task, is_bare_task, is_task, leave_out
from hf_neurocrf.corpus.formats.strings import from_strings, has_strings
from hf_neurocrf.corpus.roles import SPAN_NAMES, Request, is_among, named_column
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.tags.spans import Span

Record = dict[str, Any]


def _is_spacy_pair(record: Any) -> bool:
    return isinstance(record, list) and list(map(type, record)) == [str, dict]


def _from_spacy_pair(pair: Any, _place: str, _request: Request) -> Record:
    """Beside its entities, spaCy's "tags" are parts of speech."""
    text, fields = pair
    renamed = {"tags": "pos_tags"} if "entities" in fields else {}
    return {**{renamed.get(name, name): value for name, value in fields.items()}, "text": text}


def _is_gliner(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("tokenized_text"), list) and "ner" in record


def _from_gliner(record: Record, place: str, request: Request) -> Record:
    """GLiNER's spans count words, and include their end. Tags cannot hold those that overlap, but a text can."""
    words, spans = record["tokenized_text"], set()
    for item in record["ner"] if isinstance(record["ner"], list) else [record["ner"]]:
        is_span = isinstance(item, list) and list(map(type, item)) == [int, int, str] and item[2].strip()
        if not (is_span and 0 <= item[0] <= item[1] < len(words)):
            raise NeuroCRFError(f"{place}: expected a first word, a last word and a label, but found {item!r:.60}")
        spans.add(Span(item[0], item[1] + 1, item[2]))
    others = {name: value for name, value in record.items() if name not in ("tokenized_text", "ner")}
    scheme = get_scheme(request.scheme or "IOB2")
    if not scheme.has_spans:
        raise NeuroCRFError(f"{place}: these are spans, which the plain scheme cannot hold")
    name = "tokenized_text" if request.roles[0].chosen == "tokenized_text" else "tokens"
    if len(without_overlaps(spans)) == len(spans) or set(map(type, words)) != {str}:
        return {**others, name: words, "ner": scheme.write(without_overlaps(spans), len(words))}
    text = joined_text(words, sorted(spans), others.get("text"))
    marked = [{"start": a, "end": b, "label": kind, "text": text.text[a:b]} for a, b, kind in text.spans]
    return {**others, "text": text.text, name: words, "ner": marked}


def _has_gold_and_found(record: Any) -> bool:
    """Tell whether a record is like those of `write_predictions`, with gold "spans" and predicted "entities"."""
    return isinstance(record, dict) and {"text", "spans", "entities"} <= record.keys()


def _from_gold_and_found(record: Record, _place: str, request: Request) -> Record:
    """Where the predictions are wanted, and no field was chosen, keep only the text's entities."""
    tag = request.roles[1]
    if tag.name != "tag" or tag.chosen or not is_among("predicted", tag.usual):
        return record
    return {name: value for name, value in record.items() if name not in ("tokens", "tags", "predicted", "spans")}


# How each shape is known, and how it is rewritten. A rewriting returns None for a record that is left out.
_SHAPES: list[tuple[Callable[[Any], Any], Callable[[Any, str, Request], Record | None]]] = [
    (is_task, from_task),
    (is_bare_task, leave_out),
    (_has_gold_and_found, _from_gold_and_found),
    (_is_spacy_pair, _from_spacy_pair),
    (_is_gliner, _from_gliner),
    (has_strings, from_strings),
]


def as_plain_record(record: Any, place: str, request: Request) -> Record | None:
    """Return the record in a shape that `read_records` reads, or None if it is left out."""
    for matches, rewrite in _SHAPES:
        if matches(record):
            return rewrite(record, place, request)
    if not isinstance(record, dict):
        raise NeuroCRFError(f"{place}: expected an object with named fields, but found {record!r:.60}")
    return record


def spaced_fields(records: Sequence[Mapping[str, Any]], request: Request, place: str) -> tuple[str, str] | None:
    """Return the fields of the words and the tags, if in these records each is one string with spaces."""
    first, names = records[0], list(records[0])
    word, tag = request.roles[:2]
    indices = [named_column(role, names, place) for role in (word._replace(usual=(*word.usual, *TEXT_NAMES)), tag)]
    fields = [names[index] for index in indices if index is not None and isinstance(first[names[index]], str)]
    if len(set(fields)) < 2 or (tag.chosen is None and any(is_among(name, SPAN_NAMES) for name in names)):
        return None
    words, tags = fields
    pairs = [[split_at_spaces(str(record.get(name))) for name in fields] for record in records]
    # A record may also be one word, or one text with its category. Either may hold a space, but seldom do both.
    are_sentences = 2 * sum(len(own) == len(parts) > 1 for own, parts in pairs) > len(pairs)
    are_sentences |= any(len(parts) > 1 and all(map(is_span_tag, parts)) for _, parts in pairs)
    is_named_so = words == "text" and word.chosen is None and tags.lower().endswith("s")
    return (words, tags) if are_sentences or is_named_so else None


def split_at_spaces(value: Any) -> Any:
    """Split a string at its spaces and tabs, but not at no-break spaces. Return anything else as it is."""
    return re.findall(r"[^ \t\r\n]+", value) if isinstance(value, str) else value
