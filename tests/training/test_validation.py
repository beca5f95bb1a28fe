"""That validation can be trusted: no text on both sides, and no epoch chosen by a handful of sentences."""

import json
import logging
import random

import pytest

from hf_neurocrf import Sentence, read_corpus, sentence_from_text, train
from hf_neurocrf.corpus.leaks import text_key
from hf_neurocrf.corpus.sources.rounds import latest_copies
from hf_neurocrf.training.preparing.examples import origins
from hf_neurocrf.training.preparing.run_data import RunData
from tests.tiny import SENTENCES, as_dataset, write_conll


def numbered(count, first=0, words=2):
    return [Sentence([f"n{n}", *["left"] * (words - 1)], ["B-PER", *["O"] * (words - 1)]) for n in range(first, count)]


def keys(sentences):
    return set(map(text_key, sentences))


def export(path, records):
    path.write_text("".join(json.dumps({"text": text, "label": spans}) + "\n" for text, spans in records))
    return read_corpus(path)


def test_a_later_files_copy_wins_for_the_types_that_it_marks(tmp_path, caplog):
    caplog.set_level(logging.INFO, "hf_neurocrf")
    text = "Ada left Paris for Acme"
    first = export(tmp_path / "1.jsonl", [(text, [[0, 3, "PER"], [4, 8, "LOC"], [19, 23, "ORG"]]), ("Bo", [])])
    second = export(tmp_path / "2.jsonl", [(text, [[9, 14, "LOC"]]), (text.lower(), []), (text.lower(), [])])
    third = export(tmp_path / "3.jsonl", [(text, [[15, 23, "DEAL"]])])
    for parts, spans in [
        (first + second, [(0, 3, "PER"), (9, 14, "LOC"), (19, 23, "ORG")]),
        (first + second + third, [(0, 3, "PER"), (9, 14, "LOC"), (15, 23, "DEAL"), (19, 23, "ORG")]),
        (second + first, [(0, 3, "PER"), (4, 8, "LOC"), (19, 23, "ORG")]),
    ]:
        kept = RunData.prepare(parts, None, None, None, 0).training
        assert sorted(each.text for each in kept) == [text, "Bo", text.lower(), text.lower()]
        assert next(each.spans for each in kept if each.text == text) == spans
    assert "texts replaced by their copies in a later file: 2" in caplog.text
    assert "texts that keep an earlier file's spans, of types that the later one never marks: 1" in caplog.text


def test_a_copy_may_be_spaced_otherwise_or_be_split_words(tmp_path):
    text = export(tmp_path / "1.jsonl", [("Ada left  New York.", [[0, 3, "PER"], [4, 8, "LOC"]])])
    spaced = export(tmp_path / "2.jsonl", [(" Ada left New York.\n", [[10, 18, "LOC"]])])
    words = ["Ada", "left", "New", "York", "."]
    split = read_corpus(write_conll(tmp_path / "3.conll", [Sentence(words, ["O", "O", "B-LOC", "I-LOC", "O"])]))
    assert [each.annotation.spans for each in latest_copies(text + spaced)] == [[(1, 4, "PER"), (10, 18, "LOC")]]
    assert latest_copies(text + split) == [Sentence(words, ["B-PER", "O", "B-LOC", "I-LOC", "O"])]
    people = export(tmp_path / "4.jsonl", [("Ada left  New York.", [[0, 3, "PER"]])])
    assert [each.annotation.spans for each in latest_copies(split + people)] == [[(0, 3, "PER"), (10, 18, "LOC")]]


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [("B-PER B-LOC B-ORG I-ORG", "O O B-LOC O", "B-PER O B-LOC O"), ("DT NN VB NN", "DT JJ NN NN", "DT JJ NN NN")],
)
def test_the_same_holds_for_split_words(tmp_path, earlier, later, expected):
    parts = [
        read_corpus(write_conll(tmp_path / f"{number}.conll", [Sentence(list("abcd"), tags.split())]))
        for number, tags in enumerate([earlier, later])
    ]
    assert latest_copies(parts[0] + parts[1]) == [Sentence(list("abcd"), expected.split())]


@pytest.mark.parametrize("form", ["sentences", "documents", "dataset", "texts"])
def test_no_text_is_on_both_sides_of_the_hold_out(form):
    data = numbered(60) * 2 + [Sentence(["N7", "LEFT"], ["B-PER", "O"])] + numbered(1) * 30
    random.Random(0).shuffle(data)
    if form == "documents":
        data = [Sentence(each.words, each.tags, document=index // 5) for index, each in enumerate(data)]
    elif form == "texts":
        data = [sentence_from_text(" ".join(each.words), [(0, 2, "PER")]) for each in data]
    found = RunData.prepare(as_dataset(data) if form == "dataset" else data, None, None, None)
    assert 15 <= len(found.validation) <= 16
    assert len(found.training) + len(found.validation) == len(data)
    assert not keys(origins(found.training)) & keys(found.validation)


def test_the_hold_out_never_takes_a_types_only_example():
    data = [Sentence([f"n{number}"], [f"B-T{number}"]) for number in range(18)] + numbered(3)
    assert [each.tags[0] for each in RunData.prepare(data, None, None, None).validation] == ["B-PER"] * 2
    texts = [f"{name} left.\n" * 9 + "Acme" for name in ("Ada", "Bob")]
    documents = [
        sentence_from_text(text, [(0, 3, "PER"), (90, 94, kind)])
        for text, kind in zip(texts, ["ORG", "PER"], strict=True)
    ]
    found = RunData.prepare(documents, None, None, None)
    assert (found.training[0].origin, [each.words[-1] for each in found.validation]) == (documents[0], ["Acme"])


def test_given_validation_and_test_texts_are_not_trained_on(caplog):
    caplog.set_level(logging.INFO, "hf_neurocrf")
    found = RunData.prepare(numbered(40), numbered(12, 4), numbered(50, 30), None)
    assert origins(found.training) == numbered(4) + numbered(30, 12)
    assert "left out for being in the test data too: 10" in caplog.text
    assert len(RunData.prepare(numbered(40), numbered(90, 38), None, None).training) == 40  # as any clean split repeats
    long = [Sentence(list("abcdefgh"), ["O"] * 8)]
    assert origins(RunData.prepare(numbered(40) + long, numbered(90, 38) + long, None, None).training) == numbered(40)


@pytest.mark.parametrize(
    ("sentences", "words", "copies"), [(5, 10, 1), (5, 10, 40), (199, 11, 1), (200, 9, 1), (200, 10, 1)]
)
def test_only_enough_validation_data_chooses_the_epoch(tmp_path, sentences, words, copies):
    """The more the model learns that a first word is no name, the worse it does in validation."""
    training = [Sentence([f"t{n}", "left", "Paris"], ["O", "O", "B-PER"]) for n in range(8)]
    validation = numbered(sentences, words=words) * copies
    settings = {"num_train_epochs": 8, "save_strategy": "epoch", "learning_rate": 0.01, "adversarial": 0}
    run = train(training, tmp_path, validation=validation, calibrate=False, **settings)
    assert (run.kept["epoch"] < 8) == ((sentences, words) == (200, 10))


def test_a_teacher_is_not_given_the_held_out_texts(tmp_path):
    train(SENTENCES, tmp_path / "teacher", max_steps=1, validation_size=0)
    texts = [" ".join(each.words).upper() for each in SENTENCES]
    settings = {"validation": SENTENCES[2:3], "test": SENTENCES[3:4], "max_steps": 1}
    run = train(SENTENCES[:2], tmp_path / "student", teacher=tmp_path / "teacher", unlabelled=texts, **settings)
    assert run.card.data["taught"].startswith("3 texts")
