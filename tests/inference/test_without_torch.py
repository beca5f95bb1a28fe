"""A small model's folder, opened with no torch, against `Tagger`, which runs torch's own layers here."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from hf_neurocrf import NeuroCRFError, Tagger, build_model, train
from hf_neurocrf.inference.taggers import open_tagger
from hf_neurocrf.inference.without_torch import open_without_torch
from tests.tiny import HEADS, PLACES, ROOT, SENTENCES, WITH_POS

TEXTS = ["Ada Okafor flew to New Harbour. Nobody came.", "paris", "", "Zoë met <b>Bartholomew</b> in the U.S. today"]
SAVED = ROOT / "tests/saved"


def save(folder, sentences=WITH_POS, **settings):
    torch.manual_seed(0)
    model, tokenizer = build_model(sentences, **settings)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def assert_tags_as_torch_does(folder):
    ours, theirs = open_without_torch(folder), Tagger.from_pretrained(folder)
    assert ours(TEXTS) == theirs(TEXTS)
    assert (ours.core.labels, ours.splitting) == (theirs.core.labels, theirs.splitting)
    assert (ours.core.batch_tokens, ours.data_columns) == (theirs.core.batch_tokens, theirs.data_columns)
    theirs.model.encoder.register_forward_hook(lambda *_: None)  # so torch computes the scores
    by_word = [
        [word for text in each.stream(TEXTS, by_word=True, ignore_labels=[]) for word in text]
        for each in (ours, theirs)
    ]
    assert by_word[0] == [word | {"score": pytest.approx(word["score"], abs=1e-4)} for word in by_word[1]]
    assert by_word[0]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("encoder", ["window", "features"])
def test_each_head_tags_as_torch_does(tmp_path, encoder, head):
    assert_tags_as_torch_does(save(tmp_path, encoder=encoder, head=head))


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "full-rank", "label_term": False, "transition_scale": 3.0},
        {"constrained": False, "hidden_act": "hardtanh", "window": 3, "feature_scale": 2.0},
        {"head": "softmax", "constrained": True},
        {"span_layers": 3, "gazetteers": PLACES},
        {"labels": ["PAD", "O", "PER-B", "PER-I", "LOC-B", "LOC-I"]},
    ],
)
def test_other_settings_tag_as_torch_does(tmp_path, settings):
    assert_tags_as_torch_does(save(tmp_path, **settings))


def test_vectors_of_words_and_of_pieces_tag_as_torch_does(tmp_path, backbone):
    (tmp_path / "vectors.txt").write_text("ada 1 2\nparis 3 4\nzoë 5 6\n", "utf-8")
    assert_tags_as_torch_does(save(tmp_path / "model", vectors=[tmp_path / "vectors.txt", backbone("bert")]))


def test_sparse_weights_tag_as_torch_does(tmp_path):
    assert train(SENTENCES * 3, tmp_path, encoder="features").model.encoder.config.num_weights
    assert_tags_as_torch_does(tmp_path)


@pytest.mark.parametrize("name", ["format-2/features-characters", "format-2/window-lexicon", "format-3/window-nested"])
def test_saved_models_tag_as_torch_does(name):
    assert_tags_as_torch_does(SAVED / name)


@pytest.mark.parametrize("settings", [{"encoder": "bilstm"}, {"hidden_act": "tanh"}, {"lstm_size": 4}])
def test_any_other_model_is_left_to_torch(tmp_path, settings):
    assert isinstance(open_tagger(save(tmp_path, **settings)), Tagger)


def test_a_model_with_an_adapter_beside_it_is_left_to_torch(tmp_path):
    (save(tmp_path) / "adapter_config.json").write_text("{}")
    assert open_without_torch(tmp_path) is None


@pytest.mark.parametrize("encoder", ["window", "features"])
@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_file_of_another_model_is_refused(tmp_path, encoder, file):
    shutil.copy(save(tmp_path / "other", WITH_POS[:3], encoder=encoder) / file, save(tmp_path / "own", encoder=encoder))
    with pytest.raises(NeuroCRFError):
        open_tagger(tmp_path / "own")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights["encoder.hidden.bias"].fill_(torch.nan), "NaN"),
        (lambda weights: weights.update(spare=torch.ones(1)), "unexpected"),
        (lambda weights: weights.pop("classifier.end_bias"), "missing"),
    ],
)
def test_damaged_weights_are_refused(tmp_path, change, message):
    change(weights := load_file(save(tmp_path) / "model.safetensors"))
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(NeuroCRFError, match=message):
        open_tagger(tmp_path)


def test_a_later_format_is_refused(tmp_path):
    config = save(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    with pytest.raises(NeuroCRFError, match="upgrade"):
        open_tagger(tmp_path)


def test_the_commands_that_only_tag_import_no_torch(tmp_path):
    model, data = SAVED / "format-3/window-nested", ROOT / "examples/data/test.conll"
    (texts := tmp_path / "texts.txt").write_text("Ada left Paris.\n")
    commands = [["tag", model, texts], ["evaluate", model, data], ["redact", model, texts, "--threshold", "0.5"]]
    commands += [["suggest", model, texts], ["audit", data, "--model", model]]
    program = f"""
import sys
from hf_neurocrf.cli import app
for arguments in {[list(map(str, each)) for each in commands]}:
    app(arguments, standalone_mode=False)
    assert not {{"torch", "transformers"}} & sys.modules.keys(), arguments
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_a_tagger_that_opened_its_model_sees_changes_once_it_has_handed_the_model_out(tmp_path):
    tagger = Tagger.from_pretrained(save(tmp_path))
    tagger.tag([["Nobody"]])  # which makes its table
    bias = tagger.model.classifier.bias
    for tag in ("B-LOC", "B-PER"):
        bias.data.zero_()[tagger.model.config.label2id[tag]] = 100
        assert tagger.tag([["Nobody"]]) == [[tag]]
