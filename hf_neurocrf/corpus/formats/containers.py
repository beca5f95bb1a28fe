"""Reading the records of JSON, JSON Lines and Parquet files."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.formats.label_studio import is_task
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.files.streams import open_file, reading
from hf_neurocrf.limits import MAX_CHARACTERS, MAX_NESTING, check_nesting

# Each record with its number, and what a message puts before that number, such as "train.json: record ".
Records = tuple[Iterator[tuple[int, Any]], str]

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_WHOLE_RECORD = re.compile(r'\{.*\}|\[\s*".*\}\s*\]')  # an object, or a pair of spaCy's
_ROWS_PER_READ = 1000


def json_records(lines: Iterator[tuple[int, str]], path: Path, problems: Problems) -> Records:
    """Read JSON Lines, or one JSON document in any of the shapes that `_unwrapped` knows."""
    lines = ((number, line) for number, line in lines if line.strip())
    first, second = next(lines, None), next(lines, None)
    lines = chain(filter(None, [first, second]), lines)
    first_line = first[1].strip() if first else ""
    opens_document = first_line.startswith("[") or first_line.endswith(("[", "{", ":", ","))
    # If the first record is damaged, the second shows that each has a line.
    is_json_lines = second is not None and any(
        _WHOLE_RECORD.fullmatch(line) for line in ([first_line] if opens_document else [first_line, second[1].strip()])
    )
    if first is None or is_json_lines:
        return _parsed_lines(lines, path, problems), f"{path}:"
    return enumerate(_unwrapped(json_document(lines, path)), 1), f"{path}: record "


def json_document(lines: Iterable[tuple[int, str]], path: Path) -> Any:
    """Parse numbered lines as one JSON value. Blank ones may be left out."""
    document, written = io.StringIO(), 1
    for number, line in lines:
        document.write("\n" * (number - written))  # blank lines are put back, so that errors name the right line
        document.write(line.rstrip("\r\n"))
        written = number
        if document.tell() > MAX_CHARACTERS:
            raise NeuroCRFError(f"{path}: a JSON document of over {MAX_CHARACTERS:,} characters: save it as JSON Lines")
    return _parse(document.getvalue(), path, 1)


def parse_json(text: str) -> Any:
    """Parse one JSON value. The caller adds the place to an error."""
    try:
        value = json.loads(text)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False).encode()  # raises on half of a surrogate pair, which is not text
    except json.JSONDecodeError as error:
        raise NeuroCRFError(f"not JSON: {error.msg}, column {error.colno}") from error
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise NeuroCRFError(f"a string has half a character, {half!a}: it was cut or misdecoded") from error
    except (ValueError, RecursionError) as error:
        raise NeuroCRFError(f"this JSON cannot be read: {error}") from error
    if text.count("[") + text.count("{") > MAX_NESTING:
        check_nesting(value)
    return value


def parquet_records(path: Path) -> Records:
    return enumerate(_parquet_rows(path), 1), f"{path}: row "


def _parsed_lines(lines: Iterator[tuple[int, str]], path: Path, problems: Problems) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        with problems.row():
            yield number, _parse(line, path, number)


def _parse(text: str, path: Path, number: int) -> Any:
    """Parse JSON text that starts at line `number` of the file."""
    try:
        return parse_json(text)
    except NeuroCRFError as error:
        line = number + getattr(error.__cause__, "lineno", 1) - 1
        raise NeuroCRFError(f"{path}:{line}: {error}") from error


def _unwrapped(document: Any) -> list[Any]:
    """Return the records in a JSON document.

    It may be a list of records, an object that wraps such a list, an object of columns, or a single record.
    """
    if not isinstance(document, dict):
        is_many = isinstance(document, list) and list(map(type, document[:3])) != [str, dict]  # not one pair
        return document if is_many else [document]
    if is_task(document) or "tokenized_text" in document:
        return [document]
    tables = list(document.values())
    if len(tables) > 1 and all(isinstance(table, dict) and table.keys() == tables[0].keys() for table in tables):
        if all(row.isdecimal() for row in tables[0]):  # pandas' default: each column maps row numbers to values
            return [{name: table[row] for name, table in document.items()} for row in tables[0]]
        return [document]
    lists = [value for value in document.values() if isinstance(value, list) and value]
    has_text = any(name.lower() in ("text", "data") and isinstance(value, str) for name, value in document.items())
    if has_text or not lists:
        return [document]
    if (pairs := document.get("annotations")) in lists:  # spaCy's pairs, beside a list of their labels
        return pairs
    wraps_records = len(lists) == 1 and isinstance(lists[0][0], dict)
    if wraps_records:
        return lists[0]
    only_equal_lists = len(lists) == len(document) and len(set(map(len, lists))) == 1
    nested_lists = sum(isinstance(values[0], list) for values in lists)
    if only_equal_lists and nested_lists > 1:  # columns, of which the words and the tags hold a list a sentence
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [document]


def _parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a Parquet file's rows, with the ids in each `ClassLabel` column replaced by their names."""
    import pyarrow.parquet  # slow to import

    # Damaged metadata makes pyarrow or `datasets` raise any of these.
    with (
        reading(path, pyarrow.ArrowException, ValueError, KeyError, TypeError, AttributeError),
        open_file(path, "rb") as file,
    ):
        table = pyarrow.parquet.ParquetFile(file)
        class_names = _class_names(table.schema_arrow)
        for batch in table.iter_batches(_ROWS_PER_READ):
            for row in batch.to_pylist():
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
