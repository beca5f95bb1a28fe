"""Finding the other mentions of a text's names, which the model may have missed."""

import re
from collections.abc import Sequence

import numpy as np

from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.cleaning import as_read
from hf_neurocrf.text.features.gazetteers import Gazetteer, folded

_LONGEST_NAME = 100  # characters
_NAME_LIKE = re.compile(r"[^\W\d]{2,}|\S*\d\S{3,}")
_ACCENT = re.compile("[\u0300-\u036f]")


def is_name_like(word: str) -> bool:
    """Tell whether a word could stand for a name or an id by itself."""
    return not (word.isalpha() and word.islower()) and bool(_NAME_LIKE.fullmatch(word))


def find_mentions(
    text: str, risks: np.ndarray, names: Sequence[Span], words: Sequence[Span]
) -> list[tuple[Span, float]]:
    """Return each mention, with the highest risk that its name has. Letter case, accents and markup are ignored.

    Mentions may overlap, since a sure name may stand inside a longer one that is too doubtful to be masked.

    Args:
        text, risks: the text, and each character's risk.
        names: spans, of which every mention counts.
        words: words that may be part of a name. In lower case, each is taken for a common word.
    """
    highest: dict[str, tuple[float, str]] = {}
    keys = {span: _key(_seen(text[span.start : span.stop])) for span in (*names, *words)}
    for (start, stop, kind), key in keys.items():
        if len(key) <= _LONGEST_NAME:
            highest[key] = max(highest.get(key, (0, kind)), (min(risks[start:stop].tolist()), kind))
    whole_names = set(map(keys.get, names))
    return [
        (Span(start, stop, highest[key][1]), highest[key][0])
        for start, stop, own in Gazetteer(highest, _key).search_as_read(text, overlapping=True)
        if (key := _key(own)) in whole_names or (key in highest and is_name_like(own))
    ]


def _seen(name: str) -> str:
    return rewritings[-1].text if not name.isalnum() and (rewritings := as_read(name)) else name


def _key(name: str) -> str:
    return folded(name) if name.isascii() else _ACCENT.sub("", folded(name))
