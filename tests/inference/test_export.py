import json
import subprocess
import sys

import onnx
import onnxruntime
import pytest
from transformers import pipeline

from hf_neurocrf import Tagger, build_model, export_onnx, sentence_from_text
from hf_neurocrf.cli import main
from tests.tiny import LABELS, PLACES, ROOT, SENTENCES, WITH_POS, shake

WORDS = [word for sentence in SENTENCES for word in sentence.words if len(word) < 4] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "head"),
    [
        ("bert", "low-rank"),
        ("t5", "softmax"),
        ("features", "low-rank"),
        ("bert+bilstm", "full-rank"),
        ("window", "low-rank"),
    ],
)
def test_the_graph_gives_the_eager_tags_at_any_batch_and_length(build, tmp_path, encoder, head):
    model, tokenizer = build(encoder, head)
    export_onnx(model, tokenizer, tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx")
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == LABELS
    for sentences in ([["a"]], [["a"], ["."], ["to"]], [WORDS[:20], WORDS[3:8], [], WORDS[5:6]]):
        batch = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
        (tags,) = session.run(None, {given.name: batch[given.name].numpy() for given in session.get_inputs()})
        assert tags.tolist() == model.distribution(**batch).argmax().tolist()


@pytest.mark.slow
def test_the_graph_of_a_model_over_characters_tags_a_raw_text_as_the_pipeline_does(tmp_path):
    text = "서울에서 부산으로 간다"
    model, tokenizer = build_model([sentence_from_text(text, [(0, 2, "LOC")])] * 2)
    shake(model.classifier)
    export_onnx(model, tokenizer, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["splitting"])["unit"] == "characters"
    batch = tokenizer([text], return_tensors="np")
    ((tags,),) = session.run(None, {given.name: batch[given.name] for given in session.get_inputs()})
    found = pipeline("ner", model=model, tokenizer=tokenizer, ignore_labels=[])(text)
    assert [model.config.labels[tag] for tag in tags] == [word["entity"] for word in found]
    tokenizer.save_pretrained(tmp_path)
    example = [sys.executable, ROOT / "examples/onnx_inference.py", tmp_path / "model.onnx", tmp_path, "서"]
    assert "reads characters, not words" in subprocess.run(example, capture_output=True, text=True).stderr


@pytest.mark.parametrize("encoder", ["roberta", "bilstm"])
def test_the_example_runs_the_commands_graph_without_our_package(backbone, tmp_path, encoder):
    name = encoder if encoder == "bilstm" else backbone(encoder)
    vectors = {"vectors": [backbone(), backbone("roberta")]} if encoder == "bilstm" else {}
    model, tokenizer = build_model(WITH_POS * 2, encoder=name, head="full-rank", gazetteers=PLACES, **vectors)
    shake(model.classifier)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path), "--output", str(tmp_path / "model.onnx")])
    words = ["We", "met", "Bartholomew-Okafor", "in", "New", "Harbour", "U.S.", "eBay"]
    block = "import runpy, sys; sys.modules.update(hf_neurocrf=None, torch=None, transformers=None)"
    code = f"{block}; runpy.run_path({str(ROOT / 'examples/onnx_inference.py')!r})"
    lines = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.onnx", tmp_path, *words], text=True)
    assert [line.split()[1] for line in lines.splitlines()] == Tagger(model, tokenizer).tag([words])[0]


@pytest.mark.slow
def test_a_second_export_of_an_lstm_in_one_process_takes_any_length_too(build, tmp_path):
    model, tokenizer = build("bilstm")
    batch = tokenizer([WORDS], is_split_into_words=True, return_tensors="pt")
    for name in ("first.onnx", "second.onnx"):
        export_onnx(model, tokenizer, tmp_path / name)
        session = onnxruntime.InferenceSession(tmp_path / name)
        (tags,) = session.run(None, {given.name: batch[given.name].numpy() for given in session.get_inputs()})
        assert tags.tolist() == model.distribution(**batch).argmax().tolist()
