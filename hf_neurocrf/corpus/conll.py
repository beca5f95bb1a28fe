"""CoNLL column files: a word a line, and a blank line after each sentence."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, product
from pathlib import Path

from hf_neurocrf.corpus.sentence import Columns, Sentence
from hf_neurocrf.corpus.text import numbered_lines
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_LABELS, MAX_WORDS
from hf_neurocrf.tags.schemes import LabelError, scheme_of_labels
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, parse_tag

Row = tuple[int, list[str]]  # a line's number and its cells
Wanted = Sequence[tuple[str, int | str | None]]  # what each column holds, and its number unless it is the default

# Only CoNLL-U's forms of comment: "#" and "#nyc" are words.
_COMMENT = re.compile(r"# ?([A-Za-z_][\w.:\[\] -]* =( .*)?|newdoc|newpar)")
_DEFAULT_COLUMNS = {"word": 1, "tag": -1}
_CONLLU_COLUMNS = {"word": 2, "tag": 4}
_CONLLU_WIDTH = 10
_CONLLU_NON_WORD = re.compile(r"\d+[-.]\d+")  # a range or an empty node
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")


def read_conll(
    path: str | Path, columns: Columns | None = None, *, scheme: str | None = None, encoding: str = "utf-8"
) -> list[Sentence]:
    """Read a column file, plain or gzipped. Its tags are checked against `scheme`, or the one that they suggest."""
    columns = columns or Columns()
    wanted = [("word", columns.word), ("tag", columns.tag), *columns.extra.items()]
    table = _read_columns(Path(path), wanted, slice(1, 2), scheme, encoding, columns.unknown_tag)
    return [Sentence(words, tags, dict(zip(columns.extra, extra, strict=True))) for words, tags, *extra in table]


def read_predictions(
    path: Path,
    gold: int = -2,
    predicted: int = -1,
    *,
    scheme: str | None = None,
    encoding: str = "utf-8",
    unknown_tag: str | None = None,
) -> tuple[list[list[str]], list[list[str]]]:
    """The gold and the predicted tags of a column file, sentence by sentence."""
    table = _read_columns(
        path, [("gold tag", gold), ("predicted tag", predicted)], slice(2), scheme, encoding, unknown_tag
    )
    return [sentence[0] for sentence in table], [sentence[1] for sentence in table]


def write_predictions(
    path: Path, sentences: Sequence[Sentence], predicted: Sequence[Sequence[str]], unknown_tag: str | None = None
) -> None:
    """Word, gold tag and predicted tag, as conlleval and `neurocrf score` read them. The file must be new."""
    with path.open("x", encoding="utf-8") as file:
        file.writelines(
            format_sentence(s.words, s.tags, tags, unknown_tag=unknown_tag)
            for s, tags in zip(sentences, predicted, strict=True)
        )


def format_sentence(words: Sequence[str], *tags: Sequence[str], unknown_tag: str | None = None) -> str:
    """conlleval splits at spaces alone, so tabs are used only where a cell holds a space."""
    marked = ([(unknown_tag or "?") if tag == UNKNOWN else tag for tag in column] for column in tags)
    rows = zip(words, *marked, strict=True)
    return "".join(("\t" if " " in "".join(row) else " ").join(row) + "\n" for row in rows) + "\n"


def _read_columns(
    path: Path, wanted: Wanted, tagged: slice, scheme: str | None, encoding: str, unknown_tag: str | None
) -> list[list[list[str]]]:
    """By sentence, the values of each wanted column. Those in `tagged` hold tags, and are checked together."""
    blocks = _blocks(path, encoding)
    if (first := next(blocks, None)) is None:
        raise NeuroCRFError(f"{path}: the file holds no sentences")
    line, cells = first[0]
    is_conllu = _is_conllu_row(cells)
    indices = _indices(wanted, len(cells), _CONLLU_COLUMNS if is_conllu else _DEFAULT_COLUMNS, f"{path}:{line}")
    table = []
    first_lines: dict[str, int] = {}
    # If the default tag column turns out to hold plain tags while one of these holds span tags, the file is ambiguous.
    rivals = set(range(len(cells))) - set(indices[1:]) if ("tag", None) in wanted and not scheme else set()
    for block in chain([first], blocks):
        _check_rows(block, len(cells), indices, path)
        rivals = {index for index in rivals if all(_is_span_tag(row[index]) for _, row in block)}
        rows = [row for row in block if not (is_conllu and _CONLLU_NON_WORD.fullmatch(row[1][0]))]
        for (number, row), index in product(rows, indices[tagged]):
            row[index] = UNKNOWN if row[index] == unknown_tag else row[index]
            first_lines.setdefault(row[index], number)
            if len(first_lines) > MAX_LABELS:
                raise NeuroCRFError(f"{path}:{number}: more than {MAX_LABELS:,} different tags; is --tag-column right?")
        table.append([[row[index] for _, row in rows] for index in indices])
    try:
        found = scheme_of_labels(first_lines, scheme)
    except LabelError as error:
        raise NeuroCRFError(f"{path}:{first_lines[error.label]}: {error}") from error
    if rivals and not found.has_spans:
        raise NeuroCRFError(
            f"{path}:{line}: column {min(rivals) + 1} holds span tags and column {indices[1] + 1} does not: "
            "say which to use with --tag-column"
        )
    return table


def _is_conllu_row(cells: list[str]) -> bool:
    return len(cells) == _CONLLU_WIDTH and bool(_CONLLU_ID.fullmatch(cells[0]))


def _is_span_tag(cell: str) -> bool:
    return cell == OUTSIDE or all(parse_tag(cell))  # it has both a prefix and a type


def _blocks(path: Path, encoding: str) -> Iterator[list[Row]]:
    block: list[Row] = []
    for number, line in chain(numbered_lines(path, encoding), [(0, "")]):
        line = line.rstrip(" \t")
        if not line.strip() or line.split(maxsplit=1)[0] == "-DOCSTART-":
            if block and _is_conllu_row(block[-1][1]):
                block = [row for row in block if not row[1][0].startswith("#")]  # no CoNLL-U row starts so
            if block:
                yield block
            block = []
        elif block or not _COMMENT.fullmatch(line):
            block.append((number, _cells(line)))
            if len(block) > MAX_WORDS:
                raise NeuroCRFError(
                    f"{path}:{number}: a sentence of over {MAX_WORDS:,} words; end each with a blank line"
                )


def _cells(line: str) -> list[str]:
    """Split at tabs if there are any, so that a word may hold spaces, or be one."""
    if "\t" in line:
        return [cell.strip(" ") or cell for cell in line.split("\t")]
    return [cell for cell in line.split(" ") if cell]


def _indices(wanted: Wanted, width: int, defaults: Mapping[str, int], place: str) -> list[int]:
    """Of the wanted columns, from 0."""
    if width < 2:
        raise NeuroCRFError(f"{place}: expected columns separated by spaces or tabs, but found one column")
    names: dict[int, str] = {}
    for name, chosen in wanted:
        column = defaults[name] if chosen is None else chosen
        if isinstance(column, str) or not 1 <= abs(column) <= width:
            raise NeuroCRFError(f"{place}: the {name} should be in column {column}, but the columns are 1 to {width}")
        index = column - 1 if column > 0 else column + width
        if index in names:
            raise NeuroCRFError(
                f"{place}: column {index + 1} of {width} cannot be both the {names[index]} and the {name}; "
                "check the column options"
            )
        names[index] = name
    return list(names)


def _check_rows(block: list[Row], width: int, indices: list[int], path: Path) -> None:
    for number, cells in block:
        if len(cells) != width:
            raise NeuroCRFError(
                f"{path}:{number}: expected {width} columns, as in the first row, but found {len(cells)}"
            )
        if "" in cells and (empty := [index for index in indices if not cells[index]]):
            raise NeuroCRFError(f"{path}:{number}: column {empty[0] + 1} is empty")
