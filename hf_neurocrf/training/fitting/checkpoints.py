"""A run's checkpoints, from which the same run resumes after a kill."""

import json
import logging
import shutil
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from safetensors import SafetensorError, safe_open

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.push import model_files
from hf_neurocrf.hub.saving import check_not_a_file

logger = logging.getLogger(__name__)

FOLDER = "checkpoints"

_RUN_FILE = "neurocrf-run-{}"  # a marker, which is empty so that it cannot be half written
_PASSED_OVER = "passed-over-"
_MODEL_FILES, _TRAINING_FILES = ["*model*"], ["optimizer*", "scheduler.pt", "rng_state*.pth"]  # FSDP's too


def check_output(output: Path, run: str | None = "*") -> None:
    """Refuse an output folder that holds a model, unless `run` was killed while it saved that model there.

    `run` is a run's fingerprint, "*" for any run, or None for none.
    """
    check_not_a_file(output)
    if (found := model_files(output)) and not (run and was_saving(output, run)):
        raise NeuroCRFError(f"{output} already holds a model's {found[0].name}: choose another folder, or remove it")


def set_resumption(arguments: Any, run: str, must_claim: bool) -> None:
    """Point the `TrainingArguments` of every process at this run's last checkpoint, unless the user named another.

    With `must_claim`, the folder of checkpoints is checked and marked as this run's even if the user did.
    """
    automatic = arguments.resume_from_checkpoint in (None, True, "True", "true")
    folder, found = Path(arguments.output_dir), None
    if arguments.should_save and (automatic or must_claim):
        _claim(folder, run)
        found = _last_usable(folder, arguments.save_only_model) if automatic else None
    (found,) = broadcast_object_list([found])
    if automatic:
        arguments.resume_from_checkpoint = found
    if arguments.resume_from_checkpoint:
        logger.info(f"resuming from {arguments.resume_from_checkpoint}")


def note_saving(folder: Path, run: str) -> None:
    """Mark that `run` has begun to save its model, so that if it is killed it may save over its own files."""
    (folder / _RUN_FILE.format(f"{run}.saving")).touch()


def was_saving(output: Path, run: str = "*") -> bool:
    """Tell whether a run was killed while it saved its model in `output`."""
    return any((output / FOLDER).glob(_RUN_FILE.format(f"{run}.saving")))


def _claim(folder: Path, run: str) -> None:
    """Mark the folder as this run's, unless it holds another's checkpoints."""
    marker = folder / _RUN_FILE.format(run)
    if not marker.exists():
        if any(folder.glob("checkpoint-*")):
            raise NeuroCRFError(
                f"{folder} holds the checkpoints of a run with other data or settings, or from another version of this "
                "package: repeat that run as it was to finish it, or remove the folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        for other in folder.glob(_RUN_FILE.format("*")):
            other.unlink()
        marker.touch()


def _last_usable(folder: Path, model_only: bool) -> str | None:
    """Return the last checkpoint to resume from, if any. Later ones are renamed, or the Trainer would keep them."""
    for checkpoint in _latest_first(folder):
        if _can_resume(checkpoint, model_only):
            return str(checkpoint)
        logger.warning(f"passing over {checkpoint}, which is not whole or is where the run stopped early")
        checkpoint.rename(folder / f"{_PASSED_OVER}{checkpoint.name}-{time.time_ns()}")
    return None


def release(folder: Path) -> None:
    """Remove the run's checkpoints, then its markers, and then the folder if nothing else is in it."""
    for checkpoint in [*_latest_first(folder), *folder.glob(f"{_PASSED_OVER}*")]:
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


def _can_resume(checkpoint: Path, model_only: bool) -> bool:
    """Tell whether a checkpoint is whole, and is not one at which the run stopped early.

    The Trainer writes its state file last. If it resumed from where it had stopped early, it would go on training.
    """
    try:
        state = json.loads((checkpoint / "trainer_state.json").read_text())
    except (OSError, ValueError):
        return False
    stopped = state["stateful_callbacks"]["TrainerControl"]["args"]["should_training_stop"]
    needed = _MODEL_FILES if model_only else _MODEL_FILES + _TRAINING_FILES
    whole = all(any(checkpoint.glob(pattern)) for pattern in needed) and all(map(_is_whole, checkpoint.iterdir()))
    return whole and (state["global_step"] >= state["max_steps"] or not stopped)


def _is_whole(file: Path) -> bool:
    """Tell whether a file of weights, of state or of JSON was not cut short. Any other file passes."""
    if file.suffix == ".json":
        with suppress(ValueError):
            return json.loads(file.read_bytes()) is not None
        return False
    if file.suffix == ".safetensors":
        with suppress(SafetensorError), safe_open(file, "pt"):
            return True
        return False
    return file.suffix not in (".pt", ".pth", ".bin") or zipfile.is_zipfile(file)  # `torch.save` writes archives
