"""A word's pieces under a pretrained tokenizer. Their vectors give one to any word, even one that training lacked."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

PIECES_PER_WORD = 6


class WordPieces:
    """Finds the ids of a word's pieces, from 1.

    Args:
        tokenizer: a tokenizer that neither pads nor truncates, as its own JSON. It is parsed when first needed.
        size: one more than the highest id.
    """

    def __init__(self, tokenizer: str, size: int) -> None:
        self.tokenizer, self.size = tokenizer, size

    def ids(self, word: str) -> list[int]:
        """Return `PIECES_PER_WORD` ids, padded with 0. A longer word loses its middle, and unknown pieces go."""
        # The space makes a byte-level tokenizer read the start of a word.
        pieces = self._backend.encode(f" {word}", add_special_tokens=False).ids
        ids = [piece + 1 for piece in pieces if piece not in self._special and piece + 1 < self.size]
        del ids[PIECES_PER_WORD // 2 : -(PIECES_PER_WORD // 2)]
        return ids + [0] * (PIECES_PER_WORD - len(ids))

    @cached_property
    def _backend(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer)

    @cached_property
    def _special(self) -> set[int]:
        return {index for index, token in self._backend.get_added_tokens_decoder().items() if token.special}


class PieceVectors(NamedTuple):
    """Pretrained vectors of pieces: a row of the float32 `matrix` for each id of `pieces`. Row 0 is all 0."""

    pieces: WordPieces
    matrix: np.ndarray
