"""The options that describe a training run, which `train`, `search` and `compare` share."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.sources import Source, concatenated, names_in
from hf_neurocrf.corpus.columns import Columns
from hf_neurocrf.corpus.gazetteer_files import read_gazetteer
from hf_neurocrf.corpus.sources.coverage import only_types, partly_labelled
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import listed, showing_options
from hf_neurocrf.training.run_options import HEAD, INCOMPLETE, TrainingOptions


def _encoder(help_text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help_text, rich_help_panel="The encoder", **settings)


@dataclass
class ModelOptions:
    """The options that become `train`'s `model_settings`. Each field has the name of its setting."""

    constrained: options.Constrained = None
    span_layers: Annotated[
        int | None,
        Option(
            help="How deep spans may lie inside spans; by default as the data needs. 1 keeps the longest.",
            rich_help_panel=HEAD,
        ),
    ] = None
    vectors: Annotated[
        list[str] | None,
        Option(
            help="Pretrained word vectors: a GloVe, word2vec or fastText text file, or a model. Repeatable.",
            metavar="FILE|MODEL",
        ),
    ] = None
    features: Annotated[
        list[str] | None,
        _encoder("A spelling feature: caps, shape, prefixN or suffixN. Repeatable.", "--feature", metavar="NAME"),
    ] = None
    gazetteers: Annotated[
        list[str] | None,
        _encoder(
            "A file of names to look words up in, one on each line. Repeatable.", "--gazetteer", metavar="[NAME=]FILE"
        ),
    ] = None
    gazetteer_encoding: Annotated[str, _encoder("The text encoding of the gazetteers' files.")] = "utf-8"
    vectors_encoding: options.VectorsEncoding = None
    templates: Annotated[
        list[str] | None,
        _encoder(
            "A template for the features encoder, such as 'word[-1] pos[0]'. Repeatable.",
            "--template",
            metavar="TEMPLATE",
        ),
    ] = None
    window: Annotated[int | None, _encoder("How many words the window encoder sees at once.")] = None
    hidden_size: Annotated[int | None, _encoder("Units in a small encoder's output.")] = None
    hidden_act: Annotated[
        str | None, _encoder("The window encoder's activation: relu, hardtanh, tanh and so on.", "--activation")
    ] = None
    lstm_size: Annotated[int | None, _encoder("Put a BiLSTM on a transformer, with this many units each way.")] = None
    dropout: Annotated[float | None, _encoder("Dropout on the encoder's output.")] = None
    input_dropout: Annotated[float | None, _encoder("Dropout on a small encoder's embeddings.")] = None
    settings: Annotated[
        list[str] | None,
        _encoder("Set any other field of the model's configs. Repeatable.", "--set", metavar="NAME=VALUE"),
    ] = None

    def model_settings(self) -> dict[str, Any]:
        """Return the settings that were given, with the gazetteers read from their files."""
        given = _given(**asdict(self))
        encoding = given.pop("gazetteer_encoding")
        further = dict(map(_setting, given.pop("settings", ())))
        if self.gazetteers:
            given["gazetteers"] = _gazetteers(self.gazetteers, encoding)
        if taken := further.keys() & {*given, "head", "data_columns"}:
            raise NeuroCRFError(f"{min(taken)} has an option of its own: use that, and not --set")
        return further | given


@dataclass
class DataOptions:
    """The options that name a run's data, and say how many times to go through it."""

    train: Annotated[list[str] | None, options.data_option("The training data.")] = None
    partial: Annotated[
        list[str] | None,
        options.data_option("Training data whose spans are right, but in which others are unmarked.", INCOMPLETE),
    ] = None
    types: Annotated[
        list[str] | None,
        Option(
            help="The types that a file is labelled for; by default, those of which it has spans. Repeatable.",
            metavar="FILE=A,B",
            rich_help_panel=INCOMPLETE,
        ),
    ] = None
    validation: Annotated[
        list[str] | None, options.data_option("The data that chooses the best epoch; by default, some training data.")
    ] = None
    test: Annotated[list[str] | None, options.data_option("Data that is scored once, at the end.")] = None
    epochs: Annotated[
        float | None,
        Option("--epochs", "--num-train-epochs", "--num_train_epochs", help="The most epochs to train for."),
    ] = None


def train_arguments(
    data: DataOptions,
    training: TrainingOptions,
    model: ModelOptions,
    source: Source,
    unparsed: list[str],
    use_test_split: bool = True,
    unlabelled: Path | None = None,
) -> dict[str, Any]:
    """Read the data, and return the arguments of `train` that the options give.

    Args:
        data, training, model, source: the groups of options.
        unparsed: the options that Typer did not know, which must name fields of `TrainingArguments`.
        use_test_split: whether a dataset's split named test is the test data by default.
        unlabelled: a file of raw texts, with which training data is not needed.
    """
    epochs = int(data.epochs) if data.epochs is not None and data.epochs.is_integer() else data.epochs
    arguments = _given(num_train_epochs=epochs) | _training_arguments(unparsed)
    settings = model.model_settings() | {"data_columns": asdict(source.columns(Columns()))}
    train = source.choose(data.train, "train")
    test = source.choose(data.test, "test") if use_test_split else data.test
    holds_out = training.validation_size is not None
    validation = data.validation if holds_out else source.choose(data.validation, "validation", "dev")
    partial = data.partial or []
    if not (train or partial or unlabelled):
        raise NeuroCRFError("give the training data: --train FILE, or --dataset NAME with a split named train")
    # An option left at its default is not passed on, so that adding one changes no stored experiment's fingerprint.
    usual = asdict(TrainingOptions(encoder=training.encoder))
    changed = {name: value for name, value in asdict(training).items() if value != usual[name]}
    scored = [source.dataset] if source.dataset else test or validation or train or partial or [str(unlabelled)]
    types = _types_by_file(data.types or [], [*train, *partial, *(validation or ()), *(test or ())])

    def read(name: str) -> Sequence[Sentence]:
        return only_types(source.read(name), types[name]) if name in types else source.read(name)

    # Complete labels come last, so that they overrule partial ones for the same text.
    parts = [*(partly_labelled(read(name)) for name in partial), *map(read, train)]
    arguments["sentences"] = concatenated(parts) if parts else None
    return arguments | _given(
        validation=concatenated(list(map(read, validation))) if validation else None,
        test=concatenated(list(map(read, test))) if test else None,
        scheme=source.scheme,
        model_settings=settings,
        data_name=", ".join(map(shareable, scored)),
        encoder=training.encoder,
        **changed,
    )


def shareable(name: str) -> str:
    """Return a path's last part, which reveals no local folder. A Hub id is returned whole."""
    return Path(name).name if Path(name).is_absolute() or os.path.exists(name) else name  # noqa: PTH110


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _types_by_file(given: list[str], files: list[str]) -> dict[str, list[str]]:
    """Read each FILE=A,B. The file may be named by any path to it, or by its last part if no other has that."""
    types: dict[str, list[str]] = {}
    for option in given:
        name, _, named = option.rpartition("=")
        same = {file for file in files if Path(file).resolve() == Path(name).resolve()}
        same = same or {file for file in files if Path(file).name == name}
        if not (name and names_in(named) and len({Path(file).resolve() for file in same}) == 1):
            raise NeuroCRFError(f"--types takes FILE=A,B, with one of the files {listed(files)}; got {option!r}")
        for file in same:
            types[file] = [*types.get(file, ()), *names_in(named)]
    return types


def _gazetteers(given: list[str], encoding: str) -> dict[str, list[str]]:
    """Read each gazetteer that is given as FILE or NAME=FILE, and return their phrases by name."""
    found = {}
    for option in given:
        name, _, path = option.partition("=")
        if not path or Path(option).exists():
            name, path = Path(option).name.partition(".")[0], option
        if not name or name in found:
            raise NeuroCRFError(f"each gazetteer needs a name of its own: use --gazetteer NAME={path}")
        with showing_options({"encoding": "--gazetteer-encoding"}):
            found[name] = read_gazetteer(path, encoding)
    return found


def _setting(option: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. The value is a number, or JSON with true and false in any letter case, or else a string."""
    name, _, value = option.partition("=")
    if not (name and value):
        raise NeuroCRFError(f"--set takes NAME=VALUE, such as word_dim=100; got {option!r}")
    for read in (int, float, lambda text: json.loads(text.lower() if text.isalpha() else text)):
        with suppress(ValueError):
            return name.replace("-", "_"), read(value)
    return name.replace("-", "_"), value


def _training_arguments(args: list[str]) -> dict[str, Any]:
    """Parse `args` as fields of `TrainingArguments`, and return only those that they set."""

    import transformers

    class Parser(transformers.HfArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise NeuroCRFError(message)

    parser = Parser(transformers.TrainingArguments, allow_abbrev=False)  # type: ignore[arg-type]
    unset = object()
    parser.set_defaults(**{field.name: unset for field in fields(transformers.TrainingArguments)})
    return {name: value for name, value in vars(parser.parse_args(args)).items() if value is not unset}
