"""pytorch-crf's interface."""

import torch
from torch import Tensor, nn

from hf_neurocrf.chain.backends import Backend
from hf_neurocrf.chain.distribution import ChainCRF
from hf_neurocrf.chain.potentials import as_lists
from hf_neurocrf.errors import NeuroCRFError

_REDUCTIONS = ("none", "sum", "mean", "token_mean")


class CRF(nn.Module):
    """A drop-in for `torchcrf.CRF`, with its arguments, results and state-dict keys.

    Beyond it: a mask may have any pattern, a masked tag may have any value, and an unmasked -100 is an unknown tag.
    Tensors are (T, B, ...), or (B, T, ...) if `batch_first`.
    """

    backend: Backend = "auto"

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
        for parameter in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(parameter, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """The log-likelihood of `tags`: for each sentence ("none"), or its "sum", "mean" or "token_mean"."""
        if reduction not in _REDUCTIONS:
            raise NeuroCRFError(f"invalid reduction: {reduction}; choose {', '.join(_REDUCTIONS)}")
        self._validate(emissions, tags)
        chain = self.distribution(emissions, mask)
        likelihoods = chain.log_prob(tags if self.batch_first else tags.T)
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
        self._validate(emissions, mask=mask)
        return self._chain(emissions, mask, self.batch_first)

    def _chain(self, emissions: Tensor, mask: Tensor | None, batch_first: bool = False) -> ChainCRF:
        if not batch_first:
            emissions, mask = emissions.transpose(0, 1), None if mask is None else mask.T
        start, end = self.start_transitions, self.end_transitions
        return ChainCRF(emissions, self.transitions, mask=mask, start=start, end=end, backend=self.backend)

    # The rest are private in pytorch-crf too, but its users' subclasses call them. The last three are time first.

    def _validate(self, emissions: Tensor, tags: Tensor | None = None, mask: Tensor | None = None) -> None:
        shape = emissions.shape
        if len(shape) != 3:
            raise NeuroCRFError(f"emissions must have dimension of 3, got {len(shape)}")
        if shape[2] != self.num_tags:
            raise NeuroCRFError(f"expected last dimension of emissions is {self.num_tags}, got {shape[2]}")
        for name, tensor in (("tags", tags), ("mask", mask)):
            if tensor is not None and tensor.shape != shape[:2]:
                raise NeuroCRFError(
                    f"the first two dimensions of emissions and {name} must match, "
                    f"got {tuple(shape[:2])} and {tuple(tensor.shape)}"
                )

    def _compute_score(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        return self._chain(emissions, mask).given(tags.T).log_partition()

    def _compute_normalizer(self, emissions: Tensor, mask: Tensor) -> Tensor:
        return self._chain(emissions, mask).log_partition()

    def _viterbi_decode(self, emissions: Tensor, mask: Tensor) -> list[list[int]]:
        return as_lists(self._chain(emissions, mask).argmax())
