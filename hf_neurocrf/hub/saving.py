"""Saving several files so that a kill or a full disk leaves either the old ones or the new.

They are written to a draft folder inside the target, and then moved. Moving `config.json` commits the save: if the
process dies after that, the next load or save moves the rest. A reader that a save overtakes reads again.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import TypeVar

from filelock import FileLock, Timeout

from hf_neurocrf.errors import NeuroCRFError

Read = TypeVar("Read")

FORMAT_VERSION = 3  # of a saved model

_MOVING, _WRITING = ".neurocrf-moving.lock", ".neurocrf-writing.lock"
_MAX_READS = 100
_DRAFT = ".neurocrf-draft-"  # starts the name of a draft folder
_WHOLE = ".whole"  # ends that name once every file is on disk
_STALE = ".stale"  # a file in the draft that lists the old weight files to delete
_CONFIG = "config.json"
# A weight file, a shard or an index of shards. Either group captures the variant, such as ".fp16".
_WEIGHTS = re.compile(r"model(\.\w+)?(?:-\d{5}-of-\d{5})?\.safetensors|model\.safetensors\.index(\.\w+)?\.json")
_ABANDONED = 24 * 3600  # seconds; a younger draft may be another process's


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a draft folder to write to. If the block succeeds, the draft's files are moved into `folder`."""
    check_not_a_file(folder)
    folder.mkdir(parents=True, exist_ok=True)
    discard_drafts(folder, _ABANDONED)
    draft = folder / f"{_DRAFT}{token_hex(4)}"
    try:
        draft.mkdir()  # on Windows, what is made in one of tempfile's folders stays the owner's alone
        yield draft
        (draft / _STALE).write_text("\n".join(_replaced_weights(folder, draft)))
        for path in filter(Path.is_file, draft.rglob("*")):
            with suppress(OSError):  # some mounted file systems have no modes to set
                shutil.copymode(draft / _STALE, path)  # safetensors ignores the umask, and lets only the owner read
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        whole = draft.rename(draft.with_name(draft.name + _WHOLE))
    except Exception as error:
        # safetensors and tokenizers raise their own types for a failed write, with "os error" in the message.
        if isinstance(error, OSError) or "os error" in str(error):
            raise OSError(f"could not save in {folder}, whose files are unchanged: {error}") from error
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    with _locked(folder / _MOVING):
        _move_committed(folder)
        if (whole / _CONFIG).exists():
            (whole / _CONFIG).replace(folder / _CONFIG)
        _move_committed(folder)


def check_not_a_file(folder: Path) -> None:
    """Raise if something other than a folder has this name."""
    if folder.exists() and not folder.is_dir():
        raise NeuroCRFError(f"{folder} is a file: the output must be a folder")


def check_new_folder(folder: Path) -> None:
    """Raise unless `folder` is absent or empty."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise NeuroCRFError(f"{folder} already exists: choose another name, or remove it")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keep other runs from writing in `folder` during the block, or raise if one is at work there."""
    check_not_a_file(folder)
    was_there = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(folder / _WRITING, wait=False):
            yield
    except Timeout as error:
        if Path(error.lock_file).name != _WRITING:
            raise
        raise NeuroCRFError(f"another run is writing in {folder}: choose another folder, or wait for it") from None
    finally:
        if not was_there:
            with suppress(OSError):
                folder.rmdir()  # if nothing came of the block


def read_whole_save(folder: Path, read: Callable[[], Read]) -> Read:
    """Return what `read` makes of the folder, once it has run with no save overtaking it."""
    for _ in range(_MAX_READS):
        before = _identity(folder / _CONFIG)
        finish_save(folder)
        try:
            found = read()
        except Exception:
            if _identity(folder / _CONFIG) == before:
                raise
        else:
            if _identity(folder / _CONFIG) == before:
                return found
    raise NeuroCRFError(f"{folder} is saved anew faster than it can be read: open a copy")


def finish_save(folder: Path) -> None:
    """Move into `folder` the remaining files of any committed save, or wait for the process that is moving them."""
    if os.path.isdir(folder) and _committed(folder):  # noqa: PTH112  (it may be a Hub id, and no valid path)
        with _locked(folder / _MOVING):
            _move_committed(folder)


@contextmanager
def _locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock, which the system frees if the process dies. Its file is there only meanwhile."""
    with FileLock(path, blocking=wait):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _committed(folder: Path) -> list[Path]:
    return [whole for whole in folder.glob(f"{_DRAFT}*{_WHOLE}") if not (whole / _CONFIG).exists()]


def _move_committed(folder: Path) -> None:
    for whole in _committed(folder):
        with suppress(FileNotFoundError):
            for name in filter(_WEIGHTS.fullmatch, (whole / _STALE).read_text().splitlines()):
                (folder / name).unlink(missing_ok=True)
        for parent, _, names in os.walk(whole):
            target = folder / Path(parent).relative_to(whole)
            target.mkdir(exist_ok=True)
            for name in sorted(set(names) - {_STALE}):
                with suppress(FileNotFoundError):
                    Path(parent, name).replace(target / name)
        shutil.rmtree(whole, ignore_errors=True)


def discard_drafts(folder: Path, seconds_old: float = 0) -> None:
    """Delete the drafts of saves that were never committed, if they are at least `seconds_old`."""
    finish_save(folder)
    for draft in folder.glob(f"{_DRAFT}*"):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime >= seconds_old:
                shutil.rmtree(draft)


def _replaced_weights(folder: Path, draft: Path) -> list[str]:
    """List the old weight files that must be deleted, since they could be loaded in place of the new ones.

    They are those of the same variant as a new file, such as old shards, that no new file overwrites.
    """

    def variants(place: Path) -> dict[str, str | None]:
        return {path.name: found[1] or found[2] for path in place.iterdir() if (found := _WEIGHTS.fullmatch(path.name))}

    new = variants(draft)
    return [name for name, variant in variants(folder).items() if name not in new and variant in new.values()]
