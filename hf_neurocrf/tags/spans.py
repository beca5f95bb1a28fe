"""Reading spans from tags. One lenient rule, conlleval's, serves every scheme."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

OUTSIDE = "O"
UNKNOWN = ""  # the tag of a word that was left unlabelled
_OPENING = frozenset("BSU")
_CLOSING = frozenset("ELSU")
_PREFIXED = re.compile(r"([BIELMSU])(?:[-_](.+))?", re.IGNORECASE | re.ASCII)


class Tag(NamedTuple):
    prefix: str  # upper case; empty for a bare type such as PER
    type: str | None  # None outside any span; empty for a bare prefix such as B


class Span(NamedTuple):
    start: int
    stop: int
    type: str


@lru_cache(maxsize=4096)
def parse_tag(tag: str) -> Tag:
    if tag == UNKNOWN or tag.upper() == OUTSIDE:
        return Tag(OUTSIDE, None)
    match = _PREFIXED.fullmatch(tag)
    return Tag(match[1].upper(), match[2] or "") if match else Tag("", tag)


def joins(previous: Tag, tag: Tag) -> bool:
    """Whether `tag` continues the span of the word before it."""
    same_type = tag.type is not None and tag.type == previous.type
    return same_type and previous.prefix not in _CLOSING and tag.prefix not in _OPENING


def read_spans(tags: Sequence[str]) -> list[Span]:
    """Every tag but O is in a span. A tag that cannot continue the span before it opens a new one."""
    spans: list[Span] = []
    previous = parse_tag(OUTSIDE)
    for position, tag in enumerate(map(parse_tag, tags)):
        if joins(previous, tag):
            spans[-1] = spans[-1]._replace(stop=position + 1)
        elif tag.type is not None:
            spans.append(Span(position, position + 1, tag.type))
        previous = tag
    return spans


def type_name(span_type: str) -> str:
    """The name to show. Spans marked by bare prefixes, as in word segmentation, have no type."""
    return span_type or "span"
