"""Hand features: what a tokenizer records of each word besides its tokens, as the columns of `feature_ids`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.text.features.gazetteers import POSITIONS, Gazetteer
from hf_neurocrf.text.features.spelling import spelling_feature
from hf_neurocrf.text.features.word_pieces import PIECES_PER_WORD, WordPieces
from hf_neurocrf.text.splitting import PART_COLUMNS, PLACE

Words = Sequence[str]
ColumnValues = Mapping[str, Sequence[Words]]  # by name, then by sentence

_SETTINGS = ("word_length", "alphabet", "word_pieces", "spelling_values", "gazetteers", "column_values")
_OTHER_CHARACTER = 1  # the id of a character that is not in the alphabet; 0 is padding


class HandFeatures:
    """Computes the ids of each word's hand features, which a tokenizer returns as the columns of `feature_ids`.

    The columns are, in order: the word's characters, its pieces under each pretrained tokenizer, its spelling features,
    its place in each gazetteer, and its value in each extra column of the data, such as a part of speech.

    Args:
        settings: the tokenizer's saved settings, of which these keys are read, all optional. `alphabet` holds the known
            characters, and `word_length` says how many of a word's characters are kept. `word_pieces` lists the
            arguments of each `WordPieces`. `spelling_values`,
            `gazetteers` and `column_values` are lists of (name, values) pairs, and not mappings, because saving sorts
            a mapping's keys. A listed spelling or column value has an id from 1, and any other value has 0.

    Raises:
        NeuroCRFError: if a spelling feature's name is unknown, or a gazetteer's phrase is too long.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = {key: settings[key] for key in _SETTINGS if key in settings}
        self.word_length: int = settings.get("word_length", 0)
        self.alphabet = {c: index for index, c in enumerate(settings.get("alphabet", ""), _OTHER_CHARACTER + 1)}
        self.pieces = [WordPieces(*arguments) for arguments in settings.get("word_pieces", [])]
        self.spelling = _ids(settings.get("spelling_values", []))
        self.gazetteers = {name: Gazetteer(phrases) for name, phrases in settings.get("gazetteers", [])}
        self.columns = _ids(settings.get("column_values", []))
        self._spellers = [(spelling_feature(name), ids) for name, ids in self.spelling.items()]

    @cached_property
    def names(self) -> list[str]:
        """The names of the spelling features, gazetteers and extra columns, in the order of their ids."""
        return [*self.spelling, *self.gazetteers, *self.columns]

    @property
    def given_columns(self) -> list[str]:
        """The columns that come with the data, such as "pos". The splitting of raw text makes any others."""
        return [name for name in self.columns if name not in PART_COLUMNS]

    @property
    def marks_places(self) -> bool:
        """Whether the units are parts of words, and each is told its place in its word."""
        return PLACE in self.columns

    @cached_property
    def sizes(self) -> list[int]:
        """The number of different ids in each column of `feature_ids`, those of characters and pieces included."""
        return [
            *[_OTHER_CHARACTER + 1 + len(self.alphabet)] * self.word_length,
            *(each.size for each in self.pieces for _ in range(PIECES_PER_WORD)),
            *(1 + len(ids) for ids in self.spelling.values()),
            *[len(POSITIONS)] * len(self.gazetteers),
            *(1 + len(ids) for ids in self.columns.values()),
        ]

    def of_word(self, word: str) -> list[int]:
        """Compute the hand features that depend on the word alone.

        Args:
            word: the word. If it is longer than `word_length`, its middle characters are dropped.

        Returns:
            `word_length` character ids, padded with 0, then the pieces' ids, and an id for each spelling feature.
        """
        spelling = [ids.get(speller(word), 0) for speller, ids in self._spellers]
        if self.pieces:
            spelling[:0] = chain.from_iterable(each.ids(word) for each in self.pieces)
        if not self.word_length:
            return spelling
        half, excess = self.word_length // 2, max(len(word) - self.word_length, 0)
        kept = word[:half] + word[half + excess :]
        characters = [self.alphabet.get(c, _OTHER_CHARACTER) for c in kept] + [0] * (self.word_length - len(kept))
        return characters + spelling

    def in_context(self, sentences: Sequence[Words], columns: ColumnValues) -> list[list[int]]:
        """Compute the hand features that depend on the sentence: gazetteer matches and extra columns.

        Args:
            sentences: the words, as a list for each sentence.
            columns: each extra column's values, in the same shape, by name. A column that is left out gets the id 0.

        Returns:
            A list for each gazetteer and then for each extra column, with an id for every word of all the sentences.
        """
        count = sum(map(len, sentences))
        found = [list(chain.from_iterable(map(each.positions, sentences))) for each in self.gazetteers.values()]
        for name, ids in self.columns.items():
            if name in columns:
                values = chain.from_iterable(columns[name])
                found.append(list(map(ids.get, values, repeat(0))))  # ids.get(value, 0), without a Python loop
            else:
                found.append([0] * count)
        return found

    def check_columns(self, columns: ColumnValues, sentences: Sequence[Words]) -> None:
        """Check that extra columns suit this model and these sentences.

        Args:
            columns: each extra column's values, as a list for each sentence, by name.
            sentences: the words, as a list for each sentence.

        Raises:
            NeuroCRFError: if the model takes no such column, or a column does not hold one string for each word.
        """
        for name, values in columns.items():
            if name not in self.columns:
                raise NeuroCRFError(
                    f"this model takes no column {name!r}; it takes {', '.join(self.columns) or 'none'}"
                )
            try:
                "".join(map("".join, values))  # the quickest check that all are strings
            except TypeError:
                raise NeuroCRFError(f"the column {name!r} must hold strings, not ids") from None
            if list(map(len, values)) != list(map(len, sentences)):
                raise NeuroCRFError(f"the column {name!r} must have one value for each word")


def _ids(features: list[tuple[str, list[str]]]) -> dict[str, dict[str, int]]:
    """Number each named list's values from 1, which leaves 0 for any other value."""
    return {name: {value: index for index, value in enumerate(values, 1)} for name, values in features}
