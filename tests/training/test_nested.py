"""Learning spans inside spans, with no option, from every kind of label."""

import json
import logging
from dataclasses import replace

import pytest
import torch
from transformers import (
    AutoModelForTokenClassification,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hf_neurocrf import (
    Decoding,
    NeuroCRFError,
    Sentence,
    Tagger,
    audit,
    build_model,
    encode_sentences,
    only_types,
    partly_labelled,
    sentence_from_text,
    suggest,
    train,
)
from hf_neurocrf.data.lesson import Lesson
from hf_neurocrf.models.upgrade import add_to_scores
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.training.balancing import balance
from hf_neurocrf.training.preparing.run_data import RunData
from tests.invented import nested_texts, texts
from tests.tiny import HEADS, SMALL_ENCODERS

TRAINING, TEST = nested_texts(120), nested_texts(30, seed=1)
FLAT = nested_texts(120, seed=2, keep=lambda _, is_inner: not is_inner)
RAW = [each.source.text for each in nested_texts(150, seed=3)]
CHIEF = "we met the chief of Bank of Norbury on day 7"
FOUND = [("PER", "the chief of Bank of Norbury"), ("ORG", "Bank of Norbury"), ("LOC", "Norbury")]
QUICK = {"num_train_epochs": 12, "per_device_train_batch_size": 16, "adversarial": 0, "validation_size": 0}
QUICK |= {"save_strategy": "no", "test": TEST}


def found_by(tagger, **options):
    return [(each["entity_group"], each["word"]) for each in tagger(CHIEF, **options)]


def from_file(name, sentences):
    return [replace(each, file=name) for each in sentences]


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    train(TRAINING, folder := tmp_path_factory.mktemp("nested"), **QUICK)
    return folder


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    train(FLAT, folder := tmp_path_factory.mktemp("flat"), **QUICK)
    return folder


@pytest.mark.parametrize(
    ("encoder", "head"), list(zip([*SMALL_ENCODERS] * 2, [*HEADS, *HEADS[1:], HEADS[0]], strict=True))
)
def test_every_encoder_and_head_learns_them_and_says_so(tmp_path, caplog, encoder, head):
    caplog.set_level(logging.INFO)
    settings = {"window": 11} if encoder == "window" else {}
    if encoder == "features":
        settings = {"templates": [f"word[{offset}]" for offset in range(-6, 7)], "features": []}
    run = train(TRAINING, tmp_path, encoder=encoder, head=head, model_settings=settings, learning_rate=0.01, **QUICK)
    assert "the model has 3 layers of spans" in caplog.text
    assert "left out" not in caplog.text
    assert min(run.scores.f1, run.scores.inner.recall, run.scores.outer.recall) > 0.95
    assert found_by(Tagger.from_pretrained(tmp_path)) == FOUND


def test_the_stock_trainer_trains_a_transformer_that_the_auto_classes_open(tmp_path, backbone):
    model, tokenizer = build_model(TRAINING, encoder=backbone(), dropout=0.0)
    rows = encode_sentences(TRAINING, tokenizer, model.config)
    arguments = TrainingArguments(tmp_path, num_train_epochs=25, learning_rate=1e-2, save_strategy="no", use_cpu=True)
    collator = DataCollatorForTokenClassification(tokenizer)
    trainer = Trainer(model, arguments, collator, rows, processing_class=tokenizer)
    trainer.train()
    trainer.save_model()
    assert trainer.evaluate(rows)["eval_loss"] < 0.05
    assert len(AutoModelForTokenClassification.from_pretrained(tmp_path).heads) == 3
    assert found_by(pipeline("ner", str(tmp_path), aggregation_strategy="simple")) == FOUND


def test_the_loss_is_the_sum_of_the_layers_and_the_logits_are_the_first(collate):
    model, tokenizer = build_model(TRAINING)
    batch = collate(model, tokenizer, TRAINING[:8])
    chains, layers = model.distributions(**batch), [batch["labels"], *batch["outer_tags"].unbind(2)]
    log_probs = [chain.log_prob(tags).sum() for chain, tags in zip(chains, layers, strict=True)]
    words, output = batch["word_mask"].bool(), model(**batch)
    torch.testing.assert_close(output.loss, -sum(log_probs) / words.sum())
    assert output.logits.argmax(-1)[words].equal(model.distribution(**batch).argmax()[words])
    torch.testing.assert_close(model(**{**batch, "outer_tags": None}).loss, -log_probs[0] / words.sum())
    with pytest.raises(NeuroCRFError, match="outer_tags"):
        model(**{**batch, "outer_tags": batch["outer_tags"][..., :1]})


def test_spans_may_nest_in_one_type_cross_or_share_their_ends(tmp_path):
    def marked(number):
        spans = [(0, 7, "A"), (0, 3, "A"), (12, 21, "B"), (17, 25, "C"), (30, 33, "D"), (30, 33, "E")]
        return sentence_from_text(f"red fox and blue jays fly the owl {number}", spans)

    corpus = [marked(number) for number in range(60)]
    run = train(corpus[:50], tmp_path, **QUICK | {"test": corpus[50:]})
    assert (run.model.config.span_layers, run.scores.f1, run.scores.accuracy) == (2, 1, 1)
    assert Tagger(run.model, run.tokenizer).evaluate(corpus, decoding=Decoding(outermost=True))[0].f1 == 1


def test_a_few_overlaps_leave_a_model_flat_and_are_counted_with_a_remedy_that_works(tmp_path, caplog):
    corpus = [*texts(100), sentence_from_text("Bank of Tarn", [(0, 12, "ORG"), (8, 12, "LOC")])]
    short = QUICK | {"num_train_epochs": 1}
    run = train(corpus, tmp_path / "flat", **short)
    assert "left out for overlapping one that is no shorter: 1. To learn them too, set span_layers to 2" in caplog.text
    assert "span_layers" not in json.loads((tmp_path / "flat/config.json").read_text())
    assert not any("outer" in name for name in run.model.state_dict())
    caplog.clear()
    assert len(train(corpus, tmp_path / "two", model_settings={"span_layers": 2}, **short).model.heads) == 2
    assert "left out" not in caplog.text


def test_spans_past_the_limit_are_counted(caplog):
    deep = [sentence_from_text("a b c d e f g h i j", [(0, 2 * n + 1, "X") for n in range(10)])] * 5
    model, tokenizer = build_model(deep)
    encode_sentences(deep, tokenizer, model.config)
    assert "left out for enclosing 8 layers of other spans: 10. No model has more than 8 layers" in caplog.text
    assert Tagger(model, tokenizer).evaluate(deep)[0].overlapping == 10
    for count in (0, 9, "two"):
        with pytest.raises(NeuroCRFError, match="layers"):
            build_model(deep, span_layers=count)
    with pytest.raises(NeuroCRFError, match="span_layers is for the labels of spans"):
        build_model([Sentence(["a"], ["DET"])], span_layers=2)


def test_a_type_that_is_only_ever_inside_another_is_learnt(tmp_path):
    corpus = nested_texts(120, keep=lambda span, is_inner: is_inner or span[2] != "LOC")
    assert not any("LOC" in tag for each in corpus for tag in each.tags)
    assert "B-LOC" in build_model(corpus)[0].config.labels
    run = train(corpus, tmp_path, **QUICK)
    assert found_by(Tagger(run.model, run.tokenizer)) == FOUND


def test_given_words_with_a_column_keep_their_inner_spans(tmp_path):
    def with_column(sentences):
        return [
            replace(each, columns={"pos": ["N" if word.istitle() else "x" for word in each.words]})
            for each in sentences
        ]

    run = train(with_column(TRAINING), tmp_path, **QUICK | {"test": with_column(TEST)})
    assert run.scores.mode == "conlleval"
    assert run.scores.inner.gold == sum(len(each.inner_spans()) for each in TEST)
    assert min(run.scores.f1, run.scores.inner.recall) > 0.95


def test_a_word_left_unlabelled_is_unknown_in_every_layer(collate):
    corpus = [replace(each, tags=[*each.tags[:-1], ""]) for each in TRAINING[:20]]
    model, tokenizer = build_model(corpus)
    batch = collate(model, tokenizer, corpus)
    last = batch["word_mask"].sum(1) - 1
    assert batch["allowed_tags"][range(20), last].all()
    assert (batch["outer_tags"][range(20), last] == -100).all()
    assert (batch["outer_tags"] > 0).any()
    assert model(**batch).loss.isfinite()


def test_a_nested_model_that_opens_too_few_spans_is_balanced_on_validation_data(nested):
    tagger, validation = Tagger.from_pretrained(nested), nested_texts(120, seed=4)
    opens = torch.tensor([tag[0] in "BS" for tag in tagger.model.config.tags])
    while (before := tagger.evaluate(validation)[0].f1) > 0.9:
        for head in tagger.model.heads:
            add_to_scores(head, -0.25 * opens)
    balance(tagger, RunData([], validation, None, SCHEMES["IOB2"]), is_partial=False)
    assert tagger.evaluate(validation)[0].f1 > before + 0.01


def test_partial_labels(tmp_path):
    draws = iter(torch.rand(2000).tolist())
    corpus = partly_labelled(nested_texts(240, keep=lambda *_: next(draws) < 0.8), 0.8)
    assert train(corpus, tmp_path, **QUICK).scores.f1 > 0.9


def test_two_passes_over_the_same_texts_nest(tmp_path):
    places, others = only_types(TRAINING, ["LOC"]), only_types(TRAINING, ["PER", "ORG"])
    run = train(from_file("places", places) + from_file("others", others), tmp_path, **QUICK)
    assert found_by(Tagger(run.model, run.tokenizer)) == FOUND


@pytest.mark.parametrize("way", ["outermost", "innermost", "one type", "partial", "teacher", "further"])
def test_a_source_without_overlaps_does_not_teach_that_nothing_nests(tmp_path, caplog, nested, flat, way):
    caplog.set_level(logging.INFO)
    own, other, options = from_file("nested", TRAINING[:80]), FLAT, {}
    if way == "innermost":
        other = nested_texts(120, seed=2, keep=lambda span, _: span[2] == "LOC" or span[0] == 0)
    elif way == "one type":
        other = only_types(nested_texts(120, seed=2), ["ORG"])
    elif way == "partial":
        other = partly_labelled(FLAT, 0.9)
    elif way == "teacher":
        other, options = [], {"teacher": flat, "unlabelled": RAW}
    elif way == "further":
        own, other, options = [], [Sentence(each.words, each.tags) for each in FLAT], {"encoder": nested}
    run = train(own + from_file("flat", other), tmp_path, **QUICK, **options)
    assert "no spans overlap, so" in caplog.text
    assert min(run.scores.inner.recall, run.scores.outer.recall) > 0.95
    assert not (tmp_path / "nesting-round").exists()


def test_audit_counts_the_spans_that_its_model_cannot_judge(flat, caplog):
    assert audit(TEST, Tagger.from_pretrained(flat)) == []
    assert f"more deeply than the model marks: {sum(len(each.inner_spans()) for each in TEST)}" in caplog.text


@pytest.mark.parametrize("temperature", [0, 2])
def test_a_nested_teacher_teaches_every_layer(tmp_path, nested, temperature):
    run = train(None, tmp_path, teacher=nested, unlabelled=RAW, teacher_temperature=temperature, **QUICK)
    assert run.model.config.span_layers == 3
    assert run.scores.f1 > 0.95


def test_likely_spans_go_above_the_best_ones_inside_them():
    likely = [(0, 9, 0, 0.9), (5, 9, 0, 0.8), (4, 9, 0, 0.1), (6, 9, 0, 0.1), (0, 12, 0, 0.7), (20, 22, 0, 0.2)]
    lesson = Lesson(["X"], torch.tensor(likely).double().numpy())
    layers = lesson.by_layer([[Span(5, 9, "X")], [Span(0, 9, "X")]], left_out=[Span(0, 12, "X")])
    assert [each.spans[:, :2].tolist() for each in layers] == [[[5, 9], [6, 9], [20, 22]], [[0, 9], [4, 9]]]


@pytest.mark.parametrize("encoder", ["window", "features"])
def test_a_flat_model_gains_layers_from_nested_data(tmp_path, encoder):
    settings = {"templates": [f"word[{n}]" for n in range(-6, 7)], "features": []} if encoder == "features" else {}
    train(FLAT, tmp_path / "flat", encoder=encoder, model_settings=settings, **QUICK)
    run = train(TRAINING, tmp_path / "nested", encoder=tmp_path / "flat", **QUICK | {"num_train_epochs": 25})
    assert found_by(Tagger(run.model, run.tokenizer)) == FOUND


def test_more_layers_find_nothing_new_until_they_are_trained(flat):
    old = Tagger.from_pretrained(flat)
    assert Tagger(old.model.extended(["S-DAY"], span_layers=3), old.tokenizer)(CHIEF)[0]["word"] == FOUND[0][1]
    assert found_by(Tagger(old.model.extended(span_layers=3), old.tokenizer)) == found_by(old) == FOUND[:1]


def test_a_nested_model_keeps_its_layers_when_it_learns_a_type_from_tags(tmp_path, nested):
    words = [each.words for each in TRAINING]
    days = [Sentence(each, ["B-UNIT" if word in ("day", "week") else "O" for word in each]) for each in words]
    run = train(days, tmp_path, encoder=nested, **QUICK)
    assert found_by(Tagger(run.model, run.tokenizer)) == [*FOUND, ("UNIT", "day")]


def test_a_type_is_forgotten_in_every_layer(tmp_path, nested):
    corpus = only_types(TRAINING, ["PER", "LOC"])
    run = train(corpus, tmp_path, encoder=nested, forget="ORG", **QUICK | {"test": None})
    assert found_by(Tagger(run.model, run.tokenizer)) == [FOUND[0], FOUND[2]]


@pytest.mark.parametrize("by_folds", [False, True])
@pytest.mark.parametrize("missing", range(3))
def test_audit_finds_a_span_that_is_missing_from_any_layer(nested, missing, by_folds):
    spans = [(CHIEF.index(name), CHIEF.index(name) + len(name), kind) for kind, name in FOUND]
    corpus = [*TRAINING, sentence_from_text(CHIEF, spans[:missing] + spans[missing + 1 :])]
    folds = {"encoder": "window", "num_train_epochs": 15, "folds": 2}
    worst, *_ = audit(corpus, **folds) if by_folds else audit(corpus, Tagger.from_pretrained(nested))
    assert (worst.sentence, worst.given) == (len(corpus), [])
    assert [(each["type"], each["text"]) for each in worst.suggested] == [FOUND[missing]]


def test_audit_shows_only_the_span_that_is_wrong(nested):
    spans = [(CHIEF.index(name), CHIEF.index(name) + len(name), kind) for kind, name in FOUND]
    (worst,) = audit([sentence_from_text(CHIEF, [*spans[:2], (*spans[2][:2], "PER")])], Tagger.from_pretrained(nested))
    assert [[(each["type"], each["text"]) for each in side] for side in (worst.given, worst.suggested)] == [
        [("PER", "Norbury")],
        [("LOC", "Norbury")],
    ]


def test_suggest_counts_doubt_in_an_outer_layer(nested):
    tagger = Tagger.from_pretrained(nested)
    (sure,) = suggest(tagger, [CHIEF], 1)
    with torch.no_grad():
        for parameter in tagger.model.heads[2].parameters():
            parameter.zero_()
    assert len(sure.entities) == 3
    assert suggest(tagger, [CHIEF], 1)[0].gain > 10 * sure.gain
