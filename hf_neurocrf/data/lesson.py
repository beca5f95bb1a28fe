"""What a teacher knows of a text: the probability of each likely span."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_neurocrf.tags.offsets import Ranges
from hf_neurocrf.tags.spans import Span


class UnitLesson(NamedTuple):
    """A lesson as the marginals of a student's own units."""

    types: Sequence[str]
    marginals: np.ndarray  # (T, 4, C): that a unit is a whole span of a type, or its first, a middle or its last unit

    def within(self, part: slice) -> "UnitLesson":
        """Return the lesson of some of the units."""
        return UnitLesson(self.types, self.marginals[part])


class Lesson(NamedTuple):
    """The spans of characters that a teacher finds likely in one text."""

    types: Sequence[str]
    spans: np.ndarray  # (S, 4): the start, the stop, the index of the type, and the probability
    ranges: Ranges = ()  # for plain tags, where the teacher's words stand; any other text is split by the student

    def by_layer(self, layers: Sequence[Sequence[Span]], left_out: Sequence[Span]) -> list["Lesson"]:
        """Deal the likely spans into the layers that hold the best ones, and drop those that were `left_out` of them.

        A span that is in a layer stays there. Any other goes one above the highest layer that has a span inside it.
        """
        if len(layers) == 1 and not left_out:
            return [self]
        begins, ends = self.spans[:, :2].T
        places = np.zeros(len(self.spans), int)
        for number, layer in enumerate(layers[:-1], 1):
            starts, stops = np.array([*(span[:2] for span in layer), (np.inf, np.inf)]).T
            first = starts.searchsorted(begins)
            places[(stops[first] <= ends) & ((starts[first] > begins) | (stops[first] < ends))] = number
        own = {span: number for number, layer in enumerate([*layers, left_out]) for span in layer}
        for index, (start, stop, kind) in enumerate(self.spans[:, :3].astype(int).tolist()):
            places[index] = own.get(Span(start, stop, self.types[kind]), places[index])
        return [self._replace(spans=self.spans[places == number]) for number in range(len(layers))]

    def over(self, ranges: Ranges) -> UnitLesson:
        """Return the lesson of these units. A span that cuts a unit takes in all of it, as a gold span does."""
        (starts, stops), (begins, ends, kinds, probabilities) = np.reshape(ranges, (-1, 2)).T, self.spans.T
        first, last = stops.searchsorted(begins, "right"), starts.searchsorted(ends) - 1
        values, kinds = np.zeros((len(ranges), 4, len(self.types)), np.float32), kinds.astype(int)
        single, longer = first == last, first < last
        for words, place, chosen in [(first, 0, single), (first, 1, longer), (last, 3, longer)]:
            np.add.at(values, (words[chosen], place, kinds[chosen]), probabilities[chosen])
        # A word is in the middle of the spans that opened before it, and that close after it.
        values[:, 2] = ((values[:, 1] - values[:, 3]).cumsum(0, float) - values[:, 1]).clip(min=0)
        return UnitLesson(self.types, values)
