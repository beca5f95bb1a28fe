"""Joining files that hold some of the same texts, as when a tool exports the whole project after each round."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from types import MappingProxyType

from hf_neurocrf.corpus.annotated_texts import joined_text, with_text_spans
from hf_neurocrf.corpus.arrow import DatasetSentences
from hf_neurocrf.data.sentence import Sentence, marked_types, row_name
from hf_neurocrf.tags.layers import are_nested, inner_spans, overlapping_groups
from hf_neurocrf.tags.offsets import Ranges, over_characters, over_units, reachable
from hf_neurocrf.tags.schemes import Scheme, scheme_of_data
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span

logger = logging.getLogger(__name__)

Shares = Mapping[str, float]


def latest_copies(sentences: Sequence[Sentence], scheme: str | None = None) -> Sequence[Sentence]:
    """Keep a text that several files hold only as the last of them has it. Repeats within one file stay.

    Spacing is ignored, so one copy may be a text and another its words. An earlier copy's spans are kept if the later
    copy is not complete for their type, and has no span in their way. So two passes over the same texts, each for its
    own types, add up, even where the spans of one lie inside those of the other.
    """
    if isinstance(sentences, DatasetSentences) or len({sentence.file for sentence in sentences}) < 2:
        return sentences
    found = scheme_of_data((sentence.tags for sentence in sentences), scheme)
    files: dict[str | None, list[Sentence]] = defaultdict(list)
    copies: dict[str, list[int]] = defaultdict(list)
    for index, sentence in enumerate(sentences):
        files[sentence.file].append(sentence)
        copies[_unspaced(sentence.as_text()[0])].append(index)
    complete = {file: dict.fromkeys(marked_types(part) if found.has_spans else (), 1.0) for file, part in files.items()}
    kept: dict[int, Sentence] = {}
    merged = 0
    for indices in copies.values():
        last_file = sentences[indices[-1]].file
        earlier = {sentences[index].file: sentences[index] for index in indices if sentences[index].file != last_file}
        for index in (index for index in indices if sentences[index].file == last_file):
            kept[index] = sentences[index]
            for copy in reversed(earlier.values()):
                kept[index] = with_earlier_copy(kept[index], copy, found, True, complete)
            merged += bool(earlier) and kept[index].as_text()[1] != sentences[index].as_text()[1]
    rows = f"{row_name(sentences)}s"
    if replaced := len(sentences) - len(kept):
        logger.info(f"{rows} replaced by their copies in a later file: {replaced:,}")
    if merged:
        logger.warning(f"{rows} that keep an earlier file's spans, of types that the later one never marks: {merged:,}")
    return [kept[index] for index in sorted(kept)]


def with_earlier_copy(
    later: Sentence,
    earlier: Sentence,
    scheme: Scheme,
    may_nest: bool,
    by_file: Mapping[str | None, Shares] = MappingProxyType({}),
) -> Sentence:
    """Return the later copy with what only the earlier one knows.

    Args:
        later, earlier: the two copies.
        scheme: the scheme of their tags.
        may_nest: whether a span of a type that `earlier` marks in full may lie inside or around one of another type.
        by_file: what stands in for a `marked` of None.
    """
    own, other = (by_file[each.file] if each.marked is None else each.marked for each in (later, earlier))
    settled = {kind for kind, share in own.items() if share == 1}
    nesting = {kind for kind, share in other.items() if share == 1 and may_nest}
    spans = _unspaced_spans(earlier, scheme)
    if (text := earlier.annotation) and not (later.source or later.columns or UNKNOWN in later.tags):
        words = _unspaced_ranges(later.words)
        cuts_a_word = len(reachable(spans, words, [slice(None)])) < len(spans)
        if cuts_a_word or inner_spans([span for span in spans if span.type not in settled]):  # tags hold neither
            later = replace(later, source=joined_text(later.words, scheme.read(later.tags), text.text))
    joined = _with_other_types(later, spans, settled, nesting, scheme)
    if later.marked is None and other.keys() <= own.keys():
        return joined
    return replace(joined, marked={kind: max(own.get(kind, 0), other.get(kind, 0)) for kind in sorted({*own, *other})})


def _contradicts(marked: Span, span: Span, may_nest: bool) -> bool:
    """Tell whether a marked span leaves no room for another. If they `may_nest`, it does for one of another type."""
    if marked.stop <= span.start or span.stop <= marked.start:
        return False
    return not (may_nest and are_nested(marked, span) and marked.type != span.type)


def _with_other_types(
    later: Sentence, earlier: list[Span], settled: set[str], nesting: set[str], scheme: Scheme
) -> Sentence:
    """Add the earlier copy's spans of any type that is not `settled`, and those where the later one has no tags."""
    if text := later.annotation:
        others = [span for span in earlier if span.type not in settled and span.start < span.stop]
        if not (others or UNKNOWN in later.tags):
            return later
        offered = set(over_characters(others, _character_ranges(text.text)))
        new, added = set(text.spans) - offered, offered.difference(text.spans, text.ruled_out)
        for group in overlapping_groups(new | added):
            marked = new.intersection(group)
            added -= {span for span in group for own in marked if _contradicts(own, span, span.type in nesting)}
        return (
            with_text_spans(later, [*text.spans, *sorted(added)], scheme) if added or UNKNOWN in later.tags else later
        )
    spans, tags = over_units(earlier, _unspaced_ranges(later.words)), list(later.tags)
    written = scheme.write(spans, len(tags))
    for start, stop, kind in spans:
        may_replace = {UNKNOWN, OUTSIDE} if scheme.has_spans and kind not in settled else {UNKNOWN}
        if may_replace.issuperset(tags[start:stop]):
            tags[start:stop] = written[start:stop]
    return later if tags == list(later.tags) else replace(later, tags=tags)


def _unspaced_spans(sentence: Sentence, scheme: Scheme) -> list[Span]:
    """Return a sentence's spans, counted in the characters that are not spaces, as all its copies count them."""
    if text := sentence.annotation:
        before = [0, *accumulate(not character.isspace() for character in text.text)]
        return [Span(before[start], before[stop], kind) for start, stop, kind in text.spans]
    return over_characters([*scheme.read(sentence.tags), *sentence.inner_spans()], _unspaced_ranges(sentence.words))


def _unspaced(text: str) -> str:
    return "".join(text.split())


def _unspaced_ranges(words: Sequence[str]) -> Ranges:
    return list(pairwise([0, *accumulate(len(_unspaced(word)) for word in words)]))


def _character_ranges(text: str) -> Ranges:
    return [(offset, offset + 1) for offset, character in enumerate(text) if not character.isspace()]
