"""The rules that find a text's units, each of which becomes one step of a chain. None of them looks at a label.

A saved model names its unit, so a rule's results must not change. A better rule gets a new name.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

import regex

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_PATTERN_SECONDS, MAX_WORDS

Range = tuple[int, int]  # the start and end of some text, in code points

# Scripts that are written without spaces. In the first two, each character is taken as a word.
IDEOGRAPHS = r"\p{Han}\p{Hiragana}"
UNSPACED = r"\p{Katakana}\u30fc\uff70\uff9e\uff9f\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # with katakana's length marks
_SPACED = [rf"\p{{{name}}}" for name in ("Latin", "Cyrillic", "Greek", "Arabic", "Hebrew", "Devanagari", "Hangul")]
_JOINERS = r"\u00ad\u2060\ufeff"  # invisible characters that do not end a word
_INVISIBLE = rf"{_JOINERS}\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069"  # between words, these count as spaces
_APOSTROPHE = r"['\u2019]"
_MARK = r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]"
_GRAPHEME = rf"(?:\p{{GCB=RI}}{{1,2}}{_MARK}*|\X)"  # `\X` alone would count back through a run of flags at each one
_CHARACTER = rf"(?![\s{_INVISIBLE}]){_GRAPHEME}"
CLITIC = rf"(?i:n{_APOSTROPHE}t|{_APOSTROPHE}(?:s|m|d|ll|re|ve))\b"
ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|Sr|Jr|St|Mt|Gen|Gov|Sen|Rep|Lt|Col|Sgt|Capt|Inc|Corp|Co|Ltd|Bros|vs"
    "|Jan|Feb|Aug|Sep|Sept|Oct|Nov|Dec"
)


def _compile(*alternatives: str) -> regex.Pattern:
    return regex.compile("|".join(alternatives), regex.VERSION1)


def _rule(*alternatives: str) -> regex.Pattern:
    """Compile the kinds of unit. None starts with a space, and trying them all at each would double the time."""
    return _compile(rf"(?! )(?:{'|'.join(alternatives)})")


def _run_of(letters: str) -> str:
    """Write a pattern for a run of these letters, with their marks and any invisible joiners between them."""
    return rf"(?:[{letters}]{_MARK}*+(?:[{_JOINERS}]++(?=[{letters}]))?)+"


def _treebank_words(*first: str, letter: str, joiner: str, in_address: str, space: str, other: str) -> regex.Pattern:
    """Make a pattern that splits words as English treebanks do.

    Args:
        *first: patterns for further kinds of word.
        letter: what words are made of.
        joiner: what keeps two runs of letters in one word.
        in_address: the letters of a URL or an email address.
        space: what follows an initial.
        other: the pattern for all that is left.
    """
    letters = rf"(?:(?!{CLITIC}){letter})+"
    return _rule(
        r"(?:[A-Za-z]++|[,.])(?= |$)",  # most words; the rules below would agree, more slowly
        *first,
        rf"(?:https?://|www\.)[[\W{in_address}]--[\s<>\"]]*[{in_address}/]",
        rf"[{in_address}.+\-]{{1,64}}@[{in_address}\-]+(?:\.[{in_address}\-]+)+",
        r"(?:[A-Za-z]\.){2,}",  # U.S. and e.g.
        rf"(?:{ABBREVIATIONS})\.",
        rf"\p{{Lu}}\.(?={space}\p{{Lu}})",  # an initial
        CLITIC,
        # Joined inside a word: well-known, AT&T, O'Brien, example.org, 1,000.50, 10:30, 1/2
        rf"[@#]?{letters}(?:(?:(?!{CLITIC}){joiner}|\.(?![\p{{Lu}}])|(?<=\d)[,:/](?=\d)){letters})*",
        r"\.{2,}|-{2,}|``|''",  # an ellipsis, a dash, or a treebank's quotation mark
        other,
    )


_RULES = {
    "words": _treebank_words(
        r"(?m:^)\d{1,3}\.(?= )",  # the number of a list's item
        r"[A-Z]{1,2}\$",  # US$
        letter=rf"[\w--[_{IDEOGRAPHS}{UNSPACED}]]",
        joiner=rf"(?:[-&'\u2019]|[_{_JOINERS}]++)",
        in_address=rf"[\w--[{IDEOGRAPHS}{UNSPACED}\p{{Hangul}}]]",
        space=r"\s{1,8}",
        other=_run_of(rf"[{UNSPACED}]&&\w") + f"|{_CHARACTER}",
    ),
    "pieces": _rule(
        rf"(?=[{IDEOGRAPHS}]){_GRAPHEME}",
        *(_run_of(rf"[{script}]&&\p{{L}}") for script in [UNSPACED, *_SPACED]),
        _run_of(rf"\p{{L}}--[{IDEOGRAPHS}{UNSPACED}{''.join(_SPACED)}]"),
        _run_of(r"\d"),
        _CHARACTER,
    ),
    "characters": _compile(_CHARACTER),
    # The two units of models in format 1.
    "words-1": _treebank_words(
        letter=rf"[\w--[{IDEOGRAPHS}]]",
        joiner=r"[-&'\u2019]",
        in_address=r"\w",
        space=" ",
        other=rf"(?!\s){_GRAPHEME}",
    ),
    "code-points": _compile(r"\S"),
}
RULES = tuple(_RULES)

# Two names that a hyphen joins, with no third beside them as in "Jean-Michel Monin".
_NAME, _LAST_NAME = r"(?<!\p{Lu}\p{Ll}{3,30}\s)\b\p{Lu}\p{Ll}{1,30}", r"\p{Lu}\p{Ll}{1,30}\b(?!\s\p{Lu})"
# The places inside a word where some corpora cut it. Each pattern matches no text, only a position.
CUTS = {
    "hyphens": _compile(r"(?<=\w)(?=-\w)", r"(?<=\w-)(?=\w)"),  # well - known
    "name-hyphens": _compile(rf"(?<={_NAME})(?=-{_LAST_NAME})", rf"(?<={_NAME}-)(?={_LAST_NAME})"),  # London - Paris
    "elisions": _compile(rf"(?<=\p{{L}}{_APOSTROPHE})(?=\p{{L}})"),  # l' Espagne
    "suffixes": _compile(rf"(?<=\w)(?={_APOSTROPHE}\p{{Ll}})"),  # İstanbul 'da
    "signs": _compile(r"(?<=(?<!\w)[#@])(?=\w)"),  # @ ada
}
# One of these stands beside each such place. Looking for it first is many times faster than the pattern.
_CUT_SIGNS = {"hyphens": "-", "name-hyphens": "-", "elisions": "'\u2019", "suffixes": "'\u2019", "signs": "#@"}
_HIDES_PARTS = _compile(rf"[{IDEOGRAPHS}{UNSPACED}\p{{Hangul}}]")
_VISIBLE_RUN = _compile(rf"[^\s{_INVISIBLE}]+(?:[{_JOINERS}]++[^\s{_INVISIBLE}]+)*")
_INVISIBLES = _compile(f"[{_INVISIBLE}]")


def find_units(text: str, rule: str) -> list[Range]:
    """Return the range of each unit that one of `RULES` finds in the text."""
    # Releasing the GIL for each match would take half as long again.
    return _within_limit(map(regex.Match.span, _RULES[rule].finditer(text, concurrent=False)))


def find_matches(text: str, pattern: str) -> list[Range]:
    """Return the range of each match of a user's pattern, without spaces at its ends, and of the words in between."""
    return _within_limit(_matches_and_the_rest(text, pattern))


def check_pattern(pattern: object, name: str) -> str:
    """Return a user's regular expression, or raise if it is none. `name` is what the message calls it."""
    if not isinstance(pattern, str):
        raise NeuroCRFError(f"give {name} as a string, which can be saved; got {pattern!r:.60}")
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise NeuroCRFError(f"{name} is not a regular expression: {error}") from None
    return pattern


def pattern_matches(text: str, pattern: str) -> list[Range]:
    """Return the range of each match of a user's pattern, in order, or raise if finding them takes too long."""
    try:
        return sorted(match.span() for match in regex.finditer(pattern, text, timeout=MAX_PATTERN_SECONDS))
    except TimeoutError:
        raise NeuroCRFError(
            f"the pattern {pattern!r:.60} takes more than {MAX_PATTERN_SECONDS} seconds on one text: simplify it"
        ) from None


def find_tokens(text: str, tokens: Iterable[Range], words: Iterable[Range] | None = None) -> list[Range]:
    """Cut the text at spaces, and between a transformer's tokens, but never inside a character.

    Given `words`, it cuts between two tokens only where words part too, or in a script whose words hide their parts.
    """
    edges = {start for start, _ in tokens}  # not their ends: a lone word-start mark is given the first letter's
    if not text.isascii():
        edges &= {character.start() for character in _RULES["characters"].finditer(text)}
    if words is not None:
        parting = {edge for word in words for edge in word}
        edges = {edge for edge in edges if edge in parting or _HIDES_PARTS.match(text, edge)}
    return cut_at(_within_limit(run.span() for run in _VISIBLE_RUN.finditer(text)), sorted(edges))


def cut_at(ranges: Iterable[Range], positions: Sequence[int]) -> list[Range]:
    """Cut each range at those of the sorted positions that lie inside it."""
    if not positions:
        return list(ranges)
    return _within_limit(
        piece
        for start, end in ranges
        for piece in pairwise([start, *positions[bisect_right(positions, start) : bisect_left(positions, end)], end])
    )


def cut_positions(text: str, cuts: Iterable[str]) -> list[int]:
    """Return, in order, the positions in the text at which the named `CUTS` would cut a word."""
    possible = [name for name in cuts for sign in _CUT_SIGNS[name] if sign in text]
    return sorted({match.start() for name in possible for match in CUTS[name].finditer(text)}) if possible else []


def visible_forms(text: str, ranges: Iterable[Range]) -> list[str]:
    """Return the text of each range without its invisible characters, such as soft hyphens."""
    forms = [text[start:end] for start, end in ranges]
    return (
        [_INVISIBLES.sub("", form) or form for form in forms]
        if not text.isascii() and _INVISIBLES.search(text)
        else forms
    )


def _matches_and_the_rest(text: str, pattern: str) -> Iterator[Range]:
    done = 0
    for start, end in [*pattern_matches(text, pattern), (len(text), len(text))]:
        yield from (word.span() for word in regex.finditer(r"\S+", text, pos=done, endpos=start))
        if trimmed := regex.search(r"(?s)\S(?:.*\S)?", text, pos=max(start, done), endpos=end):
            yield trimmed.span()
        done = max(done, end)


def _within_limit(ranges: Iterable[Range]) -> list[Range]:
    listed = list(islice(ranges, MAX_WORDS + 1))
    if len(listed) > MAX_WORDS:
        raise NeuroCRFError(f"a text has more than {MAX_WORDS:,} words: split it into sentences or paragraphs")
    return listed
