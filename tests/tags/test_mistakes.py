from dataclasses import astuple
from itertools import permutations

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nervaluate import Evaluator
from seqeval.metrics import classification_report

from hf_neurocrf import Sentence, Tagger
from hf_neurocrf.tags.mistakes import find_mistakes, partial_credit
from hf_neurocrf.tags.schemes import SCHEMES, get_scheme
from hf_neurocrf.tags.scoring import score_in_detail, score_tags
from hf_neurocrf.tags.spans import Span
from tests.tiny import SENTENCES

IOB2 = SCHEMES["IOB2"]
TAGS = st.sampled_from(["O", "B-X", "I-X", "B-Y", "I-Y"])
PAIRS = st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=6).map(
    lambda pairs: list(map(list, zip(*pairs, strict=True)))
)


def detail(gold, predicted, scheme=IOB2):
    return score_in_detail([["O"], gold.split(" ")], [["O"], predicted.split(" ")], scheme)


@pytest.mark.parametrize(
    ("gold", "predicted", "expected"),
    [
        ("O B-X I-X", "O B-Y I-Y", ("type", "", "X", "Y", 1, 2, 2)),
        ("B-X I-X I-X", "O B-X I-X", ("boundary", "starts late", "X", "X", 1, 2, 1)),
        ("O B-X I-X", "B-X I-X O", ("boundary", "starts early, ends early", "X", "X", 1, 2, 1)),
        ("B-X O", "B-Y I-Y", ("type and boundary", "ends late", "X", "Y", 1, 2, 1)),
        ("B-X I-X", "B-X B-X", ("boundary", "split", "X", "X X", 1, 2, 1)),
        ("B-X B-Y", "B-X I-X", ("type and boundary", "merged", "X Y", "X", 1, 2, 1)),
        ("B-X B-X I-X", "B-X I-X B-X", ("boundary", "regrouped", "X X", "X X", 1, 2, 1)),
        ("B-Y B-X B-X", "B-Y O O", ("missed", "", "X", "", 2, 2, 2)),
        (" O B-X", "B-Y B-Y B-X", ("spurious", "", "", "Y", 1, 2, 2)),
    ],
)
def test_an_error_is_named_counted_and_placed(gold, predicted, expected):
    errors = detail(gold, predicted).errors
    assert list(map(astuple, errors.commonest)) == [expected]
    assert {kind: count for kind, count in errors.counts.items() if count} == {expected[0]: expected[4]}


def test_plain_tags_have_confusions_and_a_macro_average():
    scores = detail("N N V", "N V V", get_scheme("plain"))
    assert [(m.gold, m.predicted, m.count) for m in scores.errors.commonest] == [("N", "V", 1)]
    assert astuple(scores.macro) == pytest.approx((2.5 / 3, 2.5 / 3, 7 / 9))
    assert scores.strict is scores.partial is None


SPANS = st.sets(
    st.builds(lambda a, n, kind: Span(a, a + n, kind), st.integers(0, 4), st.integers(1, 4), st.sampled_from("XY")),
    max_size=5,
).map(sorted)


@settings(max_examples=300)
@given(PAIRS.map(lambda pair: list(map(IOB2.read, pair))) | st.tuples(SPANS, SPANS))
@example(([Span(0, 9, "X"), Span(1, 2, "X")], [Span(1, 3, "X"), Span(7, 8, "X")]))  # the first must take the second
@example(([Span(0, 2, "Y"), Span(0, 4, "X")], [Span(0, 4, "Y")]))  # one span cannot earn a half from each
def test_partial_credit_is_that_of_the_best_pairing(pair):
    gold, predicted = pair
    fewer, more = sorted([gold, predicted], key=len)

    def credit(a, b):
        return (a[:2] == b[:2]) + (a.type == b.type and a.start < b.stop and b.start < a.stop)

    best = max(sum(map(credit, fewer, chosen)) for chosen in permutations(more, len(fewer)))
    assert partial_credit(gold, predicted) == best / 2


def test_a_missed_span_inside_one_that_was_found_is_a_miss():
    errors = find_mistakes([[Span(0, 1, "Y"), Span(0, 3, "X")]], [[Span(0, 3, "X")]])
    assert [(mistake.kind, mistake.gold) for mistake in errors.commonest] == [("missed", "Y")]


def test_partial_credit_is_the_mean_of_nervaluates_two_scores():
    gold = ["B-X I-X I-X O B-Y O B-X O".split(), "B-Y I-Y O B-X O".split()]
    predicted = ["O B-X I-X O B-X O B-X B-Y".split(), "B-X O O O B-Y".split()]
    peer = Evaluator(gold, predicted, tags=["X", "Y"], loader="list").evaluate()["overall"]
    expected = [
        (getattr(peer["exact"], key) + getattr(peer["ent_type"], key)) / 2 for key in ("precision", "recall", "f1")
    ]
    assert astuple(score_in_detail(gold, predicted, IOB2).partial) == pytest.approx(expected)


@given(st.lists(PAIRS, min_size=1, max_size=3))
def test_strict_scores_and_macro_averages_are_seqevals(pairs):
    gold, predicted = ([["B-X"], *side] for side in zip(*pairs, strict=True))
    scores, strict = score_in_detail(gold, predicted, IOB2), score_tags(gold, predicted, IOB2, strict=True)
    macro = classification_report(gold, predicted, output_dict=True, zero_division=0)["macro avg"]
    assert astuple(scores.macro) == pytest.approx([macro[key] for key in ("precision", "recall", "f1-score")])
    assert astuple(scores.strict) == pytest.approx((strict.precision, strict.recall, strict.f1))


def test_the_strict_score_is_of_the_models_own_tags_and_not_of_their_repair(build):
    tagger = Tagger(*build("window", "softmax", labels=SCHEMES["BIOES"].complete_labels(["B-PER"])))
    tagger.model.classifier.bias.data[tagger.model.config.label2id["B-PER"]] = 99
    scores, predicted = tagger.evaluate([Sentence(SENTENCES[1].words, ["B-PER"])], "IOB2")
    assert (predicted, scores.f1, scores.strict.f1) == ([["B-PER"]], 1, 0)
