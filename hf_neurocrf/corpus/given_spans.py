"""Spans as files give them: a start, an end and a type, under any of the names that tools use."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from hf_neurocrf.corpus.roles import plain_name
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument

Keys = tuple[str, ...] | None  # the names that a user gave for the start, the end and the type

_OFFSET = re.compile(r"(-?\d{1,12})(\.0)?")  # an offset may be written as 12, 12.0 or "12"
_AFFIXES = "(char|character|token|word|span|entity|text|offset|index|idx|pos|position){0,3}"
# The names of each part of a span, as `plain_name` spells them, with the preferred ones first. "entity" is the type
# beside a "word", and the text beside a "type".
_NAMES = {
    "start": f"{_AFFIXES}(start|begin|from){_AFFIXES} offset",
    "end": f"{_AFFIXES}(end|stop|to){_AFFIXES}",
    "length": "length|len",
    "type": "label type entitytype entitygroup labels category class tag (entity|ner|slot|span)(label|type|tag) "
    "entity (entity|label|type|tag|slot|display)name slot|kind|obj|sem|categ",
    "text": "text word span mention name value entity (entity|span|mention)(text|value)|surface|phrase",
}


class Marked(NamedTuple):
    """A span as a file gives it."""

    start: int
    stop: int
    label: str
    text: str | None = None  # some tools repeat the span's text
    is_exact: bool = False  # whether that must be its text. Under a name such as "value", it may be a synonym.
    has_plain_keys: bool = True  # by convention, an end that is called just that is not included
    is_wrong: bool = False  # whether the file says that this is no span

    def has_text(self, found: str) -> bool:
        """Tell whether `found` is the span's own text. Label Studio writes a line break as a backslash and an n."""
        if self.text is None or self.text == found:
            return self.text == found
        return "".join(found.split()) in ("".join(own.split()) for own in (self.text, self.text.replace("\\n", " ")))


def marked_spans(items: Iterable[Any], place: str, keys: Keys = None) -> list[Marked]:
    """Read the spans in each item, or raise if one holds none. A span with a list of types gives one for each."""
    spans = []
    for item in items:
        if not (found := list(spans_in(item, keys))):
            advice = f": give their names or numbers with {argument('span_keys=...')}" if may_be_span(item) else ""
            raise NeuroCRFError(
                f"{place}: a span needs a start, an end and a label's name, but is {item!r:.80}{advice}"
            )
        spans += found
    return spans


def may_be_span(item: Any) -> bool:
    """Tell whether an object or a list has two offsets and a string, under whatever names."""
    parts = item.values() if isinstance(item, Mapping) else item if isinstance(item, list) else ()
    return str in map(type, parts) and sum(map(_count_offsets, parts)) > 1


def spans_in(item: Any, keys: Keys = None, outer: Mapping[str, Any] | None = None) -> Iterator[Marked]:
    """Yield the spans in a list or an object. `outer` is the type and the text that an object around it gave."""
    if isinstance(item, list | tuple) and list(map(type, item)) == [int, int, str] and not (keys or outer):
        yield Marked(item[0], item[1], item[2].strip())  # the commonest form, in a tenth of the time
    elif isinstance(item, list | tuple) and all(isinstance(each, list | tuple | Mapping) for each in item):
        for each in item:
            yield from spans_in(each, keys, outer)
    elif isinstance(item, list | tuple):
        yield from _in_object(_as_object(item, keys is not None and not outer), None if outer else keys, outer or {})
    elif isinstance(item, Mapping):
        yield from _in_object(item, keys, outer or {})


@lru_cache(maxsize=1024)
def parts_of_span(names: tuple[Any, ...], keys: Keys = None) -> dict[str, Any]:
    """Return which of an object's `names` is the "start", the "end", the "length", the "type" and the "text"."""
    left, parts = sorted(names, key=_preference), {}
    chosen = dict(zip(("start", "end", "type"), (re.escape(plain_name(key)) for key in keys or ()), strict=False))
    for part, patterns in (chosen | {part: chosen.get(part, usual) for part, usual in _NAMES.items()}).items():
        found = (name for each in patterns.split() for name in left if re.fullmatch(each, plain_name(str(name))))
        if (name := next(found, None)) is not None:
            parts[part] = name
            left.remove(name)
    return parts


def _preference(name: Any) -> int:
    """Rank a name: offsets that count characters are preferred to those that count words."""
    return 0 if "char" in (lower := str(name).lower()) else 2 if "token" in lower or "word" in lower else 1


def _as_object(values: Any, by_number: bool) -> dict[str, Any]:
    """Name the items of a span that is a list: two offsets or their pair, with any type before or after them."""
    if by_number:
        return {str(number): value for number, value in enumerate(values, 1)}
    names = ["start", "end", "type"] if _count_offsets(values[:2]) == 2 else ["type", "start", "end"]
    if len(values) == 2 and _count_offsets(values) == 0:
        names = ["type", "pair"] if isinstance(values[0], str) else ["pair", "type"]
    return dict(zip(names, values, strict=False)) if len(values) <= 3 else {}


def _in_object(item: Mapping[Any, Any], keys: Keys, outer: Mapping[str, Any]) -> Iterator[Marked]:
    names = parts_of_span(tuple(item), keys)
    parts = {part: item[name] for part, name in names.items()}
    start, end, length = (_offset(parts.get(part)) for part in ("start", "end", "length"))
    kinds = parts["type"] if isinstance(parts.get("type"), list) else [parts.get("type")]
    known = {**outer, **({"types": kinds} if set(map(type, kinds)) == {str} else {})}
    if isinstance(parts.get("text"), str):
        known |= {"text": parts["text"], "is_exact": plain_name(names["text"]) == "text"}
    if start is not None and (end is not None or length is not None):
        is_plain = end is None or plain_name(names["end"]) in ("end", "endoffset")
        stop, own = start + (length or 0) if end is None else end, (known.get("text"), known.get("is_exact", False))
        yield from (Marked(start, stop, kind.strip(), *own, is_plain) for kind in known.get("types", ()))
    elif all(isinstance(parts.get(part), list) and len(parts[part]) == len(kinds) for part in ("start", "end")):
        rows = zip(*(value if isinstance(value, list) else kinds for value in item.values()), strict=False)
        yield from spans_in([dict(zip(item, row, strict=True)) for row in rows], keys, outer)  # as `datasets` has them
    elif known == outer and all(isinstance(value or [], list | Mapping) for value in item.values()):
        for name, value in item.items():  # the spans of each type, and perhaps of each text within that
            yield from spans_in(value, keys, {**outer, "text": name} if outer else {"types": [str(name)]})
    elif not (keys and keys[0] == keys[1] and "start" not in names):  # the offsets are a pair, or an inner object
        inner = [names["start"]] if keys and keys[0] == keys[1] else list(item)
        found = {name: spans for name in inner if (spans := list(spans_in(item[name], keys, known)))}
        best = [name for name in found if _preference(name) == min(map(_preference, found))]
        yield from found[best[0]] if len(best) == 1 else ()


def _offset(value: Any) -> int | None:
    if value is None or type(value) is int:
        return value
    match = None if isinstance(value, list | Mapping) else _OFFSET.fullmatch(str(value))
    return int(match[1]) if match else None


def _count_offsets(value: Any) -> int:
    return sum(_offset(each) is not None for each in (value if isinstance(value, list | tuple) else [value]))
