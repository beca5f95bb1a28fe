"""Sums of sparse weights, as a classic CRF scores its words, and the gradients of those sums.

Item n has the attributes `attributes[starts[n]:starts[n + 1]]`, with their `amounts`, or 1 each if those are empty.
"""

from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.kernels.support.jit import kernel, routine
from hf_neurocrf.kernels.support.memory import load_native, load_native_up_to, native_lanes, pointer_to, store

IN_ORDER = np.empty((2, 0), np.int64)


@kernel
def sum_weights(
    starts: np.ndarray,
    attributes: np.ndarray,
    amounts: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Set rows of `scores` to the sums of items' weights. `places` (2, N) pairs them, unless it is `IN_ORDER`.

    Attribute a has `weights[offsets[a]:offsets[a + 1]]`, each for one of `columns`, unless it has one for every column.
    """
    width = scores.shape[1]
    for n in range(places.shape[1] or len(scores)):
        item, row = (
            (places[0, n], pointer_to(scores, places[1, n], 0)) if places.size else (n, pointer_to(scores, n, 0))
        )
        for j in range(width):
            row[j] = 0
        for c in range(starts[item], starts[item + 1]):
            first, stop = np.uintp(offsets[np.uintp(attributes[c])]), np.uintp(offsets[np.uintp(attributes[c] + 1)])
            amount = amounts[c] if len(amounts) else np.float32(1)
            if stop - first == width:
                for j in range(width):
                    row[j] += weights[first + np.uintp(j)] * amount
            else:
                for f in range(first, stop):
                    row[columns[f]] += weights[f] * amount


class Plan(NamedTuple):
    """The same sums for a batch, laid out so that no branch depends on an attribute, which is three times as fast.

    A table of weights has whole rows, of whole vectors, for the common attributes, and then the others' single weights.
    """

    starts: np.ndarray  # for each row of the scores, where its whole rows begin
    rows: np.ndarray  # uint32: each one's row in the table
    row_amounts: np.ndarray
    places: np.ndarray  # uint32: for each single weight, its flat place in the scores
    singles: np.ndarray  # uint32: and its flat place in the table
    single_amounts: np.ndarray


@kernel
def sum_planned(plan: Plan, table: np.ndarray, scores: np.ndarray) -> None:
    """Fill the `scores`, after whose end there must be room for a vector."""
    for n in range(len(scores)):
        for j in range(0, table.shape[1], native_lanes(table)):  # the last vector runs on into the next row
            total = load_native_up_to(table, 0, 0, 0, 0.0)
            for c in range(np.uintp(plan.starts[n]), np.uintp(plan.starts[n + 1])):
                weights = load_native(table, np.intp(plan.rows[c]), j)
                total = total + (weights * np.float64(plan.row_amounts[c]) if len(plan.row_amounts) else weights)
            store(scores, n, j, total)
    _add_singles(pointer_to(table, 0, 0), plan.singles, plan.single_amounts, pointer_to(scores, 0, 0), plan.places)


@kernel
def add_planned_gradients(plan: Plan, of_scores: np.ndarray, of_table: np.ndarray) -> None:
    """Given the gradient of the scores, add to that of the table."""
    for n in range(len(of_scores)):
        for j in range(0, of_table.shape[1], native_lanes(of_table)):
            own = load_native_up_to(of_scores, n, j, of_scores.shape[1], 0.0)
            for c in range(np.uintp(plan.starts[n]), np.uintp(plan.starts[n + 1])):
                added = own * np.float64(plan.row_amounts[c]) if len(plan.row_amounts) else own
                store(of_table, np.intp(plan.rows[c]), j, load_native(of_table, np.intp(plan.rows[c]), j) + added)
    source, target = pointer_to(of_scores, 0, 0), pointer_to(of_table, 0, 0)
    _add_singles(source, plan.places, plan.single_amounts, target, plan.singles)


@routine
def _add_singles(source: Any, sources: np.ndarray, amounts: np.ndarray, target: Any, targets: np.ndarray) -> None:
    for n in range(len(sources)):
        target[targets[n]] += source[sources[n]] * amounts[n] if len(amounts) else source[sources[n]]
