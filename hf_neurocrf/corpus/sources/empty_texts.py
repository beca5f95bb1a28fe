"""Telling whether a file's texts without spans are true negatives, or texts that nobody opened."""

import logging
from collections.abc import Sequence
from math import ceil, sqrt

from hf_neurocrf.corpus.sources.sightings import sightings
from hf_neurocrf.data.sentence import Sentence, row_name
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, printable
from hf_neurocrf.tags.spans import OUTSIDE

logger = logging.getLogger(__name__)

NEGATIVE, UNLABELLED = CHOICES = "negative", "unlabelled"

_ASKED = "as asked"
_MOST_WORDS = 100_000  # which are evidence enough, so a larger file is sampled
_FEW_TEXTS, _SMALL_PART = 10, 0.5  # so few empty texts, or so little text beside the labelled, can do little harm
_SURE = 3  # standard deviations
_SOME, _MUCH = 0.15, 0.4  # shares of all the spans that would be missing
_AS_DENSE = 0.5  # how dense the names in the empty texts are at least, beside those in the others, if none was opened


def is_empty(sentence: Sentence) -> bool:
    """Tell whether a sentence has words, and says of each that it is in no span."""
    return set(sentence.tags) == {OUTSIDE}


def were_never_opened(sentences: Sequence[Sentence], name: str, choice: str | None, must_be_clear: bool) -> bool:
    """Decide about the empty texts among some sentences, and log the decision.

    Args:
        sentences: the empty texts, and the labelled ones whose names are the evidence.
        name: what to call them in a message.
        choice: the user's own decision, if any.
        must_be_clear: whether to raise if the evidence is unclear. Otherwise the texts are then taken for negatives.
    """
    if choice not in (None, *CHOICES):
        raise NeuroCRFError(f"{argument('empty_texts')} must be {' or '.join(CHOICES)}; got {choice!r:.40}")
    words = empty = 0
    for sentence in sentences:
        words, empty = words + len(sentence.words), empty + is_empty(sentence)
    if choice == NEGATIVE or not empty or (empty == len(sentences) and not choice):
        return False
    subject, reason = f"{printable(name)}: the {empty:,} {row_name(sentences)}s without spans", _ASKED
    if choice is None:
        choice, reason = _by_evidence(sentences[:: ceil(words / _MOST_WORDS)], empty)
    if choice == UNLABELLED:
        advice = (
            "" if reason == _ASKED else f". To train on them as they are, give {argument('empty_texts')} {NEGATIVE}"
        )
        logger.warning(f"{subject} are taken as never opened, and teach nothing: {reason}{advice}")
    elif choice == NEGATIVE:
        logger.info(f"{subject} are taken to hold none: {reason}")
    else:
        doubt = f"{subject} may hold none, or may never have been opened: {reason}"
        if must_be_clear:
            raise NeuroCRFError(f"{doubt}. Say which with {argument('empty_texts')} {' or '.join(CHOICES)}")
        logger.warning(f"{doubt}. They are taken to hold none")
    return choice == UNLABELLED


def _by_evidence(sentences: Sequence[Sentence], empty_texts: int) -> tuple[str | None, str]:
    """Return the decision, or None if it is unclear, and the evidence in words."""
    labelled, empty = sightings((each.as_text() for each in sentences), always=True)
    size = empty.characters / max(labelled.characters, 1)
    # Some names are ordinary words too. The labelled texts show how often those stand unmarked by right.
    excess = max(empty.unmarked - size * labelled.unmarked, 0)
    spread = sqrt(empty.unmarked + size**2 * labelled.unmarked + 1)
    missing, most_missing = (count / max(count + labelled.marked, 1) for count in (excess, excess + spread))
    reason = (
        f"names that are marked elsewhere occur {empty.unmarked:,} times in them, against "
        f"{labelled.marked + labelled.unmarked:,} times in those with spans"
    )
    if excess >= _SURE * spread:
        if missing >= _MUCH or excess >= _AS_DENSE * size * labelled.marked:
            return UNLABELLED, reason
        return None if missing >= _SOME else NEGATIVE, reason
    # Too few names recur to be sure. Tags are seldom written out for a text that nobody opened, so they need more sign.
    is_doubtful = most_missing > _MUCH if sentences[0].source else excess >= _SURE and missing > _MUCH
    return None if is_doubtful and empty_texts >= _FEW_TEXTS and size >= _SMALL_PART else NEGATIVE, reason
