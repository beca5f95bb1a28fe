"""Indicators as integers. Templates are applied by tensor arithmetic, so nothing is hashed and nothing collides."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np
import torch
from torch import Tensor

from hf_neurocrf.encoders.base import neighbours
from hf_neurocrf.encoders.indicators.features_config import FeaturesConfig
from hf_neurocrf.encoders.indicators.templates import WORD, parse_template, shows_word_order
from hf_neurocrf.errors import NeuroCRFError


class TemplateKeys:
    """Gives every indicator that a config's templates could make an integer key of its own.

    Each template has a range of keys, within which the values of its parts are the digits of a mixed-radix number:

        key = the template's first key + sum over its parts of value * the product of the earlier parts' sizes
    """

    def __init__(self, config: FeaturesConfig) -> None:
        names = [WORD, *config.feature_names]
        # A size is one more than the highest id, so it also serves as the value for a position past the sentence.
        self.sizes = [config.vocab_size, *config.feature_sizes]
        parsed = list(map(parse_template, config.templates))
        if not parsed:
            raise NeuroCRFError("the features encoder needs at least one template")
        if unknown := [name for parts in parsed for name, _ in parts if name not in names]:
            raise NeuroCRFError(f"a template names {unknown[0]!r}, but there is only {', '.join(names)}")
        self.reach = max(abs(offset) for parts in parsed for _, offset in parts)
        self.places: list[list[int]] = []  # for each template's parts, where their values are in a word's context
        self.factors: list[list[int]] = []  # and what those values are multiplied by
        self.first_keys = [0]
        for template, parts in zip(config.templates, parsed, strict=True):
            sizes = [self.sizes[names.index(name)] + 1 for name, _ in parts]
            padding = [0] * (max(map(len, parsed)) - len(parts))
            self.places.append([(offset + self.reach) * len(names) + names.index(n) for n, offset in parts] + padding)
            self.factors.append([prod(sizes[:part]) for part in range(len(parts))] + padding)
            self.first_keys.append(self.first_keys[-1] + prod(sizes))
            if self.first_keys[-1] >= 2**63:
                raise NeuroCRFError(f"the template {template!r} has too many combinations of values: use fewer parts")

    def keys(self, words: Tensor, feature_ids: Tensor, attended: Tensor) -> Tensor:
        """Return (N, templates): the key that each template gives at each attended word."""
        values = torch.cat([torch.cat([words[:, None], feature_ids], 1), words.new_tensor([self.sizes])])
        context = values[neighbours(attended, self.reach)].flatten(1)
        keys = words.new_tensor(self.first_keys[:-1])
        for places, factors in zip(words.new_tensor(self.places).T, words.new_tensor(self.factors).T, strict=True):
            keys = keys + context.index_select(1, places) * factors
        return keys

    def as_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `parts` and the `edges` with which `kernels.indicators.find_rows` gives the same keys."""
        parts = []
        for template, (places, factors) in enumerate(zip(self.places, self.factors, strict=True)):
            parts.append((template, 0, -1, self.first_keys[template]))
            for place, factor in zip(places, factors, strict=True):
                near, column = divmod(place, len(self.sizes))
                parts += [(template, near - self.reach, column, factor)] if factor else []
        return np.array(parts), np.array(self.sizes)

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
