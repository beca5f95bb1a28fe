"""What `train` does to save time changes nothing else."""

from contextlib import nullcontext

import pytest
import torch
from torch.testing import assert_close
from transformers import DataCollatorForTokenClassification, Trainer

from hf_neurocrf import Sentence, encode_sentences, train
from hf_neurocrf.encoders.layers import dropout
from hf_neurocrf.encoders.tiles import tiled_linear
from hf_neurocrf.encoders.transformer import RUN_IN_BF16
from hf_neurocrf.tags.spans import UNKNOWN
from hf_neurocrf.training.fitting.collation import Collator
from tests.tiny import SENTENCES


@pytest.mark.parametrize("encoder", ["window", "bilstm", "bert", "roberta", "bert+bilstm"])
@pytest.mark.parametrize("extra", [Sentence([], []), Sentence(["Ada", "left"], [UNKNOWN, "O"])])
def test_the_collator_gives_the_stock_batch(build, encoder, extra):
    model, tokenizer = build(encoder)
    rows = encode_sentences([*SENTENCES, extra], tokenizer, model.config)
    assert ("allowed_tags" in rows[0]) == bool(extra.words)
    assert_close(Collator(tokenizer)(rows), dict(DataCollatorForTokenClassification(tokenizer)(rows)))


@pytest.mark.parametrize("window", [3, 5, 7])
@pytest.mark.parametrize("lengths", [[0], [1], [3, 0, 1, 9, 2]])
def test_tiles_give_each_windows_product(window, lengths):
    layer, inputs = torch.nn.Linear(window * 4, 6), torch.randn(sum(lengths) + 1, 4, requires_grad=True)
    found = tiled_linear(layer, inputs, torch.arange(9) < torch.tensor(lengths)[:, None])
    edge = [inputs[-1]] * (window // 2)
    sentences = [[*edge, *words, *edge] for words in inputs[:-1].split(lengths)]
    windows = [torch.cat(row[t : t + window]) for row in sentences for t in range(len(row) - window + 1)]
    expected = layer(torch.stack(windows) if windows else inputs[:0].repeat(1, window))
    weights, variables = torch.randn_like(expected), [inputs, *layer.parameters()]
    slopes = [torch.autograd.grad(each, variables, weights) for each in (found, expected)]
    assert_close([found, slopes[0]], [expected, slopes[1]], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("encoder", ["window", "features", "bilstm"])
def test_the_cpus_shortcuts_give_the_same_weights(monkeypatch, tmp_path, encoder):
    """Under SGD, since Adam would magnify the rounding of a gradient that is nearly 0."""
    options = {"encoder": encoder, "max_steps": 3, "optim": "sgd", "learning_rate": 0.5, "validation_size": 0}
    options |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "max_grad_norm": 1.0}
    sparse, step = [], Trainer.training_step

    def spy(trainer, *args):
        sparse.append(trainer.model.encoder.get_input_embeddings().sparse)
        return step(trainer, *args)

    monkeypatch.setattr(Trainer, "training_step", spy)
    fast = train(SENTENCES, tmp_path / "fast", **options).model
    assert all(sparse)
    assert (fast.encoder.get_input_embeddings().sparse, fast.encoder.takes_shortcuts) == (False, False)
    monkeypatch.setattr("hf_neurocrf.training.fitting.trainer.cpu_shortcuts", nullcontext)
    assert_close(fast.state_dict(), train(SENTENCES, tmp_path / "plain", **options).model.state_dict())
    assert not sparse[-1]


def test_a_transformer_drops_by_our_masks_only_while_it_trains(monkeypatch, backbone, tmp_path):
    calls = []

    def spy(values, rate, training):
        calls.append((rate, training))
        return dropout(values, rate, training)

    monkeypatch.setattr("hf_neurocrf.training.fitting.cpu_steps.dropout", spy)
    result = train(SENTENCES, tmp_path, encoder=backbone(), max_steps=1, validation_size=0)
    assert calls == [(0.1, True)] * 3  # after the embeddings, the attention and the feed-forward layer
    assert not [layer for layer in result.model.encoder.modules() if "forward" in vars(layer)]


@pytest.fixture
def products(monkeypatch):
    """The types of the layers' outputs in training, on a CPU with bfloat16, where a tiny backbone counts as wide."""
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr("hf_neurocrf.encoders.transformer._NARROW_WIDTH", 0)
    monkeypatch.delenv("ACCELERATE_MIXED_PRECISION", raising=False)
    seen = set()

    def note(layer, _inputs, output):
        if isinstance(output, torch.Tensor) and layer.training:
            seen.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        yield seen


@pytest.mark.parametrize("family", RUN_IN_BF16)
def test_a_cpu_with_bf16_trains_in_it_and_the_model_is_float32_again(products, backbone, collate, tmp_path, family):
    result = train(SENTENCES, tmp_path, encoder=backbone(family), max_steps=2, validation_size=0, use_cpu=True)
    assert torch.bfloat16 in products
    assert result.card.settings["bf16"]
    saved, batch = type(result.model).from_pretrained(tmp_path), collate(result.model, result.tokenizer)
    assert_close(result.model.eval()(**batch).loss, saved(**batch).loss, rtol=0, atol=0)


@pytest.mark.parametrize("cause", ["the user", "a launcher", "the CPU", "its width", "its family", "a small encoder"])
def test_what_keeps_a_run_in_float32(products, monkeypatch, backbone, tmp_path, cause):
    encoder = {"its family": backbone("gpt2"), "a small encoder": "window"}.get(cause, backbone())
    if cause == "a launcher":
        monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")
    elif cause == "the CPU":
        monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": False})
    elif cause == "its width":
        monkeypatch.setattr("hf_neurocrf.encoders.transformer._NARROW_WIDTH", 16)
    options = {"bf16": False} if cause == "the user" else {}
    result = train(SENTENCES, tmp_path, encoder=encoder, max_steps=1, validation_size=0, use_cpu=True, **options)
    assert products == {torch.float32}
    assert "bf16" not in result.card.settings


@pytest.mark.parametrize("rate", [0.01, 0.25, 0.9])
def test_dropout_drops_its_share_of_each_column_and_keeps_the_mean(rate):
    dropped = dropout(torch.ones(40_001, 4), rate, training=True)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.007)


@pytest.mark.parametrize(
    ("options", "epochs"),
    [({}, [2, 5]), ({"save_strategy": "epoch"}, [1, 2, 3, 4, 5]), ({"patience": 9}, [1, 2, 3, 4, 5])],
)
def test_short_epochs_share_a_checkpoint_unless_the_user_says_when(monkeypatch, tmp_path, options, epochs):
    monkeypatch.setattr("hf_neurocrf.training.fitting.arguments._STEPS_BETWEEN_PAUSES", 3)  # an epoch here is one step
    saved = []
    monkeypatch.setattr(
        "hf_neurocrf.training.fitting.progress.Progress.on_save", lambda *given, **_: saved.append(given[2].epoch)
    )
    train(SENTENCES, tmp_path, validation=SENTENCES, num_train_epochs=5, **options)
    assert saved == epochs
