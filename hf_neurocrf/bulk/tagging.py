"""Tagging a file from end to end."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from hf_neurocrf.bulk.census import Census
from hf_neurocrf.bulk.chunks import Chunk, TextFile, Writer
from hf_neurocrf.bulk.readers import read_chunks
from hf_neurocrf.bulk.settings import Settings
from hf_neurocrf.bulk.texts import tag_each
from hf_neurocrf.bulk.workers import mapping
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.files.streams import open_output
from hf_neurocrf.messages import hiding_text


class _Done(NamedTuple):
    piece: Any  # what the writer made of a chunk
    records: int
    bad_rows: list[str]
    census: Census
    other_fields: set[str]


def tag_file(
    settings: Settings, source: TextFile, writer: Writer, output: Path | None, workers: int, problems: Problems
) -> set[str]:
    """Tag each record of `source`, and write the results in order to a new file, or else to standard output.

    Returns:
        The names of the records' fields, beside that of their texts.
    """
    is_quiet = not sys.stderr.isatty() or source.is_typed or (output is None and sys.stdout.isatty())
    census, other_fields = Census(), set[str]()

    def pieces(chunks: Iterator[_Done], progress: tqdm) -> Iterator[Any]:
        nonlocal census
        for done in chunks:
            for message in done.bad_rows:
                problems.bad_row(message)
            census = census.plus(done.census)
            census.check(problems)
            other_fields.update(done.other_fields)
            yield done.piece
            progress.update(done.records)

    with mapping(partial(_start, settings, writer), workers) as map_chunks, open_output(output) as file:
        # Without a size, tqdm shows nothing on a terminal that reports none, as a container's may.
        with tqdm(desc="tagging", unit=" records", ncols=0, nrows=20, disable=is_quiet) as progress:
            writer.write(pieces(map_chunks(read_chunks(source)), progress), file)
        census.report(problems)  # which may raise, so the output has no name yet
    return other_fields


def _start(settings: Settings, writer: Writer) -> Callable[[Chunk], _Done]:
    job = partial(_tag_chunk, settings.function(writer), settings, writer)
    return hiding_text()(job) if settings.hides_text else job


def _tag_chunk(tag: Callable[[list[str]], list[Any]], settings: Settings, writer: Writer, chunk: Chunk) -> _Done:
    if writer.adds_columns:
        chunk.check_unused(settings.added_names)
    texts: list[Any] = chunk.texts()
    kept, found, bad_rows = [], [], []
    for index, result in enumerate(tag_each(tag, texts)):
        if isinstance(result, NeuroCRFError):
            bad_rows.append(f"{chunk.place(index)}: {result}")
            texts[index] = result
        else:
            kept.append(index)
            found.append(result)
    tagged = settings.tagged(chunk, kept, [texts[index] for index in kept], found, writer)
    others = chunk.field_names() - {chunk.text_column}
    return _Done(writer.encode(tagged), len(texts), bad_rows, Census.of(chunk, texts), others)
