"""Reading a file of texts in any format: as chunks, or record by record."""

from collections.abc import Iterator
from dataclasses import replace

from hf_neurocrf.bulk.census import Census
from hf_neurocrf.bulk.chunks import Chunk, Record, TextFile
from hf_neurocrf.bulk.json_lines import read_json_lines
from hf_neurocrf.bulk.lines import read_document, read_lines
from hf_neurocrf.bulk.tables import read_csv
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems


def read_chunks(source: TextFile) -> Iterator[Chunk]:
    """Hand the file to its format's reader."""
    if source.format == "parquet":
        from hf_neurocrf.bulk.parquet import read_parquet  # needs pyarrow

        return read_parquet(source)
    readers = {"lines": read_lines, "whole": read_document, "jsonl": read_json_lines, "csv": read_csv, "tsv": read_csv}
    return readers[source.format](source)


def read_texts(source: TextFile, problems: Problems) -> Iterator[tuple[int, str, Record]]:
    """Yield each record's line or row number, its text, and its other fields. Bad ones are reported at the end."""
    census = Census()
    for chunk in read_chunks(replace(source, opens_tasks=True)):
        texts = chunk.texts()
        census = census.plus(Census.of(chunk, texts))
        for index, text in enumerate(texts):
            if isinstance(text, NeuroCRFError):
                problems.bad_row(f"{chunk.place(index)}: {text}")
            else:
                others = {name: value for name, value in chunk.records[index].items() if name != chunk.text_column}
                yield chunk.numbers[index], text, others
        census.check(problems)
    census.report(problems)
