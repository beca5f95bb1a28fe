import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from transformers import pipeline

from hf_neurocrf import (
    NeuroCRFError,
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    Tagger,
    build_model,
    export_bundle,
    sentence_from_text,
)
from hf_neurocrf.cli import main
from hf_neurocrf.runtime import graphs, load
from hf_neurocrf.text.splitting import Splitting
from tests.tiny import HEADS, PLACES, ROOT, WITH_POS, save_token_classifier, shake

TEXTS = [
    "Ada Okafor flew to New Harbour. We met Bartholomew in the U.S. today!\n\nParis \U0001f600 서울에서\u200b x",
    "",
    "a",
    " ".join(["Ada left Paris , Okafor stayed"] * 40),  # one passage, of many windows
    {"tokens": ["to", "New", "Harbour"], "pos": ["X", "N", "N"]},
    {"tokens": ["to", "New", "Harbour"], "pos_tags": ["X", "N", "N"]},
]
OPTIONS = [{}, {"threshold": 0.2, "label_bias": {"O": -1}, "breaks": "none"}, {"decoder": "legal-posterior"}]


def assert_as_the_pipeline(model, tokenizer, folder):
    export_bundle(model, tokenizer, folder)
    assert {path.suffix for path in folder.iterdir()} <= {".json", ".safetensors", ".onnx"}
    assert not any(str(ROOT).encode() in path.read_bytes() for path in folder.iterdir())
    tagger, theirs = load(folder), pipeline("ner", model=model, tokenizer=tokenizer, aggregation_strategy="simple")
    for options in OPTIONS:
        expected = theirs(TEXTS, **options)
        assert any(expected)
        close = [[each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in row] for row in expected]
        assert tagger(TEXTS, **options) == close
        assert tagger(TEXTS[0], **options) == close[0]


@pytest.mark.parametrize("head", HEADS)
def test_a_window_bundle_gives_the_pipelines_entities(tmp_path, head):
    model, tokenizer = build_model(WITH_POS * 2, head=head, gazetteers=PLACES, hidden_size=20)
    model.config.data_columns = {"extra": {"pos": "pos_tags"}}
    shake(model.classifier)
    assert_as_the_pipeline(model, tokenizer, tmp_path / "new/bundle")
    assert not list(tmp_path.rglob("*.onnx"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "head", "settings"),
    [
        ("bert+bilstm", "full-rank", {}),
        ("gpt2", "softmax", {}),
        ("features", "full-rank", {}),
        ("bilstm", "low-rank", {"encoder_window": 20}),
        ("window", "low-rank", {"hidden_act": "gelu"}),
    ],
)
def test_a_bundle_with_graphs_gives_the_pipelines_entities(build, tmp_path, encoder, head, settings):
    assert_as_the_pipeline(*build(encoder, head, **settings), tmp_path / "bundle")


@pytest.mark.slow
def test_an_upgraded_tagger_keeps_its_layers_and_its_units_and_can_be_quantised(backbone, tmp_path):
    source = save_token_classifier(backbone("modernbert"), tmp_path / "stock")
    model = NeuroCRFForTokenClassification.from_token_classifier(source)
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(source)
    assert_as_the_pipeline(model, tokenizer, tmp_path / "exact")
    export_bundle(model, tokenizer, tmp_path / "small", int8=True)
    assert b"MatMulInteger" in (tmp_path / "small/encoder.onnx").read_bytes()
    exact, small = (
        [word["score"] for word in next(load(tmp_path / name).stream(TEXTS, by_word=True, ignore_labels=[]))]
        for name in ("exact", "small")
    )
    assert 0 < np.median(np.abs(np.subtract(exact, small))) < 0.02


@pytest.mark.parametrize("context", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_int8_bundle_gives_a_text_the_same_answer_alone_and_in_any_company(build, tmp_path, context):
    model, tokenizer = build("bert")
    model.config.splitting = Splitting(context=context).to_dict()
    export_bundle(model, tokenizer, tmp_path, int8=True)
    tagger = load(tmp_path)
    assert tagger.core.splitting.context == context
    texts = [*TEXTS[:4], *(" ".join(sentence.words) for sentence in WITH_POS), "x " * 70, "to Oslo", "to Rome"]
    alone = [tagger(text) for text in texts]
    assert sum(map(len, alone)) > 20
    for size in (None, 1, 3, 100):
        assert tagger(texts, batch_size=size) == alone
    assert pickle.loads(pickle.dumps(tagger))(texts[::-1]) == alone[::-1]


def test_a_float_bundle_encodes_its_rows_together(monkeypatch):
    run, rows = graphs._run, []
    monkeypatch.setattr(
        graphs, "_run", lambda graph, inputs: rows.append(len(inputs["input_ids"])) or run(graph, inputs)
    )
    load(ROOT / "tests/saved/bundles-1/transformer")(["to Oslo", "to Rome", "to Bonn"])
    assert set(rows) == {3}


def test_a_model_over_characters_splits_text_the_same_in_its_bundle(tmp_path):
    model, tokenizer = build_model([sentence_from_text("서울에서 부산으로 간다", [(0, 2, "LOC")])] * 2)
    shake(model.classifier)
    assert_as_the_pipeline(model, tokenizer, tmp_path)


@pytest.fixture
def bundle(tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(ROOT / "tests/saved/window-low-rank"), "--output", str(tmp_path / "bundle"), "--bundle"])
    return tmp_path / "bundle"


def test_a_bundle_tags_with_neither_torch_nor_transformers(bundle):
    code = f"""
import json, sys
sys.modules.update(torch=None, transformers=None, datasets=None, onnxruntime=None, pyarrow=None)
from hf_neurocrf.cli import main
main(["tag", {str(bundle)!r}])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], input=TEXTS[3], text=True)
    assert json.loads(printed)["entities"] == load(bundle)(TEXTS[3]) != []


@pytest.mark.parametrize("name", ["window", "transformer"])
def test_a_bundle_of_format_1_tags_as_it_did_then(name):
    """Never write these folders again."""
    folder = ROOT / "tests/saved/bundles-1"
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    close = [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in expected[name]]
    assert load(folder / name)(expected["text"]) == close
    assert pickle.loads(pickle.dumps(load(folder / name)))(expected["text"]) == close


def test_a_damaged_graph_is_refused_though_it_could_run(tmp_path):
    graph = shutil.copytree(ROOT / "tests/saved/bundles-1/transformer", tmp_path / "bundle") / "encoder.onnx"
    contents = graph.read_bytes()
    graph.write_bytes(contents[:30_000] + bytes(8) + contents[30_008:])
    with pytest.raises(NeuroCRFError, match=r"encoder\.onnx is damaged"):
        load(tmp_path / "bundle")


def edit_settings(bundle, **changes):
    (bundle / "bundle.json").write_text(json.dumps(json.loads((bundle / "bundle.json").read_text()) | changes))


def change_a_weight(bundle):
    arrays = load_file(bundle / "weights.safetensors")
    save_file(arrays | {"bias": arrays["bias"] + 1}, bundle / "weights.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "holds no bundle.json"),
        (lambda bundle: (bundle / "tokenizer.json").unlink(), "tokenizer.json is damaged, missing"),
        (lambda bundle: (bundle / "bundle.json").write_text("{"), "cannot open the bundle"),
        (lambda bundle: edit_settings(bundle, format_version=3), "format version 3: upgrade"),
        (lambda bundle: edit_settings(bundle, labels=["O"]), "does not fit"),
        (lambda bundle: edit_settings(bundle, hand_features={}), "does not fit"),
        (change_a_weight, "weights.safetensors is damaged"),
    ],
)
def test_a_damaged_bundle_is_refused(bundle, damage, message):
    damage(bundle)
    with pytest.raises(NeuroCRFError, match=message):
        load(bundle)


def test_what_cannot_be_honoured_is_refused_and_leaves_nothing(build, bundle, tmp_path):
    model, tokenizer = build("window")
    for call, message in [
        (lambda: export_bundle(model, tokenizer, bundle), "already exists"),
        (lambda: export_bundle(model, tokenizer, tmp_path / "new", int8=True), "int8 is for a transformer"),
        (lambda: export_bundle(model, build()[1], tmp_path / "new"), "not the one that the model"),
        (lambda: Tagger.from_pretrained(bundle), "is a bundle"),
        (lambda: load(bundle)([None]), "expected a text"),
        (lambda: load(bundle)(b"Ada"), "expected a text"),
        (lambda: load(bundle)([], treshold=0.5), "no argument treshold"),
        (lambda: load(bundle)([], batch_size=-1), "batch_size must be"),
    ]:
        with pytest.raises(NeuroCRFError, match=message):
            call()
    model.encoder.hidden.register_forward_hook(lambda _layer, _args, output: -output)
    with pytest.raises(NeuroCRFError, match="gives other scores"):
        export_bundle(model, tokenizer, tmp_path / "new")
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]
