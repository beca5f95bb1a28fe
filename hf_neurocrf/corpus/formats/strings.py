"""Spans that are given as strings without offsets, as language models write them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from hf_neurocrf.corpus.given_spans import parts_of_span, spans_in
from hf_neurocrf.corpus.roles import SPAN_NAMES, TAG_NAMES, Request, is_among, named_column
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.text.features.gazetteers import Gazetteer, cased, folded
from hf_neurocrf.text.units import Range

Record = dict[str, Any]


def has_strings(record: Any) -> bool:
    """Tell whether some field of a record may hold such spans."""
    return isinstance(record, dict) and any(_named_strings(value) is not None for value in record.values())


def from_strings(record: Record, place: str, request: Request) -> Record:
    """Mark each string wherever it stands in the text, and count those that are not there."""
    names, (word, tag, *_) = list(record), request.roles
    text_index = named_column(word._replace(usual=TEXT_NAMES), names, place)
    if tag.name != "tag" or text_index is None or not isinstance(text := record[names[text_index]], str):
        return record
    usual = [name for name in names if is_among(name, SPAN_NAMES, TAG_NAMES) and record[name] not in (None, [])]
    fields = usual if tag.chosen is None else [name for name in names if is_among(name, ((str(tag.chosen),),))]
    given = {name: _named_strings(record[name]) for name in fields if isinstance(record[name], list | dict)}
    if (
        None in given.values() or request.span_keys or any(any(spans_in(record[name])) for name in given)
    ):  # it has spans with offsets, beside which the strings are something else
        return record
    return record | {name: list(_located(pairs or [], text, place, request)) for name, pairs in given.items()}


def _named_strings(value: Any) -> list[tuple[str, str]] | None:
    """Return each string with its type, from `{type: [strings]}` or a list of objects or pairs, or else None."""
    pairs: list[Any]
    if isinstance(value, dict):
        lists = {kind: items if isinstance(items, list) else [items] for kind, items in value.items() if items}
        pairs = [(str(item) if type(item) is int else item, kind) for kind, items in lists.items() for item in items]
    elif isinstance(value, list) and value and is_pair(_as_pair(value[0])):
        pairs = list(map(_as_pair, value))
    else:
        return None
    return pairs if all(map(is_pair, pairs)) else None


def _as_pair(item: Any) -> Any:
    if not isinstance(item, Mapping):
        return item
    parts = {part: item[name] for part, name in parts_of_span(tuple(item)).items()}
    has_offsets = parts.get("start") is not None or any(spans_in(item))
    return None if has_offsets else (parts.get("text"), parts.get("type"))


def is_pair(pair: Any) -> bool:
    """Tell whether a value is a list of two strings."""
    return isinstance(pair, list | tuple) and list(map(type, pair)) == [str, str]


def _located(pairs: list[tuple[str, str]], text: str, place: str, request: Request) -> Iterator[Record]:
    kinds: dict[str, list[str]] = defaultdict(list)
    spellings: dict[str, set[str]] = defaultdict(set)
    for string, kind in pairs:
        kinds[folded(string)].append(kind)
        spellings[folded(string)] |= {cased(string), cased(string[:1].upper() + string[1:])}
    found = _occurrences(set(kinds) - {""}, text)
    for string, _ in dict.fromkeys(pair for pair in pairs if folded(pair[0]) not in found):
        request.problems.add("strings left out for not being in their text", f"{place}, {string!r:.40}")
    for key, ranges in found.items():
        ranges = [(a, b) for a, b in ranges if cased(text[a:b]) in spellings[key]] or ranges  # "US" is not "us"
        if len(set(kinds[key])) > 1 and len(kinds[key]) != len(ranges):  # if they are as many, they go in order
            shown = text[slice(*ranges[0])]
            raise NeuroCRFError(f"{place}: {shown!r:.40} is given under several types, and nothing says which is where")
        for (start, end), kind in zip(ranges, kinds[key] * len(ranges), strict=False):
            yield {"start": start, "end": end, "label": kind, "text": text[start:end]}


def _occurrences(keys: set[str], text: str) -> dict[str, list[Range]]:
    """Find the longest matches. A string that stands only inside a longer one is then found there."""
    found: dict[str, list[Range]] = defaultdict(list)
    while ranges := Gazetteer(keys - found.keys()).search(text):
        for start, end in ranges:
            found[folded(text[start:end])].append((start, end))
        if not keys - found.keys():
            break
    return found
