"""Tensors in, kernels, tensors out. Nothing here takes part in autograd."""

from math import inf

import numpy as np
import torch
from torch import Tensor

from hf_neurocrf.chain.cpu.forward_backward import score_paths, sum_paths
from hf_neurocrf.chain.cpu.packing import index_edges, pack_nodes, unpack_nodes
from hf_neurocrf.chain.cpu.segments import segment_masses
from hf_neurocrf.chain.cpu.viterbi import best_paths, gaps_to_best
from hf_neurocrf.chain.potentials import NO_TAG, Potentials, check_edge_scores, check_paths_exist, check_tags
from hf_neurocrf.errors import NeuroCRFError


def value_and_gradients(potentials: Potentials, tags: Tensor | None, differentiate: bool) -> list[Tensor]:
    """Each row's log-probability of `tags`, or its log partition if there are none.

    If `differentiate`, the gradients follow, row by row: emissions (B, T, K), transitions (their own shape, but (B, E)
    if shared), start and end (B, K).
    """
    steps = _Steps(potentials)
    weight = float(differentiate)
    counts = steps.zero_counts(differentiate)
    value, gamma, *_ = steps.sum_paths(steps.nodes, weight if tags is None else -weight, counts)
    if tags is not None:
        check_tags(tags, potentials.mask, steps.labels)
        matching = steps.sum_matching(_array(tags).ravel()[steps.positions], weight, gamma, counts)
        # With no path at all the difference would be NaN. Rounding must not lift it above 0.
        value = np.minimum(matching - np.where(value == -inf, 0, value), 0)
    if not differentiate:
        return [steps.tensor(value)]
    d_emissions, d_start, d_end = steps.unpack(gamma)
    d_transitions = counts if steps.shared else counts.reshape(potentials.transitions.shape)
    return [steps.tensor(value), d_emissions, steps.tensor(d_transitions), d_start, d_end]


def marginals(potentials: Potentials) -> Tensor:
    steps = _Steps(potentials)
    gamma, *_ = steps.posterior()
    return steps.unpack(gamma)[0]


def decode(potentials: Potentials, with_gaps: bool) -> list[Tensor]:
    """The Viterbi path (B, T) and, if asked, the max-marginals less the best score (B, T, K)."""
    steps = _Steps(potentials)
    chain = (steps.nodes, steps.transitions, steps.rows, steps.offsets, steps.runs)
    tags, best, delta = best_paths(*chain, steps.edge_index)
    check_paths_exist(torch.from_numpy(best))
    path = np.full(steps.shape, NO_TAG, np.int64)
    path.ravel()[steps.positions] = tags
    gaps = [steps.unpack(gaps_to_best(*chain, best, delta))[0]] if with_gaps else []
    return [torch.from_numpy(path), *gaps]


def segment_probabilities(potentials: Potentials, segments: Tensor, kinds: Tensor, joins: Tensor) -> Tensor:
    steps = _Steps(potentials)
    row, first, stop, _ = _array(segments).T
    in_batch = ((row >= 0) & (row < len(steps.lengths))).all()
    if not (in_batch and ((first >= 0) & (first < stop) & (stop <= steps.lengths[row])).all()):
        raise NeuroCRFError("every segment must cover at least one step, within a row of the batch")
    gamma, alpha, reach, in_logs = steps.posterior()
    scaled = np.repeat(~in_logs, steps.lengths)
    with np.errstate(divide="ignore"):
        alpha[scaled] = np.log(alpha[scaled])
        # The scaled pass divided each step's factors by the largest.
        shifts = steps.transitions.max(1, initial=-inf)[steps.rows[scaled], None]
        reach[scaled] = np.log(reach[scaled]) + shifts
    edges = (steps.transitions, steps.rows, steps.offsets, steps.edge_index)
    return steps.tensor(segment_masses(*edges, alpha, reach, gamma, _array(segments), _array(kinds), _array(joins)))


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().numpy())


class _Steps:
    """A batch as the kernels take it: see `packing`."""

    def __init__(self, potentials: Potentials) -> None:
        check_edge_scores(potentials)
        emissions, transitions, start, end, mask, legal = map(_array, potentials)
        self.shape, self.labels, self.dtype = mask.shape, len(legal), emissions.dtype
        self.positions = np.flatnonzero(mask)
        self.lengths = mask.sum(1)
        self.offsets = np.concatenate(([0], self.lengths.cumsum()))
        self.runs, self.edge_index = index_edges(legal)
        emissions, start, end = (scores.reshape(-1, self.labels) for scores in (emissions, start, end))
        self.nodes = pack_nodes(emissions, start, end, self.positions, self.offsets)
        self.shared = transitions.ndim == 1
        if self.shared:
            # Counts take this dtype, and shared ones add up over a whole sentence.
            self.transitions, self.rows = transitions.astype(np.float64)[None], np.zeros_like(self.positions)
        elif transitions.ndim == 2:
            self.transitions, self.rows = transitions, np.arange(len(self.positions))
        else:
            self.transitions, self.rows = transitions.reshape(mask.size, transitions.shape[-1]), self.positions

    def zero_counts(self, needed: bool) -> np.ndarray:
        rows = len(self.lengths) if self.shared else len(self.transitions)
        return np.zeros((rows if needed else 0, self.transitions.shape[1]), self.transitions.dtype)

    def sum_paths(self, nodes: np.ndarray, weight: float, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        return sum_paths(nodes, self.transitions, self.rows, self.offsets, self.runs, self.shared, weight, counts)

    def sum_matching(self, tags: np.ndarray, weight: float, gamma: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(B,) log weight of the paths that match `tags` (N,). Adds `weight` times its gradient to the last two."""
        known = tags != NO_TAG
        if known.all():
            edges = (self.transitions, self.rows, self.offsets, self.edge_index)
            return score_paths(self.nodes, *edges, self.shared, tags, weight, gamma, counts)
        other = known[:, None] & (tags[:, None] != np.arange(self.labels))
        matching, matching_gamma, *_ = self.sum_paths(np.where(other, -inf, self.nodes), weight, counts)
        gamma += matching_gamma
        return matching

    def posterior(self) -> list[np.ndarray]:
        log_z, *passes = self.sum_paths(self.nodes, 1.0, self.zero_counts(True))
        check_paths_exist(torch.from_numpy(log_z))
        return passes

    def unpack(self, nodes: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """(N, K) values at every position (B, T, K), at each first step (B, K) and at each last step (B, K)."""
        padded = np.zeros((*self.shape, self.labels), self.dtype)
        first, last = (np.zeros((len(padded), self.labels), self.dtype) for _ in range(2))
        unpack_nodes(nodes, self.positions, self.offsets, padded.reshape(-1, self.labels), first, last)
        return torch.from_numpy(padded), torch.from_numpy(first), torch.from_numpy(last)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(self.dtype, copy=False))
