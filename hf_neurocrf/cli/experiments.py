"""The commands that make many runs."""

import json
import re
import shlex
import sys
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Context, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.compiling import compiling_ahead
from hf_neurocrf.cli.option_groups import OPEN_ENDED, with_groups
from hf_neurocrf.cli.report import percent, print_table
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.cli.training_options import DataOptions, ModelOptions, train_arguments
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.training.run_options import TrainingOptions

if TYPE_CHECKING:
    from hf_neurocrf.training.experiments.comparison import Comparison

Folder = Annotated[Path, Option(help="The folder for the results. Runs that it already holds are not repeated.")]
Jobs = Annotated[
    int | None, Option(min=1, help="How many runs at once: by default one for each core, up to 4, or one on a GPU.")
]
KeepModels = Annotated[bool, Option("--keep-models", help="Keep each run's model in the folder.")]
Range = Annotated[
    tuple[float, float] | None,
    Option(help="The lowest and highest value to try.", metavar="LOW HIGH", rich_help_panel="Ranges to search"),
]


def search(
    invocation: Context,
    data: DataOptions,
    training: TrainingOptions,
    model: ModelOptions,
    source: Source,
    output: Folder,
    trials: Annotated[int, Option(min=1, help="How many draws of settings to train.")] = 20,
    seed: Annotated[int, Option(help="The random seed for drawing the settings and for each training run.")] = 42,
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
    invocation.with_resource(compiling_ahead())
    from hf_neurocrf.training.experiments import searching

    ranges = {
        "learning_rate": learning_rate_range,
        "hidden_size": hidden_size_range,
        "lstm_size": lstm_size_range,
        "weight_decay": weight_decay_range,
        "dropout": dropout_range,
    }
    job = train_arguments(data, training, model, source, invocation.args, use_test_split=False)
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
    invocation: Context,
    output: Folder,
    configurations: Annotated[
        list[str],
        Option(
            "--config",
            metavar="NAME=OPTIONS",
            help="A name and its options of train, such as 'full=--head full-rank'. Repeatable.",
        ),
    ],
    seeds: Annotated[int, Option(min=1, help="Train each configuration at the seeds from 1 to this.")] = 5,
    jobs: Jobs = None,
    keep_models: KeepModels = False,
    as_json: options.Json = False,
) -> None:
    """Train several configurations over several seeds, test whether they differ, and plot precision against recall.

    Any other option, such as --train or --test, is an option of train that all the configurations share.
    """
    invocation.with_resource(compiling_ahead())
    from hf_neurocrf.training.experiments import comparison

    named = {}
    for option in configurations:
        name, _, own = option.partition("=")
        is_option = name.startswith("-") or (" -" in name and not own)  # the name or the = was left out
        if not name.strip() or name in named or is_option:
            raise NeuroCRFError(
                f"--config takes a new name, =, and options, as in 'full=--head full-rank'; got {option!r}"
            )
        try:
            words = _split_options(own)
        except ValueError as error:
            raise NeuroCRFError(f"cannot read the options of {name!r}: {error}") from error
        named[name] = _JOB([*invocation.args, *words], prog_name="neurocrf compare", obj=words, standalone_mode=False)
    found = comparison.compare(named, output, seeds=seeds, jobs=jobs, keep_models=keep_models)
    print(f"the runs and {comparison.PLOT_FILE} are in {output}", file=sys.stderr)
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        _print_comparison(found)


def _job(
    invocation: Context, data: DataOptions, training: TrainingOptions, model: ModelOptions, source: Source
) -> dict[str, Any]:
    """A configuration's own options come as `obj` too. Its data replaces the shared data, and is not added to it."""
    own = invocation.command.make_context(None, list(invocation.obj)).params
    data = replace(data, **{name: list(own[name]) for name in ("train", "validation", "test") if own[name]})  # type: ignore[arg-type]
    return train_arguments(data, training, model, source, invocation.args)


# A hidden command, which parses one configuration's options and returns them as arguments of `train`.
_JOB = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
_JOB.command(context_settings=OPEN_ENDED, add_help_option=False)(with_groups(_job))


def _print_comparison(found: "Comparison") -> None:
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


def _split_options(text: str) -> list[str]:
    """Split options at spaces outside quotes. A backslash escapes only a space or a quote, so `C:\\data` stays."""
    kept = re.sub(r"\\(?![\s\"'])", "\0", text)  # no argument can hold a NUL
    return [word.replace("\0", "\\") for word in shlex.split(kept)]
