"""Joining files that hold some of the same texts, as when a tool exports the whole project after each round."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from hf_neurocrf.corpus.annotated_texts import sentence_from_text
from hf_neurocrf.corpus.arrow import DatasetSentences
from hf_neurocrf.corpus.sentence import Sentence, row_name
from hf_neurocrf.tags.schemes import Scheme, scheme_of_data
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, parse_tag

logger = logging.getLogger(__name__)


def latest_copies(sentences: Sequence[Sentence], scheme: str | None = None) -> Sequence[Sentence]:
    """Keep a text that several files hold only as the last of them has it. Repeats within one file stay.

    An earlier copy's spans are kept if their type is one that the later file never marks, and they overlap no span of
    the later copy. So two passes over the same texts, each for its own types, add up.
    """
    if isinstance(sentences, DatasetSentences) or len({sentence.file for sentence in sentences}) < 2:
        return sentences
    found = scheme_of_data((sentence.tags for sentence in sentences), scheme)
    marked: dict[str | None, set[str | None]] = defaultdict(set)
    copies: dict[Hashable, list[int]] = defaultdict(list)
    for index, sentence in enumerate(sentences):
        marked[sentence.file].update(parse_tag(tag).type for tag in set(sentence.tags))
        copies[text.text if (text := sentence.annotation) else tuple(sentence.words)].append(index)
    kept: dict[int, Sentence] = {}
    for indices in copies.values():
        last_file = sentences[indices[-1]].file
        earlier = {sentences[index].file: sentences[index] for index in indices if sentences[index].file != last_file}
        for index in (index for index in indices if sentences[index].file == last_file):
            kept[index], settled = sentences[index], marked[last_file]
            for file, copy in reversed(earlier.items()):
                kept[index], settled = _with_other_types(kept[index], copy, settled, found), settled | marked[file]
    if replaced := len(sentences) - len(kept):
        logger.info(f"{row_name(sentences)}s replaced by their copies in a later file: {replaced:,}")
    return [kept[index] for index in sorted(kept)]


def _with_other_types(later: Sentence, earlier: Sentence, settled: set[str | None], scheme: Scheme) -> Sentence:
    """Add the earlier copy's spans of any type that is not `settled`, and those where the later one has no tags."""
    if (text := later.annotation) and (old := earlier.annotation):
        others = [span for span in old.spans if span.type not in settled]
        taken = {offset for start, stop, _ in text.spans for offset in range(start, stop)} if others else set()
        if not (added := [span for span in others if taken.isdisjoint(range(span.start, span.stop))]):
            return later
        joined = sentence_from_text(text.text, [*text.spans, *added], text.ids)
        return replace(later, words=joined.words, tags=scheme.rewrite(joined.tags), source=joined.source)
    tags = list(later.tags)
    for start, stop, kind in scheme.read(earlier.tags):
        may_replace = {UNKNOWN, OUTSIDE} if scheme.has_spans and kind not in settled else {UNKNOWN}
        if may_replace.issuperset(tags[start:stop]):
            tags[start:stop] = earlier.tags[start:stop]
    return replace(later, tags=tags)
