"""Viterbi over pairs of a label and the set of types used so far, for paths that open each of some types once."""

from math import inf

import numpy as np

from hf_neurocrf.kernels.batch import Batch, new_steps, read_steps, transition
from hf_neurocrf.kernels.support.jit import kernel


@kernel
def extend_once(
    batch: Batch, b: int, bits: np.ndarray, joins: np.ndarray, before: np.ndarray, pointers: np.ndarray
) -> np.ndarray:
    """Return (S, K), the best score of row b's paths that end in each set of used types and each label.

    Args:
        batch, b: the chains, and the row.
        bits: (K,), the bit of each label's type in a set, or 0 if the type may repeat.
        joins: (K, K), true where the second label continues the first one's span.
        before: (S,), the best score with which each set was used before this row.
        pointers: (L, S, K), which gets the label before each state.
    """
    # delta_n(s | opened, j) = nodes_n(j) + max_i(delta_{n-1}(s, i) + transitions_n(i, j)),  if s lacks what j opens
    sentence, sets, labels = read_steps(batch, b, new_steps(batch)), len(before), len(bits)
    delta = np.full((sets, labels), -inf)
    for used in range(sets):
        for j in range(labels):
            if not used & bits[j]:
                delta[used | bits[j], j] = before[used] + sentence.nodes[0, j]
    for n in range(1, len(sentence.nodes)):
        previous, delta = delta, np.full((sets, labels), -inf)
        for used in range(sets):
            for i in range(labels):
                for j in range(labels if previous[used, i] > -inf else 0):
                    opened = 0 if joins[i, j] else bits[j]
                    score = previous[used, i] + transition(batch, sentence.rows[n], i, j) + sentence.nodes[n, j]
                    if not used & opened and score > delta[used | opened, j]:
                        delta[used | opened, j], pointers[n, used | opened, j] = score, i
    return delta
