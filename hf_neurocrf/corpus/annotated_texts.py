"""Texts with character spans, as doccano and Prodigy export them."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hf_neurocrf.corpus.given_spans import Marked, marked_spans
from hf_neurocrf.corpus.offset_units import CODE_POINTS, MarkedText, align, is_uneven, locate, with_ranges
from hf_neurocrf.corpus.roles import IS_OPEN
from hf_neurocrf.data.sentence import AnnotatedText, Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import SPLIT_WORDS, Problems
from hf_neurocrf.tags.offsets import over_characters, over_units, without_overlaps
from hf_neurocrf.tags.schemes import SCHEMES, Scheme
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, read_spans
from hf_neurocrf.text.units import Range, cut_at, find_units


def sentence_from_text(text: str, spans: Iterable[Any], ids: Mapping[str, Any] | None = None) -> Sentence:
    """Make a `Sentence` of a raw text, of any length, and its character spans, to train on or to score against.

    Args:
        text: the text.
        spans: each as `(start, end, label)`, or as a mapping with those three keys. Offsets count code points.
        ids: fields that identify the text, such as `{"id": "doc-7"}`, for files of predictions.

    Raises:
        NeuroCRFError: if a span is malformed, or is not within the text.

    Examples:
        >>> from hf_neurocrf import sentence_from_text
        >>> sentence_from_text("Vive l'Espagne", [(7, 14, "LOC")]).annotation.spans
        [Span(start=7, stop=14, type='LOC')]
    """
    if not isinstance(text, str):
        raise NeuroCRFError(f"a text must be a string, got {text!r:.60}")
    if not isinstance(spans, Iterable):
        raise NeuroCRFError(f"spans must be a list, which may be empty; got {spans!r:.60}")
    place = f"the text {text!r:.30}"
    return read_text(MarkedText(text, (), marked_spans(spans, place)), SCHEMES["IOB2"], ids or {}, place, Problems())


def with_text_spans(sentence: Sentence, spans: Iterable[Span], scheme: Scheme) -> Sentence:
    """Return a sentence that has a text with other character spans, and with the words and tags that they give it."""
    assert sentence.source
    new = sentence_from_text(sentence.source.text, spans, sentence.source.ids)
    assert new.source
    ruled_out = [span for span in sentence.source.ruled_out if span not in new.source.spans]
    source = replace(new.source, ruled_out=ruled_out, undecided=sentence.source.undecided)
    return replace(sentence, words=new.words, tags=scheme.rewrite(new.tags), source=source)


def with_word_spans(sentence: Sentence, spans: Iterable[Span], scheme: Scheme) -> Sentence:
    """Return a sentence with these spans of its words, and a text that holds them. Other unknown tags stay."""
    source = joined_text(sentence.words, sorted(spans), sentence.source and sentence.source.text)
    written = scheme.write(over_units(without_overlaps(source.spans), source.ranges), len(sentence.words))
    tags = [old if (old, new) == (UNKNOWN, OUTSIDE) else new for old, new in zip(sentence.tags, written, strict=True)]
    return replace(sentence, tags=tags, source=replace(sentence.source or source, spans=source.spans))


def joined_text(words: Sequence[str], spans: Sequence[Span], own_text: Any = None) -> AnnotatedText:
    """Make a text of split words, and turn their spans, which count words, into spans of that text's characters.

    The text is `own_text` if that is a string with the words in it, and otherwise the words joined by spaces.
    """
    text, ranges = with_ranges(words, own_text)
    return AnnotatedText(text, over_characters(spans, ranges), ranges)


def read_text(
    marked: MarkedText,
    scheme: Scheme,
    ids: Mapping[str, Any],
    place: str,
    changes: Problems,
    reading: str = CODE_POINTS,
) -> Sentence:
    """Turn a text with character spans into a sentence, which keeps both as its `source`.

    Its words and tags are for formats that hold nothing else: a word that a span cuts is split there, and of spans
    that overlap, the longest is kept. A model never reads those words, since they depend on the labels.

    Args:
        marked: the text, its own words and its spans, as the record holds them.
        scheme: the scheme to write the tags in.
        ids: the fields that identify the record.
        place: the file and record, for messages.
        changes: where to count split words and empty spans.
        reading: what the offsets count.
    """
    text, located = locate(marked, reading)
    pairs = list(zip(marked.spans, located, strict=True))
    is_wrong = {_span(given, text, found, reading, place): given.is_wrong for given, found in pairs}
    for given, (start, stop) in pairs:
        if given.text is not None and not given.has_text(text[start:stop]):
            changes.add("spans that give another text than their offsets do", f"{place}, {given.text!r:.40}")
    distinct = dict.fromkeys(span for span in is_wrong if not is_wrong[span])
    spans = [span for span in distinct if span.start < span.stop]
    kept = set(without_overlaps(spans))
    for span in sorted(distinct.keys() - set(spans)):
        changes.add("spans left out for holding no text", f"{place}, '' as {span.type!r}")
    whole = _word_ranges(text, marked.words, place)
    ranges = _cut(whole, kept)
    for start, stop in sorted(set(whole) - set(ranges)):
        changes.add(SPLIT_WORDS, f"{place}, {text[start:stop]!r:.40}")
    by_word = over_units(kept, ranges)
    if len(by_word) < len(kept):
        raise NeuroCRFError(f"{place}: a span covers none of the tokens")
    source = AnnotatedText(
        text, sorted(spans, key=lambda span: span[:2]), ranges, ids, sorted(is_wrong - distinct.keys())
    )
    return Sentence([text[start:stop] for start, stop in ranges], scheme.write(by_word, len(ranges)), source=source)


def default_ranges(text: str, spans: Iterable[Span]) -> list[Range]:
    """Return where the words of a text stand if its record has no tokens. A word is cut at each span's ends."""
    return _cut(_word_ranges(text, (), ""), spans)


def _cut(ranges: list[Range], spans: Iterable[Span]) -> list[Range]:
    return cut_at(ranges, sorted({edge for span in spans for edge in (span.start, span.stop)}))


def span_fields(sentence: Sentence) -> dict[str, Any]:
    """Return a sentence as Prodigy's text, tokens and spans. Where its offsets may be doubted, a span has its text too.

    A sentence that has only words and tags is placed in its record's own field "text", if it has one.
    """
    source = sentence.source or joined_text(sentence.words, read_spans(sentence.tags), sentence.notes.get("text"))
    text, starts = source.text, [start for start, _ in source.ranges]
    tokens = [
        {"text": text[a:b], "start": a, "end": b, "id": n, "ws": text[b : b + 1].isspace()}
        for n, (a, b) in enumerate(source.ranges)
    ]
    edges = (edge for span in source.spans for edge in span[:2] if 0 < edge < len(text))
    needs_text, spans = is_uneven(text) or any(text[edge - 1 : edge + 1].isalnum() for edge in edges), []
    for start, end, label in [*source.spans, *source.ruled_out]:
        place = {"token_start": bisect_left(starts, start + 1) - 1, "token_end": bisect_left(starts, end) - 1}
        own = {"text": text[start:end]} if needs_text else {}
        spans.append({"start": start, "end": end, **place, "label": label, **own})
    for span in spans[len(source.spans) :]:
        span["answer"] = "reject"
    return {"text": text, "tokens": tokens, "spans": spans} | ({IS_OPEN: True} if sentence.marked == {} else {})


def token_texts(tokens: Any, text: Any, place: str) -> list[str]:
    """Return the words in a record's tokens, each of which is a string, or an object with its text or its offsets."""
    words: list[Any] = []
    for token in tokens if isinstance(tokens, list) else [None]:
        if (
            isinstance(token, Mapping)
            and isinstance(text, str)
            and {type(token.get(k)) for k in ("start", "end")} == {int}
        ):
            token = token.get("text", text[token["start"] : token["end"]])
        words.append(token.get("text") if isinstance(token, Mapping) else token)
    if not all(isinstance(word, str) for word in words):
        raise NeuroCRFError(f"{place}: the tokens are not the words of the text, in order")
    return words


def _span(given: Marked, text: str, found: Range, reading: str, place: str) -> Span:
    """Check a span against its text, and return it in code points, without any spaces at its ends."""
    start, stop = found
    if not 0 <= start <= stop:
        raise NeuroCRFError(
            f"{place}: the span from {given.start} to {given.stop} is not within the text, if the offsets are {reading}"
        )
    if given.is_exact and not given.has_text(text[start:stop]):
        raise NeuroCRFError(
            f"{place}: the span {given.text!r:.40} has the offsets of {text[start:stop]!r:.40}, if they are {reading}"
        )
    start = stop - len(text[start:stop].lstrip())
    return Span(start, start + len(text[start:stop].rstrip()), given.label)


def _word_ranges(text: str, words: Sequence[str], place: str) -> list[Range]:
    """Locate the record's own words in the text, skipping blank ones. If it has none, split the text."""
    if not words:
        return find_units(text, "words-1")  # which leaves out nothing but spaces
    if (ranges := align(text, words)) is None:
        raise NeuroCRFError(f"{place}: the tokens are not the words of the text, in order")
    return [(start, stop) for start, stop in ranges if text[start:stop].strip()]
