"""The weights as training lays them out: see `kernels.sparse.Plan`."""

import numpy as np

from hf_neurocrf.kernels.sparse import Plan
from hf_neurocrf.kernels.support.memory import aligned_empty
from hf_neurocrf.linear.weights import ONES, Items

VECTOR = 16  # float32 values in a cache line


class TableLayout:
    """Where each weight is in a table.

    Args:
        pairs: attribute * labels + label, sorted, for each weight.
        count, labels: how many attributes and labels there are.

    Attributes:
        places: each weight's flat place in the table.
        size: how many floats the table has.
    """

    def __init__(self, pairs: np.ndarray, count: int, labels: int) -> None:
        self._labels, self._width = labels, -(-labels // VECTOR) * VECTOR
        attributes, columns = np.divmod(pairs, labels)
        counts = np.bincount(attributes, minlength=count)
        self._is_whole = counts > self._width // VECTOR  # then adding a row is the quicker
        self._counts = np.where(self._is_whole, 0, counts).astype(np.int32)
        self._first_single = int(self._is_whole.sum()) * self._width
        # A whole attribute's row, or the place of another's first weight.
        firsts = self._first_single + self._counts.cumsum() - self._counts
        self._firsts = np.where(self._is_whole, self._is_whole.cumsum() - 1, firsts).astype(np.uint32)
        is_single = ~self._is_whole[attributes]
        self._columns = columns[is_single].astype(np.uint32)
        self.places = self._firsts[attributes] * np.intp(self._width) + columns
        self.places[is_single] = self._first_single + np.arange(len(self._columns))
        self.size = self._first_single + len(self._columns)

    def new_table(self) -> np.ndarray:
        """Return a table of zeros."""
        table = aligned_empty(self.size // self._width + 1, self._width)
        table.fill(0)
        return table

    def plan(self, items: Items, places: np.ndarray, rows: int) -> Plan:
        """Plan the sums for `places` (2, N): some items, with their rising rows among so many rows of scores."""
        counts = items.starts[places[0] + 1] - items.starts[places[0]]
        chosen = _runs(items.starts[places[0]], counts)
        attributes, row_of = items.attributes[chosen], np.repeat(places[1], counts)
        amounts = items.amounts[chosen] if len(items.amounts) else np.ones(len(chosen), np.float32)
        # An amount of 0, as of a feature that is False, can give an attribute a weight, but changes no score.
        is_whole, counts_here = self._is_whole[attributes], amounts != 0
        whole, others = np.flatnonzero(is_whole & counts_here), np.flatnonzero(~is_whole & counts_here)
        singles = _runs(self._firsts[attributes[others]], counts := self._counts[attributes[others]])
        flat = np.repeat(row_of[others] * self._labels, counts) + self._columns[singles - self._first_single]
        return Plan(
            row_of[whole].searchsorted(np.arange(rows + 1)),
            self._firsts[attributes[whole]],
            unless_ones(amounts[whole]),
            flat.astype(np.uint32),
            singles.astype(np.uint32),
            unless_ones(np.repeat(amounts[others], counts)),
        )


def unless_ones(amounts: np.ndarray) -> np.ndarray:
    """Return the amounts, or `ONES` in their place."""
    return ONES if (amounts == 1).all() else amounts


def _runs(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the numbers in runs that start at `firsts`, one run after another."""
    return np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
