from collections import Counter
from math import log

import numpy as np
import pytest
import torch
from transformers import DataCollatorForTokenClassification

from hf_neurocrf import (
    ChainCRF,
    NeuroCRFError,
    Sentence,
    Splitting,
    Tagger,
    convert_tags,
    sentence_from_text,
)
from hf_neurocrf.data.example import Example
from hf_neurocrf.data.lesson import Lesson
from hf_neurocrf.runtime.core import Job
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.prediction import Asked
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.tags.spans import read_spans
from hf_neurocrf.training.encoding import encode_passages
from hf_neurocrf.training.preparing.passages import as_passages
from hf_neurocrf.training.teacher.teacher_model import Teacher
from tests.tiny import HEADS, LABELS, enumerated

IOB2, BIOES = get_scheme("IOB2"), get_scheme("BIOES").complete_labels(LABELS)
PASSAGES = [["Ada", "Okafor", "flew"], ["to", "Paris"]]
GOLD = Sentence(["Ada"], ["B-PER"])


@pytest.mark.parametrize(("encoder", "head", "labels"), [("bert", "softmax", LABELS), ("window", "full-rank", BIOES)])
def test_the_likely_spans_are_all_those_that_enumeration_finds(build, encoder, head, labels):
    model, tokenizer = build(encoder, head, labels)
    core = Tagger(model, tokenizer).core
    job = Job(PASSAGES, None, None, Decoding(), None)
    for words, decoded in zip(PASSAGES, core.decode(job, Asked(likely=(1, 0.01))), strict=True):
        found = decoded.likely
        expected = Counter()
        for path, probability in enumerated(model, tokenizer, words).items():
            expected.update(dict.fromkeys(read_spans(path), probability))
        likely = {span: probability for span, probability in expected.items() if probability >= 0.01}
        assert len(likely) > 1
        assert {span[:3]: span[3] for span in found} == pytest.approx(likely, rel=1e-4)


@pytest.mark.parametrize(("encoder", "head"), [*(("window", head) for head in HEADS), ("bert", "low-rank")])
def test_the_loss_is_the_cross_entropy_from_a_softmax_teacher_in_another_scheme(
    build, tmp_path, monkeypatch, encoder, head
):
    monkeypatch.setattr("hf_neurocrf.training.teacher.teacher_model._LIKELY", 1e-12)
    teacher, (student, tokenizer) = build("window", "softmax", constrained=True), build(encoder, head, BIOES)
    for part in teacher:
        part.save_pretrained(tmp_path)
    text = "\n\n".join(map(" ".join, PASSAGES))
    taught = Teacher(tmp_path, 2).teach([text], tmp_path / "cache", {"PER", "LOC"}, IOB2)
    passages = as_passages([Example.of(GOLD, IOB2), *taught], Splitting(), None)
    encoded = encode_passages(passages, tokenizer, student.config)

    expected = -log(enumerated(student, tokenizer, GOLD.words)["S-PER",])
    for words in PASSAGES:
        own = enumerated(student, tokenizer, words)
        paths = enumerated(*teacher, words, temperature=2).items()
        expected -= sum(probability * log(own[tuple(convert_tags(path, "BIOES"))]) for path, probability in paths)
    for tokenizer.padding_side in ("right", "left") if encoder == "window" else ("right",):
        batch = DataCollatorForTokenClassification(tokenizer)(encoded)
        assert student(**batch).loss.item() == pytest.approx(expected / 6, rel=1e-3)
    with pytest.raises(NeuroCRFError, match="need labels too"):
        student(**{**batch, "labels": None})


def test_a_span_that_cuts_the_students_word_takes_in_all_of_it(build):
    student, tokenizer = build("window", labels=BIOES)
    likely = np.array([[0, 4, 0, 0.3], [0, 10, 0, 0.4], [5, 15, 1, 0.2]])  # Port, Port-Arden and Arden fell
    text = Example.of(sentence_from_text("Port-Arden fell", []), IOB2, Lesson(["LOC", "PER"], likely))
    encoded = encode_passages(as_passages([text], Splitting(), None), tokenizer, student.config)
    pairs, start, end = (torch.where(legal, 0.0, -torch.inf) for legal in student.config.constraints)
    paths, log_probs = ChainCRF(torch.tensor(encoded[0]["teacher_scores"])[None], pairs, start=start, end=end).topk(3)
    assert [[BIOES[label] for label in path] for path in paths[0]] == [["S-LOC", "O"], ["B-PER", "E-PER"], ["O", "O"]]
    assert log_probs[0].exp().tolist() == pytest.approx([0.7, 0.2, 0.1], rel=1e-3)
