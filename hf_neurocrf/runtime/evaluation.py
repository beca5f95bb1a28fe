"""Scoring a model or a bundle on labelled data, by the path that the pipeline takes."""

import logging
from bisect import bisect_right
from collections.abc import Container, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from hf_neurocrf.corpus.annotated_texts import is_document
from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.data.sentence import AnnotatedText, Sentence
from hf_neurocrf.runtime.core import Core
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.documents import Document, DocumentReader
from hf_neurocrf.runtime.prediction import Asked, Prediction
from hf_neurocrf.tags.calibration import Calibration, Judged, measure_calibration
from hf_neurocrf.tags.mistakes import Mistakes
from hf_neurocrf.tags.offsets import over_units, reachable, without_overlaps
from hf_neurocrf.tags.schemes import Scheme, scheme_of_held_out
from hf_neurocrf.tags.scoring import Scores, labelled_spans, score_tags, with_spans
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.splitting import PART_COLUMNS, PLACE, SplitText

logger = logging.getLogger(__name__)


class Evaluated(NamedTuple):
    """A tagger's scores on some sentences, and what it predicted."""

    scores: Scores
    tags: list[list[str]]  # for each sentence's own words, in its own scheme
    spans: dict[int, list[Span]]  # for each text with character spans, by its index: those that were found
    judged: Judged | None = None  # the predicted spans' probabilities, at any temperatures that were asked for

    def calibration(self) -> Calibration:
        """Return the calibration at the first of those temperatures."""
        assert self.judged
        return measure_calibration(self.judged.scores[:, 0], self.judged.is_right, self.judged.gold)


class _Compared(NamedTuple):
    """One sentence's predicted tags, and its spans as `with_spans` takes them."""

    tags: list[str]
    gold: list[Span]
    predicted: list[Span]
    strict_gold: list[Span]
    strict_predicted: list[Span]


def evaluate(
    core: Core,
    sentences: Sequence[Sentence],
    scheme: str | None,
    strict: bool,
    decoding: Decoding,
    temperatures: Sequence[float] = (),
) -> Evaluated:
    """Tag and score the sentences, and judge the spans' scores at any `temperatures`. See `Tagger.evaluate`."""
    sentences = list(as_sentences(sentences, core.labels.scheme.name))
    gold = [sentence.tags for sentence in sentences]
    schemes = core.labels.scheme, scheme_of_held_out(gold, core.labels.data_scheme, scheme)
    texts = {index: text for index, sentence in enumerate(sentences) if (text := sentence.annotation)}
    warn_of_missing_input(core, sentences)
    reader = DocumentReader(core, core.splitting, decoding)

    def from_words(sentence: Sentence) -> Document:
        columns = {name: sentence.columns[name] for name in core.columns if name in sentence.columns}
        return reader.from_words(sentence.words, columns)

    documents = [
        (reader.from_text(texts[index].text) if index in texts else from_words(each))._replace(part_of=each.document)
        for index, each in enumerate(sentences)
    ]
    predictions = reader.predict(documents, Asked(tags=core.labels.scheme, temperatures=temperatures))
    compared = [
        _by_offsets(texts[index], prediction, *schemes, strict)
        if index in texts
        else _by_words(gold[index], prediction, *schemes, strict)
        for index, prediction in enumerate(predictions)
    ]
    predicted, *spans = ([each[field] for each in compared] for field in range(len(_Compared._fields)))
    scores = with_spans(score_tags(gold, predicted, schemes[1], strict), *spans)  # type: ignore[arg-type]
    if texts:
        scores = _with_offset_counts(scores, texts, [document.split for document in documents])
    judged = _judge(predictions, texts, compared, len(temperatures)) if temperatures else None
    return Evaluated(scores, [each.tags for each in compared], {i: compared[i].predicted for i in texts}, judged)


def _judge(predictions: list[Prediction], texts: Container[int], compared: list[_Compared], width: int) -> Judged:
    """Collect the scores of the spans that count as predicted, which a threshold or an unknown tag may have thinned."""
    scores, is_right = [], []
    for index, (prediction, each) in enumerate(zip(predictions, compared, strict=True)):
        gold, predicted, passages = set(each.gold), set(each.predicted), prediction.passages
        placed = prediction.by_characters if index in texts else prediction.by_units
        by_span = (scored for decoded in passages for scored in zip(*decoded.tempered, strict=True))
        for span, scored in zip(placed(decoded.tempered[0] for decoded in passages), by_span, strict=True):
            if span[:3] in predicted:
                scores.append([score for *_, score in scored])
                is_right.append(span[:3] in gold)
    return Judged(np.reshape(scores, (-1, width)), np.array(is_right, bool), sum(len(each.gold) for each in compared))


def warn_of_missing_input(core: Core, sentences: Sequence[Sentence]) -> None:
    """Warn if the sentences lack what the model was trained with: a column, their raw text, or their documents."""
    names = [name for name in core.columns if name not in PART_COLUMNS]
    if missing := [name for name in names if not any(name in sentence.columns for sentence in sentences)]:
        logger.warning(f"scoring without the {missing[0]} column, which the model was trained with")
    if PLACE in core.columns and not all(sentence.annotation for sentence in sentences):
        logger.warning(f"scoring on split words, but the model learnt from raw text, split into {core.splitting.unit}")
    if core.splitting.context and all(each.document is None and not is_document(each) for each in sentences):
        logger.warning("scoring each sentence alone, but the model learnt with context: the data marks no documents")


def _by_words(gold: Sequence[str], prediction: Prediction, own: Scheme, scheme: Scheme, strict: bool) -> _Compared:
    """Compare tags word by word. `own` is the model's scheme, and `scheme` that of the gold tags."""
    tags = well_formed = prediction.tags(own)
    if scheme != own:
        # Rewriting repairs illegal tags, so the spans that were legal as the model wrote them are kept apart.
        tags, well_formed = (scheme.write(own.read(tags, strictly), len(tags)) for strictly in (strict, True))
    return _Compared(
        tags,
        *labelled_spans([gold, tags], [gold, gold], scheme, strict),
        *labelled_spans([gold, well_formed], [gold, gold], scheme, strict=True),
    )


def _by_offsets(text: AnnotatedText, prediction: Prediction, own: Scheme, scheme: Scheme, strict: bool) -> _Compared:
    """Compare character spans. Every gold span counts, whether or not the model could have found it."""
    predicted = prediction.spans_in_tags(own, strict)
    tags = scheme.write(over_units(predicted, text.ranges), len(text.ranges))
    return _Compared(
        tags, sorted(text.spans), predicted, sorted(text.spans), prediction.spans_in_tags(own, strict=True)
    )


def _with_offset_counts(scores: Scores, texts: dict[int, AnnotatedText], splits: list[SplitText]) -> Scores:
    """Count the gold spans that were bound to be missed, and give each mistake's place as a word's number."""
    unreachable = overlapping = 0
    for index, text in texts.items():
        within_reach = reachable(text.spans, splits[index].ranges, splits[index].passages)
        unreachable += len(text.spans) - len(within_reach)
        overlapping += len(within_reach) - len(without_overlaps(within_reach))
    assert scores.errors
    commonest = [
        replace(mistake, word=1 + bisect_right(source.ranges, mistake.word - 1, key=itemgetter(1)))
        if (source := texts.get(mistake.sentence - 1))
        else mistake
        for mistake in scores.errors.commonest
    ]
    return replace(
        scores,
        mode="strict offsets" if scores.mode == "strict" else "offsets",
        errors=Mistakes(scores.errors.counts, commonest),
        unreachable=unreachable,
        overlapping=overlapping,
    )
