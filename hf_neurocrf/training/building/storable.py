"""Which of the training data's words and column values a saved model may hold."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from hf_neurocrf.data.example import Passage
from hf_neurocrf.text.addresses import is_plain_word


def storable_counts(passages: Iterable[Passage], values: Callable[[Passage], Sequence[str]]) -> Counter[str]:
    """Count the values that give no address or id away, in sorted order.

    Those are the values in two different passages, and the plain words that are not just part of an address.

    Args:
        passages: the training data.
        values: returns a passage's value for each unit, such as its words.
    """
    counts: Counter[str] = Counter()
    in_passages: Counter[str] = Counter()
    in_addresses: Counter[str] = Counter()
    for passage, is_first_copy in _with_first_copies(passages):
        counts.update(own := values(passage))
        in_passages.update(set(own) if is_first_copy else ())
        in_addresses.update(value for value, inside in zip(own, passage.in_address, strict=False) if inside)
    return Counter(
        {
            value: counts[value]
            for value in sorted(counts)
            if in_passages[value] > 1 or (counts[value] > in_addresses[value] and is_plain_word(value))
        }
    )


def without_copies(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Yield each different passage once. What a record holds is no less private for its being in the data twice."""
    return (passage for passage, is_first_copy in _with_first_copies(passages) if is_first_copy)


def _with_first_copies(passages: Iterable[Passage]) -> Iterator[tuple[Passage, bool]]:
    seen: set[int] = set()
    for passage in passages:
        key = hash((tuple(passage.words), *map(tuple, passage.columns.values())))
        yield passage, key not in seen
        seen.add(key)
