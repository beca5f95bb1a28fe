"""That the recipe holds with any number of devices, and what runs on which. The devices here are mocks."""

from math import ceil
from types import SimpleNamespace

import pytest
import torch
from transformers import BertConfig, TrainingArguments

from hf_neurocrf import WindowConfig
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.training.fitting.arguments import stays_on_cpu, trainer_arguments
from hf_neurocrf.training.preparing.run_data import RunData
from hf_neurocrf.training.teacher import teacher_model as teacher
from tests.tiny import SENTENCES

DATA = RunData.prepare(SENTENCES, None, None, None, 0)
SMALL, TRANSFORMER = (profile_of(config).recipe for config in (WindowConfig(), BertConfig()))


def updates(recipe, rows, **overrides):
    """Their number, and the rows in each."""
    arguments = trainer_arguments(recipe, DATA, rows, None, overrides)
    size = arguments.train_batch_size * arguments.world_size * arguments.gradient_accumulation_steps
    return ceil(rows / size) * arguments.num_train_epochs, size


@pytest.mark.parametrize("recipe", [SMALL, TRANSFORMER], ids=["small", "transformer"])
@pytest.mark.parametrize("rows", [105, 1500, 14000])
@pytest.mark.parametrize("counted_by", ["n_gpu", "world_size"])
def test_eight_gpus_or_processes_make_the_updates_of_one(monkeypatch, recipe, rows, counted_by):
    alone = updates(recipe, rows)
    monkeypatch.setattr(TrainingArguments, counted_by, 8)
    assert updates(recipe, rows) == alone


@pytest.mark.parametrize("larger", [{"per_device_train_batch_size": 128}, {"gradient_accumulation_steps": 8}])
def test_larger_updates_get_more_epochs_unless_the_user_counts_them(larger):
    assert updates(SMALL, 105) == (350, 16)
    assert updates(SMALL, 105, **larger) == (350, 128)
    assert updates(SMALL, 105, num_train_epochs=3, **larger) == (3, 128)


def test_more_devices_than_a_batch_has_rows_get_more_epochs(monkeypatch):
    monkeypatch.setattr(TrainingArguments, "world_size", 64)
    assert updates(SMALL, 105) == (350, 64)


@pytest.fixture
def gpus(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 4)


@pytest.mark.usefixtures("gpus")
def test_a_small_encoder_stays_on_the_cpu_unless_asked():
    assert trainer_arguments(SMALL, DATA, 5, None, {}).use_cpu
    assert [stays_on_cpu(SMALL, asked) for asked in ({"use_cpu": False}, {"fp16": True})] == [False, False]
    assert [stays_on_cpu(TRANSFORMER, asked) for asked in ({}, {"use_cpu": True})] == [False, True]


@pytest.mark.usefixtures("gpus")
def test_a_teacher_runs_on_its_own_processs_device(monkeypatch):
    monkeypatch.setattr(teacher, "PartialState", lambda: SimpleNamespace(local_process_index=3))
    cases = [(BertConfig(), None), (BertConfig(), True), (WindowConfig(), None)]
    assert [str(teacher._device(*case)) for case in cases] == ["cuda:3", "cpu", "cpu"]
