"""Lists of names, matched against words or raw text. Gazetteers, terms and spans without offsets all use this."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate

import regex

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_PHRASE_CHARACTERS
from hf_neurocrf.text.cleaning import as_read
from hf_neurocrf.text.rewriting import original_ranges
from hf_neurocrf.text.units import IDEOGRAPHS, UNSPACED, Range

POSITION_NAMES = ["none", "begin", "inside", "end", "single"]  # of a word's place in a match
POSITIONS = NONE, BEGIN, INSIDE, END, SINGLE = range(len(POSITION_NAMES))
_OPENING = 3  # characters, by which most words are seen to open no phrase
_BY_CHARACTER = rf"{IDEOGRAPHS}{UNSPACED}\p{{Hangul}}"  # scripts in which a name may end inside a run of letters
_RUN = rf"(?:[a-zA-Z0-9]++|[\w--[_{_BY_CHARACTER}]]|(?<=\d)[.,](?=\d))++"  # the first set is there for speed
_RUNS, _WORDS = (regex.compile(rf"({unit}|\S\p{{M}}*)", regex.VERSION1) for unit in (_RUN, rf"{_RUN}(?:-{_RUN})*"))


def folded(text: str) -> str:
    """Normalise text for matching: Unicode form, case and apostrophes are unified, and spaces are removed."""
    return cased(text).casefold()


def cased(text: str) -> str:
    """Normalise text as `folded` does, but keep its case."""
    if text.isascii():
        return "".join(text.split())
    return "".join(unicodedata.normalize("NFKD", text).replace("\u2019", "'").split())


@cache
def _remembering(key: Callable[[str], str]) -> Callable[[str], str]:
    return lru_cache(2**15)(key)


class Gazetteer:
    """Finds listed phrases, from the left and each as long as possible, in time that is linear in the text.

    Spaces are ignored, so "St. Louis" is found however its text was split, even into characters.

    Args:
        phrases: what to find.
        key: `folded` to ignore case, or `cased`.
    """

    def __init__(self, phrases: Iterable[str], key: Callable[[str], str] = folded) -> None:
        self.phrases, self._key = sorted(set(map(key, phrases)) - {""}), key
        self._openings = {phrase[:size] for phrase in self.phrases for size in range(1, _OPENING + 1)}
        longest = max(self.phrases, key=len, default="")
        if len(longest) > MAX_PHRASE_CHARACTERS:
            raise NeuroCRFError(
                f"a gazetteer's phrase has over {MAX_PHRASE_CHARACTERS:,} characters: {longest[:40]!r}..."
            )

    def positions(self, words: Sequence[str]) -> list[int]:
        """Return each word's place in a match, or NONE."""
        found = [NONE] * len(words)
        for start, stop in self._matches(words):
            found[start:stop] = [BEGIN, *[INSIDE] * (stop - start - 2), END] if stop - start > 1 else [SINGLE]
        return found

    def search(self, text: str, whole_words: bool = False, overlapping: bool = False) -> list[Range]:
        """Return the start and end of each match in a raw text.

        In a script with spaces, no match cuts a run of letters or a number, nor with `whole_words` a word with hyphens.
        With `overlapping`, every phrase is found, even inside or across another.
        """
        if not self.phrases:
            return []
        parts = (_WORDS if whole_words else _RUNS).split(text, concurrent=False)  # the units, and what is between them
        ends = list(accumulate(map(len, parts)))
        return [(ends[2 * first], ends[2 * stop - 1]) for first, stop in self._matches(parts[1::2], overlapping)]

    def search_as_read(
        self, text: str, whole_words: bool = False, overlapping: bool = False
    ) -> list[tuple[int, int, str]]:
        """Search a text both as it is and as a reader would see it. Return each match's range, and how it reads."""
        found = {(start, stop): text[start:stop] for start, stop in self.search(text, whole_words, overlapping)}
        if self.phrases and (rewritings := as_read(text)):
            ranges = self.search(seen := rewritings[-1].text, whole_words, overlapping)
            found |= zip(original_ranges(ranges, rewritings), (seen[start:stop] for start, stop in ranges), strict=True)
        return [(*place, words) for place, words in found.items()]

    def _matches(self, words: Sequence[str], overlapping: bool = False) -> Iterator[Range]:
        keys, openings, done = list(map(_remembering(self._key), words)), self._openings, 0
        for start in [start for start, key in enumerate(keys) if key[:_OPENING] in openings]:
            if overlapping:
                yield from ((start, stop) for stop in self._ends(keys, start))
            elif start >= done and (ends := self._ends(keys, start)):
                yield start, (done := ends[-1])

    def _ends(self, keys: list[str], start: int) -> list[int]:
        """Return the index of the word after each phrase that begins at `start`, the shortest phrase first."""
        ends, text = [], ""
        for position in range(start, len(keys)):
            text += keys[position]
            index = bisect_left(self.phrases, text)  # the first phrase that could begin with `text`
            if not keys[position] or index == len(self.phrases) or not self.phrases[index].startswith(text):
                break
            if self.phrases[index] == text:
                ends.append(position + 1)
        return ends
