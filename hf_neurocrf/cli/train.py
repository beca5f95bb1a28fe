"""The train command."""

import shlex
import sys
from dataclasses import asdict, fields
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NoReturn

import transformers
from accelerate import PartialState
from typer import Context, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.report import print_scores
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.corpus.convert import check_predictions_file, write_predictions
from hf_neurocrf.corpus.sentence import Columns
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.training import run


def _window(help_text: str, *names: str) -> Any:
    return Option(*names, help=help_text, rich_help_panel="The window encoder")


def train(
    context: Context,
    source: Source,
    output: options.Output,
    training: Annotated[str | None, Option("--train", help="A corpus, in any format that the manual lists.")] = None,
    validation: Annotated[
        str | None, Option(help="By default a tenth of the training data, up to 500 sentences.")
    ] = None,
    test: Annotated[str | None, Option(help="Scored once, at the end.")] = None,
    encoder: Annotated[
        str, Option(help="window, a transformer's Hub id or folder, or a NeuroCRF to train further.")
    ] = "window",
    head: Annotated[str | None, Option(help="low-rank (the default), full-rank or softmax.")] = None,
    constrained: options.Constrained = None,
    model_scheme: Annotated[
        str | None, Option(help="The scheme that the model learns span tags in; by default BIOES.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="The most to train for.")] = None,
    seed: int = 42,
    head_learning_rate: Annotated[float | None, Option(min=0, help="--learning-rate sets the encoder's.")] = None,
    patience: Annotated[int | None, Option(min=1, help="Evaluations without a better score before stopping.")] = None,
    predictions: options.Predictions = None,
    as_json: options.Json = False,
    vectors: Annotated[
        list[str] | None, _window("A GloVe, word2vec or fastText text file, or a model. Repeat to join.")
    ] = None,
    features: Annotated[
        list[str] | None, _window("caps, shape, prefixN or suffixN. Repeat for several.", "--feature")
    ] = None,
    window: Annotated[int | None, _window("Words seen at once.")] = None,
    hidden_size: Annotated[int | None, _window("Units in the hidden layer.")] = None,
    activation: Annotated[str | None, _window("relu, hardtanh, tanh, gelu and so on.")] = None,
    dropout: Annotated[float | None, _window("On the hidden layer.")] = None,
    input_dropout: Annotated[float | None, _window("On the embeddings.")] = None,
    vectors_encoding: options.VectorsEncoding = None,
) -> None:
    """Train a tagger, save it, and print its scores on the test file, or else on the validation data.

    After a kill, the same command goes on from the last checkpoint.

    Any field of Transformers' TrainingArguments is an option too, such as --learning-rate 3e-5 or --bf16.
    """
    run.check_output(output)
    check_predictions_file(predictions)
    arguments = _given(seed=seed, num_train_epochs=epochs) | _training_arguments(context.args)
    columns = source.columns(Columns())
    settings = _given(
        vectors=vectors,
        vectors_encoding=vectors_encoding,
        features=features,
        window=window,
        hidden_size=hidden_size,
        hidden_act=activation,
        hidden_dropout=dropout,
        input_dropout=input_dropout,
    )
    if encoder != "window" and settings:
        raise NeuroCRFError("vectors, features and the window's sizes are for --encoder window alone")
    training, test = source.choose(training, "train"), source.choose(test, "test")
    validation = source.choose(validation, "validation", "dev")
    if not training:
        raise NeuroCRFError("give the training data: --train FILE, or --dataset NAME with a split named train")
    result = run.train(
        source.read(training),
        output,
        validation=source.read(validation) if validation else None,
        test=source.read(test) if test else None,
        encoder=encoder,
        head=head,
        scheme=source.scheme,
        model_scheme=model_scheme,
        model_settings=settings | _given(constrained=constrained, data_columns=asdict(columns)),
        head_learning_rate=head_learning_rate,
        patience=patience,
        data_name=_shareable(source.dataset or test or validation or training),
        command=_command(context.obj, output),
        **arguments,
    )
    if PartialState().is_main_process:
        print(f"saved the model in {output}; its {'test' if test else 'validation'} scores:", file=sys.stderr)
        if predictions:
            write_predictions(predictions, result.scored, result.predictions, columns.unknown_tag)
        print_scores(result.scores, as_json)


def _command(args: list[str], output: Path) -> str:
    """The command as a card may show it: without the Hub token or the folders of this machine."""
    words = [word for arg in args for word in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    private = ("--hub-token", "--hub_token", "--predictions")
    kept = [word for before, word in pairwise(["", *words]) if before not in private and word not in private]
    return shlex.join(
        ["neurocrf", *(output.resolve().name if Path(word) == output else _shareable(word) for word in kept)]
    )


def _shareable(name: str) -> str:
    """Of a path, only the last part. A Hub id stays whole."""
    return Path(name).name if Path(name).is_absolute() or Path(name).exists() else name


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _training_arguments(args: list[str]) -> dict[str, Any]:
    """The fields of `TrainingArguments` that `args` sets, and no others."""

    class Parser(transformers.HfArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise NeuroCRFError(message)

    parser = Parser(transformers.TrainingArguments, allow_abbrev=False)  # type: ignore[arg-type]
    unset = object()
    parser.set_defaults(**{field.name: unset for field in fields(transformers.TrainingArguments)})
    return {name: value for name, value in vars(parser.parse_args(args)).items() if value is not unset}
