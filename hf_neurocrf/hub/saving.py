"""Saving several files so that a kill or a full disk leaves either the old ones or the new.

They are written to a folder inside the target, and then moved. Moving `config.json` commits the save: if the process
dies after that, the next load or save moves the rest.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hf_neurocrf.errors import NeuroCRFError

_WRITING, _WRITTEN, _STALE, _CONFIG = ".saving", ".saved", ".stale", "config.json"
_WEIGHTS = "model*.safetensors*"


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A folder to write to, whose files then replace those of `folder`."""
    if folder.is_file():
        raise NeuroCRFError(f"{folder} is a file: the output must be a folder")
    writing, written = folder / _WRITING, folder / _WRITTEN
    finish_save(folder)
    for abandoned in (writing, written):
        shutil.rmtree(abandoned, ignore_errors=True)
    try:
        writing.mkdir(parents=True)
        yield writing
        new = {path.name for path in writing.glob(_WEIGHTS)}
        (writing / _STALE).write_text(
            "\n".join(old.name for old in folder.glob(_WEIGHTS) if new and old.name not in new)
        )
        for path in filter(Path.is_file, writing.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        writing.rename(written)
    except Exception as error:
        # safetensors and tokenizers report a failed write with types of their own, and the system's words.
        if isinstance(error, OSError) or "os error" in str(error):
            raise OSError(f"could not save in {folder}, whose files are unchanged: {error}") from error
        raise
    finally:
        shutil.rmtree(writing, ignore_errors=True)
    if (written / _CONFIG).exists():
        (written / _CONFIG).replace(folder / _CONFIG)
    finish_save(folder)


def finish_save(folder: Path) -> None:
    """Complete a save that was committed. Another process may be doing the same."""
    written = folder / _WRITTEN
    if not os.path.isdir(written) or (written / _CONFIG).exists():  # noqa: PTH112  (a Hub id may be no valid path)
        return
    with suppress(FileNotFoundError):
        stale = (written / _STALE).read_text().splitlines()
        for path in folder.glob(_WEIGHTS):
            if path.name in stale:
                path.unlink(missing_ok=True)
    for path in sorted(written.rglob("*")):
        if path.is_file() and path.name != _STALE:
            target = folder / path.relative_to(written)
            target.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                path.replace(target)
    shutil.rmtree(written, ignore_errors=True)
