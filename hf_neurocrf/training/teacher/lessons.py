"""A teacher's distribution, carried over to a student that has other units and other labels.

The two share only the text, so the lesson is the probability of each likely span of characters. Those give each of
the student's words a marginal q over labels that say where a span starts and ends, as BIOES's do. Between two words
there is either a boundary or one type's span, and this state g parts what comes before from what comes after:

    p(y) = prod_t q_t(y_t) / q_t(g after y_t),  over the legal paths y

That chain has the teacher's marginals, and for a softmax teacher with the same units it is the teacher's own.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.tags.offsets import Ranges
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, parse_tag
from hf_neurocrf.text.splitting import Splitting, TokenRanges
from hf_neurocrf.training.preparing.passages import as_rows

logger = logging.getLogger(__name__)

LESSON = "teacher's lesson"  # the key of a `Lesson` in a text's notes, and of a `_Marginals` in a row's

_FLOOR = 1e-6  # on each marginal, so that a row always has a legal path


class Lesson(NamedTuple):
    """The spans that a teacher finds likely in one text."""

    types: Sequence[str]
    spans: np.ndarray  # (S, 4): the start, the stop, the index of the type, and the probability
    ranges: Ranges | None  # for plain tags, where the words stand; any other text is split by the student


class _Marginals(NamedTuple):
    types: Sequence[str]
    values: np.ndarray  # (T, 4, C): that a word is a whole span of a type, or the first, a middle or the last word


def rows_with_lessons(
    sentences: Sequence[Sentence], splitting: Splitting, token_ranges: TokenRanges | None, scheme: Scheme
) -> Sequence[Sentence]:
    """Return what `as_rows` does, with each row's part of its text's lesson in its notes."""
    if not any(LESSON in sentence.notes for sentence in sentences):
        return as_rows(sentences, splitting, token_ranges, scheme)
    rows = []
    for sentence in sentences:
        lesson, first = sentence.notes[LESSON], 0
        ranges = splitting.find_units(sentence.source.text, token_ranges) if sentence.source else lesson.ranges
        values = _marginals(lesson, ranges)
        for row in as_rows([sentence], splitting, token_ranges, scheme):
            rows.append(replace(row, notes={LESSON: _Marginals(lesson.types, values[first : first + len(row.words)])}))
            first += len(row.words)
    return rows


def add_teacher_scores(encoded: Any, rows: Sequence[Sentence], config: NeuroCRFConfig) -> None:
    """If any row has a lesson, give each encoded row the model's `teacher_scores`, which are 0 for a gold row."""
    if not any(LESSON in row.notes for row in rows):
        return
    if config.tag_scheme.has_spans and len(config.tag_scheme.prefixes) < 4:
        logger.info(f"{config.scheme} does not mark the ends of spans, so the model learns the teacher's best tags")
        return
    worded = (row for row in rows if row.words)
    for inputs in encoded:
        is_word = np.array(inputs["word_mask"], bool)
        inputs["teacher_scores"] = scores = np.zeros((len(is_word), len(config.id2label or ())), np.float32)
        if is_word.any() and LESSON in (row := next(worded)).notes and UNKNOWN not in row.tags:
            scores[is_word] = _emissions(row.notes[LESSON], config.tags, config.tag_scheme)


def _marginals(lesson: Lesson, ranges: Ranges) -> np.ndarray:
    """A span that cuts a unit takes in all of it, as a gold span does."""
    (starts, stops), (begins, ends, kinds, probabilities) = np.reshape(ranges, (-1, 2)).T, lesson.spans.T
    first, last = stops.searchsorted(begins, "right"), starts.searchsorted(ends) - 1
    values, kinds = np.zeros((len(ranges), 4, len(lesson.types)), np.float32), kinds.astype(int)
    single, longer = first == last, first < last
    for words, place, chosen in [(first, 0, single), (first, 1, longer), (last, 3, longer)]:
        np.add.at(values, (words[chosen], place, kinds[chosen]), probabilities[chosen])
    # A word is in the middle of the spans that opened before it, and that close after it.
    values[:, 2] = ((values[:, 1] - values[:, 3]).cumsum(0, float) - values[:, 1]).clip(min=0)
    return values


def _emissions(marginals: _Marginals, labels: list[str], scheme: Scheme) -> np.ndarray:
    """Return (T, K), the logarithms of the factors of p(y)."""
    places = [scheme.single, scheme.first, scheme.middle, scheme.last]
    q = np.full((len(marginals.values), len(labels)), _FLOOR)
    states: list[str | None] = []  # after each label: the type of the span that goes on, or None
    for column, label in enumerate(labels):
        prefix, kind = parse_tag(label) if scheme.has_spans else ("", label)
        if kind in marginals.types:
            q[:, column] += marginals.values[:, places.index(prefix), marginals.types.index(kind)]
        elif prefix == OUTSIDE:
            q[:, column] += (1 - marginals.values.sum((1, 2))).clip(min=0)
        states.append(kind if scheme.has_spans and prefix in places[1:3] else None)
    return np.log(q / (q @ np.equal.outer(*[np.array(states, object)] * 2)))
