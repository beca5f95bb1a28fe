"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_neurocrf.corpus.arrow import DatasetSentences, load_splits
from hf_neurocrf.corpus.conll import read_conll
from hf_neurocrf.corpus.sentence import Columns, Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.decoding import DECODERS, Decoding

_FILES, _DECODING = "Reading data", "Decoding"

WordColumn = Annotated[
    str | None, Option(help="From 1, or -1 for the last; in a dataset, also a name.", rich_help_panel=_FILES)
]
TagColumn = Annotated[str | None, Option(help="The column of the gold tags.", rich_help_panel=_FILES)]
PosColumn = Annotated[str | None, Option(help="POS tags, for the window encoder; 0 for none.", rich_help_panel=_FILES)]
Dataset = Annotated[
    str | None, Option(help="A Hub or local dataset. Splits are then named in place of files.", rich_help_panel=_FILES)
]
DatasetConfig = Annotated[str | None, Option(help="The dataset's configuration.", rich_help_panel=_FILES)]
ExtraColumns = Annotated[
    list[str] | None,
    Option(
        "--extra-column", metavar="NAME=COLUMN", help="A further column for the window encoder.", rich_help_panel=_FILES
    ),
]
SchemeName = Annotated[
    str | None,
    Option(help="IO, IOB1, IOB2, BIOES, BILOU, BMES or plain. By default it is recognised.", rich_help_panel=_FILES),
]
UnknownTag = Annotated[
    str | None, Option(help="The tag, such as ?, that marks a word left unlabelled.", rich_help_panel=_FILES)
]
Encoding = Annotated[str, Option(help="The text encoding.", rich_help_panel=_FILES)]
Strict = Annotated[bool, Option("--strict", help="Count only spans that are written as the scheme says.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with scores as fractions.")]
Predictions = Annotated[Path | None, Option(help="Write word, gold tag and predicted tag to this new file.")]
Model = Annotated[str, Argument(help="A model's folder or Hub id.")]
Revision = Annotated[str | None, Option(help="A branch, tag or commit on the Hub.")]
Output = Annotated[Path, Option(help="The folder for the model.")]
Constrained = Annotated[
    bool | None,
    Option(
        "--constrained/--unconstrained",
        help="Forbid illegal transitions. The CRF heads do by default.",
        rich_help_panel="Constraints",
    ),
]
Device = Annotated[str, Option(help="cpu, cuda, mps and so on.")]
Decoder = Annotated[str, Option(help=f"{', '.join(DECODERS)}.", rich_help_panel=_DECODING)]
BeamSize = Annotated[int | None, Option(min=1, help="For the beam decoder; 8 by default.", rich_help_panel=_DECODING)]
LabelBias = Annotated[
    list[str] | None,
    Option(metavar="LABEL=NATS", help="Added to a label or a type: O=-2 finds more spans.", rich_help_panel=_DECODING),
]
Threshold = Annotated[float, Option(help="Leave out spans less probable than this.", rich_help_panel=_DECODING)]
NBest = Annotated[int | None, Option(min=1, help="Give so many paths for each text.", rich_help_panel=_DECODING)]


def choose_decoding(
    decoder: str, beam_size: int | None, label_bias: Sequence[str] | None, threshold: float
) -> Decoding:
    biases: dict[str, float] = {}
    for option in label_bias or ():
        name, _, amount = option.rpartition("=")
        try:
            biases[name] = biases.get(name, 0.0) + float(amount)
        except ValueError:
            raise NeuroCRFError(f"--label-bias takes LABEL=NATS, such as O=-2; got {option!r}") from None
    return Decoding(decoder, beam_size, biases, threshold)


def check_new_file(path: Path | None) -> None:
    if path and path.exists():
        raise NeuroCRFError(f"{path} already exists: choose another name, or remove it")
    if path and not path.parent.is_dir():
        raise NeuroCRFError(f"cannot write {path}: there is no folder {path.parent}")


def choose_columns(
    defaults: Columns,
    word: str | None,
    tag: str | None,
    pos: str | None,
    extra: Sequence[str] | None,
    unknown: str | None,
) -> Columns:
    chosen = dict(defaults.extra) | ({} if pos is None else {"pos": _column(pos)})
    for option in extra or ():
        name, _, column = option.partition("=")
        if not (name and column):
            raise NeuroCRFError(f"--extra-column takes NAME=COLUMN, such as chunk=3; got {option!r}")
        chosen[name] = _column(column)
    return Columns(
        defaults.word if word is None else _column(word),
        defaults.tag if tag is None else _column(tag),
        {name: column for name, column in chosen.items() if column},
        defaults.unknown_tag if unknown is None else unknown,
    )


class Source:
    """Where sentences come from: files, or the splits of a dataset."""

    def __init__(
        self, dataset: str | None, config: str | None, columns: Columns, scheme: str | None, encoding: str
    ) -> None:
        self.columns, self.scheme, self.encoding = columns, scheme, encoding
        self.splits = load_splits(dataset, config) if dataset else None

    def choose(self, given: str | None, *usual: str) -> str | None:
        """The file or split that was given, or else the first of the usual splits that the dataset has."""
        return given or next((name for name in usual if name in (self.splits or ())), None)

    def read(self, name: str) -> Sequence[Sentence]:
        if self.splits is None:
            return read_conll(name, self.columns, scheme=self.scheme, encoding=self.encoding)
        if name not in self.splits:
            raise NeuroCRFError(f"the dataset has no split {name}: choose one of {', '.join(self.splits)}")
        return DatasetSentences(self.splits[name], self.columns)


def _column(given: str) -> int | str:
    return int(given) if given.removeprefix("-").isdecimal() else given
