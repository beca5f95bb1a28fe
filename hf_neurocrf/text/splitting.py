"""The one path from a raw text to what a model reads. Training, scoring and tagging all take it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Integral
from operator import itemgetter
from typing import Any, Self

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.text import units
from hf_neurocrf.text.breaks import BREAKS, break_offsets
from hf_neurocrf.text.capitals import with_likely_capitals
from hf_neurocrf.text.cleaning import CLEANINGS, HIDING, clean, composed, hyphenation_edits
from hf_neurocrf.text.lexicon import Lexicon
from hf_neurocrf.text.rewriting import Rewritten, original_ranges
from hf_neurocrf.text.units import Range

TokenRanges = Callable[[str], Iterable[Range]]  # finds a transformer's own tokens in a text

UNITS = ("words", "pieces", "tokens", "token-words", "characters")
FORMAT_1_UNITS = {"words": "words-1", "characters": "code-points"}  # what those two names meant in format 1
# The columns that tell a unit about the word that it is part of.
PART_COLUMNS = PLACE, WORD_START, WORD_END = "unit_place", "word_start", "word_end"
JOINED_PLACES = ("middle", "last")  # the places of a unit that follows the one before it with no space
DOCUMENT_WORDS = 256  # a list of split words that is longer than this is taken for a document
MIN_TOKENS = 4
CONTEXT_TOKENS = 256  # how many neighbouring tokens are read together, unless `max_tokens` says
_PART_LENGTH = 16  # the most characters of a word that are kept on each side of a unit's end
NO_TOKENS = "only a transformer has tokens of its own: split this model's text into another unit"


@dataclass(frozen=True)
class SplitText:
    """A text as a model reads it: as units, which are grouped into passages that are each tagged by themselves.

    Attributes:
        text: the text as it was given.
        ranges: each unit's start and end in that text, in code points.
        words: each unit as a reader would see it: cleaned, and without invisible characters such as soft hyphens.
        columns: for a model that takes them, further values for each unit, by name.
        passages: a slice of the units for each passage. A text without units has none.
    """

    text: str
    ranges: list[Range]
    words: list[str]
    columns: Mapping[str, Sequence[str]]
    passages: list[slice]


@dataclass(frozen=True)
class Splitting:
    r"""How a model's raw text is split. `train` chooses one from the data, and it is saved with the tokenizer.

    Args:
        unit: what gets one tag. "words"; "pieces", which are runs of letters of one script, runs of digits and other
            single characters; "tokens", a transformer's own; "token-words", which are words where a transformer's
            tokens agree and its tokens in scripts that need them; "characters", which are grapheme clusters; or
            "pattern".
        pattern: for the unit "pattern", a regular expression that matches one unit. Text between two matches is split
            at spaces.
        cuts: the places at which words are cut: any of "hyphens", "name-hyphens", "elisions", "suffixes" and "signs".
        lexicon: the words into which scripts without spaces are split.
        breaks: what ends a passage, so that no span crosses it: any of "paragraphs", "lines", "wraps" and "sentences".
        max_tokens: the most tokens that the encoder sees at once. A longer passage is encoded in overlapping windows.
        marks_places: whether the model is told where each unit stands in its word.
        context: whether a transformer reads neighbouring passages together, up to `max_tokens`. Each still has a chain
            of its own.
        cleanings: how a text is rewritten before it is split. "accents" composes them; "hyphenation" joins a word that
            a line's end has cut; "escapes" reads a literal `\n` or the `&` between fields as a break; "markup" takes
            out HTML and Markdown's emphasis; and "emoji" takes out those that touch a word. With "capitals", a text
            in lower case is split as if it had its capitals. Offsets still count the text as it was given.
        restores_case: whether a cased transformer gets a likely case for a passage that has none, and for names in
            capitals. It is for a model that did not learn from such text.

    Raises:
        NeuroCRFError: for an unknown name, or a pattern that is not a regular expression.

    Examples:
        >>> from hf_neurocrf import Splitting
        >>> found = Splitting(unit="pieces").split("Vive l'Espagne\n\nMadrid")
        >>> [found.words[passage] for passage in found.passages]
        [['Vive', 'l', "'", 'Espagne'], ['Madrid']]
    """

    unit: str = "words"
    pattern: str | None = None
    cuts: Sequence[str] = ()
    lexicon: Sequence[str] = ()
    breaks: Sequence[str] = ("paragraphs", "lines", "sentences")
    max_tokens: int | None = None
    marks_places: bool = False
    context: bool = False
    cleanings: Sequence[str] = CLEANINGS
    restores_case: bool = False

    def __post_init__(self) -> None:
        if self.unit not in (*UNITS, *units.RULES, "pattern"):
            raise NeuroCRFError(f"{argument('text_unit')} must be one of {', '.join(UNITS)}; got {self.unit!r:.60}")
        if (self.unit == "pattern") != (self.pattern is not None):
            raise NeuroCRFError(f"give either {argument('text_unit')} or {argument('word_pattern')}")
        if self.pattern is not None:
            units.check_pattern(self.pattern, argument("word_pattern"))
        if self.max_tokens is not None and not (
            isinstance(self.max_tokens, Integral) and self.max_tokens >= MIN_TOKENS
        ):
            raise NeuroCRFError(f"{argument('max_tokens')} must be a whole number of at least {MIN_TOKENS}")
        # The dataclass is frozen. Its fields may come as NumPy's numbers, lists, or names with commas between them.
        object.__setattr__(self, "max_tokens", self.max_tokens and int(self.max_tokens))
        object.__setattr__(self, "breaks", _names(self.breaks, BREAKS, argument("breaks")))
        object.__setattr__(self, "cuts", _names(self.cuts, tuple(units.CUTS), "cuts"))
        object.__setattr__(self, "cleanings", _names(self.cleanings, CLEANINGS, "cleanings"))
        object.__setattr__(self, "lexicon", tuple(self.lexicon))

    @property
    def context_tokens(self) -> int:
        """The most tokens of neighbouring passages that are read together under `context`."""
        return self.max_tokens or CONTEXT_TOKENS

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """Make a splitting from what `to_dict` returned."""
        if unknown := saved.keys() - {each.name for each in fields(cls)}:
            raise NeuroCRFError(f"this model splits text with {min(unknown)!r}: upgrade hf-neurocrf to open it")
        return cls(**saved)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    def overruled(
        self,
        text_unit: str | None = None,
        word_pattern: str | None = None,
        breaks: str | Sequence[str] | None = None,
        max_tokens: int | None = None,
    ) -> Self:
        """Return this splitting with a user's choices, as the pipeline and `train` take them. None changes nothing.

        Args:
            text_unit, word_pattern: another unit, or a pattern for one. Either drops `cuts` and `lexicon`, and a
                pattern gets the text with its markup, escapes and emoji.
            breaks: the kinds of break, as a list or with commas between them, or "none".
            max_tokens: the most tokens that the encoder sees at once.
        """
        changes: dict[str, Any] = {"breaks": breaks, "max_tokens": max_tokens}
        changes = {name: value for name, value in changes.items() if value is not None}
        if text_unit is not None or word_pattern is not None:
            unit = "pattern" if text_unit is None else str(text_unit).lower()
            changes |= {"unit": unit, "pattern": word_pattern, "cuts": (), "lexicon": ()}
        if word_pattern is not None:
            changes["cleanings"] = [name for name in self.cleanings if name not in HIDING]
        return replace(self, **changes) if changes else self

    def split(self, text: str, token_ranges: TokenRanges | None = None) -> SplitText:
        """Split a text into units and passages. A tokenizer's `split` calls this, and gives it `token_ranges`."""
        rewritings = clean(text, self.cleanings)
        seen = rewritings[-1].text if rewritings else text
        cased = self._with_capitals(seen)
        # The breaks are found before lines are joined, since their lengths tell of wrapping.
        breaks = break_offsets(cased, self.breaks)
        if not seen.isprintable() and "hyphenation" in self.cleanings and (edits := list(hyphenation_edits(seen))):
            rewritings.append(joined := Rewritten(seen, edits))
            seen, cased, breaks = joined.text, self._with_capitals(joined.text), joined.new_offsets(breaks)
        ranges = self.find_units(seen if self.pattern else cased, token_ranges)
        columns = _place_columns(seen, ranges) if self.marks_places else {}
        words, passages = units.visible_forms(seen, ranges), _passages(ranges, breaks)
        if self.restores_case and seen.isupper():  # then no passage stands out as a heading, and all are to be recased
            words = [word.lower() for word in words]
        return SplitText(text, original_ranges(ranges, rewritings), words, columns, passages)

    def composed(self, words: Sequence[str]) -> Sequence[str]:
        """Return words that came split with their accents composed, if a raw text's would be."""
        return list(map(composed, words)) if "accents" in self.cleanings and not "".join(words).isascii() else words

    def join(self, words: Sequence[str], delimiter: str = " ") -> SplitText:
        """Take words that are already split as the units of a text that has `delimiter` between them.

        They are one passage, unless they are so many that they must be a document, whose sentences are then found.
        """
        ranges = _joined_ranges(words, delimiter)
        passages = [slice(0, len(words))] if words else []
        if len(words) > DOCUMENT_WORDS and self.unit not in FORMAT_1_UNITS.values():
            passages = _passages(_joined_ranges(words, " "), break_offsets(" ".join(words), self.breaks))
        return SplitText(delimiter.join(words), ranges, list(words), {}, passages)

    def find_units(self, text: str, token_ranges: TokenRanges | None = None) -> list[Range]:
        """Return the start and end of each unit of a cleaned text. `token_ranges` finds a transformer's tokens."""
        if self.pattern is not None:
            return units.find_matches(text, self.pattern)
        if self.unit not in ("tokens", "token-words"):
            return self._by_rule(text, self.unit)
        if token_ranges is None:
            raise NeuroCRFError(NO_TOKENS)
        words = self._by_rule(text, "words") if self.unit == "token-words" else None
        return units.find_tokens(text, token_ranges(text), words)

    def _with_capitals(self, text: str) -> str:
        return with_likely_capitals(text) if text.islower() and "capitals" in self.cleanings else text

    def _by_rule(self, text: str, rule: str) -> list[Range]:
        ranges = units.find_units(text, rule)
        if self.cuts:
            ranges = units.cut_at(ranges, units.cut_positions(text, self.cuts))
        return self._lexicon.split(text, ranges) if self.lexicon else ranges

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.lexicon)


def _passages(ranges: list[Range], breaks: Iterable[int]) -> list[slice]:
    """Group the units at the breaks. A break that falls inside a unit is passed over."""
    edges = {0, len(ranges)}
    for offset in breaks:
        index = bisect_left(ranges, (offset,))
        if index and ranges[index - 1][1] <= offset:
            edges.add(index)
    if len(edges) == 2:  # as for most lines
        return [slice(0, len(ranges))]
    return [slice(first, stop) for first, stop in pairwise(sorted(edges))]


def _joined_ranges(words: Sequence[str], delimiter: str) -> list[Range]:
    starts = accumulate((len(word) + len(delimiter) for word in words), initial=0)
    return [(start, start + len(word)) for word, start in zip(words, starts, strict=False)]


def _place_columns(text: str, ranges: list[Range]) -> dict[str, list[str]]:
    """Return each unit's place among those that have no space between them, its word up to it, and the rest."""
    joined = [False, *(not any(map(str.isspace, text[a[1] : b[0]])) for a, b in pairwise(ranges)), False]
    names = {(False, False): "alone", (False, True): "first", (True, True): "middle", (True, False): "last"}
    words = units.find_units(text, "words")
    starts, ends = [], []
    for start, end in ranges:
        index = bisect_right(words, start, key=itemgetter(0))
        word_start, word_end = words[index - 1] if index else (start, end)
        starts.append((max(word_start, end - _PART_LENGTH), end))
        ends.append((end, min(word_end, end + _PART_LENGTH)))
    return {
        PLACE: [names[joined[index], joined[index + 1]] for index in range(len(ranges))],
        WORD_START: [part.lower() + "-" for part in units.visible_forms(text, starts)],
        WORD_END: ["-" + part.lower() for part in units.visible_forms(text, ends)],
    }


def _names(given: Any, known: tuple[str, ...], what: str) -> tuple[str, ...]:
    """Return the known names that are given, as a list or with commas between them. "none" stands for none."""
    listed = given.replace(",", " ").lower().split() if isinstance(given, str) else given
    if listed == ["none"]:
        return ()
    if not isinstance(listed, list | tuple | set) or not all(name in known for name in listed):
        raise NeuroCRFError(f"{what} takes any of {', '.join(known)}, or none; got {given!r:.60}")
    return tuple(name for name in known if name in listed)
