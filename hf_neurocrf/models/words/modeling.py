"""What the small encoders share. They compute on the N attended words of a batch, and nothing for padding."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.modeling_outputs import BaseModelOutput

from hf_neurocrf.models.layers import dropout, embedding_tables, reset_lstm, seen_features
from hf_neurocrf.models.words.configuration import PAD_ID, UNKNOWN_ID, EmbeddingConfig, WordConfig

_EMBEDDING_STD = 0.5  # of vectors as the network sees them


class WordModel(PreTrainedModel):
    config: WordConfig

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        feature_ids: Tensor | None = None,
        output_hidden_states: bool = False,
    ) -> BaseModelOutput:
        """`feature_ids` is (B, T, F). Positions that are not attended give 0."""
        attended = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        words = self._drop_words(input_ids[attended])
        features = seen_features(feature_ids, input_ids, self.config, self.training)[attended]
        states: Any = self._encode(words, features, attended)
        return BaseModelOutput(last_hidden_state=states, hidden_states=(states,) if output_hidden_states else None)

    def _encode(self, words: Tensor, features: Tensor, attended: Tensor) -> Tensor:
        """(B, T, H), from the ids of the words (N,) and of their features (N, F)."""
        raise NotImplementedError

    def _drop_words(self, ids: Tensor) -> Tensor:
        if not self.training:
            return ids
        config = self.config
        chance = torch.where(ids >= config.common_vocab_size, config.rare_word_dropout, config.word_dropout)
        return ids.masked_fill(torch.rand(ids.shape, device=ids.device) < chance, UNKNOWN_ID)


class _Joined(nn.Module):
    """Where a hook sees the (N, width) embeddings of a batch's words, with the mask that says whose they are."""

    def forward(self, embeddings: Tensor, _attended: Tensor) -> Tensor:
        return embeddings


class EmbeddingModel(WordModel):
    """Pretrained vectors are a buffer and only the training words learn, so a large table does not slow a step."""

    config: EmbeddingConfig
    vectors: Tensor
    vector_scale: Tensor

    def __init__(self, config: EmbeddingConfig, first_feature: int = 0) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.trained_vocab_size, config.word_dim, padding_idx=PAD_ID)
        self.features = embedding_tables(config.feature_sizes[first_feature:], config.feature_dim)
        self.width = config.word_dim + len(self.features) * config.feature_dim
        self.joined = _Joined()
        if config.has_vectors:
            self.register_buffer("vectors", torch.zeros(config.vocab_size, config.word_dim))
            self.register_buffer("vector_scale", torch.ones(config.word_dim))

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.words:
            initialization.normal_(self.words.weight, std=0.0 if self.config.has_vectors else 0.1)
        elif isinstance(module, nn.Embedding):
            initialization.normal_(module.weight, std=0.1)
        elif isinstance(module, nn.Linear):
            initialization.normal_(module.weight, std=module.in_features**-0.5)
            initialization.zeros_(module.bias)
        elif isinstance(module, nn.LSTM):
            reset_lstm(module)

    def get_input_embeddings(self) -> nn.Module:
        return self.words

    def set_vectors(self, first_dimension: int, word_ids: Tensor, vectors: Tensor) -> None:
        """Store one source's vectors as they are, with a scale that makes every source equally loud."""
        dimensions = slice(first_dimension, first_dimension + vectors.shape[1])
        self.vectors[word_ids, dimensions] = vectors
        self.vector_scale[dimensions] = _EMBEDDING_STD * vectors.numel() ** 0.5 / vectors.norm().clamp(min=1e-12)

    def _embeddings(self, words: Tensor, features: Tensor) -> list[Tensor]:
        config = self.config
        # The padding row never learns, so a word outside the training data keeps its vector unchanged.
        learnt = config.word_update_scale * self.words(words.masked_fill(words >= config.trained_vocab_size, PAD_ID))
        whole = learnt + self.vectors[words] * self.vector_scale if config.has_vectors else learnt
        return [whole, *(config.feature_scale * table(features[:, i]) for i, table in enumerate(self.features))]

    def _join(self, parts: list[Tensor], attended: Tensor) -> Tensor:
        return dropout(self.joined(torch.cat(parts, 1), attended), self.config.input_dropout, self.training)


def take_later_features(encoder: nn.Module, inputs: dict[str, Any]) -> Tensor | None:
    """A small encoder reads `feature_ids` itself. A transformer's leave its inputs, to join its output."""
    return None if isinstance(encoder, WordModel) else inputs.pop("feature_ids", None)


def padded(values: Tensor, attended: Tensor) -> Tensor:
    """(N, H) to (B, T, H)."""
    rows = values.new_zeros(attended.numel(), values.shape[1])
    return rows.index_copy_(0, attended.flatten().nonzero()[:, 0], values).unflatten(0, attended.shape)


def neighbours(attended: Tensor, reach: int) -> Tensor:
    """(N, 2 * reach + 1) the words around each word, by their number. N stands for beyond the sentence."""
    rows = attended.nonzero()[:, 0]
    count = rows.shape[0]
    near = torch.arange(count, device=rows.device)[:, None] + torch.arange(-reach, reach + 1, device=rows.device)
    near = near.masked_fill((near < 0) | (near >= count), count)
    return near.masked_fill(torch.cat([rows, rows.new_full((1,), -1)])[near] != rows[:, None], count)
