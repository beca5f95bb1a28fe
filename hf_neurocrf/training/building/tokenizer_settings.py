"""What a tokenizer learns from the training passages: the values of the hand features."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from hf_neurocrf.data.example import Passage
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import printable
from hf_neurocrf.text.features.gazetteers import Gazetteer
from hf_neurocrf.text.features.spelling import spelling_feature
from hf_neurocrf.text.features.templates import WORD
from hf_neurocrf.text.vocabulary import count_by, repeated
from hf_neurocrf.training.building.storable import storable_counts

logger = logging.getLogger(__name__)


def tokenizer_settings(
    passages: Sequence[Passage],
    spellings: Counter[str],
    spelling_features: Sequence[str],
    gazetteers: Mapping[str, Iterable[str]],
    left_out: Collection[str] = (),
) -> dict[str, Any]:
    """Return the settings of `HandFeatures`.

    A value that was seen only once stays unknown, which teaches the model what to do with an unseen one.

    Args:
        passages: the training data.
        spellings: how often each of its words occurs.
        spelling_features: their names, such as "caps".
        gazetteers: lists of phrases, by name.
        left_out: columns of the passages that are not to become hand features.
    """
    columns = dict.fromkeys(name for passage in passages for name in passage.columns if name not in left_out)
    storable = storable_counts(passages, lambda passage: passage.words) if spelling_features else Counter()
    spellings = Counter({word: storable[word] or 1 for word in spellings})  # an id's affixes do not repeat with it
    settings: dict[str, Any] = {
        "spelling_values": [
            [name, repeated(count_by(spelling_feature(name), spellings))] for name in dict.fromkeys(spelling_features)
        ],
        "gazetteers": [[name, _phrases(name, phrases, passages)] for name, phrases in gazetteers.items()],
        "column_values": [[name, repeated(_column_counts(name, passages))] for name in columns],
    }
    names = Counter([WORD, *(name for pairs in settings.values() for name, _ in pairs)])
    if clashing := repeated(names):
        raise NeuroCRFError(f"{clashing[0]!r} names two features: give the column or gazetteer another name")
    return settings


def _column_counts(name: str, passages: Sequence[Passage]) -> Counter[str]:
    return storable_counts(passages, lambda passage: passage.columns.get(name, ()))


def _phrases(name: str, phrases: Iterable[str], passages: Sequence[Passage]) -> list[str]:
    """Return a gazetteer's normalised phrases, and log how many training words they match."""
    gazetteer = Gazetteer(phrases)
    matched = sum(sum(map(bool, gazetteer.positions(passage.words))) for passage in passages)
    said = f"the gazetteer {printable(name)}, of {len(gazetteer.phrases):,} phrases, matches {matched:,} training words"
    if matched:
        logger.info(said)
    else:
        logger.warning(f"{said}, so it teaches nothing")
    return gazetteer.phrases
