"""Scoring a model or a bundle on labelled data, by the path that the pipeline takes."""

import logging
from bisect import bisect_right
from collections.abc import Container, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.data.example import Example
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.runtime.core import Core
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.documents import DocumentReader
from hf_neurocrf.runtime.prediction import Asked, Prediction
from hf_neurocrf.tags.calibration import Calibration, Judged, measure_calibration
from hf_neurocrf.tags.layers import count_left_out
from hf_neurocrf.tags.mistakes import Mistakes
from hf_neurocrf.tags.offsets import Ranges, over_units, reachable, without_overlaps
from hf_neurocrf.tags.schemes import Scheme, scheme_of_held_out
from hf_neurocrf.tags.scoring import Scores, labelled_spans, score_tags, with_spans
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span
from hf_neurocrf.text.splitting import SplitText

logger = logging.getLogger(__name__)


class Changes(NamedTuple):
    """What rules change."""

    without: dict[str, float]  # the overall scores without them
    added: int  # spans
    added_right: int
    removed: int
    removed_wrong: int


class Evaluated(NamedTuple):
    """A tagger's scores on some sentences, and what it predicted."""

    scores: Scores
    tags: list[list[str]]  # for each sentence's own words, in its own scheme
    spans: dict[int, list[Span]]  # for each text with character spans, by its index: those that were found
    judged: Judged | None = None  # the predicted spans' probabilities, at any temperatures that were asked for
    compared: Sequence["_Compared"] = ()

    def changes_from(self, other: "Evaluated") -> Changes:
        """Count the spans that only this or only the `other` found, in the same sentences."""
        added, removed = [], []
        for ours, theirs in zip(self.compared, other.compared, strict=True):
            gold, found, before = map(set, (ours.gold, ours.predicted, theirs.predicted))
            added += [span in gold for span in found - before]
            removed += [span not in gold for span in before - found]
        return Changes(other.scores.headline(), len(added), sum(added), len(removed), sum(removed))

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
    examples = [Example.of(sentence, schemes[1]) for sentence in sentences]
    texts = {index: each for index, each in enumerate(examples) if each.text is not None}
    warn_of_missing_input(core, examples)
    reader = DocumentReader(core, core.splitting, replace(decoding, outermost=False))
    documents = [reader.from_example(example) for example in examples]
    predictions = reader.predict(documents, Asked(tags=core.labels.scheme, temperatures=temperatures))
    compared = [
        (_by_words if example.text is None else _by_offsets)(example, prediction, *schemes, strict)
        for example, prediction in zip(examples, predictions, strict=True)
    ]
    if decoding.outermost:  # by one rule on both sides, and among the types that are scored
        compared = [_Compared(each.tags, *(without_overlaps(sorted(side)) for side in each[1:])) for each in compared]
        texts = {index: replace(each, spans=compared[index].gold) for index, each in texts.items()}
    predicted, *spans = ([each[field] for each in compared] for field in range(len(_Compared._fields)))
    scores = with_spans(score_tags(gold, predicted, schemes[1], strict), *spans)  # type: ignore[arg-type]
    if texts:
        scores = _with_offset_counts(scores, texts, [document.split for document in documents], core.labels.layers)
    judged = _judge(predictions, texts, compared, len(temperatures)) if temperatures else None
    found = {index: compared[index].predicted for index in texts}
    return Evaluated(scores, [each.tags for each in compared], found, judged, compared)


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


def warn_of_missing_input(core: Core, examples: Sequence[Example]) -> None:
    """Warn if the examples lack what the model was trained with: a column, their raw text, or their documents."""
    hand = core.ids.hand
    if missing := [name for name in hand.given_columns if not any(name in each.columns for each in examples)]:
        logger.warning(f"scoring without the {missing[0]} column, which the model was trained with")
    if hand.marks_places and any(each.text is None for each in examples):
        logger.warning(f"scoring on split words, but the model learnt from raw text, split into {core.splitting.unit}")
    if core.splitting.context and all(each.document is None and not each.is_document for each in examples):
        logger.warning("scoring each sentence alone, but the model learnt with context: the data marks no documents")


def _by_words(example: Example, prediction: Prediction, own: Scheme, scheme: Scheme, strict: bool) -> _Compared:
    """Compare tags word by word. `own` is the model's scheme, and `scheme` that of the gold tags."""
    gold, tags = example.origin.tags, prediction.tags(own)
    if example.known.marked is not None:
        found = own.read(tags)
        for start, stop, _ in set(found).difference(example.known.judged(found, example.spans)):
            tags[start:stop] = [OUTSIDE] * (stop - start)
    well_formed = tags
    if scheme != own:
        # Rewriting repairs illegal tags, so the spans that were legal as the model wrote them are kept apart.
        tags, well_formed = (scheme.write(own.read(tags, strictly), len(tags)) for strictly in (strict, True))
    sides = labelled_spans([gold, tags], [gold, gold], scheme, strict)
    sides += labelled_spans([gold, well_formed], [gold, gold], scheme, strict=True)
    inner = map(Span._make, prediction.by_units(decoded.inner for decoded in prediction.passages))
    judged = [
        span for span in example.known.judged(inner, example.spans) if UNKNOWN not in gold[span.start : span.stop]
    ]
    hidden = example.origin.inner_spans()
    return _Compared(tags, *(sorted([*side, *more]) for side, more in zip(sides, [hidden, judged] * 2, strict=True)))


def _by_offsets(example: Example, prediction: Prediction, own: Scheme, scheme: Scheme, strict: bool) -> _Compared:
    """Compare character spans. Every gold span counts, whether or not the model could have found it."""
    gold, ranges = sorted(example.spans), _word_ranges(example)
    predicted, well_formed = (example.known.judged(prediction.spans_in_tags(own, s), gold) for s in (strict, True))
    in_tags = set(without_overlaps(example.spans))  # of two spans with the same ends, the gold tags have the first
    tagged = without_overlaps(sorted(predicted, key=lambda span: span not in in_tags))
    return _Compared(scheme.write(over_units(tagged, ranges), len(ranges)), gold, predicted, gold, well_formed)


def _word_ranges(example: Example) -> Ranges:
    """Return where the words that a user sees of a text stand in it, which are not the model's units."""
    return example.origin.source.ranges if example.origin.source else ()


def _with_offset_counts(scores: Scores, texts: dict[int, Example], splits: list[SplitText], layers: int) -> Scores:
    """Count the gold spans that were bound to be missed, and give each mistake's place as a word's number."""
    unreachable = overlapping = 0
    for index, text in texts.items():
        within_reach = reachable(text.spans, splits[index].ranges, splits[index].passages)
        unreachable += len(text.spans) - len(within_reach)
        overlapping += count_left_out(within_reach, layers)
    assert scores.errors
    commonest = [
        replace(mistake, word=1 + bisect_right(_word_ranges(own), mistake.word - 1, key=itemgetter(1)))
        if (own := texts.get(mistake.sentence - 1))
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
