"""Writing sentences in each format."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, repeat
from pathlib import Path
from typing import IO, Any

from hf_neurocrf.corpus.annotated_texts import default_ranges, span_fields
from hf_neurocrf.corpus.formats.cells import COMMENT
from hf_neurocrf.corpus.formats.conllu import format_conllu, opened_document
from hf_neurocrf.corpus.formats.label_studio import USUAL_STYLE, TaskStyle, as_task
from hf_neurocrf.corpus.formats.registry import FORMATS
from hf_neurocrf.corpus.formats.table import DOCSTART
from hf_neurocrf.corpus.roles import (
    SENTENCE_NAMES,
    SPAN_NAMES,
    TAG_NAMES,
    UNNAMED,
    WORD_NAMES,
    is_among,
    named_document,
    names_documents,
)
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.files.delimited import FORMAT_DELIMITERS, delimited_rows, escape_formula
from hf_neurocrf.files.json_text import as_json_list, to_json
from hf_neurocrf.files.streams import open_file
from hf_neurocrf.limits import check_nesting
from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.spans import OUTSIDE

UNKNOWN_MARK = "?"
OF_SPANS = ("spans", "label-studio")  # the formats that hold nothing but texts with spans


def write_file(
    path: Path,
    sentences: Sequence[Sentence],
    format: str,
    unknown_tag: str = UNKNOWN_MARK,
    style: TaskStyle = USUAL_STYLE,
) -> None:
    """Write as much of the sentences as the format can hold, in UTF-8. `write_corpus` checks what is lost."""
    for sentence in sentences:
        check_nesting(dict(sentence.notes))
    sentences = list(_prepared(sentences, unknown_tag, as_table=not FORMATS[format].holds_text))
    with open_file(path, "wb") as file:
        if format == "parquet":
            _write_parquet(file, list(_records(sentences, format)))
        elif format in FORMAT_DELIMITERS:
            file.write(delimited_rows(_rows(sentences), FORMAT_DELIMITERS[format], "\n"))
        elif format in ("conll", "conllu"):
            file.writelines(map(str.encode, _paragraphs(sentences, format)))
        else:
            records = _records(sentences, format)
            if format == "label-studio":  # a task's tokens stay in its data, so that its words come back
                records = (as_task(each.pop("text"), each.pop("spans"), each, style) for each in records)
            lines = (f"{to_json(record)}\n".encode() for record in records)
            file.writelines(as_json_list(lines) if format in ("json", "label-studio") else lines)


def own_document(sentence: Sentence) -> str:
    """Return the name of a sentence's document, without the file that `read_corpus` puts first. It may be empty."""
    name = str(sentence.document) if isinstance(sentence.document, str | int) else ""
    name = name.removeprefix(f"{sentence.file}, ")
    return "" if name.startswith(UNNAMED) and name.removeprefix(UNNAMED).isdecimal() else name


def document_starts(sentences: Sequence[Sentence]) -> list[bool]:
    """Tell for each sentence whether it is in another document than the one before. One that is in none always is."""
    documents = [None, *(sentence.document for sentence in sentences)]
    return [document is None or document != previous for previous, document in pairwise(documents)]


def format_sentence(words: Sequence[str], *tags: Sequence[str]) -> str:
    """Format a sentence as CoNLL columns, ending in a blank line.

    conlleval splits only at spaces, so tabs are used only in a row where a cell holds a space.
    """
    rows = zip(words, *([tag or UNKNOWN_MARK for tag in column] for column in tags), strict=True)
    return "".join(("\t" if " " in "".join(row) else " ").join(row) + "\n" for row in rows) + "\n"


def _prepared(sentences: Sequence[Sentence], unknown_tag: str, as_table: bool) -> Iterator[Sentence]:
    """Give any documents, the columns and the unknown tags the names that they are written under.

    A column is renamed if a reader could mistake it for the words, the tags or the ids of sentences or documents. For
    a table, each sentence gets all the columns that any has, and one with no words is left out.
    """
    has_documents = any(sentence.document is not None for sentence in sentences)
    names = {}
    for name in dict.fromkeys(name for sentence in sentences for name in sentence.columns):
        is_taken = is_among(name, WORD_NAMES, TAG_NAMES, SENTENCE_NAMES) or (has_documents and names_documents(name))
        names[name] = f"other_{name}" if is_taken else name
    documents = _document_names(sentences) if has_documents else repeat(None)
    for sentence, document in zip(sentences, documents, strict=False):
        if sentence.words or not as_table:
            own, blank = sentence.columns, ["_"] * len(sentence.words)
            columns = {names[name]: own.get(name, blank) for name in (names if as_table else own)}
            tags = [tag or unknown_tag for tag in sentence.tags]
            yield replace(sentence, tags=tags, columns=columns, document=document, file=None)


def _document_names(sentences: Sequence[Sentence]) -> Iterator[str]:
    """Name each sentence's document. It is numbered if its name is missing, is another's too, or would not survive."""
    owners: dict[str, Any] = {}
    number, name = 0, ""
    for sentence, starts in zip(sentences, document_starts(sentences), strict=True):
        if starts:
            number, name = number + 1, own_document(sentence)
            is_own = owners.setdefault(name, sentence.document) == sentence.document
            if not (name and is_own and name.isprintable() and name == name.strip().lstrip("#")):
                name = f"{UNNAMED}{number}"
        yield name


def _paragraphs(sentences: Sequence[Sentence], format: str) -> Iterator[str]:
    """Yield each sentence as CoNLL columns or CoNLL-U, after the marks of any document that it opens."""
    for sentence, starts in zip(sentences, document_starts(sentences), strict=True):
        comments, name = sentence.note_lines("comments"), own_document(sentence) if starts else None
        if sentence.document and opened_document(comments) != name:
            comments = [line for line in comments if opened_document([line]) is None]
            if starts and format == "conll":
                yield f"{DOCSTART} {'-X- ' * len(sentence.columns)}{OUTSIDE}\n\n"
            if name or (starts and format == "conllu"):
                comments.insert(0, f"# newdoc id = {name}" if name else "# newdoc")
        if format == "conllu":
            yield format_conllu(sentence, comments)
        else:
            columns = [[value or "_" for value in values] for values in sentence.columns.values()]
            yield from (f"{line}\n" for line in comments if COMMENT.fullmatch(line))
            yield format_sentence(sentence.words, *columns, sentence.tags)


def _rows(sentences: Sequence[Sentence]) -> list[list[str]]:
    """Return the rows of a CSV or TSV file: a header, and then a row for each word.

    A cell that a spreadsheet would run as a formula is escaped with an apostrophe. If any is, the header gets one too,
    which tells our reader to remove them.
    """
    ids = [(str(each.document or ""), str(each.notes.get("sentence_id", ""))) for each in sentences]
    if not all(name for _, name in ids) or len(set(ids)) < len(ids):  # the sentences' own ids cannot tell them apart
        ids = [(document, str(number)) for number, (document, _) in enumerate(ids, 1)]
    rows = [["doc_id", "sentence_id", "word", *sentences[0].columns, "tag"]]
    for names, s in zip(ids, sentences, strict=True):
        rows += ([*names, *cells] for cells in zip(s.words, *s.columns.values(), s.tags, strict=True))
    rows = rows if sentences[0].document else [row[1:] for row in rows]
    escaped = [list(map(escape_formula, row)) for row in rows]
    if escaped != rows:
        escaped[0][0] = f"'{rows[0][0]}"
    return escaped


def _records(sentences: Sequence[Sentence], format: str) -> Iterator[dict[str, Any]]:
    """Yield JSON or Parquet records. A note whose name a reader would take for something else gets "data_" first."""
    starts = document_starts(sentences)
    notes_name_documents = all(
        named_document(each.notes) in (each.document, each.document if is_first else None)
        for each, is_first in zip(sentences, starts, strict=True)
    )
    for sentence in sentences:
        own: dict[str, Any] = {} if notes_name_documents or not sentence.document else {"doc_id": sentence.document}
        own |= _labels(sentence, format) | {name: list(values) for name, values in sentence.columns.items()}
        record = dict(own)
        for name, note in sentence.notes.items():
            if own.get(name, ...) != note:
                record[f"data_{name}" if _is_taken(name, note, own) else name] = note
        yield record


def _labels(sentence: Sentence, format: str) -> dict[str, Any]:
    """Return a record's text and spans, or its words and tags if it has no text and the format allows."""
    source = sentence.source
    if format in OF_SPANS:
        return span_fields(sentence)
    if source is None:
        return {"tokens": list(sentence.words), "tags": list(sentence.tags)}
    fields: dict[str, Any] = span_fields(sentence) | {"tokens": list(sentence.words)}
    if not sentence.columns and source.ranges == default_ranges(source.text, without_overlaps(source.spans)):
        del fields["tokens"]
    return fields | {"spans": [{k: v for k, v in span.items() if "token" not in k} for span in fields["spans"]]}


def _is_taken(name: str, note: Any, own: dict[str, Any]) -> bool:
    """Tell whether a reader would take a note for one of the record's `own` fields, or for its tags or spans."""
    has_words = "tags" in own or str in map(type, own.get("tokens", ()))
    is_like_spans = "spans" in own and isinstance(note, list) and str not in map(type, note)
    return (
        is_among(name, WORD_NAMES, (tuple(own),))
        or (has_words and is_among(name, TAG_NAMES))
        or (is_like_spans and is_among(name, SPAN_NAMES, TAG_NAMES))
    )


def _write_parquet(file: IO[bytes], records: list[dict[str, Any]]) -> None:
    """Write the records, without any field whose values share no Parquet type."""
    import pyarrow.parquet

    from hf_neurocrf.files.parquet_writing import TYPE_ERRORS, parquet_column

    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        with suppress(*TYPE_ERRORS):
            column = parquet_column([record.get(name) for record in records])
            # Arrow has types that Parquet cannot store, which writing an empty column reveals.
            pyarrow.parquet.write_table(pyarrow.table({name: column[:0]}), pyarrow.BufferOutputStream())
            columns[name] = column
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
