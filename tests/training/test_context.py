"""A transformer that reads neighbouring sentences together, while each keeps a chain of its own."""

import json
import logging
import random
from dataclasses import replace
from itertools import chain

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from transformers import pipeline

from hf_neurocrf import (
    NeuroCRFError,
    Sentence,
    Tagger,
    audit,
    build_model,
    encode_sentences,
    export_bundle,
    read_corpus,
    runtime,
    sentence_from_text,
    train,
    write_corpus,
)
from hf_neurocrf.runtime.groups import neighbours, whole_runs
from hf_neurocrf.training.fitting.progress import Progress
from hf_neurocrf.training.preparing.run_data import RunData
from tests.tiny import HEADS, NO_DROPOUT, SENTENCES
from tests.training.test_faults import Killed, kill_at, weights

CUES = {"PER": ["We", "met", "."], "LOC": ["We", "flew", "."]}
LEARNS_CONTEXT = {"context": True, "learning_rate": 0.01, "num_train_epochs": 30, "per_device_train_batch_size": 16}
LEARNS_CONTEXT |= {"validation_size": 0, "save_strategy": "no", "model_settings": NO_DROPOUT}


def documents(count, seed=0):
    """Documents of two sentences. Only the first says whether the second's name is a person's or a place's."""
    sentences = []
    for number, kind in enumerate(random.Random(seed).choices(list(CUES), k=count)):
        sentences.append(Sentence(CUES[kind], ["O"] * 3, document=number))
        sentences.append(Sentence(["Paris", "stayed", "."], [f"B-{kind}", "O", "O"], document=number))
    return sentences


@pytest.fixture(scope="module")
def trained(backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("context")
    return folder, train(documents(32), folder, encoder=backbone(), test=documents(20, seed=1), **LEARNS_CONTEXT)


def test_a_model_learns_what_only_the_sentence_before_says(trained, caplog):
    folder, result = trained
    assert result.scores.f1 == 1
    assert result.card.settings["context"] == f"{result.tokenizer.splitting.max_tokens} tokens"
    tagger, apart = Tagger.from_pretrained(folder), [replace(each, document=None) for each in documents(20, seed=1)]
    with caplog.at_level(logging.WARNING):
        assert tagger.evaluate(apart)[0].f1 < 0.8
    assert "marks no documents" in caplog.text
    words = [CUES["PER"], ["Paris", "stayed", "."], CUES["LOC"], [], ["Paris", "stayed", "."]]
    assert tagger.tag(words, documents=list("aabbb"))[1::3] == [["B-PER", "O", "O"], ["B-LOC", "O", "O"]]
    with pytest.raises(NeuroCRFError, match="5 sentences but documents for 2"):
        tagger.tag(words, documents=[1, 2])


def test_documents_of_words_keep_their_context_beside_a_text_with_spans(backbone, tmp_path):
    data = [*documents(32), sentence_from_text("We met .\nAda stayed .", [(9, 12, "PER")])]
    train(data, tmp_path, encoder=backbone(), **LEARNS_CONTEXT)
    assert Tagger.from_pretrained(tmp_path).evaluate(documents(20, seed=1))[0].f1 == 1


def test_documents_are_refused_by_a_model_that_would_not_read_them():
    tagger = Tagger(*build_model(documents(2)))
    with pytest.raises(NeuroCRFError, match="trained without context"):
        tagger.tag([["Paris"], ["stayed"]], documents=[1, 1])


def test_an_audit_judges_in_context(trained):
    corpus = documents(10)
    corpus[5] = replace(corpus[5], tags=["B-LOC" if corpus[5].tags[0] == "B-PER" else "B-PER", "O", "O"])
    assert [row.sentence for row in audit(corpus, Tagger.from_pretrained(trained[0]))] == [6]


TEXTS = ["We met .\nParis stayed .", "We flew .\nParis stayed .", "", "Paris stayed .", "We met .\nParis .\n" * 90]


@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_a_text_is_its_own_context_whatever_else_is_in_the_batch(trained, batch_size):
    tag = pipeline("token-classification", str(trained[0]), aggregation_strategy="simple")
    together = tag(TEXTS, batch_size=batch_size)
    assert [found[0]["entity_group"] for found in together[:2]] == ["PER", "LOC"]
    assert together == [[pytest.approx(entity, abs=1e-4) for entity in tag(text)] for text in TEXTS]


@pytest.mark.slow
def test_a_bundle_reads_context_as_its_model_does(trained, tmp_path):
    tagger = Tagger.from_pretrained(trained[0])
    export_bundle(tagger.model, tagger.tokenizer, tmp_path / "bundle")
    expected = [[pytest.approx(entity, abs=1e-4) for entity in found] for found in tagger(TEXTS)]
    assert runtime.load(tmp_path / "bundle")(TEXTS) == expected


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("encoder", ["bert", "roberta", "gpt2"])
def test_rows_get_the_states_of_their_joined_tokens_and_keep_their_own_chains(build, collate, encoder, head):
    model, tokenizer = build(encoder, head)
    batch, ids = collate(model, tokenizer), torch.tensor([7, 7, 2, 7, 7])
    attended, expected = batch["attention_mask"].bool(), 0
    for rows in ([0, 1], [2], [3, 4]):
        states = model.encoder(batch["input_ids"][rows][attended[rows]][None])[0][0]
        for row, own in zip(rows, states.split(attended[rows].sum(1).tolist()), strict=True):
            labels = batch["labels"][row, attended[row]]
            found = model.classifier(own[labels >= 0][None])
            expected -= found.log_prob(labels[labels >= 0][None]).sum()
    loss = model(**batch, document_ids=ids, num_items_in_batch=1).loss
    assert_close(loss, expected)
    table = model.get_input_embeddings().weight
    assert_close(*(torch.autograd.grad(each, table)[0] for each in (loss, expected)), atol=1e-4, rtol=1e-3)


def test_what_cannot_be_joined_is_refused_by_name(build, collate):
    ids, (model, tokenizer), small = torch.zeros(5, dtype=torch.long), build(), build("window")
    batch = collate(model, tokenizer)
    with pytest.raises(NeuroCRFError, match="position_ids is for one row"):
        model(**batch, document_ids=ids, position_ids=torch.zeros_like(batch["input_ids"]))
    with pytest.raises(NeuroCRFError, match="output_hidden_states is for rows that are encoded apart"):
        model(**batch, document_ids=ids, output_hidden_states=True)
    with pytest.raises(NeuroCRFError, match="document_ids"):
        model(**batch, document_ids=ids[:2])
    with pytest.raises(NeuroCRFError, match="document_ids are for a transformer"):
        small[0](**collate(*small), document_ids=ids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "window"}, "context is for a transformer"),
        ({"sentences": SENTENCES}, "no training sentence has a neighbour"),
        ({"train_sampling_strategy": "random"}, "leave train_sampling_strategy out"),
        ({"per_device_train_batch_size": 1}, "a batch of one sentence has no context"),
    ],
)
def test_a_run_that_would_have_no_context_is_refused(backbone, tmp_path, options, message):
    with pytest.raises(NeuroCRFError, match=message):
        train(**{"sentences": documents(8), "output": tmp_path, "encoder": backbone(), "context": True} | options)


def test_a_model_that_is_trained_further_keeps_its_context_unless_told(trained, tmp_path):
    options = {"encoder": trained[0], "max_steps": 1, "validation_size": 0, "save_strategy": "no"}
    held_out = {"validation": documents(4), "validation_size": None}
    kept = train(documents(20), tmp_path / "kept", max_tokens=20, **options | held_out)
    assert (kept.tokenizer.splitting.context, kept.split, kept.scores.f1) == (True, "validation", 1)
    again = train(documents(4), tmp_path / "again", **options | {"encoder": tmp_path / "kept"})
    assert again.tokenizer.splitting.max_tokens == 20
    assert not train(SENTENCES, tmp_path / "dropped", context=False, **options).tokenizer.splitting.context


def test_rows_for_a_trainer_of_ones_own_come_with_a_warning(trained, caplog):
    encode_sentences(documents(2), trained[1].tokenizer, trained[1].model.config)
    assert "these rows stand alone" in caplog.text


def test_a_run_that_is_killed_within_an_epoch_resumes_to_the_same_model(backbone, monkeypatch, tmp_path):
    options = {"encoder": backbone(), "context": True, "num_train_epochs": 2, "per_device_train_batch_size": 4}
    options |= {"validation_size": 0, "save_strategy": "steps", "save_steps": 3}
    train(documents(8), tmp_path / "whole", **options)
    with monkeypatch.context() as patch:
        kill_at(patch, 6, [(Progress, "on_step_end")])
        with pytest.raises(Killed):
            train(documents(8), tmp_path / "killed", **options)
    train(documents(8), tmp_path / "killed", **options)
    assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), rtol=0, atol=0)


def test_neighbours_are_held_out_together():
    data = RunData.prepare([Sentence([str(n)], ["O"], document=n // 2) for n in range(100)], None, None, None, 10)
    assert len(data.validation) == 10
    assert not {each.document for each in data.training} & {each.document for each in data.validation}


@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from([None, "a", "a", "a", "b"]))), st.integers(1, 60))
def test_runs_keep_the_order_the_documents_and_the_limit(rows, limit):
    lengths, names = [row[0] for row in rows], [row[1] for row in rows]
    runs = list(neighbours(lengths, names, limit))
    assert list(chain(*runs)) == list(range(len(rows)))
    for run in (run for run in runs if len(run) > 1):
        assert {names[row] for row in run} in ({"a"}, {"b"})
        assert sum(lengths[row] for row in run) <= limit
    batches = list(whole_runs(runs, lengths, None, 100))
    assert sorted(chain(*batches)) == runs
    for members in (list(chain(*batch)) for batch in batches if len(batch) > 1):
        assert len(members) * max(lengths[row] for row in members) <= 100


def test_a_document_just_over_the_limit_is_halved():
    assert list(map(len, neighbours([10] * 12, "a" * 12, 110))) == [6, 6]


_WORD = "1\tAda\t_\tX\t_\t_\t_\t_\t_\t_\n\n"
_RECORDS = [{"doc_id": name, "tokens": ["Ada"], "ner_tags": ["B-PER"]} for name in (0, 0, 1)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.conll", "-DOCSTART- O\n\nAda B-PER\n\nAda B-PER\n\n-DOCSTART- O\n\nAda B-PER\n"),
        ("a.conll", "Ada B-PER\n\nAda B-PER\n\n-DOCSTART- O\n\nAda B-PER\n"),
        ("a.conll", "# newdoc id = a\nAda B-PER\n\nAda B-PER\n\n# newdoc id = b\nAda B-PER\n"),
        ("a.conllu", f"# newdoc\n{_WORD}{_WORD}# newdoc id = b\n{_WORD}"),
        ("a.csv", "Doc ID,sentence_id,word,tag\nx,1,Ada,B-PER\n,2,Ada,B-PER\ny,1,Ada,B-PER\n"),
        ("a.jsonl", "\n".join(map(json.dumps, _RECORDS))),
    ],
)
def test_a_file_says_which_sentences_are_of_one_document(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    write_corpus(tmp_path / "converted.jsonl", read_corpus(tmp_path / name, keep_all=True))
    for file in (name, "converted.jsonl"):
        first, second, third = (sentence.document for sentence in read_corpus(tmp_path / file))
        assert None is not first == second != third is not None


def test_a_file_without_marks_has_no_documents(tmp_path):
    (tmp_path / "a.conll").write_text("Ada B-PER\n\nAda B-PER\n")
    assert [sentence.document for sentence in read_corpus(tmp_path / "a.conll")] == [None, None]
