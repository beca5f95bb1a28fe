"""Choosing how many layers of spans a model has, and finding the sources that do not nest theirs."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hf_neurocrf.data.example import Example
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.limits import MAX_SPAN_LAYERS
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.layers import count_left_out, inner_spans
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import OUTSIDE, Span
from hf_neurocrf.training.preparing.examples import OnDisk

logger = logging.getLogger(__name__)

# Every layer costs time, so none is added for so small a share of a source's spans, or for a few slips of the pen.
_RARE_SHARE, _FEW_SPANS, _FEW_SHARE = 0.005, 4, 0.1


def needed_layers(examples: Sequence[Example]) -> int:
    """Return the fewest layers that hold all but a few of each source's spans."""
    return max(map(_needed_by_source, _by_source(examples).values()), default=1)


def flat_sources(examples: Sequence[Example], least_spans: int = 1) -> set[str | None]:
    """Return the files and teachers that mark so many spans, and hardly any that overlap, as a file of tags cannot."""
    counts = {
        name: (sum(len(each.spans) for each in own), sum(len(inner_spans(each.spans)) for each in own))
        for name, own in _by_source(examples).items()
    }
    return {name for name, (spans, inner) in counts.items() if spans >= least_spans and inner <= _RARE_SHARE * spans}


def with_layers(examples: Sequence[Example], count: int) -> Sequence[Example]:
    """Make each example speak for `count` layers."""
    if count == 1:
        return examples
    if isinstance(examples, OnDisk):
        convert = examples.convert
        return OnDisk(examples.sentences, lambda each: replace(convert(each), layers=count))
    return [replace(each, layers=count) for each in examples]


def report_layers(examples: Sequence[Example], count: int) -> None:
    """Log that the model learns spans that overlap, and warn of any for which `count` layers have no room."""
    overlapping = [each.spans for own in _by_source(examples).values() for each in own if inner_spans(each.spans)]
    if count > 1 and overlapping:
        inner = sum(len(inner_spans(spans)) for spans in overlapping)
        logger.info(f"{inner:,} training spans lie inside another or cross it: the model has {count} layers of spans")
    if left_out := sum(count_left_out(spans, count) for spans in overlapping):
        more = range(count + 1, MAX_SPAN_LAYERS + 1)
        enough = next((each for each in more if not any(count_left_out(spans, each) for spans in overlapping)), None)
        why = f"enclosing {count} layers of other spans" if count > 1 else "overlapping one that is no shorter"
        remedy = (
            f"To learn {'them too' if enough else 'more'}, set {argument('span_layers')} to {enough or MAX_SPAN_LAYERS}"
        )
        limit = f"No model has more than {MAX_SPAN_LAYERS} layers"
        logger.warning(f"training spans left out for {why}: {left_out:,}. {remedy if more else limit}")


def inner_tags(sentences: Iterable[Sentence], scheme: Scheme) -> set[str]:
    """Return the tags that layers need beside the sentences' own: O, and one for each type of the inner spans."""
    types = {span.type for each in sentences if each.source for span in inner_spans(each.as_text()[1])}
    return {OUTSIDE, *(scheme.write([Span(0, 1, kind)], 1)[0] for kind in types)}


def _needed_by_source(examples: Sequence[Example]) -> int:
    total = sum(len(each.spans) for each in examples)
    negligible = max(_RARE_SHARE * total, min(_FEW_SPANS, _FEW_SHARE * total))
    for count in range(1, MAX_SPAN_LAYERS):
        if sum(count_left_out(each.spans, count) for each in examples) <= negligible:
            return count
    return MAX_SPAN_LAYERS


def _by_source(examples: Sequence[Example]) -> dict[str | None, list[Example]]:
    """Group the examples by their file or teacher. Those on disk have only tags, which cannot overlap."""
    sources = defaultdict(list)
    for example in () if isinstance(examples, OnDisk) else examples:
        sources[example.origin.file].append(example)
    return sources
