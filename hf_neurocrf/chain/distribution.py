"""The distribution over label paths: checks its input once, then asks a back end."""

from copy import copy
from numbers import Integral
from typing import Self

import torch
from torch import Tensor

from hf_neurocrf.chain import cpu, information
from hf_neurocrf.chain.backends import BACKENDS, Backend, choose_backend
from hf_neurocrf.chain.potentials import NO_TAG, Potentials, check_shape, widest_dtype
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_LABELS, MAX_PATH_TAGS, MAX_PATHS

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
        backend: "numba" (CPU), "triton" (CUDA), "torch" (the reference), or "auto" for kernels where they can run.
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
        self._hold(emissions, transitions, None, mask, start, end, backend)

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
        legal: Tensor | None,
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
        self.emissions, self.mask = emissions, mask
        self._dtype = dtype = torch.float64 if torch.float64 in (emissions.dtype, transitions.dtype) else torch.float32
        scores = [given if given.dtype == dtype else given.to(dtype) for given in (emissions, transitions, start, end)]
        self._potentials = Potentials._make([*scores, mask, legal])
        self.backend = choose_backend(backend, self._potentials)

    def given(self, tags: Tensor | None = None, allowed: Tensor | None = None) -> Self:
        """The distribution over the paths that fit `tags` and `allowed`, as `log_prob` takes them."""
        return self._with(self._potentials.given(*self._checked(tags, allowed)))

    def biased(self, bias: Tensor) -> Self:
        """The chain with `bias` (K,) added to each step's emissions."""
        emissions = self._potentials.emissions
        check_shape("bias", bias, (emissions.shape[2],))
        return self._with(self._potentials._replace(emissions=emissions + bias.to(emissions)))

    def log_partition(self) -> Tensor:
        """(B,) log of the summed weight of all paths: 0 for a row with no steps. Differentiable."""
        return BACKENDS[self.backend].log_partition(self._potentials).to(self._dtype)

    def log_prob(self, tags: Tensor | None = None, allowed: Tensor | None = None) -> Tensor:
        """(B,) log of the total probability of the paths that fit. Differentiable.

        Args:
            tags: (B, T), -100 where any label fits.
            allowed: (B, T, K), false where a label does not fit.
        """
        tags = torch.full_like(self.mask, NO_TAG, dtype=torch.long) if tags is None else tags
        return BACKENDS[self.backend].log_prob(self._potentials, *self._checked(tags, allowed)).to(self._dtype)

    def marginals(self) -> Tensor:
        """(B, T, K) posterior probability of each label, 0 where masked."""
        return BACKENDS[self.backend].marginals(self._potentials).to(self._dtype)

    def pair_marginals(self) -> Tensor:
        """(B, T, K, K) posterior of each pair of labels on the step into t; 0 where masked, and at a first step."""
        potentials = self._potentials if self._potentials.legal is not None else self._potentials.by_position()
        edges = BACKENDS[self.backend].expectations(potentials)[2].to(self._dtype)
        return potentials._replace(transitions=edges).by_position(missing=0).transitions

    def segment_probabilities(self, segments: Tensor, kinds: Tensor, joins: Tensor) -> Tensor:
        """(S,) total probability of the paths that hold exactly each segment.

        A path's segments are its longest runs of steps whose neighbouring labels join.

        Args:
            segments: (S, 4): row, first step, step after the last, kind. Steps count unmasked positions from 0.
            kinds: (K,) the kind of each label.
            joins: (K, K) true where the second label continues the first one's segment.
        """
        labels = self.emissions.shape[2]
        check_shape("segments", segments, (len(segments), 4))
        check_shape("kinds", kinds, (labels,))
        check_shape("joins", joins, (labels, labels))
        asked = (segments.long().cpu(), kinds.long().cpu(), joins.bool().cpu())
        return cpu.segment_probabilities(self._potentials.cpu(), *asked).to(self.mask.device)

    def entropy(self) -> Tensor:
        """(B,) in nats. Differentiable, as the next two are."""
        return self.cross_entropy(self)

    def cross_entropy(self, other: "ChainCRF") -> Tensor:
        """(B,) -sum_y p(y) log q(y), where q is `other`: a chain of either rank, with the same mask."""
        return information.cross_entropy(self.backend, self._potentials, other._potentials).to(self._dtype)

    def kl_divergence(self, other: "ChainCRF") -> Tensor:
        """(B,) KL(self || other)."""
        crossed, own = (information.cross_entropy(self.backend, self._potentials, q._potentials) for q in (other, self))
        return (crossed - own).clamp(min=0).to(self._dtype)

    def count(self) -> Tensor:
        """(B,) how many paths are legal, as float64: to twelve digits, and inf past 1e308."""
        support = self._potentials.support().map_scores(lambda scores: scores.to(widest_dtype(scores.device)))
        return BACKENDS[self.backend].log_partition(support).exp().round()

    def argmax(self) -> Tensor:
        """(B, T) the Viterbi path, -100 where masked."""
        return BACKENDS[self.backend].argmax(self._potentials)

    def viterbi_logits(self) -> Tensor:
        """(B, T, K) finite scores whose argmax is the Viterbi path, even under ties or in half precision.

        The path's label scores 0. Any other scores what the best path through it loses to the Viterbi path, kept
        between -1e4 and -1e-3. All are 0 where masked.
        """
        path, gaps = BACKENDS[self.backend].max_marginals(self._potentials)
        on_path = path[..., None] == torch.arange(gaps.shape[-1], device=gaps.device)
        return gaps.clamp(*_LOGIT_RANGE).masked_fill(on_path | ~self.mask[..., None], 0).to(self._dtype)

    def posterior_argmax(self, legal: bool = False) -> Tensor:
        """(B, T) each step's most probable label, -100 where masked. Together they may make a forbidden path.

        If `legal`, the legal path with the highest expected number of right labels.
        """
        marginals = self.marginals().detach()
        if not legal:
            return marginals.argmax(2).masked_fill(~self.mask, NO_TAG)
        support = self._potentials.support()
        return BACKENDS[self.backend].argmax(support._replace(emissions=support.emissions + marginals))

    def beam_search(self, width: int) -> Tensor:
        """(B, T) the best path found by keeping, at each step, the `width` best prefixes that can end legally."""
        self._check_count("the beam's width", width, 1)
        return cpu.beam_search(self._potentials.cpu(), width).to(self.mask.device)

    def topk(self, n: int) -> tuple[Tensor, Tensor]:
        """The n best paths (B, n, T), best first, and their log-probabilities (B, n).

        Where fewer than n paths exist, the rest are all -100, with log-probability -inf.
        """
        self._check_count("n", n, len(self.mask))
        paths, log_probs = cpu.topk(self._potentials.cpu(), n)
        return paths.to(self.mask.device), log_probs.to(self.mask.device)

    def sample(self, n: int, generator: torch.Generator | None = None) -> Tensor:
        """(B, n, T) independent exact samples, -100 where masked."""
        batch, length = self.mask.shape
        self._check_count("n", n, batch)
        device = torch.device("cpu") if generator is None else generator.device
        uniform = torch.rand(batch, n, length, generator=generator, device=device, dtype=widest_dtype(device))
        return cpu.sample(self._potentials.cpu(), uniform.cpu().double()).to(self.mask.device)

    def _with(self, potentials: Potentials) -> Self:
        changed = copy(self)
        changed._potentials, changed.emissions = potentials, potentials.emissions
        return changed

    def _checked(self, tags: Tensor | None, allowed: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        if tags is not None:
            check_shape("tags", tags, tuple(self.mask.shape))
            if tags.is_floating_point():
                raise NeuroCRFError(f"tags must be integers, got {tags.dtype}")
        if allowed is not None:
            check_shape("allowed", allowed, tuple(self.emissions.shape))
        return None if tags is None else tags.long(), None if allowed is None else allowed.bool()

    def _check_count(self, name: str, paths: int, rows: int) -> None:
        if not isinstance(paths, Integral) or not 1 <= paths <= MAX_PATHS:
            raise NeuroCRFError(f"{name} must be a whole number from 1 to {MAX_PATHS:,}, got {paths!r}")
        if (tags := rows * paths * self.mask.shape[1]) > MAX_PATH_TAGS:
            raise NeuroCRFError(
                f"{paths:,} paths would hold {tags:,} tags, more than the limit of {MAX_PATH_TAGS:,}: "
                "ask for fewer, or use smaller batches"
            )


def _sizes(emissions: Tensor) -> tuple[int, int, int]:
    if emissions.ndim != 3 or emissions.shape[2] == 0:
        raise NeuroCRFError(f"emissions must have shape (B, T, K) with K > 0, got {tuple(emissions.shape)}")
    batch, length, labels = emissions.shape
    if labels > MAX_LABELS:
        raise NeuroCRFError(f"{labels:,} labels are more than the limit of {MAX_LABELS:,}")
    return batch, length, labels
