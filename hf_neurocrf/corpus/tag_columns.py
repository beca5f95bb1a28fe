"""Several columns of span tags, in which a file holds spans that overlap."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from hf_neurocrf.corpus.annotated_texts import with_word_spans
from hf_neurocrf.corpus.formats.cells import is_span_tag
from hf_neurocrf.corpus.roles import RawSentence
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, listed
from hf_neurocrf.tags.layers import overlapping_groups
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, parse_tag, read_spans

logger = logging.getLogger(__name__)

Name = TypeVar("Name")


def layered_columns(columns: Mapping[Name, Sequence[str]]) -> list[Name]:
    """Return those columns of span tags that are layers of one labelling, or none. The first is the usual column."""
    with_spans = [name for name, tags in columns.items() if set(tags) - {OUTSIDE, UNKNOWN}]
    layers = [name for name in with_spans[1:] if _are_layers(columns[with_spans[0]], columns[name])]
    return [with_spans[0], *layers] if layers else []


def further_layers(groups: Sequence[RawSentence], others: Sequence[str], unknown_tag: str | None) -> list[str]:
    """Return those of a file's `others` columns whose spans nest with those of its tags, and log that they are read."""
    columns = {}
    for name in ("tag", *others) if others and all(group.source is None for group in groups) else ():
        tags = [tag for group in groups for tag in (*group.columns.get(name, [UNKNOWN] * len(group.numbers)), OUTSIDE)]
        if all(is_span_tag(tag) for tag in set(tags) - {UNKNOWN, unknown_tag}):
            columns[name] = [UNKNOWN if tag == unknown_tag else tag for tag in tags] if unknown_tag else tags
    names = [name for name in layered_columns(columns) if name != "tag"] if "tag" in columns else []
    if names:
        logger.info(f"{groups[0].prefix} the spans in {listed(names)} are read too, since they nest with the others")
    return names


def with_all_spans(
    sentences: Sequence[Sentence], further: Sequence[Sequence[Sequence[str]]], scheme: str | None
) -> list[Sentence]:
    """Add to each sentence the spans of its `further` lists of tags. If any overlap, all get a text to hold them."""
    columns = [[sentence.tags, *own] for sentence, own in zip(sentences, further, strict=True)]
    found = scheme_of_data((tags for own in columns for tags in own), scheme)
    if not found.has_spans:
        raise NeuroCRFError(f"only columns of span tags can be joined: give one {argument('Columns(tag=...)')}")
    joined = []
    for sentence, own in zip(sentences, columns, strict=True):
        tags = [UNKNOWN if UNKNOWN in of_word else OUTSIDE for of_word in zip(*own, strict=True)]
        spans = {span for layer in own for span in found.read(layer)}
        joined.append(with_word_spans(replace(sentence, tags=tags), spans, found))
    return joined if any(each.inner_spans() for each in joined) else [replace(each, source=None) for each in joined]


def _are_layers(first: Sequence[str], second: Sequence[str]) -> bool:
    """Tell whether most spans of either column lie inside or around the other's.

    Predicted tags, or finer types, mostly repeat the other's boundaries. Chunks have other types, and cover most words.
    """
    counts = [Counter(tags) for tags in (first, second)]
    types = [{parse_tag(tag).type for tag in each} - {None} for each in counts]
    if types[0].isdisjoint(types[1]) and any(2 * (each[OUTSIDE] + each[UNKNOWN]) < each.total() for each in counts):
        return False
    one, other = read_spans(first), read_spans(second)
    return _mostly_nest(one, other) or _mostly_nest(other, one)


def _mostly_nest(spans: Sequence[Span], others: Sequence[Span]) -> bool:
    bounds = {span[:2] for span in others}
    own = {span for span in spans if span[:2] not in bounds}
    nested = sum(span in own for group in overlapping_groups([*others, *own]) if len(group) > 1 for span in group)
    return 2 * nested > len(spans)
