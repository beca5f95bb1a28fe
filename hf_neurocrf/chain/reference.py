"""The chain in plain torch, in log space. It runs on any device, and the kernels are tested against it."""

from collections.abc import Callable, Sequence
from math import inf

import torch
from torch import Tensor

from hf_neurocrf.chain.potentials import NO_TAG, Potentials, check_edge_scores, check_paths_exist, check_tags

Reduce = Callable[[Tensor, int], Tensor]


def log_partition(potentials: Potentials) -> Tensor:
    return _Trellis(potentials).forward(_logsumexp)[1]


def log_prob(potentials: Potentials, tags: Tensor) -> Tensor:
    num_labels = potentials.emissions.shape[-1]
    check_tags(tags, potentials.mask, num_labels)
    tags = tags[..., None]
    other = (tags != NO_TAG) & (tags != torch.arange(num_labels, device=tags.device))
    matching = log_partition(potentials._replace(emissions=torch.where(other, -inf, potentials.emissions)))
    # With no path at all the difference would be NaN. Rounding must not lift it above 0.
    return (matching - log_partition(potentials).nan_to_num(torch.nan, inf, 0.0)).clamp(max=0)


def marginals(potentials: Potentials) -> Tensor:
    return _Trellis(potentials).through(_logsumexp).exp() * potentials.mask[..., None]


def max_marginals(potentials: Potentials) -> tuple[Tensor, Tensor]:
    return argmax(potentials), _Trellis(potentials).through(torch.amax)


def argmax(potentials: Potentials) -> Tensor:
    trellis = _Trellis(potentials)
    alpha, best = trellis.forward(torch.amax)
    check_paths_exist(best)
    mask = potentials.mask
    path = torch.full(mask.shape, NO_TAG, device=mask.device)
    rows = torch.arange(len(mask), device=mask.device)
    onward = trellis.end
    for t in reversed(range(mask.shape[1])):
        tag = (alpha[t] + onward).argmax(-1)
        path[:, t] = torch.where(mask[:, t], tag, NO_TAG)
        onward = torch.where(mask[:, t, None], trellis.transitions(t)[rows, :, tag], onward)
    return path


def _logsumexp(scores: Tensor, dim: int) -> Tensor:
    """As torch.logsumexp, but with gradient 0 rather than NaN where every score is -inf."""
    dead = (scores == -inf).all(dim, keepdim=True)
    return scores.masked_fill(dead, 0).logsumexp(dim).masked_fill(dead.squeeze(dim), -inf)


class _Trellis:
    """The two recursions, for sums or maxima. Each carries its state unchanged across a masked position."""

    def __init__(self, potentials: Potentials) -> None:
        check_edge_scores(potentials)
        emissions, transitions, start, end, mask, self.legal = potentials
        self.mask = mask
        self.first = mask & (mask.cumsum(1) == 1)
        self.dtype = torch.float32 if mask.device.type == "mps" else torch.float64  # MPS has no float64
        self.emissions = emissions.masked_fill(~mask[..., None], 0).to(self.dtype)
        self.start, self.end = (scores.to(self.dtype).expand(len(mask), -1) for scores in (start, end))
        if transitions.ndim == 2:
            padded = transitions.new_zeros(*mask.shape, transitions.shape[-1])
            transitions = padded.masked_scatter(mask[..., None], transitions)
        if transitions.ndim == 3:
            # What is never used may hold anything, NaN included, and must reach neither value nor gradient.
            transitions = transitions.masked_fill((self.first | ~mask)[..., None], 0)
            self.edge_scores: Sequence[Tensor] = transitions.unbind(1)
        else:
            self.edge_scores = [transitions.to(self.dtype).expand(len(mask), -1)] * mask.shape[1]

    def transitions(self, t: int) -> Tensor:
        """(B, K, K) scores of the step into position t."""
        scores = self.edge_scores[t].to(self.dtype)
        return scores.new_full((len(scores), *self.legal.shape), -inf).masked_scatter(self.legal, scores)

    def forward(self, reduce: Reduce) -> tuple[list[Tensor], Tensor]:
        # alpha_t(j) = emissions_t(j) + reduce_i(alpha_{t-1}(i) + transitions_t(i, j))
        alpha = torch.zeros_like(self.start)
        alphas = []
        for t, emissions in enumerate(self.emissions.unbind(1)):
            arrival = reduce(alpha[:, :, None] + self.transitions(t), 1)
            arrival = torch.where(self.first[:, t, None], self.start, arrival)
            alpha = torch.where(self.mask[:, t, None], arrival + emissions, alpha)
            alphas.append(alpha)
        # A row with no steps has one path, the empty one. The sum of nothing keeps T = 0 in the autograd graph.
        return alphas, torch.where(self.mask.any(1), reduce(alpha + self.end, 1), self.emissions[:, :0].sum((1, 2)))

    def through(self, reduce: Reduce) -> Tensor:
        """(B, T, K): the paths through each label, reduced, less all paths reduced. 0 where masked."""
        alpha, total = self.forward(reduce)
        check_paths_exist(total)
        # beta_{t-1}(i) = reduce_j(transitions_t(i, j) + emissions_t(j) + beta_t(j))
        beta = self.end
        through = torch.zeros_like(self.emissions)
        for t in reversed(range(len(alpha))):
            step = self.mask[:, t, None]
            through[:, t] = torch.where(step, alpha[t] + beta - total[:, None], 0)
            beta = torch.where(step, reduce(self.transitions(t) + (self.emissions[:, t] + beta)[:, None], 2), beta)
        return through
