"""Training with context: a transformer reads a run of neighbouring sentences at once, and each keeps its own chain.

FLERT (Schweter and Akbik) gives each sentence a window of its own, and so encodes every word several times. Here the
sentences of a run share one window, and a word is encoded once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from hf_neurocrf.data.example import Passage
from hf_neurocrf.encoders.profile import Recipe
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument


def context_recipe(recipe: Recipe, rows: Sequence[Passage], training_arguments: Mapping[str, Any]) -> Recipe:
    """Return the recipe for training with context, or refuse data or arguments that would leave no row any.

    A batch is twice as large, since neighbours teach much the same, and only those in one batch are read together.
    """
    if not any(a.document is not None and a.document == b.document for a, b in pairwise(rows)):
        raise NeuroCRFError(
            "context takes documents, and no training sentence has a neighbour: give whole texts, or a file that marks "
            "documents with -DOCSTART-, # newdoc or a doc_id column, or in place of a dataset a list of Sentence with "
            f"their documents; or else pass {argument('context=False')}"
        )
    if "train_sampling_strategy" in training_arguments:
        raise NeuroCRFError(f"context keeps neighbours in one batch: leave {argument('train_sampling_strategy')} out")
    if training_arguments.get("per_device_train_batch_size") == 1:
        raise NeuroCRFError(f"a batch of one sentence has no context: raise {argument('per_device_train_batch_size')}")
    size, sampling = recipe.batch_size, "sequential"  # `BatchOrder` shuffles
    return replace(recipe, batch_size=2 * size, least_device_batch=size, sampling=sampling)
