"""The encoder over indicators, which looks their keys up in a sorted table."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag
from transformers import initialization

from hf_neurocrf.encoders.base import TrainingData, WordModel, padded
from hf_neurocrf.encoders.indicators.features_config import FeaturesConfig
from hf_neurocrf.encoders.indicators.keys import TemplateKeys, find_indicators
from hf_neurocrf.encoders.indicators.sparse_table import SparseTable
from hf_neurocrf.encoders.layers import dropout
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_INDICATOR_WEIGHTS
from hf_neurocrf.linear.weights import Weights
from hf_neurocrf.text.features.templates import default_templates, names_in, part_templates
from hf_neurocrf.text.vocabulary import UNKNOWN_ID


class FeaturesModel(WordModel):
    """The classic CRF's encoder: a word's hidden state is the sum of the weights of the indicators that fire there.

    Its indicators come from training data, so get one from `build_model(sentences, encoder="features")`.

    Args:
        config: its templates and sizes.

    Examples:
        >>> from hf_neurocrf import Sentence, build_model
        >>> sentences = [Sentence(["Ada", "left"], ["B-PER", "O"])]
        >>> model, _ = build_model(sentences, encoder="features", templates=["word[0]"])
        >>> model.encoder.config.num_indicators
        2
    """

    config: FeaturesConfig
    config_class = FeaturesConfig
    keys: Tensor

    def __init__(self, config: FeaturesConfig) -> None:
        super().__init__(config)
        self.templates = TemplateKeys(config)
        self._make_tables()
        self.post_init()

    def _make_tables(self) -> None:
        shape, count = (self.config.num_indicators, self.config.hidden_size), self.config.num_weights
        self.indicators: Any = nn.Embedding(*shape) if count is None else SparseTable(*shape, count)
        self.register_buffer("keys", torch.zeros(self.config.num_indicators, dtype=torch.long))

    @torch.no_grad()
    def keep_only(self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
        """Store only these weights, which are sorted by row and column, and drop the indicators that have none."""
        kept, width = np.unique(rows) if len(rows) else np.zeros(1, int), self.config.hidden_size
        keys, weights = (
            self.keys[kept],
            Weights.of_pairs(kept.searchsorted(rows) * width + columns, values, len(kept), width),
        )
        self.config.num_indicators, self.config.num_weights = len(kept), len(values)
        self._make_tables()
        self.keys.copy_(keys)
        self.indicators.load_state_dict({name: torch.from_numpy(array) for name, array in weights._asdict().items()})

    @classmethod
    def from_data(cls, config: Any, data: TrainingData, given: Collection[str]) -> Self:
        """Make an untrained encoder over the indicators that the config's templates find in the training data."""
        hand = data.hand_features
        config.feature_names = hand.names
        if "templates" not in given:
            config.templates = default_templates(hand.spelling, hand.gazetteers, hand.columns)
        if hand.marks_places:  # the splitting adds these columns, so a user's own templates need not name them
            config.templates = list(dict.fromkeys([*config.templates, *part_templates()]))
        if "hidden_size" not in given:
            config.hidden_size = data.num_labels
        if unused := [name for name in hand.names if name not in names_in(config.templates)]:
            raise NeuroCRFError(f"no template uses {unused[0]!r}: add one, such as '{unused[0]}[0]'")
        return cls._with_keys(config, find_indicators(config, data.batches))

    def grown(self, data: TrainingData, old_ids: Tensor) -> Self:
        """Make an encoder with the new data's indicators too, and a score for each new label. Those all start at 0."""
        config = deepcopy(self.config)
        config.fit_vocabulary(data.vocabulary)
        config.hidden_size += data.num_labels
        # The id after the last word's stands for a position past the sentence.
        new_ids = torch.full((self.config.vocab_size + 1,), config.vocab_size)
        is_old = (old_ids != UNKNOWN_ID) | (torch.arange(len(old_ids)) == UNKNOWN_ID)
        new_ids[old_ids[is_old]] = is_old.nonzero()[:, 0]
        old_keys = self.templates.translated(self.keys, TemplateKeys(config), new_ids)
        encoder = self._with_keys(config, torch.cat([old_keys, find_indicators(config, data.batches)]).unique())
        rows = torch.searchsorted(encoder.keys, old_keys)
        encoder.indicators.weight[rows, : self.config.hidden_size] = self.indicators.weight
        return encoder

    @classmethod
    def _with_keys(cls, config: FeaturesConfig, keys: Tensor) -> Self:
        config.num_indicators, config.num_weights = len(keys), None
        if len(keys) * config.hidden_size > MAX_INDICATOR_WEIGHTS:
            raise NeuroCRFError(
                f"{len(keys):,} indicators of {config.hidden_size:,} weights each are more than the limit of "
                f"{MAX_INDICATOR_WEIGHTS:,} weights: lower max_indicators or hidden_size"
            )
        encoder = cls(config)
        encoder.keys.copy_(keys)
        return encoder

    def get_input_embeddings(self) -> nn.Module:
        """Return the table of weights, which has a row for each indicator."""
        return self.indicators

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            initialization.zeros_(self.indicators.weight)

    def _encode(self, words: Tensor, feature_ids: Tensor, attended: Tensor) -> Tensor:
        keys, weights = self.templates.keys(words, feature_ids, attended), self.indicators.weight
        exporting = torch.compiler.is_exporting()  # ONNX has neither a search nor a bag of embeddings
        search = _bisect if exporting else torch.searchsorted
        rows = search(self.keys[:-1], keys)  # without the last key, every result is a row of the table
        fired = dropout((self.keys[rows] == keys).to(weights.dtype), self.config.hidden_dropout, self.training)
        if exporting:
            return padded((embedding(rows, weights) * fired[..., None]).sum(1), attended)
        sums = embedding_bag(rows, weights, mode="sum", sparse=self.indicators.sparse, per_sample_weights=fired)
        return padded(sums, attended)


def _bisect(table: Tensor, keys: Tensor) -> Tensor:
    """Count the entries of the sorted table that are below each key, as `torch.searchsorted` does."""
    below, size = torch.zeros_like(keys), table.shape[0]
    for bit in reversed(range(size.bit_length())):
        further = (below + 2**bit).clamp(max=size)
        below = torch.where(table[further - 1] < keys, further, below)
    return below
