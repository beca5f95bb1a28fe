import math
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from hf_neurocrf import NeuroCRFError, Tagger, WindowConfig, compare, search, train
from hf_neurocrf.cli import main
from hf_neurocrf.hub.saving import sole_writer
from hf_neurocrf.training.experiments import jobs
from hf_neurocrf.training.experiments.comparison import Comparison
from hf_neurocrf.training.experiments.log import Run, RunLog
from tests.tiny import SENTENCES, write_conll

QUICK = {"sentences": SENTENCES * 4, "validation": SENTENCES, "num_train_epochs": 1, "jobs": 1}
HEADS = {"low": {"head": "low-rank"}, "$full/_$": {"head": "full-rank"}}


@pytest.fixture
def trained(monkeypatch):
    """The arguments of each run that is made."""
    calls = []
    monkeypatch.setattr(jobs, "train", lambda **arguments: calls.append(arguments) or train(**arguments))
    return calls


def runs(*scores):
    return [Run("", seed, f1=score, diverged=score is None) for seed, score in enumerate(scores)]


def test_means_spreads_and_welchs_test_equal_those_worked_by_hand():
    """With one side constant and two runs on the other, t has one degree of freedom, and so is a Cauchy variable."""
    found = Comparison.of({"a": runs(0.5, 0.5, 0.5), "b": runs(0.6, None, 0.8), "c": runs(0.4), "d": runs(None)})
    b = found.configurations["b"]
    assert (b.mean, b.deviation, b.diverged) == pytest.approx((0.7, 0.02**0.5, 1))
    first, *rest = found.differences
    assert (first.first, first.second) == ("a", "b")
    assert (first.difference, first.p) == pytest.approx((0.2, 1 - 2 * math.atan(0.2 / 0.1) / math.pi))
    assert [other.p for other in rest] == [None] * 5
    assert Comparison.of({"a": runs(1, 1), "b": runs(0, 0)}).differences[0].p is None


def test_a_comparison_gives_what_train_gives_and_repeats_nothing(trained, tmp_path):
    first = compare(HEADS, tmp_path / "a", seeds=1, test=SENTENCES[:3], keep_models=True, **QUICK)
    alone = train(SENTENCES * 4, tmp_path / "b", test=SENTENCES[:3], validation=SENTENCES, num_train_epochs=1, seed=1)
    (run,) = first.configurations["low"].runs
    assert (run.split, run.f1, run.validation) == pytest.approx(("test", alone.scores.f1, alone.kept["f1"]), abs=1e-6)
    (kept,) = (tmp_path / "a/models").glob("low-*")
    assert Tagger.from_pretrained(kept).evaluate(SENTENCES[:3])[0] == alone.scores
    more = compare(HEADS, tmp_path / "a", seeds=2, test=SENTENCES[:3], **QUICK)
    assert [(call["head"], call["seed"]) for call in trained] == [
        (h["head"], s) for s in (1, 2) for h in HEADS.values()
    ]
    assert more.configurations["low"].runs[0] == run
    assert (tmp_path / "a/precision-recall.png").read_bytes().startswith(b"\x89PNG")
    assert RunLog(tmp_path / "a").configurations["low"].card["settings"]["seed"] == 1


def test_a_name_cannot_come_to_mean_something_else_but_its_files_may_move(trained, tmp_path):
    for name, numbers in [("here", "1 2"), ("moved", "1 2"), ("changed", "1 3")]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "v.txt").write_text(f"ada {numbers}\n")

    def again(folder="here", towns=("Paris",), **changes):
        settings = {"vectors": [tmp_path / folder / "v.txt"], "gazetteers": {"towns": towns}}
        return compare({"a": {"model_settings": settings}}, tmp_path / "out", seeds=1, **QUICK | changes)

    assert again() == again("moved")
    assert str(tmp_path) not in (tmp_path / "out/configurations.jsonl").read_text()
    for changes in [{"folder": "changed"}, {"towns": ["Oslo"]}, {"sentences": SENTENCES}, {"learning_rate": 0.1}]:
        with pytest.raises(NeuroCRFError, match="other data or settings"):
            again(**changes)
    assert len(trained) == 1
    (tmp_path / "out/runs.jsonl").write_text("\n")
    again("changed")
    assert len(trained) == 2


def test_runs_are_not_reused_for_data_that_differs_only_in_its_documents(trained, tmp_path):
    def again(name):
        sentences = [replace(each, document=name(number)) for number, each in enumerate(SENTENCES * 4)]
        return compare({"a": {}}, tmp_path, seeds=1, **QUICK | {"sentences": sentences})

    assert again(lambda number: number // 2) == again(lambda number: f"renamed {number // 2}")
    with pytest.raises(NeuroCRFError, match="other data or settings"):
        again(lambda number: number // 3)
    assert len(trained) == 1


def test_runs_made_under_another_default_are_not_reused(trained, tmp_path, monkeypatch):
    first = compare({"a": {}}, tmp_path, seeds=1, **QUICK)
    assert compare({"a": {}}, tmp_path, seeds=1, **QUICK) == first
    recipe = replace(WindowConfig.profile.recipe, adversarial=0.5)
    monkeypatch.setattr(WindowConfig, "profile", replace(WindowConfig.profile, recipe=recipe))
    with pytest.raises(NeuroCRFError, match="another default for adversarial"):
        compare({"a": {}}, tmp_path, seeds=1, **QUICK)
    assert len(trained) == 1


def test_a_run_that_diverges_is_counted_and_any_other_fault_stops_the_rest(tmp_path):
    """One goes wrong within an epoch, and the other on its last step, so that decoding is the first to see it."""
    wild = {"learning_rate": 1e30}
    named = {"within": wild, "last": wild | {"per_device_train_batch_size": 20}, "tame": {}}
    found = compare(named, tmp_path, seeds=1, **QUICK | {"num_train_epochs": 3}).configurations
    assert [(summary.diverged, len(summary.runs)) for summary in found.values()] == [(1, 0), (1, 0), (0, 1)]
    assert not (tmp_path / "models").exists()
    with pytest.raises(NeuroCRFError, match="odd: unknown head"):
        compare({"odd": {"head": "crf"}}, tmp_path, **QUICK)


def test_the_runs_warnings_are_shown_once_and_a_gazetteer_may_be_an_iterator(tmp_path, caplog):
    gazetteers = {"towns": iter(["Paris"]), "lakes": ["Erie"]}
    compare({"a": {}}, tmp_path, seeds=2, model_settings={"gazetteers": gazetteers}, **QUICK)
    assert [message.split()[2] for message in caplog.messages if "teaches nothing" in message] == ["lakes,"]


def test_a_folder_in_use_or_damaged_is_refused(tmp_path):
    with sole_writer(tmp_path), pytest.raises(NeuroCRFError, match="another run is writing"):
        compare(HEADS, tmp_path, **QUICK)
    (tmp_path / "runs.jsonl").write_text('{"name": "a", "se')
    with pytest.raises(NeuroCRFError, match=r"runs\.jsonl:1"):
        compare(HEADS, tmp_path, **QUICK)


def test_a_search_draws_within_its_ranges_and_more_trials_keep_the_first(trained, tmp_path):
    options = QUICK | {"ranges": {"hidden_size": (3, 40)}, "weight_decay": 0.0, "output": tmp_path}
    first, study = search(trials=2, **options), search(trials=3, **options)
    assert [trial.params for trial in study.trials[:2]] == [trial.params for trial in first.trials]
    used = [{"learning_rate": call["learning_rate"], **call["model_settings"]} for call in trained]
    assert used == [trial.params for trial in study.trials]
    assert len({params["learning_rate"] for params in used}) == 3
    assert all(3 <= params["hidden_size"] <= 40 and 0 <= params["dropout"] <= 0.6 for params in used)
    assert study.best_value == max(run.f1 for run in RunLog(tmp_path).runs.values())
    assert {run.split for run in RunLog(tmp_path).runs.values()} == {"validation"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": SENTENCES}, "takes no test data"),
        ({"validation": None, "validation_size": 0}, "needs some"),
        ({"ranges": {"window": (1, 3)}}, "cannot search window"),
        ({"ranges": {"learning_rate": (0.1, 0.01)}}, "must rise"),
        ({"ranges": {"dropout": (0, 1)}}, "under 1"),
        ({"ranges": {"weight_decay": (0.1, 1)}, "weight_decay": 0.1}, "both a value and a range"),
        ({"ranges": {"hidden_size": (101, 101)}, "encoder": "bilstm"}, "holds no size"),
        ({"optim": "sgd"}, "AdamW's"),
        ({"output_dir": "x"}, "for a single run"),
        ({"ranges": {"learning_rate": (1e30, 1e31)}, "optim": "sgd", "weight_decay": 0}, "every trial diverged"),
    ],
)
def test_a_search_that_cannot_work_says_why(tmp_path, options, message):
    with pytest.raises(NeuroCRFError, match=message):
        search(output=tmp_path, trials=1, **QUICK | {"num_train_epochs": 3} | options)


@pytest.mark.slow
def test_a_killed_command_takes_its_two_workers_along_and_resumes_to_the_same_scores(tmp_path):
    data, output = write_conll(tmp_path / "data.txt", SENTENCES * 4), tmp_path / "out"
    options = ["--train", data, "--validation", data, "--epochs", "6", "--learning-rate", "2e-4", "--seeds", "3"]
    command = [sys.executable, "-m", "hf_neurocrf", "compare", *options, "--config", "a=", "--jobs", "2"]
    with subprocess.Popen([*command, "--output", output], stderr=subprocess.DEVNULL) as process:
        while not any(output.glob("models/*-seed-3/checkpoints/checkpoint-*")):
            assert process.poll() is None
            time.sleep(0.005)
        workers = psutil.Process(process.pid).children()
        os.kill(process.pid, signal.SIGKILL)
    assert len(workers) >= 2
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                assert time.time() - worker.create_time() < 240
                time.sleep(0.05)
    assert len(RunLog(output).runs) < 3

    def finish(folder):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, [*command[3:-1], 1, "--output", folder])))
        return [replace(run, seconds=0, threads=0) for run in RunLog(folder).of("a")]

    assert finish(output) == finish(tmp_path / "whole")
