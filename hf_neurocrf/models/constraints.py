"""What a scheme allows, as tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hf_neurocrf.tags.label_lists import usual_tags
from hf_neurocrf.tags.schemes import scheme_of_model


class Constraints(NamedTuple):
    """Which label paths are legal. A head takes these, and gives every other path probability 0.

    Attributes:
        pairs: (K, K) bool, true where the column's label may follow the row's.
        start: (K,) bool, true where a label may begin a sentence.
        end: (K,) bool, true where a label may end one.

    Examples:
        >>> from hf_neurocrf import Constraints
        >>> Constraints.from_labels(["O", "B-PER", "I-PER"]).start.tolist()
        [True, True, False]
    """

    pairs: Tensor
    start: Tensor
    end: Tensor

    @classmethod
    def from_labels(cls, labels: Sequence[str], scheme: str | None = None) -> "Constraints":
        """Make the constraints of a tagging scheme.

        Args:
            labels: the K labels, in the order of their ids. Beside span tags, a filler such as PAD or X is on no path.
            scheme: such as "IOB2" or "BIOES". By default it is recognised from the labels.

        Raises:
            NeuroCRFError: if a label is not part of the scheme.
        """
        tags = usual_tags(labels, scheme)
        return cls.from_table(scheme_of_model(tags, scheme).legal_table(tags))

    @classmethod
    def from_table(cls, legal: Sequence[Sequence[bool]]) -> "Constraints":
        """Make constraints from a (K + 1, K + 1) table, whose row and column 0 stand for the edges of a sentence."""
        table = torch.tensor(legal, device="cpu")  # named, because from_pretrained builds models on the meta device
        return cls(table[1:, 1:].contiguous(), table[0, 1:].clone(), table[1:, 0].clone())

    @classmethod
    def none(cls, num_labels: int) -> "Constraints":
        """Make constraints that allow every path over `num_labels` labels."""
        shapes = [(num_labels, num_labels), (num_labels,), (num_labels,)]
        return cls(*(torch.ones(shape, dtype=torch.bool, device="cpu") for shape in shapes))

    def unused_labels(self) -> list[int]:
        """Return the ids of the labels that nothing may precede or follow, as is so for a filler such as PAD."""
        is_used = self.pairs.any(0) | self.pairs.any(1) | self.start | self.end
        return [index for index, used in enumerate(is_used.tolist()) if not used]

    def equals(self, other: "Constraints") -> bool:
        """Tell whether `other` allows exactly the same pairs, starts and ends."""
        return all(map(torch.equal, self, other))
