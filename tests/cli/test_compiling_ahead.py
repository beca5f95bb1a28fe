"""A first training has other processes compile the kernels that it will need."""

import os
import subprocess
import sys

import pytest

from tests.tiny import ROOT

TRAIN = """
import sys
from numba.core import event
from hf_neurocrf.cli import main
with event.install_recorder("numba:compile") as compiled:
    try:
        main(["train", "--train", "examples/data/annotations.jsonl", "--epochs", "1", "--output", sys.argv[1]])
    finally:
        print("compiled:", *{each.data["dispatcher"].__name__ for _, each in compiled.buffer})
"""
HELPERS = """
import subprocess, sys
from hf_neurocrf.cli import compiling
compiling.usual_threads, started, start = lambda: int(sys.argv[1]), [], subprocess.Popen
subprocess.Popen = lambda *args, **options: started.append(start(*args, **options)) or started[-1]
with compiling.compiling_ahead():
    if sys.argv[2] == "wait":
        assert not any(process.wait() for process in started)
print([(process.args[4:], process.returncode == 0) for process in started], None in [p.returncode for p in started])
"""


def run(cache, script, *args):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", script, *args], env=env, cwd=ROOT, text=True).splitlines()[-1]


@pytest.mark.parametrize(("threads", "shares"), [("1", []), ("2", [["sums", "groups"]]), ("9", [["sums"], ["groups"]])])
def test_helpers_take_the_spare_cores_and_end_with_the_command(tmp_path, threads, shares):
    assert run(tmp_path, HELPERS, threads, "leave") == f"{[(names, False) for names in shares]} False"


@pytest.mark.slow
def test_the_helpers_leave_a_training_nothing_to_compile_and_do_not_start_again(tmp_path):
    assert run(tmp_path, HELPERS, "2", "wait") == "[(['sums', 'groups'], True)] False"
    assert run(tmp_path, HELPERS, "2", "wait") == "[] False"
    assert run(tmp_path, TRAIN, tmp_path / "model") == "compiled:"
