import logging
from dataclasses import replace

import pytest

from hf_neurocrf import (
    NeuroCRFError,
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    Sentence,
    Tagger,
    export_bundle,
    train,
)
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.training.teacher import teacher_model as teacher_module
from hf_neurocrf.training.teacher.teacher_model import Teacher
from tests.tiny import SAVED_FILES, SENTENCES, WITH_POS, save_token_classifier

QUICK = {"num_train_epochs": 15, "learning_rate": 0.02, "adversarial": 0, "validation_size": 0, "save_strategy": "no"}
TEXTS = [" ".join(sentence.words) + " ." * dots for sentence in SENTENCES for dots in range(3)]
IOB2 = get_scheme("IOB2")


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    train(SENTENCES * 4, folder := tmp_path_factory.mktemp("teacher"), **QUICK | {"num_train_epochs": 30})
    return folder


def spans_of(tagger, texts):
    return [[(each["start"], each["end"], each["entity_group"]) for each in found] for found in tagger(texts)]


@pytest.mark.parametrize("settings", [{}, {"teacher_temperature": 0}, {"model_scheme": "IOB2"}])
def test_a_student_without_gold_data_copies_its_teacher(teacher, tmp_path, caplog, settings):
    settings = QUICK | settings | {"num_train_epochs": 30}
    result = train(None, tmp_path, teacher=teacher, unlabelled=iter([*TEXTS, "", TEXTS[0]]), **settings)
    assert spans_of(Tagger.from_pretrained(tmp_path), TEXTS) == spans_of(Tagger.from_pretrained(teacher), TEXTS)
    assert result.card.data["training"].startswith("15 texts")
    assert result.card.settings["teacher"] == teacher.name
    assert "as the teacher tagged it" in result.card.evaluation.dataset
    assert "only how well the model copies" in caplog.text
    assert {path.name for path in tmp_path.iterdir()} == SAVED_FILES


def test_the_student_learns_a_type_that_the_gold_data_lacks(teacher, tmp_path):
    gold = [replace(WITH_POS[2], tags="O O I-PER O O O O".split())] * 2  # IOB1, with POS, and no places
    result = train(gold, tmp_path, teacher=teacher, unlabelled=TEXTS, **QUICK)
    assert Tagger(result.model, result.tokenizer).tag([SENTENCES[0].words]) == ["I-PER I-PER O O I-LOC I-LOC O".split()]
    # One of the 15 raw texts is the gold sentence.
    assert [result.card.data[part].split(",")[0] for part in ("training", "taught")] == ["2 sentences", "14 texts"]


def test_plain_tags_are_taught(tmp_path):
    tagged = [Sentence(sentence.words, sentence.columns["pos"]) for sentence in WITH_POS]
    train(tagged, tmp_path / "teacher", **QUICK)
    result = train(None, tmp_path / "student", test=tagged, teacher=tmp_path / "teacher", unlabelled=TEXTS, **QUICK)
    assert (result.scores.mode, result.scores.accuracy) == ("plain", 1)


def test_a_stock_classifier_and_a_bundle_teach_what_their_pipelines_find(teacher, backbone, tmp_path):
    stock, ours = save_token_classifier(backbone(), tmp_path / "stock"), Tagger.from_pretrained(teacher)
    export_bundle(ours.model, ours.tokenizer, tmp_path / "bundle")
    model = NeuroCRFForTokenClassification.from_token_classifier(stock)
    texts = [*TEXTS, "Paris\n\nAda left Paris"]
    upgraded = Tagger(model, NeuroCRFTokenizer.from_encoder_pretrained(stock))
    assert spans_of(upgraded, texts) != spans_of(ours, texts)
    for name, tagger in [("stock", upgraded), ("bundle", ours)]:  # in one cache, which must keep them apart
        taught = Teacher(tmp_path / name, 2).teach(texts, tmp_path / "cache", {"PER", "LOC"}, IOB2)
        assert [example.spans for example in taught] == spans_of(tagger, texts)


def test_the_teacher_tags_each_text_once_though_it_is_interrupted(teacher, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "hf_neurocrf")
    tagged, tag = [], Teacher._tag

    def interrupted(self, texts):
        if len(tagged) == 6 and "9 of 15" not in caplog.text:
            raise KeyboardInterrupt
        tagged.extend(texts)
        return tag(self, texts)

    monkeypatch.setattr(teacher_module, "_CHARACTERS_PER_SAVE", 1)
    monkeypatch.setattr(Teacher, "_tag", interrupted)
    settings = QUICK | {"teacher": teacher, "unlabelled": TEXTS, "num_train_epochs": 1}
    with pytest.raises(KeyboardInterrupt):
        train(None, tmp_path / "a", **settings)
    train(None, tmp_path / "a", **settings)
    assert tagged == TEXTS
    for name in "bc":
        train(None, tmp_path / name, teacher_cache=tmp_path / "kept", **settings)
    assert tagged == TEXTS * 2


def test_what_cannot_be_taught_is_refused(teacher, backbone, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("not a database")
    both = {"teacher": teacher, "unlabelled": TEXTS}
    for sentences, arguments, message in [
        (None, {}, "give sentences to train on"),
        (SENTENCES, {"teacher": teacher}, "both teacher and unlabelled"),
        (SENTENCES, {"teacher_cache": notes}, "both teacher and unlabelled"),
        (None, both | {"unlabelled": "news.txt"}, "must be a list of texts"),
        (None, both | {"unlabelled": [["Ada"]]}, "must hold strings"),
        (None, both | {"unlabelled": [" "]}, "holds no text"),
        (None, both | {"unlabelled": ["Nobody came"]}, "found no span"),
        (None, both | {"teacher_temperature": -1}, "teacher_temperature must be 0, or"),
        (None, both | {"scheme": "plain"}, "cannot be written in plain"),
        (None, both | {"teacher_cache": notes}, "cannot keep the teacher's tags"),
        (None, both | {"teacher": backbone()}, "trained"),
        ([Sentence(["Acme"], ["NOUN"])] * 2, both, "marks LOC, PER, but the training data has NOUN"),
        (SENTENCES, {"unlabelled": TEXTS}, "nothing can label the texts"),
    ]:
        with pytest.raises(NeuroCRFError, match=message):
            train(sentences, tmp_path / "model", **arguments)
    assert notes.read_text() == "not a database"
