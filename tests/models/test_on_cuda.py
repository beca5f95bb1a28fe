"""Models on a CUDA GPU, against the same models on the CPU."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from transformers import pipeline

from hf_neurocrf import Tagger, export_bundle, train
from hf_neurocrf.runtime import load
from tests import invented
from tests.tiny import ENCODERS, HEADS, SENTENCES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

DEVICE = "cuda"
PAIRS = [*((encoder, "low-rank") for encoder in ENCODERS), ("bert", "softmax"), ("bert", "full-rank")]
TEXTS = [" ".join(sentence.words) for sentence in SENTENCES] + ["", "Ada went to Paris " * 40]


@pytest.fixture(autouse=True)
def _whole_float32():
    with torch.backends.cudnn.flags(enabled=False):  # whose LSTM rounds to TF32, and has no gradient in eval mode
        yield


def supervised(batch, kind, count):
    """The batch with one more kind of thing known about its labels."""
    labels, shape = batch["labels"], (*batch["labels"].shape, count)
    is_gold = labels[..., None] == torch.arange(count)
    return (
        dict(batch)
        | {
            "labels": {},
            "unknown tags": {"labels": labels.masked_fill(torch.rand(labels.shape) < 0.5, -100)},
            "allowed_tags": {
                "allowed_tags": is_gold | (torch.rand(shape) < 0.5),
                "labels": torch.full_like(labels, -100),
            },
            "tag_weights": {"tag_weights": torch.rand(shape).masked_fill(is_gold, 1)},
            "ruled_out": {"ruled_out": is_gold[:, :, None], "labels": torch.full_like(labels, -100)},
            "teacher_scores": {"teacher_scores": torch.randn(shape)},
        }[kind]
    )


def assert_same_loss_logits_and_gradients(model, batch):
    def answers(model):
        output = model(**{name: tensor.to(model.device) for name, tensor in batch.items()})
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        return output.loss, output.logits, torch.autograd.grad(output.loss, weights, materialize_grads=True)

    assert_close(answers(deepcopy(model).to(DEVICE)), answers(model), check_device=False, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoder_gives_the_cpus_results(build, collate, encoder):
    model, tokenizer = build(encoder)
    assert_same_loss_logits_and_gradients(model, collate(model, tokenizer))


@pytest.mark.parametrize(
    "kind", ["labels", "unknown tags", "allowed_tags", "tag_weights", "ruled_out", "teacher_scores"]
)
@pytest.mark.parametrize("head", HEADS)
def test_every_loss_gives_the_cpus_results(build, collate, head, kind):
    model, tokenizer = build("bert", head)
    assert_same_loss_logits_and_gradients(model, supervised(collate(model, tokenizer), kind, model.config.num_labels))


def assert_same_entities(found, expected):
    assert any(expected)
    assert found == [[each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in row] for row in expected]


@pytest.mark.parametrize(("encoder", "head"), PAIRS)
def test_tagging_gives_the_cpus_entities(build, encoder, head):
    model, tokenizer = build(encoder, head)
    expected = Tagger(model, tokenizer)(TEXTS, ignore_labels=[])
    assert_same_entities(Tagger(model.to(DEVICE), tokenizer)(TEXTS, ignore_labels=[]), expected)


@pytest.mark.parametrize(
    ("encoder", "asked", "device"), [("window", None, "cpu"), ("window", DEVICE, DEVICE), ("bert", None, DEVICE)]
)
def test_the_pipeline_leaves_a_small_encoder_on_the_cpu_unless_asked(build, encoder, asked, device):
    model, tokenizer = build(encoder)
    assert pipeline("token-classification", model, tokenizer=tokenizer, device=asked).model.device.type == device


@pytest.mark.slow
@pytest.mark.parametrize(("head", "precision"), [("low-rank", "fp16"), ("full-rank", "bf16")])
def test_a_transformer_trains_in_half_precision_and_exports_from_the_gpu(backbone, tmp_path, head, precision):
    settings = {"head": head, precision: True, "learning_rate": 1e-2, "max_steps": 200}
    run = train(invented.texts(200), tmp_path / "model", encoder=backbone(), **settings)
    tagger, test = Tagger(run.model, run.tokenizer), invented.texts(30, seed=1)
    assert tagger.evaluate(test)[0].f1 > 0.9
    export_bundle(run.model, run.tokenizer, tmp_path / "bundle")
    assert run.model.device.type == DEVICE
    texts = [each.source.text for each in test]
    assert_same_entities(load(tmp_path / "bundle")(texts), tagger(texts))
