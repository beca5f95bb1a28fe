"""A `compute_metrics` for the Trainer."""

from collections.abc import Callable
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from hf_neurocrf.chain import NO_TAG
from hf_neurocrf.models import NeuroCRFConfig
from hf_neurocrf.tags.scoring import score_tags

SPAN_METRIC = str(Path(__file__).with_name("span_metric.py"))  # for evaluate.load


def span_metrics(
    config: NeuroCRFConfig, strict: bool = False, by_type: bool = False
) -> Callable[[Any], dict[str, float]]:
    """Precision, recall and F1 over spans, and accuracy over labelled words. Plain tags have accuracy alone.

    The predictions may be logits, or their argmax. `by_type` adds such figures as `PER_f1`.
    """

    def compute_metrics(evaluation: Any) -> dict[str, float]:
        predictions, label_ids = evaluation[0], evaluation[1]
        if isinstance(label_ids, list):  # of batches, under eval_do_concat_batches=False
            predictions, label_ids = chain.from_iterable(predictions), chain.from_iterable(label_ids)
        labels = config.labels
        gold, predicted = [], []
        for row, ids in zip(predictions, label_ids, strict=True):
            known = ids != NO_TAG
            gold.append([labels[index] for index in ids[known]])
            predicted.append([labels[index] for index in (row.argmax(-1) if row.ndim == 2 else row)[known]])
        scores = score_tags(gold, predicted, config.tag_scheme, strict)
        types = scores.types if by_type else {}
        return scores.headline() | {
            f"{name}_{key}": value for name, row in types.items() for key, value in asdict(row).items()
        }

    return compute_metrics
