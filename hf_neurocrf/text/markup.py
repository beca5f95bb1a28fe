"""The edits that take HTML and XML tags, character references and Markdown's emphasis out of a text."""

from collections.abc import Iterator
from html import unescape

import regex

from hf_neurocrf.text.rewriting import Edit

_INLINE = frozenset(
    "a abbr b bdi bdo big cite code del dfn em font i ins kbd mark q s samp small span strike strong sub time tt u var "
    "wbr".split()
)
_SPACING = frozenset("sup img input button label".split())  # these part two words, as a footnote's number does
_BLOCKS = frozenset(
    "address article aside blockquote body caption center dd div dl dt figcaption figure footer form h1 h2 h3 h4 h5 h6 "
    "head header hr html li link main meta nav ol option p pre section table tbody td tfoot th thead title tr "
    "ul".split()
)
_HTML = _INLINE | _SPACING | _BLOCKS | {"br"}

_NAME = r"[A-Za-z][\w:.-]{0,40}+"
_ATTRIBUTE = r"""\s++[\w:.-]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?+"""
_TAG = regex.compile(rf"</?(?P<name>{_NAME})(?P<attributes>(?:{_ATTRIBUTE})*+)\s*+(?P<is_empty>/)?>")
_CLOSING_TAG = regex.compile(rf"</({_NAME})\s*+>")
# Each stops at the next of its kind, so that many that are never closed cost no more than one.
_UNSHOWN = regex.compile(
    r"<!--(?:(?!<!--|-->).)*+-->|<(script|style)\b(?:(?!</?\1\b).)*+</\1\s*+>|<[!?](?:doctype|xml)\b[^<>]*+>",
    regex.DOTALL | regex.IGNORECASE,
)
_REFERENCE = regex.compile(r"&(?:amp;)?(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[A-Za-z][A-Za-z\d]{1,30});")

_MARKS = r"\*{1,3}+|_{1,3}+|~~"
_EMPHASIS = regex.compile(
    rf"(?<![\w*~/\\])(?P<mark>{_MARKS})(?=\S)(?:(?!\n\n).){{1,300}}?(?<=[^\s*_~])[*_~]{{0,3}}?(?P<end>(?P=mark))"
    r"(?![\w*~/@])",
    regex.DOTALL,
)


def unshown_edits(text: str) -> Iterator[Edit]:
    """Replace each comment, script, style sheet and declaration by a space."""
    return ((found.start(), found.end(), " ") for found in _UNSHOWN.finditer(text))


def tag_edits(text: str) -> Iterator[Edit]:
    """Replace each tag by what a reader would see in its place: nothing, a space, or the end of a line or paragraph.

    A name that is not HTML's is a tag only if the text closes it, so `List<String>` stays.
    """
    closed = {name.lower() for name in _CLOSING_TAG.findall(text)}
    for tag in _TAG.finditer(text):
        name, (start, end) = tag["name"].lower(), tag.span()
        is_comparison = len(name) == 1 and tag["attributes"] and "=" not in tag["attributes"]  # as in "x<a and y>b"
        if is_comparison or not (name in _HTML or name in closed or tag["is_empty"]):
            continue
        before, after = text[start - 1 : start], text[end : end + 1]
        if name == "br":
            yield start, end, " " if after in ("\r", "\n") else "\n"
        elif name in _BLOCKS or (name not in _HTML and (before == ">" or after == "<")):  # one field after another
            yield start, end, "\n\n"
        else:
            follows_a_word = before.islower() or text.endswith(f"</{name}>", 0, start)
            yield start, end, "" if name in _INLINE and not (follows_a_word and after.isupper()) else " "


def reference_edits(text: str) -> Iterator[Edit]:
    """Replace each character reference, such as `&eacute;`, by its character, even if it was escaped twice."""
    for found in _REFERENCE.finditer(text):
        if len(character := unescape(unescape(found[0]))) == 1:
            yield found.start(), found.end(), " " if character == "\xa0" else character


def emphasis_edits(text: str) -> Iterator[Edit]:
    """Delete the pairs of asterisks, underscores or tildes that stand around words. Pairs inside them stay."""
    for found in _EMPHASIS.finditer(text):
        yield found.start(), found.end("mark"), ""
        yield found.start("end"), found.end(), ""
