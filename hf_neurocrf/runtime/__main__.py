"""`python -m hf_neurocrf.runtime` compiles and caches the kernels of tagging and of `crfsuite`, as for an image.

A first training runs it beside itself, with names of `SHARES`. A kernel is compiled for its types, and
not its sizes, so each is called on the least input that reaches it.
"""

import sys
from importlib import import_module

import numpy as np

from hf_neurocrf.kernels import queries
from hf_neurocrf.kernels.batch import Batch, Wanted, new_batch
from hf_neurocrf.kernels.gradients import weigh_rows
from hf_neurocrf.kernels.indicators import find_rows
from hf_neurocrf.kernels.lockstep import GROUP, sum_groups
from hf_neurocrf.kernels.sums import sum_paths
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.path_reader import PathReader
from hf_neurocrf.runtime.prediction import Asked
from hf_neurocrf.runtime.window_scorer import WindowScorer
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.text.token_ids import Tokens


def compile_kernels() -> None:
    """Tag one word with a model that has one of everything, and fit the smallest classic CRF."""
    chains = _tag_one_word()
    chains.beam_search(1)
    chains.topk(1)
    ids, ones = np.zeros((1, 1), np.int64), np.ones(1, np.int64)
    find_rows(ids, ones, np.array([[0, 0, -1, 0]]), ones, ones)
    # It is imported by name, since it stands above this package. Its fit needs a batch of several sequences.
    import_module("hf_neurocrf.crfsuite").CRF().fit([[["a"], ["b"]]] * 8, [["X", "Y"]] * 8).predict([[["a"]]])


def _tag_one_word() -> Chains:
    vectors = ("scales.0", "boundary", "hidden_bias", "bias", "start", "end")
    matrices = ("embeddings.0", "hidden_weight", "weight", "transitions")
    shapes = dict.fromkeys(vectors, (1,)) | dict.fromkeys(matrices, (1, 1)) | {"bounds": (2,)}
    score = WindowScorer({name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    chains = Chains(score(Tokens(np.zeros((1, 1), np.int64), np.array([1])), None)[0])
    reader = PathReader(Labels(["X"], SCHEMES["PLAIN"], SCHEMES["PLAIN"], False))
    reader.read(chains, chains.argmax(), Asked(spans=True))
    return chains


def _words(count: int) -> Batch:
    """Return a batch of sentences of one word, over one label."""
    scores = np.zeros((count, 1, 1), np.float32)
    return new_batch(scores, scores[0], scores[0], scores[0], np.ones((count, 1), bool))


def _groups_and_tagging() -> None:
    _, gradients = queries.sums(_words(GROUP), queries.NO_TAGS, queries.NO_SETS, Wanted.GRADIENTS)
    weigh_rows(gradients, np.ones(GROUP, np.float32), True, True, True, np.empty((3, 1), np.float32))
    _tag_one_word()


def _sums_and_segments() -> None:
    queries.sums(_words(1), queries.NO_TAGS, queries.NO_SETS, Wanted.VALUES)
    queries.segment_probabilities(_words(1), np.array([[0, 0, 1, 0]]), np.array([0]), np.array([[False]]))


# What a training needs, in two shares that have little code in common. Each is given with its first kernel.
SHARES = {"sums": (sum_paths, _sums_and_segments), "groups": (sum_groups, _groups_and_tagging)}

if __name__ == "__main__":
    for work in [SHARES[name][1] for name in sys.argv[1:]] or [compile_kernels]:
        work()
