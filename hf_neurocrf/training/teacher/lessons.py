"""A teacher's distribution, carried over to a student that has other units and other labels.

The two share only the text, so the lesson is the probability of each likely span of characters. Those give each of
the student's words a marginal q over labels that say where a span starts and ends, as BIOES's do. Between two words
there is either a boundary or one type's span, and this state g parts what comes before from what comes after:

    p(y) = prod_t q_t(y_t) / q_t(g after y_t),  over the legal paths y

That chain has the teacher's marginals, and for a softmax teacher with the same units it is the teacher's own.
"""

import logging

import numpy as np

from hf_neurocrf.data.lesson import UnitLesson
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import OUTSIDE, parse_tag

logger = logging.getLogger(__name__)

_FLOOR = 1e-6  # on each marginal, so that a row always has a legal path


def can_learn_lessons(scheme: Scheme) -> bool:
    """Tell whether a student's scheme can hold a teacher's distribution, and if not, log what it learns instead."""
    if scheme.has_spans and len(scheme.prefixes) < 4:
        logger.info(f"{scheme.name} does not mark the ends of spans, so the model learns the teacher's best tags")
        return False
    return True


def teacher_scores(lesson: UnitLesson, labels: list[str], scheme: Scheme) -> np.ndarray:
    """Return (T, K), the logarithms of the factors of p(y)."""
    places = [scheme.single, scheme.first, scheme.middle, scheme.last]
    q = np.full((len(lesson.marginals), len(labels)), _FLOOR)
    states: list[str | None] = []  # after each label: the type of the span that goes on, or None
    for column, label in enumerate(labels):
        prefix, kind = parse_tag(label) if scheme.has_spans else ("", label)
        if kind in lesson.types:
            q[:, column] += lesson.marginals[:, places.index(prefix), lesson.types.index(kind)]
        elif prefix == OUTSIDE:
            q[:, column] += (1 - lesson.marginals.sum((1, 2))).clip(min=0)
        states.append(kind if scheme.has_spans and prefix in places[1:3] else None)
    return np.log(q / (q @ np.equal.outer(*[np.array(states, object)] * 2)))
