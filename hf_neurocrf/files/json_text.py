"""Values as JSON text, including those for which JSON has no type."""

import json
import math
import re
from base64 import b64encode
from typing import Any

_ABOVE_ASCII = re.compile("[^\0-~]+")


def _as_string(value: Any) -> str:
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False, default=_as_string).encode


def to_json(value: Any) -> str:
    """Return valid JSON. Bytes become base64; NaN, infinities, decimals and the like become strings."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(_with_finite_numbers(value))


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


def _with_finite_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_finite_numbers(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_finite_numbers, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
