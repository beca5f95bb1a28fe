"""Scoring with an encoder that onnxruntime runs."""

import mmap
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels.batch import Batch
from hf_neurocrf.runtime.groups import by_length
from hf_neurocrf.runtime.head import ArrayHeads
from hf_neurocrf.text.token_ids import Tokens
from hf_neurocrf.text.windows import CPU_CALL_COST, length_groups, token_windows

ENCODER_FILE, LAYERS_FILE = "encoder.onnx", "layers.onnx"
_QUANTISING_NODE = b"\x22\x15DynamicQuantizeLinear"  # a node's `op_type`, after protobuf's field number and length


class GraphScorer:
    """Scores sentences with an encoder's graph, a graph for any layers after it, and a head.

    Args:
        folder: where the graphs are.
        head: the head of each layer of spans.
        has_layers: whether there are layers between the encoder and the head. They see a long row whole.
        limit: the most tokens that the encoder sees at once.
        batch_tokens: the most tokens that are encoded together.
    """

    def __init__(self, folder: Path, head: ArrayHeads, has_layers: bool, limit: int, batch_tokens: int) -> None:
        self._arguments = folder.absolute(), head, has_layers, limit, batch_tokens
        self._encoder = _open_graph(folder / ENCODER_FILE)
        self._mixes_rows = _quantises_activations(folder / ENCODER_FILE)
        self._layers = _open_graph(folder / LAYERS_FILE) if has_layers else None
        self._head, self._limit, self._batch_tokens = head, limit, batch_tokens

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments  # a session cannot be pickled, so a copy opens the graphs again

    def __call__(self, tokens: Tokens, max_tokens: int | None) -> list[Batch]:
        inputs = tokens.model_inputs()
        joined, steps = tokens.joined(), inputs["word_mask"] > 0
        states = self._encode(joined, min(self._limit, max_tokens or self._limit))
        if joined is not tokens:
            by_token, states = states[joined.attended()], np.zeros((*steps.shape, states.shape[2]), states.dtype)
            states[tokens.attended()] = by_token
        if self._layers:
            states = _run(self._layers, inputs | {"states": states, "steps": steps})
        if states.shape != (*steps.shape, self._head.width):
            raise NeuroCRFError("this bundle's graphs and its weights come from different models: export it again")
        return self._head([states[steps]], steps, np.flatnonzero(steps))

    def _encode(self, tokens: Tokens, limit: int) -> np.ndarray:
        """Return (B, T, H) states. Each token's comes from the window in which it has the most context."""
        windows = [
            (row, np.array(positions), kept)
            for row, length in enumerate(tokens.lengths.tolist())
            for positions, kept in token_windows(length, limit)
        ]
        firsts, lengths = tokens.lengths.cumsum() - tokens.lengths, np.array([len(each) for _, each, _ in windows])
        states = np.empty(0, np.float32)
        for indices in self._calls(lengths):
            batch = [windows[index] for index in indices]
            part = tokens.take(
                np.concatenate([firsts[row] + positions for row, positions, _ in batch]), lengths[indices]
            )
            found = _run(self._encoder, part.model_inputs())
            if not states.size:
                states = np.zeros((len(firsts), tokens.lengths.max(), found.shape[2]), np.float32)
            for (row, positions, kept), window in zip(batch, found, strict=True):
                states[row, positions[kept]] = window[kept]
        return states

    def _calls(self, lengths: np.ndarray) -> Iterator[list[int]]:
        """Yield the indices of the windows to encode together."""
        for group in length_groups(lengths.tolist(), CPU_CALL_COST):
            for part in by_length(lengths[group].tolist(), 1 if self._mixes_rows else None, self._batch_tokens):
                yield [group[index] for index in part]


def _open_graph(path: Path) -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise NeuroCRFError("this bundle needs onnxruntime: install this package with its `export` extra") from None
    options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0  # it would not heed that variable itself
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _quantises_activations(path: Path) -> bool:
    """Tell whether a graph scales activations by their range in a whole call, where rows and padding affect each other.

    The file is searched, because onnxruntime does not list a graph's nodes and a bundle does not need `onnx`.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(_QUANTISING_NODE) >= 0


def _run(graph: Any, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
    return graph.run(None, {each.name: inputs[each.name] for each in graph.get_inputs()})[0]
