"""The small encoders' sizes. Those of vocabularies and features are set by `build_model`, from the data."""

from typing import Any

from transformers import PreTrainedConfig

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models.checks import check_rates, check_scales, check_sizes

PAD_ID, UNKNOWN_ID = 0, 1  # of words; a feature's unknown value is 0


class WordConfig(PreTrainedConfig):
    """What all three share.

    Args:
        vocab_size: all words that have an id.
        common_vocab_size: the first so many were seen more than once. The rest of the training words are rare.
        feature_sizes: how many values each column of `feature_ids` has, the unknown one included.
        num_columns: the last so many features come from columns of the data, such as POS, which raw text lacks.
        rare_word_dropout, word_dropout: the chance that training sees a rare word, or another, as the unknown one.
        column_dropout: the chance that training sees a sentence without its columns.
    """

    vocab_size: int = 2
    common_vocab_size: int = 2
    feature_sizes: list[int] | tuple[int, ...] = ()
    num_columns: int = 0
    hidden_size: int = 320
    hidden_dropout: float = 0.2
    rare_word_dropout: float = 0.25
    word_dropout: float = 0.0
    column_dropout: float = 0.2
    max_position_embeddings: int = MAX_WORDS
    pad_token_id: int = PAD_ID

    def __post_init__(self, **kwargs: Any) -> None:
        check_sizes(self, "hidden_size")
        check_rates(self, "hidden_dropout", "rare_word_dropout", "word_dropout", "column_dropout")
        super().__post_init__(**kwargs)


class EmbeddingConfig(WordConfig):
    """What the two neural encoders share.

    Args:
        trained_vocab_size: the first so many words, those of the training data, have embeddings that learn.
        word_dim, feature_dim: the size of a word's embedding, and of each feature's.
        has_vectors: whether every word also has a fixed, pretrained vector, to which its learnt embedding is added.
        input_dropout, hidden_dropout: on the embeddings and on the encoder's output.
        word_update_scale: how fast word embeddings learn, relative to the rest: so many times under Adam, and its
            square under SGD.
        feature_scale: the same for the features' embeddings.
    """

    trained_vocab_size: int = 2
    word_dim: int = 50
    has_vectors: bool = False
    feature_dim: int = 10
    input_dropout: float = 0.25
    word_dropout: float = 0.1
    word_update_scale: float = 0.3
    feature_scale: float = 1.0

    def __post_init__(self, **kwargs: Any) -> None:
        check_sizes(self, "word_dim", "feature_dim")
        check_rates(self, "input_dropout")
        check_scales(self, "word_update_scale", "feature_scale")
        super().__post_init__(**kwargs)


class WindowConfig(EmbeddingConfig):
    """
    Args:
        window: how many words are seen at once; odd.
        hidden_act: "hardtanh", as in the paper, or any activation that Transformers names.
    """

    model_type = "neurocrf-window"

    window: int = 5
    hidden_act: str = "relu"

    def __post_init__(self, **kwargs: Any) -> None:
        check_sizes(self, "window")
        if self.window % 2 == 0:
            raise NeuroCRFError(f"the window must be an odd number of words, got {self.window}")
        super().__post_init__(**kwargs)


class BiLSTMConfig(EmbeddingConfig):
    """
    Args:
        hidden_size: of both directions together; even.
        word_length: the first so many features are the word's characters. 0 does without them.
        character_dim, character_filters: a character's embedding, and the convolution that reads three at a time.
    """

    model_type = "neurocrf-bilstm"

    hidden_size: int = 320
    num_hidden_layers: int = 1
    word_length: int = 16
    character_dim: int = 24
    character_filters: int = 64
    input_dropout: float = 0.4
    hidden_dropout: float = 0.5

    def __post_init__(self, **kwargs: Any) -> None:
        check_sizes(self, "num_hidden_layers", "character_dim", "character_filters")
        check_sizes(self, "word_length", least=0)
        super().__post_init__(**kwargs)
        if self.hidden_size % 2:
            raise NeuroCRFError(f"hidden_size must be even, since two directions share it, got {self.hidden_size}")


class FeaturesConfig(WordConfig):
    """
    Args:
        templates: such as "word[-1] pos[0]". Each combination of values that one meets in training is an indicator.
        feature_names: what templates call the columns of `feature_ids`.
        num_indicators: how many were kept.
        max_indicators: the most to keep. The rarest go first.
        hidden_size: weights for each indicator; by default one for each label.
        hidden_dropout: the chance that training leaves an indicator out.
    """

    model_type = "neurocrf-features"

    templates: list[str] | tuple[str, ...] = ("word[0]",)
    feature_names: list[str] | tuple[str, ...] = ()
    num_indicators: int = 1
    max_indicators: int = 200_000
    hidden_dropout: float = 0.5


WORD_ENCODERS: dict[str, type[WordConfig]] = {
    "window": WindowConfig,
    "bilstm": BiLSTMConfig,
    "features": FeaturesConfig,
}
