"""Timing several calls side by side, and the memory that one takes."""

import ctypes
import gc
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import torch

_ROUNDS = 15
_SECONDS_PER_TURN = 0.05
_SLOW = 1.0  # seconds: a call this long takes part in three rounds only


class Timing(NamedTuple):
    milliseconds: float  # the median
    low: float  # the quartiles
    high: float


def race(calls: Mapping[str, Callable[[], object]]) -> dict[str, Timing]:
    """After a warm-up the calls take turns, so that a change in the machine's speed reaches them all."""
    for call in calls.values():
        call()
    turns: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            if len(turns[name]) < 3 or min(turns[name]) < _SLOW * 1e3:
                turns[name].append(_turn(call))
    return {name: Timing(median(times), *quantiles(times, method="inclusive")[::2]) for name, times in turns.items()}


def peak_megabytes(call: Callable[[], object]) -> float:
    """How far the process's resident memory rises during the call. This needs Linux and glibc."""

    def status(name: str) -> float:
        return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def _turn(call: Callable[[], object]) -> float:
    """The mean milliseconds of as many calls as fill a turn."""
    started, count = _now(), 0
    while count == 0 or _now() - started < _SECONDS_PER_TURN:
        call()
        count += 1
    return (_now() - started) / count * 1e3


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
