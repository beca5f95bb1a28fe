"""A BiLSTM over embeddings of words, of their hand features, and of their characters, which a convolution reads."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hf_neurocrf.encoders.base import padded
from hf_neurocrf.encoders.config_fields import Number, rate, setting, size, validated
from hf_neurocrf.encoders.embedding import EmbeddingConfig, EmbeddingModel
from hf_neurocrf.encoders.layers import BiLSTM, dropout
from hf_neurocrf.encoders.profile import EncoderProfile, Recipe
from hf_neurocrf.limits import MAX_LAYER_SIZE
from hf_neurocrf.text.vocabulary import Vocabulary


@validated
class BiLSTMConfig(EmbeddingConfig):
    """The settings of the BiLSTM encoder. `build_model` takes them, and sets the vocabulary's sizes from the data.

    Args:
        hidden_size: units in both directions together. It must be even.
        num_hidden_layers: how many BiLSTMs are stacked.
        word_length: how many of a word's characters are read, or 0 for none. They are the first columns of
            `feature_ids`.
        character_dim: dimensions of a character's embedding.
        character_filters: outputs of the convolution, which reads three characters at a time.
        word_dim, feature_dim: dimensions of a word's embedding, and of each hand feature's.
        input_dropout, hidden_dropout: dropout on the embeddings, and on each BiLSTM's output.
        rare_word_dropout, word_dropout: the chance that training replaces a word by the unknown one. The first is
            for words that were seen once, and the second for all others.
        column_dropout: the chance that training hides a sentence's columns, such as POS, which raw text lacks.
        word_update_scale, feature_scale: how many times as fast as the other weights those embeddings learn under
            Adam. Under SGD the factor is the square.

    Examples:
        >>> from hf_neurocrf import BiLSTMConfig
        >>> BiLSTMConfig(num_hidden_layers=2).hidden_size
        320
    """

    model_type = "neurocrf-bilstm"
    profile = EncoderProfile(
        description="a BiLSTM encoder",
        recipe=Recipe(
            learning_rate=3e-3,
            batch_size=32,
            epochs=14,
            weight_decay=0.05,
            max_grad_norm=1.0,
            sampling="group_by_length",
            adversarial=0.05,
        ),
        card_fields=("num_hidden_layers", "hidden_size", "word_dim", "input_dropout", "hidden_dropout"),
        search_ranges={"dropout": (0.0, 0.6), "hidden_size": (100, 600)},
        hidden_size_step=2,
        sees_far=True,
    )

    hidden_size: int = setting(
        320,
        f"even, since two directions share it, and from 2 to {MAX_LAYER_SIZE:,}",
        lambda units: units in range(2, MAX_LAYER_SIZE + 1, 2),
    )
    num_hidden_layers: int = size(1)
    word_length: int = size(16, least=0)
    character_dim: int = size(24)
    character_filters: int = size(64)
    input_dropout: Number = rate(0.4)
    hidden_dropout: Number = rate(0.5)

    def fit_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Set the sizes of the vocabulary, and read no more characters than the longest training word has."""
        super().fit_vocabulary(vocabulary)
        self.word_length = min(self.word_length, max(map(len, vocabulary.spellings)))

    def tokenizer_settings(self, vocabulary: Vocabulary) -> dict[str, Any]:
        """Return the settings that make the tokenizer give each word's characters too."""
        characters = {"word_length": self.word_length, "alphabet": vocabulary.alphabet()}
        return super().tokenizer_settings(vocabulary) | characters


class BiLSTMModel(EmbeddingModel):
    """The BiLSTM encoder: each word's hidden state depends on the whole sentence, and on the words' characters.

    It has no head. To get a tagger that holds one, call `build_model(sentences, encoder="bilstm")`.

    Args:
        config: its sizes.

    Examples:
        >>> import torch
        >>> from hf_neurocrf import BiLSTMConfig, BiLSTMModel
        >>> encoder = BiLSTMModel(BiLSTMConfig(vocab_size=9, hidden_size=4, word_length=0))
        >>> encoder(torch.tensor([[2, 5, 7]])).last_hidden_state.shape
        torch.Size([1, 3, 4])
    """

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

    def _encode(self, words: Tensor, feature_ids: Tensor, attended: Tensor) -> Tensor:
        config = self.config
        parts = self._embeddings(words, feature_ids[:, config.word_length :])
        if config.word_length:
            parts.append(self._read_characters(feature_ids[:, : config.word_length]))
        states = padded(self._join(parts, attended), attended)
        for layer in self.layers:
            states = dropout(layer(states, attended), config.hidden_dropout, self.training)
        return states

    def _read_characters(self, characters: Tensor) -> Tensor:
        """Return each filter's highest response to three neighbouring characters. Padding marks a word's two ends."""
        ids = pad(characters, (1, 1))
        triples = torch.stack([ids[:, :-2], ids[:, 1:-1], ids[:, 2:]], 2)
        return self.filters(self.characters(triples).flatten(2)).max(1).values
