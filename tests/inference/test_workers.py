"""The pool of workers, on jobs that need no model: each item is a function for a worker to call."""

import multiprocessing
import operator
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import count, islice
from types import SimpleNamespace

import pytest

from hf_neurocrf import NeuroCRFError
from hf_neurocrf.bulk.workers import end_with_parent, mapping
from hf_neurocrf.files.problems import Problems

START = partial(partial, operator.call)


def test_results_keep_their_order_and_reading_stays_close_behind_until_a_worker_dies(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    numbers = count()
    endless = (partial(abs, number) if number else partial(time.sleep, 0.1) for number in numbers)
    with mapping(START, 2) as map_items:
        assert list(islice(map_items(endless), 20)) == [None, *range(1, 20)]
        assert next(numbers) <= 26
        assert list(map_items([partial(os.getenv, "OMP_NUM_THREADS")])) == ["3"]
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            list(map_items([partial(divmod, 1, 0)]))
        with pytest.raises(NeuroCRFError, match="killed by signal 9"):
            list(map_items([partial(signal.raise_signal, signal.SIGKILL), partial(time.sleep, 600)]))
    assert multiprocessing.active_children() == []
    assert "OMP_NUM_THREADS" not in os.environ


def test_a_worker_ends_with_its_parent_where_an_orphan_keeps_its_parents_id(monkeypatch):
    """That is so on Windows, where joblib and multiprocessing both give a worker a handle to wait on."""
    parent_died, ended = threading.Event(), threading.Event()
    parent = SimpleNamespace(pid=os.getppid(), sentinel=1, join=parent_died.wait)
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: parent)
    monkeypatch.setattr(os, "_exit", lambda _status: ended.set())
    end_with_parent.__wrapped__()
    assert not ended.wait(0.1)
    parent_died.set()
    assert ended.wait(60)


def test_joblibs_workers_end_with_their_parent():
    code = """
import joblib, time
from hf_neurocrf.bulk.workers import end_with_parent
def work():
    end_with_parent()
    print("started", flush=True)
    time.sleep(200)
joblib.Parallel(2)(joblib.delayed(work)() for _ in range(2))
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert all(process.stdout.readline() for _ in range(2))
        process.kill()
        process.communicate(timeout=100)  # each worker holds stdout open until it ends


def test_a_job_that_cannot_start_says_why():
    with pytest.raises(NeuroCRFError, match="must be stop or skip"), mapping(partial(Problems, "retry"), 2):
        pass
