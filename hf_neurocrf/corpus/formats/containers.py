"""Reading the records of JSON, JSON Lines and Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.formats.label_studio import is_task
from hf_neurocrf.corpus.given_spans import parts_of_span
from hf_neurocrf.corpus.roles import SPAN_NAMES, TAG_NAMES, WORD_NAMES, is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.json_reading import Records, is_json_document, json_document, parse_json_at, peek_json
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.files.parquet_reading import parquet_batches
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.files.streams import reading
from hf_neurocrf.messages import listed


def json_records(lines: Iterator[tuple[int, str]], path: Path, problems: Problems) -> Records:
    """Read JSON Lines, or one JSON document in any of the shapes that `_unwrapped` knows."""
    head, lines = peek_json(lines)
    if len(head) != 1 and not is_json_document(head):  # a file's only object may wrap its records
        return _parsed_lines(lines, path, problems), f"{path}:"
    return enumerate(_unwrapped(json_document(lines, path), path), 1), f"{path}: record "


def parquet_records(path: Path) -> Records:
    """Read a record from each row of a Parquet file."""
    return enumerate(_parquet_rows(path), 1), f"{path}: row "


def _parsed_lines(lines: Iterator[tuple[int, str]], path: Path, problems: Problems) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        with problems.row():
            yield number, parse_json_at(line, path, number)


def _unwrapped(document: Any, path: Path) -> list[Any]:
    """Return the records in a JSON document.

    It may be a list of records, objects that wrap such a list or name each record, an object of columns, or one record.
    """
    if not isinstance(document, dict):
        is_many = isinstance(document, list) and list(map(type, document[:3])) != [str, dict]  # not one pair
        return document if is_many else [document]
    if is_task(document) or any(is_among(name, WORD_NAMES) and _holds(document[name], str) for name in document):
        return [document]
    tables = list(document.values())
    is_table = len(tables) > 1 and all(isinstance(each, dict) and each.keys() == tables[0].keys() for each in tables)
    if is_table and all(row.isdecimal() for row in tables[0]):  # pandas' default: a column maps row numbers to values
        return [{name: table[row] for name, table in document.items()} for row in tables[0]]
    lists = [value for value in document.values() if isinstance(value, list) and value]
    # Without a field of spans, a string such as "document" may only name the records beside it.
    has_spans = any(is_among(name, SPAN_NAMES, TAG_NAMES) for name in document)
    text_names = TEXT_NAMES if has_spans else (("text", "data"),)
    has_text = any(is_among(name, text_names) and isinstance(value, str) for name, value in document.items())
    if has_text:
        return [document]
    if (pairs := document.get("annotations")) in lists:  # spaCy's pairs, beside a list of their labels
        return pairs
    wrapped = dict(_lists_of_records(document, ""))
    named = [name for name, own in wrapped.items() if any(is_among(key, TEXT_NAMES[:3], WORD_NAMES) for key in own[0])]
    if len(named) > 1:
        raise NeuroCRFError(f"{path}: {listed(named)} each hold texts: save those to read in a file of their own")
    if named or (wrapped and not has_spans):
        return wrapped[max(named or wrapped, key=lambda name: len(str(wrapped[name])))]
    only_equal_lists = len(lists) == len(document) and len(set(map(len, lists))) == 1
    nested_lists = sum(isinstance(values[0], list) for values in lists)
    if only_equal_lists and nested_lists > 1:  # columns, of which the words and the tags hold a list a sentence
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [document]


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _lists_of_records(value: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    """Yield each list of objects that are no spans, at any depth. An object of records by their ids is one too."""
    values = list(value.values()) if isinstance(value, dict) else []
    if _holds(value, dict) and "start" not in parts_of_span(tuple(value[0])):
        yield name, value
    elif _holds(values, dict) and any(is_among(key, TEXT_NAMES[:3], WORD_NAMES) for key in values[0]) and values[1:]:
        yield name, values
    elif values:
        for key, inner in value.items():
            yield from _lists_of_records(inner, key)


def _parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a Parquet file's rows, with the ids in each `ClassLabel` column replaced by their names."""
    class_names = None
    for batch in parquet_batches(path):
        with reading(path, ValueError, KeyError, TypeError, AttributeError):  # from `datasets`, for damaged metadata
            class_names = _class_names(batch.schema) if class_names is None else class_names
            rows = batch.to_pylist()
        for row in rows:
            yield row | {column: _named(row[column], names) for column, names in class_names.items()}


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Return the name of each id, for each column that `datasets` saved as a `ClassLabel` or a list of them."""
    if b"huggingface" not in (schema.metadata or {}):
        return {}
    import datasets  # slow to import, and only its own metadata can hold class names

    class_names = {}
    for column, kind in datasets.Features.from_arrow_schema(schema).items():
        item_kind = getattr(kind, "feature", kind)
        if names := getattr(item_kind, "names", None):
            class_names[column] = dict(enumerate(names))
    return class_names


def _named(ids: Any, names: dict[int, str]) -> Any:
    return [names.get(value, value) for value in ids] if isinstance(ids, list) else names.get(ids, ids)
