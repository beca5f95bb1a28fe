"""Choosing which weights a classic CRF has, as CRFsuite does, and fitting them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hf_neurocrf.errors import DivergedError, NeuroCRFError
from hf_neurocrf.kernels.batch import NO_TAG
from hf_neurocrf.limits import MAX_INDICATOR_WEIGHTS
from hf_neurocrf.linear.lbfgs import Search, minimise
from hf_neurocrf.linear.objective import Corpus, Limits, Objective
from hf_neurocrf.linear.table import TableLayout
from hf_neurocrf.linear.weights import ONES, Items


class Choice(NamedTuple):
    """Which weights there are. By default, one for each attribute and label, or two labels, that were seen together.

    Attributes:
        min_freq: the least sum of amounts with which they were.
        all_possible_states, all_possible_transitions: whether the others count as seen with an amount of 0.
    """

    min_freq: float = 0.0
    all_possible_states: bool = False
    all_possible_transitions: bool = False


class Fitted(NamedTuple):
    """The model after some iterations."""

    pairs: np.ndarray  # attribute * K + label, sorted, for each of the weights
    weights: np.ndarray
    transitions: np.ndarray  # (K, K)
    loss: float  # with the penalties

    def pruned(self, labels: int, least: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the attribute, the label and the value of each weight whose size is over `least`."""
        kept = np.abs(self.weights) > least
        return *np.divmod(self.pairs[kept], labels), self.weights[kept]


def fit(corpus: Corpus, limits: Limits, choice: Choice, search: Search, threads: int = 1) -> Iterator[Fitted]:
    """Yield the model at the start, and after each iteration."""
    labels, count = len(limits.start), int(corpus.items.attributes.max(initial=-1)) + 1
    pairs, transitions = _state_pairs(corpus, count, labels, choice), _transition_pairs(corpus, labels, choice)
    transitions = transitions[np.isfinite(limits.transitions.take(transitions))]
    paces = np.append(_paces(corpus.items, count)[pairs // labels], np.ones(len(transitions), np.float32))
    with ThreadPoolExecutor(threads) as pool:
        layout = TableLayout(pairs, count, labels)
        objective = Objective(corpus, layout, transitions, limits, pool.map if threads > 1 else map)
        for vector, loss, gradient in minimise(objective, paces, search):
            if not (np.isfinite(loss) and np.isfinite(gradient).all()):
                raise DivergedError(
                    "the loss is not finite: some tags have no legal path, or some values are too large"
                )
            yield Fitted(pairs, vector[: len(pairs)], objective.transition_scores(vector), loss)


def _paces(items: Items, count: int) -> np.ndarray:
    """Return 1 over the mean square of each attribute's large amounts. Without that, those would stall float32."""
    large = np.flatnonzero(np.abs(items.amounts) > 1)
    squares = np.bincount(items.attributes[large], items.amounts[large].astype(float) ** 2, count)
    return (np.bincount(items.attributes[large], minlength=count).clip(1) / squares.clip(1)).astype(np.float32)


def _state_pairs(corpus: Corpus, count: int, labels: int, choice: Choice) -> np.ndarray:
    (starts, attributes, amounts), is_all = corpus.items, choice.all_possible_states
    if is_all and count * labels > MAX_INDICATOR_WEIGHTS:
        raise NeuroCRFError(
            f"{count:,} attributes for {labels:,} labels each are more than the limit of {MAX_INDICATOR_WEIGHTS:,} "
            "weights: turn all_possible_states off"
        )
    seen = np.repeat(corpus.tags, np.diff(starts))
    is_known = slice(None) if NO_TAG not in corpus.tags else seen != NO_TAG
    seen += attributes * np.int64(labels)
    return _frequent(seen[is_known], amounts[is_known] if len(amounts) else ONES, count * labels * is_all, choice)


def _transition_pairs(corpus: Corpus, labels: int, choice: Choice) -> np.ndarray:
    tags, is_known = corpus.tags, corpus.tags != NO_TAG
    sequence = np.repeat(np.arange(len(corpus.lengths)), corpus.lengths)
    seen = (tags[:-1] * labels + tags[1:])[is_known[:-1] & is_known[1:] & (sequence[:-1] == sequence[1:])]
    return _frequent(seen, ONES, labels * labels * choice.all_possible_transitions, choice)


def _frequent(seen: np.ndarray, amounts: np.ndarray, possible: int, choice: Choice) -> np.ndarray:
    """Return in order the numbers whose amounts add up to `min_freq`, among those seen and those under `possible`."""
    numbers, counts = np.unique(seen, return_counts=True)
    odd = np.flatnonzero(amounts != 1)
    totals = counts + np.bincount(numbers.searchsorted(seen[odd]), amounts[odd].astype(float) - 1, len(numbers))
    if not possible or choice.min_freq > 0:
        return numbers[totals >= choice.min_freq]
    return np.delete(np.arange(possible), numbers[totals < choice.min_freq])
