"""Choosing on validation data how much a model marks, which takes no more training.

The share of the spans that partial labels missed is only estimated, and a wrong figure mostly shifts the score of O.
A nested model is often unsure of a span's layer, and then no chain alone finds the span likely enough to open it.
"""

import logging
from collections.abc import Collection, Sequence

import torch
from torch import nn

from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models.upgrade import add_to_scores
from hf_neurocrf.tags.spans import OUTSIDE, parse_tag
from hf_neurocrf.training.preparing.run_data import RunData

logger = logging.getLogger(__name__)

# Shifts in nats, the mildest first.
_OF_OUTSIDE = [0, -0.5, 0.5, -1, 1, -1.5, 1.5, -2.5, 2.5]
_OF_OPENING = [0, 0.25, 0.5, 0.75, 1]
_LEAST_SPANS = 100
_CHANCE_GAIN = 0.003  # of F1


def balance(tagger: Tagger, data: RunData, is_partial: bool) -> None:
    """Shift the model's scores in place: that of O if its labels were partial, and that of a span if it has layers."""
    config = tagger.model.config
    if is_partial:
        _shift(tagger, data, [OUTSIDE], _OF_OUTSIDE, "O")
    if config.span_layers > 1:
        _shift(tagger, data, [config.tag_scheme.first, config.tag_scheme.single], _OF_OPENING, "opening a span")


def _shift(tagger: Tagger, data: RunData, prefixes: Collection[str], shifts: Sequence[float], what: str) -> None:
    """Shift the scores of the labels with these prefixes by the least amount that does about as well as any other."""
    if sum(len(data.scheme.read(sentence.tags)) for sentence in data.validation) < _LEAST_SPANS:
        return
    model = tagger.model
    heads = nn.ModuleList(model.heads)
    is_shifted = torch.tensor([parse_tag(tag).prefix in prefixes for tag in model.config.tags])
    weights = {name: values.clone() for name, values in heads.state_dict().items()}

    def shift_by(nats: float) -> None:
        heads.load_state_dict(weights)
        for head in model.heads:
            add_to_scores(head, nats * is_shifted)

    f1 = {}
    for shift in shifts:
        shift_by(shift)
        f1[shift] = Tagger(model, tagger.tokenizer).evaluate(data.validation)[0].f1 or 0
    chosen = next(shift for shift in shifts if f1[shift] >= max(f1.values()) - _CHANCE_GAIN)
    shift_by(chosen)
    logger.info(f"the score of {what} is shifted by {chosen}: validation F1 goes from {f1[0]:.4f} to {f1[chosen]:.4f}")
