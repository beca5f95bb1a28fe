"""A `compute_metrics` for the Trainer."""

from collections.abc import Callable
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hf_neurocrf.chain import NO_TAG
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.tags.label_lists import FILLER
from hf_neurocrf.tags.scoring import score_tags
from hf_neurocrf.tags.spans import UNKNOWN

SPAN_METRIC = str(Path(__file__).with_name("span_metric.py"))
"""The path to give `evaluate.load` for our span scores as an `evaluate` module, which needs no network."""


def span_metrics(
    config: NeuroCRFConfig, strict: bool = False, by_type: bool = False
) -> Callable[[Any], dict[str, float]]:
    """Make a `compute_metrics` function for the Trainer, which scores spans in any scheme.

    Args:
        config: the model's config, which has its labels.
        strict: whether to count only spans that are written as the scheme says. By default spans are read as
            conlleval reads them.
        by_type: whether to add each type's figures, such as "PER_f1".

    Returns:
        A function from predictions (logits, or their argmax) and label ids to "precision", "recall" and "f1" over
        spans, and "accuracy" over labelled words. Plain tags, such as POS, have accuracy alone. Given logits, it cuts
        spans at a word whose tag is unknown, as `Tagger.evaluate` does. Their argmax cannot show where such a word is.
        Of a model with several layers of spans it scores the first, the innermost: `Tagger.evaluate` scores them all.

    Examples:
        >>> import numpy as np
        >>> from hf_neurocrf import NeuroCRFConfig, span_metrics
        >>> compute_metrics = span_metrics(NeuroCRFConfig(id2label={0: "O", 1: "B-PER", 2: "I-PER"}))
        >>> compute_metrics((np.array([[1, 2, 0, 0]]), np.array([[1, 2, 0, 1]])))["recall"]
        0.5
    """

    def compute_metrics(evaluation: Any) -> dict[str, float]:
        predictions, label_ids = evaluation[0], evaluation[1]
        if isinstance(label_ids, list):  # a list of batches, under eval_do_concat_batches=False
            predictions, label_ids = chain.from_iterable(predictions), chain.from_iterable(label_ids)
        labels = config.tags
        fillers = [index for index, label in enumerate(labels) if label == FILLER]
        gold, predicted = [], []
        for row, ids in zip(predictions, label_ids, strict=True):
            ids = np.where(np.isin(ids, fillers), NO_TAG, ids) if fillers else ids
            is_word = ids != NO_TAG
            if row.ndim == 2 and _is_level_between_words(row, is_word, config):
                # Add the words whose tags are unknown. Between words the logits are level, or 0 but for a single 1.
                is_word = is_word | ((row != row[:, :1]).any(1) & (row.min(1) != 0))
            gold.append([UNKNOWN if index == NO_TAG else labels[index] for index in ids[is_word]])
            predicted.append([labels[index] for index in (row.argmax(-1) if row.ndim == 2 else row)[is_word]])
        scores = score_tags(gold, predicted, config.tag_scheme, strict)
        types = scores.types if by_type else {}
        return scores.headline() | {
            f"{name}_{key}": value for name, row in types.items() for key, value in asdict(row).items()
        }

    return compute_metrics


def _is_level_between_words(logits: Any, is_labelled: Any, config: NeuroCRFConfig) -> bool:
    """Tell whether a row's logits show where its words are. A plain softmax's do only in data with unknown tags."""
    is_plain = config.head == "softmax" and not config.constrained
    return not is_plain or bool((logits.min(1)[~is_labelled] == 0).any())
