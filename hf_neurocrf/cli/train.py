"""The train command."""

import sys
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, NoReturn

import transformers
from typer import Context, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.report import print_scores
from hf_neurocrf.corpus.conll import Columns, read_conll, write_predictions
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.training import run


def _window(help_text: str, *names: str) -> Any:
    return Option(*names, help=help_text, rich_help_panel="The window encoder")


def train(
    context: Context,
    train_file: Annotated[Path, Option("--train", help="A CoNLL column file, plain or gzipped.")],
    output: Annotated[Path, Option(help="The folder for the model.")],
    validation: Annotated[
        Path | None, Option(help="By default a tenth of the training file, up to 500 sentences.")
    ] = None,
    test: Annotated[Path | None, Option(help="Scored once, at the end.")] = None,
    encoder: Annotated[str, Option(help="window, or a transformer's Hub id or folder.")] = "window",
    head: Annotated[str, Option(help="low-rank, full-rank or softmax.")] = "low-rank",
    constrained: Annotated[
        bool | None,
        Option(
            "--constrained/--unconstrained",
            help="Forbid illegal transitions. The CRF heads do by default.",
            rich_help_panel="Constraints",
        ),
    ] = None,
    model_scheme: Annotated[str, Option(help="The scheme that span tags are rewritten in for the model.")] = "BIOES",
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
    word_column: options.WordColumn = None,
    tag_column: options.TagColumn = None,
    pos_column: options.PosColumn = None,
    extra_columns: options.ExtraColumns = None,
    scheme: options.SchemeName = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Train a tagger, save it, and print its scores on the test file, or else on the validation data.

    Any field of Transformers' TrainingArguments is an option too, such as --learning-rate 3e-5 or --bf16.
    """
    run.check_output(output)
    options.check_new_file(predictions)
    arguments = _given(seed=seed, num_train_epochs=epochs) | _training_arguments(context.args)
    columns = options.choose_columns(Columns(), word_column, tag_column, pos_column, extra_columns)
    settings = _given(
        vectors=vectors,
        features=features,
        window=window,
        hidden_size=hidden_size,
        hidden_act=activation,
        hidden_dropout=dropout,
        input_dropout=input_dropout,
    )
    if encoder != "window" and (settings or columns.extra):
        raise NeuroCRFError("vectors, features, extra columns and the window's sizes are for --encoder window alone")
    sentences = read_conll(train_file, columns, scheme=scheme, encoding=encoding)
    held_out, tested = (
        read_conll(path, columns, scheme=scheme, encoding=encoding) if path else None for path in (validation, test)
    )
    model, tokenizer = run.train(
        sentences,
        output,
        validation=held_out,
        encoder=encoder,
        head=head,
        scheme=scheme,
        model_scheme=model_scheme,
        model_settings=settings | {"constrained": constrained, "data_columns": asdict(columns)},
        head_learning_rate=head_learning_rate,
        patience=patience,
        **arguments,
    )
    print(f"saved the model in {output}; its {'test' if tested else 'validation'} scores:", file=sys.stderr)
    scored = tested or held_out or run.hold_out(sentences)[1]
    scores, predicted = Tagger(model, tokenizer).evaluate(scored, scheme)
    if predictions:
        write_predictions(predictions, scored, predicted)
    print_scores(scores, as_json)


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
