"""A run's checkpoints, from which the same run resumes after a kill."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError

FOLDER = "checkpoints"

_RUN_FILE = "neurocrf-run-{}"  # empty, so that it cannot be half written
_PARTS = ("model*.safetensors", "optimizer.*", "scheduler.pt", "rng_state*.pth")


def fingerprint(parts: Iterable[Iterable[Sentence]], settings: Any) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
    for sentences in parts:
        for s in sentences:
            digest.update(repr([list(s.words), list(s.tags), dict(s.columns)]).encode())
        digest.update(b"\n")
    return digest.hexdigest()[:16]


def note_saving(folder: Path, run: str) -> None:
    (folder / _RUN_FILE.format(f"{run}.saving")).touch()


def was_saving(output: Path, run: str = "*") -> bool:
    """Whether a run was killed while it saved its model in `output`, whose files are then its own."""
    return any((output / FOLDER).glob(_RUN_FILE.format(f"{run}.saving")))


def claim(folder: Path, run: str) -> str | None:
    """Mark the folder as this run's, and return its last checkpoint to go on from. Any later ones are removed."""
    marker = folder / _RUN_FILE.format(run)
    if not marker.exists():
        if any(folder.glob("checkpoint-*")):
            raise NeuroCRFError(
                f"{folder} holds the checkpoints of a run with other data or settings: repeat that run to finish it, "
                "or remove the folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        for other in folder.glob(_RUN_FILE.format("*")):
            other.unlink()
        marker.touch()
    for checkpoint in _latest_first(folder):
        if _can_resume(checkpoint):
            return str(checkpoint)
        shutil.rmtree(checkpoint)
    return None


def release(folder: Path) -> None:
    """Remove what the run put in the folder, its markers last, and then the folder if that is all."""
    for checkpoint in _latest_first(folder):
        (checkpoint / "trainer_state.json").unlink(missing_ok=True)
        shutil.rmtree(checkpoint)
    for marker in sorted(folder.glob(_RUN_FILE.format("*"))):
        marker.unlink()
    with suppress(OSError):
        folder.rmdir()


def _latest_first(folder: Path) -> list[Path]:
    steps = {
        int(step): path for path in folder.glob("checkpoint-*") if (step := path.name.partition("-")[2]).isdecimal()
    }
    return [steps[step] for step in sorted(steps, reverse=True)]


def _can_resume(checkpoint: Path) -> bool:
    """The Trainer writes its state last. From a checkpoint at which it stopped early, it would train on."""
    try:
        state = json.loads((checkpoint / "trainer_state.json").read_text())
    except (OSError, ValueError):
        return False
    stopped = state["stateful_callbacks"]["TrainerControl"]["args"]["should_training_stop"]
    whole = all(any(checkpoint.glob(pattern)) for pattern in _PARTS)
    return whole and (state["global_step"] >= state["max_steps"] or not stopped)
