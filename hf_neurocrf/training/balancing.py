"""Choosing on validation data how much a model of partial labels marks.

The share of the spans that those labels missed is only estimated. A wrong figure mostly shifts the score of O against
the other labels, so that score is corrected afterwards, which takes no more training.
"""

import logging

import torch

from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models.upgrade import add_to_scores
from hf_neurocrf.tags.spans import OUTSIDE
from hf_neurocrf.training.preparing.run_data import RunData

logger = logging.getLogger(__name__)

_SHIFTS = [0, -0.5, 0.5, -1, 1, -1.5, 1.5, -2.5, 2.5]  # nats a word, the mildest first
_LEAST_SPANS = 100
_CHANCE_GAIN = 0.003  # of F1


def balance(tagger: Tagger, data: RunData) -> None:
    """Shift the model's score for O, in place, by the least amount that does about as well as any other."""
    if sum(len(data.scheme.read(sentence.tags)) for sentence in data.validation) < _LEAST_SPANS:
        return
    head, is_outside = tagger.model.classifier, torch.tensor([tag == OUTSIDE for tag in tagger.model.config.tags])
    weights, f1 = {name: values.clone() for name, values in head.state_dict().items()}, {}
    for shift in _SHIFTS:
        add_to_scores(head, shift * is_outside)
        f1[shift] = Tagger(tagger.model, tagger.tokenizer).evaluate(data.validation)[0].f1 or 0
        head.load_state_dict(weights)
    chosen = next(shift for shift in _SHIFTS if f1[shift] >= max(f1.values()) - _CHANCE_GAIN)
    add_to_scores(head, chosen * is_outside)
    logger.info(f"the score of O is shifted by {chosen}: validation F1 goes from {f1[0]:.4f} to {f1[chosen]:.4f}")
