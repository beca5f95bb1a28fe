"""Choosing, from the training data, what is cleaned out of a model's raw text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from hf_neurocrf.corpus.annotated_texts import joined_text
from hf_neurocrf.data.example import Example
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.cleaning import CLEANINGS, HIDING, clean
from hf_neurocrf.text.splitting import Splitting

_NEARLY_ALL = 0.95  # of the characters; if spans cover so many, as parts of speech do, every unit needs a tag
_STRAY_SHARE = 0.02  # of one type's spans, which may have taken in a mark by a slip of the mouse


def harmless_cleanings(examples: Iterable[Example]) -> list[str]:
    """Return the cleanings, less those that would hide the start or the end of spans, as of `__init__` or `<div>`."""
    types: Counter[str] = Counter()
    damaged: Counter[tuple[str, str]] = Counter()
    covered = characters = 0
    for example in examples:
        units: Sequence[str] = example.words if example.text is None else example.text
        types.update(span.type for span in example.spans)
        characters += len(units) - units.count(" ")
        covered += sum(stop - start - units[start:stop].count(" ") for start, stop, _ in example.spans)
        damaged.update(_damaged(example))
    harmful = {name for (name, kind), count in damaged.items() if count > max(_STRAY_SHARE * types[kind], 1)}
    if covered >= _NEARLY_ALL * characters:
        harmful.update(HIDING)
    return [name for name in CLEANINGS if name not in harmful]


def _damaged(example: Example) -> Iterator[tuple[str, str]]:
    """Yield a cleaning and a type for each span whose first or last character that cleaning hides."""
    text = " ".join(example.words) if example.text is None else example.text
    if not (example.spans and clean(text, HIDING)):
        return
    spans: Sequence[Span] = joined_text(example.words, example.spans).spans if example.text is None else example.spans
    for name in (name for name in HIDING if clean(text, [name])):
        is_shown = bytearray(map(str.isspace, text))
        for start, end in Splitting("pieces", breaks=(), cleanings=[name]).split(text).ranges:
            is_shown[start:end] = b"\1" * (end - start)
        yield from ((name, kind) for start, stop, kind in spans if not (is_shown[start] and is_shown[stop - 1]))
