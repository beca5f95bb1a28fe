"""Finding the spans of a raw text that lists of terms and patterns name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import regex

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.features.gazetteers import Gazetteer, folded
from hf_neurocrf.text.units import Range, check_pattern, pattern_matches

_INSIDE_KOREAN_WORD = regex.compile(r"(?<=\p{Hangul})\p{Hangul}")  # a name may take an ending, but opens its word
_BESIDE_LETTER = regex.compile(r"(?<=\p{L})|.\p{L}")  # where a term of one character is far too often something else


class TermFinder:
    """Finds the spans that terms and patterns name, by the rules of `label_by_terms`.

    Attributes:
        types: the types that it can find.
        ambiguous: the terms that are listed under several types. They are not found, unless the `first_type_wins`.
    """

    def __init__(
        self,
        terms: Mapping[str, Sequence[str]],
        patterns: Mapping[str, Sequence[str] | str],
        first_type_wins: bool = False,
    ) -> None:
        if not (isinstance(terms, Mapping) and isinstance(patterns, Mapping)):
            raise NeuroCRFError(f"{argument('terms')} and {argument('patterns')} must each map a type to a list")
        self.types = sorted({*terms, *patterns})
        self._patterns = [
            (kind, check_pattern(pattern, argument("patterns")))
            for kind, given in patterns.items()
            for pattern in ([given] if isinstance(given, str) else given)
        ]
        kinds: dict[str, dict[str, None]] = defaultdict(dict)
        self._in_any_case = set()
        for kind, phrases in terms.items():
            if isinstance(phrases, str) or not all(isinstance(phrase, str) for phrase in phrases):
                raise NeuroCRFError(f"the terms of {kind!r} must be a list of strings: read a file with read_gazetteer")
            for phrase in phrases:
                kinds[key := folded(phrase)][kind] = None
                self._in_any_case.update([] if phrase.isupper() else [key])
        self.ambiguous = {key for key, own in kinds.items() if len(own) > 1}
        self._kinds = {key: next(iter(own)) for key, own in kinds.items() if len(own) == 1 or first_type_wins}
        self._gazetteer = Gazetteer(kinds)

    def find(self, text: str) -> list[Span]:
        """Return the spans of characters, from left to right. They do not overlap."""
        return without_overlaps(self.matches(text))

    def matches(self, text: str, everywhere: bool = False) -> list[Span]:
        """Return the terms' spans, and then each pattern's. They may overlap.

        With `everywhere`, a term is also found inside or across another, and as a part of a word with hyphens.
        """
        terms = self._terms(text, whole_words=not everywhere, overlapping=everywhere)
        spans = [Span(*place, self._kinds[key]) for place, key in terms if key in self._kinds]
        spans += [Span(*found, kind) for kind, pattern in self._patterns for found in pattern_matches(text, pattern)]
        return [span for span in spans if text[span.start : span.stop].strip()]

    def undecided(self, text: str, found: Iterable[Span]) -> list[Range]:
        """Return where a term stands but was not `found`, as in "aspirin-induced", or because it is ambiguous."""
        return sorted({place for place, _ in self._terms(text, False)}.difference(span[:2] for span in found))

    def _terms(self, text: str, whole_words: bool, overlapping: bool = False) -> list[tuple[Range, str]]:
        """Return each place of a term, with the term as `folded` writes it."""
        return [
            ((start, stop), key)
            for start, stop, words in self._gazetteer.search_as_read(text, whole_words, overlapping)
            if (key := folded(words)) in self._in_any_case or words.isupper()
            if not _INSIDE_KOREAN_WORD.match(text, start)
            and (stop - start > 1 or not _BESIDE_LETTER.match(text, start))
        ]
