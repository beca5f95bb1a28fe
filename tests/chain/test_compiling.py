"""Compiling the CPU kernels: what is said, what is cached, and what happens where numba fails."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from torch.testing import assert_close

import hf_neurocrf
from hf_neurocrf.errors import CompileError
from hf_neurocrf.kernels.support.jit import kernel, routine
from tests.chain.oracle import gradients, random_problem

PROBE = """
import numpy as np
from hf_neurocrf.kernels.paths import close_gaps
close_gaps(np.array([[-100, 2]]), lengths := np.zeros(1, int))
print(lengths[0] == 1, len(close_gaps.stats.cache_hits))
"""


@pytest.mark.slow
def test_kernels_are_cached_and_run_where_nothing_can_be_written(tmp_path):
    """A file stands where each cache folder would go, which stops root as well."""
    package = tmp_path / "hf_neurocrf"
    shutil.copytree(Path(hf_neurocrf.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = package / "kernels/__pycache__"
    blocked.touch()

    def run(home):
        env = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output([sys.executable, "-c", PROBE], cwd=tmp_path, env=env, text=True).strip()

    assert run(blocked) == "True 0"
    assert run(tmp_path / "home") == "True 0"
    os.utime(package / "kernels/paths.py", (1e9, 1e9))  # a container image changes the times of files
    assert run(tmp_path / "home") == "True 1"
    with (package / "kernels/rows.py").open("a") as called_into:
        called_into.write("# changed")
    assert run(tmp_path / "home") == "True 0"


@pytest.mark.slow
def test_a_damaged_cache_heals_and_a_full_disk_is_done_without(tmp_path):
    def run(before=""):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", before + PROBE], env=env, text=True).strip()

    assert run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))") == "True 0"
    assert not list(tmp_path.rglob("*.nbc"))
    assert run() == "True 0"
    for suffix, damage in [
        ("nbc", lambda data: data.replace(b"\x7fELF", b"\0\0\0\0")),
        ("nbi", lambda data: data[:40]),
    ]:
        (file,) = tmp_path.rglob(f"*close_gaps*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert [run(), run()] == ["True 0", "True 1"]


def test_compiling_is_announced_and_loading_from_the_cache_is_not(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.run([sys.executable, "-c", PROBE], env=env, capture_output=True) for _ in range(2))
    assert first.stderr.count(b"Compiling the CRF kernels") == 1
    assert (second.stdout.split(), second.stderr) == ([b"True", b"1"], b"")


def test_of_processes_that_need_a_kernel_at_once_one_compiles_it_and_the_others_load_it(tmp_path):
    slowly = "import time, numba.core.compiler as c; compile = c.compile_extra\n"
    slowly += "c.compile_extra = lambda *args, **options: time.sleep(0.5) or compile(*args, **options)\n"
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", slowly + PROBE], **options) for _ in range(2)]
    assert sorted(process.communicate()[0].strip() for process in processes) == ["True 0", "True 1"]


def test_a_routine_is_left_for_its_kernel_to_optimise(monkeypatch):
    monkeypatch.setattr("hf_neurocrf.kernels.support.jit.enable_caching", lambda _kernel: None)

    @routine
    def doubled(value):
        return 2 * value

    @routine
    def quadrupled(value):
        return doubled(doubled(value))

    assert kernel(lambda values: quadrupled(values[0]))(np.array([3.0])) == 12
    (compiled,) = quadrupled.overloads.values()
    assert compiled.library.get_llvm_str().count("call i32") == 2  # optimising would have inlined them
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@pytest.mark.parametrize("query", ["log_partition", "entropy", "viterbi_logits"])
def test_auto_warns_once_and_takes_the_reference_if_numba_cannot_compile(monkeypatch, query):
    monkeypatch.setattr("hf_neurocrf.kernels.support.jit.enable_caching", lambda _kernel: None)
    monkeypatch.setattr("hf_neurocrf.chain.backends._cpu_backend", "numba")
    for name in ("sum_paths", "best_paths"):
        monkeypatch.setattr(f"hf_neurocrf.kernels.queries.{name}", kernel(lambda *_: Path.cwd()))
    problem = random_problem(0, (2, 4, 3))

    def answers(chain):
        values = getattr(chain, query)().reshape(2, -1).sum(1)
        return values, gradients(values, problem)

    with pytest.raises(CompileError, match="numba cannot compile"):
        answers(problem.chain("numba"))
    with pytest.warns(UserWarning, match="cannot compile.*TypingError(?s:.*)using the slower torch backend") as warned:
        found = [answers(problem.chain("auto")) for _ in range(2)]
    assert len(warned) == 1
    assert problem.chain("auto").backend == "torch"
    assert_close(found, [answers(problem.chain("torch"))] * 2)


@pytest.mark.slow
def test_the_layer_works_with_numba_switched_off():
    script = "import torch, hf_neurocrf; print(hf_neurocrf.CRF(2).decode(9 * torch.eye(2)[:, None]))"
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert process.stdout == "[[0, 1]]\n"
    assert "NUMBA_DISABLE_JIT is set" in process.stderr
