"""The commands that make many runs."""

import json
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer
from typer import Context, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.report import percent, print_table
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.cli.training_options import ModelOptions, RunOptions
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.training.experiments import comparison, searching

Folder = Annotated[Path, Option(help="The folder for the results. Runs that it has are not repeated.")]
Jobs = Annotated[int | None, Option(min=1, help="Runs at once: by default one a core, up to 4, or one on a GPU.")]
KeepModels = Annotated[bool, Option("--keep-models", help="Keep each run's model in the folder.")]
Range = Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", rich_help_panel="Ranges to search")]


def search(
    context: Context,
    settings: RunOptions,
    model: ModelOptions,
    source: Source,
    output: Folder,
    trials: Annotated[int, Option(min=1)] = 20,
    seed: Annotated[int, Option(help="Of the draws, and of every run.")] = 42,
    learning_rate_range: Range = None,
    hidden_size_range: Range = None,
    lstm_size_range: Range = None,
    weight_decay_range: Range = None,
    dropout_range: Range = None,
    jobs: Jobs = None,
    keep_models: KeepModels = False,
    as_json: options.Json = False,
) -> None:
    """Random search over the learning rate, hidden size, weight decay and dropout, scored on validation data.

    It takes the options of train. A setting that they fix, as --dropout 0 does, is not searched.
    """
    ranges = {
        "learning_rate": learning_rate_range,
        "hidden_size": hidden_size_range,
        "lstm_size": lstm_size_range,
        "weight_decay": weight_decay_range,
        "dropout": dropout_range,
    }
    job = settings.job(source, model, context.args, with_test=False)
    job |= {"trials": trials, "seed": seed, "jobs": jobs, "keep_models": keep_models}
    study = searching.search(output=output, ranges={name: ends for name, ends in ranges.items() if ends}, **job)
    rows: list[dict[str, Any]] = [
        {"trial": trial.number, "score": trial.value, "epoch": trial.user_attrs.get("epoch"), "settings": trial.params}
        for trial in sorted(study.trials, key=lambda trial: 1 if trial.value is None else -trial.value)
    ]
    best = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in rows[0]["settings"].items())
    if as_json:
        print(json.dumps({"best": rows[0], "options": best, "trials": rows}))
        return
    table = []
    for row in rows:
        outcome = ["diverged", ""] if row["score"] is None else [percent(row["score"]), f"{row['epoch']:.3g}"]
        table.append([row["trial"], *outcome, *row["settings"].values()])
    print_table(["trial", "validation", "epoch", *(name.replace("_", " ") for name in rows[0]["settings"])], table)
    print(f"best: {best}")


def compare(
    context: Context,
    output: Folder,
    configurations: Annotated[
        list[str], Option("--config", metavar="NAME=OPTIONS", help="Such as 'full=--head full-rank'. Repeat.")
    ],
    seeds: Annotated[int, Option(min=1, help="Each runs at the seeds from 1 to this.")] = 5,
    jobs: Jobs = None,
    keep_models: KeepModels = False,
    as_json: options.Json = False,
) -> None:
    """Train several configurations over several seeds, test whether they differ, and plot precision against recall.

    Any other option, such as --train or --test, is an option of train that all the configurations share.
    """
    named = {}
    for option in configurations:
        name, _, own = option.partition("=")
        if not name.strip() or name.startswith("-") or name in named or (" -" in name and not own):
            raise NeuroCRFError(
                f"--config takes a new name, =, and options, as in 'full=--head full-rank'; got {option!r}"
            )
        try:
            words = shlex.split(own)
        except ValueError as error:
            raise NeuroCRFError(f"cannot read the options of {name!r}: {error}") from error
        named[name] = _JOB([*context.args, *words], prog_name="neurocrf compare", standalone_mode=False)
    found = comparison.compare(named, output, seeds=seeds, jobs=jobs, keep_models=keep_models)
    print(f"the runs and {comparison.PLOT_FILE} are in {output}", file=sys.stderr)
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        _print_comparison(found)


def _job(context: Context, settings: RunOptions, model: ModelOptions, source: Source) -> dict[str, Any]:
    return settings.job(source, model, context.args)


_JOB = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
_JOB.command(context_settings=options.OPEN_ENDED, add_help_option=False)(options.with_groups(_job))


def _print_comparison(found: comparison.Comparison) -> None:
    rows = []
    for name, summary in found.configurations.items():
        runs, scores = summary.runs, [run.score for run in summary.runs]
        count = f"{len(runs)} (and {summary.diverged} diverged)" if summary.diverged else len(runs)
        figures = [summary.mean, summary.deviation, min(scores, default=None), max(scores, default=None)]
        figures += [fmean(getattr(run, key) for run in runs) if runs else None for key in ("precision", "recall")]
        scored = f"{runs[0].split} {'accuracy' if runs[0].f1 is None else 'F1'}" if runs else ""
        rows.append([name, scored, count, *map(percent, figures)])
    print_table(["", "score", "seeds", "mean", "sd", "least", "most", "precision", "recall"], rows, words=2)
    if found.differences:
        print()
        print_table(
            ["", "less", "difference", "Welch's p"],
            [
                [d.second, d.first, percent(d.difference, "+"), "-" if d.p is None else f"{d.p:.2g}"]
                for d in found.differences
            ],
            words=2,
        )
