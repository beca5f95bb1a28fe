"""Calling one job on many items in worker processes, in order and in flat memory.

Each worker has a pipe of its own, so the death of either end is an end of file. The standard pools and joblib's share
one pipe, and wait for ever on a worker that was killed halfway through sending a result.
"""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from hf_neurocrf.cores import usual_threads
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, option_names, showing_options

Start = Callable[[], Callable[[Any], Any]]

_ITEMS_PER_WORKER = 3  # that are read and not yet written; more than one, so that a slow item idles no other worker
_THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON")


@contextmanager
def mapping(start: Start, workers: int) -> Iterator[Callable[[Iterable[Any]], Iterator[Any]]]:
    """Yield a function that maps a job over items. No worker outlives the block, or this process.

    Args:
        start: a picklable function that returns the job. Each worker calls it once, before the block begins.
        workers: how many processes to start. With one, the job runs in this process.
    """
    if workers == 1:
        job = start()
        yield lambda items: map(job, items)
        return
    idle: SimpleQueue[_Worker] = SimpleQueue()

    def call(item: Any) -> Any:
        worker = idle.get()
        try:
            return worker.call(item)
        finally:
            idle.put(worker)

    def in_order(items: Iterable[Any]) -> Iterator[Any]:
        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(threads.submit(call, item))
            while pending and (pending[0].done() or len(pending) >= workers * _ITEMS_PER_WORKER):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with ThreadPoolExecutor(workers) as threads, ExitStack() as stack:  # stopping the workers first frees the threads
        with _environment(_worker_variables(workers)):
            started = [stack.enter_context(_Worker(start)) for _ in range(workers)]
        for worker in started:
            worker.receive()
            idle.put(worker)
        yield in_order


class _Worker:
    def __init__(self, start: Start) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(start, far_end, option_names()), daemon=True)
        self._process.start()
        far_end.close()
        self._advice = f"If memory ran out, lower {argument('workers')} or {argument('batch_size')}"

    def __enter__(self) -> "_Worker":
        return self

    def __exit__(self, *_error: object) -> None:
        self._process.kill()
        self._process.join()

    def call(self, item: Any) -> Any:
        with suppress(ConnectionError):  # `receive` reports it
            self._pipe.send(item)
        return self.receive()

    def receive(self) -> Any:
        try:
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(timeout=5)
            status = self._process.exitcode or 0
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise NeuroCRFError(f"the worker process {self._process.pid} {how}. {self._advice}") from None
        if error:
            raise error
        return result


def _serve(start: Start, pipe: Connection, options: Mapping[str, str]) -> None:
    """Send one reply when the job is ready, and then one for each item. A reply is a result and an error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops the workers
    end_with_parent()
    with showing_options(options), suppress(EOFError, ConnectionError):
        job, error = _attempt(start)
        pipe.send((None, error))
        while True:
            pipe.send(_attempt(job, pipe.recv()))


def _attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
    try:
        return function(*arguments), None
    except (NeuroCRFError, OSError) as error:
        return None, NeuroCRFError(str(error))
    except Exception:
        return None, RuntimeError(f"in a worker process:\n{traceback.format_exc()}")


@cache
def end_with_parent() -> None:
    """Make this worker process, of ours or of joblib's, end as soon as the process that started it has."""

    def watch(parent: Any) -> None:
        if parent.sentinel is not None:
            parent.join()
        else:  # joblib gives a sentinel only on Windows, where alone an orphan keeps its parent's id
            while os.getppid() == parent.pid:
                time.sleep(0.5)
        os._exit(1)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch, args=[parent], daemon=True).start()


def _worker_variables(workers: int) -> dict[str, str]:
    """Give each worker its share of the threads."""
    threads = usual_threads(workers)
    return {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES} | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for the processes that the block starts. Libraries read them as they load."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
