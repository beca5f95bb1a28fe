"""What each source of labels is taken to speak for."""

import random
from dataclasses import replace

import pytest

from hf_neurocrf import (
    NeuroCRFError,
    Sentence,
    change_scheme,
    label_by_terms,
    only_types,
    partly_labelled,
    read_corpus,
    sentence_from_text,
)
from hf_neurocrf.corpus.annotated_texts import joined_text
from hf_neurocrf.corpus.sources.coverage import says_something
from hf_neurocrf.corpus.sources.joining import one_corpus
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.spans import read_spans
from tests.invented import texts
from tests.tiny import SHARED, as_dataset, needs_shared_data


def in_file(name, sentences):
    return [replace(each, file=name) for each in sentences]


def test_files_with_the_same_types_stay_as_they_are():
    negatives = [sentence_from_text(f"nothing on day {n}", []) for n in range(30)]
    given = in_file("a", texts(20)) + in_file("b", texts(20, 1)) + in_file("c", negatives)
    assert [each.marked for each in one_corpus(given, None, must_be_clear=True)] == [None] * 70


def test_the_same_text_in_two_files_is_complete_for_the_types_of_both():
    people, places = in_file("a", texts(20, types=["PER"])), in_file("b", texts(10, types=["LOC"]))
    joined = one_corpus(people + places + in_file("c", texts(5, 1, ["ORG"])), None)
    assert [sorted(each.marked) for each in joined] == [["PER"]] * 10 + [["LOC", "PER"]] * 10 + [["ORG"]] * 5
    assert [each.annotation.spans for each in joined[10:20]] == [s.source.spans for s in texts(10, 0, ["PER", "LOC"])]


def test_a_later_file_deletes_a_span_only_if_it_speaks_for_its_type():
    first, second = in_file("a", texts(10)), in_file("b", texts(10, types=["PER", "ORG"]))
    assert [each.tags for each in one_corpus(first + second, None)] == [each.tags for each in first]
    said = only_types(second, ["PER", "ORG", "LOC"])
    assert [each.tags for each in one_corpus(first + said, None)] == [each.tags for each in second]


@pytest.mark.parametrize("apart", [False, True])
def test_an_unopened_copy_replaces_no_labels(apart):
    labelled, unopened = texts(40), texts(80, types=[])
    later = in_file("b", unopened if apart else unopened + texts(30, 1))
    kept = [each for each in one_corpus(in_file("a", labelled) + later, None) if says_something(each)]
    assert [each.tags for each in kept[:40]] == [each.tags for each in labelled]
    assert len(kept) == (40 if apart else 70)


def test_a_datasets_unopened_rows_are_left_out():
    assert len(one_corpus(as_dataset(texts(40) + texts(80, 1, types=[])), None)) == 40


def test_a_word_that_was_made_unknown_stays_so_beside_other_files():
    text = sentence_from_text("Ada met Bo", [(0, 3, "PER")])
    joined = one_corpus([replace(text, tags=["B-PER", "O", ""], file="a"), *in_file("b", texts(5, 0, ["LOC"]))], None)
    assert (joined[0].annotation, joined[0].tags[2]) == (None, "")


@needs_shared_data
def test_many_true_negatives_are_kept_and_unopened_texts_among_them_are_noticed():
    tweets = read_corpus(SHARED / "wnut17/train.conll.gz")
    tweets = [replace(each, source=joined_text(each.words, read_spans(each.tags))) for each in tweets]
    assert all(each.marked is None for each in one_corpus(tweets, None, must_be_clear=True))
    generator = random.Random(0)
    few = [each if generator.random() < 1 / 3 else sentence_from_text(each.source.text, []) for each in tweets]
    assert all(set(each.tags) != {"O"} for each in one_corpus(in_file("a", few), None) if says_something(each))


def test_the_share_of_partial_labels_follows_what_they_mark():
    low, high = (partly_labelled(texts(300, share=share))[0].marked["PER"] for share in (0.2, 0.9))
    assert 0.1 < low < 0.3 < 0.45 < high < 0.55


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ASPIRIN, aspirin-free or Aspirin", ["ASPIRIN", "Aspirin"]),
        ("no NO, and renal  failure", ["NO", "renal  failure"]),
        ("a cold, and 20 mg", ["20 mg"]),
        ("아스피린을 먹고 阿司匹林片", ["아스피린", "阿司匹林"]),
        ("비아스피린 and 2.5 g or 5 g, 水杨酸", ["5 g"]),
    ],
)
def test_terms_match_whole_words_and_the_longest_wins(text, expected):
    terms = {
        "DRUG": ["aspirin", "NO", "cold", "아스피린", "阿司匹林", "酸", "5 g"],
        "ILL": ["failure", "Renal failure", "Cold"],
    }
    found, _ = label_by_terms([text, "aspirin failure 1 mg"], terms, {"DOSE": r"\d+ mg|"})
    assert [text[start:stop] for start, stop, _ in found.annotation.spans] == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: only_types(texts(2), "PER"), "must be a list of types"),
        (lambda: only_types([Sentence(["a"], ["NOUN"])], ["NOUN"]), "is for spans"),
        (lambda: partly_labelled(texts(2, types=[])), "marks no span"),
        (lambda: partly_labelled(texts(2), 1.5), "between 0 and 1"),
        (lambda: label_by_terms(["a"]), "give terms or patterns"),
        (lambda: label_by_terms(["a"], {"X": "a"}), "must be a list of strings"),
        (lambda: label_by_terms(["a"], patterns={"X": "("}), "not a regular expression"),
        (lambda: one_corpus(texts(2), None, "maybe"), "must be negative or unlabelled"),
    ],
)
def test_what_cannot_be_meant_is_refused(call, message):
    with pytest.raises(NeuroCRFError, match=message):
        call()


def test_hard_negatives_stay_if_their_types_are_named():
    given, hard = in_file("a", texts(40)), in_file("b", texts(40, 1, types=[]))
    assert sum(map(says_something, one_corpus(given + hard, None))) == 40
    assert sum(map(says_something, one_corpus(given + only_types(hard, ["PER", "LOC", "ORG"]), None))) == 80


@pytest.mark.parametrize("schemes", [("IOB1", "IOB2"), ("BILOU", "BMES"), ("IO", "BIOES")])
def test_files_may_be_in_different_schemes(schemes):
    given = [each for seed, name in enumerate(schemes) for each in in_file(name, change_scheme(texts(9, seed), name))]
    random.Random(0).shuffle(given)
    joined = one_corpus(given, None)
    scheme = scheme_of_data(each.tags for each in joined)
    assert not any(scheme.count_illegal(each.tags) for each in joined)
    assert [read_spans(each.tags) for each in joined] == [read_spans(each.tags) for each in given]


def test_split_words_do_not_widen_an_earlier_copys_spans():
    text = in_file("a", [sentence_from_text("서울에서 어제 왔다", [(0, 2, "LOC")])])
    (joined,) = one_corpus([*text, Sentence(["서울에서", "어제", "왔다"], ["O", "B-DT", "O"], file="b")], None)
    assert joined.annotation.spans == [(0, 2, "LOC"), (5, 7, "DT")]
