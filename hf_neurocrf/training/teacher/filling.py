"""Completing examples with what a teacher knows of the types that they leave open, or of spans inside spans."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hf_neurocrf.corpus.annotated_texts import with_text_spans, with_word_spans
from hf_neurocrf.corpus.sources.rounds import with_earlier_copy
from hf_neurocrf.data.example import Example
from hf_neurocrf.data.lesson import Lesson
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.messages import listed
from hf_neurocrf.tags.layers import are_nested, overlapping_groups
from hf_neurocrf.tags.offsets import over_units, reachable
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.training.preparing.examples import OnDisk
from hf_neurocrf.training.preparing.layering import flat_sources
from hf_neurocrf.training.teacher.teacher_model import Teacher

logger = logging.getLogger(__name__)

_RENAMED_SHARE, _RENAMED_COUNT = 0.7, 5


def filled_in(
    examples: Sequence[Example], teacher: Teacher, cache: Path, types: set[str], scheme: Scheme
) -> tuple[Sequence[Example], set[str]]:
    """Add the teacher's spans of these types, wherever an example is not complete for them. Its own labels win.

    Returns:
        The examples, and the types less any that the labels know by another name, as PERSON for PER.
    """
    if isinstance(examples, OnDisk):  # which are complete for every type
        return examples, types
    open_ones = [index for index, each in enumerate(examples) if any(each.known.share(kind) < 1 for kind in types)]
    if not open_ones:
        return examples, types
    inputs = [examples[index].text or examples[index] for index in open_ones]
    answers = dict(zip(open_ones, teacher.teach(inputs, cache, types, scheme), strict=True))
    if renamed := _renamed_types([(examples[i], answer) for i, answer in answers.items()], teacher):
        logger.warning(f"{teacher.name}'s {listed(renamed)} is dropped: the labels give nearly all of it another type")
        return filled_in(examples, teacher, cache, types - renamed, scheme)
    kinds = {kind for index in open_ones for kind in types if examples[index].known.share(kind) < 1}
    logger.info(f"{teacher.name} fills in {listed(kinds)}, which {len(open_ones):,} texts do not mark in full")
    return [
        _filled(each, answers[i], scheme, teacher.nests) if i in answers else each for i, each in enumerate(examples)
    ], types


def with_nested_spans(
    examples: Sequence[Example], teacher: Teacher, cache: Path, types: set[str], scheme: Scheme
) -> Sequence[Example]:
    """Add to the sources that mark no overlaps a nested teacher's spans of these types inside and around theirs.

    They would otherwise teach that nothing nests, and would put outer spans in the layer of the inner ones.
    """
    listed_ones = list(examples)
    if not (flat := flat_sources(listed_ones)):
        return examples
    chosen = [index for index, each in enumerate(listed_ones) if each.spans and each.origin.file in flat]
    answers = teacher.teach([listed_ones[index].text or listed_ones[index] for index in chosen], cache, types, scheme)
    before = sum(len(each.spans) for each in listed_ones)
    for index, answer in zip(chosen, answers, strict=True):
        listed_ones[index] = _with_nested(listed_ones[index], answer.spans, scheme)
    added, names = sum(len(each.spans) for each in listed_ones) - before, listed(name or "the data" for name in flat)
    logger.info(f"{names}: no spans overlap, so {teacher.name} adds the {added:,} that it finds inside or around them")
    return listed_ones


def _with_nested(example: Example, found: Sequence[Span], scheme: Scheme) -> Example:
    """Add the spans of characters that nest with the example's own. It loses its lesson, which lacks them."""
    if example.text is None:
        ranges = Splitting(breaks=()).join(example.words).ranges
        found = [span for each in reachable(found, ranges, [slice(None)]) for span in over_units([each], ranges)]
    own, added = set(example.spans), []
    for group in overlapping_groups({*own, *found}.difference(example.known.ruled_out)):
        marked = own.intersection(group)
        for span in set(group) - own:
            near = [each for each in marked if each.start < span.stop and span.start < each.stop]
            added += [span] if near and all(are_nested(each, span) for each in near) else []
    if not added:
        return example
    spans = sorted([*own, *added])
    with_spans = with_word_spans if example.text is None else with_text_spans
    return replace(example, origin=with_spans(example.origin, spans, scheme), spans=spans, lesson=None)


def _renamed_types(pairs: Sequence[tuple[Example, Example]], teacher: Teacher) -> set[str]:
    """Return the teacher's types that have nearly the same names as one new type of the labels.

    It must hold both ways. In texts of a new kind, all that a teacher finds of a type may be a few of another's names.
    """
    found: dict[str, set[str]] = defaultdict(set)
    labelled: dict[str, set[str]] = defaultdict(set)
    for example, answer in (pair for pair in pairs if pair[0].known.marked):
        text, spans = example.origin.as_text()
        for names, own in [(found, answer.spans), (labelled, spans)]:
            for start, stop, kind in own:
                names[kind].add(text[start:stop])
    return {
        kind
        for kind, names in found.items()
        for others in (labelled[new] for new in labelled.keys() - teacher.types)
        if kind not in labelled
        if len(names & others) >= max(_RENAMED_COUNT, _RENAMED_SHARE * max(len(names), len(others)))
    }


def _filled(example: Example, answer: Example, scheme: Scheme, may_nest: bool) -> Example:
    filled = with_earlier_copy(example.origin, answer.origin, scheme, may_nest)
    return Example.of(filled, scheme, answer.lesson and _beside_labels(answer.lesson, example, filled))


def _beside_labels(lesson: Lesson, example: Example, filled: Sentence) -> Lesson:
    """Return the lesson with the example's own spans as certain, and with none in their way that `filled` lacks."""
    text, spans = example.origin.as_text()
    starts, stops, kinds = lesson.spans[:, :3].astype(int).T
    is_marked = np.zeros(len(text) + 1, int)
    for start, stop, _ in spans:
        is_marked[start + 1 : stop + 1] = 1
    marked_before = is_marked.cumsum()
    is_kept = marked_before[starts] == marked_before[stops]
    added = set(filled.as_text()[1]).difference(spans)
    for index in np.flatnonzero(~is_kept):
        is_kept[index] = (starts[index], stops[index], lesson.types[kinds[index]]) in added
    is_kept &= np.array([example.known.share(kind) < 1 for kind in lesson.types])[kinds]
    for start, stop, kind in example.known.ruled_out:
        is_kept &= (starts != start) | (stops != stop) | (np.array(lesson.types)[kinds] != kind)
    types = list(dict.fromkeys([*lesson.types, *(span.type for span in spans)]))
    certain = np.reshape([(a, b, types.index(kind), 1) for a, b, kind in spans], (-1, 4))
    ranges = Splitting(breaks=()).join(example.words).ranges
    return Lesson(types, np.concatenate([lesson.spans[is_kept], certain]), ranges)
