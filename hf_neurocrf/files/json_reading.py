"""Parsing JSON, and telling a JSON document from JSON Lines."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import joined_lines
from hf_neurocrf.limits import MAX_NESTING, check_nesting

# Each record with its number, and what a message puts before that number, such as "train.json: record ".
Records = tuple[Iterator[tuple[int, Any]], str]

LIST = re.compile(r"(?s)\[(\s*['\"\[{(\d].*)?\]|\{\s*['\"].*\}")  # a string that may spell one, or an object
_ITEM = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d+|\})(\s+(?=['"{\d-]))?"""
)  # and any gap before the next
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_PAIR = re.compile(r'\[\s*".*\}\s*\]')  # a record that is a list of a text and an object, as spaCy's are


def peek_json(lines: Iterable[tuple[int, str]], count: int = 3) -> tuple[list[str], Iterator[tuple[int, str]]]:
    """Return the first `count` lines that are not blank, stripped, and then all the numbered lines that are not."""
    filled = (item for item in lines if item[1].strip())
    head = list(islice(filled, count))
    return [line.strip() for _, line in head], chain(head, filled)


def is_json_document(head: list[str]) -> bool:
    """Tell whether the first lines, from `peek_json`, start a list of records or an object of several lines."""
    first, has_more = head[0] if head else "", len(head) > 1
    if first.startswith("["):
        return not (has_more and _PAIR.fullmatch(first))
    if not first.startswith("{"):
        return False
    if first == "{" or (first.endswith("[") and not (head[2:] and head[1].endswith("}") and head[2].startswith("{"))):
        return True
    # A document's lines can break only beside punctuation. A record that was cut short may end there too, but then
    # the next two records have no comma between them.
    return has_more and all(line[-1] in "[{:," or after[0] in "]}:," for line, after in pairwise(head))


def json_document(lines: Iterable[tuple[int, str]], path: Path) -> Any:
    """Parse numbered lines as one JSON value. Blank ones may be left out."""
    return parse_json_at(joined_lines(lines, path), path, 1)


def parse_json_at(text: str, path: Path, number: int) -> Any:
    """Parse JSON text that starts at line `number` of a file. An error names the file and the line."""
    try:
        return parse_json(text)
    except NeuroCRFError as error:
        line = number + getattr(error.__cause__, "lineno", 1) - 1
        raise NeuroCRFError(f"{path}:{line}: {error}") from error


def parse_json(text: str) -> Any:
    """Parse one JSON value. The caller adds the place to an error."""
    try:
        value = json.loads(text)
        if _SURROGATE.search(text):  # half of a pair, as of an emoji that was cut, is no text: U+FFFD takes its place
            value = json.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False)))
    except json.JSONDecodeError as error:
        raise NeuroCRFError(f"not JSON: {error.msg}, column {error.colno}") from error
    except (ValueError, RecursionError) as error:
        raise NeuroCRFError(f"this JSON cannot be read: {error}") from error
    if text.count("[") + text.count("{") > MAX_NESTING:
        check_nesting(value)
    return value


def parse_list(cell: str) -> Any:
    """Parse a list as JSON, Python or numpy writes it in a cell. Return the cell if it is none."""
    with suppress(NeuroCRFError):
        return parse_json(cell or "[]")
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):  # numpy writes no commas
        return ast.literal_eval(_ITEM.sub(lambda match: match[1] + "," * bool(match[2]), cell))
    return cell
