"""Configurations over several seeds: their means and spreads, and whether they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.training.experiments.log import Run
from hf_neurocrf.training.experiments.plot import plot_precision_and_recall
from hf_neurocrf.training.experiments.running import Job, require, run_all

PLOT_FILE = "precision-recall.png"


@dataclass(frozen=True)
class Summary:
    """Of one configuration's F1, or accuracy for plain tags, over the runs that did not diverge."""

    runs: list[Run]
    diverged: int
    mean: float | None
    deviation: float | None  # the sample standard deviation

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Summary":
        ended = [run for run in runs if not run.diverged]
        scores = [run.score for run in ended]
        return cls(
            ended, len(runs) - len(ended), fmean(scores) if scores else None, stdev(scores) if scores[1:] else None
        )


@dataclass(frozen=True)
class Difference:
    """The second's mean less the first's, and Welch's two-sided test.

    The test needs two runs a side, and some spread. Scores of different splits, or of different kinds, have neither.
    """

    first: str
    second: str
    difference: float | None
    p: float | None


@dataclass(frozen=True)
class Comparison:
    configurations: dict[str, Summary]
    differences: list[Difference]  # of every pair

    @classmethod
    def of(cls, runs: Mapping[str, Sequence[Run]]) -> "Comparison":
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
    """Train each configuration at the seeds 1 to `seeds`, and plot precision against recall in `output`.

    Runs that `output` has are not repeated, and killed ones resume, so seeds and configurations can be added later.

    Args:
        configurations: by name, the arguments of `train` in which each differs.
        jobs: how many runs at once; by default one for each core, up to 4, or one on a GPU.
        shared: the other arguments of `train`, such as `sentences` and `test`. `model_settings` are merged.
    """
    require("scipy", "matplotlib")
    if not configurations or seeds < 1:
        raise NeuroCRFError("give at least one configuration and one seed")
    named = {name: merged(shared, own) for name, own in configurations.items()}
    log = run_all(named, range(1, seeds + 1), Path(output), jobs, keep_models)
    comparison = Comparison.of({name: [log.runs[name, seed] for seed in range(1, seeds + 1)] for name in named})
    panel = {name: summary.runs for name, summary in comparison.configurations.items()}
    plot_precision_and_recall({"": panel}, Path(output, PLOT_FILE))
    return comparison


def merged(shared: Job, own: Job) -> Job:
    settings = {**(shared.get("model_settings") or {}), **(own.get("model_settings") or {})}
    return {**shared, **own, "model_settings": settings}


def _welch(first: Summary, second: Summary) -> tuple[float | None, float | None]:
    from scipy.stats import ttest_ind_from_stats

    if (
        first.mean is None
        or second.mean is None
        or len({(r.split, r.f1 is None) for r in first.runs + second.runs}) > 1
    ):
        return None, None
    if first.deviation is None or second.deviation is None or not (first.deviation or second.deviation):
        return second.mean - first.mean, None
    sides = [figure for side in (first, second) for figure in (side.mean, side.deviation, len(side.runs))]
    return second.mean - first.mean, float(ttest_ind_from_stats(*sides, equal_var=False).pvalue)
