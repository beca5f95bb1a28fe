"""Options that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.training.run_options import HEAD, RAW_TEXT

if TYPE_CHECKING:
    from hf_neurocrf.runtime.decoding import Decoding


def reading_option(help_text: str, *names: str, **settings: Any) -> Any:
    """Declare an option that `--help` lists under "Reading data"."""
    return Option(*names, help=help_text, rich_help_panel="Reading data", **settings)


def data_option(help_text: str, group: str | None = None) -> Any:
    """Declare an option that names labelled data, which may be in several files."""
    help_text += " A file, or a split of the dataset. Repeat to join several."
    return Option(help=help_text, metavar="FILE", callback=_without_blanks, rich_help_panel=group)


def data_argument(usual_split: str) -> Any:
    """Declare the same as a command's argument."""
    help_text = f"A corpus, in one or more files, or splits of the dataset (by default {usual_split})."
    return Argument(help=help_text, callback=_without_blanks)


def _without_blanks(names: list[str] | None) -> list[str]:
    """Take an empty name, as from a script's unset variable, for none."""
    return [name for name in names or () if name]


def _decoding_option(help_text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help_text, rich_help_panel="Decoding", **settings)


SchemeName = Annotated[
    str | None,
    reading_option("The tags' scheme: IO, IOB1, IOB2, BIOES, BILOU, BMES or plain. By default it is recognised."),
]
Encoding = Annotated[str, reading_option("The text encoding of the input.")]
Strict = Annotated[bool, Option("--strict", help="Count only spans that are written as the scheme says.")]
TrainingFiles = Annotated[list[str] | None, data_argument("train")]
Json = Annotated[bool, Option("--json", help="Print JSON, with scores as fractions.")]
Predictions = Annotated[
    Path | None,
    Option(help="Write each word with its gold and predicted tags to this new file, whose name gives the format."),
]
Model = Annotated[str, Argument(help="A model's folder or Hub id.")]
ModelOrBundle = Annotated[str, Argument(help="A model's folder or Hub id, or a bundle's folder.")]
Revision = Annotated[str | None, Option(help="The model's branch, tag or commit on the Hub.")]
Output = Annotated[Path, Option(help="The folder to save the model in.")]
Constrained = Annotated[
    bool | None,
    Option(
        "--constrained/--unconstrained",
        help="Whether transitions that the scheme forbids are impossible. By default they are for the CRF heads.",
        rich_help_panel=HEAD,
    ),
]
Control = Annotated[
    str | None,
    Option(
        help="For Label Studio, the names of your Labels and your Text: label,text by default.", metavar="NAME[,NAME]"
    ),
]
Device = Annotated[str, Option(help="Where to run the model: cpu, cuda, mps and so on.")]
VectorsEncoding = Annotated[str | None, reading_option("The text encoding of the vector files; by default UTF-8.")]
NBest = Annotated[int | None, _decoding_option("Give this many of each text's most probable taggings.", min=1)]


def _text_option(help_text: str, **settings: Any) -> Any:
    return Option(help=help_text, rich_help_panel=RAW_TEXT, **settings)


@dataclass
class TextOptions:
    """The options that overrule how a model's raw text is split. They are the arguments of `Splitting.overruled`."""

    text_unit: Annotated[
        str | None,
        _text_option("What gets one tag: words, pieces, characters, or a transformer's tokens or token-words."),
    ] = None
    word_pattern: Annotated[str | None, _text_option("A regular expression whose matches get one tag each.")] = None
    breaks: Annotated[
        str | None,
        _text_option(
            "What no span may cross: any of paragraphs, lines, wraps and sentences, with commas between them, or none."
        ),
    ] = None
    max_tokens: Annotated[int | None, _text_option("The most tokens that the encoder sees at once.")] = None


@dataclass
class DecodingOptions:
    """The options that choose how tags are decoded."""

    decoder: Annotated[
        str,
        _decoding_option(
            "viterbi (the best path), posterior (each word's best label), legal-posterior (the same, keeping to the "
            "scheme) or beam."
        ),
    ] = "viterbi"
    beam_size: Annotated[int | None, _decoding_option("Prefixes that the beam keeps; 8 by default.", min=1)] = None
    label_bias: Annotated[
        list[str] | None,
        _decoding_option(
            "Add to the score of a label or a type: O=-2 finds more spans. Repeatable.", metavar="LABEL=NATS"
        ),
    ] = None
    threshold: Annotated[float, _decoding_option("Leave out spans whose probability is under this.")] = 0.0
    outermost: Annotated[bool, _decoding_option("Leave out spans that overlap a longer one.", "--outermost")] = False

    def decoding(self) -> "Decoding":
        """Return these options as `Tagger` takes them."""
        from hf_neurocrf.runtime.decoding import Decoding

        return Decoding(**self.arguments())

    def arguments(self) -> dict[str, Any]:
        """Return these options as the fields of `Decoding`."""
        biases: dict[str, float] = {}
        for option in self.label_bias or ():
            name, _, amount = option.rpartition("=")
            try:
                biases[name] = biases.get(name, 0.0) + float(amount)
            except ValueError:
                raise NeuroCRFError(f"--label-bias takes LABEL=NATS, such as O=-2; got {option!r}") from None
        return asdict(self) | {"label_bias": biases}
