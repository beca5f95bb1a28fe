"""`ChainCRF`, the distribution over label paths. It checks its input once, and passes each query to a back end."""

from copy import copy
from typing import Any, Self

import torch
from torch import Tensor

from hf_neurocrf.chain import cpu, information
from hf_neurocrf.chain.backends import BACKENDS, Backend, choose_backend, give_up_numba
from hf_neurocrf.chain.late_gradients import with_gradient, with_gradients
from hf_neurocrf.chain.potentials import Potentials, check_shape, widest_dtype
from hf_neurocrf.errors import CompileError, NeuroCRFError
from hf_neurocrf.kernels.batch import NO_TAG, Batch
from hf_neurocrf.kernels.queries import check_count
from hf_neurocrf.limits import MAX_LABELS

# `viterbi_logits` clamps the labels off the best path to this range, which is finite and below 0 in half precision too.
_LOGIT_RANGE = (-1e4, -1e-3)


class ChainCRF:
    """A batch of linear-chain CRFs, which answers exact queries: likelihoods, best paths, marginals and samples.

    B is the number of sentences (rows), T of positions and K of labels. A path y has a label at each unmasked position,
    or step. Its probability is proportional to the exponential of its score:

        start[y_first] + sum_t emissions[t, y_t] + sum_{t after first} transitions[t, y_prev, y_t] + end[y_last]

    A score of -inf forbids a path; any other path is legal. Results are float64 if the emissions or transitions are,
    and float32 otherwise.

    Args:
        emissions: (B, T, K) the score of each label at each position.
        transitions: The score of each pair of labels, indexed (previous, next). Either (K, K), shared by all
            positions, or (B, T, K, K), where `[:, t]` scores the step into position t.
        mask: (B, T), true at the positions to use; by default, all. A masked position behaves as if it were deleted,
            wherever it is.
        start: (K,) or (B, K) the score of each label at the first step; by default, 0.
        end: (K,) or (B, K) the score of each label at the last step; by default, 0.
        backend: "numba" (CPU kernels, to which scores on another device are copied), "triton" (CUDA kernels), "torch"
            (the slower reference, on any device), or "auto": the first of these that can run, starting with "triton".

    Raises:
        NeuroCRFError: If a shape is wrong, there are more than 1,024 labels, or the back end is unknown or cannot run.

    Examples:
        >>> import torch
        >>> from hf_neurocrf import ChainCRF
        >>> emissions = torch.tensor([[[2.0, 0.0], [1.0, 0.0], [0.0, 3.0]]])
        >>> transitions = torch.tensor([[-torch.inf, 0.0], [0.0, 0.0]])  # label 0 may not follow itself
        >>> chain = ChainCRF(emissions, transitions)
        >>> chain.argmax()
        tensor([[0, 1, 1]])
        >>> loss = -chain.log_prob(torch.tensor([[0, 1, 1]])).sum()
        >>> round(loss.item(), 2)
        0.44
    """

    emissions: Tensor
    """(B, T, K) the score of each label at each position, including any change made by `given` or `biased`."""

    mask: Tensor
    """(B, T) booleans, true at the positions that the chain uses."""

    backend: str
    """The back end that answers the queries: "numba", "triton" or "torch". It is never "auto"."""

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
        batch, length, labels = _checked_sizes(emissions)
        check_shape("transitions", transitions, (labels, labels), (batch, length, labels, labels))
        self._initialize(emissions, transitions, None, mask, start, end, backend)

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
        """Build a chain from transition scores for the legal label pairs only, at the unmasked positions only.

        This takes less memory and time than (B, T, K, K) transitions when a tag scheme forbids many pairs.

        Args:
            emissions: (B, T, K) the score of each label at each position.
            edge_scores: (N, E) transition scores. There is a row for the step into each of the N unmasked positions, in
                the order of `emissions[mask]`, and a column for each legal pair, in the order of `legal.nonzero()`.
                The row of a sentence's first step is ignored.
            legal: (K, K), true at the E pairs (previous, next) that a path may use.
            mask: (B, T), true at the positions to use; by default, all.
            start: (K,) or (B, K) the score of each label at the first step; by default, 0.
            end: (K,) or (B, K) the score of each label at the last step; by default, 0.
            backend: "numba" (CPU), "triton" (CUDA), "torch" (any device), or "auto" to choose by the device.

        Returns:
            The chain.

        Raises:
            NeuroCRFError: If a shape is wrong, or the back end is unknown or cannot run. N and E are checked later, by
                each query.

        Examples:
            >>> import torch
            >>> from hf_neurocrf import ChainCRF
            >>> legal = torch.tensor([[False, True], [True, True]])  # the pairs 0 -> 1, 1 -> 0 and 1 -> 1
            >>> edge_scores = torch.tensor([[0.0, 0.0, 0.0], [0.0, 5.0, 0.0]])  # the second step favours 1 -> 0
            >>> ChainCRF.from_edges(torch.zeros(1, 2, 2), edge_scores, legal).argmax()
            tensor([[1, 0]])
        """
        *_, labels = _checked_sizes(emissions)
        check_shape("legal", legal, (labels, labels))
        if edge_scores.ndim != 2:
            raise NeuroCRFError(f"edge_scores must have shape (N, E), got {tuple(edge_scores.shape)}")
        self = cls.__new__(cls)
        self._initialize(emissions, edge_scores, legal.bool(), mask, start, end, backend)
        return self

    def _initialize(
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
        if mask is None:
            mask = emissions.new_ones((batch, length), dtype=torch.bool)
        elif mask.dtype != torch.bool:  # even a conversion that does nothing takes a share of a small batch's time
            mask = mask.bool()
        start = emissions.new_zeros(labels) if start is None else start
        end = emissions.new_zeros(labels) if end is None else end
        check_shape("mask", mask, (batch, length))
        check_shape("start", start, (labels,), (batch, labels))
        check_shape("end", end, (labels,), (batch, labels))
        self.emissions, self.mask = emissions, mask
        self._dtype = dtype = torch.float64 if torch.float64 in (emissions.dtype, transitions.dtype) else torch.float32
        self._potentials = Potentials(emissions, transitions, start, end, mask, legal)
        if not emissions.dtype == transitions.dtype == start.dtype == end.dtype == dtype:
            self._potentials = self._potentials.map_scores(lambda scores: scores.to(dtype))
        self.backend, self._is_auto = choose_backend(backend, self._potentials), backend == "auto"
        if self.backend == "numba" and not emissions.is_cpu:
            self._potentials = self._potentials.to("cpu")

    def given(self, tags: Tensor | None = None, allowed: Tensor | None = None) -> Self:
        """Condition the chain on known tags, or on sets of allowed labels.

        Args:
            tags: (B, T) integer labels, with -100 where the label is unknown. Masked positions may hold any value.
            allowed: (B, T, K), false where a position may not have a label.

        Returns:
            A new chain, in which only the paths that agree with `tags` and `allowed` are legal.

        Raises:
            NeuroCRFError: If a shape is wrong, or an unmasked tag is neither -100 nor an integer from 0 to K - 1.

        Examples:
            >>> import torch
            >>> from hf_neurocrf import ChainCRF
            >>> chain = ChainCRF(torch.tensor([[[1.0, 0.0], [1.0, 0.0]]]), 3 * torch.eye(2))  # labels tend to repeat
            >>> chain.argmax()
            tensor([[0, 0]])
            >>> chain.given(torch.tensor([[-100, 1]])).argmax()
            tensor([[1, 1]])
        """
        return self._with_potentials(self._potentials.given(*self._checked_tags(tags, allowed)))

    def biased(self, bias: Tensor) -> Self:
        """Add a bias for each label to the emissions, for example to trade precision for recall.

        Args:
            bias: (K,) the amount to add to each label's score, or (B, T, K) for an amount at each position.

        Returns:
            A new chain with the biased emissions.

        Raises:
            NeuroCRFError: If `bias` has another shape.
        """
        emissions = self._potentials.emissions
        check_shape("bias", bias, tuple(emissions.shape) if bias.ndim == 3 else (emissions.shape[2],))
        return self._with_potentials(self._potentials._replace(emissions=emissions + bias.to(emissions)))

    def log_partition(self) -> Tensor:
        """Compute log Z, the logarithm of the sum of exp(score) over all paths.

        Returns:
            (B,) differentiable values: 0 for a row with no unmasked position, and -inf for one with no legal path.
        """
        return self._result(self._ask("log_partition", self._potentials))

    def log_prob(self, tags: Tensor | None = None, allowed: Tensor | None = None) -> Tensor:
        """Compute the log-probability of the tags. Its negative is the usual training loss.

        If some tags are unknown, or `allowed` is given, this sums the probability of all the paths that agree.

        Args:
            tags: (B, T) integer labels, with -100 where the label is unknown. Masked positions may hold any value.
            allowed: (B, T, K), false where a position may not have a label.

        Returns:
            (B,) differentiable log-probabilities: 0 for a row with no unmasked position, and -inf for one in which no
            legal path agrees.

        Raises:
            NeuroCRFError: If a shape is wrong, or an unmasked tag is neither -100 nor an integer from 0 to K - 1.

        Examples:
            >>> import torch
            >>> from hf_neurocrf import ChainCRF
            >>> chain = ChainCRF(torch.zeros(1, 2, 4), torch.zeros(4, 4))  # 16 equally likely paths
            >>> chain.log_prob(torch.tensor([[3, 1]])).exp()
            tensor([0.0625])
            >>> chain.log_prob(torch.tensor([[3, -100]])).exp()  # the second tag is unknown
            tensor([0.2500])
            >>> allowed = torch.tensor([[[True, True, True, True], [False, True, True, False]]])
            >>> chain.log_prob(torch.tensor([[3, -100]]), allowed).exp()  # it is either 1 or 2
            tensor([0.1250])
        """
        tags = torch.full_like(self.mask, NO_TAG, dtype=torch.long) if tags is None else tags
        return self._result(self._ask("log_prob", self._potentials, *self._checked_tags(tags, allowed)))

    def marginals(self) -> Tensor:
        """Compute the probability of each label at each position.

        Returns:
            (B, T, K) differentiable probabilities, 0 at masked positions.

        Raises:
            NeuroCRFError: If a row has no legal path, or has a score that is NaN or +inf.
        """
        marginals = self._ask("marginals", self._potentials)
        return self._result(with_gradient(marginals, "marginals", self._potentials))

    def pair_marginals(self) -> Tensor:
        """Compute the probability of each pair of labels at neighbouring steps.

        Returns:
            (B, T, K, K), where `[b, t, i, j]` is the probability of label j at position t and label i at the unmasked
            position before it. It is 0 at masked positions and at each row's first step. It is differentiable.

        Raises:
            NeuroCRFError: If a row has no legal path, or has a score that is NaN or +inf.
        """
        potentials = self._potentials if self._potentials.legal is not None else self._potentials.by_position()
        edges = with_gradients(self._ask("expectations", potentials), "expectations", potentials)[2]
        return self._result(potentials._replace(transitions=edges).by_position(missing=0).transitions)

    def segment_probabilities(self, segments: Tensor, kinds: Tensor, joins: Tensor) -> Tensor:
        """Compute the probability that a path holds each segment, such as an entity, with exactly its bounds and kind.

        A path divides into segments wherever two neighbouring labels do not join. The work is done on the CPU.

        Args:
            segments: (S, 4) integers: each segment's row, first step, the step after its last, and kind. Steps count a
                row's unmasked positions from 0.
            kinds: (K,) integers: the kind, such as the entity type, of each label.
            joins: (K, K), true at `[i, j]` if label j continues the segment of a label i just before it.

        Returns:
            (S,) probabilities. Asking for their gradient raises.

        Raises:
            NeuroCRFError: If a shape is wrong, a segment is empty or outside its row, or its row has no legal path or
                has a score that is NaN or +inf.

        Examples:
            >>> import torch
            >>> from hf_neurocrf import ChainCRF
            >>> chain = ChainCRF(torch.zeros(1, 2, 3), torch.zeros(3, 3))  # 9 equally likely paths over O, B-X and I-X
            >>> kinds = torch.tensor([0, 1, 1])
            >>> joins = torch.tensor([[0, 0, 0], [0, 0, 1], [0, 0, 1]])  # I-X continues B-X and I-X
            >>> both_words, first_word = [0, 0, 2, 1], [0, 0, 1, 1]
            >>> chain.segment_probabilities(torch.tensor([both_words, first_word]), kinds, joins)
            tensor([0.2222, 0.4444])
        """
        labels = self.emissions.shape[2]
        check_shape("segments", segments, (len(segments), 4))
        check_shape("kinds", kinds, (labels,))
        check_shape("joins", joins, (labels, labels))
        asked = (segments.long().cpu(), kinds.long().cpu(), joins.bool().cpu())
        potentials = self._potentials.to("cpu")
        return self._result(with_gradient(cpu.segment_probabilities(potentials, *asked), "segments", potentials))

    def entropy(self) -> Tensor:
        """Compute the entropy of each row's distribution over paths.

        Returns:
            (B,) differentiable entropies, in nats.

        Raises:
            NeuroCRFError: If a row has no legal path, or has a score that is NaN or +inf.
        """
        return self.cross_entropy(self)

    def cross_entropy(self, other: "ChainCRF") -> Tensor:
        """Compute the cross-entropy -sum_y p(y) log q(y), where p is this chain and q is `other`.

        Args:
            other: The chain q, with the same B, T, K and mask. Its transitions may have another form.

        Returns:
            (B,) values in nats, differentiable in the scores of both chains. A value is inf if q forbids a path that p
            allows.

        Raises:
            NeuroCRFError: If the shapes or masks differ, or if a row of this chain has no legal path or has a score
                that is NaN or +inf.
        """
        return self._result(information.cross_entropy(self._ask, self._potentials, other._potentials))

    def kl_divergence(self, other: "ChainCRF") -> Tensor:
        """Compute the Kullback-Leibler divergence KL(p || q), where p is this chain and q is `other`.

        Args:
            other: The chain q, with the same B, T, K and mask. Its transitions may have another form.

        Returns:
            (B,) values in nats, differentiable in the scores of both chains. A value is inf if q forbids a path that p
            allows.

        Raises:
            NeuroCRFError: If the shapes or masks differ, or if a row of this chain has no legal path or has a score
                that is NaN or +inf.
        """
        cross_entropy = information.cross_entropy(self._ask, self._potentials, other._potentials)
        entropy = information.cross_entropy(self._ask, self._potentials, self._potentials)
        return self._result((cross_entropy - entropy).clamp(min=0))

    def count(self) -> Tensor:
        """Count each row's legal paths.

        Returns:
            (B,) counts in float64, accurate to twelve digits, and inf beyond 1e308.
        """
        support = self._potentials.support().map_scores(lambda scores: scores.to(widest_dtype(scores.device)))
        counts = self._ask("log_partition", support).exp().round()
        return counts.to(widest_dtype(self.mask.device)).to(self.mask.device)

    def argmax(self) -> Tensor:
        """Find each row's most probable path, by the Viterbi algorithm.

        Returns:
            (B, T) labels, -100 at masked positions.

        Raises:
            NeuroCRFError: If a row has no legal path, or has a score that is NaN or +inf.
        """
        return self._ask("argmax", self._potentials).to(self.mask.device)

    def argmax_lists(self) -> list[list[int]]:
        """Find each row's most probable path, as `argmax` does.

        Returns:
            A list for each row, with a label for each unmasked position.

        Raises:
            NeuroCRFError: If a row has no legal path, or has a score that is NaN or +inf.
        """
        return self._ask("argmax_lists", self._potentials)

    def viterbi_logits(self) -> Tensor:
        """Compute logits whose argmax is the Viterbi path, for code that decodes with `logits.argmax(-1)`.

        That holds even when paths tie, and after a cast to half precision.

        Returns:
            (B, T, K) finite, differentiable scores: 0 at masked positions and on the Viterbi path. Any other label
            gets the score of the best path through it minus the Viterbi path's, clamped between -1e4 and -1e-3.

        Raises:
            NeuroCRFError: If a row has no legal path, or has a score that is NaN or +inf.
        """
        path, gaps = self._ask("max_marginals", self._potentials)
        on_path = path[..., None] == torch.arange(gaps.shape[-1], device=gaps.device)
        gaps = with_gradient(gaps, "gaps", self._potentials).clamp(*_LOGIT_RANGE)
        return self._result(gaps.masked_fill(on_path | ~self._potentials.mask[..., None], 0))

    def posterior_argmax(self, legal: bool = False) -> Tensor:
        """Decode by the marginals: choose the most probable label at each position.

        Args:
            legal: If false, each label is chosen on its own, so together they may form a forbidden path. If true, the
                result is the legal path with the highest expected number of correct labels.

        Returns:
            (B, T) labels, -100 at masked positions.

        Raises:
            NeuroCRFError: If a row has no legal path, or has a score that is NaN or +inf.
        """
        marginals = self.marginals().detach()
        if not legal:
            return marginals.argmax(2).masked_fill(~self.mask, NO_TAG)
        support = self._potentials.support()
        scores = support._replace(emissions=support.emissions + marginals.to(support.emissions))
        return self._ask("argmax", scores).to(self.mask.device)

    def beam_search(self, width: int) -> Tensor:
        """Decode by beam search, on the CPU. This is for comparison: `argmax` is exact, and faster.

        Args:
            width: How many prefixes to keep at each step. Only those that can end in a legal path are considered.

        Returns:
            (B, T) the labels of the best path found, -100 at masked positions.

        Raises:
            NeuroCRFError: If `width` is not a positive integer or is too large, or if a row has no legal path or has a
                score that is NaN or +inf.
        """
        return cpu.beam_search(self._potentials.to("cpu"), width).to(self.mask.device)

    def topk(self, n: int) -> tuple[Tensor, Tensor]:
        """Find each row's `n` most probable paths. The work is done on the CPU.

        Args:
            n: How many paths to return for each row.

        Returns:
            The paths (B, n, T), best first and with -100 at masked positions, and their log-probabilities (B, n). If a
            row has fewer than `n` legal paths, the remaining ones are all -100, with log-probability -inf.

        Raises:
            NeuroCRFError: If `n` is not a positive integer or is too large, or if a row has no legal path or has a
                score that is NaN or +inf.

        Examples:
            >>> import torch
            >>> from hf_neurocrf import ChainCRF
            >>> emissions = torch.tensor([[[0.9, 0.1], [0.2, 0.8]]]).log()
            >>> paths, log_probs = ChainCRF(emissions, torch.zeros(2, 2)).topk(3)
            >>> paths.tolist()
            [[[0, 1], [0, 0], [1, 1]]]
            >>> log_probs.exp()
            tensor([[0.7200, 0.1800, 0.0800]])
        """
        potentials = self._potentials.to("cpu")
        paths, log_probs = cpu.topk(potentials, n)
        return paths.to(self.mask.device), self._result(with_gradient(log_probs, "paths", potentials, paths))

    def sample(self, n: int, generator: torch.Generator | None = None) -> Tensor:
        """Draw independent, exact samples from each row's distribution over paths. The work is done on the CPU.

        Args:
            n: How many paths to draw for each row.
            generator: The source of random numbers; by default, torch's global generator for the CPU.

        Returns:
            (B, n, T) labels, -100 at masked positions.

        Raises:
            NeuroCRFError: If `n` is not a positive integer or is too large, or if a row has no legal path or has a
                score that is NaN or +inf.
        """
        batch, length = self.mask.shape
        check_count("n", n, batch, length)
        device = torch.device("cpu") if generator is None else generator.device
        uniform = torch.rand(batch, n, length, generator=generator, device=device, dtype=widest_dtype(device))
        return cpu.sample(self._potentials.to("cpu"), uniform.cpu().double()).to(self.mask.device)

    def as_arrays(self) -> Batch:
        """Return the scores as the numpy arrays that the CPU kernels read. They may share the tensors' memory."""
        return cpu.as_batch(self._potentials)

    def _ask(self, query: str, potentials: Potentials, *arguments: Any) -> Any:
        """Call a function of the back end. If that was chosen by "auto" and cannot compile, change to the reference."""
        try:
            return getattr(BACKENDS[self.backend], query)(potentials, *arguments)
        except CompileError as error:
            if not self._is_auto:
                raise
            self.backend = give_up_numba(error)
        return self._ask(query, potentials, *arguments)

    def _result(self, values: Tensor) -> Tensor:
        """Give values the dtype and the device that the caller's scores ask for."""
        if values.dtype == self._dtype and values.device == self.mask.device:
            return values
        return values.to(self._dtype).to(self.mask.device)  # in two steps, since MPS has no float64

    def _with_potentials(self, potentials: Potentials) -> Self:
        changed = copy(self)
        changed._potentials, changed.emissions = potentials, potentials.emissions.to(self.mask.device)
        return changed

    def _checked_tags(self, tags: Tensor | None, allowed: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        device = self._potentials.mask.device
        if tags is not None:
            check_shape("tags", tags, tuple(self.mask.shape))
            if tags.dtype.is_floating_point:
                raise NeuroCRFError(f"tags must be integers, got {tags.dtype}")
            if tags.dtype != torch.long or tags.device != device:
                tags = tags.to(device, torch.long)
        if allowed is not None:
            check_shape("allowed", allowed, tuple(self.emissions.shape))
            allowed = allowed.to(device, torch.bool)
        return tags, allowed


def _checked_sizes(emissions: Tensor) -> tuple[int, int, int]:
    if len(shape := emissions.shape) != 3 or shape[2] == 0:
        raise NeuroCRFError(f"emissions must have shape (B, T, K) with K > 0, got {tuple(shape)}")
    batch, length, labels = shape
    if labels > MAX_LABELS:
        raise NeuroCRFError(f"{labels:,} labels are more than the limit of {MAX_LABELS:,}")
    return batch, length, labels
