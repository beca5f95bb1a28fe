"""Indicators as integers, so that nothing is hashed and nothing collides."""

from collections.abc import Sequence
from math import prod

import numpy as np

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.text.features.templates import WORD, parse_template


class KeyLayout:
    """Gives every indicator that some templates could make an integer key of its own.

    Each template has a range of keys, within which the values of its parts are the digits of a mixed-radix number:

        key = the template's first key + sum over its parts of value * the product of the earlier parts' sizes

    Args:
        templates: the templates.
        feature_names: what they call the hand features.
        sizes: how many ids the words have, and then each of those features.
    """

    def __init__(self, templates: Sequence[str], feature_names: Sequence[str], sizes: Sequence[int]) -> None:
        names = [WORD, *feature_names]
        # A size is one more than the highest id, so it also serves as the value for a position past the sentence.
        self.sizes = list(sizes)
        parsed = list(map(parse_template, templates))
        if not parsed:
            raise NeuroCRFError("the features encoder needs at least one template")
        if unknown := [name for parts in parsed for name, _ in parts if name not in names]:
            raise NeuroCRFError(f"a template names {unknown[0]!r}, but there is only {', '.join(names)}")
        self.reach = max(abs(offset) for parts in parsed for _, offset in parts)
        self.places: list[list[int]] = []  # for each template's parts, where their values are in a word's context
        self.factors: list[list[int]] = []  # and what those values are multiplied by
        self.first_keys = [0]
        for template, parts in zip(templates, parsed, strict=True):
            radices = [self.sizes[names.index(name)] + 1 for name, _ in parts]
            padding = [0] * (max(map(len, parsed)) - len(parts))
            self.places.append([(offset + self.reach) * len(names) + names.index(n) for n, offset in parts] + padding)
            self.factors.append([prod(radices[:part]) for part in range(len(parts))] + padding)
            self.first_keys.append(self.first_keys[-1] + prod(radices))
            if self.first_keys[-1] >= 2**63:
                raise NeuroCRFError(f"the template {template!r} has too many combinations of values: use fewer parts")

    def as_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `parts` and the `edges` with which `kernels.indicators.find_rows` gives the same keys."""
        parts = []
        for template, (places, factors) in enumerate(zip(self.places, self.factors, strict=True)):
            parts.append((template, 0, -1, self.first_keys[template]))
            for place, factor in zip(places, factors, strict=True):
                near, column = divmod(place, len(self.sizes))
                parts += [(template, near - self.reach, column, factor)] if factor else []
        return np.array(parts), np.array(self.sizes)
