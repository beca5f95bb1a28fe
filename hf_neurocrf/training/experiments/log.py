"""What an experiment has found so far, in two JSON Lines files, from which it resumes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import numbered_lines
from hf_neurocrf.hub.saving import staged

RUNS_FILE, CONFIGURATIONS_FILE = "runs.jsonl", "configurations.jsonl"


@dataclass(frozen=True)
class Run:
    """The outcome of training one configuration at one seed.

    Attributes:
        name, seed: the configuration's name, and the seed.
        diverged: whether the loss stopped being finite. The remaining fields are then None.
        split: the part of the data that was scored.
        precision, recall, f1, accuracy: fractions. Plain tags have macro averages for the first two, and no `f1`.
        validation: the validation F1, or accuracy, of the epoch that was kept.
        epoch: that epoch.
        seconds, threads: how long the run took, and on how many threads.
    """

    name: str
    seed: int
    diverged: bool = False
    split: str | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    accuracy: float | None = None
    validation: float | None = None
    epoch: float | None = None
    seconds: float | None = None
    threads: int | None = None

    @property
    def score(self) -> float:
        """The F1, or for plain tags the accuracy. It is 0 for a run that diverged."""
        return (self.accuracy if self.f1 is None else self.f1) or 0.0


@dataclass(frozen=True)
class Configuration:
    """What the runs of one name were made from. Runs belong together only if `fingerprint` and `defaults` agree.

    Attributes:
        name: the user's name for it.
        fingerprint: a digest of the data, the settings and the package's version.
        settings: the arguments of `train` that were given.
        card: the fields of the model card of its lowest seed.
        defaults: the defaults that were in force for everything else.
    """

    name: str
    fingerprint: str
    settings: dict[str, Any]
    card: dict[str, Any] | None
    defaults: dict[str, Any] = field(default_factory=dict)


class RunLog:
    """The runs and configurations that an experiment's folder holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs: dict[tuple[str, int], Run] = {(run.name, run.seed): run for run in _read(folder / RUNS_FILE, Run)}
        # A name whose runs were taken out of the file by hand is free again.
        self.configurations: dict[str, Configuration] = {
            found.name: found for found in _read(folder / CONFIGURATIONS_FILE, Configuration) if self.of(found.name)
        }

    def of(self, name: str) -> list[Run]:
        """Return the runs of one configuration, in the order of their seeds."""
        return [run for (own, _), run in sorted(self.runs.items()) if own == name]

    def check(self, configuration: Configuration) -> None:
        """Refuse to mix the runs of two different things under one name."""
        name, defaults = configuration.name, configuration.defaults
        if not self.of(name):
            return
        stored = self.configurations.get(name)
        if stored is None or stored.fingerprint != configuration.fingerprint:
            raise self._refusal(name, "with other data or settings, or from another version")
        if changed := [key for key in stored.defaults if stored.defaults[key] != defaults.get(key)]:
            raise self._refusal(name, f"that were made with another default for {changed[0]}")

    def add(self, run: Run, configuration: Configuration) -> None:
        """Record a run. Its configuration is stored with the card of the lowest seed that did not diverge."""
        earlier = [other for other in self.of(run.name) if other.seed < run.seed and not other.diverged]
        if run.name not in self.configurations or not (earlier or run.diverged):
            self.configurations[run.name] = configuration
        self.runs[run.name, run.seed] = run
        self._write()

    def _write(self) -> None:
        files: dict[str, Any] = {CONFIGURATIONS_FILE: self.configurations, RUNS_FILE: self.runs}
        with staged(self.folder) as draft:
            for name, rows in files.items():
                (draft / name).write_text("".join(f"{json.dumps(asdict(rows[key]))}\n" for key in sorted(rows)))

    def _refusal(self, name: str, difference: str) -> NeuroCRFError:
        return NeuroCRFError(
            f"{self.folder} holds runs of {name!r} {difference}: choose another folder, or remove them from {RUNS_FILE}"
        )


def _read(path: Path, kind: type) -> list[Any]:
    rows = []
    for number, line in numbered_lines(path) if path.exists() else ():
        if not line.strip():
            continue
        try:
            rows.append(kind(**json.loads(line)))
        except (ValueError, TypeError, RecursionError) as error:
            raise NeuroCRFError(f"{path}:{number}: not a row that an experiment wrote: mend or remove it") from error
    return rows
