"""Joining files that hold some of the same texts, as when a tool exports the whole project after each round."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from hf_neurocrf.corpus.annotated_texts import sentence_from_text
from hf_neurocrf.corpus.arrow import DatasetSentences
from hf_neurocrf.data.sentence import Sentence, row_name
from hf_neurocrf.tags.offsets import Ranges, over_characters, over_units
from hf_neurocrf.tags.schemes import Scheme, scheme_of_data
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, parse_tag

logger = logging.getLogger(__name__)


def latest_copies(sentences: Sequence[Sentence], scheme: str | None = None) -> Sequence[Sentence]:
    """Keep a text that several files hold only as the last of them has it. Repeats within one file stay.

    Spacing is ignored, so one copy may be a text and another its words. An earlier copy's spans are kept if their type
    is one that the later file never marks, and they overlap no span of the later copy. So two passes over the same
    texts, each for its own types, add up.
    """
    if isinstance(sentences, DatasetSentences) or len({sentence.file for sentence in sentences}) < 2:
        return sentences
    found = scheme_of_data((sentence.tags for sentence in sentences), scheme)
    marked: dict[str | None, set[str | None]] = defaultdict(set)
    copies: dict[str, list[int]] = defaultdict(list)
    for index, sentence in enumerate(sentences):
        marked[sentence.file].update(parse_tag(tag).type for tag in set(sentence.tags))
        copies[_unspaced(text.text if (text := sentence.annotation) else "".join(sentence.words))].append(index)
    kept: dict[int, Sentence] = {}
    for indices in copies.values():
        last_file = sentences[indices[-1]].file
        earlier = {sentences[index].file: sentences[index] for index in indices if sentences[index].file != last_file}
        for index in (index for index in indices if sentences[index].file == last_file):
            kept[index], settled = sentences[index], marked[last_file]
            for file, copy in reversed(earlier.items()):
                kept[index] = _with_other_types(kept[index], _unspaced_spans(copy, found), settled, found)
                settled = settled | marked[file]
    rows = f"{row_name(sentences)}s"
    if replaced := len(sentences) - len(kept):
        logger.info(f"{rows} replaced by their copies in a later file: {replaced:,}")
    if merged := sum(sentence is not sentences[index] for index, sentence in kept.items()):
        logger.warning(f"{rows} that keep an earlier file's spans, of types that the later one never marks: {merged:,}")
    return [kept[index] for index in sorted(kept)]


def _with_other_types(later: Sentence, earlier: list[Span], settled: set[str | None], scheme: Scheme) -> Sentence:
    """Add the earlier copy's spans of any type that is not `settled`, and those where the later one has no tags."""
    if text := later.annotation:
        if not (others := [span for span in earlier if span.type not in settled and span.start < span.stop]):
            return later
        taken = {offset for start, stop, _ in text.spans for offset in range(start, stop)}
        others = over_characters(others, _character_ranges(text.text))
        if not (added := [span for span in others if taken.isdisjoint(range(span.start, span.stop))]):
            return later
        joined = sentence_from_text(text.text, [*text.spans, *added], text.ids)
        return replace(later, words=joined.words, tags=scheme.rewrite(joined.tags), source=joined.source)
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
    return over_characters(scheme.read(sentence.tags), _unspaced_ranges(sentence.words))


def _unspaced(text: str) -> str:
    return "".join(text.split())


def _unspaced_ranges(words: Sequence[str]) -> Ranges:
    return list(pairwise([0, *accumulate(len(_unspaced(word)) for word in words)]))


def _character_ranges(text: str) -> Ranges:
    return [(offset, offset + 1) for offset, character in enumerate(text) if not character.isspace()]
