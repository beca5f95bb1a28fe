"""The window encoder's sizes."""

from typing import Any

from transformers import PreTrainedConfig

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS

PAD_ID, UNKNOWN_ID = 0, 1  # of words; a feature's unknown value is 0


class WindowConfig(PreTrainedConfig):
    """
    Args:
        vocab_size: all words that have an id.
        trained_vocab_size: the first so many, those of the training data, have embeddings that learn.
        common_vocab_size: the first so many were seen more than once. The rest of the trained words are rare.
        word_dim: the size of a word's embedding.
        has_vectors: whether every word also has a fixed, pretrained vector, to which its learnt embedding is added.
        feature_sizes: how many values each embedded feature has, the unknown one included.
        feature_dim: the size of each feature's embedding.
        num_columns: the last so many features come from columns of the data, such as POS, which raw text lacks.
        window: how many words are seen at once; odd.
        hidden_act: "hardtanh", as in the paper, or any activation that Transformers names.
        input_dropout, hidden_dropout: on the embeddings and on the hidden layer.
        rare_word_dropout: the chance that training sees a rare word as the unknown one.
        column_dropout: the chance that training sees a sentence without its columns.
        word_update_scale: how fast word embeddings learn under Adam, relative to the rest.
    """

    model_type = "neurocrf-window"

    vocab_size: int = 2
    trained_vocab_size: int = 2
    common_vocab_size: int = 2
    word_dim: int = 50
    has_vectors: bool = False
    feature_sizes: list[int] | tuple[int, ...] = ()
    feature_dim: int = 10
    num_columns: int = 0
    window: int = 5
    hidden_size: int = 320
    hidden_act: str = "relu"
    input_dropout: float = 0.15
    hidden_dropout: float = 0.2
    rare_word_dropout: float = 0.25
    column_dropout: float = 0.2
    word_update_scale: float = 0.3
    max_position_embeddings: int = MAX_WORDS
    pad_token_id: int = PAD_ID

    def __post_init__(self, **kwargs: Any) -> None:
        if self.window < 1 or self.window % 2 == 0:
            raise NeuroCRFError(f"the window must be a positive odd number of words, got {self.window}")
        for name in ("word_dim", "feature_dim", "hidden_size"):
            if getattr(self, name) < 1:
                raise NeuroCRFError(f"{name} must be positive, got {getattr(self, name)}")
        for name in ("input_dropout", "hidden_dropout", "rare_word_dropout", "column_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise NeuroCRFError(f"{name} must be at least 0 and under 1, got {getattr(self, name)}")
        super().__post_init__(**kwargs)
