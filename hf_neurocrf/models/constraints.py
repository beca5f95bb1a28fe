"""What a scheme allows, as tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hf_neurocrf.tags.schemes import scheme_of_labels


class Constraints(NamedTuple):
    pairs: Tensor  # (K, K) bool: the second label may follow the first
    start: Tensor  # (K,) bool
    end: Tensor  # (K,) bool

    @classmethod
    def from_labels(cls, labels: Sequence[str], scheme: str | None = None) -> "Constraints":
        """Those of the named scheme, or of the one that the labels suggest."""
        allows = scheme_of_labels(labels, scheme).allows
        states = [None, *labels]
        # The device is named because from_pretrained builds models on the meta device.
        table = torch.tensor([[allows(previous, label) for label in states] for previous in states], device="cpu")
        return cls(table[1:, 1:].contiguous(), table[0, 1:].clone(), table[1:, 0].clone())

    @classmethod
    def none(cls, num_labels: int) -> "Constraints":
        shapes = [(num_labels, num_labels), (num_labels,), (num_labels,)]
        return cls(*(torch.ones(shape, dtype=torch.bool, device="cpu") for shape in shapes))

    def equals(self, other: "Constraints") -> bool:
        return all(map(torch.equal, self, other))
