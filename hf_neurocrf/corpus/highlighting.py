"""Texts with their entities highlighted, as HTML for a notebook or a page. Users' text is always escaped."""

import html
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from pathlib import Path
from typing import Any, NamedTuple

from hf_neurocrf.corpus.annotated_texts import joined_text
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import unzipped_name
from hf_neurocrf.messages import printable
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.spans import type_name

PAGE_END = "</body>\n</html>\n"

_HUES = {"PER": 265, "ORG": 195, "LOC": 30, "MISC": 110}  # so that the commonest types are far apart
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
# A notebook strips style sheets from some outputs, and typesets text between dollar signs unless it has these classes.
_TEXT = '<div class="tex2jax_ignore mathjax_ignore" dir="auto" style="white-space:pre-wrap;line-height:2">{}</div>'
_MARK = '<mark title="{}" style="background:hsl({},85%,84%);color:#111;padding:.15em .3em;border-radius:.3em">'
_LABEL = '<bdi style="font-size:.7em;font-weight:bold;margin-inline-start:.5em;user-select:none">{}</bdi>'
_PAGE_START = """<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title>
<style>
body {{ font-family: system-ui, sans-serif; max-width: 55em; margin: 1em auto; padding: 0 1em }}
section {{ border-bottom: 1px solid #ddd; padding: .7em 0; overflow-wrap: anywhere }}
h2, h3 {{ font-size: .8em; color: #666; margin: .3em 0 0 }}
h3 {{ font-weight: normal }}
</style>
</head>
<body>
"""


class Entity(NamedTuple):
    """An entity to show."""

    start: int
    end: int
    kind: str
    score: str  # as it follows the type, or empty


@dataclass(frozen=True)
class Highlighted:
    """A text with its entities marked, which a notebook shows in colour.

    Attributes:
        html: the same as a fragment of HTML, which needs no style sheet or script.
    """

    html: str

    def _repr_html_(self) -> str:
        return self.html


def highlight(text: str | Sentence, entities: Iterable[Mapping[str, Any]] | None = None) -> Highlighted:
    """Show a text with each entity in its type's colour, as boxes inside boxes. In a notebook, end a cell with it.

    Args:
        text: a text, or a `Sentence` of a corpus.
        entities: what the pipeline or a bundle found in the text, each with `start`, `end`, and `entity_group` or
            `entity`. Any `score` shows under the pointer. By default they are the sentence's own labels.

    Returns:
        An object that a notebook displays, and whose `html` can go in a page of your own.

    Raises:
        NeuroCRFError: if the entities are not those of one text, or one lies outside it.

    Examples:
        >>> from hf_neurocrf import highlight
        >>> "<mark" in highlight("Ada left.", [{"entity_group": "PER", "start": 0, "end": 3}]).html
        True
    """
    if isinstance(text, Sentence):
        text, own = _text_and_labels(text)
        entities = own if entities is None else entities
    if not isinstance(text, str) or entities is None:
        raise NeuroCRFError("give one text and its entities, or one Sentence")
    parts = []
    for plain, entity, opens in nested_marks(text, entities):
        parts.append(_escaped(plain))
        if entity and opens:
            title = f"{text[entity.start : entity.end]}: {entity.kind}{entity.score}"
            hue = _HUES.get(entity.kind, zlib.crc32(ascii(entity.kind).encode()) % 360)
            parts.append(_MARK.format(_escaped(title), hue))
        elif entity:
            parts.append(f"{_LABEL.format(_escaped(entity.kind))}</mark>")
    return Highlighted(_TEXT.format("".join(parts)))


def nested_marks(text: str, entities: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, Entity | None, bool]]:
    """Yield each stretch of a text, the entity whose mark follows it, and whether that opens. The last has none.

    Marks close in the reverse order of opening. So an entity that crosses the end of another is marked in two parts.
    """
    waiting = sorted((each.start, -each.end, each) for each in (_checked(entity, text) for entity in entities))
    opened: list[tuple[int, Entity]] = []  # each with the place where its mark ends
    done = 0
    while waiting or opened:
        if opened and (not waiting or opened[-1][0] <= waiting[0][0]):
            (place, entity), opens = opened.pop(), False
        else:
            (place, _, entity), opens = heappop(waiting), True
            end = min(entity.end, opened[-1][0]) if opened else entity.end
            opened.append((end, entity))
            if end < entity.end:
                heappush(waiting, (end, -entity.end, entity))
        yield text[done:place], entity, opens
        done = place
    yield text[done:], None, False


def is_page(path: Path) -> bool:
    """Tell whether a file's name says that it is HTML."""
    return unzipped_name(path).endswith((".html", ".htm"))


def page_start(title: str) -> str:
    """Return the start of a page that loads and runs nothing. Sections follow it, and then `PAGE_END`."""
    return _PAGE_START.format(_escaped(title))


def section(heading: str, versions: Iterable[tuple[str, Highlighted]]) -> str:
    """Return a part of a page: a heading, and one or more versions of a text, each under its caption if it has one."""
    body = "".join((f"<h3>{_escaped(caption)}</h3>" if caption else "") + shown.html for caption, shown in versions)
    return f"<section><h2>{_escaped(heading)}</h2>{body}</section>\n"


def _text_and_labels(sentence: Sentence) -> tuple[str, list[dict[str, Any]]]:
    if not (source := sentence.annotation):
        source = joined_text(
            sentence.words, [*scheme_of_data([sentence.tags], None).read(sentence.tags), *sentence.inner_spans()]
        )
    return source.text, [{"start": a, "end": b, "entity_group": type_name(kind)} for a, b, kind in source.spans]


def _checked(entity: Any, text: str) -> Entity:
    kind = entity.get("entity_group", entity.get("entity")) if isinstance(entity, Mapping) else None
    if kind is None or entity.get("start") is None or entity.get("end") is None:
        raise NeuroCRFError(f"an entity needs start, end and entity_group; got {entity!r:.80}")
    if not 0 <= entity["start"] <= entity["end"] <= len(text):
        raise NeuroCRFError(f"the entity {entity!r:.80} lies outside this text, of {len(text):,} characters")
    score = "" if entity.get("score") is None else f", {entity['score']:.2f}"
    return Entity(entity["start"], entity["end"], str(kind), score)


def _escaped(text: str) -> str:
    return html.escape(_UNSHOWABLE.sub(lambda found: printable(found[0]), text))
