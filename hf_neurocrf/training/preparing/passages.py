"""Documents as rows to train on. They are split as they will be in tagging, and only then get their tags."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from hf_neurocrf.corpus.annotated_texts import is_document, joined_text, sentence_from_text
from hf_neurocrf.corpus.sentence import AnnotatedText, Sentence
from hf_neurocrf.tags.offsets import over_units, without_overlaps
from hf_neurocrf.tags.schemes import SCHEMES, Scheme
from hf_neurocrf.tags.spans import UNKNOWN, joins, parse_tag, read_spans
from hf_neurocrf.text.breaks import find_breaks
from hf_neurocrf.text.splitting import DOCUMENT_WORDS, Splitting, TokenRanges

_ROW_WORDS = 128  # a passage of more than DOCUMENT_WORDS is cut into rows of about this many


def as_rows(
    sentences: Sequence[Sentence], splitting: Splitting, token_ranges: TokenRanges | None, scheme: Scheme | None = None
) -> Sequence[Sentence]:
    """Replace each text, and each list of words as long as a document, by its passages.

    A span that cuts a unit is widened to the whole of it, and one that crosses a break becomes two. The passages of one
    text have the same `document`.

    Args:
        sentences: the data, which is returned as it is if it has no documents.
        splitting, token_ranges: how to split them.
        scheme: the scheme of the data's tags, in which a text's spans are written; by default IOB2.
    """
    if not any(map(is_document, sentences)):
        return sentences
    rows: list[Sentence] = []
    for sentence in unmixed(sentences):
        if text := sentence.annotation:
            split = splitting.split(text.text, token_ranges)
            spans = over_units(without_overlaps(text.spans), split.ranges)
            tags = SCHEMES["BIOES"].write(spans, len(split.words))
            whole = Sentence(split.words, tags, split.columns, document=object())
            cut = _cut(whole, split.passages)
            rows += (replace(row, tags=(scheme or SCHEMES["IOB2"]).rewrite(row.tags)) for row in cut)
        elif len(sentence.words) > DOCUMENT_WORDS:
            passages = _outside_spans(splitting.join(sentence.words).passages, sentence.tags, scheme)
            rows += _cut(replace(sentence, document=object()), passages, scheme)
        else:
            rows.append(sentence)
    return rows


def unmixed(sentences: Sequence[Sentence]) -> Sequence[Sentence]:
    """If some of the sentences are texts, make texts of the others too, so that all are split into the same units."""
    if not any(sentence.source for sentence in sentences):
        return sentences
    return [
        each if each.source else replace(each, source=joined_text(each.words, read_spans(each.tags)))
        for each in sentences
    ]


def _outside_spans(passages: list[slice], tags: Sequence[str], scheme: Scheme | None) -> list[slice]:
    """Undo each break that would cut a span, since tags that are given word by word must stay as they are."""
    edges = [passage.start for passage in passages if not _continues_span(tags, passage.start, scheme)]
    return [slice(first, stop) for first, stop in pairwise([*edges, len(tags)])]


def _cut(sentence: Sentence, passages: Iterable[slice], scheme: Scheme | None = None) -> Iterator[Sentence]:
    """Yield a row for each passage, or several for one that is too long to train on. Those are cut between spans."""
    for passage in passages:
        edges = [passage.start]
        if passage.stop - passage.start > DOCUMENT_WORDS:
            for index in range(passage.start, passage.stop):
                if index - edges[-1] >= _ROW_WORDS and not _continues_span(sentence.tags, index, scheme):
                    edges.append(index)
        for row in map(slice, edges, [*edges[1:], passage.stop]):
            columns = {name: values[row] for name, values in sentence.columns.items()}
            yield Sentence(sentence.words[row], sentence.tags[row], columns, document=sentence.document)


def _continues_span(tags: Sequence[str], index: int, scheme: Scheme | None) -> bool:
    """Tell whether a span may run on from the word before into this one."""
    if index == 0 or (scheme and not scheme.has_spans):
        return False
    before, tag = map(parse_tag, tags[index - 1 : index + 1])
    if UNKNOWN in tags[index - 1 : index + 1]:
        return before.type is not None or tag.type is not None
    return joins(before, tag)


def split_off_end(text: AnnotatedText, share: float) -> tuple[Sentence, Sentence | None]:
    """Part a text at the break that leaves nearest to this share after it. Return the start, and the end if any."""
    breaks = find_breaks(text.text, Splitting().breaks).values()
    inside = {offset for start, stop, _ in text.spans for offset in range(start + 1, stop)}
    free = {offset for offsets in breaks for offset in offsets if offset > text.ranges[0][0]} - inside
    cut = min(sorted(free), key=lambda offset: abs(offset - (1 - share) * len(text.text)), default=len(text.text))
    earlier = [span for span in text.spans if span.start < cut]
    later = [(start - cut, stop - cut, kind) for start, stop, kind in text.spans if start >= cut]
    end = sentence_from_text(text.text[cut:], later, text.ids) if cut < len(text.text) else None
    return sentence_from_text(text.text[:cut], earlier, text.ids), end
