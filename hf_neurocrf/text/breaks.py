"""Where a text breaks into paragraphs, lines and sentences. No span crosses a break that is in force."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import regex

from hf_neurocrf.text.sentences import sentence_starts
from hf_neurocrf.text.units import IDEOGRAPHS, UNSPACED

# "lines" are the line breaks that the writer meant, and "wraps" those that only keep a paragraph narrow.
# A tab between cells counts as a line break.
BREAKS = ("paragraphs", "lines", "wraps", "sentences")

_LINE = regex.compile(r"(?P<text>[^\n\r\v\f\x85\u2028\u2029]*)(?P<end>\r\n|.|$)", regex.DOTALL)
_PARAGRAPH_ENDS = ("\f", "\u2029")
_LIST_ITEM = regex.compile(
    r"(?:[-*+\u2022\u25e6\u2023\u25aa\u00b7]|\(?\d{1,2}[.)]|\(?[a-z]\)|#{1,6})\s|[\u2022\u30fb|]"
)
_HEADING = regex.compile(r"#{1,6}\s|\|")  # a heading, or a table's row, in Markdown
_ROUGH_WORD = regex.compile(rf"[{IDEOGRAPHS}{UNSPACED}]{{1,8}}|\w+")
_TAB_BETWEEN_CELLS = regex.compile(r"\t(?<=[^\s:] {0,8}\t)[\t ]*+(?=\S)")  # after a colon, a value needs its label
_FINAL_URL = regex.compile(r"(?<!\S)\w++://\S*+$")

_WIDTHS = range(20, 133)  # at which text is wrapped
_LONGEST_WORD = 20  # in a script without spaces, the next word would otherwise be the whole line
_SLACK = 0.9  # a wrapped line, with the next word, comes at least this near to the width


class _Line(NamedTuple):
    start: int
    text: str  # without the spaces at its end


def find_breaks(text: str, kinds: Collection[str] = BREAKS) -> dict[str, list[int]]:
    """Return, for each of the `kinds` of break, the offsets at which the text after such a break starts.

    The end of a paragraph is also that of a line, and a sentence is looked for within a line and its wraps.
    """
    found: dict[str, list[int]] = {kind: [] for kind in BREAKS}
    paragraphs = list(_paragraphs(text))
    width = _wrapping_width(paragraphs) if any(len(lines) > 1 for lines in paragraphs) else 0
    for lines in paragraphs:
        found["paragraphs"].append(lines[0].start)
        found["lines"].append(lines[0].start)
        own_width = _width(lines) if len(lines) > 1 else 0
        for line, following in pairwise(lines):
            is_wrapped = _is_wrapped(line.text, following.text, following is lines[-1], own_width, width)
            kind = "wraps" if is_wrapped else "lines"
            found[kind].append(following.start)
    if "\t" in text:
        found["lines"] = sorted([*found["lines"], *chain.from_iterable(map(_cell_starts, chain(*paragraphs)))])
    if "sentences" in kinds:
        for start, end in pairwise([*found["lines"], len(text)]):
            found["sentences"] += (start + offset for offset in sentence_starts(text[start:end]))
    return {kind: found[kind] for kind in kinds}


def break_offsets(text: str, kinds: Collection[str]) -> Iterable[int]:
    """Return the offsets of all the breaks of these kinds, in any order. The text's own start may be left out."""
    if not text.isprintable():
        return chain.from_iterable(find_breaks(text, kinds).values())
    return sentence_starts(text) if "sentences" in kinds else ()  # it is one line, as many texts are


def _paragraphs(text: str) -> Iterator[list[_Line]]:
    lines: list[_Line] = []
    for match in _LINE.finditer(text):  # the last match is always empty, and so ends the last paragraph
        if content := match["text"].rstrip():
            lines.append(_Line(match.start(), content))
        if lines and (not content or match["end"] in _PARAGRAPH_ENDS):
            yield lines
            lines = []


def _cell_starts(line: _Line) -> list[int]:
    """Return where a line's later cells start. Text from a PDF may have a tab for every space, and so no cells."""
    if " " not in line.text and _is_prose(line.text):
        return []
    return [line.start + tab.end() for tab in _TAB_BETWEEN_CELLS.finditer(line.text)]


def _width(lines: Iterable[_Line]) -> int:
    """Return the length of the longest line, not counting a URL at its end, which wrapping cannot shorten."""
    return max((len(_FINAL_URL.sub("", line.text)) for line in lines), default=0)


def _wrapping_width(paragraphs: list[list[_Line]]) -> int:
    """Return the width at which the whole text was wrapped, or 0 unless two lines of prose bear that out."""
    width = _width(chain.from_iterable(paragraphs))
    pairs = chain.from_iterable(map(pairwise, paragraphs))
    full = sum(_is_full(line.text, following.text, width) and _is_prose(line.text) for line, following in pairs)
    return width if full >= 2 else 0


def _is_wrapped(line: str, following: str, ends_paragraph: bool, paragraph_width: int, wrapping_width: int) -> bool:
    """Tell whether a line ended only because the next word did not fit."""
    following = following.lstrip()
    if _HEADING.match(line.lstrip()) or _LIST_ITEM.match(following) or ("\t" in line and _cell_starts(_Line(0, line))):
        return False
    if _is_full(line, following, wrapping_width):
        return True
    if not _is_prose(line) or not _is_full(line, following, _WIDTHS.start):
        return False
    # A short line that ends neither a sentence nor its paragraph is one of a block, such as a signature.
    in_block = not ends_paragraph and 2 * len(following) < len(line) and following[-1].isalnum()
    return following[0].islower() or (_is_full(line, following, paragraph_width) and not in_block)


def _is_full(line: str, following: str, width: int) -> bool:
    next_word = following.split(maxsplit=1)[0][:_LONGEST_WORD]
    return width in _WIDTHS and len(line) + 1 + len(next_word) > _SLACK * width


def _is_prose(line: str) -> bool:
    """Tell running text from a title, a name or a row of figures, in which few words start with a small letter."""
    words = _ROUGH_WORD.findall(line)
    small = sum(word[0].isalpha() and not word[0].isupper() for word in words)
    return small >= 2 and 3 * small >= len(words)
