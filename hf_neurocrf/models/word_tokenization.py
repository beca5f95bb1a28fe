"""The small encoders' tokenizer: one token a word."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from tokenizers import Tokenizer, models, normalizers
from torch import Tensor

from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.text.features.hand_features import Words
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.text.token_ids import WordIds
from hf_neurocrf.text.vocabulary import SPECIAL_TOKENS


class WordTokenizer(NeuroCRFTokenizer):
    """The tokenizer of the window, BiLSTM and features encoders: one token for each word, with its hand features.

    `build_model` makes one from training sentences, and `AutoTokenizer` opens a saved one. It is called like a
    `NeuroCRFTokenizer`, and always returns `feature_ids`.

    Examples:
        >>> from hf_neurocrf import WordTokenizer
        >>> WordTokenizer.from_vocabulary(["[PAD]", "[UNK]", "ada", "left"])("Ada left Paris")["input_ids"]
        [2, 3, 1]
    """

    @classmethod
    def from_vocabulary(cls, words: Sequence[str], lowercase: bool = True, **settings: Any) -> Self:
        """Make a tokenizer for a list of words.

        Args:
            words: the words in the order of their ids, starting with "[PAD]" and "[UNK]".
            lowercase: whether words are looked up in lower case.
            **settings: `text_splitting`, and the settings of the hand features, as `build_model` finds them.
        """
        pad, unknown = SPECIAL_TOKENS
        backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token=unknown))
        if lowercase:
            backend.normalizer = normalizers.Lowercase()
        return cls(
            tokenizer_object=backend,
            pad_token=pad,
            unk_token=unknown,
            split_special_tokens=True,  # a word that holds "[PAD]" is still one word
            model_input_names=["input_ids", "attention_mask"],
            model_max_length=MAX_WORDS,
            **{"text_splitting": {}} | settings,
        )

    def with_words(self, words: Sequence[str]) -> Self:
        """Make a tokenizer with these settings for another list of words, which `from_vocabulary` describes."""
        lowercase = self.backend_tokenizer.normalizer is not None
        tokenizer = self.from_vocabulary(words, lowercase, **self.word_features.settings)
        tokenizer.splitting = self.splitting
        return tokenizer

    @property
    def accepted_columns(self) -> list[str]:
        """The columns that the model can be given, which for this class are `column_names`."""
        return self.column_names

    def new_ids(self, splitting: Splitting) -> WordIds:
        """Make what tagging uses to give split words the ids that a call gives them. It needs no Transformers."""
        return WordIds(self.backend_tokenizer, self.word_features, splitting)

    def fits(self, config: Any) -> bool:
        """Tell whether this tokenizer's sizes are those of the model of a `NeuroCRFConfig`."""
        encoder = config.text_config
        own = (self.vocab_size, self.word_features.sizes)
        return isinstance(encoder, WordConfig) and own == (encoder.vocab_size, list(encoder.feature_sizes))

    def encode_batch(self, sentences: Sequence[Words], columns: Sequence[Mapping[str, Words]]) -> Mapping[str, Tensor]:
        """Encode split sentences, each with a mapping of its columns, as one padded batch of tensors for the model.

        It looks each distinct word up once, which is many times faster than calling the tokenizer.
        """
        inputs = self.new_ids(self.splitting).encode(sentences, columns).model_inputs()
        return {name: torch.from_numpy(ids) for name, ids in inputs.items()}

    @property
    def returns_features(self) -> bool:
        """Whether the tokenizer's output has `feature_ids`, which for this class it always does."""
        return True


class WindowTokenizer(WordTokenizer):
    """Another name for `WordTokenizer`, which some saved window models use. New code should use `WordTokenizer`.

    Examples:
        >>> from hf_neurocrf import WindowTokenizer, WordTokenizer
        >>> issubclass(WindowTokenizer, WordTokenizer)
        True
    """
