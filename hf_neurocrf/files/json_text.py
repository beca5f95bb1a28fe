"""Values as JSON text, including those for which JSON has no type."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

_ABOVE_ASCII = re.compile("[^\0-~]+")
_DECODER, _KEY, _COLON = json.JSONDecoder(), re.compile(r'\s*,?\s*"'), re.compile(r"\s*:\s*")


def _as_string(value: Any) -> str:
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False, default=_as_string).encode


def to_json(value: Any) -> str:
    """Return valid JSON. Bytes become base64; NaN, infinities, decimals and the like become strings."""
    try:
        return _encode(value)
    except ValueError:  # Python's own JSON has NaN and the infinities as bare words, which are read back as strings
        return _encode(json.loads(json.dumps(value, default=_as_string), parse_constant=str))


def as_json_list(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Turn pieces of JSON Lines, each of whole lines, into the pieces of one list with an item on each line."""
    separator = b"\n"
    yield b"["
    for piece in filter(None, pieces):
        yield separator + piece[:-1].replace(b"\n", b",\n")
        separator = b",\n"
    yield b"\n]\n"


def to_cell(value: Any) -> str:
    """Return a value as a table's cell: nothing for a null, JSON for a list or an object, and no quotes otherwise."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list | tuple | dict):
        return to_json(value)
    return json.dumps(value) if isinstance(value, int | float) else _as_string(value)


def in_ascii(text: str) -> str:
    """Escape JSON text for a terminal, which would act on the control characters above ASCII."""
    return _ABOVE_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text)


def with_member(line: str, name: str, value: Any) -> str:
    """Return a valid JSON object's text with a new value for each member of this name. The rest stays as written."""
    parts, done, place = list[str](), 0, line.index("{") + 1
    while opening := _KEY.match(line, place):
        key, place = _DECODER.raw_decode(line, opening.end() - 1)
        start = _COLON.match(line, place).end()  # type: ignore[union-attr]
        _, place = _DECODER.raw_decode(line, start)
        if key == name:
            parts += line[done:start], to_json(value)
            done = place
    return "".join([*parts, line[done:]])
