"""Keeping the types of a saved model that its new data does not mark.

The saved model fills those types in, but a few new texts show little of what it knows, and it would soon fit them at
the cost of the rest. So the head's weights for those types stay fixed, and a small encoder moves slowly.
"""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from hf_neurocrf.encoders.profile import Recipe
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.upgrade import places_of_labels
from hf_neurocrf.tags.spans import parse_tag

_ENOUGH_WORDS = 90_000  # labelled ones, from which on a small encoder learns by its usual recipe
_SLOWEST = 0.03  # of its usual rate
_HEAD_SPEED = 3  # how many times as fast as usual the other labels' weights learn, to make up for the encoder


def keeping_recipe(recipe: Recipe, words: int) -> Recipe:
    """Return the recipe of a small encoder that is to keep some types, while it learns from so many labelled words."""
    share = round(min(max(words / _ENOUGH_WORDS, _SLOWEST), 1), 2)
    head_rate = (recipe.head_learning_rate or recipe.learning_rate) * (share + (1 - share) * _HEAD_SPEED)
    slower = replace(
        recipe, learning_rate=round(share * recipe.learning_rate, 8), head_learning_rate=round(head_rate, 8)
    )
    return replace(slower, adversarial=recipe.adversarial if share == 1 else 0)


@contextmanager
def fixed_labels(model: NeuroCRFForTokenClassification, types: Collection[str], layers: int) -> Iterator[None]:
    """Inside the block, give no gradient to the weights for these types and for O, in the first heads, of `layers`.

    With no type, do nothing.
    """
    is_fixed = torch.tensor([parse_tag(tag).type in (None, *types) for tag in model.config.tags])
    with ExitStack() as hooks:
        for head in model.heads[:layers] if types else ():
            for name, places in places_of_labels(head, is_fixed).items():
                hooks.enter_context(head.get_parameter(name).register_hook(partial(_without, places)))
        yield


def _without(places: Tensor, gradient: Tensor) -> Tensor:
    return gradient.index_put((places.to(gradient.device),), gradient.new_zeros(()))
