"""`neurocrf tag` as a process: its progress, its imports, its workers and its death."""

import io
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.cli.records.samples import FILES, GOOD, MODEL, RECORDS, jsonl, read_back
from tests.tiny import ROOT


def test_progress_is_shown_on_a_terminal(tag, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    tag("a.csv", FILES["a.csv"])
    assert terminal.getvalue() == ""
    terminal.isatty = lambda: True
    tag("a.csv", FILES["a.csv"])
    assert "tagging: 4 records" in terminal.getvalue()


def test_records_need_no_heavy_package_and_only_parquet_needs_pyarrow(tmp_path):
    (tmp_path / "a.jsonl").write_text(GOOD)
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "datasets", "pyarrow"]))
from hf_neurocrf.cli import main
from hf_neurocrf.inference import taggers
taggers.open_tagger = lambda *_: lambda texts, **_: [[] for _ in texts]
try:
    main("tag model a.jsonl --output b.csv".split())
finally:
    main("tag model a.jsonl --output b.parquet".split())
"""
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert process.stderr == "error: Parquet files and Arrow batches need pyarrow: pip install pyarrow\n"
    assert read_back(tmp_path / "b.csv") == [{"text": "Ada", "entities": []}]


@pytest.mark.slow
def test_workers_give_what_one_process_gives(tag, caplog):
    content = jsonl(RECORDS * 20) + "oops\n" + jsonl(RECORDS)
    alone, together = (tag("a.jsonl", content, f"--on-error skip --workers {workers}") for workers in (1, 2))
    assert alone == together
    assert caplog.text.count("a.jsonl:81: not JSON") == 2


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["command", "worker"])
def test_a_kill_leaves_no_output_and_no_process(tmp_path, victim):
    options = ["--input-format", "jsonl", "--output", tmp_path / "b.jsonl", "--workers", "2"]
    command = [sys.executable, "-m", "hf_neurocrf", "tag", MODEL, *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while not any(path.stat().st_size for path in tmp_path.glob("*/unfinished")):
            print(GOOD * 1024, file=process.stdin, flush=True)
            time.sleep(0.1)
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
        os.kill(process.pid if victim == "command" else workers[0].pid, signal.SIGKILL)
        _, message = process.communicate(GOOD * 4096, timeout=60)  # every child holds stderr open until it ends
    assert len(workers) == 2
    assert not list(tmp_path.rglob("*.jsonl"))
    if victim == "worker":
        assert message.startswith(f"error: the worker process {workers[0].pid} was killed by signal 9")
        assert (process.returncode, len(message.splitlines()), list(tmp_path.iterdir())) == (1, 1, [])


def test_sigterm_leaves_no_draft(tmp_path):
    bundle = ROOT / "tests/saved/bundles-1/window"
    command = [sys.executable, "-m", "hf_neurocrf", "tag", bundle, "--output", tmp_path / "b.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while not any(tmp_path.glob("*/unfinished")):
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []
