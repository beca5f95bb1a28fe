"""Scores and entities, printed."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hf_neurocrf.errors import printable
from hf_neurocrf.tags.scoring import Scores
from hf_neurocrf.tags.statistics import Statistics

_COLOURS = ("red", "green", "yellow", "blue", "magenta", "cyan")
_FIGURES = {
    "sentences": ("sentences", ","),
    "words": ("words", ","),
    "longest sentence": ("longest_sentence", ","),
    "scheme": ("scheme", ""),
    "unknown tags": ("unknown_tags", ","),
    "illegal transitions": ("repaired_transitions", ","),
    "segments": ("segments", ","),
    "words in segments": ("words_in_segments", ","),
    "mean segment length": ("mean_segment_length", ".2f"),
    "segments of one word": ("one_word_segments", ".2%"),
    "label entropy, bits": ("label_entropy", ".3f"),
    "given the label before": ("conditional_entropy", ".3f"),
    "mutual information": ("mutual_information", ".3f"),
}


def print_scores(scores: Scores, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(scores)))
        return
    numbers = [Column(name, justify="right") for name in ("precision", "recall", "F1", "gold", "predicted")]
    table = Table(Column("type", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    rows = [(printable(name), *asdict(row).values()) for name, row in scores.types.items()]
    if scores.f1 is not None:
        counts = (sum(row.gold for row in scores.types.values()), sum(row.predicted for row in scores.types.values()))
        rows.append(("all spans", scores.precision, scores.recall, scores.f1, *counts))
    for name, precision, recall, f1, gold, predicted in rows:
        table.add_row(name, *(f"{100 * value:.2f}" for value in (precision, recall, f1)), str(gold), str(predicted))
    Console(markup=False, emoji=False, highlight=False).print(table)
    mode = "plain tags, scored by word" if scores.f1 is None else f"{scores.scheme} spans, {scores.mode} mode"
    print(f"accuracy {100 * scores.accuracy:.2f} over {scores.words:,} words; {mode}")


def print_statistics(parts: Mapping[str, Statistics], covered: Mapping[str, float]) -> None:
    """The first part is the corpus itself."""
    main = next(iter(parts.values()))
    titles = list(parts) if len(parts) > 1 else [""]
    numbers = [Column(title, justify="right") for title in titles]
    table = Table("", *numbers, box=box.SIMPLE_HEAD, show_header=len(parts) > 1, show_edge=False, pad_edge=False)
    for title, (name, style) in _FIGURES.items():
        if main.scheme != "plain" or "segment" not in name:
            table.add_row(title, *(format(getattr(part, name), style) for part in parts.values()))
    Console(markup=False, emoji=False, highlight=False).print(table)
    print("labels:", ", ".join(f"{printable(label)} {count:,}" for label, count in main.labels.items()))
    for name, share in covered.items():
        print(f"{printable(name)} has vectors for {share:.1%} of the words")
    print(main.advice())


def print_highlighted(text: str, entities: Sequence[Mapping[str, Any]]) -> None:
    line, done = Text(), 0
    for entity in entities:
        colour = _COLOURS[zlib.crc32(entity["entity_group"].encode()) % len(_COLOURS)]
        line.append(printable(text[done : entity["start"]]))
        line.append(f"[{printable(entity['word'])}]", style=f"bold {colour}")
        line.append(printable(entity["entity_group"]), style=colour)
        done = entity["end"]
    Console(soft_wrap=True).print(line.append(printable(text[done:])))
