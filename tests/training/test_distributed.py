"""Two real processes on the CPU."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from hf_neurocrf import Tagger
from tests.tiny import HEADS, ROOT, SENTENCES
from tests.training.two_processes import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")


def launch(launcher, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "torchrun": f"torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port}",
        # With --cpu, accelerate would start one process.
        "accelerate": f"accelerate.commands.launch --multi_gpu --num_processes 2 "
        f"--main_process_ip 127.0.0.1 --main_process_port {port}",
    }
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "ACCELERATE_USE_CPU": "true"}
    command = [sys.executable, "-m", *options[launcher].split(), *map(str, arguments)]
    process = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=400)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def alone(backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    run(backbone(), folder, processes=1)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["torchrun", "accelerate"])
def test_two_processes_give_the_update_and_the_scores_of_one(backbone, alone, tmp_path, launcher):
    """With accumulation, rows of unequal length and activation checkpointing."""
    launch(launcher, "-m", "tests.training.two_processes", backbone(), tmp_path)
    for head in HEADS:
        assert_close(
            *(load_file(folder / head / "model.safetensors") for folder in (tmp_path, alone)), atol=1e-4, rtol=0
        )
        two, one = (json.loads((folder / head / "metrics.json").read_text()) for folder in (tmp_path, alone))
        assert (two["eval_f1"], two["eval_accuracy"]) == (one["eval_f1"], one["eval_accuracy"])
        assert 0 < one["eval_accuracy"] < 1
    assert Tagger.from_pretrained(tmp_path / "recipe").evaluate(SENTENCES)[0].f1 == 1
    assert not list(tmp_path.glob("recipe/checkpoints*"))
    first, second = (json.loads((tmp_path / f"taught-{rank}.json").read_text()) for rank in (0, 1))
    assert (len(first["tagged"]), len(second["tagged"]), len({*first["tagged"], *second["tagged"]})) == (3, 2, 5)
    assert [(each["trained on"][:7], each["f1"]) for each in (first, second)] == [("5 texts", 1)] * 2


@pytest.mark.slow
def test_the_accelerate_example_runs_in_two_processes(backbone, tmp_path):
    printed = launch(
        "accelerate",
        "examples/accelerate_loop.py",
        "--encoder",
        backbone(),
        "--output",
        tmp_path,
        "--epochs",
        2,
        "--cpu",
    )
    first, second = map(float, re.findall(r"loss ([\d.]+)", printed))
    assert second < first
    assert "2 processes scored 20 sentences" in printed
    assert Tagger.from_pretrained(tmp_path).model.config.num_labels == 7


@pytest.mark.slow
def test_fsdp2_trains_resumes_and_saves_whole_models(backbone, tmp_path):
    launch("torchrun", "-m", "tests.training.sharded", backbone(), tmp_path)
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["steps"][:9] == [1, 2, 3, 4, 5, 6, 7, 6, 7]
    assert found["f1"] == Tagger.from_pretrained(tmp_path / "recipe").evaluate(SENTENCES)[0].f1 == 1
    assert Tagger.from_pretrained(tmp_path / "stock").model.config.head == "full-rank"
