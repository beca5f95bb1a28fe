"""Lines of a text file, plain or gzipped, with errors that name the file."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from hf_neurocrf.errors import NeuroCRFError

_UNDECODED = re.compile("[\udc80-\udcff]")


def numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Each line's number, from 1, and its text without line ending or byte-order mark. "-" is standard input."""
    try:
        with _open(path, encoding) as file:
            for number, line in enumerate(file, 1):
                if not line.isascii() and _UNDECODED.search(line):
                    raise NeuroCRFError(f"{path}:{number}: not {encoding} text; name its encoding with --encoding")
                yield number, line.removeprefix("\ufeff").removesuffix("\n")
    except (OSError, EOFError, zlib.error, UnicodeError, LookupError) as error:
        raise NeuroCRFError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _open(path: Path, encoding: str) -> IO[str]:
    errors = "surrogateescape"  # bad bytes are let through, so that the message can name their line
    if path == Path("-"):
        return open(sys.stdin.fileno(), encoding=encoding, errors=errors, closefd=False)
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding, errors=errors)
    return path.open(encoding=encoding, errors=errors)
