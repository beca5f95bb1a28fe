"""The Arrow types of what tagging adds. Importing this module says how to get pyarrow if it is absent."""

from collections.abc import Sequence

from hf_neurocrf.errors import NeuroCRFError

try:
    import pyarrow as pa
except ImportError as error:
    raise NeuroCRFError("Parquet files and Arrow batches need pyarrow: pip install pyarrow") from error

__all__ = ["added_fields", "pa"]

_TYPES = {"entity_group": pa.string(), "score": pa.float64(), "word": pa.string(), "rule": pa.bool_()}
_TYPES |= {"start": pa.int64(), "end": pa.int64()}


def added_fields(names: Sequence[str], keys: Sequence[str]) -> list[pa.Field]:
    """Return the field of the entities, which have these `keys`, and with a second name, that of the n best paths."""
    entity = pa.struct({key: _TYPES[key] for key in keys})
    path = pa.struct({"score": pa.float64(), "entities": pa.list_(entity)})
    return [pa.field(name, pa.list_(item)) for name, item in zip(names, (entity, path), strict=False)]
