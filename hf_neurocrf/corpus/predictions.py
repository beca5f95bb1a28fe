"""Files that hold a model's predictions beside the gold labels."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.annotated_texts import default_ranges
from hf_neurocrf.corpus.formats.registry import FORMATS, choose_format, format_to_write
from hf_neurocrf.corpus.formats.table import DOCSTART
from hf_neurocrf.corpus.roles import id_fields
from hf_neurocrf.corpus.writing import UNKNOWN_MARK, document_starts, format_sentence, write_file
from hf_neurocrf.data.sentence import AnnotatedText, Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import check_new_file, open_file, whole_file
from hf_neurocrf.tags.layers import inner_spans
from hf_neurocrf.tags.offsets import over_units, without_overlaps
from hf_neurocrf.tags.schemes import SCHEMES
from hf_neurocrf.tags.spans import OUTSIDE, Span

logger = logging.getLogger(__name__)


def write_predictions(
    path: Path,
    sentences: Sequence[Sentence],
    predicted: Sequence[Sequence[str]],
    unknown_tag: str | None = None,
    found: Mapping[int, Sequence[Span]] | None = None,
) -> None:
    """Write each word with its gold and predicted tags, for `neurocrf score` or, in CoNLL columns, for conlleval.

    Args:
        path: the new file, which has passed `check_predictions_file`. Its name gives the format.
        sentences, predicted: the gold sentences, and each one's predicted tags.
        unknown_tag: what to write for an unknown tag.
        found: the character spans that were found in each text that has them, by the sentence's index.
    """
    format = choose_format(path, None)
    if found and not FORMATS[format].holds_text:
        logger.warning(f"{format} cannot hold the texts, their ids and their offsets, which a .jsonl file would")
    in_tags = [
        each for index, each in enumerate(sentences) if not (FORMATS[format].holds_text and index in (found or ()))
    ]
    if any(each.inner_spans() for each in in_tags) or (in_tags and any(map(inner_spans, (found or {}).values()))):
        logger.warning(f"tags cannot hold spans inside spans, so {path} has only the outermost")
    mark, rows = unknown_tag or UNKNOWN_MARK, []
    for index, (sentence, tags) in enumerate(zip(sentences, predicted, strict=True)):
        words, gold = sentence.words, sentence.tags
        notes = id_fields(sentence.notes)
        if found and sentence.source and index in found:
            words, gold, tags = as_words(sentence.source, found[index])
            notes = _text_fields(sentence.source, found[index])
        gold, tags = ([tag or mark for tag in side] for side in (gold, tags))
        rows.append(Sentence(words, gold, {"predicted": tags}, notes, document=sentence.document, file=sentence.file))
    with whole_file(path) as draft:
        if format == "conll":
            with open_file(draft, "wb") as file:
                file.writelines(map(str.encode, _for_conlleval(rows)))
        else:
            write_file(draft, rows, format)


def check_predictions_file(path: Path | None) -> None:
    """Raise unless `path` is None, or a new file in a format that can hold two tags for each word."""
    check_new_file(path)
    if path and (format := format_to_write(path, None)) in ("conllu", "spans", "label-studio"):
        raise NeuroCRFError(f"{format} has no place for predicted tags: give {path} another suffix")


def as_words(source: AnnotatedText, found: Sequence[Span]) -> tuple[list[str], list[str], list[str]]:
    """Return words, gold tags and predicted tags. Words are cut at every span's ends, so the tags lose no boundary."""
    gold, found = without_overlaps(source.spans), without_overlaps(found)
    ranges = default_ranges(source.text, [*gold, *found])
    gold_tags, found_tags = (SCHEMES["IOB2"].write(over_units(side, ranges), len(ranges)) for side in (gold, found))
    return [source.text[start:end] for start, end in ranges], gold_tags, found_tags


def _for_conlleval(rows: Sequence[Sentence]) -> Iterator[str]:
    """Yield CoNLL columns, the predicted tag last. conlleval takes any line for a word, so no document is named."""
    has_documents = any(row.document is not None for row in rows)
    for row, starts in zip(rows, document_starts(rows), strict=True):
        if has_documents and starts:
            yield format_sentence([DOCSTART], [OUTSIDE], [OUTSIDE])
        if row.words:
            yield format_sentence(row.words, row.tags, row.columns["predicted"])


def _text_fields(source: AnnotatedText, found: Sequence[Span]) -> dict[str, Any]:
    text = source.text
    return {
        **source.ids,
        "text": text,
        "spans": [{"start": start, "end": end, "label": kind} for start, end, kind in source.spans],
        "entities": [{"entity_group": kind, "word": text[a:b], "start": a, "end": b} for a, b, kind in found],
    }
