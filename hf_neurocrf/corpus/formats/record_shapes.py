"""Other tools' records, rewritten as objects with their text and their labels at the top."""

from typing import Any

from hf_neurocrf.corpus.formats.label_studio import from_task, is_bare_task, is_task, leave_out
from hf_neurocrf.corpus.formats.strings import from_strings, has_strings, is_pair
from hf_neurocrf.corpus.roles import SPAN_NAMES, Request, Role, is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import TEXT_NAMES

Record = dict[str, Any]


def as_plain_record(record: Any, place: str, request: Request) -> Record | None:
    """Return the record as an object with its text and its labels at the top, or None if it is left out."""
    if isinstance(record, list) and list(map(type, record)) == [str, dict]:  # spaCy's, whose "tags" are parts of speech
        text, fields = record
        renamed = {"tags": "pos_tags"} if "entities" in fields else {}
        record = {**{renamed.get(name, name): value for name, value in fields.items()}, "text": text}
    if isinstance(record, list) and record and all(map(is_pair, record)):  # each word with its tag, as NLTK has them
        record = dict(zip(("tokens", "tags"), map(list, zip(*record, strict=True)), strict=True))
    if not isinstance(record, dict):
        raise NeuroCRFError(f"{place}: expected an object with named fields, but found {record!r:.60}")
    if is_task(record) or is_bare_task(record):
        return (from_task if is_task(record) else leave_out)(record, place, request)
    tag = request.roles[1]
    # `write_predictions` writes gold "spans" and predicted "entities". Where the latter are wanted, keep only those.
    wants_found = tag.name == "tag" and not tag.chosen and is_among("predicted", tag.usual)
    if wants_found and {"text", "spans", "entities"} <= record.keys():
        return {name: record[name] for name in record if name not in ("tokens", "tags", "predicted", "spans")}
    if dict in map(type, record.values()):
        record = _lifted(_lifted(record, SPAN_NAMES, tag), TEXT_NAMES[:3], request.roles[0])
    return from_strings(record, place, request) if has_strings(record) else record


def _lifted(record: Record, usual: Any, role: Role) -> Record:
    """If the record has no field for a role, take one out of the objects that wrap it."""
    names = ((str(role.chosen),),) if role.chosen else usual
    if any(is_among(name, names) for name in record):
        return record
    for outer, value in record.items():
        inner = _lifted(value, usual, role) if isinstance(value, dict) and outer != "meta" else {}
        if (name := next((name for name in inner if is_among(name, names)), None)) is not None:
            return record | {outer: {key: inner[key] for key in inner if key != name}, name: inner[name]}
    return record
