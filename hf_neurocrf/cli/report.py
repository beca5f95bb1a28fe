"""Scores and entities, printed."""

import json
import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hf_neurocrf.corpus.highlighting import nested_marks
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.messages import printable
from hf_neurocrf.tags.mistakes import Mistakes
from hf_neurocrf.tags.scoring import Scores
from hf_neurocrf.tags.statistics import Statistics

if TYPE_CHECKING:
    from hf_neurocrf.runtime.evaluation import Changes
    from hf_neurocrf.tags.calibration import Calibration

_ERRORS_SHOWN = 10
_EXCERPT_WORDS = 4
_COLOURS = ("red", "green", "yellow", "blue", "magenta", "cyan")
_FIGURES = {
    "{row}s": ("sentences", ","),
    "words": ("words", ","),
    "longest {row}": ("longest_sentence", ","),
    "scheme": ("scheme", ""),
    "unknown tags": ("unknown_tags", ","),
    "illegal transitions": ("repaired_transitions", ","),
    "spans": ("segments", ","),
    "inner spans": ("inner_segments", ","),
    "words in spans": ("words_in_segments", ","),
    "mean span length": ("mean_segment_length", ".2f"),
    "spans of one word": ("one_word_segments", ".2%"),
    "label entropy, bits": ("label_entropy", ".3f"),
    "entropy given the label before": ("conditional_entropy", ".3f"),
    "mutual information": ("mutual_information", ".3f"),
}


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]], words: int = 1) -> None:
    """Print a table whose first `words` columns are text, aligned left, and whose others are numbers."""
    columns = [Column(name, justify="left" if i < words else "right", overflow="fold") for i, name in enumerate(header)]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def percent(fraction: float | None, sign: str = "") -> str:
    """Format a fraction as a percentage with two decimals, or None as a dash. `sign="+"` shows the sign."""
    return "-" if fraction is None else f"{100 * fraction:{sign}.2f}"


def print_scores(
    scores: Scores,
    as_json: bool,
    calibration: "Calibration | None" = None,
    scored: Sequence[Sentence] = (),
    by_rules: "Changes | None" = None,
) -> None:
    """Print the scores as JSON, or as a table of types followed by the commonest errors and any calibration.

    Given the sentences that were `scored`, the table of errors quotes them. `by_rules` is what any rules changed.
    """
    if as_json:
        further = {"calibration": calibration and asdict(calibration), "rules": by_rules and by_rules._asdict()}
        print(json.dumps(scores.to_dict() | {name: value for name, value in further.items() if value}))
        return
    rows: list[Any] = [(name, *astuple(row)) for name, row in scores.types.items()]
    if scores.f1 is not None:
        counts = (sum(row.gold for row in scores.types.values()), sum(row.predicted for row in scores.types.values()))
        rows.append(("all spans", scores.precision, scores.recall, scores.f1, *counts))
    rows += [
        (f"{name} spans", *astuple(row)) for name, row in [("outer", scores.outer), ("inner", scores.inner)] if row
    ]
    others = {"macro average": scores.macro, "strict": scores.strict, "partial credit": scores.partial}
    rows += [(name, *astuple(figures), "", "") for name, figures in others.items() if figures]
    if by_rules:
        rows.append(("without the rules", *map(by_rules.without.get, ("precision", "recall", "f1")), "", ""))
    header = ["type", "precision", "recall", "F1", "gold", "predicted"]
    print_table(header, ([row[0], *map(percent, row[1:4]), *row[4:]] for row in rows))
    mode = "plain tags, scored by word" if scores.f1 is None else f"{scores.scheme} spans, {scores.mode} mode"
    print(f"accuracy {100 * scores.accuracy:.2f} over {scores.words:,} words; {mode}")
    if by_rules:
        print(
            f"the rules add {by_rules.added:,} spans, of which {by_rules.added_right:,} are right, and remove "
            f"{by_rules.removed:,}, of which {by_rules.removed_wrong:,} were wrong"
        )
    if scores.unreachable or scores.overlapping:
        print(
            f"gold spans that count as misses: {scores.unreachable:,} that cut a unit or cross a break, "
            f"{scores.overlapping:,} that overlap more deeply than the model marks"
        )
    if scores.errors and scores.errors.commonest:
        _print_mistakes(scores.errors, "text" if "offsets" in scores.mode else "sentence", scored)
    if calibration:
        print(f"\ncalibration error {percent(calibration.error)} over {calibration.spans:,} predictions")
        print_table(
            ["score", "predicted", "mean score", "right"],
            ([f"{b.low:g} to {b.high:g}", b.spans, percent(b.score), percent(b.precision)] for b in calibration.bins),
        )


def _print_mistakes(errors: Mistakes, row: str, scored: Sequence[Sentence]) -> None:
    print("\nerrors:", ", ".join(f"{count:,} {kind}" for kind, count in errors.counts.items() if count))
    shown = errors.commonest[:_ERRORS_SHOWN]
    texts = {
        "commonest": [f"{m.kind}: {m.detail}" if m.detail else m.kind for m in shown],
        "gold": [m.gold for m in shown],
        "predicted": [m.predicted for m in shown],
    }
    if scored:
        texts["first at"] = [f"{_excerpt(scored[m.sentence - 1], m.word - 1):.40}" for m in shown]
    numbers = ([m.count, m.sentence, m.word] for m in shown)
    rows = ([*cells, *counts] for *cells, counts in zip(*texts.values(), numbers, strict=True))
    print_table([*texts, "count", f"first in {row}", "word"], rows, words=len(texts))


def _excerpt(sentence: Sentence, first: int) -> str:
    """Return a few of a sentence's words, from this one on, spaced as in its text if it has one."""
    words = sentence.words[first : first + _EXCERPT_WORDS]
    if words and (source := sentence.annotation):
        words = source.text[source.ranges[first][0] : source.ranges[first + len(words) - 1][1]].split()
    return " ".join(words)


def print_statistics(parts: Mapping[str, Statistics], covered: Mapping[str, float], row: str) -> None:
    """Print a column for each part of a corpus, and then the labels, vector coverage and advice of the first part.

    `row` is what to call one of the corpus's rows.
    """
    main = next(iter(parts.values()))
    print_table(
        ["", *(parts if len(parts) > 1 else [""])],
        (
            [title.format(row=row), *(format(getattr(part, name), style) for part in parts.values())]
            for title, (name, style) in _FIGURES.items()
            if main.scheme != "plain" or "segment" not in name
            if name != "inner_segments" or any(part.inner_segments for part in parts.values())
        ),
    )
    if main.types:
        print("spans:", ", ".join(f"{printable(name)} {count:,}" for name, count in main.types.items()))
    print("labels:", ", ".join(f"{printable(label)} {count:,}" for label, count in main.labels.items()))
    for name, share in covered.items():
        print(f"{printable(name)} has vectors for {share:.1%} of the words")
    print(main.advice())


def print_highlighted(text: str, entities: Sequence[Mapping[str, Any]]) -> None:
    """Print a text with each entity in brackets, followed by its type, in a colour that the type keeps."""
    line, starts = Text(), []
    for plain, entity, opens in nested_marks(text, entities):
        line.append(printable(plain))
        if entity and opens:
            starts.append(len(line))
            line.append("[")
        elif entity:
            colour = _COLOURS[zlib.crc32(entity.kind.encode()) % len(_COLOURS)]
            line.append("]").stylize_before(f"bold {colour}", starts.pop())
            line.append(printable(entity.kind), style=colour)
    Console(soft_wrap=True).print(line)
