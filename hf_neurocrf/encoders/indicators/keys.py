"""Applying templates by tensor arithmetic, and finding the indicators that fire in the training data."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from hf_neurocrf.encoders.base import neighbours
from hf_neurocrf.encoders.indicators.features_config import FeaturesConfig
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.text.features.key_layout import KeyLayout
from hf_neurocrf.text.features.templates import shows_word_order


class TemplateKeys(KeyLayout):
    """The keys of a config's templates, for tensors."""

    def __init__(self, config: FeaturesConfig) -> None:
        super().__init__(config.templates, config.feature_names, [config.vocab_size, *config.feature_sizes])

    def keys(self, words: Tensor, feature_ids: Tensor, attended: Tensor) -> Tensor:
        """Return (N, templates): the key that each template gives at each attended word."""
        values = torch.cat([torch.cat([words[:, None], feature_ids], 1), words.new_tensor([self.sizes])])
        context = values[neighbours(attended, self.reach)].flatten(1)
        keys = words.new_tensor(self.first_keys[:-1])
        for places, factors in zip(words.new_tensor(self.places).T, words.new_tensor(self.factors).T, strict=True):
            keys = keys + context.index_select(1, places) * factors
        return keys

    def translated(self, keys: Tensor, other: "TemplateKeys", word_ids: Tensor) -> Tensor:
        """Return the keys that `other` gives the same indicators. It has these templates, and `word_ids` for words."""
        template = torch.bucketize(keys, torch.tensor(self.first_keys[1:]), right=True)
        rest, result = keys - torch.tensor(self.first_keys)[template], torch.tensor(other.first_keys)[template]
        places, own, theirs = (torch.tensor(table)[template] for table in (self.places, self.factors, other.factors))
        for part in reversed(range(places.shape[1])):
            values = rest // own[:, part].clamp(min=1) * (own[:, part] > 0)  # a factor of 0 is padding
            rest = rest - values * own[:, part]
            is_word = places[:, part] % len(self.sizes) == 0
            result += torch.where(is_word, word_ids[values * is_word], values) * theirs[:, part]
        return result


def find_indicators(config: FeaturesConfig, batches: Iterable[Mapping[str, Tensor]]) -> Tensor:
    """Return the sorted keys of the indicators that fire in the batches, or of the commonest `max_indicators`.

    One that takes a neighbouring word must fire more than once, or the training text could be read back pair by pair:
    two indicators that fire only at the same place learn the same weights.
    """
    templates, found, counted = TemplateKeys(config), [], []
    for batch in batches:
        attended = batch["attention_mask"].bool()
        fired = templates.keys(batch["input_ids"][attended], batch["feature_ids"][attended], attended)
        keys, counts = fired.unique(return_counts=True)
        found.append(keys)
        counted.append(counts)
    keys, places = torch.cat(found).unique(return_inverse=True)
    counts = torch.zeros_like(keys).index_add_(0, places, torch.cat(counted))
    template_of_key = torch.bucketize(keys, torch.tensor(templates.first_keys[1:]), right=True)
    kept = (counts > 1) | ~torch.tensor(list(map(shows_word_order, config.templates)))[template_of_key]
    keys, counts = keys[kept], counts[kept]
    if not len(keys):
        raise NeuroCRFError("no template finds the same words twice in the training data: add one such as 'word[0]'")
    if len(keys) <= config.max_indicators:
        return keys
    # Indicators that were seen equally often stay or go together, unless that would leave none.
    too_rare = counts.topk(config.max_indicators + 1).values[-1]
    if counts.max() > too_rare:
        return keys[counts > too_rare]
    return keys[counts == too_rare][: config.max_indicators]
