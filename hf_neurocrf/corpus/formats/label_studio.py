"""Label Studio's tasks: read from its JSON and JSON-MIN exports, and written with predictions, for pre-annotation."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hf_neurocrf.corpus.offset_units import CODE_POINTS, UNITS, offsets_in
from hf_neurocrf.corpus.roles import SPAN_NAMES, TAG_NAMES, Request, is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument

_WORK = ("annotations", "completions", "predictions")  # "completions" is the older name for annotations
_ADDRESS = re.compile(r"(/data/|[a-z0-9-]+://)\S+")


def is_task(record: Any) -> bool:
    """Tell whether a record is from the JSON export. One from JSON-MIN is an ordinary text with spans."""
    return isinstance(record, dict) and isinstance(record.get("data"), dict) and not record.keys().isdisjoint(_WORK)


def from_task(task: Mapping[str, Any], place: str, request: Request) -> dict[str, Any] | None:
    """Return a task's data with its spans, or None if nobody annotated it. Predictions are a last resort."""
    key, problems = next(key for key in _WORK if key in task), request.problems
    if key == "predictions":
        problems.add("tasks whose spans are predictions, and not annotations", place)
    done = [work for work in _objects(task[key], place) if not work.get("was_cancelled") and not work.get("skipped")]
    if not done:
        leave_out(task, place, request)
        return None
    if len(done) > 1:
        problems.add("tasks with several annotations, of which the ground truth or else the last is read", place)
    chosen = next((work for work in done if work.get("ground_truth")), done[-1])
    spans = []
    for region in _objects(chosen.get("result"), place):
        if isinstance(value := region.get("value"), dict) and value.get("labels"):
            spans.append(value)
        else:
            problems.add("results left out for being no labelled span, such as relations and choices", place)
    if any("globalOffsets" in span and isinstance(span.get("start"), str) for span in spans):
        raise NeuroCRFError(
            f"{place}: HyperText's spans are places in a page, which we do not read: label the task as Text"
        )
    data = dict(task["data"])
    strings = [name for name, value in data.items() if isinstance(value, str)]
    if "text" not in data and len(strings) == 1:
        data["text"] = data.pop(strings[0])
    if _ADDRESS.fullmatch(str(data.get("text"))) and any("text" not in span for span in spans):
        raise NeuroCRFError(f"{place}: the task has a file's address, {data['text']!r:.60}, in place of its text")
    # What was imported with the text may include older labels, which must not be taken for the annotation.
    chosen_names = [role.chosen for role in request.roles if role.chosen != "spans"]
    for name in [name for name in data if is_among(name, SPAN_NAMES, TAG_NAMES) or name == "answer"]:
        if name not in chosen_names:
            data[f"data_{name}"] = data.pop(name)
    ids = {"task_id" if "id" in data else "id": task["id"]} if "id" in task else {}
    return {**ids, **data, "spans": spans}


def is_bare_task(record: Any) -> bool:
    """Tell whether a record is from JSON-MIN, for a task that nobody annotated."""
    return isinstance(record, dict) and "annotator" in record and record.get("annotation_id", 0) in (None, "")


def leave_out(_task: Any, place: str, request: Request) -> None:
    request.problems.add("tasks left out for having no annotation that was not cancelled", place)


class TaskStyle(NamedTuple):
    """What a project calls its Labels and its Text, and what its offsets count."""

    control: str = "label"
    text: str = "text"
    unit: str = CODE_POINTS

    @classmethod
    def of(cls, control: str | None, unit: str | None) -> "TaskStyle":
        """Check a user's choices. `control` is one name, or both with a comma between them."""
        names = [name.strip() for name in ("label" if control is None else control).split(",")]
        if len(names) > 2 or not all(names):
            raise NeuroCRFError(f"{argument('control')} takes the name of the Labels, and after any comma the Text's")
        if (unit := (unit or CODE_POINTS).lower()) not in UNITS:
            raise NeuroCRFError(f"offsets are written as one of {', '.join(UNITS)}; got {unit!r:.40}")
        return cls(names[0], [*names, "text"][1], unit)


USUAL_STYLE = TaskStyle()  # that of the named-entity template


def as_task(
    text: str, spans: Iterable[Mapping[str, Any]], fields: Mapping[str, Any], style: TaskStyle
) -> dict[str, Any]:
    """Return a task with predictions.

    Each span has "start", "end" and "label", and may have a "score". `fields`, such as an id, go in the task's data.
    """
    offsets = offsets_in(text, style.unit)
    result = [
        {
            "from_name": style.control,
            "to_name": style.text,
            "type": "labels",
            "value": {
                "start": offsets[span["start"]],
                "end": offsets[span["end"]],
                "text": text[span["start"] : span["end"]],
                "labels": [span["label"]],
            },
            **({"score": span["score"]} if "score" in span else {}),
        }
        for span in spans
    ]
    return {"data": {**fields, "text": text}, "predictions": [{"model_version": "hf-neurocrf", "result": result}]}


def _objects(value: Any, place: str) -> list[dict[str, Any]]:
    if not (isinstance(value or [], list) and all(isinstance(item, dict) for item in value or [])):
        raise NeuroCRFError(f"{place}: expected a list of objects, as Label Studio exports, but found {value!r:.60}")
    return value or []
