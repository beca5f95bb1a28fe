"""Texts with a model's entities, as the records that annotation tools import."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hf_neurocrf.corpus.annotated_texts import sentence_from_text, span_fields
from hf_neurocrf.corpus.formats.label_studio import TaskStyle, as_task
from hf_neurocrf.corpus.given_spans import spans_in
from hf_neurocrf.corpus.offset_units import CODE_POINTS, offsets_in
from hf_neurocrf.corpus.roles import SPAN_NAMES, TAG_NAMES, is_among

Record = dict[str, Any]
Entities = Sequence[Mapping[str, Any]]  # as the pipeline gives them


def _as_tagged(text: str, entities: Entities, fields: Record, _style: TaskStyle) -> Record:
    return {**fields, "text": text, "entities": list(entities)}


def _for_label_studio(text: str, entities: Entities, fields: Record, style: TaskStyle) -> Record:
    return as_task(text, ({**entity, "label": entity["entity_group"]} for entity in entities), fields, style)


def _for_doccano(text: str, entities: Entities, fields: Record, style: TaskStyle) -> Record:
    offsets = offsets_in(text, style.unit)
    spans = [[offsets[entity["start"]], offsets[entity["end"]], entity["entity_group"]] for entity in entities]
    return {**fields, "text": text, "label": spans}


def _for_prodigy(text: str, entities: Entities, fields: Record, _style: TaskStyle) -> Record:
    """Prodigy takes only spans of whole tokens, so the record brings tokens that its spans fit."""
    return fields | span_fields(sentence_from_text(text, entities))


SHAPES: dict[str, Callable[[str, Entities, Record, TaskStyle], Record]] = {
    "jsonl": _as_tagged,
    "label-studio": _for_label_studio,
    "doccano": _for_doccano,
    "prodigy": _for_prodigy,
    "spans": _for_prodigy,  # its name in `write_corpus`
}
USUAL_UNITS = {"label-studio": CODE_POINTS, "doccano": "utf-16"}  # the other shapes can count only code points


def preannotated(shape: str, text: str, entities: Entities, fields: Mapping[str, Any], style: TaskStyle) -> Record:
    """Return a record in one of the `SHAPES`. A field that could be taken for its text or labels gets "data_" first.

    `style` says what the offsets count, for a shape in `USUAL_UNITS`.
    """
    kept = {}
    for name, value in fields.items():
        if is_among(name, SPAN_NAMES, TAG_NAMES, (("text", "tokens", "answer"),)):
            while name in fields or name in kept:
                name = f"data_{name}"
        kept[name] = value
    return SHAPES[shape](text, entities, kept, style)


def has_labels(record: Mapping[str, Any]) -> bool:
    """Tell whether someone has answered a record, or marked spans in it. Spans with a score are a model's."""
    fields = [value for name, value in record.items() if is_among(name, SPAN_NAMES, TAG_NAMES, (("annotations",),))]
    items = [item for value in fields if isinstance(value, list) for item in value if isinstance(item, list | dict)]
    is_marked = any("score" not in item and ("result" in item or any(spans_in(item))) for item in items)
    return is_marked or record.get("answer") in ("accept", "reject", "ignore")
