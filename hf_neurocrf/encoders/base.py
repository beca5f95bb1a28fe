"""The base classes of the small encoders, which take one token a word.

A small encoder computes on the N attended words of a batch, packed into one dimension, and nothing for padding.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from hf_neurocrf.encoders.config_fields import Number, derived, rate, setting, size, validated
from hf_neurocrf.encoders.layers import checked_feature_ids
from hf_neurocrf.encoders.profile import EncoderProfile
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.text.features.hand_features import HandFeatures
from hf_neurocrf.text.vocabulary import PAD_ID, UNKNOWN_ID, Vocabulary


@dataclass(frozen=True)
class TrainingData:
    """What `build_model` has learnt from the training sentences, for a new encoder to start from.

    Attributes:
        vocabulary: the words, with any pretrained vectors.
        hand_features: the meaning of each column of `feature_ids`.
        num_labels: how many labels the head will score.
        batches: the tokenizer's output for all the sentences. It is computed as it is read, and can be read once.
    """

    vocabulary: Vocabulary
    hand_features: HandFeatures
    num_labels: int
    batches: Iterable[Mapping[str, Tensor]]


@validated
class WordConfig(PreTrainedConfig):
    """The fields that every small encoder has. A subclass must set `model_type` and `profile`.

    Args:
        hidden_size: units in the encoder's output.
        hidden_dropout: dropout on that output.
        rare_word_dropout: the chance that training replaces a word seen only once by the unknown word.
        word_dropout: the same chance for any other word.
        column_dropout: the chance that training hides a sentence's columns, such as POS, which raw text lacks.
        max_position_embeddings: the most words that are encoded at once.
        vocab_size: how many words have an id. `build_model` sets this field and the next three from the data.
        common_vocab_size: ids below this belong to words that were seen more than once.
        feature_sizes: how many values each column of `feature_ids` has, the unknown value included.
        num_columns: how many of the last columns of `feature_ids` come from columns of the data.
    """

    profile: ClassVar[EncoderProfile]
    takes_vectors: ClassVar[bool] = False

    vocab_size: int = derived(2)
    common_vocab_size: int = derived(2)
    feature_sizes: list[int] | tuple[int, ...] = derived(())
    num_columns: int = derived(0)
    hidden_size: int = size(320)
    hidden_dropout: Number = rate(0.2)
    rare_word_dropout: Number = rate(0.25)
    word_dropout: Number = rate(0.0)
    column_dropout: Number = rate(0.2)
    max_position_embeddings: int = setting(MAX_WORDS, "a whole number")
    pad_token_id: int | None = PAD_ID

    def spelling_features(self, given: Collection[str]) -> Sequence[str]:
        """Return the spelling features to use if the user names none. `given` names the fields that the user set."""
        return self.profile.spelling_features

    def fit_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Set the fields that follow from the training words."""
        self.vocab_size, self.common_vocab_size = len(vocabulary.words), vocabulary.common_size

    def tokenizer_settings(self, vocabulary: Vocabulary) -> dict[str, Any]:
        """Return any further settings that this encoder's tokenizer needs, as `HandFeatures` takes them."""
        return {}


class WordModel(PreTrainedModel):
    """The base class of the small encoders. A subclass sets `config_class` and implements `_encode`."""

    config: WordConfig
    config_class: type[WordConfig]
    takes_shortcuts = False  # whether training may go round its layers for speed: see `training.fitting.cpu_steps`

    @classmethod
    def from_data(cls, config: Any, data: TrainingData, given: Collection[str]) -> Self:
        """Make an untrained encoder for the training data. `build_model` calls this.

        Args:
            config: the encoder's config, which this method may complete.
            data: the vocabulary, the hand features and the encoded sentences.
            given: the names of the config's fields that the user set, which must stay as they are.
        """
        return cls(config)

    def grown(self, data: TrainingData, old_ids: Tensor) -> Self:
        """Make an encoder that gives this one's outputs, and that can learn the words of more data.

        Args:
            data: the new vocabulary, which holds the old one, and the new sentences. `num_labels` counts new labels.
            old_ids: each word's id in this encoder, which for a new word is the unknown word's.
        """
        raise NotImplementedError

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        feature_ids: Tensor | None = None,
        output_hidden_states: bool = False,
    ) -> BaseModelOutput:
        """Encode a batch of sentences.

        Args:
            input_ids: (B, T), one id for each word.
            attention_mask: (B, T), 0 at padding. By default every position is a word.
            feature_ids: (B, T, F), each word's hand features, from the model's tokenizer.
            output_hidden_states: whether to return the output a second time, as `hidden_states`.

        Returns:
            An output whose `last_hidden_state` is (B, T, hidden_size), and 0 at padding.
        """
        if self.training and hasattr(self.get_input_embeddings(), "neftune_noise_alpha"):
            raise NeuroCRFError("a small encoder cannot take neftune_noise_alpha: train it adversarially instead")
        attended = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        words = self._drop_words(input_ids[attended])
        feature_ids = checked_feature_ids(feature_ids, input_ids, self.config, self.training)[attended]
        states: Any = self._encode(words, feature_ids, attended)
        return BaseModelOutput(last_hidden_state=states, hidden_states=(states,) if output_hidden_states else None)

    def embedding_layers(self) -> list[nn.Module]:
        """Return the layers whose outputs adversarial training moves. With none, such training is refused."""
        return []

    def _encode(self, words: Tensor, feature_ids: Tensor, attended: Tensor) -> Tensor:
        """Return (B, T, H) hidden states, given the N attended words' ids (N,) and their hand features (N, F)."""
        raise NotImplementedError

    def _drop_words(self, ids: Tensor) -> Tensor:
        """In training, replace some words by the unknown one, so that the model learns to tag unseen words."""
        if not self.training:
            return ids
        config = self.config
        chance = torch.where(ids >= config.common_vocab_size, config.rare_word_dropout, config.word_dropout)
        return ids.masked_fill(torch.rand(ids.shape, device=ids.device) < chance, UNKNOWN_ID)


def padded(values: Tensor, attended: Tensor) -> Tensor:
    """Spread the (N, H) values of the attended words over a (B, T, H) batch, with 0 at padding."""
    places = attended.flatten().nonzero()[:, 0]
    rows = values.new_zeros(attended.numel(), values.shape[1])
    return rows.index_copy_(0, places, values).unflatten(0, attended.shape)


def neighbours(attended: Tensor, reach: int) -> Tensor:
    """Return (N, 2 * reach + 1) indices of the words around each attended word. Index N means past the sentence."""
    rows = attended.nonzero()[:, 0]
    count = rows.shape[0]
    near = torch.arange(count, device=rows.device)[:, None] + torch.arange(-reach, reach + 1, device=rows.device)
    near = near.masked_fill((near < 0) | (near >= count), count)
    row_of_neighbour = torch.cat([rows, rows.new_full((1,), -1)])[near]
    return near.masked_fill(row_of_neighbour != rows[:, None], count)
