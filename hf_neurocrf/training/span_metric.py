"""Our span scores as an `evaluate` module: `evaluate.load(hf_neurocrf.SPAN_METRIC)`. It needs no network.

`evaluate` reads this file's imports line by line, so each stands on a line of its own.
"""

from typing import Any

import datasets
import evaluate

from hf_neurocrf.tags.label_lists import FILLER, usual_tags
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.scoring import score_tags
from hf_neurocrf.tags.spans import OUTSIDE


class SpanMetric(evaluate.Metric):
    """Scores of predicted tags against gold ones, with the same figures as `neurocrf score`."""

    def _info(self) -> Any:
        tags = datasets.Sequence(datasets.Value("string"))
        return evaluate.MetricInfo(
            description="Precision, recall and F1 over spans in any scheme, and accuracy over words.",
            citation="",
            inputs_description="predictions and references: a list of tags for each sentence. Options: scheme, strict.",
            features=datasets.Features({"predictions": tags, "references": tags}),
        )

    def _compute(self, predictions: Any, references: Any, scheme: str | None = None, strict: bool = False) -> Any:
        labels = list({label for tags in [*references, *predictions] for label in tags})
        usual = dict(zip(labels, usual_tags(labels, scheme), strict=True))
        gold, predicted = ([list(map(usual.__getitem__, tags)) for tags in side] for side in (references, predictions))
        for row, (truth, guess) in enumerate(zip(gold, predicted, strict=False)):
            if len(truth) == len(guess):  # or else scoring refuses them
                words = [place for place, tag in enumerate(truth) if tag != FILLER]
                gold[row] = [truth[place] for place in words]
                predicted[row] = [OUTSIDE if guess[place] == FILLER else guess[place] for place in words]
        return score_tags(gold, predicted, scheme_of_data(gold, scheme), strict).to_dict()
