"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.decoding import DECODERS, Decoding

FILES, _DECODING = "Reading data", "Decoding"
OPEN_ENDED = {"allow_extra_args": True, "ignore_unknown_options": True}  # for the fields of TrainingArguments

SchemeName = Annotated[
    str | None,
    Option(help="IO, IOB1, IOB2, BIOES, BILOU, BMES or plain. By default it is recognised.", rich_help_panel=FILES),
]
Encoding = Annotated[str, Option(help="The text encoding.", rich_help_panel=FILES)]
Strict = Annotated[bool, Option("--strict", help="Count only spans that are written as the scheme says.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with scores as fractions.")]
Predictions = Annotated[
    Path | None, Option(help="Write word, gold tag and predicted tag to this new file, whose name gives the format.")
]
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
VectorsEncoding = Annotated[str | None, Option(help="Of vector files; by default UTF-8.")]
NBest = Annotated[int | None, Option(min=1, help="Give so many paths for each text.", rich_help_panel=_DECODING)]


@dataclass
class DecodingOptions:
    decoder: Annotated[str, Option(help=f"{', '.join(DECODERS)}.", rich_help_panel=_DECODING)] = "viterbi"
    beam_size: Annotated[int | None, Option(min=1, help="8 by default.", rich_help_panel=_DECODING)] = None
    label_bias: Annotated[
        list[str] | None,
        Option(metavar="LABEL=NATS", help="For a label or a type: O=-2 finds more spans.", rich_help_panel=_DECODING),
    ] = None
    threshold: Annotated[float, Option(help="Leave out less probable spans.", rich_help_panel=_DECODING)] = 0.0

    def decoding(self) -> Decoding:
        biases: dict[str, float] = {}
        for option in self.label_bias or ():
            name, _, amount = option.rpartition("=")
            try:
                biases[name] = biases.get(name, 0.0) + float(amount)
            except ValueError:
                raise NeuroCRFError(f"--label-bias takes LABEL=NATS, such as O=-2; got {option!r}") from None
        return Decoding(self.decoder, self.beam_size, biases, self.threshold)


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Typer has no groups of options. This gives it the fields of each dataclass parameter in that one's place."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    parameters += [parameter for group in groups.values() for parameter in inspect.signature(group).parameters.values()]

    @wraps(command)
    def gathered(**values: Any) -> Any:
        filled = {name: group(**{f.name: values.pop(f.name) for f in fields(group)}) for name, group in groups.items()}
        return command(**values, **filled)

    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
