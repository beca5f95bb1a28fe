"""`Sentence`, in which users give and get labelled data."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import printable
from hf_neurocrf.tags.layers import inner_spans
from hf_neurocrf.tags.offsets import over_characters, over_units, without_overlaps
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, parse_tag, read_spans


@dataclass(frozen=True)
class AnnotatedText:
    """A text with the character spans that were marked in it.

    Attributes:
        text: the text.
        spans: all its spans, from left to right, even those that overlap.
        ranges: where each word of its `Sentence` stands in the text.
        ids: the fields that identify its record, such as "id".
        ruled_out: spans that were judged to be wrong.
        undecided: the start and end of each place where partial labels could not have marked a span, so that their
            silence there says nothing.
    """

    text: str
    spans: Sequence[Span]
    ranges: Sequence[tuple[int, int]]
    ids: Mapping[str, Any] = field(default_factory=dict)
    ruled_out: Sequence[Span] = ()
    undecided: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Sentence:
    """Holds one sentence's words and tags. A corpus is a list of these.

    Args:
        words: the words, already split.
        tags: a tag for each word. The empty string is an unknown tag, for a word that was left unlabelled.
        columns: extra columns by name, each with a string for each word, such as `{"pos": ["DT", "NN"]}`.
        notes: whatever else the file said of the sentence, such as its comments or its id. Without `keep_all=True`,
            `read_corpus` keeps only a record's ids. Comparisons ignore it.
        source: for a text with character spans, that text and those spans, which `annotation` returns.
        place: the file and the line or record at which `read_corpus` found its first word, such as "train.txt:120".
        document: any name for the document that it is part of. A model that was trained with `context` reads
            consecutive sentences of one document together. `read_corpus` sets it where the file marks documents.
        file: the file or folder that `read_corpus` read it from. Each file speaks only for the types that it marks.
            Of a text that several files hold, `train` takes the last one's copy.
        marked: for each type that was looked for in it, the share of its spans that were marked: 1 if all were. Spans
            of other types may stand unmarked in it. By default it is complete for the types that its file marks.
            `only_types` and `partly_labelled` set it.

    Raises:
        NeuroCRFError: if the words, the tags or a column is not a list of strings, or if their lengths differ.

    Examples:
        >>> from hf_neurocrf import Sentence
        >>> sentence = Sentence(["Ada", "left"], ["B-PER", "O"], columns={"pos": ["NNP", "VBD"]})
        >>> list(zip(sentence.words, sentence.columns["pos"], sentence.tags))
        [('Ada', 'NNP', 'B-PER'), ('left', 'VBD', 'O')]
    """

    words: Sequence[str]
    tags: Sequence[str]
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    source: AnnotatedText | None = field(default=None, compare=False, repr=False)
    place: str | None = field(default=None, compare=False, repr=False)
    document: Hashable = field(default=None, compare=False, repr=False)
    file: str | None = field(default=None, compare=False, repr=False)
    marked: Mapping[str, float] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, values in [("words", self.words), ("tags", self.tags), *self.columns.items()]:
            if isinstance(values, str) or not all(isinstance(value, str) for value in values):
                raise NeuroCRFError(f"{name} must be a list of strings, got {values!r:.80}")
            if len(values) != len(self.words):
                raise NeuroCRFError(f"a sentence has {len(self.words)} words but {len(values)} values for {name}")

    @property
    def annotation(self) -> AnnotatedText | None:
        """The text and the character spans that training and scoring go by, or None if they go by words and tags.

        They go by words and tags if there is no `source`, if the sentence has columns, which raw text would lack, or
        if its words were changed or a tag made unknown after it was read. Other changes to its tags change the spans.
        """
        source = self.source
        if source is None or self.columns or list(self.words) != [source.text[a:b] for a, b in source.ranges]:
            return None
        if UNKNOWN in self.tags and (self.marked is None or 1 in self.marked.values()):  # else `marked` says as much
            return None
        marked, tagged = over_units(without_overlaps(source.spans), source.ranges), read_spans(self.tags)
        if tagged == marked:
            return source
        is_io = all(parse_tag(tag).prefix in ("", "I", OUTSIDE) for tag in self.tags)  # IO cannot keep spans apart
        if is_io and _types_by_word(tagged) == _types_by_word(marked):
            return source
        return replace(source, spans=over_characters(tagged, source.ranges))

    def as_text(self) -> tuple[str, Sequence[Span]]:
        """Return its text and its character spans. Words that came split are joined by spaces."""
        if source := self.annotation:
            return source.text, source.spans
        starts = [0, *accumulate(len(word) + 1 for word in self.words)]
        spans = sorted([*read_spans(self.tags), *self.inner_spans()])
        return " ".join(self.words), [Span(starts[a], starts[b] - 1, kind) for a, b, kind in spans]

    def inner_spans(self) -> list[Span]:
        """Return the spans of words that its tags cannot hold, since each overlaps a span that is no shorter.

        Only a sentence with a `source` has any, and it loses them if the spans in its tags are changed.
        """
        source = self.source
        if source is None or not (inner := inner_spans(source.spans)) or len(source.ranges) != len(self.words):
            return []
        if (tagged := read_spans(self.tags)) != over_units(without_overlaps(source.spans), source.ranges):
            return []
        return sorted({span for each in inner for span in over_units([each], source.ranges)}.difference(tagged))

    def note_lines(self, name: str) -> list[str]:
        """Return a note that consists of lines of text.

        Args:
            name: the note's key in `notes`, such as "comments".

        Returns:
            The lines, or an empty list if the note is missing or is not a list of strings.
        """
        note = self.notes.get(name)
        return note if isinstance(note, list) and all(isinstance(line, str) for line in note) else []


def row_name(corpus: Sequence[Sentence]) -> str:
    """Return what a message calls one of a corpus's rows: "text" if they came with character spans, or "sentence"."""
    return "text" if len(corpus) and corpus[0].source else "sentence"


def file_name(corpus: Sequence[Sentence]) -> str:
    """Return what a message calls the sentences of one file."""
    return printable((corpus[0].file if corpus else None) or "the data")


def marked_types(sentences: Iterable[Sentence]) -> set[str]:
    """Return the types of which some sentences have a span. Their tags must be those of spans."""
    tags: set[str] = set()
    overlapping: set[str] = set()
    for sentence in sentences:
        tags.update(sentence.tags)
        if sentence.source and {span.type for span in sentence.source.spans} - {parse_tag(tag).type for tag in tags}:
            overlapping.update(span.type for span in sentence.as_text()[1])
    return {kind for _, kind in map(parse_tag, tags) if kind is not None} | overlapping


def _types_by_word(spans: Sequence[Span]) -> dict[int, str]:
    return {word: span.type for span in spans for word in range(span.start, span.stop)}
