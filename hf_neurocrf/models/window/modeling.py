"""The window network."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, linear
from transformers import PreTrainedModel, initialization
from transformers.activations import ACT2FN
from transformers.modeling_outputs import BaseModelOutput

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.window.configuration import PAD_ID, UNKNOWN_ID, WindowConfig

_EMBEDDING_STD = 0.5  # of vectors and features as the network sees them
_MANY_WORDS = 512  # with fewer, too few repeat for sharing their products to pay


class WindowModel(PreTrainedModel):
    """Pretrained vectors are a buffer and only the training words learn, so a large table does not slow a step."""

    config: WindowConfig
    config_class = WindowConfig
    vectors: Tensor
    vector_scale: Tensor

    def __init__(self, config: WindowConfig) -> None:
        super().__init__(config)
        if config.hidden_act != "hardtanh" and config.hidden_act not in ACT2FN:
            raise NeuroCRFError(f"unknown activation {config.hidden_act!r}: try relu, hardtanh, tanh or gelu")
        width = config.word_dim + len(config.feature_sizes) * config.feature_dim
        self.words = nn.Embedding(config.trained_vocab_size, config.word_dim, padding_idx=PAD_ID)
        self.features = nn.ModuleList(nn.Embedding(size, config.feature_dim) for size in config.feature_sizes)
        self.boundary = nn.Embedding(1, width)  # what the window sees beyond either end of the sentence
        self.hidden = nn.Linear(config.window * width, config.hidden_size)
        self.activation = nn.Hardtanh() if config.hidden_act == "hardtanh" else ACT2FN[config.hidden_act]
        if config.has_vectors:
            self.register_buffer("vectors", torch.zeros(config.vocab_size, config.word_dim))
            self.register_buffer("vector_scale", torch.ones(config.word_dim))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.words:
            initialization.normal_(self.words.weight, std=0.0 if self.config.has_vectors else 0.1)
        elif isinstance(module, nn.Embedding):
            initialization.normal_(module.weight, std=0.1)
        elif isinstance(module, nn.Linear):
            initialization.normal_(module.weight, std=module.in_features**-0.5)
            initialization.zeros_(module.bias)

    def get_input_embeddings(self) -> nn.Module:
        return self.words

    def set_vectors(self, first_dimension: int, word_ids: Tensor, vectors: Tensor) -> None:
        """Store one source's vectors as they are, with a scale that makes every source equally loud."""
        dimensions = slice(first_dimension, first_dimension + vectors.shape[1])
        self.vectors[word_ids, dimensions] = vectors
        self.vector_scale[dimensions] = _EMBEDDING_STD * vectors.numel() ** 0.5 / vectors.norm().clamp(min=1e-12)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        feature_ids: Tensor | None = None,
        output_hidden_states: bool = False,
    ) -> BaseModelOutput:
        """`feature_ids` is (B, T, F). Only attended positions are computed, and the rest are 0."""
        config = self.config
        attended = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        if feature_ids is None and self.features:
            raise NeuroCRFError("the window encoder needs feature_ids, which its tokenizer returns")
        ids = [self._drop_rare_words(input_ids[attended])]
        if feature_ids is not None and self.features:
            ids += self._drop_columns(feature_ids)[attended].unbind(1)
        neighbours = self._neighbours(attended.nonzero()[:, 0])
        if self._can_share_products(ids[0]):
            products = self._shared_products(ids, neighbours)
        else:
            products = self.hidden(embedding(neighbours, self._embed(ids)).flatten(1))
        hidden = self._dropout(self.activation(products), config.hidden_dropout)
        padded = hidden.new_zeros(attended.numel(), config.hidden_size)
        padded.index_copy_(0, attended.flatten().nonzero()[:, 0], hidden)
        states: Any = padded.unflatten(0, attended.shape)
        return BaseModelOutput(last_hidden_state=states, hidden_states=(states,) if output_hidden_states else None)

    def _neighbours(self, rows: Tensor) -> Tensor:
        """(N, window) the words in the window of each of N words, which are in `rows`. N stands for the boundary."""
        offsets = torch.arange(self.config.window, device=rows.device) - self.config.window // 2
        count = rows.shape[0]
        neighbours = torch.arange(count, device=rows.device)[:, None] + offsets
        neighbours = neighbours.masked_fill((neighbours < 0) | (neighbours >= count), count)
        other_row = torch.cat([rows, rows.new_full((1,), -1)])[neighbours] != rows[:, None]
        return neighbours.masked_fill(other_row, count)

    def _embed(self, ids: list[Tensor]) -> Tensor:
        """(N + 1, width), from the ids of N words and of each of their features. The boundary comes last."""
        parts = [self._embed_words(ids[0]), *(table(row) for table, row in zip(self.features, ids[1:], strict=True))]
        return torch.cat([self._dropout(torch.cat(parts, 1), self.config.input_dropout), self.boundary.weight])

    def _can_share_products(self, words: Tensor) -> bool:
        """An adapted or quantised layer is more than its weights, so it has to be called."""
        in_inference = not (self.training or torch.is_grad_enabled() or torch.compiler.is_compiling())
        plain = type(self.hidden) is nn.Linear and self.hidden.weight.dtype == torch.float32
        return in_inference and plain and words.is_cpu and len(words) >= _MANY_WORDS

    def _shared_products(self, ids: list[Tensor], neighbours: Tensor) -> Tensor:
        """The hidden layer's output, multiplying each distinct word once for each place in the window.

        Among a few thousand words of running text, under a third are distinct.
        """
        key, bound = ids[0], self.config.vocab_size
        for values, size in zip(ids[1:], self.config.feature_sizes, strict=True):
            if bound * size >= 2**63:
                key, bound = key.unique(return_inverse=True)[1], len(key)
            key, bound = key * size + values, bound * size
        distinct, kinds = key.unique(return_inverse=True)
        examples = torch.empty_like(distinct).scatter_(0, kinds, torch.arange(len(kinds)))
        window, size = self.config.window, self.config.hidden_size
        weights = self.hidden.weight.view(size, window, -1).transpose(0, 1).flatten(0, 1)
        table = linear(self._embed([values[examples] for values in ids]), weights).view(-1, size)
        table[::window] += self.hidden.bias
        kinds = torch.cat([kinds, kinds.new_full((1,), len(distinct))])
        return embedding_bag(kinds[neighbours] * window + torch.arange(window), table, mode="sum")

    def _drop_rare_words(self, ids: Tensor) -> Tensor:
        if not self.training:
            return ids
        chosen = torch.rand(ids.shape, device=ids.device) < self.config.rare_word_dropout
        return ids.masked_fill(chosen & (ids >= self.config.common_vocab_size), UNKNOWN_ID)

    def _embed_words(self, ids: Tensor) -> Tensor:
        config = self.config
        # The padding row never learns, so a word outside the training data keeps its vector unchanged.
        learnt = config.word_update_scale * self.words(ids.masked_fill(ids >= config.trained_vocab_size, PAD_ID))
        return learnt + self.vectors[ids] * self.vector_scale if config.has_vectors else learnt

    def _dropout(self, values: Tensor, rate: float) -> Tensor:
        """As torch's dropout, whose Bernoulli sampler takes twice as long on the CPU."""
        if not (self.training and rate):
            return values
        return values * torch.rand_like(values, dtype=torch.float32).ge_(rate).div_(1 - rate).to(values.dtype)

    def _drop_columns(self, feature_ids: Tensor) -> Tensor:
        if not (self.training and self.config.num_columns):
            return feature_ids
        batch, _, count = feature_ids.shape
        chosen = torch.rand((batch, 1, 1), device=feature_ids.device) < self.config.column_dropout
        is_column = torch.arange(count, device=feature_ids.device) >= count - self.config.num_columns
        return feature_ids.masked_fill(chosen & is_column, 0)
