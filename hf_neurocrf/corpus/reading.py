"""Reading a file of any format into sentences, and checking their tags."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.columns import Columns
from hf_neurocrf.corpus.formats.registry import FORMATS, choose_format, read_groups
from hf_neurocrf.corpus.offset_units import CODE_POINTS, READINGS
from hf_neurocrf.corpus.roles import (
    GOLD_NAMES,
    PREDICTED_NAMES,
    UNNAMED,
    RawSentence,
    Request,
    Role,
    corpus_roles,
    empty_tag_advice,
)
from hf_neurocrf.corpus.spellings import usual_spellings
from hf_neurocrf.corpus.tag_columns import JOINED, further_layers, with_all_spans, with_joined_tags_apart
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.problems import Problems
from hf_neurocrf.limits import MAX_LABELS, MAX_WORDS
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN


def read_corpus(
    path: str | Path,
    columns: Columns | None = None,
    *,
    scheme: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    keep_all: bool = False,
    on_error: str = "stop",
    comments: str | None = None,
    offsets: str | None = None,
    label_names: Sequence[str] | None = None,
    span_keys: Sequence[str] | None = None,
) -> list[Sentence]:
    """Read a tagged corpus from CoNLL columns, CoNLL-U, CSV, TSV, JSON, JSON Lines, Parquet, XML or brat.

    A record or a row may hold a sentence's words and tags, one word and its tag, or a text with spans. The spans may
    be offsets under any of the usual names, strings without offsets, or markup in the text. Such a text may be a whole
    document, and is kept as its sentence's `annotation`. A file may be compressed by gzip or zip.

    Args:
        path: the file, a folder of brat's files, or "-" for standard input.
        columns: which columns hold the words, the tags and any extra columns. By default they are found by their usual
            names, or else are a table's first and last.
        scheme: the tagging scheme to check the tags against, such as "IOB2" or "plain". By default it is recognised.
            Character spans become tags in this scheme, or else in IOB2.
        encoding: the file's text encoding.
        format: "conll", "conllu", "csv", "tsv", "json", "jsonl", "spans", "label-studio", "parquet", "xml" or
            "brat". By default the file's suffix and first lines say.
        delimiter: the character between a table's cells, or "tab". By default it is found from the first lines.
        header: whether a row of the table names its columns. By default it is found from the first lines.
        keep_all: also keep the columns that were not asked for, in each sentence's `columns`, and its comments and
            other fields, in its `notes`.
        on_error: "stop" at a bad row or record, or "skip" it, and count it in a warning.
        comments: what a table's comment lines start with, such as "%", or "none".
        offsets: what the offsets of spans count: "code-points", "utf-16", "lf", "utf-16-lf", "graphemes", "utf-8" or
            "words", or, if a span includes its end, "code-points-inclusive" or "words-inclusive", and if it also counts
            from 1, "code-points-from-1" or "words-from-1". By default the spans say, and reading stops if most of them
            cut words.
        label_names: for tags that are integers, the name of each, from 0.
        span_keys: what a span calls its start, its end and its type, if not by usual names. Give a pair's name twice,
            and for a span that is a list, the numbers of its items.

    Returns:
        The sentences, in the file's order.

    Raises:
        NeuroCRFError: if the file cannot be read, is malformed or ambiguous, holds no sentences, or has a tag that does
            not fit the scheme. The message names the file and, where there is one, the line.

    Examples:
        >>> from hf_neurocrf import read_corpus
        >>> sentences = read_corpus("examples/data/test.conll")
        >>> len(sentences)
        20
        >>> sentences[0].words[:3], sentences[0].tags[:3]
        (['Mira', 'Oduya', 'will'], ['B-PER', 'I-PER', 'O'])
    """
    columns = columns or Columns()
    layout: dict[str, Any] = {"encoding": encoding, "delimiter": delimiter, "header": header, "comments": comments}
    meaning = {"scheme": scheme, "offsets": offsets, "label_names": label_names, "span_keys": span_keys}
    roles, layout["seeks_layers"] = corpus_roles(columns), columns.tag is None and (scheme or "").lower() != "plain"
    return _sentences(
        Path(path), roles, columns, format=format, on_error=on_error, keep_all=keep_all, **layout, **meaning
    )


def read_predicted(path: Path, columns: Columns, predicted: int | str | None, **options: Any) -> list[Sentence]:
    """Read a file of predictions as `read_corpus` does, but for its predicted labels, should it hold gold ones too."""
    word, tag, *others = corpus_roles(columns)
    tag = tag._replace(
        argument_name="predicted=...", chosen=predicted or tag.chosen, usual=(*PREDICTED_NAMES, *tag.usual)
    )
    return _sentences(
        path, [word, tag, *(each for each in others if each.holds_tags and not predicted)], columns, **options
    )


def read_predicted_texts(path: Path, **options: Any) -> tuple[list[Sentence], list[Sentence]] | None:
    """Read the gold and the predicted spans of texts, if the file is one that `write_predictions` wrote of them."""
    if path == Path("-") or not FORMATS[choose_format(path, options.get("format"))].holds_text:
        return None
    options["offsets"] = options.get("offsets") or CODE_POINTS
    with suppress(NeuroCRFError):  # any other file is read by its tags, which reports its faults
        gold, found = (read_corpus(path, Columns("text", name), **options) for name in ("spans", "entities"))
        if all(sentence.source for sentence in (*gold, *found)):
            return gold, found
    return None


def _sentences(path: Path, roles: list[Role], columns: Columns, **options: Any) -> list[Sentence]:
    sentences, groups = [], _read(path, roles, columns, **options)
    is_plain = (options.get("scheme") or "").lower() == "plain"
    groups = groups if is_plain else with_joined_tags_apart(groups)
    asked = [role.name for role in roles]
    unasked = [name for name in dict.fromkeys(name for group in groups for name in group.columns) if name not in asked]
    layers = [role.name for role in roles[2:] if role.holds_tags] + [n for n in unasked if n.startswith(JOINED)]
    if options.get("seeks_layers"):
        layers += further_layers(groups, [name for name in unasked if name not in layers], columns.unknown_tag)
    unwanted = [] if options.get("keep_all") else [*layers, *unasked]  # a reader keeps any that may hold spans
    has_documents, document, numbers = any(group.document is not None for group in groups), None, count(1)
    for group in groups:
        if group.document is not None or (has_documents and document is None):
            document = f"{path}, {group.document or UNNAMED + str(next(numbers))}"  # as `own_document` expects
        values = {name: column for name, column in group.columns.items() if name not in unwanted}
        words, tags = values.pop("word"), values.pop("tag")
        if layers and not unwanted:  # the joined tags take this column's place, and cannot hold all its spans
            values["other_tag"] = [tag or columns.unknown_tag or tag for tag in tags]
        place = f"{group.prefix}{group.numbers[0]}" if group.numbers else None
        marked = group.marked
        tags = [UNKNOWN if tag == OUTSIDE else tag for tag in tags] if marked == {} else tags
        sentences.append(Sentence(words, tags, values, group.notes, group.source, place, document, str(path), marked))
    if layers and not any(sentence.source for sentence in sentences):
        by_sentence = ([group.columns[name] for name in layers if name in group.columns] for group in groups)
        further = [
            [[UNKNOWN if tag == columns.unknown_tag else tag for tag in tags] for tags in own] for own in by_sentence
        ]
        sentences = with_all_spans(sentences, further, options.get("scheme"))
        same = [
            name for name in ("other_tag", *layers) if all(each.columns.get(name) == each.tags for each in sentences)
        ]
        sentences = [
            replace(each, columns={k: v for k, v in each.columns.items() if k not in same}) for each in sentences
        ]
    numbered = [list(map(str, range(1, len(sentence.words) + 1))) == sentence.words for sentence in sentences]
    if columns.word is None and all(numbered) and max(len(sentence.words) for sentence in sentences) > 2:
        raise NeuroCRFError(
            f"{path}: the words are 1, 2, 3 and so on: choose them with {argument('Columns(word=...)')}"
        )
    return sentences


def read_predictions(
    path: Path, columns: Columns, predicted: int | str | None, **options: Any
) -> tuple[list[list[str]], list[list[str]]]:
    """Read the gold and the predicted tags from one file, each as a list for each sentence.

    `columns.tag` and `predicted` choose their columns. By default they are found by name, or else are the last two.
    The options are those of `read_corpus`.
    """
    gold, *further = columns.tags
    if further:
        raise NeuroCRFError(
            f"one file has one column of gold tags: give one {argument('Columns(tag=...)')}, or two files"
        )
    roles = [
        Role("gold tag", "Columns(tag=...)", gold, GOLD_NAMES, position=-2, holds_tags=True),
        Role("predicted tag", "predicted=...", predicted, PREDICTED_NAMES, position=-1, holds_tags=True),
    ]
    groups = _read(path, roles, columns, **options)
    return [group.columns["gold tag"] for group in groups], [group.columns["predicted tag"] for group in groups]


def _read(
    path: Path, roles: list[Role], columns: Columns, format: str | None = None, on_error: str = "stop", **options: Any
) -> list[RawSentence]:
    """Return the sentences, with their tags checked and in their usual spelling."""
    options["problems"] = Problems(on_error)
    if (options.get("comments") or "").lower() == "none":
        options["comments"] = ""
    if (keys := options.get("span_keys")) is not None:
        if isinstance(keys, str) or len(keys) != 3 or not all(keys):
            raise NeuroCRFError(f"{argument('span_keys')} takes three names: of a span's start, its end and its type")
        options["span_keys"] = tuple(map(str, keys))
    request = Request(path, choose_format(path, format), roles, columns.sentence, columns.unknown_tag, **options)
    if request.offsets not in (None, *READINGS):
        raise NeuroCRFError(f"{argument('offsets')} must be one of {', '.join(READINGS)}; got {request.offsets!r:.40}")
    if isinstance(request.label_names, str):
        raise NeuroCRFError(f"label_names must be a list of strings, not the one string {request.label_names!r:.60}")
    if not all(request.label_names or ()):
        raise NeuroCRFError(f"one of {argument('label_names')} is empty")
    try:  # under "stop" too the whole file is read, to learn whether "skip" would help
        groups = _good_groups(read_groups(request, guess_format=format is None), request)
    except NeuroCRFError:
        request.problems.check()  # a bad row before this fault may be its cause
        raise
    tags = (tag for group in groups for role in roles if role.holds_tags for tag in group.columns[role.name])
    request.problems.has_good_rows = any(tag != OUTSIDE for tag in tags)
    request.problems.report()
    if not any(group.numbers for group in groups):
        raise NeuroCRFError(f"{path}: the file holds no sentences")
    return groups


def _good_groups(found: Iterable[RawSentence], request: Request) -> list[RawSentence]:
    """Return the sentences whose tags can all be read, with those tags in their usual spelling."""
    places: dict[str, str] = {}  # where each tag is first seen
    groups, tagged = [], [role for role in request.roles if role.holds_tags]
    for group in found:
        if len(group.numbers) > MAX_WORDS:
            raise NeuroCRFError(f"{group.prefix}{group.numbers[0]}: a sentence of over {MAX_WORDS:,} words: split it")
        if _has_its_tags(group, request):
            for role in tagged:
                for tag, number in zip(group.columns[role.name], group.numbers, strict=True):
                    if tag not in places:
                        _check_count(len(places), role, places.setdefault(tag, f"{group.prefix}{number}"))
            groups.append(group)
    places.pop(request.unknown_tag, None)  # type: ignore[arg-type]
    spellings, faults = usual_spellings(places, request)
    groups = [group for group in groups if not faults or _has_good_tags(group, faults, request)]
    for group in groups:
        for role in tagged:  # the mark for an unknown tag is the only one with no spelling
            group.columns[role.name][:] = [spellings.get(tag, UNKNOWN) for tag in group.columns[role.name]]
    return groups


def _has_good_tags(group: RawSentence, faults: dict[str, str], request: Request) -> bool:
    for role in request.roles:
        for tag, number in zip(group.columns[role.name], group.numbers, strict=True):
            if role.holds_tags and tag in faults:
                request.problems.bad_row(f"{group.prefix}{number}: {faults[tag]}")
                return False
    return True


def _has_its_tags(group: RawSentence, request: Request) -> bool:
    for role in request.roles:
        if role.holds_tags and request.unknown_tag != "" and "" in (tags := group.columns[role.name]):
            place = f"{group.prefix}{group.numbers[tags.index('')]}"
            request.problems.bad_row(f"{place}: a tag is empty; {empty_tag_advice()}")
            return False
    return True


def _check_count(seen: int, role: Role, place: str) -> None:
    if seen >= MAX_LABELS:
        raise NeuroCRFError(
            f"{place}: more than {MAX_LABELS:,} different tags; is {argument(role.argument_name)} right?"
        )
