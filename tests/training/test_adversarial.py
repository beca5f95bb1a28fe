import copy

import pytest
import torch
from torch.testing import assert_close
from transformers import DataCollatorForTokenClassification, Trainer, TrainingArguments

from hf_neurocrf import NeuroCRFError, Sentence, encode_sentences, train
from hf_neurocrf.training.adversarial import AdversarialTrainer
from tests.tiny import NO_DROPOUT, SENTENCES

SIZE = 0.3
STILL = {"dropout": 0, "input_dropout": 0, "word_dropout": 0, "rare_word_dropout": 0}


@pytest.fixture
def step(tmp_path):
    """The loss and the gradients of one SGD step on a copy of the model."""

    def step(model, tokenizer, sentences=SENTENCES, kind=AdversarialTrainer, options=None, **own):
        settings = {"max_steps": 1, "optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "save_strategy": "no"}
        trained = copy.deepcopy(model)
        trainer = kind(
            model=trained,
            args=TrainingArguments(tmp_path, use_cpu=True, report_to="none", **settings | (options or {})),
            train_dataset=encode_sentences(sentences, tokenizer, model.config),
            data_collator=DataCollatorForTokenClassification(tokenizer),
            **own,
        )
        loss = trainer.train().training_loss
        return loss, {name: value - trained.get_parameter(name) for name, value in model.named_parameters()}

    return step


def by_definition(model, layer, batches):
    """One sentence at a time, with no padding, and with the layer's own output differentiated."""
    total = 0
    for batch in batches:
        seen = []
        with layer.register_forward_hook(lambda _layer, _inputs, output, seen=seen: seen.append(output)):
            clean = model(**batch, num_items_in_batch=1).loss
        (gradient,) = torch.autograd.grad(clean, seen, retain_graph=True)
        move = SIZE * seen[0].detach().norm() * gradient / gradient.norm()
        with layer.register_forward_hook(lambda _layer, _inputs, output, move=move: output + move):
            moved = model(**batch, num_items_in_batch=1).loss
        total += (clean + moved) / 2
    (total / sum(len(sentence.words) for sentence in SENTENCES)).backward()
    return {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize(
    ("encoder", "head", "options"),
    [
        ("window", "full-rank", {}),
        ("window", "softmax", {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3}),
        ("bilstm", "low-rank", {}),
        ("bert", "low-rank", {}),
        ("bert", "low-rank", {"gradient_checkpointing": True}),
    ],
)
def test_a_step_follows_the_definition(build, collate, step, encoder, head, options):
    model, tokenizer = build(encoder, head, **NO_DROPOUT if encoder == "bert" else STILL)
    loss, gradients = step(model, tokenizer, options=options, adversarial=SIZE)
    stock_loss, stock_gradients = step(model, tokenizer, kind=Trainer)
    layer = model.get_input_embeddings() if encoder == "bert" else model.encoder.joined
    expected = by_definition(model, layer, [collate(model, tokenizer, [sentence]) for sentence in SENTENCES])
    assert_close(gradients, expected, atol=1e-4, rtol=1e-3)
    assert loss == pytest.approx(stock_loss, rel=1e-5)
    assert max((gradients[name] - stock_gradients[name]).abs().max() for name in expected) > 1e-2


def test_a_size_of_zero_is_the_stock_trainer(build, step):
    model, tokenizer = build("window")
    assert_close(step(model, tokenizer, adversarial=0), step(model, tokenizer, kind=Trainer), rtol=0, atol=0)


@pytest.mark.parametrize("family", ["bert", "t5", "bart", "gpt2"])
def test_frozen_embeddings_long_rows_and_unlabelled_sentences_are_taken(build, step, family):
    model, tokenizer = build(family, encoder_window=8)
    model.encoder.requires_grad_(False)
    data = [Sentence(["Ada", "left"] * 40, ["B-PER", "O"] * 40), Sentence(["Paris"], [""])]
    small, large = (step(model, tokenizer, data, adversarial=size)[1] for size in (1e-6, SIZE))
    assert all(gradient.isfinite().all() for gradient in large.values())
    assert not large["classifier.weight"].allclose(small["classifier.weight"], atol=1e-4)


@pytest.mark.parametrize("encoder", ["window", "bilstm"])
def test_it_is_the_default_and_the_card_says_so(tmp_path, encoder):
    usual, named, plain = (
        train(SENTENCES, tmp_path / str(size), encoder=encoder, adversarial=size, max_steps=2, validation_size=0)
        for size in (None, 0.05, 0)
    )
    assert usual.model.classifier.weight.equal(named.model.classifier.weight)
    assert not usual.model.classifier.weight.equal(plain.model.classifier.weight)
    assert (usual.card.settings["adversarial"], plain.card.settings.get("adversarial")) == (0.05, None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"adversarial": -1}, "0 or a positive number"),
        ({"adversarial": float("nan")}, "0 or a positive number"),
        ({"adversarial": 0.05, "encoder": "features"}, "this encoder looked none up"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, settings, message):
    with pytest.raises(NeuroCRFError, match=message):
        train(SENTENCES, tmp_path, **settings)
