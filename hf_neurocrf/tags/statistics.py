"""What a corpus's tags hold: sizes, labels, and how much one label says about the next."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from math import log2
from statistics import fmean
from typing import Any

from hf_neurocrf.messages import printable
from hf_neurocrf.tags.schemes import SCHEMES, Scheme
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN, Span, parse_tag, type_name

_LABELS_SHOWN = 50
_STRONG_DEPENDENCE = 1.0  # bits: full rank gains at CoNLL-2000's 1.5, and not at CoNLL-2003's 0.4
_WEAK_DEPENDENCE = 0.1


@dataclass(frozen=True)
class Statistics:
    """The sizes, labels and label entropies of one part of a corpus.

    Entropies are in bits. For span tags they are taken over BIOES labels, with a sentence's start counted as O. A text
    with character spans counts as one sentence.

    `neurocrf stats --json` prints these fields, and adds `advice`, `warnings`, the share of the words that each source
    of vectors covers as `vector_coverage`, and the same fields for any `validation` and `test` data.
    """

    sentences: int
    words: int
    segments: int  # spans; 0 for plain tags
    scheme: str
    labels: dict[str, int]  # the number of words with each label
    unknown_tags: int
    repaired_transitions: int  # the transitions that the scheme forbids
    longest_sentence: int
    words_in_segments: int
    mean_segment_length: float
    one_word_segments: float  # as a fraction of all spans
    label_entropy: float
    conditional_entropy: float  # of a label, given the one before
    mutual_information: float
    types: dict[str, int]  # the number of spans of each type
    inner_segments: int  # the spans that overlap one that is no shorter

    def summary(self, rows: str = "sentences") -> str:
        """Describe the sizes and the labels in one line. `rows` is what to call the sentences."""
        names = [printable(label) for label in self.labels]
        shown = ", ".join(names[:_LABELS_SHOWN]) + (", ..." if len(names) > _LABELS_SHOWN else "")
        counts = [f"{self.sentences:,} {rows}", f"{self.words:,} words"]
        counts += [f"{self.unknown_tags:,} of them unlabelled"] if self.unknown_tags else []
        counts += [f"{self.segments:,} spans"] if self.scheme != "plain" else []
        return f"{', '.join(counts)}; {len(names)} labels in {self.scheme}: {shown}"

    def advice(self) -> str:
        """Suggest a head. This is only a rule of thumb, since the NeuroCRF paper compares heads on two corpora."""
        if self.mutual_information < _WEAK_DEPENDENCE:
            return "A label says little about the next, so a CRF should gain little over the softmax head."
        if self.mutual_information < _STRONG_DEPENDENCE:
            return "Start with the low-rank head, which is the default: a label says only a fair amount about the next."
        return "A label says much about the next, so try the full-rank head beside the default, low-rank one."


def describe_tags(sentences: Iterable[Sequence[str]], scheme: Scheme, inner: Sequence[Span] = ()) -> Statistics:
    """Compute a corpus's statistics in one pass over its tags, with the `inner` spans, which those cannot hold.

    No span or pair of labels crosses an unknown tag.
    """
    labels: Counter[str] = Counter()
    sentence_lengths: Counter[int] = Counter()
    span_lengths: Counter[int] = Counter()
    types: Counter[str] = Counter(type_name(span.type) for span in inner)
    pairs: Counter[tuple[str, str]] = Counter()
    start_state = OUTSIDE if scheme.has_spans else UNKNOWN
    illegal = 0
    for tags in sentences:
        labels.update(tags)
        sentence_lengths[len(tags)] += 1
        illegal += scheme.count_illegal(tags)
        for stretch in (list(run) for known, run in groupby(tags, lambda tag: tag != UNKNOWN) if known):
            if scheme.has_spans:
                spans = scheme.read(stretch)
                span_lengths.update(span.stop - span.start for span in spans)
                types.update(type_name(span.type) for span in spans)
            states = SCHEMES["BIOES"].rewrite(stretch) if scheme.has_spans else stretch
            pairs.update(pairwise([start_state, *states]))
    previous_entropy = _entropy(_totals(pairs, side=0))
    label_entropy = _entropy(_totals(pairs, side=1))
    # H(label | previous) = H(previous, label) - H(previous), which rounding can take just below 0.
    conditional_entropy = max(_entropy(pairs) - previous_entropy, 0.0)
    words = labels.total()
    unknown_tags = labels.pop(UNKNOWN, 0)
    words_in_spans = sum(length * count for length, count in span_lengths.items())
    span_lengths.update(span.stop - span.start for span in inner)
    return Statistics(
        sentences=sentence_lengths.total(),
        words=words,
        segments=span_lengths.total(),
        scheme=scheme.name,
        labels=dict(sorted(labels.items())),
        unknown_tags=unknown_tags,
        repaired_transitions=illegal,
        longest_sentence=max(sentence_lengths, default=0),
        words_in_segments=words_in_spans,
        mean_segment_length=fmean(span_lengths, span_lengths.values()) if span_lengths else 0.0,
        one_word_segments=span_lengths[1] / max(span_lengths.total(), 1),
        label_entropy=label_entropy,
        conditional_entropy=conditional_entropy,
        mutual_information=max(label_entropy - conditional_entropy, 0.0),
        types=dict(sorted(types.items())),
        inner_segments=len(inner),
    )


def find_problems(parts: Mapping[str, Statistics], other_types: Collection[str] = ()) -> list[str]:
    """Return warnings about illegal transitions, labels not seen in training, and labels that differ only in case.

    `parts` holds the statistics of each part of a corpus by its name. The first part is the training data. It
    need not hold the labels of `other_types`, which the model learns in some other way.
    """
    problems = []
    first, *held_out = parts
    for name, part in parts.items():
        if part.repaired_transitions:
            action = "found" if name == "test" else "repaired"
            problems.append(
                f"{action} {part.repaired_transitions:,} transitions that {part.scheme} forbids in the {name} data: "
                "a tag that cannot continue the span before it ends that span, and opens a new one unless it is O"
            )
    for name in held_out:
        unseen = sorted(parts[name].labels.keys() - parts[first].labels.keys())
        if new := [label for label in unseen if not other_types or parse_tag(label).type not in (None, *other_types)]:
            problems.append(f"labels found in the {name} data but not in the {first} data: {', '.join(new)}")
    spellings = defaultdict(set)
    for part in parts.values():
        for label in part.labels:
            kind = label if part.scheme == "plain" else parse_tag(label).type or ""
            spellings[kind.casefold()].add(kind)
    for kinds in spellings.values():
        if len(kinds) > 1:
            problems.append(f"{' and '.join(sorted(kinds))} differ only in case, and count as different labels")
    return list(map(printable, problems))


def _totals(pairs: Counter[tuple[str, str]], side: int) -> Counter[str]:
    """Sum the counts of pairs by their first label if `side` is 0, or by their second if it is 1."""
    totals: Counter[str] = Counter()
    for pair, count in pairs.items():
        totals[pair[side]] += count
    return totals


def _entropy(counts: Counter[Any]) -> float:
    total = counts.total()
    return sum((count / total * log2(total / count) for count in counts.values()), 0.0)
