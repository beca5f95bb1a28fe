"""Rewriting a text as a reader would see it. What a reader would not see, a model does not get."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple
from unicodedata import is_normalized, normalize

import regex

from hf_neurocrf.text import markup
from hf_neurocrf.text.rewriting import Edit, Rewritten

_ADDRESS = r"(?:\b[a-z]{2,8}://|www\.)[^\s\\\"]++"
_PATH_START = r"(?<!\w)[A-Za-z]:|(?<![\w\\])\\(?=\\\w+\\)|%\w+%|(?<![\w.])\.{1,2}"
_PATH = rf"(?:{_PATH_START})(?!\\\\|\\[nrt]\P{{Ll}})(?:\\[^\\\n\"]{{1,60}}+(?=\\))*+\\[^\s\"]*+"
_HEX = r"[\da-fA-F]"
_CODE_POINT = rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|\\u(?![dD][89a-fA-F]){_HEX}{{4}}"
# Before a small letter, `\t` may be part of `users\thomas`, or with a brace after it, of a command of TeX's.
_ESCAPE = regex.compile(
    rf"(?:{_PATH}|\\\\)(*SKIP)(*FAIL)|{_CODE_POINT}|\\\"|\\[nrt](?!\p{{Ll}})|(?<=[,.!?:;])\\n(?!\p{{Ll}}*+\{{)"
    r"|(?P<doubtful>(?<=\S)\\[nrt](?!\p{Ll}*+\{))"
)
_AMPERSAND = regex.compile(
    rf"{_ADDRESS}(*SKIP)(*FAIL)|(?<=\S)&(?=(?P<key>\w{{1,40}}=))|(?<=\p{{Ll}}{{2}})&(?=\p{{L}}{{2}})"
)

_MAY_BE_EMOJI = re.compile("[\xa9\xae\u2120-\u2bff\U0001f000-\U0001faff]")  # which is many times quicker to look for
_PICTURE = r"[[\p{Extended_Pictographic}\p{GCB=RI}\u2120\u2600-\u2767\u2794-\u27bf]--[\u203c\u2049\u3030\u303d]]"
_EMOJI = regex.compile(rf"(?:{_PICTURE}[\p{{GCB=Extend}}\p{{GCB=ZWJ}}]*+)++", regex.VERSION1)
_CAPITALISED_BEFORE = regex.compile(r"(?r)\p{Lu}[\p{L}\p{M}]{0,30} ?")

_LIGATURE = re.compile("[\ufb00-\ufb06]")
_CLUSTER = regex.compile(r"(?=\P{ASCII}|.\p{M})\X")

_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]")
_SOFT_HYPHEN = "\xad"
_LINE_END_HYPHEN = regex.compile(r"[-\xad\u2010](?<=\w.)[ \t]{0,8}(?:\r\n|[\n\r])[ \t]{0,40}(?=\p{L})")
_WORD_BEFORE, _WORD_AFTER = regex.compile(r"(?r)\w{1,40}"), regex.compile(r"\w{1,40}")
_HYPHENATED = regex.compile(r"(?<!\w)(?=(\w++-\w++))")
_AFTER_A_HANGING_HYPHEN = ("und", "oder", "bzw")  # Ein- und Ausgang


def _escape_edits(text: str) -> Iterator[Edit]:
    r"""Read `\n`, `\t`, `\"` and `\u00e9` as the characters that they stand for, outside Windows' paths."""
    escapes = list(_ESCAPE.finditer(text))
    if '":' in text or not all(found["doubtful"] for found in escapes):  # it is JSON, or has some that are sure
        yield from ((found.start(), found.end(), json.loads(f'"{found[0]}"')) for found in escapes)


def _ampersand_edits(text: str) -> Iterator[Edit]:
    """End a paragraph between the fields of `name=Ada&city=Oslo`, and part `Ada&Bo`. `AT&T` and URLs stay whole."""
    for found in _AMPERSAND.finditer(text):
        start, end = found.span()
        yield from [(start, end, "\n\n")] if found["key"] else [(start, start, " "), (end, end, " ")]


def _emoji_edits(text: str) -> Iterator[Edit]:
    """Take out the emoji and signs, such as ™, that touch a word. One that may part two names stays, set apart."""
    for found in _EMOJI.finditer(text) if _MAY_BE_EMOJI.search(text) else ():
        start, end = found.span()
        before, after = text[start - 1 : start].strip(), text[end : end + 1].strip()
        if not (before or after):
            continue
        parts_names = text[end : end + 2].lstrip()[:1].isupper() and _CAPITALISED_BEFORE.match(text, 0, start)
        if parts_names or (before.isalnum() and after.isalnum()):
            yield from [(start, start, " "), (end, end, " ")]
        else:
            yield start, end, " " if before and after.isalnum() else ""


def composed(text: str) -> str:
    """Return the text with its accents composed, and with a typesetter's ligatures, such as ﬁ, as letters."""
    return text if text.isascii() else _LIGATURE.sub(lambda found: normalize("NFKC", found[0]), normalize("NFC", text))


def _accent_edits(text: str) -> Iterator[Edit]:
    if not is_normalized("NFC", text) or _LIGATURE.search(text):
        for found in _CLUSTER.finditer(text):
            if (new := composed(found[0])) != found[0]:
                yield found.start(), found.end(), new


def hyphenation_edits(text: str) -> Iterator[Edit]:
    """Join a word that a line's end has cut. Its hyphen stays in `Jean-Paul`, or if the text has it elsewhere too."""
    cuts = list(_LINE_END_HYPHEN.finditer(text))
    compounds = set(_HYPHENATED.findall(text.lower())) if cuts else set()
    for cut in cuts:
        start, end = cut.span()
        before, second = _WORD_BEFORE.match(text, 0, start), _WORD_AFTER.match(text, end)[0]
        if not before or second in _AFTER_A_HANGING_HYPHEN:
            continue
        first = before[0]
        in_capitals = (first + second).isupper() and min(len(first), len(second)) > 2  # unlike US-UK
        is_one_word = first.isalpha() and len(first) > 1 and (second[0].islower() or in_capitals)
        drops_hyphen = text[start] == _SOFT_HYPHEN or (is_one_word and f"{first}-{second}".lower() not in compounds)
        yield start + (not drops_hyphen), end, ""


class _Step(NamedTuple):
    cleaning: str
    signs: str | None  # it changes only a text that has one of these, or with None one that is not ASCII
    edits: Callable[[str], Iterator[Edit]]


_STEPS = [
    _Step("escapes", "\\", _escape_edits),
    _Step("markup", "<", markup.unshown_edits),
    _Step("markup", "<", markup.line_end_edits),
    _Step("markup", "<", markup.tag_edits),
    _Step("markup", "&", markup.reference_edits),
    _Step("markup", "*_~", markup.emphasis_edits),
    _Step("markup", "*_~", markup.emphasis_edits),  # again, for one kind inside another
    _Step("escapes", "&", _ampersand_edits),
    _Step("emoji", None, _emoji_edits),
    _Step("accents", None, _accent_edits),
]
CLEANINGS = ("accents", "hyphenation", "escapes", "markup", "emoji", "capitals")
HIDING = ("escapes", "markup", "emoji")  # the cleanings that take units away


def clean(text: str, cleanings: Collection[str]) -> list[Rewritten]:
    """Return the rewritings that change the text, each of the one before. Hyphenation and capitals come later."""
    # Looking for each of `_STEPS`' signs by itself is the quickest way to pass over a clean text.
    if text.isascii() and not ("<" in text or "&" in text or "\\" in text or "*" in text or "_" in text or "~" in text):
        return []
    rewritings = []
    for cleaning, signs, find_edits in _STEPS:
        may_change = not text.isascii() if signs is None else any(map(text.__contains__, signs))
        if may_change and cleaning in cleanings and (edits := list(find_edits(text))):
            rewritings.append(Rewritten(text, edits))
            text = rewritings[-1].text
    return rewritings


def as_read(text: str) -> list[Rewritten]:
    """Return the rewritings that leave a text as a reader would see it, with nothing invisible inside its words."""
    rewritings = clean(text, CLEANINGS)
    for find_edits in (hyphenation_edits, _invisible_edits) if not text.isprintable() or rewritings else ():
        seen = rewritings[-1].text if rewritings else text
        rewritings += [Rewritten(seen, edits)] if (edits := list(find_edits(seen))) else []
    return rewritings


def _invisible_edits(text: str) -> Iterator[Edit]:
    return ((*found.span(), "") for found in _INVISIBLE.finditer(text))
