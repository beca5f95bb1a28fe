"""The words that a small encoder knows.

They are saved with the model, so every list here is sorted: the order in which words came would give the text away.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import normalizers

from hf_neurocrf.text.features.word_pieces import PieceVectors

SPECIAL_TOKENS = ("[PAD]", "[UNK]")
PAD_ID, UNKNOWN_ID = 0, 1  # the ids of those two tokens; a hand feature's unknown value is 0


class WordVectors(NamedTuple):
    """Pretrained vectors: row i of the float32 `matrix` belongs to `words[i]`."""

    words: list[str]
    matrix: np.ndarray


class Vocabulary:
    """A small encoder's words, in the order of their ids.

    Args:
        spellings: how often each word occurs in the training data, as it is written there.
        stored: the counts of the training words that the model may hold.
        vectors: sources of pretrained vectors, whose words are already normalised.
        others: further words that have a vector, as those of a trained model do.
        pieces: sources of pretrained vectors for the pieces of any word.

    Attributes:
        words: the special tokens, the repeated training words, those seen once, and the other words with a vector.
        trained_size: how many of `words` are special tokens or training words.
        common_size: how many of `words` are special tokens or were seen more than once.
    """

    def __init__(
        self,
        spellings: Counter[str],
        stored: Counter[str],
        vectors: Sequence[WordVectors],
        others: Sequence[str] = (),
        pieces: Sequence[PieceVectors] = (),
    ) -> None:
        self.spellings, self.vectors, self.pieces = spellings, vectors, pieces
        common = dict.fromkeys([*SPECIAL_TOKENS, *repeated(stored)])
        trained = list(dict.fromkeys([*common, *sorted(stored)]))
        self.words = list(dict.fromkeys([*trained, *others, *(word for source in vectors for word in source.words)]))
        self.trained_size, self.common_size = len(trained), len(common)

    def alphabet(self) -> str:
        """Return the characters that occur more than once in the training data."""
        return "".join(repeated(Counter(character for word in self.spellings.elements() for character in word)))


def normaliser(lowercase: bool) -> Callable[[str], str]:
    """Return the function that gives the form in which the tokenizer looks a word up."""
    return normalizers.Lowercase().normalize_str if lowercase else str


def count_by(key: Callable[[str], str], counts: Counter[str]) -> Counter[str]:
    """Add up the counts of the words that have the same `key`."""
    merged: Counter[str] = Counter()
    for word, count in counts.items():
        merged[key(word)] += count
    return merged


def repeated(counts: Counter[str]) -> list[str]:
    """Return the values that were counted more than once, sorted."""
    return sorted(value for value, count in counts.items() if count > 1)
