"""Tagging schemes. One table drives writing, checking, constraints and recognition."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain, pairwise

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.label_lists import FILLER, with_position_first, with_position_last
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, Tag, joins, parse_tag, read_spans

Transitions = Counter[tuple[str | None, str | None]]  # counts of adjacent tags; None is the edge of a sentence


class LabelError(NeuroCRFError):
    """Raised for a label that does not fit the scheme. A file reader uses `label` to find the line to report."""

    def __init__(self, message: str, label: str) -> None:
        super().__init__(message)
        self.label = label


@dataclass(frozen=True)
class Scheme:
    """Says how a tagging scheme, such as IOB2 or BIOES, writes spans as tags, and converts between the two.

    Every field but `name` is the prefix that a word gets for its place in a span. In the "plain" scheme, tags are
    whole labels, such as parts of speech, and mark no spans.

    Args:
        name: "IO", "IOB1", "IOB2", "BIOES", "BILOU", "BMES" or "plain".
        single: the prefix of a span of one word.
        first: the prefix of the first word of a longer span.
        middle: the prefix of the words between the first and the last.
        last: the prefix of the last word of a longer span.
        touching: if set, the prefix that opens a span directly after one of the same type, as B does in IOB1.
    """

    name: str
    single: str = ""
    first: str = ""
    middle: str = ""
    last: str = ""
    touching: str = ""

    @property
    def has_spans(self) -> bool:
        """Whether the tags mark spans, which is true of every scheme but "plain"."""
        return self.name != "plain"

    @property
    def prefixes(self) -> list[str]:
        """The scheme's distinct prefixes, in the order that a model's labels take.

        Prefixes that can follow the same labels stand together, which gives the kernels long runs of legal transitions.
        """
        touching = [self.touching] if self.touching else []
        return list(dict.fromkeys([self.first, self.single, self.middle, self.last, *touching]))

    def meaning(self, label: str) -> Tag | str:
        """Reduce a label to a value that is equal for all its spellings, such as B-PER and b_PER.

        Args:
            label: a label of this scheme.

        Returns:
            Its prefix and type or, in the plain scheme, the label itself.
        """
        return parse_tag(label) if self.has_spans else label

    def allows(self, previous: str | None, label: str | None) -> bool:
        """Check whether one label may directly follow another.

        Args:
            previous: the earlier label, or None for the start of the sentence.
            label: the later label, or None for the end of the sentence.

        Returns:
            True if the transition is legal, or if either label is unknown (the empty string).
        """
        if FILLER in (previous, label):
            return False
        if not self.has_spans or UNKNOWN in (previous, label):
            return True
        before, tag = parse_tag(previous or OUTSIDE), parse_tag(label or OUTSIDE)
        if joins(before, tag):
            return True
        may_end_here = before.prefix in (OUTSIDE, self.single, self.last, self.touching)
        return may_end_here and (tag.type is None or tag.prefix in self._openers(before, tag))

    def legal_table(self, labels: Sequence[str]) -> list[list[bool]]:
        """Tabulate `allows`. Row and column 0 stand for the edges of a sentence, and the others for the labels."""
        states = [None, *labels]
        return [[self.allows(previous, label) for label in states] for previous in states]

    def _openers(self, before: Tag, tag: Tag) -> tuple[str, ...]:
        """Return the prefixes with which `tag` may open a new span after `before`."""
        return (self.touching,) if self.touching and before.type == tag.type else (self.single, self.first)

    def count_illegal(self, tags: Sequence[str]) -> int:
        """Count the transitions in a sentence that the scheme forbids.

        Args:
            tags: the sentence's tags.

        Returns:
            The count, which includes the transitions from the sentence's start and to its end.
        """
        return sum(not self.allows(previous, label) for previous, label in pairwise([None, *tags, None]))

    def read(self, tags: Sequence[str], strict: bool = False) -> list[Span]:
        """Read the spans in a sentence's tags.

        Args:
            tags: the sentence's tags.
            strict: keep only the spans that are written as the scheme says. By default a tag that cannot continue the
                span before it opens a new one, as in conlleval.

        Returns:
            The spans, from left to right. In the plain scheme, each known tag is a span of one word.
        """
        if not self.has_spans:
            return [Span(position, position + 1, tag) for position, tag in enumerate(tags) if tag != UNKNOWN]
        spans = read_spans(tags)
        if not strict:
            return spans
        given = list(map(parse_tag, tags))
        proper = list(map(parse_tag, self.write(spans, len(tags))))
        return [span for span in spans if given[span.start : span.stop] == proper[span.start : span.stop]]

    def write(self, spans: Iterable[Span], length: int) -> list[str]:
        """Write spans as tags.

        Args:
            spans: spans that do not overlap, from left to right.
            length: the number of words in the sentence.

        Returns:
            A tag for each word. Words outside every span get O.
        """
        tags = [OUTSIDE] * length
        previous = None
        for span in spans:
            words = span.stop - span.start
            prefixes = [self.single] if words == 1 else [self.first, *[self.middle] * (words - 2), self.last]
            if self.touching and previous and (previous.stop, previous.type) == (span.start, span.type):
                prefixes[0] = self.touching
            tags[span.start : span.stop] = [_label(prefix, span.type) for prefix in prefixes]
            previous = span
        return tags

    def rewrite(self, tags: Sequence[str]) -> list[str]:
        """Rewrite a sentence's tags in this scheme, keeping their spans.

        Args:
            tags: tags in any scheme. Illegal sequences are repaired.

        Returns:
            A legal sequence of tags of the same length.

        Raises:
            NeuroCRFError: if a tag is unknown (the empty string).
        """
        if UNKNOWN in tags:
            raise NeuroCRFError("tags beside an unknown one cannot be rewritten: where their span ends is unknown too")
        previous, following = [OUTSIDE, *tags], [*tags[1:], OUTSIDE]
        return list(map(_rewriter(self), previous, tags, following))

    def complete_labels(self, labels: Iterable[str]) -> list[str]:
        """List every label that this scheme needs for the span types among `labels`.

        Args:
            labels: labels in any scheme.

        Returns:
            O, if it is among `labels`, and then each prefix with each type. In the plain scheme, the labels sorted.
        """
        labels = set(labels) - {UNKNOWN}
        if not self.has_spans:
            return sorted(labels)
        types = {parse_tag(label).type for label in labels}
        span_types = sorted(name for name in types if name is not None)
        inside = [_label(prefix, name) for prefix in self.prefixes for name in span_types]
        has_outside = None in types
        return [OUTSIDE, *inside] if has_outside else inside


SCHEMES = {
    scheme.name.upper(): scheme
    for scheme in [
        Scheme("IO", single="I", first="I", middle="I", last="I"),
        Scheme("IOB1", single="I", first="I", middle="I", last="I", touching="B"),
        Scheme("IOB2", single="B", first="B", middle="I", last="I"),
        Scheme("BIOES", single="S", first="B", middle="I", last="E"),
        Scheme("BILOU", single="U", first="B", middle="I", last="L"),
        Scheme("BMES", single="S", first="B", middle="M", last="E"),
        Scheme("plain"),
    ]
}
_ALIASES = {"BIO": "IOB2", "IOBES": "BIOES", "BILUO": "BILOU", "BIOUL": "BILOU"}


def get_scheme(name: str) -> Scheme:
    """Look up a scheme by its name or an alias such as BIO, in upper or lower case."""
    try:
        return SCHEMES[_ALIASES.get(name.upper(), name.upper())]
    except KeyError:
        choices = ", ".join(scheme.name for scheme in SCHEMES.values())
        raise NeuroCRFError(f"unknown scheme {name!r}: choose from {choices}") from None


def scheme_of_labels(labels: Collection[str], name: str | None = None) -> Scheme:
    """Return the scheme called `name`, or else the one that the labels suggest. B and I alone suggest IOB2.

    Raises:
        LabelError: if a label does not fit that scheme.
    """
    labels = [label for label in labels if label != FILLER]
    tags = {label: parse_tag(label) for label in labels if parse_tag(label).type is not None}
    has_outside = len(tags) < len(set(labels) - {UNKNOWN})
    scheme = get_scheme(name) if name else _suggested(list(tags.values()), has_outside)
    if scheme.name == "IO" and tags and not any(tag.prefix for tag in tags.values()):
        return replace(scheme, single="", first="", middle="", last="")  # PER rather than I-PER
    if misfits := [label for label, tag in tags.items() if scheme.has_spans and tag.prefix not in scheme.prefixes]:
        advice = f", or name it with {argument('Columns(unknown_tag=...)')} if it marks unlabelled words"
        raise LabelError(
            f"the tag {misfits[0]!r} is not part of the {scheme.name} scheme: correct it, or set the scheme "
            f"(plain, if the tags mark no spans){advice if len(misfits) == 1 else ''}",
            misfits[0],
        )
    return scheme


def scheme_of_model(tags: Collection[str], name: str | None = None) -> Scheme:
    """Do what `scheme_of_labels` does, for all of a model's tags. I-PER without B-PER suggests IOB1."""
    scheme, parsed = scheme_of_labels(tags, name), set(map(parse_tag, tags))
    lacks_an_opener = any(tag.prefix == "I" and Tag("B", tag.type) not in parsed for tag in parsed)
    return SCHEMES["IOB1"] if not name and scheme.name == "IOB2" and lacks_an_opener else scheme


def scheme_of_data(sentences: Iterable[Sequence[str]], name: str | None = None) -> Scheme:
    """Recognise the tagging scheme of a corpus.

    The prefixes decide, except between IOB1 and IOB2, which share theirs: there the tags are taken to be in the one
    that they break less often.

    Args:
        sentences: the tags, as a list for each sentence.
        name: a scheme to check the tags against, in place of recognising one.

    Returns:
        The scheme. It is "plain" if the tags mark no spans.

    Raises:
        NeuroCRFError: if there is no scheme called `name`, or a tag does not fit the scheme.
    """
    return _scheme_of_transitions(_count_transitions(sentences), name)


def scheme_of_held_out(sentences: Iterable[Sequence[str]], trained: Scheme, name: str | None = None) -> Scheme:
    """Recognise the scheme of validation or test tags.

    They may be too few to tell it, so `trained`, the training data's scheme, is preferred if they are legal in it.
    """
    transitions = _count_transitions(sentences)
    default_name = None if trained.has_spans else trained.name  # plain tags stay plain, whatever they look like
    found = _scheme_of_transitions(transitions, name or default_name)
    if found.has_spans != trained.has_spans:
        raise NeuroCRFError(
            f"these tags are {found.name}, but the model's are {trained.name}; is {argument('Columns(tag=...)')} right?"
        )
    fits = set(found.prefixes) <= set(trained.prefixes) and all(trained.allows(*pair) for pair in transitions)
    return trained if fits and not name else found


def convert_tags(tags: Sequence[str], scheme: str) -> list[str]:
    """Rewrite one sentence's tags in another tagging scheme, keeping their spans.

    Illegal sequences are repaired by conlleval's rule: a tag that cannot continue the span before it ends that span,
    and opens a new one unless it is O.

    Args:
        tags: the sentence's tags, in any scheme that marks spans. Tags such as PER-B come back with the position last.
        scheme: the scheme to write: "IO", "IOB1", "IOB2", "BIOES", "BILOU" or "BMES". IO merges adjacent spans of one
            type.

    Returns:
        A legal sequence of tags of the same length.

    Raises:
        NeuroCRFError: if there is no such scheme, or a tag is unknown (the empty string).

    Examples:
        >>> from hf_neurocrf import convert_tags
        >>> convert_tags(["B-PER", "I-PER", "O", "B-LOC"], "BIOES")
        ['B-PER', 'E-PER', 'O', 'S-LOC']
        >>> convert_tags(["O", "I-PER", "I-LOC"], "IOB2")
        ['O', 'B-PER', 'B-LOC']
    """
    if not (turned := with_position_first(tags, evidence="BI")):
        return get_scheme(scheme).rewrite(tags)
    rewritten = get_scheme(scheme).rewrite([turned.get(tag, tag) for tag in tags])
    return [with_position_last(tag, like=min(turned)) for tag in rewritten]


@cache
def _rewriter(scheme: Scheme) -> Callable[[str, str, str], str]:
    """Return a cached function that gives a word's label in `scheme`, which depends only on three adjacent tags."""

    @lru_cache(2**16)
    def rewrite(previous: str, tag: str, following: str) -> str:
        _, label, _ = scheme.write(scheme.read([previous, tag, following]), 3)
        return label

    return rewrite


def _count_transitions(sentences: Iterable[Sequence[str]]) -> Transitions:
    return Counter(chain.from_iterable(pairwise([None, *tags, None]) for tags in sentences))


def _scheme_of_transitions(transitions: Transitions, name: str | None) -> Scheme:
    scheme = scheme_of_labels(dict.fromkeys(label for _, label in transitions if label is not None), name)
    if name or scheme.name != "IOB2":
        return scheme

    def illegal_count(candidate: Scheme) -> int:
        return sum(count for pair, count in transitions.items() if not candidate.allows(*pair))

    return min(scheme, SCHEMES["IOB1"], key=illegal_count)  # IOB2 wins a tie


def _suggested(tags: list[Tag], has_outside: bool) -> Scheme:
    """Guess a scheme from the prefixes of the tags other than O. `has_outside` says whether O occurs too."""
    prefixes = {tag.prefix for tag in tags}
    if "" in prefixes and not any(tag.prefix and tag.type for tag in tags):
        # Bare names beside O are IO types, unless the tagset is one of single letters, of which O is just another.
        is_io = has_outside and all(len(tag.type or "") > 1 for tag in tags)
        return SCHEMES["IO" if is_io else "PLAIN"]
    for marks, name in [("M", "BMES"), ("LU", "BILOU"), ("ES", "BIOES"), ("B", "IOB2")]:
        if prefixes & set(marks):
            return SCHEMES[name]
    return SCHEMES["IO"]


def _label(prefix: str, span_type: str) -> str:
    return f"{prefix}-{span_type}" if prefix and span_type else prefix or span_type
