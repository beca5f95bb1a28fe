"""The base classes of the small encoders that start from embeddings of words and of their hand features."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import initialization

from hf_neurocrf.encoders.base import TrainingData, WordConfig, WordModel
from hf_neurocrf.encoders.config_fields import Number, derived, rate, scale, size, validated
from hf_neurocrf.encoders.layers import dropout, embedding_tables, reset_lstm
from hf_neurocrf.text.features.word_pieces import PIECES_PER_WORD
from hf_neurocrf.text.vocabulary import PAD_ID, Vocabulary

_VECTOR_STD, _PIECE_STD = 0.5, 0.25  # pretrained vectors of words, and of pieces, are scaled to this root mean square


@validated
class EmbeddingConfig(WordConfig):
    """The fields that an encoder with embeddings has, beside those of `WordConfig`.

    Args:
        word_dim: dimensions of a word's embedding. With pretrained vectors, it is theirs.
        feature_dim: dimensions of each hand feature's embedding.
        input_dropout: dropout on the embeddings.
        word_update_scale: word embeddings are multiplied by this, so they learn that many times as fast as the other
            weights under Adam, and by its square under SGD.
        feature_scale: the same for the hand features' embeddings.
        trained_vocab_size: ids below this belong to the training words, whose embeddings learn. `build_model` sets
            this field and the next two.
        has_vectors: whether every word also has a fixed, pretrained vector, to which its learnt embedding is added.
        piece_dims: the dimensions of each table of pieces' vectors. The last so many of a word's embedding have the
            mean of its pieces' rows added.
    """

    takes_vectors: ClassVar[bool] = True

    trained_vocab_size: int = derived(2)
    word_dim: int = size(50)
    has_vectors: bool = derived(False)
    piece_dims: list[int] | tuple[int, ...] = derived(())
    feature_dim: int = size(10)
    input_dropout: Number = rate(0.25)
    word_dropout: Number = rate(0.1)
    word_update_scale: Number = scale(0.3)
    feature_scale: Number = scale(1.0)

    def fit_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Set the sizes of the vocabulary, and with pretrained vectors, the size of a word's embedding."""
        super().fit_vocabulary(vocabulary)
        self.trained_vocab_size = vocabulary.trained_size
        if vocabulary.vectors or vocabulary.pieces:
            self.has_vectors = bool(vocabulary.vectors)
            self.piece_dims = [source.matrix.shape[1] for source in vocabulary.pieces]
            self.word_dim = sum(source.matrix.shape[1] for source in vocabulary.vectors) + sum(self.piece_dims)

    def tokenizer_settings(self, vocabulary: Vocabulary) -> dict[str, Any]:
        """Return the settings that make the tokenizer give each word's pieces, if those have vectors."""
        arguments = [[source.pieces.tokenizer, source.pieces.size] for source in vocabulary.pieces]
        return {"word_pieces": arguments} if arguments else {}


class EmbeddingModel(WordModel):
    """A small encoder's embeddings, of `width` dimensions for each word.

    Pretrained vectors are buffers, and only the training words' embeddings learn, so a large table of vectors does
    not slow a training step.

    Args:
        config: the encoder's config.
        first_feature: the first column of `feature_ids` to embed. A subclass reads any earlier ones itself.
    """

    config: EmbeddingConfig
    vectors: Tensor
    vector_scale: Tensor

    def __init__(self, config: EmbeddingConfig, first_feature: int = 0) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.trained_vocab_size, config.word_dim, padding_idx=PAD_ID)
        sizes, piece_columns = config.feature_sizes[first_feature:], PIECES_PER_WORD * len(config.piece_dims)
        self.pieces = nn.ModuleList(map(_PieceVectors, sizes[:piece_columns:PIECES_PER_WORD], config.piece_dims))
        self.features = embedding_tables(sizes[piece_columns:], config.feature_dim)
        self.width = config.word_dim + len(self.features) * config.feature_dim
        self.joined = _JoinedEmbeddings()
        if config.has_vectors:
            dimensions = config.word_dim - sum(config.piece_dims)
            self.register_buffer("vectors", torch.zeros(config.vocab_size, dimensions))
            self.register_buffer("vector_scale", torch.ones(dimensions))

    @classmethod
    def from_data(cls, config: Any, data: TrainingData, given: Collection[str]) -> Self:
        """Make an untrained encoder that holds the vocabulary's pretrained vectors, with the sources side by side."""
        encoder = cls(config)
        ids = {word: index for index, word in enumerate(data.vocabulary.words)}
        first_dimension = 0
        for words, matrix in data.vocabulary.vectors:
            encoder.set_vectors(first_dimension, torch.tensor([ids[word] for word in words]), torch.from_numpy(matrix))
            first_dimension += matrix.shape[1]
        for table, (_, matrix) in zip(encoder.pieces, data.vocabulary.pieces, strict=True):
            vectors = torch.from_numpy(matrix)
            table.get_buffer("vectors").copy_(vectors * _scale_to(_PIECE_STD, vectors))
        return encoder

    def grown(self, data: TrainingData, old_ids: Tensor) -> Self:
        """Make an encoder for a larger vocabulary. Each new word starts with the unknown word's embedding."""
        config, weights = deepcopy(self.config), self.state_dict()
        EmbeddingConfig.fit_vocabulary(config, data.vocabulary)  # what a subclass adds to that must stay as it is
        trained = old_ids[: config.trained_vocab_size]
        had_only_a_vector = trained >= self.config.trained_vocab_size
        weights["words.weight"] = self.words.weight[trained.masked_fill(had_only_a_vector, PAD_ID)]
        if config.has_vectors:
            weights["vectors"] = self.vectors[old_ids]
        encoder = type(self)(config)
        encoder.load_state_dict(weights)
        return encoder

    def set_vectors(self, first_dimension: int, word_ids: Tensor, vectors: Tensor) -> None:
        """Store one source's pretrained vectors unchanged, with a factor that gives all sources the same magnitude.

        Args:
            first_dimension: where this source's part of a word's embedding starts.
            word_ids: (V,) the words that the source has vectors for.
            vectors: (V, D) those words' vectors.
        """
        dimensions = slice(first_dimension, first_dimension + vectors.shape[1])
        self.vectors[word_ids, dimensions] = vectors
        self.vector_scale[dimensions] = _scale_to(_VECTOR_STD, vectors)

    def get_input_embeddings(self) -> nn.Module:
        """Return the training words' learnt embeddings, which are added to any pretrained vectors."""
        return self.words

    def embedding_layers(self) -> list[nn.Module]:
        """Return the layer through which each word's concatenated embeddings pass."""
        return [self.joined]

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.words:
            initialization.normal_(self.words.weight, std=0.0 if self.config.has_vectors or self.pieces else 0.1)
        elif isinstance(module, nn.Embedding):
            initialization.normal_(module.weight, std=0.1)
        elif isinstance(module, nn.Linear):
            initialization.normal_(module.weight, std=module.in_features**-0.5)
            initialization.zeros_(module.bias)
        elif isinstance(module, nn.LSTM):
            reset_lstm(module)

    def _embeddings(self, words: Tensor, feature_ids: Tensor) -> list[Tensor]:
        """Return the words' embeddings (N, word_dim), followed by each hand feature's (N, feature_dim)."""
        config = self.config
        # The padding row never learns, so a word outside the training data keeps its vector unchanged.
        learnt = config.word_update_scale * self.words(words.masked_fill(words >= config.trained_vocab_size, PAD_ID))
        pretrained = [self.vectors[words] * self.vector_scale] if config.has_vectors else []
        for table in self.pieces:
            pretrained.append(table(feature_ids[:, :PIECES_PER_WORD]))
            feature_ids = feature_ids[:, PIECES_PER_WORD:]
        whole = learnt + torch.cat(pretrained, 1) if pretrained else learnt
        return [whole, *(config.feature_scale * table(feature_ids[:, i]) for i, table in enumerate(self.features))]

    def _join(self, parts: list[Tensor], attended: Tensor) -> Tensor:
        """Concatenate the parts of each word's embedding, and apply input dropout."""
        return dropout(self.joined(torch.cat(parts, 1), attended), self.config.input_dropout, self.training)


def _scale_to(std: float, vectors: Tensor) -> Tensor:
    return std * vectors.numel() ** 0.5 / vectors.norm().clamp(min=1e-12)


class _PieceVectors(nn.Module):
    """Maps the ids (N, P) of words' pieces to the mean (N, D) of their fixed vectors. The id 0 is padding."""

    vectors: Tensor

    def __init__(self, size: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(size, dimensions))

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.vectors).sum(1) / (ids > 0).sum(1, keepdim=True).clamp(min=1)


class _JoinedEmbeddings(nn.Module):
    """An identity layer for adversarial training to hook. The mask tells the hook which sentence each word is in."""

    def forward(self, embeddings: Tensor, _attended: Tensor) -> Tensor:
        return embeddings
