"""The Arrow types of what tagging adds. Importing this module says how to get pyarrow if it is absent."""

from collections.abc import Sequence

from hf_neurocrf.errors import NeuroCRFError

try:
    import pyarrow as pa
except ImportError as error:
    raise NeuroCRFError("Parquet files and Arrow batches need pyarrow: pip install pyarrow") from error

__all__ = ["added_fields", "pa"]

_ENTITY = pa.struct(
    {"entity_group": pa.string(), "score": pa.float64(), "word": pa.string(), "start": pa.int64(), "end": pa.int64()}
)
_PATH = pa.struct({"score": pa.float64(), "entities": pa.list_(_ENTITY)})


def added_fields(names: Sequence[str]) -> list[pa.Field]:
    """Return the field of the entities and, if a second name is given, the field of the n best paths."""
    return [pa.field(name, pa.list_(item)) for name, item in zip(names, (_ENTITY, _PATH), strict=False)]
