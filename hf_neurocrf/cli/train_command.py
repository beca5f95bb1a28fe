"""The train command."""

import shlex
import sys
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from hf_neurocrf.bulk.readers import read_texts
from hf_neurocrf.cli import options
from hf_neurocrf.cli.report import print_scores
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.cli.tag import Input
from hf_neurocrf.cli.training_options import DataOptions, ModelOptions, shareable, train_arguments
from hf_neurocrf.corpus.predictions import check_predictions_file, write_predictions
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.training.run_options import TrainingOptions


def _teacher_option(help_text: str, **settings: Any) -> Any:
    return Option(help=help_text, rich_help_panel="Learning from a teacher", **settings)


@dataclass
class TeacherOptions:
    """The options that name a teacher, and the raw texts that it tags."""

    teacher: Annotated[
        str | None, _teacher_option("A slower, better model to learn from: ours, a bundle or a stock token classifier.")
    ] = None
    unlabelled: Annotated[
        list[Path] | None, _teacher_option("Raw texts for the teacher, in any format that tag reads. Repeatable.")
    ] = None
    text_column: Annotated[str | None, _teacher_option("The column of those texts. By default it is text.")] = None
    teacher_temperature: Annotated[
        float | None,
        _teacher_option("How much to soften its distribution: 2 by default, or 0 for its best tags alone."),
    ] = None
    teacher_cache: Annotated[Path | None, _teacher_option("A file that keeps the teacher's tags for later runs.")] = (
        None
    )

    def arguments(self, source: Source) -> dict[str, Any]:
        """Read the texts, and return the arguments of `train` that these options give."""
        if self == TeacherOptions():
            return {}
        if not (self.teacher and self.unlabelled):
            raise NeuroCRFError("teaching takes both --teacher and --unlabelled")
        reading = Input(text_column=self.text_column, encoding=source.encoding)
        records = (
            read_texts(reading.source(file, None), Problems(source.on_error.lower())) for file in self.unlabelled
        )
        texts = [text for file in records for _, text, _ in file]
        return {name: value for name, value in asdict(self).items() if name != "text_column"} | {"unlabelled": texts}


def train(
    invocation: Context,
    data: DataOptions,
    training: TrainingOptions,
    model: ModelOptions,
    source: Source,
    teaching: TeacherOptions,
    output: options.Output,
    seed: Annotated[int, Option(help="The random seed.")] = 42,
    predictions: options.Predictions = None,
    as_json: options.Json = False,
) -> None:
    """Train a tagger, save it, and print its scores on the test file, or else on the validation data.

    After a kill, the same command goes on from the last checkpoint.

    Any field of Transformers' TrainingArguments is an option too, such as --learning-rate 3e-5 or --bf16.
    """
    from accelerate import PartialState

    from hf_neurocrf.training.fitting.checkpoints import check_output
    from hf_neurocrf.training.train import train as train_model

    check_output(output)
    check_predictions_file(predictions)
    job = teaching.arguments(source)
    job |= train_arguments(
        data, training, model, source, invocation.args, unlabelled=next(iter(teaching.unlabelled or ()), None)
    )
    command = _command(invocation.obj, output) if invocation.obj else None  # `main` passes the arguments on as `obj`
    result = train_model(output=output, seed=seed, command=command, **job)
    if PartialState().is_main_process:
        print(f"saved the model in {output}; its {result.split} scores:", file=sys.stderr)
        print_scores(result.scores, as_json, scored=result.scored)
        if predictions:
            write_predictions(predictions, result.scored, result.predictions, source.unknown_tag, result.spans)


def _command(args: list[str], output: Path) -> str:
    """Return the command as a model card may show it: without the Hub token, and without local folders."""
    words = [word for arg in args for word in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    private = ("--hub-token", "--hub_token", "--predictions")
    shown = ["neurocrf"]
    for before, word in pairwise(["", *words]):
        if before in private or word in private:
            continue
        if before == "--set" and word.replace("-", "_").startswith(("token=", "cache_dir=", "proxies=")):
            shown.pop()
        elif Path(word) == output:
            shown.append(output.resolve().name)
        elif before == "--gazetteer" and "=" in word:
            name, _, path = word.partition("=")
            shown.append(f"{name}={shareable(path)}")
        else:
            shown.append(shareable(word))
    return shlex.join(shown)
