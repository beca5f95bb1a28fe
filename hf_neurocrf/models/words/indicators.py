"""The classic CRF's encoder: a sum of weights, one row for each indicator feature that fires at a word.

An indicator is a template with a value for each part. Its key is that combination as one integer, so templates are
applied by tensor arithmetic, and keys are looked up in a sorted table. Nothing is hashed, and nothing collides.
"""

from collections.abc import Iterable, Mapping
from math import prod

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag
from transformers import initialization

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.layers import dropout
from hf_neurocrf.models.words.configuration import FeaturesConfig
from hf_neurocrf.models.words.modeling import WordModel, neighbours, padded
from hf_neurocrf.models.words.templates import WORD, parse_template


class FeaturesModel(WordModel):
    config: FeaturesConfig
    config_class = FeaturesConfig
    keys: Tensor

    def __init__(self, config: FeaturesConfig) -> None:
        super().__init__(config)
        self.templates = Templates(config)
        self.indicators = nn.Embedding(config.num_indicators, config.hidden_size)
        self.register_buffer("keys", torch.zeros(config.num_indicators, dtype=torch.long))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.indicators:
            initialization.zeros_(self.indicators.weight)

    def get_input_embeddings(self) -> nn.Module:
        return self.indicators

    def _encode(self, words: Tensor, features: Tensor, attended: Tensor) -> Tensor:
        keys, weights = self.templates.keys(words, features, attended), self.indicators.weight
        exporting = torch.compiler.is_exporting()  # ONNX has neither a search nor a bag of embeddings
        rows = (_bisect if exporting else torch.searchsorted)(self.keys[:-1], keys)
        fired = dropout((self.keys[rows] == keys).to(weights.dtype), self.config.hidden_dropout, self.training)
        if exporting:
            return padded((embedding(rows, weights) * fired[..., None]).sum(1), attended)
        return padded(embedding_bag(rows, weights, mode="sum", per_sample_weights=fired), attended)


class Templates:
    """key = the template's first key + sum over its parts of value * the product of the earlier parts' sizes."""

    def __init__(self, config: FeaturesConfig) -> None:
        names = [WORD, *config.feature_names]
        self.sizes = [config.vocab_size, *config.feature_sizes]  # which also stand for beyond the sentence
        parsed = list(map(parse_template, config.templates))
        if not parsed:
            raise NeuroCRFError("the features encoder needs at least one template")
        if unknown := [name for parts in parsed for name, _ in parts if name not in names]:
            raise NeuroCRFError(f"a template names {unknown[0]!r}, but there is only {', '.join(names)}")
        self.reach = max(abs(offset) for parts in parsed for _, offset in parts)
        self.places: list[list[int]] = []
        self.factors: list[list[int]] = []
        self.firsts = [0]
        for template, parts in zip(config.templates, parsed, strict=True):
            sizes = [self.sizes[names.index(name)] + 1 for name, _ in parts]
            unused = [0] * (max(map(len, parsed)) - len(parts))
            self.places.append([(offset + self.reach) * len(names) + names.index(n) for n, offset in parts] + unused)
            self.factors.append([prod(sizes[:part]) for part in range(len(parts))] + unused)
            self.firsts.append(self.firsts[-1] + prod(sizes))
            if self.firsts[-1] >= 2**63:
                raise NeuroCRFError(f"the template {template!r} has too many combinations of values: use fewer parts")

    def keys(self, words: Tensor, features: Tensor, attended: Tensor) -> Tensor:
        """(N, templates)"""
        values = torch.cat([torch.cat([words[:, None], features], 1), words.new_tensor([self.sizes])])
        around = values[neighbours(attended, self.reach)].flatten(1)
        keys = words.new_tensor(self.firsts[:-1])
        for places, factors in zip(words.new_tensor(self.places).T, words.new_tensor(self.factors).T, strict=True):
            keys = keys + around.index_select(1, places) * factors
        return keys


def find_indicators(config: FeaturesConfig, batches: Iterable[Mapping[str, Tensor]]) -> Tensor:
    """The sorted keys of those that fire in the batches: all, or those seen often enough to fit `max_indicators`."""
    if not (isinstance(config.max_indicators, int) and config.max_indicators > 0):
        raise NeuroCRFError(f"max_indicators must be a positive whole number, got {config.max_indicators!r}")
    templates, found, counted = Templates(config), [], []
    for batch in batches:
        attended = batch["attention_mask"].bool()
        fired = templates.keys(batch["input_ids"][attended], batch["feature_ids"][attended], attended)
        keys, counts = fired.unique(return_counts=True)
        found.append(keys)
        counted.append(counts)
    keys, places = torch.cat(found).unique(return_inverse=True)
    if len(keys) <= config.max_indicators:
        return keys
    counts = torch.zeros_like(keys).index_add_(0, places, torch.cat(counted))
    # Indicators that were seen equally often stay or go together, unless they are the commonest.
    too_rare = counts.topk(config.max_indicators + 1).values[-1]
    return keys[counts > too_rare] if counts.max() > too_rare else keys[counts == too_rare][: config.max_indicators]


def _bisect(table: Tensor, keys: Tensor) -> Tensor:
    """As `torch.searchsorted`: how many of the sorted table are below each key."""
    below, size = torch.zeros_like(keys), table.shape[0]
    for bit in reversed(range(size.bit_length())):
        further = (below + 2**bit).clamp(max=size)
        below = torch.where(table[further - 1] < keys, further, below)
    return below
