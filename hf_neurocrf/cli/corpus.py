"""The commands that work on a corpus alone: stats and convert."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.report import print_statistics
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.corpus.arrow import describe_corpus
from hf_neurocrf.corpus.convert import change_scheme, write_corpus
from hf_neurocrf.corpus.formats.registry import FORMATS, format_to_write
from hf_neurocrf.corpus.leaks import find_leaks
from hf_neurocrf.corpus.offset_units import UNITS
from hf_neurocrf.corpus.sources.joining import one_corpus
from hf_neurocrf.data.sentence import Sentence, row_name
from hf_neurocrf.files.streams import check_new_file
from hf_neurocrf.messages import printable
from hf_neurocrf.tags.schemes import get_scheme, scheme_of_data, scheme_of_held_out
from hf_neurocrf.tags.statistics import find_problems

logger = logging.getLogger(__name__)

_WRITTEN = ", ".join(name for name, format in FORMATS.items() if format.can_write)
HeldOut = Annotated[list[str] | None, options.data_option("Also describe this data, and name labels that only it has.")]


def stats(
    source: Source,
    files: options.TrainingFiles = None,
    validation: HeldOut = None,
    test: HeldOut = None,
    vectors: Annotated[
        list[str] | None,
        Option(
            help="Report the share of the words that this vector file or model covers. Repeatable.",
            metavar="FILE|MODEL",
        ),
    ] = None,
    vectors_encoding: options.VectorsEncoding = None,
    as_json: options.Json = False,
) -> None:
    """Describe a corpus: sizes, scheme, labels, and what neighbouring labels suggest about the head."""
    sentences = one_corpus(source.read_all(source.require(files, "train")), source.scheme)
    scheme = scheme_of_data((sentence.tags for sentence in sentences), source.scheme)
    parts = {"training": describe_corpus(sentences, scheme)}
    named = [("validation", validation), ("test", test)]
    held_out = {name: one_corpus(source.read_all(given), source.scheme) for name, given in named if given}
    for name, part in held_out.items():
        parts[name] = describe_corpus(part, scheme_of_held_out((each.tags for each in part), scheme, source.scheme))
    covered = _vector_coverage(sentences, vectors, vectors_encoding or "utf-8") if vectors else {}
    problems = find_problems(parts) + find_leaks(sentences, held_out)
    for problem in problems:
        logger.warning(problem)
    if as_json:
        main = parts.pop("training")
        more = {"advice": main.advice(), "warnings": problems, "vector_coverage": covered}
        print(json.dumps(asdict(main) | more | {name: asdict(part) for name, part in parts.items()}))
    else:
        print_statistics(parts, covered, row_name(sentences))


def _vector_coverage(sentences: Sequence[Sentence], sources: list[str], encoding: str) -> dict[str, float]:
    from hf_neurocrf.training.building.vector_sources import vector_coverage

    words = Counter(word for sentence in sentences for word in sentence.words)
    return {name: vector_coverage(name, words, encoding) for name in sources}


def convert(
    source: Source,
    file: Annotated[str, Argument(help="A corpus, or a split of the dataset.")],
    output: Annotated[Path, Argument(help="The new file. Its name gives the format, and .gz compresses it.")],
    to_scheme: Annotated[
        str | None, Option(help="Write tags, even for texts with spans, in IO, IOB1, IOB2, BIOES, BILOU or BMES.")
    ] = None,
    to_format: Annotated[
        str | None, Option(help=f"The new file's format: {_WRITTEN}. spans is text with character offsets.")
    ] = None,
    control: options.Control = None,
    to_offsets: Annotated[str | None, Option(help=f"For Label Studio, what offsets count: {', '.join(UNITS)}.")] = None,
) -> None:
    """Rewrite a corpus in another scheme or format. A warning names anything that the new format cannot hold."""
    check_new_file(output)
    to_format = format_to_write(output, to_format)
    to_scheme = to_scheme and get_scheme(to_scheme).name
    sentences = list(source.read(file, keep_all=True))
    if to_scheme:
        sentences = change_scheme(sentences, to_scheme, source.scheme)
    write_corpus(
        output, sentences, to_format, source.unknown_tag, as_tags=bool(to_scheme), control=control, offsets=to_offsets
    )
    print(f"wrote {len(sentences):,} {row_name(sentences)}s to {printable(str(output))}")
