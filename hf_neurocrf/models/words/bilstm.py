"""A BiLSTM over embeddings of words, of their features, and of their characters, which a convolution reads."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hf_neurocrf.models.layers import BiLSTM, dropout
from hf_neurocrf.models.words.configuration import BiLSTMConfig
from hf_neurocrf.models.words.modeling import EmbeddingModel, padded


class BiLSTMModel(EmbeddingModel):
    config: BiLSTMConfig
    config_class = BiLSTMConfig

    def __init__(self, config: BiLSTMConfig) -> None:
        super().__init__(config, first_feature=config.word_length)
        width = self.width
        if config.word_length:
            self.characters = nn.Embedding(config.feature_sizes[0], config.character_dim)
            self.filters = nn.Linear(3 * config.character_dim, config.character_filters)
            width += config.character_filters
        widths = [width] + [config.hidden_size] * (config.num_hidden_layers - 1)
        self.layers = nn.ModuleList(BiLSTM(given, config.hidden_size // 2) for given in widths)
        self.post_init()

    def _encode(self, words: Tensor, features: Tensor, attended: Tensor) -> Tensor:
        config = self.config
        parts = self._embeddings(words, features[:, config.word_length :])
        if config.word_length:
            parts.append(self._spell(features[:, : config.word_length]))
        states = padded(self._join(parts, attended), attended)
        for layer in self.layers:
            states = dropout(layer(states, attended), config.hidden_dropout, self.training)
        return states

    def _spell(self, characters: Tensor) -> Tensor:
        """Each filter's best response to three neighbouring characters. Padding marks the word's two ends."""
        ids = pad(characters, (1, 1))
        triples = torch.stack([ids[:, :-2], ids[:, 1:-1], ids[:, 2:]], 2)
        return self.filters(self.characters(triples).flatten(2)).max(1).values
