"""The scores of a batch of chains, in the one form that every back end takes, and the checks they share."""

from typing import NamedTuple

import torch
from torch import Tensor

from hf_neurocrf.errors import NeuroCRFError

NO_TAG = -100  # an unknown tag on the way in, a masked position on the way out


class Potentials(NamedTuple):
    """An edge is a (source, destination) pair of labels. The E edges are `legal`'s true entries, row by row.

    `transitions` has one score an edge, in one of three layouts: (E,) for every step alike, (B, T, E) by position,
    or (N, E) for the N unmasked positions alone, in order.
    """

    emissions: Tensor  # (B, T, K)
    transitions: Tensor
    start: Tensor  # (K,) or (B, K)
    end: Tensor  # (K,) or (B, K)
    mask: Tensor  # (B, T) bool
    legal: Tensor  # (K, K) bool


def check_shape(name: str, tensor: Tensor, *shapes: tuple[int, ...]) -> None:
    if not any(tensor.shape == shape for shape in shapes):
        expected = " or ".join(str(shape) for shape in shapes)
        raise NeuroCRFError(f"{name} must have shape {expected}, got {tuple(tensor.shape)}")


def check_edge_scores(potentials: Potentials) -> None:
    """The shape of packed transitions follows from the values of the mask, so a back end checks it as it runs."""
    if potentials.transitions.ndim == 2:
        check_shape("edge_scores", potentials.transitions, (int(potentials.mask.sum()), int(potentials.legal.sum())))


def check_tags(tags: Tensor, mask: Tensor, num_labels: int) -> None:
    wrong = mask & (tags != NO_TAG) & ((tags < 0) | (tags >= num_labels))
    if wrong.any():
        row, position = wrong.nonzero()[0].tolist()
        raise NeuroCRFError(
            f"tag {int(tags[row, position])} at row {row}, position {position} is out of range: "
            f"expected 0 to {num_labels - 1}, or {NO_TAG} for unknown"
        )


def check_paths_exist(totals: Tensor) -> None:
    """`totals` (B,) holds each row's log partition or best score."""
    broken = ~torch.isfinite(totals)
    if broken.any():
        row = int(broken.nonzero()[0])
        cause = "has no legal path: every one scores -inf" if totals[row] < 0 else "has a score that is NaN or +inf"
        raise NeuroCRFError(f"row {row} {cause}")
