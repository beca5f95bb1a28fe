"""The items that a classic CRF scores, and its weights, in the form that `kernels.sparse` reads."""

from typing import NamedTuple

import numpy as np

ONES = np.empty(0, np.float32)  # in place of amounts that are all 1


class Items(NamedTuple):
    """N items, such as words, each with some numbered attributes."""

    starts: np.ndarray  # (N + 1,) int64: where each item's attributes begin
    attributes: np.ndarray  # int32
    amounts: np.ndarray  # float32: what each attribute's weights are multiplied by, or `ONES`


class Weights(NamedTuple):
    """The weights of A attributes, each of which has them for some of the columns, in their order."""

    offsets: np.ndarray  # (A + 1,) int32: where each attribute's weights begin
    columns: np.ndarray  # (F,) int16, which may be empty if every attribute has a weight for every column
    values: np.ndarray  # (F,) float32

    @classmethod
    def of_pairs(cls, pairs: np.ndarray, values: np.ndarray, count: int, width: int) -> "Weights":
        """Make the weights of `count` attributes from sorted `pairs`, each of which is attribute * width + column."""
        offsets = np.searchsorted(pairs, np.arange(count + 1) * width).astype(np.int32)
        return cls(offsets, (pairs % width).astype(np.int16), values.astype(np.float32))

    def pairs(self, width: int) -> np.ndarray:
        """Return attribute * width + column for each weight."""
        return np.repeat(np.arange(len(self.offsets) - 1) * width, np.diff(self.offsets)) + self.columns

    def is_sound(self, count: int, width: int) -> bool:
        """Tell whether these are finite weights of `count` attributes. The kernels check no bounds."""
        offsets, columns, values = self
        kinds = [(each.dtype, each.shape) for each in self]
        if kinds != [("int32", (count + 1,)), ("int16", (columns.size and values.size,)), ("float32", (values.size,))]:
            return False
        if (
            (offsets[0], offsets[-1]) != (0, len(values))
            or (np.diff(offsets) < 0).any()
            or not np.isfinite(values).all()
        ):
            return False
        if len(columns) < len(values):
            return bool((np.diff(offsets) == width).all())
        in_order = (np.diff(self.pairs(width)) > 0).all()
        return bool(in_order and ((columns >= 0) & (columns < width)).all())
