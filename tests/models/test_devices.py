"""Replicas, offloading, other devices and half precision, as far as a CPU can show them."""

from functools import partial

import pytest
import torch
from torch.nn.parallel import replicate
from torch.testing import assert_close
from transformers import AutoModelForTokenClassification, pipeline

from hf_neurocrf import NeuroCRFError, Tagger
from tests.tiny import ENCODERS, HEADS, SENTENCES, SMALL_ENCODERS, approx_entities, start_lazy_device

PAIRS = [*((encoder, "low-rank") for encoder in ENCODERS), ("bert", "softmax"), ("bert", "full-rank")]


@pytest.mark.parametrize(("encoder", "head"), PAIRS)
def test_the_replicas_of_data_parallel_give_the_whole_batchs_loss_and_gradients(
    build, collate, monkeypatch, encoder, head
):
    """They are torch's own replicas, which have no `parameters()`. Only the copying between GPUs is stood in for."""
    model, tokenizer = build(encoder, head)
    batch = collate(model, tokenizer, SENTENCES[:4])
    expected = model(**batch).loss
    copies = lambda tensors, devices, detach=False: [[t.view_as(t) for t in tensors] for _ in devices]  # noqa: E731
    monkeypatch.setitem(replicate.__globals__, "_broadcast_coalesced_reshape", copies)
    count = (batch["labels"] != -100).sum().view(1, 1)  # as the Trainer scatters it
    halves = [{name: tensor[rows] for name, tensor in batch.items()} for rows in (slice(2), slice(2, 4))]
    replicas = replicate(model, [0, 1])
    assert not list(replicas[0].parameters())
    losses = [each(**half, num_items_in_batch=count).loss for each, half in zip(replicas, halves, strict=True)]
    assert_close(sum(losses), expected)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    assert_close(*(torch.autograd.grad(loss, weights, materialize_grads=True) for loss in (sum(losses), expected)))


@pytest.mark.parametrize(("encoder", "head"), PAIRS)
def test_a_saved_model_runs_offloaded_or_is_refused(build, tmp_path, encoder, head):
    model, tokenizer = build(encoder, head)
    model.save_pretrained(tmp_path)
    places = dict.fromkeys([name for name, _ in model.named_children()], "disk") | {"dropout": "cpu"}
    load = partial(
        AutoModelForTokenClassification.from_pretrained, tmp_path, device_map=places, offload_folder=tmp_path
    )
    if encoder in SMALL_ENCODERS:
        with pytest.raises(NeuroCRFError, match="a small encoder cannot be offloaded"):
            load()
        return
    offloaded = load()
    assert all(weight.is_meta for weight in offloaded.parameters())
    words = [sentence.words for sentence in SENTENCES]
    assert Tagger(offloaded, tokenizer).tag(words) == Tagger(model, tokenizer).tag(words)


@pytest.mark.parametrize("head", ["softmax", "low-rank"])
def test_the_head_may_be_on_another_device_than_the_encoder_and_the_labels(build, collate, head):
    start_lazy_device()
    model, tokenizer = build("bert", head)
    batch = {**collate(model, tokenizer), "sentence_weights": torch.arange(5.0), "num_items_in_batch": torch.tensor(9)}
    expected = model(**batch)
    model.classifier.to("lazy")
    found = model(**batch)
    assert found.loss.device.type == "lazy"
    assert_close([found.loss.cpu(), found.logits.cpu()], [expected.loss, expected.logits])


@pytest.mark.parametrize("head", HEADS)
def test_a_score_that_overflows_is_not_blamed_on_the_labels(build, collate, head):
    """The Trainer's scaler skips a step whose gradients are not finite."""
    model, tokenizer = build("bert", head)
    model.classifier.get_parameter("start_bias" if head == "full-rank" else "bias").data[1] = -torch.inf
    loss = model.train()(**collate(model, tokenizer)).loss
    loss.backward()
    assert not loss.isfinite()
    assert not all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_long_row_costs_only_its_own_share_in_tagging_and_in_training(build, collate, family):
    model, tokenizer = build(family)
    shapes = []
    model.encoder.register_forward_hook(lambda _module, _args, output: shapes.append(output[0].shape[:2].numel()))
    for long in (["x" * 40], ["x" * 90]):  # within the encoder's limit, and past it
        words = [["to", "Paris"]] * 99 + [["to", *long]]
        batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        shapes.clear()
        together = model.distribution(**batch).marginals()[batch["word_mask"].bool()]
        Tagger(model, tokenizer).tag(words)
        assert sum(shapes) < 2 * 1.2 * batch["attention_mask"].sum() < batch["attention_mask"].numel() / 2
        for row in (0, 99):
            alone = model.distribution(**tokenizer.encode_batch([words[row]], []))
            assert_close(together[2 * row : 2 * row + 2], alone.marginals()[alone.mask], atol=1e-4, rtol=0)


def test_running_out_of_memory_names_the_longest_input(build):
    model, tokenizer = build("window")
    model.encoder.register_forward_hook(lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(NeuroCRFError, match=r"out of memory.*'Ada left Paris', has 3 words") as raised:
        Tagger(model, tokenizer).tag([["to"], ["Ada", "left", "Paris"]])
    assert isinstance(raised.value, torch.OutOfMemoryError)


@pytest.mark.parametrize(("encoder", "head"), [("window", "low-rank"), ("bert", "full-rank")])
def test_tagging_gives_the_same_on_another_device(build, monkeypatch, encoder, head):
    start_lazy_device()
    for name in ("__enter__", "__exit__"):  # the lazy device has no inference mode
        monkeypatch.setattr(torch.inference_mode, name, lambda *_: None)
    model, tokenizer = build(encoder, head)
    words = [sentence.words for sentence in SENTENCES]

    def answers(model):
        tagger = Tagger(model, tokenizer)
        return (
            tagger.tag(words),
            [score for row in tagger.scored_words(words) for _, score, _ in row],
            tagger([" ".join(words[0])])[0],
        )

    tags, marginals, entities = answers(model)
    assert answers(model.to("lazy")) == (tags, pytest.approx(marginals, abs=1e-5), approx_entities(entities))


def test_the_pipeline_does_not_move_a_small_encoder_to_a_gpu_unasked(build, monkeypatch):
    monkeypatch.setattr("transformers.pipelines.base.is_torch_cuda_available", lambda: True)
    model, tokenizer = build("window")
    tagger = pipeline("token-classification", model, tokenizer=tokenizer)
    assert tagger.device == model.device == torch.device("cpu")
