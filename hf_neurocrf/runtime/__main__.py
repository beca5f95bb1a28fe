"""`python -m hf_neurocrf.runtime` compiles and caches the kernels of tagging and of `crfsuite`, as for an image."""

from importlib import import_module

import numpy as np

from hf_neurocrf.kernels.indicators import find_rows
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.path_reader import PathReader
from hf_neurocrf.runtime.prediction import Asked
from hf_neurocrf.runtime.window_scorer import WindowScorer
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.text.token_ids import Tokens


def compile_kernels() -> None:
    """Tag one word with a model that has one of everything. A kernel is compiled for its types, and not its sizes."""
    vectors = ("scales.0", "boundary", "hidden_bias", "bias", "start", "end")
    matrices = ("embeddings.0", "hidden_weight", "weight", "transitions")
    shapes = dict.fromkeys(vectors, (1,)) | dict.fromkeys(matrices, (1, 1)) | {"bounds": (2,)}
    score = WindowScorer({name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    chains = Chains(score(Tokens(np.zeros((1, 1), np.int64), np.array([1])), None)[0])
    reader = PathReader(Labels(["X"], SCHEMES["PLAIN"], SCHEMES["PLAIN"], False))
    reader.read(chains, chains.argmax(), Asked(spans=True))
    chains.beam_search(1)
    chains.topk(1)
    ids, ones = np.zeros((1, 1), np.int64), np.ones(1, np.int64)
    find_rows(ids, ones, np.array([[0, 0, -1, 0]]), ones, ones)
    # It is imported by name, since it stands above this package. Its fit needs a batch of several sequences.
    import_module("hf_neurocrf.crfsuite").CRF().fit([[["a"], ["b"]]] * 8, [["X", "Y"]] * 8).predict([[["a"]]])


if __name__ == "__main__":
    compile_kernels()
