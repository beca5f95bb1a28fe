"""Unknown tags and sets of labels, from a file to the loss and the scores."""

from itertools import product

import pytest
import torch
from datasets import ClassLabel, Dataset, List
from torch.testing import assert_close

from hf_neurocrf import (
    Columns,
    DatasetSentences,
    NeuroCRFError,
    Sentence,
    Tagger,
    convert_tags,
    read_corpus,
    span_metrics,
    train,
)
from hf_neurocrf.tags.known import rewritten_tags
from hf_neurocrf.tags.schemes import SCHEMES, scheme_of_data
from hf_neurocrf.tags.scoring import score_tags
from tests.tiny import HEADS, LABELS, SENTENCES, as_dataset

BIOES = SCHEMES["BIOES"].complete_labels(LABELS)


@pytest.mark.parametrize("source", ["IO", "IOB1", "IOB2", "BIOES"])
@pytest.mark.parametrize("target", ["IOB2", "BILOU"])
def test_a_word_s_readings_are_those_of_the_completions(source, target):
    source, target = SCHEMES[source], SCHEMES[target]
    complete = [tags for tags in product(source.complete_labels(LABELS), repeat=5) if not source.count_illegal(tags)]
    for hidden in [{1}, {3}, {1, 3}]:
        seen = {}
        for tags in complete:
            partial = tuple("" if n in hidden else tag for n, tag in enumerate(tags))
            seen.setdefault(partial[1:4], set()).add(target.write(source.read(tags), 5)[2])
        for partial, labels in seen.items():
            found = rewritten_tags(partial, source, target)
            assert found[1] == labels
            assert [not reading for reading in found] == [not tag for tag in partial]


@pytest.mark.parametrize("head", HEADS)
def test_the_loss_sums_over_what_the_tags_leave_open(build, collate, head):
    """An unknown tag is summed over. The data is IOB2 under a BIOES model, with a second row to pad."""
    model, tokenizer = build("bert", head, BIOES, data_scheme="IOB2")
    words = ["Ada", "Okafor", "flew"]
    partial = [Sentence(words, ["B-PER", "", "O"]), SENTENCES[0], Sentence([], [])]

    def nll(sentence):
        return model(**collate(model, tokenizer, [sentence]), num_items_in_batch=1).loss

    completions = [Sentence(words, ["B-PER", tag, "O"]) for tag in ("O", "B-PER", "I-PER", "B-LOC")]
    expected = -torch.stack([-nll(sentence) for sentence in completions]).logsumexp(0)
    batch = collate(model, tokenizer, partial)
    if head == "softmax":  # it knows of no illegal pair
        chances = model(**batch).logits[0, batch["word_mask"][0].bool()].softmax(-1)
        expected = -(chances[0, [BIOES.index("B-PER"), BIOES.index("S-PER")]].sum() * chances[2, 0]).log()
    assert_close(model(**batch).loss, (expected + nll(SENTENCES[0])) / 8)


@pytest.mark.parametrize("head", HEADS)
def test_allowed_tags_bind_the_decoder_only_without_labels(build, collate, head):
    model, tokenizer = build("bert", head)
    batch = collate(model, tokenizer)
    labels, words = batch.pop("labels"), batch["word_mask"].bool()
    allowed = torch.nn.functional.one_hot(labels.clamp(min=0), len(LABELS))
    bound, free = model(**batch, allowed_tags=allowed), model(**batch, labels=labels)
    assert bound.logits.argmax(-1)[words].tolist() == labels[words].tolist() != free.logits.argmax(-1)[words].tolist()
    assert_close(bound.loss, free.loss * 24)
    assert_close(model(**batch, labels=labels, allowed_tags=allowed).logits, free.logits)
    with pytest.raises(NeuroCRFError, match="no legal path of row 0 keeps"):
        model(**batch, labels=labels, allowed_tags=1 - allowed)


@pytest.mark.parametrize("head", HEADS)
def test_weight_two_equals_a_duplicate(build, collate, head):
    model, tokenizer = build("bert", head)

    def step(sentences, **weights):
        loss = model(**collate(model, tokenizer, sentences), num_items_in_batch=10, **weights).loss
        return loss, torch.autograd.grad(loss, list(model.classifier.parameters()))

    assert_close(step(SENTENCES[:2], sentence_weights=torch.tensor([2, 1])), step([SENTENCES[0], *SENTENCES[:2]]))


def test_a_partial_sentence_that_nothing_completes_is_named_before_training(build, collate):
    with pytest.raises(NeuroCRFError, match=r"Ada/B-PER of/\? Paris/E-LOC"):
        collate(*build("window", labels=BIOES), [Sentence(["Ada", "of", "Paris"], ["B-PER", "", "E-LOC"])])


def test_files_and_datasets_mark_unknown_tags(tmp_path):
    path, expected = tmp_path / "train.txt", [Sentence(["Ada", "?", "flew"], ["B-PER", "O", ""])]
    path.write_text("Ada B-PER\n? O\nflew ?\n")
    assert read_corpus(path, Columns(unknown_tag="?")) == expected
    with pytest.raises(NeuroCRFError, match=r"train.txt:3: .*Columns\(unknown_tag="):
        read_corpus(path)
    strings = Dataset.from_dict({"tokens": [expected[0].words], "tags": [["B-PER", "O", "?"]]})
    ids = Dataset.from_dict({"tokens": [expected[0].words], "tags": [[1, 0, -1]]})
    ids = ids.cast_column("tags", List(ClassLabel(names=LABELS)))
    for dataset, mark in [(strings, "?"), (ids, "-1")]:
        assert list(DatasetSentences(dataset, Columns(unknown_tag=mark))) == expected


def test_unknown_tags_decide_no_scheme_and_no_score():
    assert scheme_of_data([["NOUN", "", "VERB"]]).name == "plain"
    assert scheme_of_data([["", "I-PER", "", "I-PER", "O", "B-PER"]]).name == "IOB2"
    gold, predicted = "B-X I-X ? I-X O ?".replace("?", "").split(" "), "B-X I-X I-X I-X O B-Y".split()
    scores = score_tags([gold], [predicted], SCHEMES["IOB2"])
    assert (scores.words, scores.f1, scores.types["X"].gold, list(scores.types)) == (4, 1, 2, ["X"])
    with pytest.raises(NeuroCRFError, match="beside an unknown one"):
        convert_tags(gold, "BIOES")


@pytest.mark.parametrize("container", [list, as_dataset])
def test_training_learns_from_sentences_that_are_never_labelled_whole(tmp_path, container):
    partial = [
        Sentence(s.words, ["" if (n + shift) % 3 == 0 else tag for n, tag in enumerate(s.tags)])
        for s in SENTENCES * 4
        for shift in range(3)
    ]
    result = train(container(partial), tmp_path, validation=SENTENCES, test=partial)
    assert result.model.config.labels == BIOES
    assert result.predictions[::3] == [s.tags for s in SENTENCES * 4]
    assert (result.scores.f1, result.scores.words) == (1, 24 * 8)


@pytest.mark.parametrize(("head", "constrained"), [("low-rank", True), ("softmax", False), ("softmax", True)])
def test_span_metrics_and_evaluate_cut_spans_at_an_unknown_tag_alike(build, collate, head, constrained):
    """Joined across the unknown word, the gold tags would be one span, and the model's two."""
    model, tokenizer = build("bert", head, constrained=constrained)
    model.classifier.bias.data[LABELS.index("B-LOC")] = 100
    sentences = [Sentence(["New", "Okafor", "Harbour"], ["B-LOC", "", "I-LOC"])]
    batch = collate(model, tokenizer, sentences)
    found = span_metrics(model.config)((model(**batch).logits.detach().numpy(), batch["labels"].numpy()))
    assert found["f1"] == Tagger(model, tokenizer).evaluate(sentences)[0].f1 == 1
