"""The speed benchmark's own workings, at tiny sizes. Nothing here depends on a time."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from benchmarks import gpu
from benchmarks.speed import peers, report, run
from tests.tiny import ROOT


def test_a_small_run_becomes_tables_and_a_plot(monkeypatch, tmp_path):
    monkeypatch.setattr("benchmarks.speed.timing._SECONDS_PER_TURN", 0)
    monkeypatch.setattr("torch.set_num_threads", lambda _count: None)
    tiny_bert = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 20}
    rows = run.gpu_rows(run.machine_row("a test", "numba", "pytest"), "cpu", [(3, 6, 4)], [(2, 6, 17)], **tiny_bert)
    run.record(rows, "plot", tmp_path)
    page = (tmp_path / "plot.md").read_text()
    assert "pytorch-crf | Faster by" in page
    assert "(plot.png)" in page
    assert page.count("| 3, 6, 4 |") == 3
    assert "torch-struct | Faster by" in page
    assert "bert-base, 2 x 6 tokens: full-rank against stock" in page
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("work", peers.WORKS)
def test_nothing_is_timed_unless_it_agrees(monkeypatch, work, installed):
    monkeypatch.setattr(peers, "is_installed", lambda _peer: installed)
    monkeypatch.setattr(peers, "WORKS", {work: peers.WORKS[work]})
    monkeypatch.setattr("hf_neurocrf.ChainCRF.log_prob", lambda chain, _tags: chain.log_partition())
    monkeypatch.setattr("hf_neurocrf.ChainCRF.argmax_lists", lambda chain: chain.mask.long().tolist())
    with pytest.raises(AssertionError):
        next(peers.measure("cpu", [(3, 6, 4)]))


@pytest.mark.parametrize("name", ["speed-cpu", "speed-cuda"])
def test_the_docs_show_the_committed_run(name):
    rows = list(map(json.loads, (ROOT / f"benchmarks/results/{name}.jsonl").read_text().splitlines()))
    assert (ROOT / f"docs/{name}.md").read_text() == report.markdown(rows, f"{name}.png")


@pytest.mark.parametrize("shape", [(32, 50, 9), (8, 512, 17), (1, 1, 2)])
@pytest.mark.parametrize("work", [peers.low_rank, peers.decoding])
def test_the_loop_that_replaces_pytorch_crf_agrees_with_us(monkeypatch, work, shape):
    monkeypatch.setattr(peers, "is_installed", lambda _peer: False)
    calls = work(peers.Ragged.draw(shape))
    assert list(calls) == [peers.OURS, peers.LOOP]
    peers._check_agreement(calls)


def test_the_gpu_command_stops_at_once_without_a_gpu(monkeypatch):
    pytest.importorskip("triton", reason="Triton is published for Linux alone")
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "argv", ["gpu"])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(SystemExit, match=r"no CUDA GPU.*--dry-run"):
        gpu.main()


@pytest.mark.parametrize("outcome", [pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED])
def test_the_gpu_command_times_nothing_unless_the_tests_pass(monkeypatch, tmp_path, outcome):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "argv", ["gpu", "--dry-run", "--output", str(tmp_path)])
    monkeypatch.setattr(gpu, "_prepare", lambda _dry_run: None)
    monkeypatch.setattr(pytest, "main", lambda _arguments: outcome)
    with pytest.raises(SystemExit, match="nothing was timed"):
        gpu.main()
    assert not list(tmp_path.iterdir())


def environment_with_only(folder, names):
    """Make a virtual environment of links to these distributions and their dependencies, and return its Python."""
    venv.create(folder, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    waiting, seen = [(name, "") for name in names], set()
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        installed = distribution(name)
        for entry in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site_packages / entry).is_symlink():
                (site_packages / entry).symlink_to(installed.locate_file(entry))
        for requirement in map(Requirement, installed.requires or []):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                waiting += [(requirement.name, its_extra) for its_extra in ("", *requirement.extras)]
    return folder / "bin/python"


@pytest.mark.slow
def test_the_gpu_command_needs_only_torch_triton_numba_transformers_and_pytest(tmp_path):
    pytest.importorskip("triton", reason="Triton is published for Linux alone")
    python = environment_with_only(tmp_path / "venv", ["torch", "triton", "numba", "transformers", "pytest"])
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    absent = ["accelerate", "datasets", "hf_neurocrf", "hypothesis", "lazy_loader", "matplotlib", "torchcrf", "wrapt"]
    probe = f"from importlib.util import find_spec; print([name for name in {absent} if find_spec(name)])"
    assert subprocess.check_output([python, "-c", probe], cwd=tmp_path, env=env, text=True) == "[]\n"

    output = tmp_path / "output"
    command = [python, "-m", "benchmarks.gpu", "--dry-run", "--output", output, "-k", "a_tie or warn_once"]
    done = subprocess.run(command, cwd=ROOT, env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 passed" in done.stdout
    assert sorted(path.name for path in output.iterdir()) == ["speed-dry-run.jsonl", "speed-dry-run.md"]
    page = (output / "speed-dry-run.md").read_text()
    assert page.startswith("# Speed on a CPU, in a dry run")
    assert "not installed: pytorch-crf, torch-struct" in page
    assert page.count("| hf-neurocrf | torch loop | Faster by |") == 3
    assert "bert-base, 2 x 6 tokens: full-rank against stock" in page
    assert ".png" not in page
