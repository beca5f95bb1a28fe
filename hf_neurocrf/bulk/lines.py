"""Reading lines, and files that have a text on each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from hf_neurocrf.bulk.chunks import Chunk, Record, TextFile
from hf_neurocrf.bulk.columns import TEXT
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import open_file, read_whole, reading
from hf_neurocrf.limits import MAX_CHARACTERS
from hf_neurocrf.messages import argument

_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*$')
_UNDECODED = re.compile("[\udc80-\udcff]")  # what errors="surrogateescape" turns an undecodable byte into


@dataclass
class LinesChunk(Chunk):
    """Texts, each of which is a record with one field."""

    lines: list[str]
    encoding: str

    def parse(self) -> Iterator[Record | NeuroCRFError]:
        return (decoding_error(line, self.encoding) or {TEXT: line} for line in self.lines)


def read_lines(source: TextFile) -> Iterator[Chunk]:
    """Read a text from each line. A line ends in LF or CRLF, and a lone CR is part of its text."""
    first = 1
    for lines in source.groups(raw_lines(source), len):
        if first == 1 and lines and not source.is_format_given and _JSON_OBJECT.match(lines[0]):
            jsonl = argument("format='jsonl'")
            raise NeuroCRFError(
                f"{source.path}:1: this line is JSON: end the file's name in .jsonl, or give {jsonl}, "
                "or the format lines to tag it as text"
            )
        texts = [line[:-2] if line.endswith("\r\n") else line.removesuffix("\n") for line in lines]
        yield LinesChunk(f"{source.path}:", range(first, first + len(lines)), [TEXT], TEXT, texts, source.encoding)
        first += len(lines)


def read_document(source: TextFile) -> Iterator[Chunk]:
    """Read the whole file as one text."""
    yield LinesChunk(f"{source.path}:", [1], [TEXT], TEXT, [read_whole(source.path, source.encoding)], source.encoding)


def raw_lines(source: TextFile, newline: str = "\n") -> Iterator[str]:
    """Yield lines with their endings, and with undecodable bytes left for `decoding_error` to find."""
    path = source.path
    with (
        reading(path, UnicodeError, LookupError),
        open_file(path, "rt", encoding=source.encoding, errors="surrogateescape", newline=newline) as file,
    ):
        for number, line in enumerate(iter(partial(file.readline, MAX_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_CHARACTERS:
                raise NeuroCRFError(f"{path}:{number}: a line of over {MAX_CHARACTERS:,} characters: split it")
            if number == 1 and 3 * line.count("\0") > len(line):  # UTF-16 has a NUL in every other byte
                raise NeuroCRFError(f"{path}:1: {_wrong_encoding(source.encoding)}")
            if line := line.removeprefix("\ufeff"):
                yield line


def decoding_error(text: str, encoding: str) -> NeuroCRFError | None:
    """Return an error if some bytes of a text from `raw_lines` could not be decoded."""
    return _wrong_encoding(encoding) if not text.isascii() and _UNDECODED.search(text) else None


def _wrong_encoding(encoding: str) -> NeuroCRFError:
    return NeuroCRFError(f"not {encoding} text; name its encoding with {argument('encoding=...')}")
