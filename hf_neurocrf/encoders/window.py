"""Rondeau and Su's encoder: one hidden layer over a sliding window of embeddings."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding
from transformers.activations import ACT2FN

from hf_neurocrf.encoder_names import WORDS_PER_BATCH
from hf_neurocrf.encoders.base import neighbours, padded
from hf_neurocrf.encoders.config_fields import setting, validated
from hf_neurocrf.encoders.embedding import EmbeddingConfig, EmbeddingModel
from hf_neurocrf.encoders.layers import dropout
from hf_neurocrf.encoders.profile import EncoderProfile, Recipe
from hf_neurocrf.encoders.tiles import TILE, tiled_linear
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_LAYER_SIZE


@validated
class WindowConfig(EmbeddingConfig):
    """The settings of the window encoder. `build_model` takes them, and sets the vocabulary's sizes from the data.

    Args:
        window: how many words are seen at once. It must be odd.
        hidden_size: units in the hidden layer.
        hidden_act: "hardtanh", as Rondeau and Su used, or any activation that Transformers names.
        word_dim, feature_dim: dimensions of a word's embedding, and of each hand feature's.
        input_dropout, hidden_dropout: dropout on the embeddings, and on the hidden layer.
        rare_word_dropout, word_dropout: the chance that training replaces a word by the unknown one. The first is
            for words that were seen once, and the second for all others.
        column_dropout: the chance that training hides a sentence's columns, such as POS, which raw text lacks.
        word_update_scale, feature_scale: how many times as fast as the other weights those embeddings learn under
            Adam. Under SGD the factor is the square.

    Examples:
        >>> from hf_neurocrf import WindowConfig
        >>> WindowConfig(window=3).window
        3
    """

    model_type = "neurocrf-window"
    profile = EncoderProfile(
        description="a window encoder",
        recipe=Recipe(learning_rate=3e-3, batch_size=32, epochs=10, weight_decay=0.1, adversarial=0.05),
        card_fields=("window", "hidden_act", "hidden_size", "word_dim", "input_dropout", "hidden_dropout"),
        search_ranges={"dropout": (0.0, 0.6), "hidden_size": (100, 600)},
        words_per_batch=WORDS_PER_BATCH,
    )

    window: int = setting(
        5, f"an odd number of words, up to {MAX_LAYER_SIZE:,}", lambda words: words in range(1, MAX_LAYER_SIZE, 2)
    )
    hidden_act: str = setting("relu", "a name")


class WindowModel(EmbeddingModel):
    """The window encoder: each word's hidden state comes from the embeddings of the words around it.

    It has no head. To get a tagger that holds one, call `build_model(sentences, encoder="window")`.

    Args:
        config: its sizes.

    Examples:
        >>> import torch
        >>> from hf_neurocrf import WindowConfig, WindowModel
        >>> WindowModel(WindowConfig(vocab_size=9, hidden_size=4))(torch.tensor([[2, 5, 7]])).last_hidden_state.shape
        torch.Size([1, 3, 4])
    """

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

    def _encode(self, words: Tensor, feature_ids: Tensor, attended: Tensor) -> Tensor:
        joined = torch.cat([self._join(self._embeddings(words, feature_ids), attended), self.boundary.weight])
        if self.takes_shortcuts and self.training and 1 < self.config.window < TILE:
            products = tiled_linear(self.hidden, joined, attended)
        else:
            products = self.hidden(embedding(neighbours(attended, self.config.window // 2), joined).flatten(1))
        return padded(dropout(self.activation(products), self.config.hidden_dropout, self.training), attended)
