"""Layers that the small encoders share with the model class."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization

from hf_neurocrf.chain.potentials import check_shape
from hf_neurocrf.errors import NeuroCRFError


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """As torch's, whose Bernoulli sampler takes twice as long on the CPU."""
    if not (training and rate):
        return values
    return values * torch.rand_like(values, dtype=torch.float32).ge_(rate).div_(1 - rate).to(values.dtype)


def seen_features(feature_ids: Tensor | None, like: Tensor, config: Any, training: bool) -> Tensor:
    """(B, T, F) for the (B, T) of `like`. In training, some sentences' columns are unknown, as raw text's all are."""
    count = len(config.feature_sizes)
    if feature_ids is None:
        if count:
            raise NeuroCRFError("this model needs feature_ids, which its own tokenizer returns")
        return like.new_zeros((*like.shape, 0), dtype=torch.long)
    check_shape("feature_ids", feature_ids, (*like.shape, count))
    if not (training and config.num_columns):
        return feature_ids
    chosen = torch.rand((len(like), 1, 1), device=like.device) < config.column_dropout
    is_column = torch.arange(count, device=like.device) >= count - config.num_columns
    return feature_ids.masked_fill(chosen & is_column, 0)


class BiLSTM(nn.Module):
    """(B, T, width) to (B, T, 2 * size). A masked position is skipped wherever it is, and gives 0.

    Each direction is an LSTM over its own padded copy, because torch's fused CPU kernel takes no packed sequences.
    """

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.directions = nn.ModuleList(nn.LSTM(width, size, batch_first=True) for _ in range(2))

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        # Under autocast, oneDNN's LSTM fails on processors without bfloat16 instructions.
        with torch.autocast("cpu", enabled=False):
            return self._both_ways(values.to(next(self.parameters()).dtype), mask)

    def _both_ways(self, values: Tensor, mask: Tensor) -> Tensor:
        batch, length, width = values.shape
        seen = mask.long().cumsum(1)
        states = []
        for lstm, order in zip(self.directions, (seen - 1, seen[:, -1:] - seen), strict=True):
            places = order.masked_fill(~mask, length)[..., None]  # a spare step, after all that count
            packed = values.new_zeros(batch, length + 1, width).scatter(1, places.expand(-1, -1, width), values)
            states.append(lstm(packed)[0].gather(1, places.expand(-1, -1, self.size)))
        return torch.cat(states, 2) * mask[..., None]


class WordLayers(nn.Module):
    """Between a transformer and the head: hand features join each word's state, and a BiLSTM may read the words."""

    def __init__(self, config: Any, width: int) -> None:
        super().__init__()
        self.config = config
        self.features = embedding_tables(config.feature_sizes, config.feature_dim)
        width += len(self.features) * config.feature_dim
        self.lstm = BiLSTM(width, config.lstm_size) if config.lstm_size else None
        self.width = 2 * config.lstm_size or width

    def forward(self, hidden_states: Tensor, steps: Tensor, feature_ids: Tensor | None) -> Tensor:
        ids = seen_features(feature_ids, steps, self.config, self.training)
        embedded = [table(ids[..., index]) for index, table in enumerate(self.features)]
        joined = torch.cat([hidden_states.to(next(self.parameters()).dtype), *embedded], 2)
        return dropout(self.lstm(joined, steps), self.config.classifier_dropout, self.training) if self.lstm else joined


def reset_lstm(lstm: nn.LSTM) -> None:
    """As torch starts one, but skipping what `from_pretrained` has loaded."""
    for parameter in lstm.parameters():
        initialization.uniform_(parameter, -(lstm.hidden_size**-0.5), lstm.hidden_size**-0.5)


def embedding_tables(sizes: Sequence[int], dimensions: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Embedding(size, dimensions) for size in sizes)
