"""Modules that turn hidden states (B, T, H) and a mask (B, T) into a `ChainCRF`."""

from math import inf
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import initialization

from hf_neurocrf.chain import Backend, ChainCRF
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_PAIR_WEIGHTS, check_pair_scores
from hf_neurocrf.models.constraints import Constraints

DenseScores = tuple[Tensor, Tensor, Tensor, Tensor]


class Head(nn.Module):
    """The base class of the heads. A subclass implements `_shapes` and `dense_scores`, and is listed in `HEADS`.

    Args:
        hidden_size: H, the size of the hidden states.
        num_labels: K, the number of labels.
        constraints: the legal paths, such as `Constraints.from_labels(labels)`. By default every path is legal.
        transition_scale: transition, start and end scores are this multiple of their parameters. Under Adam they
            then learn that many times as fast, which they need beside an encoder with a small learning rate.

    Attributes:
        backend: the back end of the chains that the head makes: "auto", "numba", "triton" or "torch".
        unused_labels: the ids of the labels that are on no path, such as PAD.
    """

    backend: Backend = "auto"
    legal_pairs: Tensor
    legal_start: Tensor
    legal_end: Tensor

    def __init__(
        self, hidden_size: int, num_labels: int, constraints: Constraints | None = None, transition_scale: float = 1.0
    ) -> None:
        super().__init__()
        self.hidden_size, self.num_labels, self.transition_scale = hidden_size, num_labels, transition_scale
        self.constraints = constraints or Constraints.none(num_labels)
        if len(self.constraints.start) != num_labels:
            raise NeuroCRFError(f"the constraints are for {len(self.constraints.start)} labels, not {num_labels}")
        for name, legal in self.constraints._asdict().items():
            self.register_buffer(f"legal_{name}", torch.empty(legal.shape, dtype=torch.bool), persistent=False)
        shapes = self._shapes(hidden_size)
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(torch.empty(shape)))
        self._first_parameter = next(iter(shapes))  # by name, since a replica in `DataParallel` lists no parameters
        self.reset_parameters()

    def _shapes(self, hidden_size: int) -> dict[str, tuple[int, ...]]:
        """Return each parameter's shape, by name. One whose name ends in "bias" starts at 0, and gets no decay."""
        raise NotImplementedError

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Initialise the parameters that `from_pretrained` has not loaded, and fill the buffers of the constraints."""
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                initialization.zeros_(parameter)
            else:
                initialization.normal_(parameter, std=0.02)
        self._fill_buffers()

    @torch.no_grad()
    def constrain(self, constraints: Constraints) -> None:
        """Allow other paths over as many labels, and keep the weights.

        Args:
            constraints: the paths that are legal from now on.
        """
        self.constraints = constraints
        self._fill_buffers()

    def _fill_buffers(self) -> None:
        self.unused_labels = self.constraints.unused_labels()
        for name, legal in self.constraints._asdict().items():
            self.get_buffer(f"legal_{name}").copy_(legal)

    def forward(self, hidden_states: Tensor, mask: Tensor | None = None) -> ChainCRF:
        """Score a batch, and return its distribution over label paths.

        Args:
            hidden_states: (B, T, H).
            mask: (B, T), true at the chain's steps. By default every position is one.

        Returns:
            The `ChainCRF`. Its `log_prob(tags)` is the log-likelihood, and its `argmax()` the best path.
        """
        mask = hidden_states.new_ones(hidden_states.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
        weight = getattr(self, self._first_parameter)
        return self._chain(hidden_states.to(weight), mask.to(weight.device))

    def dense_scores(self, hidden_states: Tensor, mask: Tensor) -> DenseScores:
        """Return the emissions, transitions, start and end scores of a batch, as `ChainCRF` takes them.

        Their shapes depend only on the shapes of `hidden_states` (B, T, H) and `mask` (B, T), so they can be exported.
        A subclass must make the scores -inf wherever `legal_pairs`, `legal_start` or `legal_end` is false.
        """
        raise NotImplementedError

    def _chain(self, hidden_states: Tensor, mask: Tensor) -> ChainCRF:
        emissions, transitions, start, end = self.dense_scores(hidden_states, mask)
        return ChainCRF(emissions, transitions, mask=mask, start=start, end=end, backend=self.backend)

    def _scaled(self, bias: Tensor, legal: Tensor) -> Tensor:
        return (self.transition_scale * bias).masked_fill(~legal, -inf)


class SoftmaxHead(Head):
    """The baseline head: K scores for each word, normalised at each word. Any constraints act in decoding alone."""

    weight: nn.Parameter
    bias: nn.Parameter

    def _shapes(self, hidden_size: int) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.num_labels, hidden_size), "bias": (self.num_labels,)}

    def dense_scores(self, hidden_states: Tensor, mask: Tensor) -> DenseScores:
        """Return emissions (B, T, K), and transition, start and end scores: 0 where legal, and -inf elsewhere."""
        legal = (self.legal_pairs, self.legal_start, self.legal_end)
        pairs, start, end = (torch.where(allowed, 0.0, -inf) for allowed in legal)
        return linear(hidden_states, self.weight, self.bias), pairs, start, end


class LowRankCRFHead(Head):
    """The usual neural CRF: a linear layer gives K scores for each word, and one learnt matrix scores transitions.

    Call it with hidden states (B, T, H) and an optional mask (B, T) to get a `ChainCRF`.

    Args:
        hidden_size: H, the size of the hidden states.
        num_labels: K, the number of labels.
        constraints: the legal paths, such as `Constraints.from_labels(labels)`. By default every path is legal.
        transition_scale: transition, start and end scores are this multiple of their parameters. Under Adam they
            then learn that many times as fast, which they need beside an encoder with a small learning rate.

    Examples:
        >>> import torch
        >>> from hf_neurocrf import Constraints, LowRankCRFHead
        >>> head = LowRankCRFHead(8, 3, Constraints.from_labels(["O", "B-PER", "I-PER"]))
        >>> chain = head(torch.randn(1, 4, 8))
        >>> loss = -chain.log_prob(torch.tensor([[1, 2, 0, 0]])).sum()
        >>> chain.argmax().shape
        torch.Size([1, 4])
    """

    weight: nn.Parameter
    bias: nn.Parameter
    transition_bias: nn.Parameter
    start_bias: nn.Parameter
    end_bias: nn.Parameter

    def _shapes(self, hidden_size: int) -> dict[str, tuple[int, ...]]:
        labels = self.num_labels
        return {
            "weight": (labels, hidden_size),
            "bias": (labels,),
            "transition_bias": (labels, labels),
            "start_bias": (labels,),
            "end_bias": (labels,),
        }

    def dense_scores(self, hidden_states: Tensor, mask: Tensor) -> DenseScores:
        """Return emissions (B, T, K), transitions (K, K), start (K,) and end (K,). What is illegal is -inf."""
        return (
            linear(hidden_states, self.weight, self.bias),
            self._scaled(self.transition_bias, self.legal_pairs),
            self._scaled(self.start_bias, self.legal_start),
            self._scaled(self.end_bias, self.legal_end),
        )


class FullRankCRFHead(Head):
    """Rondeau and Su's head: a linear layer scores each legal pair of labels at each word.

    Call it with hidden states (B, T, H) and an optional mask (B, T) to get a `ChainCRF`. The layer's bias plays the
    part of the transition matrix. The first word has no label before it, so a second, small layer scores its labels.

    Args:
        hidden_size: H, the size of the hidden states.
        num_labels: K, the number of labels.
        constraints: the legal paths, such as `Constraints.from_labels(labels)`. By default every path is legal.
        transition_scale: transition, start and end scores are this multiple of their parameters. Under Adam they
            then learn that many times as fast, which they need beside an encoder with a small learning rate.
        label_term: whether all pairs that lead to a label share a term, with their own weights starting at 0. The
            head then starts as a low-rank one, and a rare pair learns from the others. False gives the published head.

    Raises:
        NeuroCRFError: if the head would have more weights than the stated limit.

    Examples:
        >>> import torch
        >>> from hf_neurocrf import Constraints, FullRankCRFHead
        >>> head = FullRankCRFHead(8, 3, Constraints.from_labels(["O", "B-PER", "I-PER"]))
        >>> head(torch.randn(1, 4, 8)).marginals().shape
        torch.Size([1, 4, 3])
    """

    pair_weight: nn.Parameter
    transition_bias: nn.Parameter
    start_weight: nn.Parameter
    start_bias: nn.Parameter
    end_bias: nn.Parameter
    label_weight: nn.Parameter

    def __init__(
        self,
        hidden_size: int,
        num_labels: int,
        constraints: Constraints | None = None,
        transition_scale: float = 1.0,
        label_term: bool = True,
    ) -> None:
        self.label_term = label_term
        super().__init__(hidden_size, num_labels, constraints, transition_scale)

    def _shapes(self, hidden_size: int) -> dict[str, tuple[int, ...]]:
        labels, edges = self.num_labels, int(self.constraints.pairs.sum())
        if edges * hidden_size > MAX_PAIR_WEIGHTS:
            raise NeuroCRFError(
                f"a full-rank head over {edges:,} label pairs needs {edges * hidden_size:,} weights, more than the "
                f"limit of {MAX_PAIR_WEIGHTS:,}: use the low-rank head"
            )
        return {
            "pair_weight": (edges, hidden_size),
            "transition_bias": (edges,),
            "start_weight": (labels, hidden_size),
            "start_bias": (labels,),
            "end_bias": (labels,),
        } | ({"label_weight": (labels, hidden_size)} if self.label_term else {})

    def reset_parameters(self) -> None:
        """Initialise the parameters that were not loaded. With a label term, pair weights start at 0."""
        super().reset_parameters()
        if self.label_term:
            initialization.zeros_(self.pair_weight)

    @torch.no_grad()
    def constrain(self, constraints: Constraints) -> None:
        """Allow other paths over as many labels. A pair that becomes legal starts with no weights of its own.

        Args:
            constraints: the paths that are legal from now on.
        """
        was_legal = self.legal_pairs.clone()
        super().constrain(constraints)
        for parameter in (self.pair_weight, self.transition_bias):
            rows = parameter.new_zeros(int(self.legal_pairs.sum()), *parameter.shape[1:])
            rows[was_legal[self.legal_pairs]] = parameter[self.legal_pairs[was_legal]]
            parameter.data, parameter.grad = rows, None  # the same object, which an optimiser may hold already

    @classmethod
    @torch.no_grad()
    def from_low_rank(cls, head: LowRankCRFHead, label_term: bool = True) -> Self:
        """Make a full-rank head that gives the same distribution as a low-rank one, as a warm start.

        Args:
            head: the low-rank head, which is left unchanged.
            label_term: whether the new head keeps the label scores as a shared term, or copies them into every pair.
        """
        full = cls(head.hidden_size, head.num_labels, head.constraints, head.transition_scale, label_term)
        full.to(head.weight)
        sources, destinations = head.legal_pairs.nonzero().T
        label_bias = head.bias / head.transition_scale
        if label_term:
            full.label_weight.copy_(head.weight)
        else:
            full.pair_weight.copy_(head.weight[destinations])
        full.transition_bias.copy_(head.transition_bias[sources, destinations] + label_bias[destinations])
        full.start_weight.copy_(head.weight)
        full.start_bias.copy_(head.start_bias + label_bias)
        full.end_bias.copy_(head.end_bias)
        return full

    def dense_scores(self, hidden_states: Tensor, mask: Tensor) -> DenseScores:
        """Return emissions (B, T, K), transitions (B, T, K, K), start (K,) and end (K,). What is illegal is -inf.

        Calling the head is faster and takes less memory, since it scores only legal pairs at unmasked positions.
        """
        edge_index = (self.legal_pairs.flatten().long().cumsum(0) - 1).clamp(min=0).view_as(self.legal_pairs)
        transitions = self._edge_scores(hidden_states)[..., edge_index].masked_fill(~self.legal_pairs, -inf)
        later = linear(hidden_states, self.label_weight) if self.label_term else 0.0
        emissions = torch.where(_first_steps(mask)[..., None], linear(hidden_states, self.start_weight), later)
        return emissions, transitions, *self._start_and_end()

    def _chain(self, hidden_states: Tensor, mask: Tensor) -> ChainCRF:
        # Indexing by a mask would wait for a GPU each time, and its backward pass is several times slower on the CPU.
        places = mask.flatten().nonzero()[:, 0]
        first = _first_steps(mask).flatten()[places].nonzero()[:, 0]
        words = hidden_states.flatten(0, 1).index_select(0, places)
        check_pair_scores(words.shape[0] * len(self.transition_bias))
        # The start scores depend on each row's first word, so they are passed as that word's emissions.
        opening = linear(words.index_select(0, first), self.start_weight)
        later = (
            linear(words, self.label_weight) if self.label_term else opening.new_zeros(words.shape[0], self.num_labels)
        )
        by_place = later.new_zeros(mask.numel(), self.num_labels)
        emissions = by_place.index_copy(0, places, later.index_copy(0, first, opening)).unflatten(0, mask.shape)
        start, end = self._start_and_end()
        return ChainCRF.from_edges(
            emissions, self._edge_scores(words), self.legal_pairs, mask=mask, start=start, end=end, backend=self.backend
        )

    def _edge_scores(self, hidden_states: Tensor) -> Tensor:
        return linear(hidden_states, self.pair_weight, self.transition_scale * self.transition_bias)

    def _start_and_end(self) -> tuple[Tensor, Tensor]:
        return self._scaled(self.start_bias, self.legal_start), self._scaled(self.end_bias, self.legal_end)


def _first_steps(mask: Tensor) -> Tensor:
    """Return (B, T), true at each row's first unmasked position."""
    return mask & (mask.long().cumsum(1) == 1)


HEADS: dict[str, type[Head]] = {"softmax": SoftmaxHead, "low-rank": LowRankCRFHead, "full-rank": FullRankCRFHead}
