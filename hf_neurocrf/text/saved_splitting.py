"""The splitting of a model that was saved without all of today's settings. Its answers on clean text must stay."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tokenizers import Tokenizer, models

from hf_neurocrf.text.cleaning import CLEANINGS, HIDING, composed
from hf_neurocrf.text.splitting import FORMAT_1_UNITS, Splitting

_UNCOMPOSED_SHARE = 0.05  # of a vocabulary's words beyond ASCII; pretrained vectors bring a few along


def format_1_settings(unit: str) -> dict[str, Any]:
    """Return the splitting's fields for a model in format 1. A false end of a sentence would change its old answers."""
    return {"unit": FORMAT_1_UNITS.get(unit, unit), "breaks": ("paragraphs", "lines")}


def saved_splitting(saved: Mapping[str, Any], backend: Tokenizer, has_outside: bool = True) -> Splitting:
    """Return the splitting with these fields. If they name no cleanings, it has all that can do the model no harm.

    Args:
        saved: some of the fields, as `Splitting.to_dict` gives them.
        backend: the model's tokenizer.
        has_outside: whether the model has the tag O. Without it every unit needs a label, so none may be hidden.
    """
    splitting = Splitting.from_dict(saved)
    if "cleanings" in saved:
        return splitting
    harmful = set(HIDING) if splitting.pattern is not None or not has_outside else set()
    if "breaks" in saved:  # so it was trained, and perhaps on lower-case text that was split as it stood
        harmful.add("capitals")
    if isinstance(backend.model, models.WordLevel) and _knows_uncomposed_words(backend):
        harmful.add("accents")
    return replace(splitting, cleanings=[name for name in CLEANINGS if name not in harmful])


def _knows_uncomposed_words(backend: Tokenizer) -> bool:
    words = [word for word in backend.get_vocab() if not word.isascii()]
    return sum(composed(word) != word for word in words) > _UNCOMPOSED_SHARE * len(words)
