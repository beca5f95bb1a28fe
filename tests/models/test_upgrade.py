import pytest
from torch.testing import assert_close
from transformers import AutoModelForTokenClassification, AutoTokenizer

from hf_neurocrf import NeuroCRFError, NeuroCRFForTokenClassification, NeuroCRFTokenizer, Tagger, train
from tests.invented import texts
from tests.tiny import HEADS, LABELS, SENTENCES, save_token_classifier

upgrade = NeuroCRFForTokenClassification.from_token_classifier


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "gpt2", "llama", "t5"])
def test_a_softmax_checkpoint_keeps_its_predictions_until_constrained(backbone, collate, tmp_path, family, head):
    save_token_classifier(backbone(family), tmp_path)
    free, constrained = (upgrade(tmp_path, head=head, constrained=choice) for choice in (False, True))
    tokenizer = NeuroCRFTokenizer.wrap(AutoTokenizer.from_pretrained(tmp_path))
    batch = collate(free, tokenizer)
    words = batch["word_mask"].bool()
    logits = AutoModelForTokenClassification.from_pretrained(tmp_path)(
        batch["input_ids"], attention_mask=batch["attention_mask"]
    ).logits
    assert_close(free.distribution(**batch).marginals()[words], logits.softmax(-1)[words], atol=1e-4, rtol=0)
    assert_close(free(**batch).logits.argmax(-1)[words], logits.argmax(-1)[words])
    before, after = (Tagger(model, tokenizer).tag([s.words for s in SENTENCES]) for model in (free, constrained))
    count_illegal = free.config.tag_scheme.count_illegal
    assert sum(map(count_illegal, after)) == 0 < sum(map(count_illegal, before))
    assert all(old == new for old, new in zip(before, after, strict=True) if not count_illegal(old))


def test_what_cannot_be_upgraded_is_refused(backbone, tmp_path):
    with pytest.raises(NeuroCRFError, match="not a trained token classifier"):
        upgrade(backbone())
    iob1 = save_token_classifier(backbone(), tmp_path / "iob1", ["O", "B-LOC", "I-LOC", "I-PER"])
    with pytest.raises(NeuroCRFError, match="no legal path reaches I-PER"):
        upgrade(iob1, scheme="IOB2")
    assert upgrade(iob1, scheme="IOB1").config.scheme == "IOB1"


@pytest.mark.parametrize(("old", "new"), [(old, new) for n, old in enumerate(HEADS) for new in HEADS[n:]])
def test_new_labels_leave_the_odds_among_old_paths_alone(build, collate, old, new):
    model, tokenizer = build("bert", old, constrained=True)
    wider = model.extended(["B-ORG", "O", "I-ORG"], head=new, constrained=True)
    assert (wider.config.labels, wider.config.head) == ([*LABELS, "B-ORG", "I-ORG"], new)
    batch = collate(model, tokenizer)
    before, after = model.distribution(**batch), wider.distribution(**batch)
    assert_close(after.argmax(), before.argmax())
    odds = [chain.log_prob(batch["labels"]) - chain.log_prob(before.argmax()) for chain in (before, after)]
    assert_close(*odds, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("old", ["low-rank", "full-rank"])
def test_a_head_without_a_label_term_extends_and_reloads(build, collate, tmp_path, old):
    model, tokenizer = build("bert", old, label_term=False)
    full = model.extended(head="full-rank")
    full.save_pretrained(tmp_path)
    loaded, batch = type(full).from_pretrained(tmp_path), collate(model, tokenizer)
    assert "label_weight" not in loaded.classifier.state_dict()
    assert_close(loaded(**batch).loss, model(**batch).loss)
    with pytest.raises(NeuroCRFError, match="label_term cannot be set on a trained model"):
        loaded.extended(label_term=True)


@pytest.mark.parametrize(("old", "new"), [("full-rank", "low-rank"), ("low-rank", "softmax")])
def test_a_head_cannot_become_a_simpler_one(build, old, new):
    with pytest.raises(NeuroCRFError, match="cannot become"):
        build("bert", old)[0].extended(head=new)


@pytest.mark.parametrize("head", ["low-rank", "full-rank"])
def test_a_saved_model_trains_further_on_a_new_type(tmp_path, head):
    quick = {"num_train_epochs": 20, "adversarial": 0, "validation_size": 0}
    first = train(texts(80, 1, ["PER", "LOC"]), tmp_path / "first", head=head, **quick)
    # The new data marks no place, so only what was learnt before can find them.
    new = texts(60, 2, ["PER", "ORG"])
    second = train(new, tmp_path / "second", encoder=tmp_path / "first", validation_size=0)
    assert second.model.config.labels == [*first.model.config.labels, "B-ORG", "S-ORG", "I-ORG", "E-ORG"]
    assert second.model.config.head == head
    checked = texts(20, 3)
    assert Tagger.from_pretrained(tmp_path / "second").tag([s.words for s in checked]) == [s.tags for s in checked]


@pytest.mark.parametrize(("unlikely", "scheme"), [([], "IOB2"), ([1, 3], "IOB1"), ([1, 2, 3, 4], None)])
def test_the_scheme_is_told_from_how_the_checkpoint_opens_spans(backbone, tmp_path, caplog, unlikely, scheme):
    stock = AutoModelForTokenClassification.from_pretrained(save_token_classifier(backbone(), tmp_path))
    stock.classifier.bias.data[unlikely] = -50
    stock.save_pretrained(tmp_path)
    assert upgrade(tmp_path, scheme="IOB2").config.scheme == "IOB2"
    assert upgrade(tmp_path).config.scheme == (scheme or "IOB2")
    assert caplog.text.count("if the checkpoint learnt IOB1") == (scheme is None)


def test_labels_in_another_spelling_are_not_new(build, tmp_path):
    labels = ["o", "B_PER", "I_PER", "b-LOC", "i-LOC"]
    for part in build("window", labels=labels):
        part.save_pretrained(tmp_path / "first")
    assert train(SENTENCES, tmp_path / "second", encoder=tmp_path / "first", max_steps=1).model.config.labels == labels
