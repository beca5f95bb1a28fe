"""Scoring one file's labels against another's, once their sentences are seen to line up."""

from collections.abc import Sequence
from dataclasses import replace

from hf_neurocrf.corpus.annotated_texts import joined_text
from hf_neurocrf.corpus.formats.cells import has_prefix_and_type
from hf_neurocrf.corpus.predictions import as_words
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.offsets import over_characters, without_overlaps
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.scoring import Scores, score_in_detail, score_tags, with_spans
from hf_neurocrf.tags.spans import UNKNOWN, read_spans


def score_corpora(gold: Sequence[Sentence], predicted: Sequence[Sentence], scheme: str | None, strict: bool) -> Scores:
    """Score two corpora of the same words by their tags, or two of the same texts by their spans' offsets."""
    both = [*gold, *predicted]
    by_offsets = all(sentence.source for sentence in both)
    _check_lined_up(gold, predicted, by_offsets)
    if not by_offsets:
        overlaps = any(s.source and len(without_overlaps(s.source.spans)) < len(s.source.spans) for s in both)
        if overlaps and not any(UNKNOWN in sentence.tags for sentence in gold):  # their tags lack some of the spans
            return score_corpora(_as_texts(gold, predicted), _as_texts(predicted, gold), scheme, strict)
        tags, found = ([sentence.tags for sentence in side] for side in (gold, predicted))
        own, theirs = (scheme_of_data(side, scheme) for side in (tags, found))
        if own.has_spans != theirs.has_spans and _has_prefixes(tags if own.has_spans else found):
            raise NeuroCRFError(
                f"the gold tags are {own.name} and the predicted ones {theirs.name}: "
                f"check {argument('Columns(tag=...)')} and {argument('predicted=...')}, or give {argument('scheme')}"
            )
        # Tags with I alone may be faulty IOB2, but no tagger for a scheme that marks ends leaves all of them out.
        lacks_ends = own.last != own.middle and theirs.last == theirs.middle
        if own.has_spans and theirs.has_spans and (lacks_ends or set(theirs.prefixes) - set(own.prefixes)):
            found = [own.write(theirs.read(row, strict), len(row)) for row in found]
        return score_in_detail(tags, found, own, strict)
    texts, others = ([sentence.source for sentence in side if sentence.source] for side in (gold, predicted))
    spans, found_spans = ([sorted(text.spans) for text in side] for side in (texts, others))
    _, word_tags, word_found = zip(*map(as_words, texts, found_spans), strict=True)
    by_word = score_tags(word_tags, word_found, scheme_of_data(word_tags, "IOB2"))
    return replace(with_spans(by_word, spans, found_spans, spans, found_spans), mode="offsets", errors=None)


def _as_texts(sentences: Sequence[Sentence], others: Sequence[Sentence]) -> list[Sentence]:
    """Give each sentence that has no text the text of its counterpart in `others`, or else its words joined."""
    texts = []
    for sentence, other in zip(sentences, others, strict=True):
        text = other.source or joined_text(sentence.words, [])
        own = sentence.source or replace(text, spans=over_characters(read_spans(sentence.tags), text.ranges))
        texts.append(replace(sentence, source=own))
    return texts


def _has_prefixes(rows: Sequence[Sequence[str]]) -> bool:
    return any(has_prefix_and_type(tag) for row in rows for tag in row)


def _check_lined_up(gold: Sequence[Sentence], predicted: Sequence[Sentence], by_offsets: bool) -> None:
    whole, part = ("text", "character") if by_offsets else ("sentence", "word")
    for number, pair in enumerate(zip(gold, predicted, strict=False), 1):
        ours, theirs = (each.source.text if each.source and by_offsets else list(each.words) for each in pair)
        if ours != theirs:
            shorter = min(len(ours), len(theirs))
            at = next((index for index in range(shorter) if ours[index] != theirs[index]), shorter)
            shown = (
                repr(side[at : at + (20 if by_offsets else 3)]) if side[at:] else "its end" for side in (ours, theirs)
            )
            raise NeuroCRFError(
                f"the files part at {whole} {number:,}, {part} {at + 1:,}: the gold one has "
                + ", and the other ".join(shown)
            )
    if len(gold) != len(predicted):
        raise NeuroCRFError(f"the gold file has {len(gold):,} {whole}s, and the other {len(predicted):,}")
