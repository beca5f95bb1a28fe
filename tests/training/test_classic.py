"""The features encoder under L-BFGS, with its sparse weights."""

import numpy as np
import pytest
import torch

from hf_neurocrf import NeuroCRFError, Sentence, Tagger, export_bundle, export_onnx, read_corpus, train
from hf_neurocrf.runtime import load
from hf_neurocrf.runtime.chains import Chains

TRAINING, TEST = (read_corpus(f"examples/data/{part}.conll") for part in ("train", "test"))
WORDS = [each.words for each in TEST]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(TRAINING, folder := tmp_path_factory.mktemp("classic"), encoder="features", test=TEST), folder


def marginals_by_torch(model, tokenizer):
    batch = tokenizer(WORDS, is_split_into_words=True, padding=True, return_tensors="pt")
    return model.distribution(**batch).marginals().detach().numpy()


def test_the_saved_model_its_arrays_and_its_bundle_give_what_torch_does(run, tmp_path):
    result, folder = run
    config = result.model.encoder.config
    assert result.scores.f1 > 0.9
    assert (result.card.settings["optim"], "learning_rate" in result.card.settings) == ("L-BFGS", False)
    assert config.num_indicators <= config.num_weights < config.num_indicators * config.hidden_size / 3
    expected, saved = marginals_by_torch(result.model, result.tokenizer), Tagger.from_pretrained(folder)
    np.testing.assert_allclose(marginals_by_torch(saved.model, saved.tokenizer), expected, atol=1e-6)
    export_bundle(saved.model, saved.tokenizer, tmp_path / "bundle")
    assert not list((tmp_path / "bundle").glob("*.onnx"))
    for core in (saved.core, load(tmp_path / "bundle").core):
        (scores,) = core.score(core.ids.encode(WORDS, []), None)
        np.testing.assert_allclose(Chains(scores).marginals(), expected, atol=1e-5)


def test_tagging_follows_a_change_to_the_weights(run):
    tagger = Tagger.from_pretrained(run[1])
    before = tagger.tag(WORDS)
    tagger.model.encoder.indicators.values.data.neg_()
    assert tagger.tag(WORDS) != before
    tagger.model.classifier.weight.data.neg_()
    assert tagger.tag(WORDS) == before


@pytest.mark.slow
def test_the_sparse_table_exports_to_onnx(run, tmp_path):
    from onnxruntime import InferenceSession

    model, tokenizer = run[0].model, run[0].tokenizer
    export_onnx(model, tokenizer, tmp_path / "model.onnx")
    session = InferenceSession(tmp_path / "model.onnx")
    batch = tokenizer(WORDS, is_split_into_words=True, padding=True, return_tensors="pt")
    paths = session.run(None, {each.name: batch[each.name].numpy() for each in session.get_inputs()})[0]
    assert torch.equal(torch.from_numpy(paths), model.distribution(**batch).argmax())


def test_it_is_trained_further_with_a_new_type_and_keeps_the_old_ones(run, tmp_path):
    days = [Sentence(["We", "met", "on", day], ["O", "O", "O", "B-DAY"]) for day in ("Monday", "Friday")] * 10
    further = train(days, tmp_path, encoder=run[1], validation_size=0, test=TEST)
    encoder = further.model.encoder
    assert "S-DAY" in further.model.config.labels
    assert encoder.config.num_weights is None  # so any weight could be learnt
    assert encoder.indicators.weight[:, run[0].model.config.num_labels :].any()
    assert further.scores.f1 > 0.9


@pytest.mark.parametrize("given", [{"max_steps": 2}, {"head": "full-rank", "max_steps": 2}])
def test_what_only_the_trainer_honours_brings_the_trainer_and_the_penalties_are_then_refused(tmp_path, given):
    assert "learning_rate" in train(TRAINING[:20], tmp_path / "a", encoder="features", **given).card.settings
    with pytest.raises(NeuroCRFError, match=r"c1 is for L-BFGS.*needs the Trainer.*leave out c1"):
        train(TRAINING[:20], tmp_path / "b", encoder="features", model_settings={"c1": 1}, **given)


def test_a_run_without_checkpoints_is_still_fitted_by_lbfgs_and_has_a_validation_score(tmp_path):
    result = train(TRAINING, tmp_path, validation=TEST, encoder="features", save_strategy="no")
    assert result.card.settings["optim"] == "L-BFGS"
    assert result.kept["f1"] == result.scores.f1 > 0.5


def test_a_larger_penalty_keeps_fewer_weights_or_none(run, tmp_path):
    counts = [
        train(
            TRAINING, tmp_path / str(c1), encoder="features", model_settings={"c1": c1}
        ).model.encoder.config.num_weights
        for c1 in (1, 10**6)
    ]
    assert run[0].model.encoder.config.num_weights > counts[0] > counts[1] == 0
    assert len(Tagger.from_pretrained(tmp_path / "1000000").tag(WORDS)) == len(WORDS)


def test_many_types_are_learnt_in_iob2(tmp_path):
    sentences = [Sentence([f"w{kind}", "and"], [f"B-{kind}", "O"]) for kind in "ABCDEFGHIJKLMNPQ"] * 3
    sentences += [Sentence([*each.words, "so"], [*each.tags, "O"]) for each in sentences]
    result = train(sentences, tmp_path, encoder="features", validation_size=0)
    assert (result.model.config.scheme, result.scores.f1) == ("IOB2", 1)
