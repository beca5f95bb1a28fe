"""Spans that are marked inside their text, by XML's elements or by brackets."""

import io
import re
from collections import Counter
from collections.abc import Iterable
from html import escape
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import regex

from hf_neurocrf.corpus.given_spans import parts_of_span
from hf_neurocrf.corpus.roles import WORD_NAMES, Request, is_among
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.limits import MAX_NESTING

# Elements that lay a text out, and are no spans unless an attribute gives them a type.
_LAYOUT = {
    "a",
    "b",
    "br",
    "div",
    "em",
    "font",
    "hi",
    "i",
    "lb",
    "p",
    "pc",
    "s",
    "span",
    "strong",
    "sub",
    "sup",
    "u",
    "w",
}
_TYPE = r"(?P<type>\w[\w.-]{0,60}(?: [\w.-]{1,60}){0,3})"
_TEXT = r"(?P<text>[^][]++)"
_ELEMENT = regex.compile(
    r"<(?!\L<layout>\b(?![^<>]*\s(?i:type|label|class)=))(\w[\w.:-]*+)(?:\s[^<>]*+)?>(?:[^<]|</?\L<layout>/?>)*+</\1>",
    layout=_LAYOUT,
)
# The ways to mark a span: an element, [text](type) or [text]{"entity": "type"}, [type : text],
# <START:type> text <END>, and <text:TYPE>.
_STYLES = (
    _ELEMENT,
    regex.compile(rf'\[{_TEXT}\](?:\({_TYPE}(?::(?!//)[^()]*+)?\)|\{{[^{{}}]*?"entity": *"{_TYPE}"[^{{}}]*+\}})'),
    regex.compile(rf"\[{_TYPE} : {_TEXT}\]"),
    regex.compile(rf"(?:<|&lt;)START:{_TYPE}(?:>|&gt;) (?P<text>(?:(?!&lt;)[^<])+) (?:<|&lt;)END(?:>|&gt;)"),
    regex.compile(r"(?:<|&lt;)(?!START:)(?P<text>(?:(?!&[lg]t;)[^<>])+):(?P<type>[A-Z][A-Z_]+)(?:>|&gt;)"),
)
# What may stand in a text that was marked up by hand, but not in XML. CDATA is matched so that it is left as it is.
_STRAY = regex.compile(
    r"(?s)<!\[CDATA\[.*?(?:\]\]>|\Z)(*SKIP)(*FAIL)|&(?!(?:amp|lt|gt|quot|apos|#\w+);)|<(?![\p{L}_/!?])"
)
_PROLOG = re.compile(r"<\?xml[^<>]*>|<!DOCTYPE[^<>]*>")
_INDENT = re.compile(r"\n[ \t]+")


def markup_style(texts: Iterable[str]) -> tuple[Any, int]:
    """Return the pattern of the markup that most of the texts have, and how many have it."""
    counts = Counter(style for text in texts if "<" in text or "[" in text for style in _STYLES if style.search(text))
    return counts.most_common(1)[0] if counts else (None, 0)


def without_markup(marked: str, style: Any, place: str, request: Request) -> dict[str, Any]:
    """Return the "text" and the "spans" of a string in the style that `markup_style` found."""
    if style is not _ELEMENT:
        marked = escape(marked, quote=False)
        for _ in range(MAX_NESTING):  # each pass takes the innermost brackets
            marked, count = style.subn(r'<span type="\g<type>">\g<text></span>', marked)
            if not count:
                break
    return _record(_parsed(marked, place), place, request)


def xml_records(document: str, request: Request) -> list[dict[str, Any]]:
    """Return a text with spans for each element of a document that holds one.

    Those have the name of an element with both text and elements in it, or else, as a record of fields has, with
    elements that hold only text.
    """
    place, chosen = str(request.path), request.roles[0].chosen
    if "<!ENTITY" in document:
        raise NeuroCRFError(f"{place}: entities that a file declares are not expanded: write out their text")
    root = _parsed(_PROLOG.sub(lambda match: "\n" * match[0].count("\n"), document), place)
    parents = [element for element in root.iter() if len(element)]
    mixed = [each for each in parents if "".join([each.text or "", *(child.tail or "" for child in each)]).strip()]
    texts = mixed or [each for each in parents if any((child.text or "").strip() for child in each)]
    names, waiting = {str(chosen).lower()} if chosen else {_name(each).lower() for each in texts}, [root]
    records: list[dict[str, Any]] = []
    while waiting:
        if _name(element := waiting.pop()).lower() in names:
            records.append(element.attrib | _record(element, place, request, is_indented=True))
        else:
            waiting += reversed(element)
            if (element.text or "").strip():
                request.problems.add("elements left out for standing outside the texts", f"{place}, {_name(element)}")
    # Fields of only one name are a list of texts.
    if len({span["label"] for record in records for span in record["spans"]}) < (1 if mixed or chosen else 2):
        raise NeuroCRFError(f"{place}: no span is marked by an element inside a text")
    return records


def _parsed(markup: str, place: str) -> Element:
    """Parse markup inside a root of our own, where no document type can be declared, and so no entity."""
    try:
        return ElementTree.fromstring(f"<_>{_STRAY.sub(lambda stray: escape(stray[0]), markup)}</_>")
    except ElementTree.ParseError as error:
        reason = str(error).partition(", column" if "\n" in markup else ": line")[0]
        raise NeuroCRFError(f"{place}: the markup is not well formed: {reason}") from error


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[-1]


def _record(root: Element, place: str, request: Request, is_indented: bool = False) -> dict[str, Any]:
    """Join an element's text, with a span for each element inside it."""
    text, ranges, chosen = io.StringIO(), [], request.roles[1].chosen

    def write(piece: str | None) -> None:
        piece = _INDENT.sub(" ", piece or "") if is_indented else piece or ""
        text.write(piece if text.tell() else piece.lstrip())

    def walk(element: Element, depth: int) -> None:
        if depth > MAX_NESTING:
            raise NeuroCRFError(f"{place}: elements are nested more than {MAX_NESTING} deep")
        write(element.text)
        for child in element:
            name, start = _name(child), text.tell()
            parts = parts_of_span(tuple(child.attrib), ("", "", str(chosen)) if chosen else None)
            if is_among(name, TEXT_NAMES[:2], WORD_NAMES) and "type" not in parts:
                raise NeuroCRFError(f"{place}: XML with the labels beside its <{name}> is a format that we do not read")
            walk(child, depth + 1)
            if "type" in parts or name not in _LAYOUT:
                ranges.append((start, text.tell(), child.attrib[parts["type"]] if "type" in parts else name))
            write("\n" * (name in ("br", "div", "lb", "p")) + (child.tail or ""))

    walk(root, 0)
    whole = text.getvalue().rstrip()
    spans = [{"start": a, "end": min(b, len(whole)), "label": kind, "text": whole[a:b]} for a, b, kind in ranges]
    return {"text": whole, "spans": [span for span in spans if str(span["text"]).strip()]}
