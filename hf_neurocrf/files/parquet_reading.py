"""Reading a Parquet file in flat memory."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hf_neurocrf.files.streams import open_file, reading

_ROWS_PER_BATCH, _BYTES_PER_BATCH = 1024, 2**19
_BYTES_PER_READ = 2**20


def parquet_batches(path: Path, at_least: int = 1) -> Iterator[Any]:
    """Yield a file's rows as Arrow batches, reading a few pages at a time however large the row groups are.

    A batch has `at_least` rows, unless it ends a row group. A file with no rows gives one batch, for its schema.
    """
    import pyarrow.parquet  # slow to import

    with reading(path, pyarrow.ArrowException, ValueError), _seekable(path) as file:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=_BYTES_PER_READ, pre_buffer=False)
        if not table.metadata.num_rows:
            yield pyarrow.RecordBatch.from_pylist([], table.schema_arrow)
        for index in range(table.num_row_groups):
            group = table.metadata.row_group(index)
            rows = min(_ROWS_PER_BATCH, _BYTES_PER_BATCH * group.num_rows // max(group.total_byte_size, 1))
            yield from table.iter_batches(max(rows, at_least), [index], use_threads=False)


@contextmanager
def _seekable(path: Path) -> Iterator[Any]:
    """Open a file, or a copy of it if it is piped or gzipped: Parquet is read from its end."""
    with ExitStack() as stack:
        file = stack.enter_context(open_file(path, "rb"))
        if path.suffix.lower() in (".gz", ".zip") or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        yield file
