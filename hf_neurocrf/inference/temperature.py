"""Fitting a temperature, by which all of a model's scores are divided, so that its probabilities can be trusted."""

import logging
from collections.abc import Sequence
from math import ceil

import torch

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.evaluation import evaluate
from hf_neurocrf.runtime.groups import blocks_of_neighbours
from hf_neurocrf.tags.calibration import measure_calibration

logger = logging.getLogger(__name__)

TEMPERATURES = [2 ** (step / 8) for step in range(-16, 25)]  # from 1/4 to 8
_LEAST_SPANS = 100
_CHANCE_GAIN = 1.0  # nats over all the spans, by which chance may favour one temperature over another
_MOST_WORDS = 100_000


def calibrate(
    tagger: Tagger, sentences: Sequence[Sentence], scheme: str | None = None, *, sharpen: bool = False
) -> float:
    """Fit a temperature on labelled data, so that of the spans that are scored 0.9, nine in ten are right.

    The weights of the model's head are divided by it, in place. That changes no best path, and whatever is saved or
    exported afterwards gives the new scores. A model that finds fewer than 100 spans in the data is left as it is.

    Args:
        tagger: the model's tagger.
        sentences: data that the model was not trained on, and that is like what it will tag. Of more than 100,000
            words, an even sample is taken.
        scheme: the scheme of their tags. By default it is recognised.
        sharpen: whether a temperature under 1 may make the model surer. Allow it only if the data is a fair sample of
            what the model will tag: on text that is any harder, sharpened scores are worse than the model's own.

    Returns:
        The temperature, from 1 to 8, or with `sharpen` from 1/4. It is above 1 if the model was too sure of itself.

    Examples:
        >>> from hf_neurocrf import Tagger, build_model, calibrate, read_corpus
        >>> sentences = read_corpus("examples/data/train.conll")
        >>> tagger, words = Tagger(*build_model(sentences)), [sentence.words for sentence in sentences]
        >>> before = tagger.tag(words)
        >>> temperature = calibrate(tagger, sentences)
        >>> tagger.tag(words) == before
        True
    """
    sentences = list(as_sentences(sentences, tagger.core.labels.scheme.name))
    stride = max(1, ceil(sum(len(sentence.words) for sentence in sentences) / _MOST_WORDS))
    documents = [sentence.document if tagger.splitting.context else None for sentence in sentences]
    blocks = blocks_of_neighbours(documents, len(sentences) // stride)
    sample = [sentences[index] for block in blocks[::stride] for index in block]
    judged = evaluate(tagger.core, sample, scheme, False, Decoding(), TEMPERATURES).judged
    assert judged
    if (found := len(judged.scores)) < _LEAST_SPANS:
        logger.info(f"no temperature is fitted: that takes {_LEAST_SPANS} predicted spans, and there are {found}")
        return 1.0
    if not judged.gold:
        logger.info("no temperature is fitted, since the data has no spans")
        return 1.0
    best = _mildest_good_fit((found * judged.log_losses()).tolist(), sharpen)
    with torch.no_grad():
        for head in tagger.model.heads:
            for parameter in head.parameters():  # a head's scores are linear in its parameters
                parameter.div_(TEMPERATURES[best])
    before, after = (
        measure_calibration(judged.scores[:, column], judged.is_right, judged.gold).error
        for column in (TEMPERATURES.index(1), best)
    )
    logger.info(
        f"temperature {TEMPERATURES[best]:.2f}: on {found:,} spans, the calibration error goes from {before:.2%} "
        f"to {after:.2%}"
    )
    return TEMPERATURES[best]


def _mildest_good_fit(losses: list[float], sharpen: bool) -> int:
    """Return the index of the temperature nearest to 1 among those whose total log loss is as good as the best."""
    unchanged = TEMPERATURES.index(1)
    allowed = range(0 if sharpen else unchanged, len(TEMPERATURES))
    good_enough = min(losses[index] for index in allowed) + _CHANCE_GAIN
    return min((index for index in allowed if losses[index] <= good_enough), key=lambda index: abs(index - unchanged))
