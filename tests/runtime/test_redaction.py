"""What redaction masks, and the promise of its miss rate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_neurocrf import NeuroCRFError, Redactor, Rules, Sentence, Tagger, choose_threshold, sentence_from_text
from hf_neurocrf.runtime import load
from hf_neurocrf.runtime.redaction.mentions import find_mentions
from hf_neurocrf.runtime.redaction.miss_rate import highest_threshold
from hf_neurocrf.tags.spans import Span
from tests.invented import nested_texts, texts
from tests.tiny import ROOT, shake

BUNDLE = load(ROOT / "tests/saved/bundles-2/window-nested")
FLIGHT = "Bo Lund flew to Port Arden on day 7"


def masked(text, threshold=0.5, mask="type", **rules):
    return Redactor(BUNDLE, threshold, mask, Rules(**rules) if rules else None)(text).text


@pytest.mark.parametrize("layers", [1, 2])
def test_a_word_is_masked_if_its_probability_of_being_in_a_span_reaches_the_threshold(build, layers):
    model, tokenizer = build("window", span_layers=layers)
    for head in model.heads:
        shake(head)
    words = "we met some of them in a small town".split()
    chains = model.distributions(**tokenizer([words], is_split_into_words=True, return_tensors="pt"))
    risks = 1 - np.prod([chain.marginals()[0, :, 0].detach().numpy() for chain in chains], 0)
    for threshold in np.convolve(np.sort(risks), [0.5, 0.5], "valid"):
        found = Redactor(Tagger(model, tokenizer), float(threshold), "block")(" ".join(words))
        starts = np.cumsum([0, *(len(word) + 1 for word in words[:-1])])
        assert [found.text[start] == "█" for start in starts] == list(risks >= threshold)


def test_each_mask_and_its_offsets():
    text = f"{FLIGHT}\n\nAda Ruiz flew to Port Arden on day 8"
    assert masked(FLIGHT) == "[PER] flew to [LOC] on day 7"
    assert masked(FLIGHT, mask="block") == "███████ flew to ██████████ on day 7"
    first, empty, second = Redactor(BUNDLE, 0.5, "number")([text, "", text[len(FLIGHT) :]])
    assert first.text == "[PER_1] flew to [LOC_1] on day 7\n\n[PER_2] flew to [LOC_1] on day 8"
    assert (empty, second.text) == (("", [], []), "\n\n[PER_1] flew to [LOC_1] on day 8")
    assert first.redacted[:2] == [
        {"start": 0, "end": 7, "entity_group": "PER"},
        {"start": 16, "end": 26, "entity_group": "LOC"},
    ]
    assert [first.text[each["start"] : each["end"]] for each in first.masks] == [
        "[PER_1]",
        "[LOC_1]",
        "[PER_2]",
        "[LOC_1]",
    ]


@pytest.mark.parametrize(
    "mention",
    ["BO LUND", "bo lund", "Lund", "bo  lund", "Bo", "Lünd", "L&#117;nd", "Lu<b>n</b>d", "Lu\xadnd", "Lu-\nnd"],
)
def test_other_mentions_of_a_name_are_masked_in_its_own_document_alone(mention):
    later = f"we met on day {mention}/8"
    assert masked(later, 0.95) == later
    assert masked(f"{FLIGHT}\n\nsee lund\n\n{later}", 0.95).endswith("we met on day [PER]/8")


@pytest.mark.parametrize("doubtful", ["Then Reed", "Reed stayed", "Then Reed stayed", "saw Tom"])
def test_a_longer_and_doubtful_name_does_not_hide_the_mention_of_a_sure_one(doubtful):
    text = "Tom Reed left. Then Reed stayed, and saw Tom Reed."
    start = text.index(doubtful)
    risks = np.r_[np.ones(8), np.full(len(text) - 8, 0.25)]
    names = [Span(0, 8, "PER"), Span(start, start + len(doubtful), "PER")]
    found = find_mentions(text, risks, names, [Span(4, 8, "PER")])
    assert {span[:2] for span, risk in found if risk == 1} == {(0, 8), (4, 8), (20, 24), (41, 49), (45, 49)}


def test_a_listed_name_is_masked_in_a_word_with_hyphens():
    assert masked("a zork-based day", 1, terms={"X": ["zork"]}) == "a [X]-based day"
    assert masked("a zork-based day", 1, terms={"X": ["zork"]}, never=["zork-based"]) == "a zork-based day"


def test_listed_names_that_cross_are_both_masked():
    assert masked("a zork blip quux day", 1, terms={"X": ["zork blip", "blip quux"]}) == "a [X] day"


def test_what_markup_hides_from_the_model_is_masked_too_and_the_tags_stay():
    text = f'<p title="{FLIGHT}"><!-- Ada Ruiz flew to Tarn on day 3 --><b>Cy Okafor</b> flew to Fenby on day 9</p>'
    expected = '<p title="[PER] flew to [LOC] on day 7"><!-- [PER] flew to [LOC] on day 3 --><b>[PER]</b> flew to [LOC]'
    assert masked(text) == f"{expected} on day 9</p>"
    assert "Lund" not in masked(f'{FLIGHT}\n\n<a href="x?Lund=1">a</a>')


def test_rules_add_to_the_masks_even_where_they_overlap_and_never_takes_away():
    assert masked(FLIGHT, patterns={"A": "on da", "B": "day 7"}) == "[PER] flew to [LOC] [A]"
    assert masked(FLIGHT, patterns={"X": "un"}) == "[PER] flew to [LOC] on day 7"
    assert masked(FLIGHT, never=["port arden", "Bo"]) == "[PER] flew to Port Arden on day 7"
    assert masked(FLIGHT, 1, terms={"VERB": ["flew"]}, once=["PER", "VERB"]).count("[VERB]") == 1


@pytest.mark.parametrize("texts", [["Bo Lund \ud800"], [["Bo Lund"]], b"Bo Lund", {"Bo Lund": 1}])
def test_no_error_quotes_a_text(texts):
    with pytest.raises(NeuroCRFError) as error:
        Redactor(BUNDLE, 0.5)(texts)
    assert "Lund" not in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": 0}, "above 0"),
        ({"threshold": 1, "mask": "x"}, "one of"),
        ({"threshold": 1, "n_best": 2}, "no arg"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(NeuroCRFError, match=message):
        Redactor(BUNDLE, **arguments)


@given(
    st.lists(st.lists(st.integers(1, 99), min_size=1, max_size=5), min_size=9, max_size=30),
    st.sampled_from([0.1, 0.25, 0.5]),
)
def test_the_threshold_is_the_highest_that_keeps_the_bound(documents, rate):
    documents = [[limit / 128 for limit in each] for each in documents]

    def bound(threshold):
        return (sum(np.mean(np.less(each, threshold)) for each in documents) + 1) / (len(documents) + 1)

    threshold = highest_threshold(documents, rate)
    assert bound(threshold) <= rate + 1e-9 < bound(threshold + 0.002)


def test_the_expected_miss_rate_of_a_new_document_is_within_the_rate_and_near_it():
    generator, losses = np.random.default_rng(0), []
    for _ in range(1500):
        documents = [generator.random(generator.integers(1, 6)) ** generator.uniform(0.2, 3) for _ in range(60)]
        threshold = highest_threshold(documents[:40], 0.1)
        losses.append(np.mean([np.mean(each < threshold) for each in documents[40:]]))
    assert 0.07 < np.mean(losses) <= 0.1


def test_the_figures_are_what_redaction_at_that_threshold_gives():
    validation = texts(60)  # which the model knows little of
    chosen = choose_threshold(BUNDLE, validation, 0.1)
    missed = []
    for each, found in zip(
        validation, Redactor(BUNDLE, chosen.threshold, "block")(s.source.text for s in validation), strict=True
    ):
        missed.append([bool(set(found.text[start:stop]) - {"█", " "}) for start, stop, _ in each.source.spans])
    assert 0 < chosen.miss_rate == pytest.approx(np.mean(list(map(np.mean, missed))))
    assert chosen.miss_rate < 0.1
    assert list(map(sum, zip(*chosen.missed.values(), strict=True))) == [sum(map(sum, missed)), sum(map(len, missed))]
    assert 0 < chosen.other_words_masked < 1


def test_too_few_documents_are_refused_and_neither_copies_nor_sentences_count_as_more():
    corpus = nested_texts(99)
    assert choose_threshold(BUNDLE, corpus, 0.01).documents == 99
    in_pairs = [Sentence(each.words, each.tags, document=number // 2) for number, each in enumerate(corpus)]
    for validation, count in [
        (corpus[:98] * 2, 98),
        (in_pairs, 50),
        ([*corpus[:98], sentence_from_text("No one", [])], 98),
    ]:
        with pytest.raises(
            NeuroCRFError, match=f"at least 99 different validation documents with spans, and there are {count}:"
        ):
            choose_threshold(BUNDLE, validation, 0.01)


def test_spans_that_the_model_cannot_see_are_refused_until_a_pattern_finds_them():
    validation = [sentence_from_text(f"<x-{n}></x-{n}>", [(1, 4, "TAG")]) for n in range(10)]
    with pytest.raises(NeuroCRFError, match="no threshold misses as few"):
        choose_threshold(BUNDLE, validation, 0.2)
    assert choose_threshold(BUNDLE, validation, 0.2, Rules(patterns={"TAG": "x-."})).threshold == 1
