"""Giving Python's values a type that Parquet keeps. Importing this module loads pyarrow."""

from typing import Any

import pyarrow as pa

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import check_nesting

TYPE_ERRORS = (pa.ArrowException, OverflowError, NeuroCRFError)  # what is raised when no type fits

_MAX_NESTING = 50  # pyarrow writes deeper lists, but does not read them back


def parquet_column(values: list[Any], kind: pa.DataType | None = None) -> pa.Array:
    """Return the values as a column of the type `kind`, or else of the narrowest type that fits them all."""
    check_nesting(values, _MAX_NESTING)
    column = pa.array(values, kind)
    if _has_booleans_as_numbers(values, column.type):
        raise NeuroCRFError("it has both numbers and booleans")
    return column


def _has_booleans_as_numbers(values: list[Any], kind: pa.DataType) -> bool:
    """Tell whether Arrow took a true for 1.0, at any depth."""
    present = [value for value in values if value is not None]
    if pa.types.is_list(kind):
        return _has_booleans_as_numbers([item for value in present for item in value], kind.value_type)
    if pa.types.is_struct(kind):
        return any(_has_booleans_as_numbers([value.get(each.name) for value in present], each.type) for each in kind)
    return pa.types.is_floating(kind) and bool in map(type, values)
