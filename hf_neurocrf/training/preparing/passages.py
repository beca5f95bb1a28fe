"""Examples as passages to train on. A text is split as it will be in tagging, and only then are its spans placed."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from hf_neurocrf.corpus.annotated_texts import with_word_spans
from hf_neurocrf.data.example import Example, Passage
from hf_neurocrf.data.lesson import UnitLesson
from hf_neurocrf.tags.offsets import over_units, reachable, spans_within
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.addresses import in_address
from hf_neurocrf.text.splitting import DOCUMENT_WORDS, Splitting, TokenRanges
from hf_neurocrf.training.preparing.examples import OnDisk

_ROW_WORDS = 128  # a passage of more than DOCUMENT_WORDS is cut into rows of about this many


def as_passages(
    examples: Sequence[Example], splitting: Splitting, token_ranges: TokenRanges | None
) -> Sequence[Passage]:
    """Return the passages that say something. A dataset's stay on disk, unless it holds a document."""
    if isinstance(examples, OnDisk) and not any(example.is_document for example in examples):
        return whole_passages(examples, splitting)
    rows = (row for number, each in enumerate(examples) for row in passages_of(each, number, splitting, token_ranges))
    return [row for row in rows if row.says_something]


def whole_passages(examples: Sequence[Example], splitting: Splitting) -> Sequence[Passage]:
    """Return one passage for each example of given words that says something, however long it is."""
    if isinstance(examples, OnDisk):
        convert = examples.convert
        return OnDisk(examples.sentences, lambda sentence: _whole(convert(sentence), splitting))
    return [row for example in examples if (row := _whole(example, splitting)).says_something]


def passages_of(example: Example, number: int, splitting: Splitting, token_ranges: TokenRanges | None) -> list[Passage]:
    """Split a text, or a list of words as long as a document, into its passages. Any other example is one.

    A span that cuts a unit is widened to the whole of it, and one that crosses a break in a text becomes two.

    Args:
        example: the example.
        number: its place in the corpus, which names the passages' document unless it has one.
        splitting, token_ranges: how to split it.
    """
    if not example.is_document:
        return [_whole(example, splitting)]
    document = f"example {number}" if example.document is None else example.document
    if example.text is None:
        free = _free_edges(whole := _whole(example, splitting))
        # A break that would cut a span is undone, since labels that are given word by word must stay as they are.
        edges = [part.start for part in splitting.join(example.words).passages if part.start in free]
        return list(_cut(whole, map(slice, edges, [*edges[1:], len(example.words)]), document))
    split = splitting.split(example.text, token_ranges)
    private = in_address(example.text, split.ranges)
    known = example.known
    if known.ruled_out:  # one that cuts a unit cannot be found anyway
        exact = reachable(known.ruled_out, split.ranges, split.passages)
        known = known._replace(ruled_out=[over_units([span], split.ranges)[0] for span in exact])
    if known.undecided:
        units = (index for index, unit in enumerate(split.ranges) if not known.undecided.isdisjoint(range(*unit)))
        known = known._replace(undecided=frozenset(units))
    layers = [
        (over_units(spans, split.ranges), lesson.over(split.ranges) if lesson else None)
        for spans, lesson in example.by_layer()
    ]
    whole = _with_layers(Passage(split.words, (), known, split.columns, None, in_address=private), layers)
    return list(_cut(whole, split.passages, document))


def as_example(passage: Passage, scheme: Scheme) -> Example:
    """Return a passage as an example of given words, with the spans of all its layers."""
    example = Example.of(passage.as_sentence(scheme), scheme)
    if not (outer := [span for layer in passage.outer for span in layer.spans]):
        return example
    spans = sorted({*example.spans, *outer})
    return replace(example, origin=with_word_spans(example.origin, spans, scheme), spans=spans)


def _whole(example: Example, splitting: Splitting) -> Passage:
    layers = [(spans, lesson.over(lesson.ranges) if lesson else None) for spans, lesson in example.by_layer()]
    words = splitting.composed(example.words)
    return _with_layers(Passage(words, (), example.known, example.columns, example.document), layers)


def _with_layers(units: Passage, layers: Iterable[tuple[Sequence[Span], UnitLesson | None]]) -> Passage:
    """Return a passage of these units, with each layer's spans and lesson."""
    first, *outer = (replace(units, spans=spans, lesson=lesson) for spans, lesson in layers)
    return replace(first, outer=outer) if outer else first


def _free_edges(whole: Passage) -> set[int]:
    """Return the indices of the units into which no span runs, or may run."""
    inside = {index for layer in whole.layers for span in layer.spans for index in range(span.start + 1, span.stop)}
    return set(range(len(whole.words))) - inside - whole.known.edges.keys()


def _cut(whole: Passage, parts: Iterable[slice], document: Hashable) -> Iterator[Passage]:
    """Yield a passage for each part, or several for one that is too long to train on. Those are cut between spans."""
    free = _free_edges(whole)
    for part in parts:
        edges = [part.start]
        if part.stop - part.start > DOCUMENT_WORDS:
            for index in range(part.start, part.stop):
                if index - edges[-1] >= _ROW_WORDS and index in free:
                    edges.append(index)
        for first, stop in pairwise([*edges, part.stop]):
            row = slice(first, stop)
            columns = {name: values[row] for name, values in whole.columns.items()}
            known, private = whole.known.within(row), whole.in_address[row]
            layers = [(spans_within(each.spans, row), each.lesson and each.lesson.within(row)) for each in whole.layers]
            yield _with_layers(Passage(whole.words[row], (), known, columns, document, None, first, private), layers)
