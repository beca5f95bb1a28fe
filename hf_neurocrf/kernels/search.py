"""The n best paths, and beam search. The caller must check that every row has a legal path."""

import heapq
from math import inf

import numpy as np

from hf_neurocrf.kernels.batch import Batch, SentenceSteps, new_steps, read_steps, transition
from hf_neurocrf.kernels.support.jit import allocator, inline, kernel
from hf_neurocrf.kernels.viterbi import Lattice, follow_back, new_lattice, viterbi, write_path


@kernel
def top_paths(batch: Batch, paths: np.ndarray, scores: np.ndarray) -> None:
    """Fill `paths` (B, n, T) and `scores` (B, n) with each row's n best paths, or as many as it has."""
    buffer, lattice = new_steps(batch), new_lattice(batch)
    for b in range(len(scores)):
        sentence = read_steps(batch, b, buffer)
        best = viterbi(batch, sentence, lattice)
        tags, losses = _enumerate(batch, sentence, lattice, scores.shape[1])
        for rank in range(len(tags)):
            write_path(sentence, tags[rank], paths[b, rank])
            scores[b, rank] = best - losses[rank]


@kernel
def beam_paths(batch: Batch, alive: np.ndarray, width: int, paths: np.ndarray) -> None:
    """Fill `paths` (B, T) by a beam search that keeps `width` prefixes.

    `alive` (B, T, K) marks the labels that lie on some legal path. The beam uses no others.
    """
    buffer, labels = new_steps(batch), len(batch.edge_index)
    for b in range(len(paths)):
        sentence = read_steps(batch, b, buffer)
        steps = len(sentence.nodes)
        kept = np.empty((steps, width), np.int64)  # each prefix, as its parent's rank * K + its last label
        scores = np.zeros(1)
        for n in range(steps):
            longer = np.empty(len(scores) * labels)
            for index in range(len(longer)):
                parent, j = divmod(index, labels)
                step = transition(batch, sentence.rows[n], kept[n - 1, parent] % labels, j) if n else 0.0
                longer[index] = (
                    scores[parent] + step + sentence.nodes[n, j] if alive[b, sentence.positions[n], j] else -inf
                )
            order = np.argsort(-longer, kind="mergesort")[:width]
            scores = longer[order]
            for rank, index in enumerate(order):
                kept[n, rank] = index
        tags, rank = np.empty(steps, np.int64), 0
        for n in range(steps - 1, -1, -1):
            rank, tags[n] = divmod(kept[n, rank], labels)
        write_path(sentence, tags, paths[b])


@allocator
def _enumerate(batch: Batch, sentence: SentenceSteps, lattice: Lattice, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` paths, best first, and how far each scores below the best.

    Each later path is an earlier one with the label at one step changed, and the best prefix put before that step. So
    each path costs L * K operations beyond Viterbi, where a k-best lattice costs L * K * K.
    """
    steps = len(sentence.nodes)
    tags, losses = np.empty((count, steps), np.int64), np.empty(count)
    heap, cutoff = [(0.0, -1, steps, 0)], inf  # a candidate is (loss, parent's rank, changed step, new label)
    for rank in range(count):
        if not heap:
            return tags[:rank], losses[:rank]
        losses[rank], parent, changed, label = heapq.heappop(heap)
        path = tags[rank]
        for n in range(steps):
            path[n] = tags[parent, n] if rank else lattice.tags[n]
        if rank:
            path[changed] = label
            follow_back(batch, sentence, lattice, path, changed)
        for n in range(changed):
            held = _joined(batch, sentence, lattice, path, n, path[n])
            for i in range(len(batch.edge_index)):
                loss = losses[rank] + (held - _joined(batch, sentence, lattice, path, n, i))
                if i != path[n] and loss < cutoff:
                    heapq.heappush(heap, (loss, rank, n, i))
            if len(heap) > 2 * count:  # only the best `count` candidates can ever be returned
                heap = [heapq.heappop(heap) for _ in range(count)]
                cutoff = heap[-1][0]
    return tags, losses


@inline
def _joined(batch: Batch, sentence: SentenceSteps, lattice: Lattice, path: np.ndarray, n: int, label: int) -> float:
    """Return the score of the best prefix that ends in `label` at step n, plus its transition to `path[n + 1]`."""
    onward = transition(batch, sentence.rows[n + 1], label, path[n + 1]) if n + 1 < len(path) else 0.0
    return lattice.delta[n, label] + onward
