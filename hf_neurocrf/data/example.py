"""Labelled data inside training: an `Example` for each text or sentence, and a `Passage` for each chain."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from hf_neurocrf.data.lesson import Lesson, UnitLesson
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.tags.known import Known, certain_tags, possible_tags, read_tags
from hf_neurocrf.tags.layers import in_layers
from hf_neurocrf.tags.offsets import over_characters
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.splitting import DOCUMENT_WORDS


@dataclass(frozen=True, slots=True)
class Example:
    """A text or some given words, with its spans and what is known beside them. It is in no scheme.

    Attributes:
        origin: the `Sentence` that it was made from, which is what gets scored if it is held out.
        text: the text, or None if the words are given.
        words: the given words, or none if there is a text, which each model splits in its own way.
        spans: its spans, from left to right. Those of a text count characters, and any others count words. They may
            overlap. A plain tag is a span of one word.
        known: what its spans leave open.
        columns: further values for each given word, by name.
        document: any name for the document that it is part of.
        lesson: what a teacher finds likely in it.
        layers: how many layers its spans are dealt into, which is as many as the model has.
    """

    origin: Sentence = field(repr=False)
    text: str | None
    words: Sequence[str]
    spans: Sequence[Span]
    known: Known
    columns: Mapping[str, Sequence[str]]
    document: Hashable
    lesson: Lesson | None = None
    layers: int = 1

    @classmethod
    def of(cls, sentence: Sentence, scheme: Scheme, lesson: Lesson | None = None) -> Self:
        """Convert a sentence whose tags are in `scheme`. This alone decides whether its text or its words count."""
        if source := sentence.annotation:
            undecided = frozenset(offset for start, stop in source.undecided for offset in range(start, stop))
            known = Known(marked=sentence.marked, ruled_out=source.ruled_out, undecided=undecided)
            return cls(sentence, source.text, (), source.spans, known, {}, sentence.document, lesson)
        spans, known = read_tags(sentence.tags, scheme)
        spans, known = sorted([*spans, *sentence.inner_spans()]), known._replace(marked=sentence.marked)
        return cls(sentence, None, sentence.words, spans, known, sentence.columns, sentence.document, lesson)

    @property
    def is_document(self) -> bool:
        """Whether it is split into passages before a model reads it."""
        return self.text is not None or len(self.words) > DOCUMENT_WORDS

    def by_layer(self) -> list[tuple[Sequence[Span], Lesson | None]]:
        """Return the spans and the lesson of each of its `layers`, innermost first."""
        layers = in_layers(self.spans, self.layers)
        if not (lesson := self.lesson):
            return [(spans, None) for spans in layers]
        left_out = sorted(set(self.spans).difference(*layers))
        placed = [
            each if self.text is not None else over_characters(each, lesson.ranges) for each in (left_out, *layers)
        ]
        return list(zip(layers, lesson.by_layer(placed[1:], placed[0]), strict=True))


@dataclass(frozen=True, slots=True)
class Passage:
    """One chain's units, and the part of an example that falls there. Its spans count its units, and do not overlap.

    Attributes:
        words: the units, as the model gets them.
        spans, known, columns, lesson: as an `Example` has them, for these units.
        document: a name that it shares with the passages that are its context.
        first_unit: the index of its first unit among the example's.
        in_address: for the units of a text, whether each is part of something like an email address or an id.
        outer: the same units with the spans and the lesson of each further layer.
    """

    words: Sequence[str]
    spans: Sequence[Span]
    known: Known
    columns: Mapping[str, Sequence[str]]
    document: Hashable
    lesson: UnitLesson | None = None
    first_unit: int = 0
    in_address: Sequence[bool] = ()
    outer: Sequence["Passage"] = ()

    @property
    def layers(self) -> list["Passage"]:
        """Itself, and then its `outer` layers."""
        return [self, *self.outer]

    @property
    def says_something(self) -> bool:
        """Whether it can teach. Where no type is complete, a passage without a mark was probably never read."""
        return self.known.has_complete_type or bool(self.known.ruled_out) or any(each.spans for each in self.layers)

    def possible_tags(self, scheme: Scheme) -> list[frozenset[str]]:
        """Return the tags that each unit may have in a scheme. The set is empty for a unit that is unknown."""
        return possible_tags(self.spans, self.known, len(self.words), scheme)

    def as_sentence(self, scheme: Scheme) -> Sentence:
        """Return its own layer as a sentence, with tags in `scheme`."""
        tags = certain_tags(self.possible_tags(scheme))
        return Sentence(self.words, tags, self.columns, document=self.document, marked=self.known.marked)
