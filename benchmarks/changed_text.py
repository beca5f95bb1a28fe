"""Labelled texts, changed as real text is: in another case, hyphenated, in markup, or beside emoji."""

import re
from collections.abc import Callable
from random import Random

from hf_neurocrf import Sentence, sentence_from_text

_LONG_WORD = re.compile(r"\b[A-Z][a-z]{6,}\b")
_MARKUP = [("<b>", "</b>"), ('<a href="/wiki/page">', "</a>"), ("**", "**"), ("_", "_")]
_EMOJI = ["\U0001f389", "\U0001f642", "\u2764\ufe0f", "\U0001f1eb\U0001f1f7", "\u2122"]

# Takes a span's text, and returns what stands before it, its new text, and what stands after it.
ChangeName = Callable[[str, Random], tuple[str, str, str]]


def _hyphenated(name: str, _generator: Random) -> tuple[str, str, str]:
    def cut(word: re.Match) -> str:
        middle = len(word[0]) // 2
        return f"{word[0][:middle]}-\n{word[0][middle:]}"

    return "", _LONG_WORD.sub(cut, name), ""


def _in_markup(name: str, generator: Random) -> tuple[str, str, str]:
    before, after = generator.choice(_MARKUP)
    return before, name, after


def _beside_an_emoji(name: str, generator: Random) -> tuple[str, str, str]:
    emoji = generator.choice(_EMOJI)
    return (emoji, name, "") if generator.random() < 0.25 else ("", name, emoji)


# For each change: what it does to the spans, and to the text between them.
CHANGES: dict[str, tuple[ChangeName, Callable[[str], str]]] = {
    "clean": (lambda name, _: ("", name, ""), str),
    "lower case": (lambda name, _: ("", name.lower(), ""), str.lower),
    "capitals": (lambda name, _: ("", name.upper(), ""), str.upper),
    "names in capitals": (lambda name, _: ("", name.upper(), ""), str),
    "long names hyphenated": (_hyphenated, str),
    "names in markup": (_in_markup, str),
    "an emoji against each name": (_beside_an_emoji, str),
}


def changed(documents: list[Sentence], change: str) -> list[Sentence]:
    """Return the texts after one of the `CHANGES`, with their spans moved to match."""
    (change_name, change_rest), generator, results = CHANGES[change], Random(0), []
    for document in documents:
        old, text, spans, done = document.annotation.text, "", [], 0
        for start, end, kind in document.annotation.spans:
            before, name, after = change_name(old[start:end], generator)
            text += change_rest(old[done:start]) + before
            spans.append((len(text), len(text) + len(name), kind))
            text, done = text + name + after, end
        results.append(sentence_from_text(text + change_rest(old[done:]), spans))
    return results
