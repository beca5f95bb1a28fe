"""Exporting a model as training or loading on an accelerator leaves it, as far as a CPU can show that."""

import copy
from contextlib import nullcontext
from pathlib import Path

import onnxruntime
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from peft import LoraConfig, inject_adapter_in_model
from torch.testing import assert_close

from hf_neurocrf import NeuroCRFError, NeuroCRFForTokenClassification, Tagger, export_bundle, export_onnx
from hf_neurocrf.runtime import load
from tests.hub_kernels import bound_kernels, stand_in_kernels
from tests.tiny import SENTENCES, approx_entities, start_lazy_device

WORDS = [sentence.words for sentence in SENTENCES]
TEXTS = [" ".join(words) for words in WORDS]


def state_of(model):
    """What an export must leave alone."""
    tensors = [(id(each), each.device, each.dtype) for each in (*model.parameters(), *model.buffers())]
    modules = [(module.training, dict(vars(module)).keys(), vars(module).get("forward")) for module in model.modules()]
    return tensors, modules, model.use_kernels, model.config.text_config._attn_implementation


def assert_bundled_as(plain, model, tokenizer, folder, around=None):
    before, expected = state_of(model), Tagger(plain, tokenizer)(TEXTS)
    with around or nullcontext():
        export_bundle(model, tokenizer, folder / "bundle")
    assert state_of(model) == before
    assert any(expected)
    assert load(folder / "bundle")(TEXTS) == list(map(approx_entities, expected))


def assert_exported_as(plain, model, tokenizer, folder, around=None):
    before = state_of(model)
    with around or nullcontext():
        export_onnx(model, tokenizer, folder / "model.onnx")
    assert state_of(model) == before
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    batch = tokenizer(WORDS, is_split_into_words=True, padding=True, return_tensors="pt")
    (tags,) = session.run(None, {given.name: batch[given.name].numpy() for given in session.get_inputs()})
    assert_close(torch.from_numpy(tags), plain.eval().distribution(**batch).argmax())


@pytest.fixture(params=[assert_bundled_as, assert_exported_as])
def check(request):
    return request.param


@pytest.mark.parametrize("encoder", ["window", pytest.param("bert+bilstm", marks=pytest.mark.slow)])
def test_a_model_in_training_on_another_device_and_in_half_precision_stays_so(build, tmp_path, check, encoder):
    start_lazy_device()
    model, tokenizer = build(encoder)
    model.classifier.bias.data[0] = -3  # so that there are entities
    plain = copy.deepcopy(model.bfloat16()).float()
    check(plain, model.train().to("lazy"), tokenizer, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("around", [lambda: torch.autocast("cpu"), lambda: torch.device("meta")])
def test_the_callers_autocast_and_default_device_stay_out_of_an_export(build, tmp_path, check, around):
    model, tokenizer = build()
    check(model, model, tokenizer, tmp_path, around())


@pytest.mark.slow
def test_hub_kernels_stay_on_the_model_and_out_of_its_export(build, tmp_path, check):
    plain, tokenizer = build("llama")
    if not hasattr(plain, "reset_kernels"):
        pytest.skip("this Transformers cannot unbind kernels")
    plain.save_pretrained(tmp_path / "saved")
    with stand_in_kernels():
        model = NeuroCRFForTokenClassification.from_pretrained(tmp_path / "saved").train()
        bound = bound_kernels(model)
        assert bound
        check(plain, model, tokenizer, tmp_path)
        assert bound_kernels(model) == bound


@pytest.mark.slow
def test_mixed_precision_checkpointing_and_an_adapter_do_not_hinder_an_export(build, collate, tmp_path, check):
    model, tokenizer = build()
    inject_adapter_in_model(LoraConfig(target_modules=["value"], init_lora_weights=False), model.encoder)
    plain = copy.deepcopy(model)
    model.gradient_checkpointing_enable()
    model.enable_input_require_grads()
    AcceleratorState._reset_state(reset_partial_state=True)
    try:
        Accelerator(cpu=True, mixed_precision="bf16").prepare(model, model.encoder)
        model.train()(**collate(model, tokenizer)).loss.backward()
        check(plain, model, tokenizer, tmp_path)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.slow
def test_an_offloaded_model_is_exported_whole(build, tmp_path, check):
    plain, tokenizer = build()
    plain.save_pretrained(tmp_path / "saved")
    places = dict.fromkeys([name for name, _ in plain.named_children()], "disk") | {"dropout": "cpu"}
    model = NeuroCRFForTokenClassification.from_pretrained(
        tmp_path / "saved", device_map=places, offload_folder=tmp_path / "offload"
    )
    assert all(weight.is_meta for weight in model.parameters())
    check(plain, model, tokenizer, tmp_path)


@pytest.mark.parametrize("export", [export_bundle, export_onnx])
def test_a_quantised_model_is_refused(build, tmp_path, export):
    model, tokenizer = build()
    layer = model.encoder.encoder.layer[0].output.dense
    layer.weight = pytest.importorskip("bitsandbytes").nn.Params4bit(layer.weight.data)
    with pytest.raises(NeuroCRFError, match="quantised or sharded"):
        export(model, tokenizer, tmp_path / "exported")


def test_an_earlier_graph_is_replaced_only_by_a_whole_one(build, monkeypatch, tmp_path):
    def fill_the_disk(path, contents):
        path.write_text("half")
        raise OSError("no space left")

    (model, tokenizer), path = build("window"), tmp_path / "model.onnx"
    path.write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        with pytest.raises(OSError, match="no space left"):
            export_onnx(model, tokenizer, path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"model.onnx": "earlier"}
    assert_exported_as(model, model, tokenizer, tmp_path)
