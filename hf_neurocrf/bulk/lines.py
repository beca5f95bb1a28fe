"""Reading files of plain text: a text on each line, or one in all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hf_neurocrf.bulk.chunks import Chunk, Record, TextFile
from hf_neurocrf.bulk.text_column import TEXT
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import decoding_error, raw_lines, read_whole
from hf_neurocrf.messages import argument

_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*$')


@dataclass
class LinesChunk(Chunk):
    """Texts, each of which is a record with one field."""

    lines: list[str]
    encoding: str

    has_columns = False

    def parse(self) -> Iterator[Record | NeuroCRFError]:
        return (decoding_error(line, self.encoding) or {TEXT: line} for line in self.lines)


def read_lines(source: TextFile) -> Iterator[Chunk]:
    """Read a text from each line. A line ends in LF or CRLF, and a lone CR is part of its text."""
    for group in source.groups(raw_lines(source.path, "\n", source.encoding), lambda item: len(item[1])):
        numbers, lines = [number for number, _ in group], [line for _, line in group]
        if numbers[:1] == [1] and not source.is_format_given and _JSON_OBJECT.match(lines[0]):
            jsonl = argument("format='jsonl'")
            raise NeuroCRFError(
                f"{source.path}:1: this line is JSON: end the file's name in .jsonl, or give {jsonl}, "
                "or the format lines to tag it as text"
            )
        texts = [line[:-2] if line.endswith("\r\n") else line.removesuffix("\n") for line in lines]
        yield LinesChunk(f"{source.path}:", numbers, [TEXT], TEXT, texts, source.encoding)


def read_document(source: TextFile) -> Iterator[Chunk]:
    """Read the whole file as one text."""
    yield LinesChunk(f"{source.path}:", [1], [TEXT], TEXT, [read_whole(source.path, source.encoding)], source.encoding)
