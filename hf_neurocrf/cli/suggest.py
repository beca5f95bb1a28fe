"""The suggest command."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hf_neurocrf.bulk.chunks import TextFile
from hf_neurocrf.bulk.json_lines import JsonLinesWriter, JsonListWriter
from hf_neurocrf.bulk.readers import read_texts
from hf_neurocrf.cli import options
from hf_neurocrf.cli.tag import Input
from hf_neurocrf.corpus.formats.label_studio import TaskStyle
from hf_neurocrf.corpus.formats.registry import choose_format
from hf_neurocrf.corpus.offset_units import CODE_POINTS, UNITS, is_uneven
from hf_neurocrf.corpus.reading import read_corpus
from hf_neurocrf.corpus.sources.coverage import says_something
from hf_neurocrf.corpus.sources.joining import one_corpus
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.json_text import in_ascii, to_json
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.files.streams import check_new_file, open_output, unzipped_name
from hf_neurocrf.labelling.preannotation import SHAPES, USUAL_UNITS, has_labels, preannotated

logger = logging.getLogger(__name__)

_OTHERS = "others"


def suggest(
    reading: Input,
    text_options: options.TextOptions,
    model: options.ModelOrBundle,
    pool: Annotated[Path, Argument(help="Raw texts, in any format that tag reads; - is standard input.")],
    count: Annotated[int, Option(help="How many texts to choose.", min=1)] = 100,
    labelled: Annotated[
        list[Path] | None, Option(help="A labelled corpus, whose texts are left out. Repeatable.", metavar="FILE")
    ] = None,
    to_format: Annotated[str, Option(help=f"What to write: {', '.join(SHAPES)}.")] = "jsonl",
    offsets: Annotated[
        str | None,
        Option(help=f"What your tool's offsets count, in --labelled and in the output: {', '.join(UNITS)}."),
    ] = None,
    control: options.Control = None,
    output: Annotated[Path | None, Option(help="Write to this new file, and not to standard output.")] = None,
    device: options.Device = "cpu",
    revision: options.Revision = None,
) -> None:
    """Choose the raw texts that are most worth labelling, and write them, best first, with the model's entities."""
    if (shape := to_format.lower()) not in SHAPES:
        raise NeuroCRFError(f"unknown --to-format {to_format!r}: choose {', '.join(SHAPES)}")
    if (unit := offsets and offsets.lower()) and not (unit in UNITS and shape in USUAL_UNITS):
        raise NeuroCRFError(f"--offsets takes one of {', '.join(UNITS)}, with --to-format {' or '.join(USUAL_UNITS)}")
    if output and not unzipped_name(output).endswith((".json", ".jsonl")):
        raise NeuroCRFError(f"every format is JSON: end the name of --output {output} in .jsonl or .json")
    if control and shape != "label-studio":
        raise NeuroCRFError("--control is for --to-format label-studio")
    style = TaskStyle.of(control, unit or USUAL_UNITS.get(shape))
    # doccano imports spans only from JSON Lines.
    is_list = choose_format(output, None) == "json" and shape != "doccano" if output else shape == "label-studio"
    if shape == "label-studio" and not is_list:
        raise NeuroCRFError(f"Label Studio imports one list of tasks: end the name of --output {output} in .json")
    check_new_file(output)
    source, problems = reading.source(pool, None), Problems(reading.on_error)
    given = [sentence for file in labelled or () for sentence in read_corpus(file, offsets=unit)]
    known = list(filter(says_something, one_corpus(given, None))) if given else []
    from hf_neurocrf.inference.taggers import open_tagger
    from hf_neurocrf.labelling.suggestions import suggest as choose

    tagger = open_tagger(model, device, revision)
    chosen = choose(tagger, _unlabelled(source, problems), count, known, **asdict(text_options))
    if not chosen:
        raise NeuroCRFError(f"{pool} has no text that is still to be labelled")
    records = (preannotated(shape, each.text, each.entities, each.fields[_OTHERS], style) for each in chosen)
    lines = "".join(f"{to_json(record)}\n" for record in records)
    with open_output(output) as file:
        piece = (in_ascii(lines) if output is None and sys.stdout.isatty() else lines).encode()
        (JsonListWriter if is_list else JsonLinesWriter)().write(iter([piece]), file)
    logger.info(f"texts chosen: {len(chosen):,}" + (", and the pool has no more" if len(chosen) < count else ""))
    if style.unit != CODE_POINTS and any(is_uneven(each.text) for each in chosen):
        logger.warning(
            f"some texts have emoji or CRLF, which tools count differently: read them with --offsets {style.unit}"
        )


def _unlabelled(source: TextFile, problems: Problems) -> Iterator[dict[str, Any]]:
    """Yield the records that hold no labels. One with nothing but its text gets its line's number as its id."""
    for number, text, fields in read_texts(source, problems):
        if has_labels(fields):
            problems.add("records left out for holding labels", f"{source.path}:{number}")
        else:
            yield {"text": text, _OTHERS: fields or {"id": number}}
