"""What a corpus's own names tell of how much its labels missed.

A name that is marked in one text is nearly always a span in the next too. So where such names stand unmarked, spans
were missed. Each text is judged by the names of the others, since its own are marked by definition.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.breaks import find_breaks
from hf_neurocrf.text.features.gazetteers import Gazetteer, cased
from hf_neurocrf.text.splitting import Splitting

_LONGEST_NAME = 100  # characters
_PRIOR, _CAUTION = 10, 0.55  # the first is in sightings, of which half are marked

MarkedText = tuple[str, Sequence[Span]]


class Sightings(NamedTuple):
    """Counts of the names that stand in some texts, and that other texts mark. A name counts once in a text."""

    marked: int = 0
    unmarked: int = 0
    characters: int = 0  # in those texts


def marked_share(sentences: Iterable[Sentence]) -> float:
    """Return the share of their spans that partial labels are taken to mark, in the passages that have a mark.

    It is about half of what the names suggest. Too low a figure costs little, and too high a one much recall.
    """
    seen, _ = sightings(chain.from_iterable(map(marked_passages, sentences)), always=False)
    return round(_CAUTION * (seen.marked + _PRIOR / 2) / (seen.marked + seen.unmarked + _PRIOR), 2) or 0.01


def marked_passages(sentence: Sentence) -> Iterator[MarkedText]:
    """Yield those of a sentence's passages, between the usual breaks, that have a span."""
    text, spans = sentence.as_text()
    if not spans:
        return
    breaks = find_breaks(text, Splitting().breaks) if sentence.source else {}
    starts = sorted({0, *chain.from_iterable(breaks.values())})
    ends, by_passage = [*starts[1:], len(text)], defaultdict(list)
    for start, stop, kind in spans:
        index = bisect_right(starts, start) - 1
        by_passage[index].append(Span(start - starts[index], min(stop, ends[index]) - starts[index], kind))
    yield from ((text[starts[index] : ends[index]], own) for index, own in by_passage.items())


def sightings(given: Iterable[MarkedText], always: bool) -> tuple[Sightings, Sightings]:
    """Return the counts for the texts that have spans, and for those that have none.

    With `always`, a name counts only if no other text that has spans leaves it unmarked.
    """
    given = list(given)
    labelled, empty = {text: spans for text, spans in given if spans}, {text for text, spans in given if not spans}
    marked = {
        text: {cased(text[start:stop]) for start, stop, _ in spans if stop - start <= _LONGEST_NAME}
        for text, spans in labelled.items()
    }
    marked_in = Counter(chain.from_iterable(marked.values()))
    finder = Gazetteer(marked_in, cased)
    unmarked = [
        name for text, spans in labelled.items() for name in _unmarked_names(text, spans, finder) - marked[text]
    ]
    unmarked_in = Counter(unmarked if always else ())
    in_labelled = Sightings(
        marked=sum(count for name, count in marked_in.items() if count > 1 and not unmarked_in[name]),
        unmarked=sum(unmarked_in[name] <= 1 for name in unmarked),
        characters=sum(map(len, labelled)),
    )
    in_empty = sum(not unmarked_in[name] for text in empty for name in _unmarked_names(text, (), finder))
    return in_labelled, Sightings(0, in_empty, sum(map(len, empty)))


def _unmarked_names(text: str, spans: Sequence[Span], finder: Gazetteer) -> set[str]:
    covered = bytearray(len(text))
    for start, stop, _ in spans:
        covered[start:stop] = b"\1" * (stop - start)
    return {cased(text[start:stop]) for start, stop in finder.search(text) if covered.find(1, start, stop) < 0}
