"""Training each configuration at each seed, in several processes, and skipping what is done."""

import logging
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import torch

from hf_neurocrf.bulk.workers import end_with_parent
from hf_neurocrf.errors import DivergedError, NeuroCRFError
from hf_neurocrf.hub.push import model_files
from hf_neurocrf.hub.saving import finish_save, sole_writer
from hf_neurocrf.messages import argument, option_names, printable, showing_options
from hf_neurocrf.training.building.model_settings import InputSettings, listed_gazetteers
from hf_neurocrf.training.experiments.identity import Job, identify
from hf_neurocrf.training.experiments.log import Configuration, Run, RunLog
from hf_neurocrf.training.fitting import checkpoints
from hf_neurocrf.training.fitting.fingerprints import fingerprint
from hf_neurocrf.training.train import train

logger = logging.getLogger(__name__)

MODELS_FOLDER = "models"

_OF_ONE_RUN = {"seed", "output", "output_dir", "push_to_hub", "hub_model_id", "resume_from_checkpoint"}
_MAX_DEFAULT_JOBS = 4  # each holds a model, its optimiser and the data


def require(*modules: str) -> None:
    """Raise unless these modules of the `experiments` extra are installed."""
    if missing := [name for name in modules if not find_spec(name)]:
        raise NeuroCRFError(f"this needs {missing[0]}: install this package with its `experiments` extra")


def run_all(
    named: Mapping[str, Job], seeds: Sequence[int], output: Path, jobs: int | None, keep_models: bool
) -> RunLog:
    """Train each named job at each seed, except for the runs that `output` has, and return the log of them all."""
    if shared := _OF_ONE_RUN & {key for job in named.values() for key in job}:
        raise NeuroCRFError(f"{argument(min(shared))} is for a single run, and an experiment makes many")
    if jobs is None:
        jobs = 1 if torch.accelerator.is_available() else min(joblib.cpu_count(), _MAX_DEFAULT_JOBS)
    named = {name: _checked(job) for name, job in named.items()}
    configurations = identify(named)
    with sole_writer(output):
        finish_save(output)
        log = RunLog(output)
        for configuration in configurations.values():
            log.check(configuration)
        # Seed by seed, so that a mistake in any configuration shows early.
        left = [(name, seed) for seed in seeds for name in named if (name, seed) not in log.runs]
        logger.info(f"{len(left)} of {len(seeds) * len(named)} runs to do, {min(jobs, len(left))} at a time")
        if keep_models and len(left) < len(seeds) * len(named):
            logger.warning("runs that are done are not repeated, so any model that they did not keep stays gone")
        folders = {(name, seed): _folder(output, configurations[name], seed) for name, seed in left}
        for done, (run, card) in enumerate(_run_in_parallel(named, folders, jobs), 1):
            log.add(run, replace(configurations[run.name], card=card))
            if not keep_models:
                shutil.rmtree(folders[run.name, run.seed])
            result = "diverged" if run.diverged else f"{run.split} {100 * run.score:.2f} in {run.seconds:.0f} s"
            logger.info(f"{done}/{len(left)} {printable(run.name)}, seed {run.seed}: {result}")
    if (output / MODELS_FOLDER).is_dir() and not any((output / MODELS_FOLDER).iterdir()):
        (output / MODELS_FOLDER).rmdir()
    return log


def _run_in_parallel(
    named: Mapping[str, Job], folders: Mapping[tuple[str, int], Path], jobs: int
) -> Iterator[tuple[Run, Any]]:
    """Train in each folder, which is keyed by a name and a seed. Yield each run as it ends, with its card's fields."""
    calls = (
        joblib.delayed(_run)(name, seed, named[name], folder, os.getpid(), option_names())
        for (name, seed), folder in folders.items()
    )
    pool = joblib.Parallel(jobs if len(folders) > 1 else 1, return_as="generator_unordered", batch_size=1)
    warn_once = cache(logger.warning)
    for run, card, warnings in pool(calls):
        for warning in warnings:
            warn_once(warning)
        yield run, card


def _checked(job: Job) -> Job:
    """Check the types of a job's settings, and return it with its gazetteers as lists, which many runs can read."""
    settings = dict(job.get("model_settings") or {})
    InputSettings.among(settings)
    if "gazetteers" in settings:
        settings["gazetteers"] = listed_gazetteers(settings["gazetteers"])
    return {**job, "model_settings": settings}


def _folder(output: Path, configuration: Configuration, seed: int) -> Path:
    """Return a run's own folder. Its name has a digest, because two runs' names may differ only in punctuation."""
    digest = fingerprint([], [configuration.name, configuration.fingerprint])[:6]
    return output / MODELS_FOLDER / f"{re.sub(r'[^A-Za-z0-9]+', '-', configuration.name)[:60]}-{digest}-seed-{seed}"


def _run(
    name: str, seed: int, job: Job, folder: Path, parent: int, options: Mapping[str, str]
) -> tuple[Run, Any, list[str]]:
    """Train once, perhaps in a worker process, and return the run, the fields of its card, and its warnings.

    Args:
        name, seed, job, folder: the run to make, and where.
        parent: the id of the process that runs the experiment.
        options: how that process's messages name arguments.
    """
    if os.getpid() != parent:
        end_with_parent()  # or it would train on, in a folder that a repeated command takes
    if model_files(folder) and not checkpoints.was_saving(folder):  # it finished, but was killed before it was logged
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    try:
        with _logging_to(folder / "training.log") as warnings, showing_options(options):
            result = train(output=folder, seed=seed, **{"disable_tqdm": True, **job})
    except DivergedError:
        return Run(name, seed, diverged=True), None, warnings
    except NeuroCRFError as error:
        raise NeuroCRFError(f"{name}: {error}") from error
    scores, kept = result.scores, result.kept
    assert scores.macro
    figures: dict[str, Any] = {"precision": scores.macro.precision, "recall": scores.macro.recall, **scores.headline()}
    figures |= {"validation": kept.get("f1" if "f1" in kept else "accuracy"), "epoch": kept["epoch"]}
    figures = {key: round(value, 6) for key, value in figures.items() if value is not None}
    figures |= {"seconds": round(time.perf_counter() - started, 1), "threads": torch.get_num_threads()}
    return Run(name, seed, split=result.split, **figures), asdict(replace(result.card, name=name)), warnings


@contextmanager
def _logging_to(path: Path) -> Iterator[list[str]]:
    """Send the log and stderr to a file, since runs at once would garble the terminal. Yields the warnings."""
    package, warnings = logging.getLogger("hf_neurocrf"), []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return True

    with path.open("a", encoding="utf-8") as file, redirect_stderr(file):
        handler, before = logging.StreamHandler(file), (package.level, package.propagate)
        handler.addFilter(note)
        package.addHandler(handler)
        package.setLevel(logging.INFO)
        package.propagate = False
        try:
            yield warnings
        finally:
            package.removeHandler(handler)
            package.setLevel(before[0])
            package.propagate = before[1]
