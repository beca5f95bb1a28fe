"""The train command."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from hf_neurocrf.bulk.readers import read_texts
from hf_neurocrf.cli import options
from hf_neurocrf.cli.compiling import compiling_ahead
from hf_neurocrf.cli.report import print_scores
from hf_neurocrf.cli.rule_options import read_patterns, read_terms
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.cli.tag import Input
from hf_neurocrf.cli.training_options import DataOptions, ModelOptions, shareable, train_arguments
from hf_neurocrf.corpus.predictions import check_predictions_file, write_predictions
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.messages import showing_options
from hf_neurocrf.training.run_options import TrainingOptions


def _raw_option(help_text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help_text, rich_help_panel="Learning from raw texts", **settings)


@dataclass
class RawTextOptions:
    """The options that name raw texts, and the teacher or the terms that label them."""

    teacher: Annotated[
        str | None, _raw_option("A slower, better model to learn from: ours, a bundle or a stock token classifier.")
    ] = None
    unlabelled: Annotated[
        list[Path] | None,
        _raw_option("Raw texts to learn from, in any format that tag reads. Repeatable.", metavar="FILE"),
    ] = None
    teacher_temperature: Annotated[
        float | None,
        _raw_option("How much to soften its distribution: 2 by default, or 0 for its best tags alone."),
    ] = None
    teacher_cache: Annotated[Path | None, _raw_option("A file that keeps the teacher's tags for later runs.")] = None

    terms: Annotated[
        list[str] | None,
        _raw_option(
            "A file of a type's terms, one on each line, to label the texts by. Repeatable.", metavar="TYPE=FILE"
        ),
    ] = None
    patterns: Annotated[
        list[str] | None,
        _raw_option("A regular expression to label the texts by. Repeatable.", "--pattern", metavar="TYPE=REGEX"),
    ] = None

    def __post_init__(self) -> None:
        if not self.unlabelled and any(value is not None for value in asdict(self).values()):
            given = "--terms" if self.terms else "--pattern" if self.patterns else "--teacher"
            raise NeuroCRFError(f"teaching takes both {given} and --unlabelled")

    def arguments(self, source: Source, labelled: Sequence[Sentence] | None) -> dict[str, Any]:
        """Read the texts, and return the arguments of `train` that these options and the `labelled` data give."""
        if not self.unlabelled:
            return {}
        reading = Input(text_column=source.text_column, encoding=source.encoding)
        records = (
            read_texts(reading.source(file, None), Problems(source.on_error.lower())) for file in self.unlabelled
        )
        texts = [text for file in records for _, text, _ in file]
        found: dict[str, Any] = {name: value for name, value in asdict(self).items() if name.startswith("teacher")}
        if self.terms or self.patterns:
            from hf_neurocrf.training.preparing.raw_texts import label_by_terms

            matched = label_by_terms(texts, read_terms(self.terms, source.encoding), read_patterns(self.patterns))
            found["sentences"] = [*matched, *(labelled or ())]
        return found | {"unlabelled": texts}


def train(
    invocation: Context,
    data: DataOptions,
    training: TrainingOptions,
    model: ModelOptions,
    source: Source,
    raw: RawTextOptions,
    output: options.Output,
    seed: Annotated[int, Option(help="The random seed.")] = 42,
    predictions: options.Predictions = None,
    as_json: options.Json = False,
) -> None:
    """Train a tagger, save it, and print its scores on the test file, or else on the validation data.

    After a kill, the same command goes on from the last checkpoint.

    Any field of Transformers' TrainingArguments is an option too, such as --learning-rate 3e-5. On a CPU with
    bfloat16 instructions, a base-size transformer trains in mixed precision, unless you give --bf16 false.
    """
    invocation.with_resource(compiling_ahead())
    from accelerate import PartialState

    from hf_neurocrf.training.fitting.checkpoints import check_output
    from hf_neurocrf.training.train import train as train_model

    check_output(output)
    check_predictions_file(predictions)
    first_raw = next(iter(raw.unlabelled or ()), None)
    # Beside raw texts, --text-column is theirs, and --word-column names a labelled file's texts.
    labelled = replace(source, text_column=None) if first_raw else source
    with showing_options({"Columns(word=NAME)": "--word-column"} if first_raw else {}):
        job = train_arguments(data, training, model, labelled, invocation.args, unlabelled=first_raw)
    job |= raw.arguments(source, job["sentences"])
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
        elif before in ("--gazetteer", "--terms") and "=" in word:
            name, _, path = word.partition("=")
            shown.append(f"{name}={shareable(path)}")
        elif before == "--types":
            path, _, names = word.rpartition("=")
            shown.append(f"{shareable(path)}={names}")
        else:
            shown.append(shareable(word))
    return shlex.join(shown)
