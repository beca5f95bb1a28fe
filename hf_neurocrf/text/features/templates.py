"""Feature templates, such as "word[-1] pos[0]": the word before, together with this word's POS."""

import re
from collections.abc import Collection, Iterable, Sequence

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_TEMPLATE_OFFSET
from hf_neurocrf.text.features.spelling import is_affix
from hf_neurocrf.text.splitting import PART_COLUMNS, PLACE, WORD_END, WORD_START

WORD = "word"

_PART = re.compile(r"\s*([^\[\]]*[^\[\]\s])\s*\[\s*([+-]?[0-9]{1,9})\s*\]\s*")


def parse_template(template: str) -> list[tuple[str, int]]:
    """Return the name and the offset of each part of a template."""
    parts = [(name, int(offset)) for name, offset in _PART.findall(template)]
    if not parts or _PART.sub("", template):
        raise NeuroCRFError(f"a template is names with offsets, such as 'word[-1] pos[0]'; got {template!r:.80}")
    if max(abs(offset) for _, offset in parts) > MAX_TEMPLATE_OFFSET:
        raise NeuroCRFError(f"the template {template!r:.80} reaches further than {MAX_TEMPLATE_OFFSET} words")
    return parts


def shows_word_order(template: str) -> bool:
    """Tell whether a template takes a neighbouring word, or one of its affixes."""
    return any(offset and (name == WORD or is_affix(name)) for name, offset in parse_template(template))


def default_templates(spelling: Collection[str], gazetteers: Iterable[str], columns: Collection[str]) -> list[str]:
    """Write templates for the word, and for each spelling feature, gazetteer and column of the given names."""
    templates = _runs(WORD, size=1, reach=2) + _runs(WORD, size=2, reach=1)
    for name in spelling:
        templates += _runs(name, size=1, reach=1 if name in ("caps", "shape", "length", "suffix2", "suffix3") else 0)
        if name == "shape":
            templates += _runs(name, size=2, reach=2) + _runs(name, size=3, reach=1)
        if name == "length":
            templates += _runs(name, size=2, reach=1)
    for name in gazetteers:
        templates += _runs(name, size=1, reach=1)
    if PLACE in columns:  # the units are parts of words, so it takes longer runs of them to mean something
        templates += _runs(WORD, size=2, reach=2) + _runs(WORD, size=3, reach=2)
    for name in (name for name in columns if name not in PART_COLUMNS):
        for size in (1, 2, 3):
            templates += _runs(name, size=size, reach=2)
        templates += [f"{WORD}[0] {name}[{offset}]" for offset in (-1, 0, 1)]
        templates += [f"{WORD}[{offset}] {name}[0]" for offset in (-1, 1)]
    return list(dict.fromkeys(templates))


def part_templates() -> list[str]:
    """Write templates for the columns that tell a unit about the word that it is part of."""
    with_the_unit = [f"{WORD}[{offset}] {PLACE}[{offset}]" for offset in (-1, 0, 1)]
    places = _runs(PLACE, size=1, reach=1) + _runs(PLACE, size=2, reach=1)
    return [*places, *with_the_unit, f"{WORD_START}[0]", f"{WORD_END}[0]"]


def names_in(templates: Sequence[str]) -> list[str]:
    """Return the names that the templates use, each once."""
    return list(dict.fromkeys(name for template in templates for name, _ in parse_template(template)))


def _runs(name: str, size: int, reach: int) -> list[str]:
    """Write a template for each run of `size` neighbouring values of `name` that lies within `reach` of the word."""
    return [" ".join(f"{name}[{first + step}]" for step in range(size)) for first in range(-reach, reach - size + 2)]
