"""The door to training, at which users' sentences become examples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from hf_neurocrf.corpus.annotated_texts import joined_text
from hf_neurocrf.corpus.arrow import DatasetSentences
from hf_neurocrf.data.example import Example
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import read_spans

Row = TypeVar("Row")


class OnDisk(Sequence[Row]):
    """A dataset's sentences, each converted as it is read, so that they need not fit in memory."""

    def __init__(self, sentences: DatasetSentences, convert: Callable[[Sentence], Row]) -> None:
        self.sentences, self.convert = sentences, convert

    def __len__(self) -> int:
        return len(self.sentences)

    def __getitem__(self, index: Any) -> Any:
        return self.convert(self.sentences[index])

    def __iter__(self) -> Iterator[Row]:
        return map(self.convert, self.sentences)


def as_examples(sentences: Sequence[Sentence], scheme: Scheme) -> Sequence[Example]:
    """Convert sentences whose tags are in `scheme`.

    If some are texts, the words of the others are joined into texts too, so that all are split into the same units.
    """
    if isinstance(sentences, DatasetSentences):
        return OnDisk(sentences, partial(Example.of, scheme=scheme))
    if any(sentence.source for sentence in sentences):
        sentences = [
            each if each.source else replace(each, source=joined_text(each.words, read_spans(each.tags)))
            for each in sentences
        ]
    return [Example.of(sentence, scheme) for sentence in sentences]


def origins(examples: Sequence[Example]) -> Sequence[Sentence]:
    """Return the sentences that the examples were made from."""
    return examples.sentences if isinstance(examples, OnDisk) else [example.origin for example in examples]


def word_count(examples: Sequence[Example]) -> int:
    """Return how many words the examples have."""
    return sum(len(sentence.words) for sentence in origins(examples))


def select(examples: Sequence[Example], indices: list[int]) -> Sequence[Example]:
    """Return the examples at these indices. Those of a dataset stay on disk."""
    if isinstance(examples, OnDisk) and indices:
        return OnDisk(examples.sentences.select(indices), examples.convert)
    return [examples[index] for index in indices]
