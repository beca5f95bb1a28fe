"""The heads over numpy's arrays: from each word's hidden state to the scores of the chains."""

from collections.abc import Iterable, Mapping
from itertools import count, takewhile

import numpy as np

from hf_neurocrf.kernels.batch import Batch, new_batch
from hf_neurocrf.kernels.products import apply_layer, pack
from hf_neurocrf.limits import check_pair_scores

Scores = tuple[np.ndarray, np.ndarray]


class ArrayHead:
    """Any of the three heads.

    Args:
        arrays: `weight` (K, H) and `bias` (K,) give the emissions, and `start` and `end` are (K,). Shared `transitions`
            are (K, K). A full-rank head has instead `legal` (K, K), `pair_weight` (E, H) and `pair_bias` (E,), and
            `first_weight` (K, H), which gives the first word's emissions.
        width: the size of the hidden states that it will get, if they are padded beyond H.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int | None = None) -> None:
        def layer(weight: np.ndarray, bias: np.ndarray | float = 0.0) -> np.ndarray:
            return pack(np.pad(weight, [(0, 0), (0, self.width - weight.shape[1])]), bias)

        self.width, self._start, self._end = width or arrays["weight"].shape[1], arrays["start"], arrays["end"]
        self._labels, self._legal = layer(arrays["weight"], arrays["bias"]), arrays.get("legal")
        if self._legal is None:
            self._transitions = arrays["transitions"]
            self._shared = new_batch(arrays["bias"], self._transitions, self._start, self._end, np.ones((1, 1), bool))
        else:
            self._pairs, self._first = layer(arrays["pair_weight"], arrays["pair_bias"]), layer(arrays["first_weight"])
            self._pair_count = len(arrays["pair_bias"])

    def new_scores(self, mask: np.ndarray, words: int) -> Scores:
        """Return the emissions and the transitions of a batch with so many words, for `fill`."""
        emissions = np.zeros((mask.size, len(self._start)), np.float32)
        if self._legal is None:
            return emissions, self._transitions
        check_pair_scores(words * self._pair_count)
        return emissions, np.empty((words, self._pair_count), np.float32)

    def fill(self, scores: Scores, states: np.ndarray, done: int, positions: np.ndarray, length: int) -> None:
        """Score the `states` of the words after the first `done`, at their flat `positions` in rows of a `length`."""
        (emissions, transitions), rows = scores, positions[done : done + len(states)]
        apply_layer(self._labels, states, emissions, rows)
        if self._legal is not None:
            steps = np.arange(done, done + len(states))
            apply_layer(self._pairs, states, transitions, steps)
            is_first = (steps == 0) | (rows // length != positions[steps - 1] // length)
            apply_layer(self._first, states[is_first], emissions, rows[is_first])

    def as_batch(self, scores: Scores, mask: np.ndarray) -> Batch:
        if self._legal is None:
            return self._shared._replace(emissions=scores[0], mask=mask)
        return new_batch(*scores, self._start, self._end, mask, self._legal)


class ArrayHeads:
    """The head of each layer of spans.

    Args:
        arrays: what `ArrayHead` takes, for each layer under its `layer_prefix`.
        width: the size of the hidden states that they will get, if those are padded.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int | None = None) -> None:
        prefixes = takewhile(lambda prefix: f"{prefix}weight" in arrays, map(layer_prefix, count()))
        by_layer = ({name[len(p) :]: array for name, array in arrays.items() if name.startswith(p)} for p in prefixes)
        self._heads = [ArrayHead(own, width) for own in by_layer]
        self.width = self._heads[0].width

    def __call__(self, pieces: Iterable[np.ndarray], mask: np.ndarray, positions: np.ndarray) -> list[Batch]:
        """Score a batch. `pieces` hold a hidden state for each of the flat `positions` at which `mask` is true."""
        layers, done = [(head, head.new_scores(mask, len(positions))) for head in self._heads], 0
        for states in pieces:
            for head, scores in layers:
                head.fill(scores, states, done, positions, mask.shape[1])
            done += len(states)
        return [head.as_batch(scores, mask) for head, scores in layers]


def layer_prefix(layer: int) -> str:
    """Return what the names of a layer's arrays start with: nothing for the first, and then "layer2_" and so on."""
    return f"layer{layer + 1}_" if layer else ""
