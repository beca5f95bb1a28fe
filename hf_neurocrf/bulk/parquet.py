"""Reading and writing Parquet."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Self

from hf_neurocrf.bulk.arrow_types import added_fields, pa
from hf_neurocrf.bulk.chunks import Chunk, Record, Tagged, TextFile, Writer
from hf_neurocrf.bulk.layouts import common_layout
from hf_neurocrf.bulk.text_column import check_distinct, find_text_column
from hf_neurocrf.bulk.texts import as_text
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.parquet_reading import parquet_batches
from hf_neurocrf.files.parquet_writing import TYPE_ERRORS, parquet_column
from hf_neurocrf.files.streams import reading
from hf_neurocrf.messages import unless_hidden

pq = import_module("pyarrow.parquet")

_BYTES_PER_ROW_GROUP = 2**24


@dataclass
class ParquetChunk(Chunk):
    """An Arrow batch. Only a writer of another format turns its other columns into Python values."""

    batch: pa.RecordBatch

    def parse(self) -> list[Record]:
        plain = pa.schema(map(_with_times_as_text, self.batch.schema))
        with reading(Path(self.prefix.rpartition(":")[0]), pa.ArrowException, ValueError):
            return (self.batch if plain.equals(self.batch.schema) else self.batch.cast(plain)).to_pylist()

    def texts(self) -> list[str | NeuroCRFError]:
        with reading(Path(self.prefix.rpartition(":")[0]), ValueError, OverflowError):
            return list(map(as_text, self.batch[self.text_column].to_pylist()))

    def with_texts(self, texts: Mapping[int, str]) -> Self:
        place, old = self.names.index(self.text_column), self.batch[self.text_column]
        new = [texts.get(index) if is_valid else None for index, is_valid in enumerate(old.is_valid().to_pylist())]
        return replace(
            self, batch=self.batch.set_column(place, self.batch.schema.field(place), pa.array(new, old.type))
        )


def _with_times_as_text(field: pa.Field) -> pa.Field:
    """Python's types for times have no nanoseconds, and no year past 9999, so Arrow writes them out."""
    kind = field.type
    if pa.types.is_temporal(kind):
        return field.with_type(pa.string())
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_with_times_as_text, kind)))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(_with_times_as_text(kind.key_field), _with_times_as_text(kind.item_field)))
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    if is_list and (item := _with_times_as_text(kind.value_field)) != kind.value_field:
        return field.with_type(pa.large_list(item))
    return field


def read_parquet(source: TextFile) -> Iterator[Chunk]:
    """Read each batch of rows as a chunk."""
    place, column, first = str(source.path), None, 1
    for batch in parquet_batches(source.path, source.batch_size or 1):
        names = batch.schema.names
        if column is None:
            check_distinct(names, place)
            column = find_text_column(names, source.text_column, place)
        yield ParquetChunk(f"{place}: row ", range(first, first + len(batch)), names, column, batch)
        first += len(batch)


class _Piece(NamedTuple):
    own: pa.Table  # the records' columns
    added: pa.Table
    place: str  # of its records


@dataclass
class ParquetWriter(Writer):
    """Parquet's columns keep their types, CSV's are strings, and JSON's get the narrowest type that fits all rows."""

    spool_in: Path | None

    def encode(self, tagged: Tagged) -> _Piece:
        chunk, kept = tagged.chunk, tagged.kept
        place = f"{chunk.place(0)}-{chunk.numbers[-1]}" if kept else ""
        if isinstance(chunk, ParquetChunk):
            batches = [chunk.batch] if len(kept) == len(chunk.batch) else [chunk.batch.slice(row, 1) for row in kept]
            own = pa.Table.from_batches(batches, chunk.batch.schema).combine_chunks()
        else:
            kind = None if self.spool_in else pa.string()
            own = pa.table({name: _array(name, values, kind, place) for name, values in chunk.columns(kept).items()})
        return _Piece(
            own, pa.table(tagged.added, pa.schema(added_fields(list(tagged.added), tagged.entity_keys))), place
        )

    def write(self, pieces: Iterator[_Piece], file: Any) -> None:
        with common_layout(pieces, _widened, self.spool_in) as ((own, added), pieces):
            schema = pa.schema([*own, *added], own.metadata)
            with _fitting("the fields"):
                writer = pq.ParquetWriter(file, schema)
            with writer:
                tables, size = [], 0
                for piece in pieces:
                    tables.append(_conformed(piece, own, schema))
                    size += tables[-1].get_total_buffer_size()
                    if size >= _BYTES_PER_ROW_GROUP:
                        writer.write_table(pa.concat_tables(tables))
                        tables, size = [], 0
                if tables:
                    writer.write_table(pa.concat_tables(tables))


def _array(name: str, values: list[Any], kind: pa.DataType | None, place: str) -> pa.Array:
    with _fitting(f"{place}: the field {name!r}"):
        return parquet_column(values, kind)


def _widened(layout: tuple[pa.Schema, pa.Schema] | None, piece: _Piece) -> tuple[pa.Schema, pa.Schema]:
    if layout is None:
        return piece.own.schema, piece.added.schema
    with _fitting(f"{piece.place}: with the earlier records, these"):
        return pa.unify_schemas([layout[0], piece.own.schema], promote_options="permissive"), piece.added.schema


def _conformed(piece: _Piece, own: pa.Schema, schema: pa.Schema) -> pa.Table:
    table = piece.own
    if not table.schema.equals(own):
        with _fitting(f"{piece.place}: with the other records, these"):
            table = pa.concat_tables([own.empty_table(), table], promote_options="permissive")
    return pa.Table.from_arrays(table.columns + piece.added.columns, schema=schema)


@contextmanager
def _fitting(subject: str) -> Iterator[None]:
    try:
        yield
    except TYPE_ERRORS as error:
        raise NeuroCRFError(
            f"{subject} cannot be given Parquet's types ({unless_hidden(str(error))}): write JSON Lines"
        ) from error
