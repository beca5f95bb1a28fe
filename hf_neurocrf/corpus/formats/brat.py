"""brat's standoff format: a .ann file of spans beside each .txt file of text."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.roles import Request
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import numbered_lines, open_file, read_whole

_TEXT_BOUND = re.compile(r"T\S*\t(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)\t(.*)")
_OTHER_KINDS = "REAMN#*"  # relations, events, attributes, normalisations, notes and equivalences


def brat_records(request: Request) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a text with spans for a .ann file, or for each one in a folder. Its id is its name."""
    path = request.path
    files = sorted(path.rglob("*.ann")) if path.is_dir() else [path.with_suffix(".ann")]
    if not files:
        raise NeuroCRFError(f"{path} is a folder with no .ann files of brat's: give a file")
    for bare in sorted({file.with_suffix(".ann") for file in path.rglob("*.txt")} - set(files)):
        request.problems.add("texts left out for having no .ann file", str(bare.with_suffix(".txt")))
    for file in files:
        if file.is_file() and not file.with_suffix(".txt").is_file():
            request.problems.bad_row(f"{file}: there is no {file.stem}.txt beside it")
            continue
        text, spans = read_whole(file.with_suffix(".txt"), request.encoding), []
        for number, line in numbered_lines(file, request.encoding):
            if match := _TEXT_BOUND.fullmatch(line):
                spans += _spans(match, text, f"{file}:{number}", request)
            elif line.strip() and line[0] in _OTHER_KINDS:
                request.problems.add("annotations left out for being no span, such as relations", f"{file}:{number}")
            elif line.strip():
                request.problems.bad_row(f"{file}:{number}: expected an id, a type with offsets, and a text")
        if _counts_a_mark(file.with_suffix(".txt"), text, spans):
            spans = [span | {"start": max(span["start"] - 1, 0), "end": span["end"] - 1} for span in spans]
        name = file.relative_to(path).with_suffix("").as_posix() if path.is_dir() else file.stem
        yield str(file), {"id": name, "text": text, "spans": spans}


def _spans(match: re.Match[str], text: str, place: str, request: Request) -> list[dict[str, Any]]:
    """Return an annotation's span. brat cuts one into fragments at each line break, and these are joined again."""
    label, offsets, own = match.groups()
    fragments = [tuple(map(int, pair.split())) for pair in offsets.split(";")]
    start, end = fragments[0][0], fragments[-1][1]
    if len(fragments) == 1 or own.split() == text[start:end].split():
        return [{"start": start, "end": end, "label": label, "text": own}]
    request.problems.add("spans with gaps, each read as a span for each fragment", place)
    spans = [{"start": start, "end": end, "label": label} for start, end in fragments]
    if len(own) == sum(end - start + 1 for start, end in fragments) - 1:  # the fragments' texts, with spaces between
        for span, (start, end) in zip(spans, fragments, strict=True):
            span["text"], own = own[: end - start], own[end - start + 1 :]
    return spans


def _counts_a_mark(file: Path, text: str, spans: list[dict[str, Any]]) -> bool:
    """Tell whether the offsets count a byte-order mark, which the text has lost."""
    with open_file(file, "rb") as opened:
        has_mark = opened.read(len(BOM_UTF8)) == BOM_UTF8
    return has_mark and any(span.get("text") not in (None, text[span["start"] : span["end"]]) for span in spans[:1])
