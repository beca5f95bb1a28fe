"""Prodigy's answers. It writes a record for each question, so one text may have several."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hf_neurocrf.corpus.roles import IS_OPEN, Request

Record = Mapping[str, Any]

REFUSALS = ("reject", "ignore")  # the answers for a record or a span that was not accepted


def is_open(record: Record) -> bool:
    """Tell whether a record is a yes-or-no answer, which says nothing of the rest of its text."""
    return bool(record.get(IS_OPEN, record.get("_view_id") == "ner")) and not record.get("no_missing")


def merged_answers(
    records: Iterable[tuple[Any, Record]], prefix: str, request: Request
) -> Iterator[tuple[Any, Record]]:
    """Yield one record for each of Prodigy's inputs, less the answers that say nothing. Others pass as they are."""
    merged: dict[Any, tuple[Any, Record]] = {}  # from the first of Prodigy's records on, which keeps the order
    for position, (number, record) in enumerate(records):
        if not merged and "answer" not in record and "_input_hash" not in record:
            yield number, record
            continue
        spans = record.get("spans") or []
        is_prodigys = isinstance(record.get("text"), str) and isinstance(spans, list) and {*map(type, spans)} <= {dict}
        if record.get("answer") == "reject" and is_prodigys and is_open(record) and len(spans) == 1:
            record = {**record, "answer": "accept", "spans": [spans[0] | {"answer": "reject"}]}
        if record.get("answer") in REFUSALS:
            request.problems.add("records left out for the answer reject or ignore", f"{prefix}{number}")
        elif not (is_prodigys and "_input_hash" in record):
            merged[position] = number, record
        elif (key := record["text"]) in merged:
            request.problems.add("further answers about a text, joined with the first", f"{prefix}{number}")
            merged[key] = merged[key][0], _joined(merged[key][1], record)
        else:
            merged[key] = number, record
    yield from merged.values()


def _joined(earlier: Record, later: Record) -> Record:
    """Return the later record, with the earlier one's spans that it does not overrule.

    A manual pass overrules the spans of each label that it marks. Any answer overrules what it contradicts.
    """
    spans = later.get("spans") or []
    accepted = [span for span in spans if span.get("answer") not in REFUSALS]
    labels = [] if is_open(later) else [span.get("label") for span in accepted]
    kept = [
        span
        for span in earlier.get("spans") or []
        if span.get("label") not in labels and _place(span) not in map(_place, spans)
        if span.get("answer") in REFUSALS or _place(span)[:2] not in (_place(each)[:2] for each in accepted)
    ]
    fields = {name: value for name, value in {**earlier, **later}.items() if name != "no_missing"}
    return fields | {"spans": [*kept, *spans], IS_OPEN: is_open(earlier) and is_open(later)}


def _place(span: Record) -> list[Any]:
    return [span.get(name) for name in ("start", "end", "label")]
