"""Lists of names, matched against a sentence's words."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_PHRASE_CHARACTERS

POSITION_NAMES = ["none", "begin", "inside", "end", "single"]  # of a word's place in a match
POSITIONS = NONE, BEGIN, INSIDE, END, SINGLE = range(len(POSITION_NAMES))


class Gazetteer:
    """Finds listed phrases among a sentence's words.

    Case and spaces are ignored, so "St. Louis" is found however its text was split, even into characters.
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = sorted(set(map(_key, phrases)) - {""})
        longest = max(self.phrases, key=len, default="")
        if len(longest) > MAX_PHRASE_CHARACTERS:
            raise NeuroCRFError(
                f"a gazetteer's phrase has over {MAX_PHRASE_CHARACTERS:,} characters: {longest[:40]!r}..."
            )

    def positions(self, words: Sequence[str]) -> list[int]:
        """Return each word's place in a match, or NONE. Matches are taken from the left, each as long as possible."""
        keys = list(map(_key, words))
        found: list[int] = []
        while len(found) < len(keys):
            size = self._longest_match(keys, len(found))
            if size > 1:
                found += [BEGIN, *[INSIDE] * (size - 2), END]
            else:
                found.append(SINGLE if size else NONE)
        return found

    def _longest_match(self, keys: list[str], start: int) -> int:
        """Return the number of words in the longest phrase that begins at `start`, or 0 if none does."""
        longest, text = 0, ""
        for position in range(start, len(keys)):
            text += keys[position]
            index = bisect_left(self.phrases, text)  # the first phrase that could begin with `text`
            if not keys[position] or index == len(self.phrases) or not self.phrases[index].startswith(text):
                break
            if self.phrases[index] == text:
                longest = position + 1 - start
        return longest


def _key(text: str) -> str:
    """Normalise text for matching: Unicode form, case and apostrophes are unified, and spaces are removed."""
    return "".join(unicodedata.normalize("NFKD", text).casefold().replace("\u2019", "'").split())
