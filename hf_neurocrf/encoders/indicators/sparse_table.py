"""A table of weights that stores only those that are not 0."""

import torch
from torch import Tensor, nn


class SparseTable(nn.Module):
    """Takes the place of an `nn.Embedding`. Its tensors are those of `linear.weights.Weights`."""

    offsets: Tensor
    columns: Tensor
    sparse = False  # as `nn.Embedding` says of its gradient

    def __init__(self, rows: int, width: int, count: int) -> None:
        super().__init__()
        self.shape = rows, width
        self.values = nn.Parameter(torch.zeros(count))
        self.register_buffer("offsets", torch.zeros(rows + 1, dtype=torch.int32))
        self.register_buffer("columns", torch.zeros(count, dtype=torch.int16))

    @property
    def weight(self) -> Tensor:
        """The whole table, which is built anew each time."""
        # A weight's row is the number of rows that end at or before it. ONNX has this much, and no search.
        ends = self.offsets[1:].long()
        ending = ends.new_zeros(len(self.values) + 1).scatter_add(0, ends, torch.ones_like(ends))
        places = ending.cumsum(0)[:-1] * self.shape[1] + self.columns.long()
        return self.values.new_zeros(self.shape[0] * self.shape[1]).scatter(0, places, self.values).view(self.shape)
