"""The distribution over label paths: checks its input once, then asks a back end."""

from typing import Literal, Self

import torch
from torch import Tensor

from hf_neurocrf.chain import cpu, reference
from hf_neurocrf.chain.potentials import Potentials, check_shape
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_LABELS

Backend = Literal["auto", "numba", "torch"]

_BACKENDS = {"numba": cpu, "torch": reference}
# Both ends of this range, and 0, stay distinct in float16 and bfloat16.
_LOGIT_RANGE = (-1e4, -1e-3)


class ChainCRF:
    """A batch of linear-chain CRFs. A path y scores

        start[y_first] + sum_t emissions[t, y_t] + sum_{t after first} transitions[t, y_prev, y_t] + end[y_last]

    and -inf forbids it. Results are float64 if the emissions or transitions are, else float32.

    Args:
        emissions: (B, T, K).
        transitions: (K, K), or (B, T, K, K) where `[:, t]` scores the step into position t. Rows are the source label.
        mask: (B, T), true at the chain's steps. A masked position behaves as a deleted one, wherever it is.
        start, end: (K,) or (B, K).
        backend: "numba" (CPU kernels), "torch" (the reference), or "auto" for the kernels where they can run.
    """

    def __init__(
        self,
        emissions: Tensor,
        transitions: Tensor,
        *,
        mask: Tensor | None = None,
        start: Tensor | None = None,
        end: Tensor | None = None,
        backend: Backend = "auto",
    ) -> None:
        batch, length, labels = _sizes(emissions)
        check_shape("transitions", transitions, (labels, labels), (batch, length, labels, labels))
        legal = emissions.new_ones((labels, labels), dtype=torch.bool)
        self._hold(emissions, transitions.flatten(-2), legal, mask, start, end, backend)

    @classmethod
    def from_edges(
        cls,
        emissions: Tensor,
        edge_scores: Tensor,
        legal: Tensor,
        *,
        mask: Tensor | None = None,
        start: Tensor | None = None,
        end: Tensor | None = None,
        backend: Backend = "auto",
    ) -> Self:
        """A chain with scores for legal label pairs only, at unmasked positions only.

        `legal` (K, K) marks E pairs. `edge_scores` (N, E) has a row for each unmasked position, in the order of
        `emissions[mask]`, and a column for each pair, in the order of `legal.nonzero()`.
        """
        *_, labels = _sizes(emissions)
        check_shape("legal", legal, (labels, labels))
        if edge_scores.ndim != 2:
            raise NeuroCRFError(f"edge_scores must have shape (N, E), got {tuple(edge_scores.shape)}")
        self = cls.__new__(cls)
        self._hold(emissions, edge_scores, legal.bool(), mask, start, end, backend)
        return self

    def _hold(
        self,
        emissions: Tensor,
        transitions: Tensor,
        legal: Tensor,
        mask: Tensor | None,
        start: Tensor | None,
        end: Tensor | None,
        backend: Backend,
    ) -> None:
        batch, length, labels = emissions.shape
        mask = emissions.new_ones((batch, length), dtype=torch.bool) if mask is None else mask.bool()
        start = emissions.new_zeros(labels) if start is None else start
        end = emissions.new_zeros(labels) if end is None else end
        check_shape("mask", mask, (batch, length))
        check_shape("start", start, (labels,), (batch, labels))
        check_shape("end", end, (labels,), (batch, labels))
        self.backend = _choose_backend(backend, emissions.device)
        self.emissions, self.mask = emissions, mask
        self._dtype = torch.float64 if torch.float64 in (emissions.dtype, transitions.dtype) else torch.float32
        dtype = self._dtype
        self._potentials = Potentials(
            emissions.to(dtype), transitions.to(dtype), start.to(dtype), end.to(dtype), mask, legal
        )

    def log_partition(self) -> Tensor:
        """(B,) log of the summed weight of all paths: 0 for a row with no steps. Differentiable."""
        return _BACKENDS[self.backend].log_partition(self._potentials).to(self._dtype)

    def log_prob(self, tags: Tensor) -> Tensor:
        """(B,) log-probability of `tags` (B, T), summed over any that are -100. Differentiable."""
        check_shape("tags", tags, tuple(self.mask.shape))
        if tags.is_floating_point():
            raise NeuroCRFError(f"tags must be integers, got {tags.dtype}")
        return _BACKENDS[self.backend].log_prob(self._potentials, tags.long()).to(self._dtype)

    def argmax(self) -> Tensor:
        """(B, T) the Viterbi path, -100 where masked."""
        return _BACKENDS[self.backend].argmax(self._detached())

    def marginals(self) -> Tensor:
        """(B, T, K) posterior probability of each label, 0 where masked."""
        return _BACKENDS[self.backend].marginals(self._detached()).to(self._dtype)

    def viterbi_logits(self) -> Tensor:
        """(B, T, K) finite scores whose argmax is the Viterbi path, even under ties or in half precision.

        The path's label scores 0. Any other scores what the best path through it loses to the Viterbi path, kept
        between -1e4 and -1e-3. All are 0 where masked.
        """
        path, gaps = _BACKENDS[self.backend].max_marginals(self._detached())
        on_path = path[..., None] == torch.arange(gaps.shape[-1], device=gaps.device)
        return gaps.clamp(*_LOGIT_RANGE).masked_fill(on_path | ~self.mask[..., None], 0).to(self._dtype)

    def segment_probabilities(self, segments: Tensor, kinds: Tensor, joins: Tensor) -> Tensor:
        """(S,) total probability of the paths that hold exactly each segment. Computed on the CPU.

        A path's segments are its longest runs of steps whose neighbouring labels join.

        Args:
            segments: (S, 4): row, first step, step after the last, kind. Steps count unmasked positions from 0.
            kinds: (K,) the kind of each label.
            joins: (K, K) true where the second label continues the first one's segment.
        """
        labels = len(self._potentials.legal)
        check_shape("segments", segments, (len(segments), 4))
        check_shape("kinds", kinds, (labels,))
        check_shape("joins", joins, (labels, labels))
        potentials = Potentials(*(tensor.cpu() for tensor in self._detached()))
        found = cpu.segment_probabilities(potentials, segments.long().cpu(), kinds.long().cpu(), joins.bool().cpu())
        return found.to(self.mask.device, self._dtype)

    def _detached(self) -> Potentials:
        return Potentials(*(tensor.detach() for tensor in self._potentials))


def _sizes(emissions: Tensor) -> tuple[int, int, int]:
    if emissions.ndim != 3 or emissions.shape[2] == 0:
        raise NeuroCRFError(f"emissions must have shape (B, T, K) with K > 0, got {tuple(emissions.shape)}")
    batch, length, labels = emissions.shape
    if labels > MAX_LABELS:
        raise NeuroCRFError(f"{labels:,} labels are more than the limit of {MAX_LABELS:,}")
    return batch, length, labels


def _choose_backend(backend: Backend, device: torch.device) -> str:
    if backend == "auto":
        return "numba" if device.type == "cpu" else "torch"
    if backend not in _BACKENDS:
        raise NeuroCRFError(f"unknown backend {backend!r}: choose auto, numba or torch")
    if backend == "numba" and device.type != "cpu":
        raise NeuroCRFError(f"the numba backend runs on the CPU, but the scores are on {device}")
    return backend
