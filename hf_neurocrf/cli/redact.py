"""The redact command."""

import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hf_neurocrf.bulk.chunks import Tagged, Writer
from hf_neurocrf.bulk.redacting import REDACTED, RedactionSettings
from hf_neurocrf.cli import options
from hf_neurocrf.cli.evaluate import read_for_model
from hf_neurocrf.cli.rule_options import RuleOptions
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.cli.tag import STANDARD, Input, Output, OutputFormat, TextsFile
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import SPLIT_WORDS, Problems
from hf_neurocrf.files.streams import unzipped_name
from hf_neurocrf.messages import hiding_text, listed, printable

if TYPE_CHECKING:
    from hf_neurocrf.runtime.redaction.miss_rate import ChosenThreshold

logger = logging.getLogger(__name__)


def redact(
    reading: Input,
    writing: Output,
    rule_options: RuleOptions,
    text_options: options.TextOptions,
    model: options.ModelOrBundle,
    file: TextsFile = STANDARD,
    miss_rate: Annotated[
        float | None, Option(help="The expected share of a document's spans that may stay unmasked, such as 0.01.")
    ] = None,
    validation: Annotated[
        list[str] | None,
        Option(
            help="Labelled documents, new to the model, that choose or check the threshold. Repeatable.", metavar="FILE"
        ),
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Mask what is at least this probable to be in a span, in place of a miss rate.")
    ] = None,
    mask: Annotated[str, Option(help="What is written: type for [PER], block for █, or number for [PER_1].")] = "type",
    entities_column: Annotated[str, Option(help="The name of the field that is added to each record.")] = REDACTED,
    device: options.Device = "cpu",
    revision: options.Revision = None,
) -> None:
    """Mask whatever may be in a span. Each line or record comes back with its text masked, and where.

    A record's other fields are not masked.
    """
    from hf_neurocrf.bulk.tagging import tag_file
    from hf_neurocrf.inference.taggers import open_tagger
    from hf_neurocrf.runtime.redaction.miss_rate import check_miss_rate, choose_threshold, measure_threshold
    from hf_neurocrf.runtime.redaction.redactor import check_masking

    if (miss_rate is None) == (threshold is None) or (miss_rate is not None and not validation):
        raise NeuroCRFError("give --miss-rate and --validation, or else --threshold")
    check_masking(1 if threshold is None else threshold, mask.lower())
    if miss_rate is not None:
        check_miss_rate(miss_rate)
    source, problems = reading.source(file, writing.batch_size), Problems(reading.on_error)
    output = writing.checked_file(source)
    if _wants_plain_text(writing, source.format):
        writer: Writer = _PlainWriter(output is None and sys.stdout.isatty(), is_whole=source.format == "whole")
    else:
        writer = writing.writer(source, output)
    if entities_column != REDACTED and not writer.adds_columns:
        raise NeuroCRFError("--entities-column is for JSON, Parquet, CSV and TSV output: leave it out")
    given = {"rules": rule_options.rules(), "batch_size": writing.batch_size, **asdict(text_options)}
    with hiding_text():
        if validation:
            tagger = open_tagger(model, device, revision)
            with _without_quoting(validation):
                sentences = read_for_model(Source(encoding=reading.encoding), validation, tagger)[0]
            if miss_rate is not None:
                chosen = choose_threshold(tagger, sentences, miss_rate, **given)
            elif threshold is not None:
                chosen = measure_threshold(tagger, sentences, threshold, **given)
            _report(chosen, miss_rate)
            threshold = chosen.threshold
        given |= {"threshold": threshold, "mask": mask.lower()}
        may_lack_header = source.format in ("csv", "tsv") and isinstance(source.text_column, int)
        settings = RedactionSettings(model, device, revision, given, entities_column, may_lack_header)
        others = tag_file(settings, source, writer, output, writing.workers, problems)
    if others and not (isinstance(writer, _PlainWriter) or writer.takes_word_tags):
        logger.warning(f"fields that pass through unmasked: {listed(others)}")


def _wants_plain_text(writing: Output, source_format: str) -> bool:
    """Tell whether to write the masked texts alone: to a file named .txt, when asked, or as lines on a terminal."""
    if writing.output_format is not None:
        return writing.output_format == OutputFormat.TEXT
    if writing.output in (None, STANDARD):
        return sys.stdout.isatty() and source_format in ("lines", "whole")
    return unzipped_name(Path(str(writing.output))).endswith(".txt")


@dataclass
class _PlainWriter(Writer):
    """Each masked text on a line, or a whole document as it was."""

    for_terminal: bool
    is_whole: bool
    adds_columns = False

    def encode(self, tagged: Tagged) -> bytes:
        text = "".join(each if self.is_whole else f"{each}\n" for each in tagged.texts)
        return ("\n".join(map(printable, text.split("\n"))) if self.for_terminal else text).encode()


@contextmanager
def _without_quoting(files: Sequence[str]) -> Iterator[None]:
    """Keep back the readers' messages inside the block, which quote the data, and say how to see them."""
    readers, held = logging.getLogger("hf_neurocrf"), BufferingHandler(sys.maxsize)
    hidden = f"may quote the data, so it is not shown: `neurocrf stats {printable(shlex.join(files))}` shows it"
    readers.addHandler(held)
    propagates, readers.propagate = readers.propagate, False
    try:
        yield
    except NeuroCRFError as error:
        if isinstance(error.__cause__, OSError):
            raise
        raise NeuroCRFError(f"cannot read the validation data. The reason {hidden}") from None
    finally:
        readers.removeHandler(held)
        readers.propagate = propagates
    warnings = (record.getMessage() for record in held.buffer if record.levelno >= logging.WARNING)
    if any(not warning.startswith(SPLIT_WORDS) for warning in warnings):  # which is of no account to a text
        logger.warning(f"reading the validation data gave a warning. It {hidden}")


def _report(chosen: "ChosenThreshold", miss_rate: float | None) -> None:
    if miss_rate is not None:
        advice = f"give --threshold {chosen.threshold:g} with the same model, rules and splitting"
        print(f"for a miss rate of {100 * miss_rate:g}% in later runs, {advice}", file=sys.stderr)
    lines = [
        f"in {chosen.documents:,} validation documents, that threshold misses {chosen.miss_rate:.2%} of a document's "
        f"spans, and masks {chosen.other_words_masked:.2%} of the other words",
        *(f"  {printable(kind)}: {missed:,} of {count:,} missed" for kind, (missed, count) in chosen.missed.items()),
    ]
    print(*lines, sep="\n", file=sys.stderr)
