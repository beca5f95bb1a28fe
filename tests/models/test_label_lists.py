"""The one changed line, with lists of labels as scripts have them."""

import pytest
import torch
from datasets import ClassLabel, List
from torch.testing import assert_close
from transformers import AutoModelForTokenClassification, pipeline

from hf_neurocrf import (
    Decoding,
    NeuroCRFConfig,
    NeuroCRFError,
    NeuroCRFForTokenClassification,
    Sentence,
    Tagger,
    convert_tags,
    export_bundle,
    span_metrics,
    train,
)
from hf_neurocrf.runtime import load
from tests.tiny import HEADS, LABELS, SENTENCES, approx_entities, as_dataset, save_token_classifier

TEXT = "Ada Okafor flew to New Harbour, and we met Bartholomew in Paris."
WORDS = [sentence.words for sentence in SENTENCES]


def position_last(tags, separator="-"):
    return [tag if tag == "O" else f"{tag[2:]}{separator}{tag[0]}" for tag in tags]


def twins(build, labels, encoder="bert", head="low-rank", **settings):
    """A model with the usual labels, and one with the same weights under other names."""
    usual, tokenizer = build(encoder, head, **settings)
    other, _ = build(encoder, head, labels, **settings)
    other.load_state_dict(usual.state_dict())
    return usual, other, tokenizer


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("separator", "-_")
def test_labels_with_the_position_last_are_the_usual_ones(build, collate, tmp_path, head, separator):
    labels = position_last(LABELS, separator)
    usual, other, tokenizer = twins(build, labels, head=head)
    assert (other.config.scheme, other.config.labels) == ("IOB2", labels)
    batch = collate(usual, tokenizer)
    assert_close(other(**batch), usual(**batch))
    turned = [Sentence(each.words, position_last(each.tags, separator)) for each in SENTENCES]
    assert_close(dict(collate(other, tokenizer, turned)), dict(batch))
    assert Tagger(other, tokenizer).evaluate(turned) == Tagger(usual, tokenizer).evaluate(SENTENCES)
    output = usual(**batch).logits.detach().numpy(), batch["labels"].numpy()
    assert span_metrics(other.config, by_type=True)(output) == span_metrics(usual.config, by_type=True)(output)

    other.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    loaded, expected = pipeline("ner", str(tmp_path)), pipeline("ner", usual, tokenizer=tokenizer)
    assert loaded(TEXT, aggregation_strategy="simple") == approx_entities(expected(TEXT, aggregation_strategy="simple"))
    assert [word["entity"] for word in loaded(TEXT)] == position_last([e["entity"] for e in expected(TEXT)], separator)


def test_such_labels_can_be_fixed_biased_added_to_and_bundled(build, tmp_path):
    usual, other, tokenizer = twins(build, position_last(LABELS), "window")
    tagger = Tagger(other, tokenizer)
    assert tagger.tag([["to", "Paris"]], fixed=[["LOC-B", "LOC-I"]]) == [["B-LOC", "I-LOC"]]
    assert tagger.tag([["to"]], decoding=Decoding(label_bias={"PER-B": 99})) == [["B-PER"]]
    for more in (["B-PER", "B-ORG", "I-ORG"], ["ORG-B", "ORG-I", "PER-I"]):
        assert other.extended(more).config.labels == [*other.config.labels, "ORG-B", "ORG-I"]
    export_bundle(other, tokenizer, tmp_path)
    assert load(tmp_path)(TEXT) == approx_entities(Tagger(usual, tokenizer)(TEXT))


def test_the_repair_that_an_error_advises_works_on_them():
    assert convert_tags(["O", "PER_I", "PER_I"], "IOB2") == ["O", "PER_B", "PER_I"]
    assert convert_tags(["O", "SIZE_S"], "IOB2") == ["O", "B-SIZE_S"]


@pytest.mark.parametrize("form", ["list", "strings", "classes"])
def test_data_with_the_position_last_trains_spans(tmp_path, form):
    data = [Sentence(each.words, position_last(each.tags)) for each in SENTENCES]
    data = data if form == "list" else as_dataset(data)
    if form == "classes":
        data = data.cast_column("ner_tags", List(ClassLabel(names=position_last(LABELS))))
    run = train(data, tmp_path, validation_size=0, max_steps=1)
    assert (run.model.config.data_scheme, sorted(run.scores.types)) == ("IOB2", ["LOC", "PER"])


def test_a_named_scheme_without_such_positions_takes_the_labels_whole(build):
    for scheme in ("IO", "plain"):
        model, _ = build(labels=["O", "HEPATITIS-B", "VITAMIN-B"], scheme=scheme)
        assert model.config.tags == model.config.labels
    assert build(labels=["NOUN", "VERB", "X"])[0].config.tags == ["NOUN", "VERB", "X"]


def test_a_type_that_has_no_b_label_shows_iob1(build, collate):
    model, tokenizer = build(labels=["O", "I-PER", "B-LOC", "I-LOC"])
    assert model.config.scheme == "IOB1"
    assert model(**collate(model, tokenizer)).loss.isfinite()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.parametrize("labels", [["PAD", "O", "B-X", "I-X", "X", "UNK"], ["[PAD]", "O", "X-B", "X-I", "X", "<unk>"]])
def test_fillers_are_never_predicted_however_high_they_score(build, tmp_path, head, constrained, labels):
    model, tokenizer = build("bert", head, labels, constrained=constrained)
    model.classifier.get_parameter("start_bias" if head == "full-rank" else "bias").data[[0, 4, 5]] = 50
    model.save_pretrained(tmp_path)
    model = AutoModelForTokenClassification.from_pretrained(tmp_path)
    assert model.config.scheme == "IOB2"
    batch = tokenizer.encode_batch(WORDS, [])
    assert not model.distribution(**batch).marginals()[batch["word_mask"].bool()][:, [0, 4, 5]].any()
    assert {tag for tags in Tagger(model, tokenizer).tag(WORDS) for tag in tags} <= {"O", "B-X", "I-X"}
    logits = model(**batch).logits
    assert logits.isfinite().all()
    assert set(logits.argmax(-1)[batch["word_mask"].bool()].tolist()) <= {1, 2, 3}


@pytest.mark.parametrize("head", HEADS)
def test_a_filler_among_the_gold_labels_marks_no_word(build, collate, head):
    model, tokenizer = build("bert", head, [*LABELS, "X", "[PAD]"])
    batch = dict(collate(model, tokenizer))
    del batch["word_mask"]
    filled = torch.where(batch["labels"] != -100, batch["labels"], torch.where(batch["attention_mask"] > 0, 5, 6))
    expected, found = model(**batch), model(**batch | {"labels": filled})
    is_word = batch["labels"] != -100
    assert_close((found.loss, found.logits[is_word]), (expected.loss, expected.logits[is_word]))
    assert_close(found.logits.argmax(-1)[~is_word], filled[~is_word])
    assert_close(model.distribution(**batch | {"labels": filled}).mask, batch["labels"] != -100)
    metrics = span_metrics(model.config, by_type=True)
    assert metrics((found.logits.detach().numpy(), filled.numpy())) == metrics(
        (expected.logits.detach().numpy(), batch["labels"].numpy())
    )
    assert metrics((found.logits.argmax(-1).numpy(), filled.numpy())) == metrics(
        (found.logits.argmax(-1).numpy(), batch["labels"].numpy())
    )


@pytest.mark.parametrize(
    ("head", "more"), [("low-rank", []), ("full-rank", []), ("low-rank", ["X"]), ("softmax", ["X"])]
)
def test_without_labels_no_entity_shows_between_words(build, head, more):
    model, tokenizer = build("bert", head, ["B-PER", "I-PER", "O", *more])
    batch = tokenizer.encode_batch(WORDS, [])
    path, is_word = model(**batch).logits.argmax(-1), batch["word_mask"].bool()
    assert set(path[~is_word].tolist()) == {2}
    assert head == "softmax" or path[is_word].equal(model.distribution(**batch).argmax()[is_word])


@pytest.mark.parametrize(
    ("labels", "scheme", "fillers"),
    [
        ("O PER LOC PAD [PAD] <pad> UNK <START> -100", "IO", "PAD [PAD] <pad> UNK <START> -100"),
        ("O PER LOC X", "IO", "X"),
        ("O PLACE START END STOP", "IO", ""),
        ("NOUN VERB X", "plain", ""),
        ("O N V X PAD", "plain", "PAD"),
        ("O B-PER I-PER IGN -100 _ - START", "IOB2", "IGN -100 _ - START"),
    ],
)
def test_which_labels_are_fillers(labels, scheme, fillers):
    id2label = dict(enumerate(labels.split()))
    made, renamed = NeuroCRFConfig(id2label=id2label), NeuroCRFConfig(num_labels=len(id2label))
    renamed.id2label = id2label
    for config in (made, renamed, NeuroCRFConfig.from_dict(made.to_dict())):
        assert config.scheme == scheme
        assert [id2label[index] for index in config.constraints.unused_labels()] == fillers.split()


@pytest.mark.parametrize("scheme", ["IO", "plain"])
def test_a_saved_model_that_names_no_fillers_keeps_its_bare_types(scheme):
    labels = ["O", "PER", "PAD", "X"]
    config = NeuroCRFConfig.from_dict({"id2label": dict(enumerate(labels)), "scheme": scheme})
    assert (config.tags, config.constraints.unused_labels()) == (labels, [])


@pytest.mark.parametrize("head", HEADS)
def test_fillers_beside_bare_types_stay_so_when_saved_extended_or_bundled(build, tmp_path, head):
    model, tokenizer = build("window", head, ["O", "PER", "PAD", "X"])
    model.classifier.get_parameter("start_bias" if head == "full-rank" else "bias").data[1:] += torch.tensor(
        [50, 60, 60]
    )
    model.save_pretrained(tmp_path / "model")
    model = AutoModelForTokenClassification.from_pretrained(tmp_path / "model").extended(["LOC"])
    export_bundle(model, tokenizer, tmp_path / "bundle")
    for tagger in (Tagger(model, tokenizer), load(tmp_path / "bundle")):
        assert tagger.tag([["Ada"]]) == [["PER"]]
        with pytest.raises(NeuroCRFError, match="no label 'PAD'"):
            tagger.tag([["Ada"]], fixed=[["PAD"]])


def test_a_checkpoint_with_such_labels_is_upgraded_and_trained_further(backbone, tmp_path):
    labels = ["[PAD]", *position_last(LABELS), "X", "[CLS]", "[SEP]"]
    model = NeuroCRFForTokenClassification.from_token_classifier(save_token_classifier(backbone(), tmp_path, labels))
    assert model.extended(["B-ORG", "I-ORG"], head="full-rank").config.labels == [*labels, "ORG-B", "ORG-I"]


def test_a_label_that_is_no_filler_is_still_refused(build):
    with pytest.raises(NeuroCRFError, match="'LOC' is not part of the IOB2 scheme"):
        build(labels=["O", "B-PER", "I-PER", "LOC"])


def test_too_many_types_for_bioes_name_the_scheme_that_holds_them(tmp_path):
    data = [Sentence(["a", "b"], [f"B-T{number}", "O"]) for number in range(300)]
    with pytest.raises(NeuroCRFError, match=r"1,201 labels in BIOES.*model_scheme IOB2"):
        train(data, tmp_path, max_steps=1)
    assert train(data[:256], tmp_path, max_steps=1, model_scheme="IOB2", test=data[:1]).model.config.num_labels == 513


def test_the_encoders_sizes_are_read_from_the_config_as_from_a_stock_one(build):
    config = build("distilbert")[0].config
    assert (config.hidden_size, config.num_hidden_layers, config.max_position_embeddings) == (16, 1, 48)
    assert "hidden_size" not in config.to_dict()
    with pytest.raises(NeuroCRFError, match=r"set it on config\.text_config"):
        config.hidden_size = 8
