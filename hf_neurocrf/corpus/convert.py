"""Writing a corpus in another scheme or format, and finding out what that loses by reading it back."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from operator import ne
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.columns import Columns
from hf_neurocrf.corpus.formats.conllu import opened_document, tag_field
from hf_neurocrf.corpus.formats.label_studio import USUAL_STYLE, TaskStyle
from hf_neurocrf.corpus.formats.registry import FORMATS, format_to_write
from hf_neurocrf.corpus.reading import read_corpus
from hf_neurocrf.corpus.roles import named_document
from hf_neurocrf.corpus.writing import OF_SPANS, UNKNOWN_MARK, document_starts, own_document, write_file
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import check_new_file, whole_file
from hf_neurocrf.messages import argument, printable
from hf_neurocrf.tags.known import certain_tags, rewritten_tags
from hf_neurocrf.tags.schemes import get_scheme, scheme_of_data
from hf_neurocrf.tags.spans import UNKNOWN, read_spans

logger = logging.getLogger(__name__)


def change_scheme(sentences: Sequence[Sentence], target: str, scheme: str | None = None) -> list[Sentence]:
    """Rewrite a corpus's tags in another tagging scheme.

    Anything that changes besides the spelling of the tags is counted in a logged warning: illegal transitions that
    were repaired, adjacent spans that IO merges, and tags that became unknown because a neighbour is.

    Args:
        sentences: the corpus. It is not modified.
        target: the scheme to write: "IO", "IOB1", "IOB2", "BIOES", "BILOU" or "BMES".
        scheme: the scheme that the tags are in now. By default it is recognised from them.

    Returns:
        New sentences, with the same words, columns and notes.

    Raises:
        NeuroCRFError: if a scheme's name is unknown, a tag does not fit `scheme`, or only one of the two marks spans.

    Examples:
        >>> from hf_neurocrf import Sentence, change_scheme
        >>> corpus = [Sentence(["Ada", "Okafor", "left", "Lisbon"], ["B-PER", "I-PER", "O", "B-LOC"])]
        >>> change_scheme(corpus, "BIOES")[0].tags
        ['B-PER', 'E-PER', 'O', 'S-LOC']
    """
    source, wanted = scheme_of_data((sentence.tags for sentence in sentences), scheme), get_scheme(target)
    if source.has_spans != wanted.has_spans:
        raise NeuroCRFError(f"{source.name} tags cannot be written in {wanted.name}: only one of the two marks spans")
    changed = [replace(each, tags=certain_tags(rewritten_tags(each.tags, source, wanted))) for each in sentences]
    counts: Counter[str] = Counter()
    for before, after in zip(sentences, changed, strict=True):
        counts[f"transitions that {source.name} forbids were repaired"] += source.count_illegal(before.tags)
        if UNKNOWN in before.tags:
            unsure = list(after.tags).count(UNKNOWN) - list(before.tags).count(UNKNOWN)
            counts[f"tags beside an unknown one have no one form in {wanted.name}, and became unknown"] += unsure
        else:
            merged = len(source.read(before.tags)) - len(wanted.read(after.tags))
            counts[f"spans merged with the one before, since {wanted.name} cannot keep them apart"] += merged
    for change, count in (+counts).items():  # unary plus keeps only the positive counts
        logger.warning(f"{count:,} {change}")
    return changed


def write_corpus(
    path: str | Path,
    sentences: Sequence[Sentence],
    format: str | None = None,
    unknown_tag: str | None = None,
    *,
    as_tags: bool = False,
    control: str | None = None,
    offsets: str | None = None,
) -> None:
    """Write sentences to a new file, and read it back to check that their words, tags, texts and spans survive.

    The file is written whole or not at all, in UTF-8. A text with character spans stays one in JSON and Parquet. A
    text, a document, an extra column or a note that the format cannot hold is named in a logged warning.

    Args:
        path: the file, which must not exist. A final ".gz" compresses it.
        sentences: the corpus.
        format: "conll", "conllu", "csv", "tsv", "json", "jsonl", "parquet"; "spans", which is JSON Lines with text
            and character spans; or "label-studio", which is tasks with the spans as predictions. By
            default the file's suffix says, and any other suffix means "conll".
        unknown_tag: what to write for an unknown tag; "?" by default.
        as_tags: in "json", "jsonl" and "parquet", write lists of words and tags even for texts with character spans.
        control: for "label-studio", the name of the project's Labels, and after any comma that of its Text. By default
            they are "label" and "text".
        offsets: for "label-studio", what the offsets are to count, such as "utf-16". By default, code points.

    Raises:
        NeuroCRFError: if the file exists or its folder does not, there are no words, the mark for unknown tags is also
            a real tag, or the format is unknown or would change a word, a tag, a text or a span.

    Examples:
        >>> from pathlib import Path
        >>> from hf_neurocrf import Sentence, write_corpus
        >>> write_corpus("written.csv", [Sentence(["Ada", "left"], ["B-PER", "O"])])
        >>> print(Path("written.csv").read_text(), end="")
        sentence_id,word,tag
        1,Ada,B-PER
        1,left,O
    """
    path = Path(path)
    format = format_to_write(path, format)
    if (style := TaskStyle.of(control, offsets)) != USUAL_STYLE and format != "label-studio":
        raise NeuroCRFError(f"a control and a unit of offsets are chosen only for label-studio, and not for {format}")
    check_new_file(path)
    tags = {tag for sentence in sentences for tag in sentence.tags}
    mark = (unknown_tag or UNKNOWN_MARK) if UNKNOWN in tags else None
    if not tags:
        raise NeuroCRFError("there are no words")
    if mark in tags:
        raise NeuroCRFError(f"{mark!r} is a tag here: choose another {argument('unknown_tag=...')}")
    keeps_texts = format in OF_SPANS or (FORMATS[format].holds_text and not as_tags)
    had_text = sum(sentence.source is not None for sentence in sentences)
    ruled_out = sum(len(sentence.source.ruled_out) for sentence in sentences if sentence.source)
    inner = 0 if keeps_texts else sum(_count_inner_spans(each, format != "conllu") for each in sentences)
    # A record has room for a text and columns too, so only changes to the words and tags count against the text.
    sentences = [
        replace(each, source=replace(each, columns={}).annotation if keeps_texts else None) if each.source else each
        for each in sentences
    ]
    has_text, scheme = sum(sentence.source is not None for sentence in sentences), "plain"
    if format in OF_SPANS:
        unknown = [each for each in sentences if UNKNOWN in each.tags]
        can_hold = format == "spans" and all(each.source and each.marked == {} for each in unknown)
        if (unknown and not can_hold) or not scheme_of_data(sentence.tags for sentence in sentences).has_spans:
            raise NeuroCRFError("character spans cannot hold plain or unknown tags: write lists, with the format jsonl")
        sentences, scheme = sentences if unknown else change_scheme(sentences, "IOB2"), "IOB2"
    elif has_text:
        scheme = scheme_of_data(sentence.tags for sentence in sentences).name
    with whole_file(path) as draft:
        write_file(draft, sentences, format, mark or UNKNOWN_MARK, style)
        _compare(sentences, _read_back(draft, sentences, format, mark, scheme, style.unit), format)
    if ruled_out and not keeps_texts:
        logger.warning(f"tags cannot hold the {ruled_out:,} spans that were ruled out, which the format spans can")
    if inner:
        logger.warning(f"tags cannot hold the {inner:,} spans that overlap a longer one, which the format spans can")
    if had_text > has_text:
        why = "their words were changed, or tags made unknown" if keeps_texts else "the format spans would keep them"
        logger.warning(
            f"{had_text - has_text:,} texts with character spans are written as lists of words and tags, which can "
            f"train a worse model for raw text: {why}"
        )


def _count_inner_spans(sentence: Sentence, keeps_columns: bool) -> int:
    """Count the spans that neither a sentence's tags nor any of its columns hold."""
    inner = sentence.inner_spans()
    return len(inner and set(inner).difference(*map(read_spans, sentence.columns.values() if keeps_columns else ())))


def _read_back(
    path: Path, sentences: Sequence[Sentence], format: str, mark: str | None, scheme: str, unit: str
) -> list[Sentence]:
    """Read a file that was just written, stating its layout so that nothing is guessed."""
    columns = Columns(word=1, tag=-1, unknown_tag=mark) if format == "conll" else Columns(unknown_tag=mark)
    if format == "conllu":
        columns = replace(columns, tag=tag_field({name for sentence in sentences for name in sentence.columns}))
    readers = logging.getLogger("hf_neurocrf")
    level = readers.level
    readers.setLevel(logging.ERROR)  # their warnings would be about the draft
    try:
        return read_corpus(
            path,
            columns,
            scheme=scheme,
            format=format,
            delimiter="," if format == "csv" else "tab",
            header=format != "conll",
            keep_all=True,
            offsets=unit,
        )
    except NeuroCRFError as error:
        reason = str(error).replace(str(path), "line", 1)
        raise NeuroCRFError(f"{format} cannot hold these words and tags, which jsonl can ({reason})") from error
    finally:
        readers.setLevel(level)


def _compare(sentences: Sequence[Sentence], found: Sequence[Sentence], format: str) -> None:
    """Compare the sentences with those read back. Raise if a word, tag, text or span changed, and log other losses."""
    lost: Counter[str] = Counter()
    lost["an empty list of words"] = sum(not s.words for s in sentences) - sum(not s.words for s in found)
    sentences, found = ([sentence for sentence in side if sentence.words] for side in (sentences, found))
    for before, after in zip_longest(sentences, found):
        if after is None or before is None or not _has_same_labels(before, after):
            shown = list(zip((before or after).words, (before or after).tags, strict=True))
            advice = "" if format == "jsonl" else ", which jsonl can"
            raise NeuroCRFError(f"{format} cannot hold the sentence {shown!r:.200}{advice}")
        fields = {**after.columns, "text": after.source and after.source.text, **after.notes, **_fields(after)}
        lost.update(
            f"the column {name}"
            for name, values in before.columns.items()
            if list(values) not in (*after.columns.values(), after.notes.get(name))
        )
        lost.update(f"the field {name}" for name, note in _fields(before).items() if fields.get(name) != note)
        lost["the record of incomplete labels"] += bool(before.marked)
        lost["the name of a document"] += own_document(before) not in ("", own_document(after))
    if any(sentence.document is not None for sentence in sentences):
        lost["the start of a document"] = sum(map(ne, document_starts(sentences), document_starts(found)))
    for what, count in (+lost).items():  # unary plus keeps only the positive counts
        logger.warning(
            f"{format} cannot hold {printable(what)}, which {count:,} sentences have: "
            "the new file lacks it, or has it under another name or as plain text"
        )


def _has_same_labels(before: Sentence, after: Sentence) -> bool:
    if before.source and after.source:
        own, found = ((text.text, sorted(text.spans)) for text in (before.source, after.source))
        return own == found and list(before.words) == after.words
    return before.source is None and (list(before.words), list(before.tags)) == (after.words, after.tags)


def _fields(sentence: Sentence) -> dict[str, Any]:
    """Return a sentence's notes, without those that only say which document it is in."""
    own = str(sentence.document).removeprefix(f"{sentence.file}, ")
    notes = {name: note for name, note in sentence.notes.items() if named_document({name: note}) != own}
    notes.pop("docstart", None)
    if comments := sentence.note_lines("comments"):
        notes["comments"] = [line for line in comments if opened_document([line]) is None] or None
    return notes
