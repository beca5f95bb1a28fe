"""Configurations over several seeds: their means and spreads, and whether they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.training.experiments.identity import Job
from hf_neurocrf.training.experiments.jobs import require, run_all
from hf_neurocrf.training.experiments.log import Run
from hf_neurocrf.training.experiments.plot import plot_precision_and_recall

PLOT_FILE = "precision-recall.png"


@dataclass(frozen=True)
class Summary:
    """One configuration's F1, or accuracy for plain tags, over its seeds.

    Attributes:
        runs: the runs that did not diverge.
        diverged: how many others there were.
        mean: the mean score, as a fraction, or None if every run diverged.
        deviation: the sample standard deviation, or None with fewer than two runs.
    """

    runs: list[Run]
    diverged: int
    mean: float | None
    deviation: float | None

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Summary":
        """Summarise the runs of one configuration."""
        ended = [run for run in runs if not run.diverged]
        scores = [run.score for run in ended]
        mean = fmean(scores) if scores else None
        deviation = stdev(scores) if len(scores) > 1 else None
        return cls(ended, len(runs) - len(ended), mean, deviation)


@dataclass(frozen=True)
class Difference:
    """How two configurations' mean scores differ.

    Attributes:
        first, second: their names.
        difference: the second's mean less the first's, or None if their scores are of different splits or kinds.
        p: the two-sided p of Welch's t-test, or None without two runs on each side and some spread.
    """

    first: str
    second: str
    difference: float | None
    p: float | None


@dataclass(frozen=True)
class Comparison:
    """What `compare` returns.

    Attributes:
        configurations: each configuration's `Summary`, by name.
        differences: a `Difference` for each pair of configurations.
    """

    configurations: dict[str, Summary]
    differences: list[Difference]

    @classmethod
    def of(cls, runs: Mapping[str, Sequence[Run]]) -> "Comparison":
        """Compare configurations, given each one's runs by name."""
        summaries = {name: Summary.of(own) for name, own in runs.items()}
        return cls(summaries, [Difference(a, b, *_welch(summaries[a], summaries[b])) for a, b in combinations(runs, 2)])


def compare(
    configurations: Mapping[str, Job],
    output: str | Path,
    *,
    seeds: int = 5,
    jobs: int | None = None,
    keep_models: bool = False,
    **shared: Any,
) -> Comparison:
    """Train several configurations at several seeds, and test whether their mean scores differ.

    Runs that `output` already has are not repeated, and killed ones resume, so seeds and configurations can be added
    later. This needs the package's `experiments` extra.

    Args:
        configurations: for each name, the arguments of `train` in which that configuration differs.
        output: the folder for the runs' scores, and for a plot of precision against recall.
        seeds: each configuration is trained at the seeds from 1 to this.
        jobs: how many runs at once: by default one for each core, up to 4, or one on a GPU.
        keep_models: whether to keep each run's model, under `output`.
        **shared: the other arguments of `train`, such as `sentences` and `test`. `model_settings` is merged with
            each configuration's own.

    Returns:
        Each configuration's mean and spread, and for each pair the difference and Welch's p. Scores are of the test
        data, or without that of the validation data.

    Raises:
        NeuroCRFError: if `output` holds runs of the same name that had other data, settings or defaults.

    Examples:
        >>> from hf_neurocrf import compare, read_corpus
        >>> shared = {"sentences": read_corpus("examples/data/train.conll"), "num_train_epochs": 1, "jobs": 1}
        >>> found = compare({"low": {}, "full": {"head": "full-rank"}}, "runs/heads", seeds=2, **shared)
        >>> len(found.configurations["full"].runs)
        2
    """
    require("scipy", "matplotlib")
    if not configurations or seeds < 1:
        raise NeuroCRFError("give at least one configuration and one seed")
    named = {name: merged(shared, own) for name, own in configurations.items()}
    log = run_all(named, range(1, seeds + 1), Path(output), jobs, keep_models)
    comparison = Comparison.of({name: [log.runs[name, seed] for seed in range(1, seeds + 1)] for name in named})
    runs = {name: summary.runs for name, summary in comparison.configurations.items()}
    plot_precision_and_recall(runs, Path(output, PLOT_FILE))
    return comparison


def merged(shared: Job, own: Job) -> Job:
    """Return the shared arguments of `train` overridden by a configuration's own. Their `model_settings` are merged."""
    settings = {**(shared.get("model_settings") or {}), **(own.get("model_settings") or {})}
    return {**shared, **own, "model_settings": settings}


def _welch(first: Summary, second: Summary) -> tuple[float | None, float | None]:
    """Return the difference between the means and Welch's p, each None where it has no meaning."""
    from scipy.stats import ttest_ind_from_stats

    kinds_of_score = {(run.split, run.f1 is None) for run in first.runs + second.runs}
    if first.mean is None or second.mean is None or len(kinds_of_score) > 1:
        return None, None
    if first.deviation is None or second.deviation is None or not (first.deviation or second.deviation):
        return second.mean - first.mean, None
    sides = [figure for side in (first, second) for figure in (side.mean, side.deviation, len(side.runs))]
    return second.mean - first.mean, float(ttest_ind_from_stats(*sides, equal_var=False).pvalue)
