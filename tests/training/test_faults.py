"""A run that is killed, fills the disk, or diverges."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.testing import assert_close

from hf_neurocrf import NeuroCRFError, Sentence, Tagger, sentence_from_text, train
from hf_neurocrf.runtime.core import Core
from hf_neurocrf.training.fitting import checkpoints
from hf_neurocrf.training.fitting.progress import Progress
from tests.tiny import SAVED_FILES, SENTENCES

WINDOW = {"num_train_epochs": 4, "per_device_train_batch_size": 4, "model_settings": {"hidden_size": 8}}


class Killed(BaseException):
    pass


def weights(folder):
    return load_file(folder / "model.safetensors")


def kill_at(monkeypatch, moment, targets):
    """Stop dead at the given call of any of the functions, and at every later one, so that nothing is cleaned up."""
    calls = count()

    def deadly(function):
        def call(*args, **kwargs):
            if next(calls) >= moment:
                raise Killed
            return function(*args, **kwargs)

        return call

    for owner, name in targets:
        monkeypatch.setattr(owner, name, deadly(getattr(owner, name)))


@pytest.mark.slow
@pytest.mark.parametrize("stops_early", [False, True])
def test_a_run_killed_at_any_moment_resumes_to_the_same_model(monkeypatch, tmp_path, stops_early):
    """At steps, and between the writes, renames and deletions of the checkpoints and of the final save."""
    options = WINDOW | {"num_train_epochs": 3, "validation": SENTENCES, "metric_for_best_model": "loss"}
    if stops_early:
        wrong = [Sentence(["Ada", "Paris"], ["O", "B-PER"])]
        options |= {"num_train_epochs": 6, "patience": 1, "validation": wrong, "learning_rate": 0.05}
    train(SENTENCES, tmp_path / "whole", **options)
    targets = [(Progress, "on_step_end"), (torch, "save"), (os, "unlink"), (os, "rename"), (os, "replace")]
    for moment in count(0, 7):
        folder = tmp_path / str(moment)
        with monkeypatch.context() as patch:
            kill_at(patch, moment, targets)
            try:
                train(SENTENCES, folder, **options)
                break
            except Killed:
                pass
        train(SENTENCES, folder, **options)
        assert_close(weights(folder), weights(tmp_path / "whole"), rtol=0, atol=0, msg=f"killed at {moment}")
        assert {path.name for path in folder.iterdir()} == SAVED_FILES
    assert moment > 30


@pytest.mark.parametrize("encoder", ["window", "bert"])
@pytest.mark.parametrize("saving", [{}, {"eval_strategy": "steps", "eval_steps": 4}], ids=["by epoch", "mid-epoch"])
def test_resuming_repeats_no_step_and_only_the_same_run(monkeypatch, tmp_path, caplog, backbone, encoder, saving):
    options = WINDOW | saving | {"validation": SENTENCES, "metric_for_best_model": "loss"}
    options |= {"encoder": backbone(), "model_settings": {}} if encoder == "bert" else {}
    train(SENTENCES * 4, tmp_path / "whole", **options)
    with monkeypatch.context() as patch:
        kill_at(patch, 13, [(Progress, "on_step_end")])
        with pytest.raises(Killed):
            train(SENTENCES * 4, tmp_path / "run", **options)
    for sentences, change in [(SENTENCES * 4, {"seed": 1}), (SENTENCES[::-1] * 4, {})]:
        with pytest.raises(NeuroCRFError, match="other data or settings"):
            train(sentences, tmp_path / "run", **options | change)
    with pytest.raises(NeuroCRFError, match="other data or settings"):
        train(SENTENCES, tmp_path / "run", **options, resume_from_checkpoint=False)
    with caplog.at_level("INFO", "hf_neurocrf"):
        train(SENTENCES * 4, tmp_path / "run", **options)
    assert f"resuming from {tmp_path / 'run/checkpoints'}/checkpoint-{12 if saving else 10}" in caplog.text
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), rtol=0, atol=0)


def test_only_the_run_that_was_saving_may_replace_the_model(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        kill_at(patch, 0, [(checkpoints, "release")])
        with pytest.raises(Killed):
            train(SENTENCES, tmp_path, **WINDOW)
    with pytest.raises(NeuroCRFError, match="already holds a model"):
        train(SENTENCES, tmp_path, seed=1, **WINDOW)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_full_disk_during_a_checkpoint_says_so(monkeypatch, tmp_path):
    save = torch.save
    monkeypatch.setattr(torch, "save", lambda state, _path: save(state, "/dev/full"))
    with pytest.raises(OSError, match=r"could not write a checkpoint.*disk is full"):
        train(SENTENCES, tmp_path, **WINDOW)


@pytest.mark.parametrize("head", ["softmax", "low-rank"])
def test_a_loss_that_is_no_number_stops_the_run(tmp_path, head):
    with pytest.raises(NeuroCRFError, match=r"loss became nan after \d+ steps: lower learning_rate"):
        train(SENTENCES * 4, tmp_path, head=head, learning_rate=1e30, **WINDOW)
    assert not (tmp_path / "config.json").exists()
    train(SENTENCES * 4, tmp_path, head=head, **WINDOW)


def test_validation_data_with_no_spans_still_gives_a_trained_model(tmp_path, caplog):
    caplog.set_level("INFO", "hf_neurocrf")
    spanless = [Sentence(["Nobody", "left"], ["O", "O"])]
    result = train(SENTENCES * 4, tmp_path, validation=spanless, test=SENTENCES, num_train_epochs=30)
    assert result.kept["epoch"] == 30
    assert result.scores.f1 == 1
    assert "the last epoch will be kept" in caplog.text


def test_a_score_that_stays_at_0_leaves_the_choice_to_the_loss(tmp_path, caplog):
    out_of_reach = [*[Sentence(["Nobody", "came", "."], ["O"] * 3)] * 30, Sentence(["came"], ["B-DATE"])]
    settings = {"encoder": "features", "num_train_epochs": 5, "metric_for_best_model": "f1"}
    result = train(SENTENCES * 4, tmp_path, validation=out_of_reach, **settings)
    assert result.kept["epoch"] == 5
    assert "chosen by the validation loss" in caplog.text


def test_of_epochs_with_the_same_score_the_one_with_the_lowest_loss_is_kept(tmp_path):
    result = train(SENTENCES * 8, tmp_path, validation=SENTENCES, encoder="features", num_train_epochs=20, patience=2)
    assert result.kept == {"epoch": 20, "f1": 1, "accuracy": 1}


def killed_run(monkeypatch, folder, **options):
    with monkeypatch.context() as patch:
        kill_at(patch, 13, [(Progress, "on_step_end")])
        with pytest.raises(Killed):
            train(SENTENCES * 4, folder, **options)
    return folder / "checkpoints"


@pytest.mark.parametrize("by_name", [True, False])
def test_a_checkpoint_of_the_model_alone_is_resumed_from(monkeypatch, tmp_path, caplog, by_name):
    options = WINDOW | {"validation_size": 0, "save_only_model": True}
    checkpoint = killed_run(monkeypatch, tmp_path, **options) / "checkpoint-10"
    with caplog.at_level("INFO", "hf_neurocrf"):
        train(SENTENCES * 4, tmp_path, **options, resume_from_checkpoint=str(checkpoint) if by_name else None)
    assert f"resuming from {checkpoint}" in caplog.text


def test_a_checkpoint_that_is_resumed_from_by_name_stays(tmp_path):
    options = WINDOW | {"validation_size": 0, "output_dir": str(tmp_path / "kept")}
    train(SENTENCES, tmp_path / "first", save_only_model=True, **options)
    (named,) = (tmp_path / "kept").glob("checkpoint-*")
    train(SENTENCES, tmp_path / "second", resume_from_checkpoint=str(named), **options | {"num_train_epochs": 7})
    assert (named / "model.safetensors").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.pt", "config.json"])
def test_a_checkpoint_that_is_cut_short_gives_way_to_the_one_before(monkeypatch, tmp_path, caplog, name):
    options = WINDOW | {"validation_size": 0, "save_total_limit": 2}
    train(SENTENCES * 4, tmp_path / "whole", **options)
    file = killed_run(monkeypatch, tmp_path / "run", **options) / "checkpoint-10" / name
    file.write_bytes(file.read_bytes()[:-100])
    with caplog.at_level("INFO", "hf_neurocrf"):
        train(SENTENCES * 4, tmp_path / "run", **options)
    assert f"resuming from {tmp_path}/run/checkpoints/checkpoint-5" in caplog.text
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), rtol=0, atol=0)
    assert {path.name for path in (tmp_path / "run").iterdir()} == SAVED_FILES


@pytest.mark.parametrize("second", ["a", "b"], ids=["the same output", "the same checkpoints"])
def test_a_second_run_into_a_folder_is_refused(monkeypatch, tmp_path, second):
    options, refusals = WINDOW | {"output_dir": str(tmp_path / "checkpoints")}, []

    def start_another():
        with pytest.raises(NeuroCRFError, match="another run is writing") as raised:
            train(SENTENCES, tmp_path / second, **options)
        refusals.append(raised)

    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Progress, "on_train_end", lambda *_, **__: pool.submit(start_another).result())
        train(SENTENCES, tmp_path / "a", **options)
    assert len(refusals) == 1
    assert {path.name for path in (tmp_path / "a").iterdir()} == SAVED_FILES
    assert not (tmp_path / "b").exists()


def test_the_model_is_saved_before_it_is_scored(monkeypatch, tmp_path):
    kill_at(monkeypatch, 0, [(Core, "decode")])
    with pytest.raises(Killed):
        train(SENTENCES, tmp_path, calibrate=False, **WINDOW)
    monkeypatch.undo()
    assert len(Tagger.from_pretrained(tmp_path).tag([["Ada"]])) == 1
    train(SENTENCES, tmp_path, calibrate=False, **WINDOW)
    assert "## Scores" in (tmp_path / "README.md").read_text()


def test_running_out_of_memory_before_the_first_step_is_called_that(monkeypatch, tmp_path):
    monkeypatch.setattr(Tensor, "backward", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(NeuroCRFError, match="out of memory after 0 steps: lower per_device_train_batch_size"):
        train(SENTENCES, tmp_path, **WINDOW)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"num_train_epochs": float("inf")}, "epochs must be finite"),
        ({"weight_decay": -1}, "weight_decay must be"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"per_device_eval_batch_size": 0}, "per_device_eval_batch_size must be"),
        ({"deepspeed": "zero2.json"}, "cannot use deepspeed"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_anything_is_written(tmp_path, option, message):
    with pytest.raises(NeuroCRFError, match=message):
        train(SENTENCES, tmp_path / "model", **option)
    assert not list(tmp_path.iterdir())


def test_where_to_find_a_checkpoint_reaches_its_tokenizer_too(backbone, tmp_path):
    repository = shutil.copytree(backbone("roberta"), tmp_path / "repository")
    shutil.copytree(backbone("bert"), repository / "other")
    options = {"model_settings": {"subfolder": "other"}, "max_steps": 1, "text_unit": "tokens"}
    texts = [sentence_from_text("Ada left", [(0, 3, "PER")])] * 3
    result = train(texts, repository / "trained/other", encoder=repository, **options)
    assert (result.model.config.text_config.model_type, result.tokenizer.tokenize("Ada")) == ("bert", ["ada"])
    assert train(texts, tmp_path / "further", encoder=repository / "trained", **options).model.config.num_labels == 5
