"""The loss for each kind of knowledge, against a sum over paths that knows only spans."""

from dataclasses import replace
from itertools import product
from math import log, prod

import pytest
import torch
from transformers import DataCollatorForTokenClassification

from hf_neurocrf import (
    NeuroCRFError,
    Sentence,
    build_model,
    encode_sentences,
    label_by_terms,
    read_corpus,
    sentence_from_text,
)
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.tags.spans import Span, read_spans
from hf_neurocrf.training.fitting.collation import Collator
from tests.tiny import HEADS, ROOT, shake

WORDS = ["a", "b", "c", "d"]
COMPLETE = {"X": 1, "Y": 1}
# The marked spans, each type's share, and the spans that are ruled out. All count words.
KNOWLEDGE = {
    "one type": ([(1, 2, "X")], {"X": 1}, []),
    "one type, and no span": ([], {"X": 1}, []),
    "partial": ([(0, 2, "X")], {"X": 0.3, "Y": 0.6}, []),
    "partial beside complete": ([(3, 4, "Y")], {"X": 1, "Y": 0.25}, []),
    "a yes": ([(1, 3, "Y")], {}, []),
    "a yes and a no": ([(0, 1, "X")], {}, [(2, 4, "Y")]),
    "three noes, of which two overlap": ([], {}, [(0, 1, "X"), (1, 3, "Y"), (2, 4, "Y")]),
    "a no that a yes implies": ([(0, 2, "X")], {"Y": 0.5}, [(1, 2, "Y")]),
}


def labelled(spans, marked, ruled_out):
    in_characters = [[Span(2 * start, 2 * stop - 1, kind) for start, stop, kind in side] for side in (spans, ruled_out)]
    sentence = sentence_from_text(" ".join(WORDS), in_characters[0])
    return replace(sentence, marked=marked, source=replace(sentence.source, ruled_out=in_characters[1]))


def tagger(scheme="BIOES", head="low-rank"):
    labels = get_scheme(scheme).complete_labels(["O", "B-X", "B-Y"])
    model, tokenizer = build_model([Sentence(WORDS, ["O"] * 4)], labels, head=head, scheme=scheme, hidden_size=8)
    shake(model.classifier)
    return model, tokenizer


def path_probabilities(model, tokenizer):
    """Each list of labels with its probability, from the head's dense scores in float64."""
    batch, states = tokenizer.encode_batch([WORDS], [{}]), []
    hook = model.classifier.register_forward_pre_hook(lambda _head, inputs: states.append(inputs[0]))
    model.distribution(**batch)
    hook.remove()
    scores = model.classifier.dense_scores(states[0], batch["word_mask"].bool())
    emissions, pairs, start, end = (each.detach().double() for each in scores)
    count = len(start)
    pairs = pairs.expand(1, len(WORDS), count, count)[0]
    paths = torch.tensor(list(product(range(count), repeat=len(WORDS))))
    totals = sum(emissions[0, t, paths[:, t]] for t in range(len(WORDS)))
    if model.config.head != "softmax":
        totals = totals + start[paths[:, 0]] + end[paths[:, -1]]
        totals = totals + sum(pairs[t, paths[:, t - 1], paths[:, t]] for t in range(1, len(WORDS)))
    names = ([model.config.labels[index] for index in path] for path in paths.tolist())
    return [(path, p) for path, p in zip(names, totals.softmax(0).tolist(), strict=True) if p]


def loss_of(model, tokenizer, sentences, collator=DataCollatorForTokenClassification):
    # A complete sentence stands beside them with no weight, so that both types are spoken for.
    rows = encode_sentences([*sentences, labelled([], COMPLETE, [])], tokenizer, model.config)
    weights = torch.tensor([1.0] * len(sentences) + [0])
    return model(**collator(tokenizer)(rows), sentence_weights=weights, num_items_in_batch=1).loss


@pytest.mark.parametrize("kind", KNOWLEDGE)
@pytest.mark.parametrize(("scheme", "head"), [("BIOES", "low-rank"), ("BIOES", "full-rank"), ("IOB2", "low-rank")])
def test_the_loss_sums_the_paths_that_fit(scheme, head, kind):
    spans, marked, ruled_out = KNOWLEDGE[kind]
    model, tokenizer = tagger(scheme, head)
    fitting = 0
    for path, probability in path_probabilities(model, tokenizer):
        found = set(read_spans(path))
        if found >= set(spans) and found.isdisjoint(ruled_out):
            fitting += probability * prod(1 - marked.get(span.type, 0) for span in found - set(spans))
    loss = loss_of(model, tokenizer, [labelled(spans, marked, ruled_out)])
    assert loss.item() == pytest.approx(-log(fitting), abs=2e-5)
    loss.backward()
    assert all(each.grad.isfinite().all() for each in model.classifier.parameters())


@pytest.mark.parametrize("marked", [{"X": 0.3, "Y": 0.6}, {"X": 1, "Y": 0.25}])
@pytest.mark.parametrize("scheme", ["BIOES", "IOB2"])
def test_a_span_may_open_for_nothing_where_no_mark_was_possible_unless_its_type_is_complete(scheme, marked):
    model, tokenizer = tagger(scheme)
    sentence = labelled([span := (0, 1, "Y")], marked, [])
    sentence = replace(sentence, source=replace(sentence.source, undecided=[(0, 1), (4, 5)]))  # words 0 and 2
    fitting = 0
    for path, probability in path_probabilities(model, tokenizer):
        if span in (found := set(read_spans(path))):
            costly = [kind for start, _, kind in found - {span} if start != 2 or marked[kind] == 1]
            fitting += probability * prod(1 - marked[kind] for kind in costly)
    assert loss_of(model, tokenizer, [sentence]).item() == pytest.approx(-log(fitting), abs=2e-5)


def test_a_term_that_could_not_be_marked_is_not_taught_to_be_outside():
    text = "Cold or rain.\n\nTake aspirin for an aspirin-induced cold or flu"
    sentences = label_by_terms([text], {"X": ["aspirin", "cold"], "Y": ["flu", "cold"]})
    model, tokenizer = build_model(sentences, scheme="BIOES")
    (row,) = encode_sentences(sentences, tokenizer, model.config)
    weights = [word[model.config.label2id["S-X"]] for word in row["tag_weights"]]
    assert weights == [0.5, 1, 0.5, 0.5, 1, 1, 0.5, 0]


def test_a_softmax_weighs_each_word():
    model, tokenizer = tagger(head="softmax")
    weight = {"O": 1, "X": 0, "Y": 0.75}
    fitting = sum(
        probability * prod(weight[tag[-1]] for tag in path[:3])
        for path, probability in path_probabilities(model, tokenizer)
        if path[3] == "S-Y"
    )
    loss = loss_of(model, tokenizer, [labelled(*KNOWLEDGE["partial beside complete"])])
    assert loss.item() == pytest.approx(-log(fitting), abs=2e-5)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("collator", [DataCollatorForTokenClassification, Collator])
def test_a_row_has_the_same_loss_in_any_batch(head, collator):
    model, tokenizer = tagger(head=head)
    sentences = [labelled(*known) for known in KNOWLEDGE.values()]
    sentences.append(replace(sentence_from_text("d c", [(0, 1, "X")]), marked={"X": 1}))
    alone = sum(loss_of(model, tokenizer, [each]).item() for each in sentences)
    assert loss_of(model, tokenizer, sentences, collator).item() == pytest.approx(alone, abs=1e-4)


def test_many_noes_count_in_groups():
    model, tokenizer = tagger()
    noes = [(0, 1, "X"), (0, 2, "X"), (1, 2, "Y"), (3, 4, "X")]
    paths = path_probabilities(model, tokenizer)
    groups = [sum(p for path, p in paths if set(read_spans(path)).isdisjoint(group)) for group in (noes[:3], noes[3:])]
    assert loss_of(model, tokenizer, [labelled([], {}, noes)]).item() == pytest.approx(-log(prod(groups)), abs=2e-5)


def test_unknown_words_stay_free_beside_an_open_type():
    model, tokenizer = tagger()
    sentence = Sentence(WORDS, ["S-X", "O", "", "O"], marked={"X": 1})
    paths = path_probabilities(model, tokenizer)
    fitting = sum(p for path, p in paths if path[0] == "S-X" and "X" not in path[1] + path[3])
    rows = encode_sentences([sentence], tokenizer, model.config)
    loss = model(**DataCollatorForTokenClassification(tokenizer)(rows), num_items_in_batch=1).loss
    assert loss.item() == pytest.approx(-log(fitting), abs=2e-5)


def test_weights_that_leave_no_path_or_come_without_labels_are_refused():
    model, tokenizer = tagger()
    batch = tokenizer.encode_batch([WORDS], [{}])
    with pytest.raises(NeuroCRFError, match="tag_weights need labels"):
        model(**batch, tag_weights=torch.ones(1, 4, 9))
    with pytest.raises(NeuroCRFError, match="no legal path of row 0"):
        model(**batch, labels=torch.zeros(1, 4, dtype=torch.long), tag_weights=torch.zeros(1, 4, 9))


def test_a_model_can_be_built_on_answers_alone():
    answers = read_corpus(ROOT / "tests/corpus/files/prodigy_binary.jsonl")
    model, tokenizer = build_model(answers)
    batch = DataCollatorForTokenClassification(tokenizer)(encode_sentences(answers, tokenizer, model.config))
    assert batch["ruled_out"].any()
    assert 0 < model(**batch).loss < 10
