"""Several columns of span tags, in which a file holds spans that overlap."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from hf_neurocrf.corpus.annotated_texts import with_word_spans
from hf_neurocrf.corpus.formats.cells import is_span_tag
from hf_neurocrf.corpus.roles import GOLD_NAMES, PREDICTED_NAMES, RawSentence, is_among
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, listed
from hf_neurocrf.tags.layers import overlapping_groups
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, parse_tag, read_spans

logger = logging.getLogger(__name__)

Name = TypeVar("Name")

JOINED = "joined tag "  # what the columns of `with_joined_tags_apart` are called, before their numbers
_JOINT = re.compile(r"[|+;#](?=[BIESLU]-)")
_CHUNK_TYPES = {"NP", "NC", "NX", "VP"}
_DENSE_SHARE, _MANY_WORDS = 0.75, 200  # a column that has so many of its words in spans may be chunks by other names
_NO_LAYERS = (GOLD_NAMES[0], *PREDICTED_NAMES)


def layered_columns(columns: Mapping[Name, Sequence[str]]) -> tuple[list[Name], list[Name]]:
    """Return the columns whose spans belong with those of the first, which is the usual one, and the doubtful ones.

    A column with the same types does if most of its spans nest with theirs, as predictions' do not. One with other
    types does unless it holds chunks, or mostly repeats their boundaries, as finer types do.
    """
    counts = {name: Counter(tags) for name, tags in columns.items()}
    types = {name: {parse_tag(tag).type for tag in own} - {None} for name, own in counts.items()}
    usual, *others = columns
    others = [name for name in others if types[name] and _CHUNK_TYPES.isdisjoint(types[name] | types[usual])]
    spans = {name: read_spans(columns[name]) for name in (usual, *others) if others}
    taken, doubtful = [usual] if types[usual] else others[:1], []
    for name in (name for name in others if name not in taken):
        own, theirs = spans[name], [span for each in taken for span in spans[each]]
        words, bounds = counts[name].total(), {span[:2] for span in theirs}
        if any(types[name] & types[each] for each in taken):
            taken += [name] if _mostly_nest(own, theirs) or _mostly_nest(theirs, own) else []
        elif words >= _MANY_WORDS and words - counts[name][OUTSIDE] > _DENSE_SHARE * words:
            doubtful.append(name)
        elif 2 * sum(span[:2] in bounds for span in own) <= len(own):
            taken.append(name)
    return [name for name in taken if name != usual], doubtful


def with_joined_tags_apart(groups: Sequence[RawSentence]) -> list[RawSentence]:
    """Give each part of a tag such as I-ORG|B-LOC a column, where a span keeps its place from the left or the right."""
    parts = {tag: _JOINT.split(tag) for group in groups for tag in group.columns["tag"] if group.source is None}
    if (depth := max(map(len, parts.values()), default=1)) == 1:
        return list(groups)
    apart = []
    for group in groups:
        own = [parts.get(tag, [tag]) for tag in group.columns["tag"]]
        sides = [[(tags[::step] + [OUTSIDE] * depth)[:depth] for tags in own] for step in (1, -1)]
        layers = min((list(map(list, zip(*side, strict=True))) for side in sides), key=_count_spans) or [[]] * depth
        named = {f"{JOINED}{n}" if n else "tag": tags for n, tags in enumerate(layers)}
        apart.append(group._replace(columns={**group.columns, **named}))
    return apart


def _count_spans(layers: Sequence[Sequence[str]]) -> int:
    return sum(len(read_spans(tags)) for tags in layers)


def further_layers(groups: Sequence[RawSentence], others: Sequence[str], unknown_tag: str | None) -> list[str]:
    """Return those of a file's `others` columns whose spans belong with those of its tags, and log that."""
    others = [name for name in others if not is_among(name, _NO_LAYERS)]
    columns = {}
    for name in ("tag", *others) if others and all(group.source is None for group in groups) else ():
        tags = [tag for group in groups for tag in (*group.columns.get(name, [UNKNOWN] * len(group.numbers)), OUTSIDE)]
        if all(is_span_tag(tag) for tag in set(tags) - {UNKNOWN, unknown_tag}):
            columns[name] = [UNKNOWN if tag == unknown_tag else tag for tag in tags] if unknown_tag else tags
    names, doubtful = layered_columns(columns) if "tag" in columns else ([], [])
    file, option = groups[0].prefix.rpartition(":")[0], argument("Columns(tag=...)")
    if names:
        logger.info(f"{file}: the spans in {listed(names)} are read too. To choose the columns, give {option}")
    if doubtful:
        logger.warning(f"{file}: {listed(doubtful)} is taken for chunks: to read its spans, give {option} every column")
    return names


def with_all_spans(
    sentences: Sequence[Sentence], further: Sequence[Sequence[Sequence[str]]], scheme: str | None
) -> list[Sentence]:
    """Add to each sentence the spans of its `further` lists of tags. If any overlap, all get a text to hold them."""
    columns = [[sentence.tags, *own] for sentence, own in zip(sentences, further, strict=True)]
    found = scheme_of_data((tags for own in columns for tags in own), scheme)
    if not found.has_spans:
        raise NeuroCRFError(f"only columns of span tags can be joined: give one {argument('Columns(tag=...)')}")
    joined, unsure = [], 0
    for sentence, own in zip(sentences, columns, strict=True):
        tags = [UNKNOWN if UNKNOWN in of_word else OUTSIDE for of_word in zip(*own, strict=True)]
        spans = {span for layer in own for span in found.read(layer)}
        for group in overlapping_groups(spans) if UNKNOWN in tags else ():  # its layers cannot be told without them
            if UNKNOWN in tags[(words := slice(group[0].start, max(span.stop for span in group)))]:
                tags[words], spans, unsure = [UNKNOWN] * len(tags[words]), spans - set(group), unsure + len(group)
        joined.append(with_word_spans(replace(sentence, tags=tags), spans, found))
    if unsure:
        logger.warning(f"spans whose words are made unknown, since another column leaves one unlabelled: {unsure:,}")
    return joined if any(each.inner_spans() for each in joined) else [replace(each, source=None) for each in joined]


def _mostly_nest(spans: Sequence[Span], others: Sequence[Span]) -> bool:
    bounds = {span[:2] for span in others}
    own = {span for span in spans if span[:2] not in bounds}
    nested = sum(span in own for group in overlapping_groups([*others, *own]) if len(group) > 1 for span in group)
    return 2 * nested > len(spans)
