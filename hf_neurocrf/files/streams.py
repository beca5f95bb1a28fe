"""Files, plain or gzipped, with errors that name them."""

import gzip
import io
import os
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_CHARACTERS
from hf_neurocrf.messages import argument, listed

_UNDECODED = re.compile("[\udc80-\udcff]")  # what errors="surrogateescape" turns an undecodable byte into
_ENCODING_ARGUMENT = "encoding=..."
_GZIP_LEVEL = 1  # at higher levels, one process cannot compress what several workers tag


def numbered_lines(
    path: Path, encoding: str = "utf-8", encoding_argument: str = _ENCODING_ARGUMENT, newline: str | None = None
) -> Iterator[tuple[int, str]]:
    """Yield each line's number and its text, without its ending. Raise at a line that cannot be decoded.

    The arguments are those of `raw_lines`.
    """
    for number, line in raw_lines(path, newline, encoding, encoding_argument):
        if error := decoding_error(line, encoding, encoding_argument):
            raise NeuroCRFError(f"{path}:{number}: {error}")
        yield number, line.removesuffix("\n")


def raw_lines(
    path: Path, newline: str | None, encoding: str, encoding_argument: str = _ENCODING_ARGUMENT
) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text with its ending but without a byte-order mark.

    Undecodable bytes are left for `decoding_error` to find, so that the caller can name their line or pass over it.

    Args:
        path: a plain or gzipped file, or "-" for standard input.
        newline: what ends a line, as for `open`.
        encoding: the file's text encoding.
        encoding_argument: the Python argument that sets `encoding`. The error for undecodable text ends with it.
    """
    with (
        reading(path, UnicodeError, LookupError),
        open_file(path, "rt", encoding=encoding, errors="surrogateescape", newline=newline) as file,
    ):
        for number, line in enumerate(iter(partial(file.readline, MAX_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_CHARACTERS:
                raise NeuroCRFError(f"{path}:{number}: a line of over {MAX_CHARACTERS:,} characters: split it")
            # UTF-16 without a byte-order mark is valid UTF-8, with a NUL in every other byte.
            if number == 1 and 3 * line.count("\0") > len(line):
                raise NeuroCRFError(f"{path}:1: {_wrong_encoding(encoding, encoding_argument)}")
            if line := line.removeprefix("\ufeff"):
                yield number, line


def decoding_error(text: str, encoding: str, encoding_argument: str = _ENCODING_ARGUMENT) -> NeuroCRFError | None:
    """Return an error, which names no place, if some bytes of a text from `raw_lines` could not be decoded."""
    return _wrong_encoding(encoding, encoding_argument) if not text.isascii() and _UNDECODED.search(text) else None


def _wrong_encoding(encoding: str, encoding_argument: str) -> NeuroCRFError:
    return NeuroCRFError(f"not {encoding} text; name its encoding with {argument(encoding_argument)}")


def joined_lines(lines: Iterable[tuple[int, str]], path: Path) -> str:
    """Join numbered lines into a document, to be parsed whole. Blank ones are put back, so that errors name lines."""
    document, written = io.StringIO(), 1
    for number, line in lines:
        document.write("\n" * (number - written) + line.rstrip("\r\n"))
        written = number
        if document.tell() > MAX_CHARACTERS:
            raise NeuroCRFError(f"{path}: a document of over {MAX_CHARACTERS:,} characters: save it as JSON Lines")
    return document.getvalue()


def read_whole(path: Path, encoding: str = "utf-8") -> str:
    """Return a file's text without any byte-order mark. Line endings stay as they are, so that offsets do."""
    with reading(path, UnicodeError, LookupError), open_file(path, "rt", encoding=encoding, newline="") as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise NeuroCRFError(f"{path}: a text of over {MAX_CHARACTERS:,} characters: split it")
    return text.removeprefix("\ufeff")


@contextmanager
def reading(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turn a failure to read or decompress inside the block, or any of `also`, into an error that names `path`."""
    failures: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, zipfile.BadZipFile, *also)
    try:
        yield
    except failures as error:
        raise NeuroCRFError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def check_new_file(path: Path | None) -> None:
    """Raise unless a new file can be made at `path`. None means that no file was asked for, and is accepted."""
    if path and os.path.lexists(path):
        raise NeuroCRFError(f"{path} already exists: choose another name, or remove it")
    if path and not path.parent.is_dir():
        raise NeuroCRFError(f"cannot write {path}: there is no folder {path.parent}")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft of the same name, which becomes `path` if the block succeeds. Otherwise nothing is left.

    The draft may be made a folder, and `path` may then be an empty one. Nothing is ever replaced: if the name has been
    taken by the time that the draft is whole, the draft gets another, which the error gives.
    """
    home, token = path if path.is_dir() else path.parent, token_hex(4)
    draft = home / f".writing-{token}" / path.name
    try:
        draft.parent.mkdir()  # on Windows, what is made in one of tempfile's folders stays the owner's alone
        yield draft
        if draft.is_file():
            with draft.open("ab") as file:
                os.fsync(file.fileno())  # or a power cut could leave the name on a file that is not whole
        try:
            (_move_folder if draft.is_dir() else _move_file)(draft, path)
        except OSError:
            if not os.path.lexists(path):
                raise
            kept = draft.rename(home / f"{token}-{path.name}")
            raise NeuroCRFError(f"{path} was taken meanwhile, and is not replaced: the results are in {kept}") from None
    except OSError as error:
        raise OSError(f"could not write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


@contextmanager
def open_output(output: Path | None) -> Iterator[Any]:
    """Open a binary file that takes the name `output` only once it is whole, or else standard output."""
    if output is None:
        yield sys.stdout.buffer
        return
    with whole_file(output) as draft:
        # What a kill leaves behind has no suffix, so no pattern that matches the results matches it.
        unfinished = draft.with_name("unfinished")
        with unfinished.open("wb") as file:
            if output.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as compressed:
                    yield compressed
            else:
                yield file
        unfinished.rename(draft)


def _move_file(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # unlike renaming, this fails if the name is taken
    except OSError:  # or if the file system has no hard links
        path.touch(exist_ok=False)
        draft.replace(path)


def _move_folder(draft: Path, path: Path) -> None:
    """Fill a folder that exists, and never replace it: it has its own rights, and may be a mount or be in use."""
    if not path.exists():
        draft.rename(path)
        return
    if set(path.iterdir()) - {draft.parent}:
        raise FileExistsError
    for file in list(draft.iterdir()):
        _move_file(file, path / file.name)


def open_file(path: Path, mode: str, **options: Any) -> IO[Any]:
    """Open a file as `open` does, but through gzip or zip if its name says so. The path "-" is standard input."""
    if path == Path("-"):
        return open(sys.stdin.fileno(), mode, closefd=False, **options)
    if member := _zipped(path):
        with reading(path, RuntimeError):  # if it is encrypted, or compressed in an unknown way
            return member.open(mode.removesuffix("t"), **options)  # type: ignore[call-overload]
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def unzipped_name(path: Path) -> str:
    """Return a file's name in lower case and without any .gz, so that it ends in the suffix of its format."""
    return (_zipped(path) or path).name.lower().removesuffix(".gz")


def _zipped(path: Path) -> zipfile.Path | None:
    """Return the only file in a zip archive, or the one that a path such as export.zip/all.jsonl names."""
    archive = next((each for each in (path, *path.parents) if each.suffix.lower() == ".zip" and each.is_file()), None)
    if archive is None:
        return None
    with reading(path), zipfile.ZipFile(archive) as opened:
        names = [name for name in opened.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if archive == path and len(names) != 1:
        examples = listed(f"{path}/{name}" for name in names[:5])
        raise NeuroCRFError(f"{path} holds {len(names):,} files: unpack it, or name those to read: {examples}")
    return zipfile.Path(archive, names[0] if archive == path else path.relative_to(archive).as_posix())
