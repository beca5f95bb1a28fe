"""A batch of chains over numpy's arrays, with those methods of `ChainCRF` that tagging needs."""

from math import inf

import numpy as np

from hf_neurocrf.kernels import queries
from hf_neurocrf.kernels.batch import NO_TAG, Batch, Wanted


class Chains:
    """The distributions over label paths of B sentences. Paths are (B, T), with -100 where `mask` is false."""

    def __init__(self, scores: Batch) -> None:
        self.scores, self.mask = scores, scores.mask

    def biased(self, bias: np.ndarray | None) -> "Chains":
        """Add any `bias` (K,) to the emissions at every step."""
        if bias is None:
            return self
        emissions = self.scores.emissions
        return Chains(self.scores._replace(emissions=emissions + bias.astype(emissions.dtype)))

    def tempered(self, temperature: float) -> "Chains":
        """Divide every score by `temperature`, which keeps the order of the paths."""
        return Chains(Batch._make([*(scores / temperature for scores in self.scores[:4]), *self.scores[4:]]))

    def given(self, allowed: np.ndarray) -> "Chains":
        """Keep only the paths whose labels are `allowed` (N, K), which has a row for each step."""
        emissions, steps = self.scores.emissions.copy(), self.mask.ravel()
        emissions[steps] = np.where(allowed, emissions[steps], -inf)
        return Chains(self.scores._replace(emissions=emissions))

    def log_prob(self, paths: np.ndarray) -> np.ndarray:
        values, _ = queries.sums(self.scores, paths, queries.NO_SETS, Wanted.VALUES)
        return values.astype(self.scores.emissions.dtype)

    def marginals(self) -> np.ndarray:
        log_z, gradients = queries.sums(self.scores, queries.NO_TAGS, queries.NO_SETS, Wanted.MARGINALS)
        queries.check_totals(log_z)
        return gradients.emissions.reshape(*self.mask.shape, -1)

    def argmax(self) -> np.ndarray:
        return queries.maxima(self.scores, with_gaps=False)[0]

    def posterior_argmax(self, legal: bool) -> np.ndarray:
        marginals = self.marginals()
        if not legal:
            return np.where(self.mask, marginals.argmax(2), NO_TAG)
        support = [np.where(scores == -inf, scores, 0) for scores in self.scores[:4]]  # every legal path scores 0
        support[0] += marginals.reshape(support[0].shape)
        return Chains(Batch._make([*support, *self.scores[4:]])).argmax()

    def beam_search(self, width: int) -> np.ndarray:
        return queries.beam_search(self.scores, width)

    def topk(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        return queries.topk(self.scores, n)
