"""The tag command."""

import json
import sys
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.report import print_highlighted
from hf_neurocrf.corpus.conll import format_sentence
from hf_neurocrf.corpus.text import numbered_lines
from hf_neurocrf.inference.pipeline import NeuroCRFPipeline
from hf_neurocrf.inference.tagger import Tagger

_LINES_PER_BATCH = 256


class Format(StrEnum):
    JSON = "json"
    CONLL = "conll"
    TEXT = "text"


def tag(
    model: options.Model,
    file: Annotated[Path, Argument(help="A text on each line; - is standard input.")] = Path("-"),
    output_format: Annotated[
        Format | None, Option("--format", help="By default text on a terminal, else json.")
    ] = None,
    device: options.Device = "cpu",
    revision: options.Revision = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Tag raw text. Each line gives one JSON object, one CoNLL sentence, or the line with its entities marked."""
    tagger = Tagger.from_pretrained(model, device, revision)
    pipeline = NeuroCRFPipeline(
        model=tagger.model, tokenizer=tagger.tokenizer, device=device, aggregation_strategy="simple"
    )
    output_format = output_format or (Format.TEXT if sys.stdout.isatty() else Format.JSON)
    lines = (line for _, line in numbered_lines(file, encoding))
    size = 1 if file == Path("-") and sys.stdin.isatty() else _LINES_PER_BATCH
    while texts := list(islice(lines, size)):
        if output_format == Format.CONLL:
            sentences = [[text[start:end] for start, end in tagger.tokenizer.word_ranges(text)] for text in texts]
            sys.stdout.writelines(map(format_sentence, sentences, tagger.tag(sentences)))
        else:
            for text, entities in zip(texts, pipeline(texts), strict=True):
                if output_format == Format.TEXT:
                    print_highlighted(text, entities)
                else:
                    print(json.dumps({"text": text, "entities": entities}, ensure_ascii=False))
        sys.stdout.flush()
