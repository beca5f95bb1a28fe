"""The audit command."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.evaluate import read_for_model
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.corpus.highlighting import PAGE_END, page_start, section
from hf_neurocrf.encoder_names import SMALL_ENCODERS
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.json_text import in_ascii, to_json
from hf_neurocrf.files.streams import check_new_file, open_file, whole_file
from hf_neurocrf.messages import printable

if TYPE_CHECKING:
    from hf_neurocrf.labelling.auditing import Suspect


def _fold_option(help_text: str, **settings: Any) -> Any:
    return Option(help=help_text, rich_help_panel="Cross-validation, without --model", **settings)


@dataclass
class CrossValidation:
    """The options of the models that are trained when none is given."""

    folds: Annotated[int | None, _fold_option("How many models to train; 3 by default.", min=2)] = None
    encoder: Annotated[str | None, _fold_option(f"One of {', '.join(SMALL_ENCODERS)}; features by default.")] = None
    vectors: Annotated[list[str] | None, _fold_option("Word vectors, for window or bilstm. Repeatable.")] = None
    epochs: Annotated[float | None, _fold_option("The epochs of each model.")] = None
    seed: Annotated[int | None, _fold_option("The random seed.")] = None

    def arguments(self) -> dict[str, Any]:
        """Return the options that were given, as `audit` takes them."""
        named = asdict(self)
        named["num_train_epochs"] = named.pop("epochs")
        named["model_settings"] = {"vectors": vectors} if (vectors := named.pop("vectors")) else None
        return {name: value for name, value in named.items() if value is not None}


def audit(
    source: Source,
    training: CrossValidation,
    files: options.TrainingFiles = None,
    model: Annotated[
        str | None, Option(help="The model or bundle to judge by. It finds most in data that is new to it.")
    ] = None,
    count: Annotated[int, Option(help="The most sentences to list.", min=1)] = 100,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
    html: Annotated[Path | None, Option(help="Also write the list to this new file, as a page of HTML.")] = None,
    device: Annotated[str | None, Option(help="Where to run --model: cpu, cuda, mps and so on.")] = None,
    revision: options.Revision = None,
) -> None:
    """List the sentences whose labels are likeliest to be wrong, worst first, with the spans to put in their place.

    Without --model, each part of the corpus is judged by a small model that is trained on the rest.
    """
    files = source.require(files, "train")
    if model and (given := [name for name, value in asdict(training).items() if value is not None]):
        raise NeuroCRFError(f"--{given[0]} is for cross-validation: leave it out, or leave --model out")
    if not model and (device or revision):
        raise NeuroCRFError(f"{'--device' if device else '--revision'} is for --model: give that too, or leave it out")
    check_new_file(html)
    from hf_neurocrf.inference.taggers import open_tagger
    from hf_neurocrf.labelling.auditing import audit as find_suspects

    if model:
        tagger = open_tagger(model, device or "cpu", revision)
        sentences, scheme, _ = read_for_model(source, files, tagger)
        suspects = find_suspects(sentences, tagger, count, scheme=scheme)
    else:
        suspects = find_suspects(source.read_all(files), None, count, scheme=source.scheme, **training.arguments())
    if html:
        with whole_file(html) as draft, open_file(draft, "wt", encoding="utf-8") as page:
            page.write(page_start("Labels that may be wrong"))
            page.writelines([*(section(each.heading(), each.versions()) for each in suspects), PAGE_END])
    if as_json:
        print(in_ascii(to_json([asdict(suspect) for suspect in suspects])))
    elif suspects:
        print("\n\n".join(map(_as_text, suspects)))
    else:
        print("the model agrees with every label", file=sys.stderr)


def _as_text(suspect: "Suspect") -> str:
    lines = [suspect.heading(), f"  {' '.join(suspect.text.split() if suspect.text else suspect.words)}"]
    for title, spans in [("given:    ", suspect.given), ("suggested:", suspect.suggested)]:
        lines.append(f"  {title} " + (", ".join(f"[{span['text']}]{span['type']}" for span in spans) or "no span"))
    return "\n".join(map(printable, lines))
