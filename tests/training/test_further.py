"""Training a saved model further: its vocabulary grows, and it keeps or forgets its types."""

import logging
from dataclasses import replace

import pytest
import torch

from hf_neurocrf import (
    NeuroCRFError,
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    Sentence,
    Tagger,
    build_model,
    partly_labelled,
    sentence_from_text,
    train,
)
from hf_neurocrf.models.upgrade import add_to_scores, places_of_labels
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.tags.spans import read_spans
from hf_neurocrf.training import run as run_module
from hf_neurocrf.training.balancing import balance
from hf_neurocrf.training.building.growing import grown
from hf_neurocrf.training.building.saved_model import _without_types
from hf_neurocrf.training.preparing.examples import as_examples
from hf_neurocrf.training.preparing.passages import whole_passages
from hf_neurocrf.training.preparing.run_data import RunData
from tests.invented import texts
from tests.tiny import (
    HEADS,
    ROOT,
    SAVED_FILES,
    SENTENCES,
    SMALL_ENCODERS,
    as_dataset,
    save_token_classifier,
    shake,
    twice,
)

QUICK = {
    "num_train_epochs": 10,
    "learning_rate": 0.02,
    "head_learning_rate": 0.02,
    "adversarial": 0,
    "validation_size": 0,
}
NEW = twice([Sentence("Zed joined Vantor in Paris".split(), "O O B-ORG O O".split())])
NEW += [Sentence("mail x7@example.org once".split(), ["O"] * 3)]


def scores(model, tokenizer, words):
    with torch.no_grad():
        return model.eval().distribution(**tokenizer.encode_batch([words], [{}])).marginals()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("encoder", [*SMALL_ENCODERS, "vectors"])
def test_a_grown_model_scores_as_it_did_and_has_the_new_words(backbone, tmp_path, encoder, head):
    (tmp_path / "vectors.txt").write_text("joined 1 2\nparis 3 1\nunseen 2 2\n")
    settings = {"vectors": [tmp_path / "vectors.txt", backbone()]} if encoder == "vectors" else {"encoder": encoder}
    old, tokenizer = build_model(twice(SENTENCES[:3]) + SENTENCES[3:], head=head, **settings)
    shake(old.classifier)
    torch.nn.init.normal_(old.get_input_embeddings().weight[encoder != "features" :], std=0.3)
    extended = old.extended(["B-ORG", "I-ORG"])
    model, larger = grown(
        extended, tokenizer, whole_passages(as_examples(NEW, SCHEMES["IOB2"]), tokenizer.splitting), [2]
    )
    for words in [*(each.words for each in SENTENCES), ["unseen", "nowhere"]]:
        torch.testing.assert_close(scores(model, larger, words), scores(extended, tokenizer, words))
    if encoder != "features":  # in which a new word no longer fires the unknown word's indicators
        torch.testing.assert_close(scores(model, larger, NEW[0].words), scores(extended, tokenizer, NEW[0].words))
    assert larger.get_vocab().keys() - tokenizer.get_vocab().keys() >= {"zed", "vantor", "once"}
    assert "x7@example.org" not in larger.get_vocab()
    assert larger.convert_tokens_to_ids("joined") < model.config.text_config.common_vocab_size


@pytest.mark.parametrize("head", HEADS)
def test_forgetting_a_type_leaves_the_odds_of_other_paths(build, head):
    model, tokenizer = build("window", head, constrained=True)
    smaller, batch = _without_types(model, ["PER"]), tokenizer.encode_batch([SENTENCES[0].words], [{}])
    assert smaller.config.labels == ["O", "B-LOC", "I-LOC"]
    is_kept = torch.tensor([True, False, False, True, True])
    expected = model.distribution(**batch).given(allowed=is_kept.expand(1, 7, 5)).marginals()[..., is_kept]
    torch.testing.assert_close(smaller.eval().distribution(**batch).marginals(), expected)


def as_words(sentences):
    return [Sentence(each.words, each.tags) for each in sentences]


@pytest.mark.parametrize(
    ("encoder", "form"), [("features", list), ("bilstm", as_words), ("window", as_dataset), ("bert", list)]
)
def test_every_encoder_gains_a_type_and_keeps_the_others(backbone, tmp_path, encoder, form):
    settings = QUICK | ({"num_train_epochs": 25, "learning_rate": 0.01} if encoder == "bert" else {})
    small = {"model_settings": {"hidden_size": 32}} if encoder in ("window", "bilstm") else {}
    name = backbone() if encoder == "bert" else encoder
    first = train(form(texts(80, 1, ["PER", "LOC"])), tmp_path / "old", encoder=name, **settings, **small)
    before = Tagger(first.model, first.tokenizer).evaluate(form(texts(40, 9)))[0].types
    train(form(texts(60, 2, ["ORG"])), tmp_path / "new", encoder=tmp_path / "old", **settings)
    after = Tagger.from_pretrained(tmp_path / "new").evaluate(form(texts(40, 9)))[0].types
    for kind in ("PER", "LOC", "ORG"):
        assert after[kind].f1 > max(before[kind].f1 - 0.1, 0.7), (kind, before, after)


def test_an_upgraded_checkpoint_is_taught_its_own_spans(backbone, tmp_path, caplog):
    caplog.set_level(logging.INFO, "hf_neurocrf")
    stock = save_token_classifier(backbone(), tmp_path / "stock")
    NeuroCRFForTokenClassification.from_token_classifier(stock, scheme="IOB2").save_pretrained(tmp_path / "old")
    NeuroCRFTokenizer.from_encoder_pretrained(stock).save_pretrained(tmp_path / "old")
    data = texts(30, 2, ["ORG"])
    result = train(data, tmp_path / "new", encoder=tmp_path / "old", **QUICK)
    assert "saved model fills in LOC, PER" in caplog.text
    found = Tagger(result.model, result.tokenizer)([each.source.text for each in data])
    assert {entity["entity_group"] for entities in found for entity in entities} == {"PER", "LOC", "ORG"}


def test_a_type_under_a_new_name_is_not_taught_under_its_old_one(tmp_path, caplog):
    train(texts(60, 1, ["PER", "LOC"]), tmp_path / "old", **QUICK)
    people = texts(40, 2, ["PER"])
    renamed = [
        sentence_from_text(each.source.text, [(*span[:2], "PERSON") for span in each.source.spans]) for each in people
    ]
    raw = [each.source.text for each in texts(80, 3)]
    result = train(renamed, tmp_path / "new", encoder=tmp_path / "old", unlabelled=raw, **QUICK)
    assert "saved model's PER is dropped" in caplog.text
    assert not any(label.endswith("-PER") for label in result.model.config.labels)
    found = Tagger(result.model, result.tokenizer)(raw)
    assert {entity["entity_group"] for entities in found for entity in entities} == {"PERSON", "LOC"}


def test_a_run_of_two_rounds_resumes_in_its_second(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "hf_neurocrf")
    data, settings = partly_labelled(texts(40, share=0.5) + texts(40, 1, types=[])), QUICK | {"num_train_epochs": 3}
    whole = train(data, tmp_path / "whole", **settings)
    with monkeypatch.context() as patch:
        patch.setattr(run_module.TrainingRun, "save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(data, tmp_path / "killed", **settings)
    with pytest.raises(NeuroCRFError, match="other data or settings"):
        train([replace(each, marked={"PER": 0.9}) for each in data], tmp_path / "killed", **settings)
    resumed = train(data, tmp_path / "killed", **settings)
    assert caplog.text.count("resuming from") == 2
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())
    assert {path.name for path in (tmp_path / "killed").iterdir()} == SAVED_FILES


@pytest.mark.parametrize("head", HEADS)
def test_the_weights_of_kept_types_do_not_move(tmp_path, head):
    old = train(texts(40, 1, ["PER", "LOC"]), tmp_path / "old", head=head, **QUICK | {"num_train_epochs": 2}).model
    new = train(texts(40, 2, ["ORG"]), tmp_path / "new", encoder=tmp_path / "old", num_train_epochs=2).model
    is_old = torch.arange(len(new.config.labels)) < len(old.config.labels)
    for name, places in places_of_labels(new.classifier, is_old).items():
        weights = new.classifier.get_parameter(name)
        assert torch.equal(weights[places].flatten(), old.classifier.get_parameter(name).flatten())
        assert not weights._backward_hooks


@pytest.mark.parametrize("head", HEADS)
def test_validation_data_corrects_a_model_that_marks_too_little(tmp_path, head):
    result = train(texts(60), tmp_path, head=head, **QUICK | {"num_train_epochs": 2}, calibrate=False)
    tagger, data = Tagger(result.model, result.tokenizer), RunData([], texts(60, 1), None, SCHEMES["IOB2"])
    is_outside = torch.tensor([label == "O" for label in result.model.config.labels])
    while (before := tagger.evaluate(data.validation)[0].f1) > 0.7:
        add_to_scores(result.model.classifier, 0.5 * is_outside)
    balance(tagger, replace(data, validation=data.validation[:10]), is_partial=True)  # too few to go by
    assert tagger.evaluate(data.validation)[0].f1 == before
    balance(tagger, data, is_partial=True)
    assert tagger.evaluate(data.validation)[0].f1 > before + 0.05


@pytest.mark.parametrize("name", ["window-low-rank", "bilstm-full-rank", "features-softmax", "bert+bilstm-low-rank"])
def test_a_model_of_the_first_release_gains_a_type(tmp_path, name):
    old = Tagger.from_pretrained(folder := ROOT / "tests/saved" / name)
    train(NEW, tmp_path, encoder=folder, num_train_epochs=1, learning_rate=0, head_learning_rate=0, validation_size=0)
    new, words = Tagger.from_pretrained(tmp_path), [each.words for each in SENTENCES]
    assert "B-ORG" in new.model.config.labels
    assert list(map(read_spans, new.tag(words))) == list(map(read_spans, old.tag(words)))


def test_a_type_is_kept_though_all_that_is_found_of_it_has_a_wider_new_type(tmp_path):
    train(texts(60, 1, ["PER", "LOC"]), tmp_path / "old", **QUICK)
    named = [
        sentence_from_text(each.source.text, [(*span[:2], "NAME") for span in each.source.spans])
        for each in texts(40, 2)
    ]
    result = train(named, tmp_path / "new", encoder=tmp_path / "old", num_train_epochs=1)
    assert {"B-PER", "B-LOC", "B-NAME"} <= set(result.model.config.labels)
