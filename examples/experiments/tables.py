"""Runs as Markdown."""

from pathlib import Path

from hf_neurocrf.training.experiments.comparison import Comparison, Summary
from hf_neurocrf.training.experiments.log import RunLog

NOT_RUN = "not run"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def score(folder: Path, name: str) -> str:
    """The mean, the standard deviation, and in brackets the number of seeds."""
    summary = Summary.of(RunLog(folder).of(name))
    if summary.mean is None:
        return "diverged" if summary.diverged else NOT_RUN
    spread = "" if summary.deviation is None else f" ± {100 * summary.deviation:.2f}"
    diverged = f"; {summary.diverged} more diverged" if summary.diverged else ""
    return f"{100 * summary.mean:.2f}{spread} ({len(summary.runs)}{diverged})"


def gain(folder: Path, first: str, second: str) -> str:
    """Of the second over the first, with Welch's p."""
    (found,) = Comparison.of({name: RunLog(folder).of(name) for name in (first, second)}).differences
    if found.difference is None:
        return ""
    return f"{100 * found.difference:+.2f}" + ("" if found.p is None else f", p = {found.p:.2g}")
