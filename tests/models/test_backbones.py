"""Every family of transformer, tiny and random."""

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForTokenClassification, AutoTokenizer

from hf_neurocrf import NeuroCRFForTokenClassification, Sentence
from hf_neurocrf.encoders.batches import encode_rows
from tests.tiny import FAMILIES, LABELS, SENTENCES


@pytest.mark.parametrize("family", FAMILIES)
def test_padded_batches_equal_single_rows_and_the_bare_backbone(build, collate, backbone, family):
    model, tokenizer = build(family, "full-rank")
    batch = collate(model, tokenizer)
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
    bare = AutoModel.from_pretrained(backbone(family))
    hidden = (bare.encoder if bare.config.is_encoder_decoder else bare)(**inputs)[0]
    assert_close(model(**batch, output_hidden_states=True).hidden_states[-1], hidden)
    marginals = model.distribution(**batch).marginals()
    assert_close(marginals, model.classifier(hidden, batch["word_mask"]).marginals())
    for row, sentence in zip(marginals, SENTENCES, strict=True):
        (alone,) = model.distribution(**collate(model, tokenizer, [sentence])).marginals()
        assert_close(row[: len(alone)], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_reloads_bit_for_bit(build, collate, tmp_path, family):
    model, tokenizer = build(family, "full-rank")
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    loaded, report = AutoModelForTokenClassification.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    found = loaded(**collate(loaded, AutoTokenizer.from_pretrained(tmp_path)))
    assert_close(dict(found), dict(model(**collate(model, tokenizer))))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_row_past_the_limit_trains_every_weight_and_tags_every_word(build, collate, family):
    """The row has 2,002 words, and the backbone 48 positions."""
    model, tokenizer = build(family)
    long = Sentence(list(SENTENCES[0].words) * 286, list(SENTENCES[0].tags) * 286)
    batch = collate(model, tokenizer, [SENTENCES[1], long])
    assert batch["input_ids"].shape[1] > 5 * model.encoder_window
    output = model(**batch)
    output.loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.requires_grad)
    assert (model.distribution(**batch).argmax() >= 0).sum(1).tolist() == [1, 2002]
    alone = model(**collate(model, tokenizer, [SENTENCES[1]])).logits[0]
    assert_close(output.logits[0, : len(alone)], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("limit", [4, 5, 9, 18])
def test_each_token_comes_from_a_framed_window_with_context_on_both_sides(limit):
    def encoder(input_ids, attention_mask):
        """Each token's state: its id, its window's first and last ids, and its distance to either end."""
        assert input_ids.shape[1] <= limit
        lengths = attention_mask.sum(1, keepdim=True)
        position = torch.arange(input_ids.shape[1])
        parts = input_ids, input_ids[:, :1], input_ids.gather(1, lengths - 1), position, lengths - 1 - position
        return (torch.stack(torch.broadcast_tensors(*parts), -1),)

    ids = torch.arange(1, 61).expand(61, 60)
    mask = torch.arange(60) >= torch.arange(61)[:, None]  # left padding, and every length from 60 down to 0
    states = encode_rows(encoder, {"input_ids": ids, "attention_mask": mask}, limit)
    assert not states[~mask].any()
    for row in range(60):
        token, first, last, before, after = states[row, row:].T
        assert token.tolist() == list(range(row + 1, 61))
        assert set(first.tolist()) == {row + 1}
        assert set(last.tolist()) == {60}
        context = (limit - 2) // 8 + 1
        assert (before >= (token - row - 1).clamp(max=context)).all()
        assert (after >= (60 - token).clamp(max=context)).all()


def test_a_half_precision_backbone_keeps_a_float32_head(backbone, build, collate, tmp_path):
    model, tokenizer = build("bert", dtype=torch.bfloat16)
    assert model(**collate(model, tokenizer)).loss.isfinite()
    model.save_pretrained(tmp_path)
    loaded = NeuroCRFForTokenClassification.from_pretrained(tmp_path)
    assert loaded.config.labels == LABELS
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
