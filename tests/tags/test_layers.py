"""Dealing spans that overlap into layers."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_neurocrf.limits import MAX_SPAN_LAYERS
from hf_neurocrf.tags.layers import count_left_out, in_layers, inner_spans
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.tags.spans import Span

WORDS = 12
ENDS = st.lists(st.integers(0, WORDS), min_size=2, max_size=2, unique=True).map(sorted)
SPANS = st.sets(st.builds(lambda ends, kind: Span(*ends, kind), ENDS, st.sampled_from(["LOC", "ORG"])), max_size=12)


def depth(spans):
    return max(Counter(word for span in spans for word in range(span.start, span.stop)).values(), default=1)


@settings(max_examples=400)
@given(SPANS, st.sampled_from(["IOB1", "IOB2", "BIOES", "BILOU", "BMES"]), st.integers(0, 2))
def test_any_spans_within_the_depth_survive_the_way_to_tags_and_back(spans, name, spare):
    scheme, count = SCHEMES[name], depth(spans) + spare
    tags = [scheme.write(layer, WORDS) for layer in in_layers(spans, count)]
    assert len(tags) == count
    assert not any(map(scheme.count_illegal, tags))
    assert sorted(span for layer in tags for span in scheme.read(layer)) == sorted(spans)


@given(SPANS, st.integers(1, MAX_SPAN_LAYERS))
def test_spans_past_the_depth_are_counted_and_the_others_do_not_overlap(spans, count):
    layers = in_layers(spans, count)
    kept = [span for layer in layers for span in layer]
    assert all(a.stop <= b.start for layer in layers for a, b in pairwise(layer))
    assert set(kept) <= spans
    assert len(set(kept)) == len(kept)
    assert count_left_out(spans, count) == len(spans) - len(kept)
    assert (len(kept) == len(spans)) == (depth(spans) <= count)


@pytest.mark.parametrize(
    ("count", "expected"),
    [(1, [["whole", "alone"]]), (2, [["Kestrel", "Norbury", "alone"], ["bank"]])],
)
def test_the_innermost_come_first_but_one_layer_keeps_the_longest(count, expected):
    spans = [Span(0, 6, "whole"), Span(0, 4, "bank"), Span(0, 1, "Kestrel"), Span(3, 4, "Norbury"), Span(7, 8, "alone")]
    assert [[span.type for span in layer] for layer in in_layers(spans, count)] == expected
    assert [span.type for span in inner_spans(spans)] == ["Kestrel", "bank", "Norbury"]


def test_spans_that_cross_change_the_layers_of_no_others():
    chain = [Span(0, 2, "A"), Span(1, 3, "A"), Span(3, 4, "A"), Span(2, 5, "A")]  # innermost first, these need three
    first, second = in_layers([*chain, Span(6, 9, "outer"), Span(7, 8, "inner")], 2)
    assert (first[-1].type, second[-1].type, len(first + second)) == ("inner", "outer", 6)
