"""Writing sentences in each format."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from hf_neurocrf.corpus.annotated_texts import span_fields
from hf_neurocrf.corpus.formats.cells import COMMENT
from hf_neurocrf.corpus.formats.conllu import format_conllu
from hf_neurocrf.corpus.formats.label_studio import as_task
from hf_neurocrf.corpus.formats.table import DOCSTART
from hf_neurocrf.corpus.roles import SENTENCE_NAMES, TAG_NAMES, WORD_NAMES, is_among
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.files.delimited import FORMULA
from hf_neurocrf.files.streams import open_file
from hf_neurocrf.limits import check_nesting
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN

UNKNOWN_MARK = "?"


def write_file(path: Path, sentences: Sequence[Sentence], format: str, unknown_tag: str = UNKNOWN_MARK) -> None:
    """Write as much of the sentences as the format can hold, in UTF-8. `write_corpus` checks what is lost."""
    for sentence in sentences:
        check_nesting(dict(sentence.notes))
    names = list(dict.fromkeys(name for sentence in sentences for name in sentence.columns))
    sentences = [_filled(sentence, names, unknown_tag) for sentence in sentences]
    if format == "parquet":
        with open_file(path, "wb") as file:
            _write_parquet(file, list(map(_record, sentences)))
        return
    with open_file(path, "wt", encoding="utf-8", newline="") as file:
        if format in ("csv", "tsv"):
            writer = csv.writer(file, delimiter="," if format == "csv" else "\t", lineterminator="\n")
            writer.writerows(_rows(sentences))
        elif format in ("conll", "conllu"):
            formatter = _format_conll if format == "conll" else format_conllu
            file.writelines(formatter(sentence) for sentence in sentences if sentence.words)
        else:
            records = (_task(s) if format == "label-studio" else _record(s, format == "spans") for s in sentences)
            lines = (json.dumps(record, ensure_ascii=False, default=str) for record in records)
            if format in ("json", "label-studio"):
                file.writelines(["[\n", ",\n".join(lines), "\n]\n"])
            else:
                file.writelines(f"{line}\n" for line in lines)


def format_sentence(words: Sequence[str], *tags: Sequence[str]) -> str:
    """Format a sentence as CoNLL columns, ending in a blank line.

    conlleval splits only at spaces, so tabs are used only in a row where a cell holds a space.
    """
    rows = zip(words, *([tag or UNKNOWN_MARK for tag in column] for column in tags), strict=True)
    return "".join(("\t" if " " in "".join(row) else " ").join(row) + "\n" for row in rows) + "\n"


def _filled(sentence: Sentence, names: list[str], unknown_tag: str) -> Sentence:
    """Prepare a sentence for writing: give it every column in `names`, and `unknown_tag` for its unknown tags.

    A column is renamed if a reader could mistake it for the words, the tags or the sentence ids.
    """
    columns = {}
    for name in names:
        safe_name = f"other_{name}" if is_among(name, WORD_NAMES, TAG_NAMES, SENTENCE_NAMES) else name
        columns[safe_name] = sentence.columns.get(name, ["_"] * len(sentence.words))
    return replace(sentence, tags=[unknown_tag if tag == UNKNOWN else tag for tag in sentence.tags], columns=columns)


def _format_conll(sentence: Sentence) -> str:
    columns = [[value or "_" for value in values] for values in sentence.columns.values()]
    marker = f"{DOCSTART} {'-X- ' * len(columns)}{OUTSIDE}\n\n" if sentence.notes.get("docstart") is True else ""
    comments = "".join(f"{line}\n" for line in sentence.note_lines("comments") if COMMENT.fullmatch(line))
    return marker + comments + format_sentence(sentence.words, *columns, sentence.tags)


def _rows(sentences: Sequence[Sentence]) -> Iterator[list[str]]:
    """Return the rows of a CSV or TSV file: a header, and then a row for each word.

    A cell that a spreadsheet would run as a formula is escaped with an apostrophe. If any is, the header gets one too,
    which tells our reader to remove them.
    """
    ids = [str(sentence.notes.get("sentence_id", "")) for sentence in sentences]
    if "" in ids or len(set(ids)) < len(ids):  # the sentences' own ids cannot tell them apart
        ids = list(map(str, range(1, len(ids) + 1)))
    rows = [["sentence_id", "word", *sentences[0].columns, "tag"]]
    for name, s in zip(ids, sentences, strict=True):
        rows += ([name, *cells] for cells in zip(s.words, *s.columns.values(), s.tags, strict=True))
    if any(FORMULA.match(cell) for row in rows for cell in row):
        rows[0][0] = "'sentence_id"
    return ([f"'{cell}" if FORMULA.match(cell) else cell for cell in row] for row in rows)


def _record(sentence: Sentence, as_spans: bool = False) -> dict[str, Any]:
    """Return a sentence as a JSON or Parquet record, without any note whose name could be taken for a column's."""
    own = span_fields(sentence) if as_spans else {"tokens": list(sentence.words), "tags": list(sentence.tags)}
    own |= {name: list(values) for name, values in sentence.columns.items()}
    taken = (WORD_NAMES, TAG_NAMES, (tuple(own),))
    return own | {name: note for name, note in sentence.notes.items() if not is_among(name, *taken)}


def _task(sentence: Sentence) -> dict[str, Any]:
    record = _record(sentence, as_spans=True)
    return as_task(record.pop("text"), record.pop("spans"), record)  # its tokens stay, so that its words come back


def _write_parquet(file: IO[bytes], records: list[dict[str, Any]]) -> None:
    import pyarrow.parquet

    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        with suppress(pyarrow.ArrowException, OverflowError):  # leaves out a note whose values share no Parquet type
            column = pyarrow.array([record.get(name) for record in records])
            # Arrow has types that Parquet cannot store, which writing an empty column reveals.
            pyarrow.parquet.write_table(pyarrow.table({name: column[:0]}), pyarrow.BufferOutputStream())
            columns[name] = column
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
