"""Scoring a model or a bundle on labelled data, by the path that the pipeline takes."""

import logging
from bisect import bisect_right
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.corpus.offsets import is_document
from hf_neurocrf.corpus.sentence import AnnotatedText, Sentence
from hf_neurocrf.runtime.chains import Chains
from hf_neurocrf.runtime.core import Core
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.documents import ByPassage, Document, DocumentReader, joined_tags, shifted
from hf_neurocrf.runtime.views import Views
from hf_neurocrf.tags.calibration import Calibration, Judged, measure_calibration
from hf_neurocrf.tags.mistakes import Mistakes
from hf_neurocrf.tags.offsets import over_characters, over_units, reachable, without_overlaps
from hf_neurocrf.tags.schemes import Scheme, scheme_of_held_out
from hf_neurocrf.tags.scoring import Scores, labelled_spans, score_tags, with_spans
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.splitting import PART_COLUMNS, PLACE, SplitText

logger = logging.getLogger(__name__)


class Evaluation(NamedTuple):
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
) -> Evaluation:
    """Tag and score the sentences, and judge the spans' scores at any `temperatures`. See `Tagger.evaluate`."""
    sentences = list(as_sentences(sentences, core.labels.scheme.name))
    gold = [sentence.tags for sentence in sentences]
    schemes = core.labels.scheme, scheme_of_held_out(gold, core.labels.data_scheme, scheme)
    texts = {index: text for index, sentence in enumerate(sentences) if (text := sentence.annotation)}
    warn_of_missing_input(core, sentences)
    reader = DocumentReader(core, core.splitting, decoding)

    def from_words(sentence: Sentence) -> Document:
        columns = {name: sentence.columns[name] for name in core.columns if name in sentence.columns}
        return reader.from_words(sentence.words, columns)._replace(part_of=sentence.document)

    documents = [reader.from_text(texts[i].text) if i in texts else from_words(s) for i, s in enumerate(sentences)]
    read = reader.read(partial(_tags_and_spans, core.views, decoding.threshold, temperatures), documents)
    found = [[tags for tags, *_ in passages] for passages in read]
    compared = [
        _by_offsets(texts[index], document.split, tags, *schemes, strict)
        if index in texts
        else _by_words(gold[index], document.split, tags, *schemes, strict)
        for index, (document, tags) in enumerate(zip(documents, found, strict=True))
    ]
    predicted, *spans = ([each[field] for each in compared] for field in range(len(_Compared._fields)))
    scores = with_spans(score_tags(gold, predicted, schemes[1], strict), *spans)  # type: ignore[arg-type]
    if texts:
        scores = _with_offset_counts(scores, texts, [document.split for document in documents])
    judged = _judge(read, documents, texts, compared, len(temperatures)) if temperatures else None
    return Evaluation(scores, [each.tags for each in compared], {i: compared[i].predicted for i in texts}, judged)


def _tags_and_spans(
    views: Views, threshold: float, temperatures: Sequence[float], chains: Chains, paths: np.ndarray
) -> list[list[Any]]:
    """Return for each row its tags, and then its scored spans at each temperature."""
    spans = (views.spans(chains.tempered(temperature), paths, 0) for temperature in temperatures)
    return list(map(list, zip(views.tags(chains, paths, threshold), *spans, strict=True)))


def _judge(
    read: list[ByPassage], documents: list[Document], texts: Container[int], compared: list[_Compared], width: int
) -> Judged:
    """Collect the scores of the spans that count as predicted, which a threshold or an unknown tag may have thinned."""
    scores, is_right = [], []
    for index, (passages, (split, *_), each) in enumerate(zip(read, documents, compared, strict=True)):
        gold, predicted = set(each.gold), set(each.predicted)
        for (_, *by_temperature), passage in zip(passages, split.passages, strict=True):
            spans = shifted([span[:3] for span in by_temperature[0]], passage)
            spans = over_characters(spans, split.ranges) if index in texts else spans
            for span, *scored in zip(spans, *by_temperature, strict=True):
                if span in predicted:
                    scores.append([score for *_, score in scored])
                    is_right.append(span in gold)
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


def _by_words(
    gold: Sequence[str], split: SplitText, found: ByPassage, own: Scheme, scheme: Scheme, strict: bool
) -> _Compared:
    """Compare tags word by word. `own` is the model's scheme, and `scheme` that of the gold tags."""
    tags = well_formed = joined_tags(found, split.passages, own)
    if scheme != own:
        # Rewriting repairs illegal tags, so the spans that were legal as the model wrote them are kept apart.
        tags, well_formed = (scheme.write(own.read(tags, strictly), len(tags)) for strictly in (strict, True))
    return _Compared(
        tags,
        *labelled_spans([gold, tags], [gold, gold], scheme, strict),
        *labelled_spans([gold, well_formed], [gold, gold], scheme, strict=True),
    )


def _by_offsets(
    text: AnnotatedText, split: SplitText, found: ByPassage, own: Scheme, scheme: Scheme, strict: bool
) -> _Compared:
    """Compare character spans. Every gold span counts, whether or not the model could have found it."""

    def spans(strictly: bool) -> list[Span]:
        by_passage = map(shifted, (own.read(tags, strictly) for tags in found), split.passages)
        return over_characters(chain.from_iterable(by_passage), split.ranges)

    predicted = spans(strict)
    tags = scheme.write(over_units(predicted, text.ranges), len(text.ranges))
    return _Compared(tags, sorted(text.spans), predicted, sorted(text.spans), spans(strictly=True))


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
