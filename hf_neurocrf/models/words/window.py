"""The paper's encoder: one hidden layer over a sliding window of embeddings."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, linear
from transformers.activations import ACT2FN

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.layers import dropout
from hf_neurocrf.models.words.configuration import WindowConfig
from hf_neurocrf.models.words.modeling import EmbeddingModel, neighbours, padded

_MANY_WORDS = 512  # with fewer, too few repeat for sharing their products to pay


class WindowModel(EmbeddingModel):
    config: WindowConfig
    config_class = WindowConfig

    def __init__(self, config: WindowConfig) -> None:
        super().__init__(config)
        if config.hidden_act != "hardtanh" and config.hidden_act not in ACT2FN:
            raise NeuroCRFError(f"unknown activation {config.hidden_act!r}: try relu, hardtanh, tanh or gelu")
        self.boundary = nn.Embedding(1, self.width)  # what the window sees beyond either end of the sentence
        self.hidden = nn.Linear(config.window * self.width, config.hidden_size)
        self.activation = nn.Hardtanh() if config.hidden_act == "hardtanh" else ACT2FN[config.hidden_act]
        self.post_init()

    def _encode(self, words: Tensor, features: Tensor, attended: Tensor) -> Tensor:
        windows = neighbours(attended, self.config.window // 2)
        if self._can_share_products(words):
            products = self._shared_products(words, features, windows)
        else:
            joined = self._join(self._embeddings(words, features), attended)
            products = self.hidden(embedding(windows, self._with_boundary(joined)).flatten(1))
        return padded(dropout(self.activation(products), self.config.hidden_dropout, self.training), attended)

    def _with_boundary(self, joined: Tensor) -> Tensor:
        return torch.cat([joined, self.boundary.weight])

    def _can_share_products(self, words: Tensor) -> bool:
        """An adapted or quantised layer is more than its weights, so it has to be called."""
        in_inference = not (self.training or torch.is_grad_enabled() or torch.compiler.is_compiling())
        plain = type(self.hidden) is nn.Linear and self.hidden.weight.dtype == torch.float32
        return in_inference and plain and words.is_cpu and len(words) >= _MANY_WORDS

    def _shared_products(self, words: Tensor, features: Tensor, windows: Tensor) -> Tensor:
        """The hidden layer's output, multiplying each distinct word once for each place in the window.

        Among a few thousand words of running text, under a third are distinct.
        """
        key, bound = words, self.config.vocab_size
        for values, size in zip(features.unbind(1), self.config.feature_sizes, strict=True):
            if bound * size >= 2**63:
                key, bound = key.unique(return_inverse=True)[1], len(key)
            key, bound = key * size + values, bound * size
        distinct, kinds = key.unique(return_inverse=True)
        examples = torch.empty_like(distinct).scatter_(0, kinds, torch.arange(len(kinds)))
        window, size = self.config.window, self.config.hidden_size
        weights = self.hidden.weight.view(size, window, -1).transpose(0, 1).flatten(0, 1)
        joined = torch.cat(self._embeddings(words[examples], features[examples]), 1)
        table = linear(self._with_boundary(joined), weights).view(-1, size)
        table[::window] += self.hidden.bias
        kinds = torch.cat([kinds, kinds.new_full((1,), len(distinct))])
        return embedding_bag(kinds[windows] * window + torch.arange(window), table, mode="sum")
