"""pytorch-crf's interface."""

import torch
from torch import Tensor, nn

from hf_neurocrf.chain.distribution import ChainCRF
from hf_neurocrf.chain.potentials import as_lists
from hf_neurocrf.errors import NeuroCRFError

_REDUCTIONS = ("none", "sum", "mean", "token_mean")


class CRF(nn.Module):
    """A drop-in for `torchcrf.CRF`, with its arguments, results and state-dict keys.

    Beyond it: a mask may have any pattern, a masked tag may have any value, and an unmasked -100 is an unknown tag.
    Tensors are (T, B, ...), or (B, T, ...) if `batch_first`.
    """

    def __init__(self, num_tags: int, batch_first: bool = False) -> None:
        if num_tags <= 0:
            raise NeuroCRFError(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Uniform in (-0.1, 0.1). The same seed gives the same values as in pytorch-crf."""
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """The log-likelihood of `tags`: for each sentence ("none"), or its "sum", "mean" or "token_mean"."""
        if reduction not in _REDUCTIONS:
            raise NeuroCRFError(f"invalid reduction: {reduction}; choose {', '.join(_REDUCTIONS)}")
        chain = self.distribution(emissions, mask)
        likelihoods = chain.log_prob(self._batch_first("tags", tags, emissions))
        if reduction == "none":
            return likelihoods
        if reduction == "token_mean":
            return likelihoods.sum() / chain.mask.sum().clamp(min=1)
        return likelihoods.sum() if reduction == "sum" else likelihoods.mean()

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Each sentence's best tags, at its unmasked positions."""
        return as_lists(self.distribution(emissions, mask).argmax())

    def distribution(self, emissions: Tensor, mask: Tensor | None = None) -> ChainCRF:
        """The chain, for every other query. Its tensors are always batch first."""
        if emissions.ndim != 3:
            raise NeuroCRFError(f"emissions must have dimension of 3, got {emissions.ndim}")
        if emissions.shape[2] != self.num_tags:
            raise NeuroCRFError(f"expected last dimension of emissions is {self.num_tags}, got {emissions.shape[2]}")
        return ChainCRF(
            emissions if self.batch_first else emissions.transpose(0, 1),
            self.transitions,
            mask=None if mask is None else self._batch_first("mask", mask, emissions),
            start=self.start_transitions,
            end=self.end_transitions,
        )

    def _batch_first(self, name: str, tensor: Tensor, emissions: Tensor) -> Tensor:
        if tensor.shape != emissions.shape[:2]:
            raise NeuroCRFError(
                f"the first two dimensions of emissions and {name} must match, "
                f"got {tuple(emissions.shape[:2])} and {tuple(tensor.shape)}"
            )
        return tensor if self.batch_first else tensor.T
