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
    """A tag split into its two parts: B-PER has the prefix B and the type PER."""

    prefix: str  # upper case; empty for a bare type such as PER
    type: str | None  # None outside any span; empty for a bare prefix such as B


class Span(NamedTuple):
    """Marks a run of words that form one entity or chunk. Its words are `words[start:stop]`.

    Args:
        start: the index of the first word, from 0.
        stop: the index after the last word.
        type: what the span is, such as "PER". It is empty if the tags are bare prefixes, as in word segmentation.
    """

    start: int
    stop: int
    type: str


@lru_cache(maxsize=4096)
def parse_tag(tag: str) -> Tag:
    """Split a tag into its prefix and type. An unknown tag is read as O."""
    if tag == UNKNOWN or tag.upper() == OUTSIDE:
        return Tag(OUTSIDE, None)
    match = _PREFIXED.fullmatch(tag)
    return Tag(match[1].upper(), match[2] or "") if match else Tag("", tag)


def joins(previous: Tag, tag: Tag) -> bool:
    """Return whether `tag` continues the span of the word before it, whose tag is `previous`."""
    same_type = tag.type is not None and tag.type == previous.type
    return same_type and previous.prefix not in _CLOSING and tag.prefix not in _OPENING


def read_spans(tags: Sequence[str]) -> list[Span]:
    """Read the spans in a sentence's tags, whatever their scheme.

    Every tag but O is in a span. A tag that cannot continue the span before it opens a new one.
    """
    spans: list[Span] = []
    for position in [position for position, tag in enumerate(tags) if tag != OUTSIDE]:
        tag = parse_tag(tags[position])
        if position and joins(parse_tag(tags[position - 1]), tag):
            spans[-1] = Span(spans[-1].start, position + 1, spans[-1].type)
        elif tag.type is not None:
            spans.append(Span(position, position + 1, tag.type))
    return spans


def type_name(span_type: str) -> str:
    """Return the name to show for a span type: "span" if it has none, as with the bare prefixes of segmentation."""
    return span_type or "span"
