"""The file formats: how each is known, and which reader it goes to."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from hf_neurocrf.corpus.formats.brat import brat_records
from hf_neurocrf.corpus.formats.cells import SAMPLE, split_lines
from hf_neurocrf.corpus.formats.conllu import PLUS_HEADER, is_conllu_row, read_conllu
from hf_neurocrf.corpus.formats.containers import json_records, parquet_records
from hf_neurocrf.corpus.formats.inline import xml_records
from hf_neurocrf.corpus.formats.records import read_records
from hf_neurocrf.corpus.formats.sentence_rows import sentence_rows
from hf_neurocrf.corpus.formats.table import read_table
from hf_neurocrf.corpus.roles import RawSentence, Request
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import joined_lines, numbered_lines, unzipped_name

Lines = Iterator[tuple[int, str]]


class Format(NamedTuple):
    """A file format. Its name is a suffix of its files too."""

    read: Callable[[Lines, Request], Iterator[RawSentence]]  # it need not use the lines, which are read only as it asks
    suffixes: tuple[str, ...] = ()
    holds_text: bool = False  # whether it can hold a text with character spans
    can_write: bool = True


def _table(lines: Lines, request: Request) -> Iterator[RawSentence]:
    head = list(islice(lines, SAMPLE))
    if records := sentence_rows(head, lines, request):
        return read_records(records, f"{request.path}:", request)
    return read_table(split_lines(chain(head, lines), request), request, f"{request.path}:")


def _xml(lines: Lines, request: Request) -> Iterator[RawSentence]:
    records = xml_records(joined_lines(lines, request.path), request)
    plain = replace(request, roles=[role._replace(chosen=None) for role in request.roles])
    return read_records(enumerate(records, 1), f"{request.path}: text ", plain)


def _json(lines: Lines, request: Request) -> Iterator[RawSentence]:
    return read_records(*json_records(lines, request.path, request.problems), request)


def _parquet(_lines: Lines, request: Request) -> Iterator[RawSentence]:
    return read_records(*parquet_records(request.path), request)


def _brat(_lines: Lines, request: Request) -> Iterator[RawSentence]:
    return read_records(brat_records(request), "", request)


FORMATS = {
    "conll": Format(_table),
    "conllu": Format(read_conllu, ("conllup",)),
    "csv": Format(_table),
    "tsv": Format(_table, ("tab",)),
    "json": Format(_json, holds_text=True),
    "jsonl": Format(_json, ("ndjson", "jl", "jsonlines"), holds_text=True),
    "spans": Format(_json, holds_text=True),
    "label-studio": Format(_json, holds_text=True),
    "parquet": Format(_parquet, ("pq",), holds_text=True),
    "xml": Format(_xml, ("tei", "sgml", "sgm"), holds_text=True, can_write=False),
    "brat": Format(_brat, ("ann",), holds_text=True, can_write=False),
}
_SUFFIXES = {suffix: name for name, format in FORMATS.items() for suffix in (name, *format.suffixes)}
_OTHERS_SUFFIXES = (".xlsx", ".xls", ".ods", ".docx", ".xmi", ".spacy", ".arrow")
_JOINED = "a sentence a line, as word/TAG: put a word and its tag on each line"
# A line that opens an XML document: a declaration, a tag by itself, or one element around others.
_XML = re.compile(r"<[?!].*|<[^<>]+>|<(\w+)\b(?:(?!</\1>).)*</\w+>(?:(?!</\1>).)*</\1>")
# Formats that we do not read, by their first line, and what to do instead.
_OTHERS_LINES = {
    re.compile("#FORMAT=WebAnno.*"): "WebAnno TSV: export it as CoNLL 2002",
    re.compile(r"(\S+/[^\s/]+ ){2,}\S+/[^\s/]+"): _JOINED,
    re.compile(r"T\d+\t\S+ \d+ [\d; ]+\t.*"): "brat's spans under another name: rename the file to end in .ann",
    re.compile(r"\d+\|t\|.* .*"): "PubTator: convert it to JSON Lines",
    re.compile(r"""(\w+ = \[.*|\[\(["'].*)"""): "Python's source: save the list with json.dump",
}


def choose_format(path: Path, name: str | None) -> str:
    """Return the format called `name`, or else the one that the file's suffix stands for, or else "conll"."""
    if name is None:
        suffix = unzipped_name(path).rpartition(".")[-1]
        return "brat" if path.is_dir() else _SUFFIXES.get(suffix, "conll")
    if name.lower() not in FORMATS:
        raise NeuroCRFError(f"unknown format {name!r}: choose {', '.join(FORMATS)}")
    return name.lower()


def format_to_write(path: Path, name: str | None) -> str:
    """Choose as `choose_format` does, but refuse a format that we cannot write, or another program's suffix."""
    if name is None and path.suffix.lower() in (*_OTHERS_SUFFIXES, ".zip"):
        raise NeuroCRFError(f"cannot write {path.suffix} files: choose .csv, which spreadsheets open, .jsonl or .conll")
    if not FORMATS[format := choose_format(path, name)].can_write:
        raise NeuroCRFError(f"{format} can be read and not written: choose spans, or label-studio")
    return format


def read_groups(request: Request, guess_format: bool) -> Iterator[RawSentence]:
    """Hand the file to its format's reader. With `guess_format`, its first lines may name another format."""
    path, format = request.path, request.format
    lines = numbered_lines(path, request.encoding)
    if guess_format and path.suffix.lower() in _OTHERS_SUFFIXES:
        raise NeuroCRFError(f"{path}: {path.suffix} is a format that we do not read: save it as CSV or JSON Lines")
    if guess_format and path.name in ("seq.in", "seq.out"):
        raise NeuroCRFError(
            f"{path}: words and tags in two files are a format that we do not read: "
            'write each pair of lines as {"text": "fly to rome", "tags": "O O B-city"}'
        )
    if guess_format and path.suffix == ".txt" and path.with_suffix(".ann").is_file():
        raise NeuroCRFError(f"{path} is a text of brat's: give {path.with_suffix('.ann')}, which has its spans")
    if guess_format and format not in ("parquet", "brat", "xml"):
        head = list(islice(lines, SAMPLE))
        format, lines = _by_first_lines([line.strip() for _, line in head if line.strip()], request), chain(head, lines)
    return FORMATS[format].read(lines, request)


def _by_first_lines(lines: list[str], request: Request) -> str:
    first = next((line for line in lines if not line.startswith("#")), "")
    if FORMATS[request.format].holds_text or (first.startswith(('{"', '[{"', '[["', '["')) and '":' in first):
        return "json"
    if _XML.fullmatch(first[:2000]) and any("</" in line and not line.startswith("</") for line in lines):
        return "xml"
    for pattern, what in _OTHERS_LINES.items():
        if lines and pattern.fullmatch(lines[0][:10_000]):
            raise NeuroCRFError(f"{request.path}: this is a format that we do not read, {what}")
    if lines and any(_are_joined(lines, mark) for mark in "/|_"):
        raise NeuroCRFError(f"{request.path}: this is a format that we do not read, {_JOINED}")
    if is_conllu_row(first) or (lines and PLUS_HEADER.match(lines[0])):
        return "conllu"
    return "conll" if request.format == "conllu" and not any(map(is_conllu_row, lines)) else request.format


def _are_joined(lines: list[str], mark: str) -> bool:
    """Tell whether the lines hold several words, and each has a tag joined to it by `mark`."""
    words = [word for line in lines for word in line.split(" ")]
    return len(words) >= 2 * len(lines) and all(mark in word[1:-1] and "\t" not in word for word in words)
