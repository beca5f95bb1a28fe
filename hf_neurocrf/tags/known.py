"""What labels leave open, stated without tags, and the tags that each word may then have in any scheme."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, Tag, joins, parse_tag


class Neighbour(Enum):
    """What the word beside a span's word is."""

    SAME_SPAN = auto()
    SAME_TYPE = auto()  # in another span of that type, which IOB1 writes differently
    OTHER = auto()


class Known(NamedTuple):
    """What is known of some words beside their spans. By default everything is: any other word is in no span.

    Attributes:
        unknown: the indices of the words that were left unlabelled.
        edges: where a span meets such a word, what that word may be. An edge has the index of the word after it.
        marked: for each type that was looked for, the share of its spans that were marked, which is 1 if all were.
            Spans of any other type may stand wherever none is marked. With None, every type is complete.
        ruled_out: spans that are known to be wrong, counted as the marked ones are.
        undecided: the words, or a text's characters, at which no span could have been marked of a type that is not
            complete. Its share is 0 there.
    """

    unknown: frozenset[int] = frozenset()
    edges: Mapping[int, frozenset[Neighbour]] = MappingProxyType({})
    marked: Mapping[str, float] | None = None
    ruled_out: Sequence[Span] = ()
    undecided: frozenset[int] = frozenset()

    def share(self, kind: str) -> float:
        """Return the share of this type's spans that were marked."""
        return 1 if self.marked is None else self.marked.get(kind, 0)

    @property
    def has_complete_type(self) -> bool:
        """Whether every span of some type is marked."""
        return self.marked is None or 1 in self.marked.values()

    def judged(self, found: Iterable[Span], spans: Collection[Span]) -> list[Span]:
        """Return those of a tagger's spans that are known to be right or wrong, given the marked `spans`."""
        return [span for span in found if self.share(span.type) == 1 or span in spans or span in self.ruled_out]

    def within(self, part: slice) -> "Known":
        """Return what is known of a part of the words, counted from its start."""
        if not (self.unknown or self.ruled_out or self.undecided):
            return self
        places = range(part.start, part.stop)
        edges = {place - part.start: self.edges[place] for place in places[1:] if place in self.edges}
        unknown = frozenset(place - part.start for place in places if place in self.unknown)
        undecided = frozenset(place - part.start for place in places if place in self.undecided)
        inside = [span for span in self.ruled_out if part.start <= span.start and span.stop <= part.stop]
        ruled_out = [Span(start - part.start, stop - part.start, kind) for start, stop, kind in inside]
        return Known(unknown, edges, self.marked, ruled_out, undecided)


def read_tags(tags: Sequence[str], scheme: Scheme) -> tuple[list[Span], Known]:
    """Return the spans in some tags, and what the unknown ones leave open. In IOB2, `B-PER ?` may go on or end."""
    spans = scheme.read(tags)
    if UNKNOWN not in tags:
        return spans, Known()
    unknown, edges = frozenset(index for index, tag in enumerate(tags) if tag == UNKNOWN), {}
    for start, stop, _ in spans if scheme.has_spans else ():
        if start - 1 in unknown:
            edges[start] = _possible_neighbours(tags[start], scheme, comes_before=True)
        if stop in unknown:
            edges[stop] = _possible_neighbours(tags[stop - 1], scheme, comes_before=False)
    return spans, Known(unknown, edges)


def possible_tags(spans: Sequence[Span], known: Known, length: int, scheme: Scheme) -> list[frozenset[str]]:
    """Return the tags that each word may have in a scheme. The set is empty for a word that is unknown.

    Args:
        spans: spans of words that do not overlap, from left to right.
        known: what they leave open.
        length: the number of words.
        scheme: the scheme to write.
    """
    found = list(map(_only, scheme.write(spans, length)))
    for index in known.unknown:
        found[index] = frozenset()
    for number, (start, stop, kind) in enumerate(spans if known.edges else ()):
        touches = number > 0 and spans[number - 1][1:] == (start, kind)
        before = known.edges.get(start, {Neighbour.SAME_TYPE if touches else Neighbour.OTHER})
        after = known.edges.get(stop, {Neighbour.OTHER})
        for word in {start, stop - 1}:
            found[word] = frozenset(
                tag_between(previous, kind, following, scheme)
                for previous in (before if word == start else [Neighbour.SAME_SPAN])
                for following in (after if word == stop - 1 else [Neighbour.SAME_SPAN])
            )
    return found


def rewritten_tags(tags: Sequence[str], source: Scheme, target: Scheme) -> list[frozenset[str]]:
    """Return the tags that each word may have in `target`, given its tags in `source`, some of which may be unknown."""
    return possible_tags(*read_tags(tags, source), len(tags), target)


def certain_tags(possible: Sequence[frozenset[str]]) -> list[str]:
    """Return each word's tag if it can have only one, and otherwise the unknown tag."""
    return [min(tags) if len(tags) == 1 else UNKNOWN for tags in possible]


@lru_cache(maxsize=2**14)
def tag_between(previous: Neighbour, kind: str, following: Neighbour, scheme: Scheme) -> str:
    """Return the tag of a word in a span of this type, which depends only on its two neighbours."""
    own = Span(0 if previous is Neighbour.SAME_SPAN else 1, 3 if following is Neighbour.SAME_SPAN else 2, kind)
    return scheme.write([Span(0, 1, kind), own] if previous is Neighbour.SAME_TYPE else [own], 3)[1]


@lru_cache(maxsize=4096)
def _possible_neighbours(tag: str, scheme: Scheme, comes_before: bool) -> frozenset[Neighbour]:
    """Return what the scheme lets the unknown word before or after this tag be."""
    pairs = [(other, tag) if comes_before else (tag, other) for other in scheme.complete_labels([OUTSIDE, tag])]
    legal = [pair for pair in pairs if scheme.allows(*pair)] or pairs
    return frozenset(_neighbour(*map(parse_tag, pair)) for pair in legal)


def _neighbour(first: Tag, second: Tag) -> Neighbour:
    if joins(first, second):
        return Neighbour.SAME_SPAN
    return Neighbour.SAME_TYPE if first.type == second.type else Neighbour.OTHER


@lru_cache(maxsize=4096)
def _only(tag: str) -> frozenset[str]:
    return frozenset([tag])
