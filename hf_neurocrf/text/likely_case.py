"""A likely letter case for words that show none, judged by a cased transformer's own vocabulary.

A vocabulary holds whole the spellings that were frequent, and lists the more frequent ones first. By Zipf's law, the
logarithm of a spelling's rank there is its cost in nats.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from math import inf, log
from typing import NamedTuple

import regex
from tokenizers import Tokenizer

from hf_neurocrf.text.joined_tokens import SPACE_MARKS, JoinedTokens

_WORDS_KEPT = 2**16
_PIECE_MARKS = "".join(["#", *SPACE_MARKS])  # that say whether a token starts a word
_RUN = regex.compile(r"(?<!\w|\w\w['\u2019]|^['\u2019])\p{L}[\p{L}\p{M}]++")  # of letters, unless it is a clitic
_INITIALS = regex.compile(r"(?:\p{L}\.)+")
_NO_WORD = regex.compile(r"[b-df-hj-np-tv-xz]{3,}")  # which has no vowel

_LONGEST_ABBREVIATION = 4
_UNKNOWN_ODDS = 1.0  # for a word that is whole in no case. Most are names.
_SURE_ODDS = 1.0  # of a name that makes its neighbours likelier to be part of one
_NEIGHBOUR_ODDS = 1.7  # by so much
_LEAST_ODDS = 0.7  # for a capital. Even a word that is no name has one in headings and titles.
_FUNCTION_WORDS = 100  # so many of the first words are capitalised mostly at the start of a sentence
_PROSE_WORDS = 2  # of those; a heading has fewer


class _Guess(NamedTuple):
    name: str  # how the word is written if it is a name
    odds: float  # the log-odds that it is


class LikelyCase:
    """Recases a passage in lower case, and prose and names in capitals.

    A heading in capitals stays, since a tagger has usually learnt from such headings.
    """

    def __init__(self, backend: Tokenizer, speller: JoinedTokens) -> None:
        self._backend, self._speller = backend, speller
        self._guess = lru_cache(_WORDS_KEPT)(self._guess_word)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._backend, self._speller)

    def __call__(self, words: Sequence[str]) -> Sequence[str]:
        """Return a passage's words in their likely case. An uncased vocabulary changes none."""
        text = "".join(words)
        if not ((text.islower() or any(map(str.isupper, words))) and self._is_cased):
            return words
        if not (text.islower() or text.isupper()):
            return self._with_names_recased(words)
        recased = self._recased([word.lower() for word in words])
        return words if text.isupper() and self._is_heading(recased) else recased

    def _is_heading(self, recased: Sequence[str]) -> bool:
        """Tell a heading from prose, which has function words, and from a row or a field that holds only names."""
        odds = [self._guess(word.lower()).odds for word in recased if word.isalpha() and len(word) > 1]
        has_common_words = any(word.isalpha() and word.islower() and len(word) > 1 for word in recased)
        return has_common_words and odds.count(-inf) < _PROSE_WORDS

    def _recased(self, words: Sequence[str]) -> list[str]:
        guesses = list(map(self._guess, words))
        is_sure = [False, *(guess.odds >= _SURE_ODDS for guess in guesses), False]
        recased = [
            name if odds + _NEIGHBOUR_ODDS * (before or after) > _LEAST_ODDS else word
            for word, (name, odds), before, after in zip(words, guesses, is_sure, is_sure[2:], strict=False)
        ]
        first = next((index for index, word in enumerate(recased) if word[:1].isalnum()), 0)
        recased[first] = recased[first][:1].title() + recased[first][1:]
        return recased

    def _with_names_recased(self, words: Sequence[str]) -> list[str]:
        """A short word stays an abbreviation, unless the vocabulary holds it as a name or a long one is beside it."""
        is_long = [False, *(len(word) > _LONGEST_ABBREVIATION and word.isupper() for word in words), False]
        recased = list(words)
        for index, word in enumerate(words):
            if word.isupper():
                name = self._guess(word.lower()).name
                if any(is_long[index : index + 3]) or (len(word) > 2 and self._length(name) == 1 < self._length(word)):
                    recased[index] = name
        return recased

    def _guess_word(self, word: str) -> _Guess:
        """Guess for a word in lower case. Of several runs of letters, as in "pro-Moscow", each has its own case."""
        if _INITIALS.fullmatch(word):
            return _Guess(word.upper(), inf)
        guesses = {run: self._guess_run(run) for run in _RUN.findall(word)}
        best = max((guess.odds for guess in guesses.values()), default=-inf)
        name = _RUN.sub(lambda run: guess.name if (guess := guesses[run[0]]).odds >= min(best, 0) else run[0], word)
        return _Guess(name if len(guesses) > 1 and name[:2].isalpha() else name[:1].title() + name[1:], best)

    def _guess_run(self, lower: str) -> _Guess:
        forms = [lower.capitalize(), lower.upper(), lower[:2].title() + lower[2:].title()]  # Paris, NATO and McLeod
        whole = [form for form in forms if self._length(form) == 1]
        name = min(whole, key=self._cost) if whole else forms[1] if _NO_WORD.fullmatch(lower) else forms[0]
        odds = self._cost(lower) - self._cost(name)
        if self._cost(lower) < log(_FUNCTION_WORDS) and odds < 0:
            return _Guess(name, -inf)
        return _Guess(name, odds + _UNKNOWN_ODDS * (min(self._length(lower), self._length(name)) > 1))

    def _length(self, word: str) -> int:
        return len(self._speller.tokens(word))

    def _cost(self, word: str) -> float:
        """A spelling that is not whole is past the last rank, by a nat for each of its tokens."""
        tokens = self._speller.tokens(word)
        if len(tokens) == 1:
            return log(1 + self._ranks[self._backend.token_to_id(tokens[0]) or 0])
        return log(1 + self._ranks[-1]) + len(tokens)

    @cached_property
    def _is_cased(self) -> bool:
        return self._speller.tokens("The") != self._speller.tokens("the")

    @cached_property
    def _ranks(self) -> list[int]:
        """For each id, how many tokens up to it are of several letters. Single characters come first, if rare too."""
        tokens = (self._backend.id_to_token(index) or "" for index in range(self._backend.get_vocab_size()))
        return list(accumulate(len(text := token.lstrip(_PIECE_MARKS)) > 1 and text.isalpha() for token in tokens))
