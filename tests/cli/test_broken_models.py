"""A model whose weights are not numbers is never taken for a bad record."""

import json
import shutil
from math import inf, nan

import pyarrow as pa
import pytest
from safetensors.numpy import load_file, save_file

from hf_neurocrf import ArrowTagger, NeuroCRFError, Tagger, strongest_indicators, transition_scores
from hf_neurocrf.bulk.texts import tag_each
from hf_neurocrf.runtime.bundle import checksums
from tests.tiny import ROOT

SAVED = ROOT / "tests/saved"


def changed(name, folder, weight, value):
    """Copy a saved model or bundle, with one number of one weight changed."""
    (file,) = shutil.copytree(SAVED / name, folder).glob("*.safetensors")
    arrays = {key: array.copy() for key, array in load_file(file).items()}
    arrays[weight].flat[-1] = value
    save_file(arrays, file, {"format": "pt"})
    if (settings := folder / "bundle.json").exists():
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"checksums": checksums(folder)}))
    return folder


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "texts.txt").write_text("Ada left\nParis\n")
    return tmp_path / "texts.txt"


@pytest.mark.parametrize("value", [nan, inf, -inf])
@pytest.mark.parametrize(
    ("name", "weight"), [("window-low-rank", "encoder.words.weight"), ("bundles-1/window", "embeddings.0")]
)
def test_every_command_names_the_broken_weight(run, data, texts, tmp_path, name, weight, value):
    model, output = changed(name, tmp_path / "model", weight, value), tmp_path / "out.jsonl"
    commands = [[command, model, texts, "--on-error", "skip", "--output", output] for command in ("tag", "suggest")]
    commands += [["evaluate", model, data, "--on-error", "skip"], *([] if "bundle" in name else [["inspect", model]])]
    for command in commands:
        assert f"is broken: {weight} holds NaN or infinite" in run(*command, status=1)
    assert not output.exists()
    with pytest.raises(NeuroCRFError, match="is broken"):
        ArrowTagger(model, on_error="skip")(pa.table({"text": ["Ada"]}))


@pytest.mark.slow
def test_a_worker_names_the_broken_weight(run, texts, tmp_path):
    model = changed("bundles-1/window", tmp_path / "model", "weight", nan)
    assert "is broken: weight" in run("tag", model, texts, "--on-error", "skip", "--workers", 2, status=1)


def test_a_bias_may_forbid_a_label(run, texts, tmp_path):
    model = changed("window-low-rank", tmp_path / "model", "classifier.bias", -inf)
    assert len(run("tag", model, texts).splitlines()) == 2


def test_scores_that_fail_on_only_one_text_are_still_the_models_fault(build):
    model, tokenizer = build("window")
    model.encoder.words.weight.data[tokenizer.encode_batch([["Paris"]], [{}])["input_ids"].item()] = nan
    tagger = Tagger(model, tokenizer)
    assert isinstance(tagger(""), list)
    with pytest.raises(NeuroCRFError, match="the model is broken"):
        tag_each(tagger, ["", "Paris"])


def test_a_broken_model_in_memory_is_not_inspected(build):
    model, tokenizer = build("features")
    model.encoder.indicators.weight.data[-1] = nan
    for inspect in (lambda: transition_scores(model), lambda: strongest_indicators(model, tokenizer)):
        with pytest.raises(NeuroCRFError, match=r"is broken: encoder\.indicators\.weight"):
            inspect()


def test_a_model_that_can_tag_no_text_fails_even_on_a_batch_of_one(tmp_path, monkeypatch):
    def refuse(*_):
        raise NeuroCRFError("its parts do not fit")

    monkeypatch.setattr("hf_neurocrf.runtime.window_scorer.WindowScorer.__call__", refuse)
    with pytest.raises(NeuroCRFError, match=r"its parts do not fit$"):
        ArrowTagger(SAVED / "bundles-1/window", on_error="skip")(pa.table({"text": ["Ada"]}))
