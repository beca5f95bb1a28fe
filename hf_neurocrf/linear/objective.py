"""The negative log-likelihood of a corpus under a classic CRF, and its gradient."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.kernels import queries
from hf_neurocrf.kernels.batch import NO_TAG, Wanted, new_batch
from hf_neurocrf.kernels.paths import pad_rows
from hf_neurocrf.kernels.sparse import Plan, add_planned_gradients, sum_planned
from hf_neurocrf.kernels.support.simd import SINGLE_LANES
from hf_neurocrf.linear.table import VECTOR, TableLayout
from hf_neurocrf.linear.weights import Items

_SCORES_PER_BATCH = 2**17  # so that they stay in the processor's cache
_BATCHES_PER_PART, _MOST_PARTS = 3, 8


class Corpus(NamedTuple):
    """Labelled sequences, whose items follow one another."""

    items: Items
    lengths: np.ndarray  # (B,)
    tags: np.ndarray  # (N,) each item's label, or `NO_TAG` if that is unknown
    margin: float = 0.0  # taken from the score of each known label, which then learns to win by about that much


class Limits(NamedTuple):
    """Scores that no weight changes: 0 for what is legal, and -inf for what is not."""

    transitions: np.ndarray  # (K, K) float32
    start: np.ndarray  # (K,)
    end: np.ndarray

    @classmethod
    def of(cls, legal: Any) -> "Limits":
        """Make them from a table like `Scheme.legal_table`."""
        scores = np.where(legal, np.float32(0), np.float32(-np.inf))
        return cls(scores[1:, 1:].copy(), scores[0, 1:].copy(), scores[1:, 0].copy())


class Padded(NamedTuple):
    """Some sequences of like length, as a batch."""

    sequences: np.ndarray  # (B,) their numbers
    mask: np.ndarray  # (B, T)
    places: np.ndarray  # (2, N) each item's number, and its flat position in the batch


def padded_batches(lengths: np.ndarray, labels: int) -> Iterator[Padded]:
    """Group the sequences that are not empty by their lengths."""
    order, firsts, done = np.argsort(-lengths, kind="stable"), lengths.cumsum() - lengths, 0
    while done < np.count_nonzero(lengths):
        longest = lengths[order[done]]
        size = _SCORES_PER_BATCH // (labels * (longest + labels // 4))  # each row has gradients of the transitions too
        rows = order[done : done + (size - size % SINGLE_LANES or SINGLE_LANES)]
        rows = rows[(lengths[rows] > 0) & ((2 * lengths[rows] >= longest) | (size > 0))]
        mask, places = np.empty((len(rows), longest), bool), np.empty((2, lengths[rows].sum()), np.int64)
        pad_rows(lengths[rows], mask, places)
        yield Padded(rows, mask, np.stack([firsts[rows][places[1]] + places[0] % longest, places[0]]))
        done += len(rows)


class _Batch(NamedTuple):
    mask: np.ndarray
    tags: np.ndarray
    gold: np.ndarray  # the flat places of the scores that the margin is taken from
    plan: Plan


class Objective:
    """A function of one vector: the weights of the attributes, and then those of the transitions.

    The batches are dealt to a number of parts that only the data decides. Each has a gradient of its own, so the result
    is the same on any number of threads.

    Args:
        corpus: the training data.
        layout: says which attributes have a weight for which labels.
        transitions: source * K + destination, for each transition that has a weight.
        limits: what is legal.
        each: `map`, or that of a pool of threads.
    """

    def __init__(
        self,
        corpus: Corpus,
        layout: TableLayout,
        transitions: np.ndarray,
        limits: Limits,
        each: Callable[..., Any] = map,
    ) -> None:
        self._places, self._transitions, self._limits, self._each = layout.places, transitions, limits, each
        self._margin = corpus.margin

        def prepare(batch: Padded) -> _Batch:
            tags = np.full(batch.mask.shape, NO_TAG)
            tags.put(batch.places[1], corpus.tags[batch.places[0]])
            known = np.flatnonzero((tags != NO_TAG) & bool(corpus.margin))
            gold = known * len(limits.start) + tags.take(known)
            return _Batch(batch.mask, tags, gold, layout.plan(corpus.items, batch.places, batch.mask.size))

        batches = list(each(prepare, padded_batches(corpus.lengths, len(limits.start))))
        most = len(corpus.items.attributes) // (layout.size + 1)  # with more, adding up their gradients would tell
        count = min(max(min(len(batches) // _BATCHES_PER_PART, _MOST_PARTS, most) // 2 * 2, 2), len(batches))
        self._parts = [batches[first::count] for first in range(count)]
        self._table, self._gradients = layout.new_table(), [layout.new_table() for _ in self._parts]

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        self._table.ravel()[self._places] = vector[: len(self._places)]
        transitions = self.transition_scores(vector) + self._limits.transitions
        found = list(self._each(self._of_part, self._parts, self._gradients, [transitions] * len(self._parts)))
        for other in self._gradients[1:]:
            self._gradients[0] += other
        of_transitions = np.sum([gradient for _, gradient in found], 0).take(self._transitions)
        gradient = np.concatenate([self._gradients[0].take(self._places), of_transitions], dtype=np.float32)
        return -sum(value for value, _ in found), np.negative(gradient, out=gradient)

    def transition_scores(self, vector: np.ndarray) -> np.ndarray:
        """Return (K, K) the weights that a vector gives the transitions."""
        scores = np.zeros_like(self._limits.transitions)
        scores.put(self._transitions, vector[len(self._places) :])
        return scores

    def _of_part(self, batches: Sequence[_Batch], gradient: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return some batches' log-likelihood and its gradient for the transitions' `scores`, and fill `gradient`."""
        total, of_transitions = 0.0, np.zeros(scores.size)
        gradient.fill(0)
        for mask, tags, gold, plan in batches:
            emissions = np.empty((mask.size + VECTOR, len(scores)), np.float32)[: mask.size]
            sum_planned(plan, self._table, emissions)
            emissions.ravel()[gold] -= self._margin
            batch = new_batch(emissions, scores, self._limits.start, self._limits.end, mask)
            values, found = queries.sums(batch, tags, queries.NO_SETS, Wanted.GRADIENTS)
            add_planned_gradients(plan, found.emissions, gradient)
            total += float(values.sum())
            of_transitions += found.transitions.reshape(len(mask), -1).sum(0)
        return total, of_transitions
