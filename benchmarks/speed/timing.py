"""Timing several calls side by side."""

import time
from collections.abc import Callable, Mapping
from statistics import median, quantiles
from typing import NamedTuple

import torch

_ROUNDS = 9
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
