"""Prodigy's answers. It writes a record for each question, so one text may have several."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hf_neurocrf.corpus.roles import IS_OPEN, Request

Record = Mapping[str, Any]

REFUSALS = ("reject", "ignore")  # the answers for a record or a span that was not accepted


def is_open(record: Record) -> bool:
    """Tell whether a record is a yes-or-no answer, which says nothing of the rest of its text."""
    return bool(record.get(IS_OPEN, record.get("_view_id") == "ner")) and not record.get("no_missing")


class Answered(dict[str, Any]):
    """The record that stands for all the answers about one text.

    Attributes:
        types: the labels of the manual passes that showed the text, or None if those are all the file's labels.
    """

    types: set[str] | None = None


def shares_of(record: Record) -> dict[str, float] | None:
    """Return what a record's text is labelled for, as `Sentence.marked` says it."""
    if is_open(record):
        return {}
    return dict.fromkeys(sorted(record.types), 1.0) if isinstance(record, Answered) and record.types else None


def merged_answers(
    records: Iterable[tuple[Any, Record]], prefix: str, request: Request
) -> Iterator[tuple[Any, Record]]:
    """Yield one record for each of Prodigy's inputs, less the answers that say nothing. Others pass as they are."""
    merged: dict[Any, tuple[Any, Record]] = {}  # from the first of Prodigy's records on, which keeps the order
    manual = []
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
        else:
            manual += [] if is_open(record) else [record]
            if (text := record["text"]) in merged:
                request.problems.add("further answers about a text, joined with the first", f"{prefix}{number}")
                number, record = merged[text][0], _joined(merged[text][1], record)
            merged[text] = number, record
    for text, types in _types_by_text(manual).items():
        merged[text] = merged[text][0], (answered := Answered(merged[text][1]))
        answered.types = types
    yield from merged.values()


def _types_by_text(manual: list[Record]) -> dict[str, set[str]]:
    """Return the labels of the passes that showed a text, for each text that some label's passes did not show.

    A pass is a session, as far as its first repeat of a text.
    """
    passes: list[tuple[set[str], set[str]]] = []  # each one's texts and labels
    latest: dict[str, tuple[set[str], set[str]]] = {}
    for record in manual:
        if (session := str(record.get("_session_id"))) not in latest or record["text"] in latest[session][0]:
            latest[session] = set(), set()
            passes.append(latest[session])
        texts, labels = latest[session]
        texts.add(record["text"])
        labels.update(span["label"].strip() for span in record.get("spans") or [] if isinstance(span.get("label"), str))
    every = set().union(*(labels for _, labels in passes))
    shown: dict[str, set[str]] = defaultdict(set)
    for texts, labels in passes:
        for text in texts:
            shown[text] |= labels
    return {text: labels for text, labels in shown.items() if labels != every}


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
