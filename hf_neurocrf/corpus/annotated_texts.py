"""Texts with character spans, as doccano and Prodigy export them."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hf_neurocrf.corpus.offset_units import CODE_POINTS, Marked, in_code_points, is_uneven, offsets_in
from hf_neurocrf.corpus.roles import IS_OPEN, plain_name
from hf_neurocrf.data.sentence import AnnotatedText, Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import SPLIT_WORDS, Problems
from hf_neurocrf.tags.offsets import over_characters, over_units, without_overlaps
from hf_neurocrf.tags.schemes import SCHEMES, Scheme
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, read_spans
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.text.units import Range, cut_at, find_units

_OFFSET = re.compile(r"(-?\d{1,12})(\.0)?")  # an offset may be written as 12, 12.0 or "12"
# The names that tools give to a span's start, end and label, as `plain_name` spells them.
_KEYS = (("start", "startoffset"), ("end", "endoffset"), ("label", "type", "entitygroup", "labels"))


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
    return read_text(text, None, marked_spans(spans, place), SCHEMES["IOB2"], ids or {}, place, Problems())


def with_text_spans(sentence: Sentence, spans: Iterable[Span], scheme: Scheme) -> Sentence:
    """Return a sentence that has a text with other character spans, and with the words and tags that they give it."""
    assert sentence.source
    new = sentence_from_text(sentence.source.text, spans, sentence.source.ids)
    assert new.source
    ruled_out = [span for span in sentence.source.ruled_out if span not in new.source.spans]
    source = replace(new.source, ruled_out=ruled_out)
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
    if not isinstance(own_text, str) or (ranges := _align(own_text, words)) is None:
        own_text, ranges = " ".join(words), list(Splitting(breaks=()).join(words).ranges)
    return AnnotatedText(own_text, over_characters(spans, ranges), ranges)


def read_text(
    text: str,
    tokens: Any,
    given: Iterable[Marked],
    scheme: Scheme,
    ids: Mapping[str, Any],
    place: str,
    changes: Problems,
    unit: str = CODE_POINTS,
) -> Sentence:
    """Turn a text with character spans into a sentence, which keeps both as its `source`.

    Its words and tags are for formats that hold nothing else: a word that a span cuts is split there, and of spans
    that overlap, the longest is kept. A model never reads those words, since they depend on the labels.

    Args:
        text: the record's text.
        tokens: the record's own tokens, if it has any.
        given: the spans, as the record holds them.
        scheme: the scheme to write the tags in.
        ids: the fields that identify the record.
        place: the file and record, for messages.
        changes: where to count split words and empty spans.
        unit: what the offsets count.
    """
    offsets = offsets_in(text, unit)
    is_wrong = {_span(item, text, offsets, unit, place): item.is_wrong for item in given}
    distinct = dict.fromkeys(span for span in is_wrong if not is_wrong[span])
    spans = [span for span in distinct if span.start < span.stop]
    kept = set(without_overlaps(spans))
    for span in sorted(distinct.keys() - set(spans)):
        changes.add("spans left out for holding no text", f"{place}, '' as {span.type!r}")
    whole = _word_ranges(text, tokens, place)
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
    return _cut(_word_ranges(text, None, ""), spans)


def _cut(ranges: list[Range], spans: Iterable[Span]) -> list[Range]:
    return cut_at(ranges, sorted({edge for span in spans for edge in (span.start, span.stop)}))


def span_fields(sentence: Sentence) -> dict[str, Any]:
    """Return a sentence as Prodigy's text, tokens and spans. Where tools count differently, a span has its text too.

    A sentence that has only words and tags is placed in its record's own field "text", if it has one.
    """
    source = sentence.source or joined_text(sentence.words, read_spans(sentence.tags), sentence.notes.get("text"))
    text, starts = source.text, [start for start, _ in source.ranges]
    tokens = [{"text": text[a:b], "start": a, "end": b, "id": n} for n, (a, b) in enumerate(source.ranges)]
    needs_text, spans = is_uneven(text), []
    for start, end, label in [*source.spans, *source.ruled_out]:
        place = {"token_start": bisect_left(starts, start + 1) - 1, "token_end": bisect_left(starts, end) - 1}
        own = {"text": text[start:end]} if needs_text else {}
        spans.append({"start": start, "end": end, **place, "label": label, **own})
    for span in spans[len(source.spans) :]:
        span["answer"] = "reject"
    return {"text": text, "tokens": tokens, "spans": spans} | ({IS_OPEN: True} if sentence.marked == {} else {})


def marked_spans(items: Iterable[Any], place: str) -> list[Marked]:
    """Read character spans from mappings or [start, end, label] lists. One with a list of labels gives one for each."""
    spans = []
    for item in items:
        values, own = list(item) if isinstance(item, tuple) else item, None
        if isinstance(item, Mapping):
            fields = {plain_name(name): value for name, value in item.items()}
            values = [next((fields[name] for name in names if name in fields), None) for names in _KEYS]
            own = item.get("text") if isinstance(item.get("text"), str) else None
        is_triple = isinstance(values, list) and len(values) == 3
        offsets = (
            [int(match[1]) for value in values[:2] if (match := _OFFSET.fullmatch(str(value)))] if is_triple else []
        )
        labels = [] if not is_triple else values[2] if isinstance(values[2], list) else [values[2]]
        if len(offsets) != 2 or set(map(type, labels)) != {str}:
            raise NeuroCRFError(f"{place}: a span needs a start, an end and a label's name, but is {item!r:.80}")
        spans += [Marked(offsets[0], offsets[1], label.strip(), own) for label in labels]
    return spans


def _span(given: Marked, text: str, offsets: Sequence[int], unit: str, place: str) -> Span:
    """Check a span against its text, and return it in code points, without any spaces at its ends."""
    start, stop, label = in_code_points(offsets, given.start), in_code_points(offsets, given.stop), given.label
    if not 0 <= start <= stop:
        raise NeuroCRFError(
            f"{place}: the span from {given.start} to {given.stop} is not within the text's {len(text)} characters"
        )
    if not given.has_text(text[start:stop]):
        raise NeuroCRFError(
            f"{place}: the span {given.text!r:.40} has the offsets of {text[start:stop]!r:.40}, "
            f"if they count {unit.replace('code-', 'code ')}"
        )
    start = stop - len(text[start:stop].lstrip())
    return Span(start, start + len(text[start:stop].rstrip()), label)


def _word_ranges(text: str, tokens: Any, place: str) -> list[Range]:
    """Locate the record's own tokens in the text, skipping blank ones. If it has no tokens, split the text."""
    if not tokens:
        return find_units(text, "words-1")  # which leaves out nothing but spaces
    ranges = None
    if isinstance(tokens, list):
        words = [token.get("text") if isinstance(token, Mapping) else token for token in tokens]
        if all(isinstance(word, str) for word in words):
            ranges = _align(text, words)
    if ranges is None:
        raise NeuroCRFError(f"{place}: the tokens are not the words of the text, in order")
    return [(start, stop) for start, stop in ranges if text[start:stop].strip()]


def _align(text: str, words: Sequence[Any]) -> list[Range] | None:
    """Find each word in the text, after the word before it. Return None if one is not there."""
    ranges, stop = [], 0
    for word in words:
        if (start := text.find(word, stop)) < 0:
            return None
        stop = start + len(word)
        ranges.append((start, stop))
    return ranges
