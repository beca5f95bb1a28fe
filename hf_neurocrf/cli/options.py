"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from hf_neurocrf.corpus.conll import Columns
from hf_neurocrf.errors import NeuroCRFError

_FILES = "Reading files"

WordColumn = Annotated[
    int | None, Option(help="From 1, or -1 for the last. By default the first.", rich_help_panel=_FILES)
]
TagColumn = Annotated[int | None, Option(help="The column of the gold tags.", rich_help_panel=_FILES)]
PosColumn = Annotated[int | None, Option(help="POS tags, for the window encoder; 0 for none.", rich_help_panel=_FILES)]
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
Encoding = Annotated[str, Option(help="The text encoding.", rich_help_panel=_FILES)]
Strict = Annotated[bool, Option("--strict", help="Count only spans that are written as the scheme says.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with scores as fractions.")]
Predictions = Annotated[Path | None, Option(help="Write word, gold tag and predicted tag to this new file.")]
Device = Annotated[str, Option(help="cpu, cuda, mps and so on.")]


def check_new_file(path: Path | None) -> None:
    if path and path.exists():
        raise NeuroCRFError(f"{path} already exists: choose another name, or remove it")
    if path and not path.parent.is_dir():
        raise NeuroCRFError(f"cannot write {path}: there is no folder {path.parent}")


def choose_columns(
    defaults: Columns, word: int | None, tag: int | None, pos: int | None = None, extra: Sequence[str] | None = None
) -> Columns:
    chosen = dict(defaults.extra) | ({} if pos is None else {"pos": pos})
    for option in extra or ():
        name, _, column = option.partition("=")
        if not name or not column.removeprefix("-").isdecimal():
            raise NeuroCRFError(f"--extra-column takes NAME=COLUMN, such as chunk=3; got {option!r}")
        chosen[name] = int(column)
    word, tag = (defaults.word if word is None else word), (defaults.tag if tag is None else tag)
    return Columns(word, tag, {name: column for name, column in chosen.items() if column})
