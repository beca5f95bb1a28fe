"""The scores of a batch of chains, in the one form that every back end takes, and the checks they share."""

from collections.abc import Callable
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from hf_neurocrf.errors import DivergedError, NeuroCRFError

NO_TAG = -100  # an unknown tag on the way in, a masked position on the way out

_FEW_TAGS = 256  # for so few, calling numpy costs more than it saves


class Layout(IntEnum):
    """Of transitions."""

    SHARED = 0  # (K, K)
    BY_POSITION = 1  # (B, T, K, K)
    PACKED = 2  # (N, E): the N unmasked positions in order, and the E true entries of `legal`, row by row


class Wanted(IntEnum):
    """How much of a sum over paths to compute. Each includes those before it."""

    VALUES = 0
    MARGINALS = 1
    GRADIENTS = 2


class Potentials(NamedTuple):
    """The scores share one dtype, float32 or float64. An edge is a (source, destination) pair of labels."""

    emissions: Tensor  # (B, T, K)
    transitions: Tensor
    start: Tensor  # (K,) or (B, K)
    end: Tensor  # (K,) or (B, K)
    mask: Tensor  # (B, T) bool
    legal: Tensor | None = None  # (K, K) bool, in the packed layout alone

    @property
    def layout(self) -> Layout:
        if self.legal is not None:
            return Layout.PACKED
        return Layout.SHARED if self.transitions.ndim == 2 else Layout.BY_POSITION

    @property
    def needs_gradient(self) -> bool:
        return torch.is_grad_enabled() and any(scores.requires_grad for scores in self[:4])

    def shapes_of_sums(self, wanted: int) -> list[tuple[int, ...]]:
        """Each row's value, then its gradients: of emissions; then of transitions, start and end."""
        batch, length, labels = self.emissions.shape
        edges = (batch, labels, labels) if self.layout == Layout.SHARED else tuple(self.transitions.shape)
        shapes = [(batch,), (batch, length, labels), edges, (batch, labels), (batch, labels)]
        return shapes if wanted == Wanted.GRADIENTS else shapes[: wanted + 1]

    def map_scores(self, function: Callable[[Tensor], Tensor]) -> "Potentials":
        return Potentials(*[function(scores) for scores in self[:4]], self.mask, self.legal)  # type: ignore[call-arg]

    def cpu(self) -> "Potentials":
        legal = None if self.legal is None else self.legal.cpu()
        return self.map_scores(Tensor.cpu)._replace(mask=self.mask.cpu(), legal=legal)

    def given(self, tags: Tensor | None, allowed: Tensor | None) -> "Potentials":
        """Only the paths that have `tags` (B, T), where they are known, and keep to `allowed` (B, T, K)."""
        emissions = self.emissions
        if tags is not None:
            check_tags(tags, self.mask, emissions.shape[2])
            other = tags[..., None] != torch.arange(emissions.shape[2], device=tags.device)
            emissions = emissions.masked_fill(other & (tags != NO_TAG)[..., None], -torch.inf)
        return self._replace(emissions=emissions if allowed is None else emissions.masked_fill(~allowed, -torch.inf))

    def support(self) -> "Potentials":
        """The same paths, all scoring 0."""
        return self.map_scores(lambda scores: torch.zeros_like(scores).masked_fill(scores == -torch.inf, -torch.inf))

    def by_position(self, missing: float = -torch.inf) -> "Potentials":
        """The same chain, with (B, T, K, K) transitions. Those that it has no score for are `missing`."""
        *shape, labels = self.emissions.shape
        if self.legal is None:
            return self._replace(transitions=self.transitions.expand(*shape, labels, labels))
        check_edge_scores(self)
        dense = self.transitions.new_full((*shape, labels, labels), missing)
        return self._replace(
            transitions=dense.masked_scatter(self.mask[..., None, None] & self.legal, self.transitions), legal=None
        )


def as_lists(paths: Tensor) -> list[list[int]]:
    """Each row of (B, T) tags, without its masked positions."""
    if paths.numel() < _FEW_TAGS:
        return [[tag for tag in path if tag != NO_TAG] for path in paths.tolist()]
    padded = paths.numpy(force=True)
    kept = padded != NO_TAG
    tags = padded[kept].tolist()
    return [tags[first:stop] for first, stop in pairwise(accumulate(kept.sum(1).tolist(), initial=0))]


def widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64  # MPS has no float64


def check_shape(name: str, tensor: Tensor, *shapes: tuple[int, ...]) -> None:
    """The tensor must have the one shape given, or one of the two."""
    if tensor.shape != shapes[0] and tensor.shape != shapes[-1]:
        expected = " or ".join(str(shape) for shape in shapes)
        raise NeuroCRFError(f"{name} must have shape {expected}, got {tuple(tensor.shape)}")


def check_edge_scores(potentials: Potentials) -> None:
    """The shape of packed transitions follows from the values of the mask, so a back end checks it as it runs."""
    if potentials.legal is not None:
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
        if totals[row] < 0:
            raise NeuroCRFError(f"row {row} has no legal path: every one scores -inf")
        raise DivergedError(f"row {row} has a score that is NaN or +inf")
