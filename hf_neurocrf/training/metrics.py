"""A `compute_metrics` for the Trainer."""

from collections.abc import Callable
from typing import Any

from hf_neurocrf.chain import NO_TAG
from hf_neurocrf.models import NeuroCRFConfig
from hf_neurocrf.tags.scoring import score_tags


def span_metrics(config: NeuroCRFConfig, strict: bool = False) -> Callable[[Any], dict[str, float]]:
    """Precision, recall and F1 over spans, and accuracy over labelled words. Plain tags have accuracy alone.

    The predictions may be logits, or their argmax.
    """

    def compute_metrics(evaluation: Any) -> dict[str, float]:
        predictions, label_ids = evaluation[0], evaluation[1]
        labels = config.labels
        gold, predicted = [], []
        for row, ids in zip(predictions, label_ids, strict=True):
            known = ids != NO_TAG
            gold.append([labels[index] for index in ids[known]])
            predicted.append([labels[index] for index in (row.argmax(-1) if row.ndim == 2 else row)[known]])
        return score_tags(gold, predicted, config.tag_scheme, strict).headline()

    return compute_metrics
