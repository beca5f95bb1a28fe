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
_CONTROLS = frozenset("a button label".split())  # two that touch are items of a menu

# Markdown's code shows its marks. Each pattern here stops at the next opening, so many unclosed ones cost no more.
_NOT_IN_CODE = r"(?:```(?:[^`]|`(?!``))*+```|`[^`\n]{1,300}+`)(*SKIP)(*FAIL)|"
_NAME = r"[A-Za-z][\w:.-]{0,40}+"
_ATTRIBUTE = r"""\s++[\w:.@#-]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?+"""
_TAG = regex.compile(rf"{_NOT_IN_CODE}</?(?P<name>{_NAME})(?P<attributes>(?:{_ATTRIBUTE})*+)\s*+(?P<is_empty>/)?>")
_CLOSING_TAG = regex.compile(rf"</({_NAME})\s*+>")
_UNSHOWN = regex.compile(
    rf"{_NOT_IN_CODE}<!--(?:(?!<!--|-->).)*+-->|<[!?](?:doctype|xml)\b[^<>]*+>|<!\[CDATA\[|\]\]>"
    r"|<(?P<name>script|style)\b[^<>]*+>(?P<code>(?:(?!</?(?P=name)\b).)*+)</(?P=name)\s*+>",
    regex.DOTALL | regex.IGNORECASE,
)
_SIGN_OF_CODE = regex.compile(r"[{=]|\w\(|^\s*+$")
# An element of running text that holds no other such element.
_RUNNING = r"p|div|li|td|th|dd|h[1-6]|blockquote"
_RUNNING_TEXT = regex.compile(
    rf"{_NOT_IN_CODE}<({_RUNNING})\b(?:(?!</?(?:{_RUNNING}|pre)\b).)*+</\1\s*+>", regex.DOTALL | regex.IGNORECASE
)
_LONE_LINE_END = regex.compile(r"(?<=[^\s\xad-][ \t]{0,8})\r?\n[ \t]*+(?=\S)")
_REFERENCE = regex.compile(r"&(?:amp;)?(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[A-Za-z][A-Za-z\d]{1,30});")

_MARKS = r"\*{1,3}+|_{1,3}+|~~"
_EMPHASIS = regex.compile(
    rf"{_NOT_IN_CODE}(?<![\w*~/\\])(?P<mark>{_MARKS})(?=\S)(?:(?!\n\n).){{1,300}}?(?<=[^\s*_~])[*_~]{{0,3}}?"
    r"(?P<end>(?P=mark))(?![\w*~/@])",
    regex.DOTALL,
)


def unshown_edits(text: str) -> Iterator[Edit]:
    """Replace each comment, script, style sheet and declaration by a space. Prose that names two such tags stays."""
    for found in _UNSHOWN.finditer(text):
        if found["code"] is None or _SIGN_OF_CODE.search(found["code"]):
            yield found.start(), found.end(), " "


def line_end_edits(text: str) -> Iterator[Edit]:
    """Replace each line's end inside an element such as `<p>` by a space, as a browser does, unless it cuts a word."""
    for element in _RUNNING_TEXT.finditer(text):
        yield from ((end.start(), end.end(), " ") for end in _LONE_LINE_END.finditer(text, *element.span()))


def tag_edits(text: str) -> Iterator[Edit]:
    """Replace each tag by what a reader would see in its place: nothing, a space, or the end of a line or paragraph.

    A name that is not HTML's is a tag only if the text closes it, so `List<String>` and a chat's `<Mark>` stay.
    """
    closed = {name.lower() for name in _CLOSING_TAG.findall(text)}
    for tag in _TAG.finditer(text):
        name, (start, end) = tag["name"].lower(), tag.span()
        is_html = name in _HTML and (len(name) == 1 or not tag["name"].istitle() or name[1].isdigit())
        is_comparison = len(name) == 1 and tag["attributes"] and "=" not in tag["attributes"]  # as in "x<a and y>b"
        if is_comparison or not (is_html or name in closed or tag["is_empty"]):
            continue
        before, after = text[start - 1 : start], text[end : end + 1]
        follows_its_like = text.endswith(f"</{tag['name']}>", 0, start)
        is_field = name not in _HTML and (before == ">" or after == "<")
        if name == "br":
            yield start, end, " " if after in ("\r", "\n") else "\n"
        elif name in _BLOCKS or is_field or (name in _CONTROLS and follows_its_like):
            yield start, end, "\n\n"
        else:
            parts_two_words = (before.islower() or follows_its_like) and after.isupper()
            yield start, end, "" if name in _INLINE and not parts_two_words else " "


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
