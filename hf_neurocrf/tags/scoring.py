"""Precision, recall, F1 and accuracy of predicted tags. The span scores equal conlleval's and seqeval's."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from statistics import fmean, harmonic_mean
from typing import Any

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.tags.layers import inner_spans
from hf_neurocrf.tags.mistakes import Mistakes, find_mistakes, partial_credit
from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.schemes import Scheme
from hf_neurocrf.tags.spans import UNKNOWN, Span, type_name

Sentences = Sequence[Sequence[str]]  # each sentence's tags
Spans = list[list[Span]]  # each sentence's spans


@dataclass(frozen=True)
class TypeScores:
    """Holds the scores of one span type, such as PER, or of one plain label. A score with nothing to count is 0.

    Args:
        precision: the fraction of the predicted spans that are correct.
        recall: the fraction of the gold spans that were found.
        f1: the harmonic mean of precision and recall.
        gold: the number of gold spans, or of words with this plain label.
        predicted: the number of predicted spans, or of words given this plain label.
    """

    precision: float
    recall: float
    f1: float
    gold: int
    predicted: int


@dataclass(frozen=True)
class Figures:
    """Holds precision, recall and F1 under one way of scoring, each as a fraction from 0 to 1.

    Args:
        precision: the credit earned for each predicted span.
        recall: the credit earned for each gold span.
        f1: their harmonic mean or, in a macro average, the mean of the types' F1 scores.
    """

    precision: float
    recall: float
    f1: float

    @classmethod
    def of(cls, credit: float, gold: int, predicted: int) -> "Figures":
        """Compute the figures from counts.

        Args:
            credit: the number of correct spans, where a partly correct one may count as a half.
            gold: the number of gold spans.
            predicted: the number of predicted spans.

        Returns:
            The three figures. One whose denominator is 0 is 0.
        """
        return cls(credit / max(predicted, 1), credit / max(gold, 1), 2 * credit / max(gold + predicted, 1))


@dataclass(frozen=True)
class Scores:
    """Holds the result of comparing predicted tags with gold ones. Every score is a fraction from 0 to 1.

    Plain tags, such as parts of speech, mark no spans: `precision`, `recall`, `f1`, `strict` and `partial` are then
    None. `score_tags` leaves the fields from `macro` on None, and `Tagger.evaluate` fills them.

    Args:
        mode: how spans were read: "conlleval" (leniently), "strict" (well-formed spans only) or "plain" (no spans).
            For texts with character spans it is "offsets" or "strict offsets".
        scheme: the name of the tagging scheme.
        words: the number of words scored, which leaves out those whose gold tag is unknown.
        accuracy: the fraction of those words whose tag is right.
        precision: the fraction of the predicted spans that match a gold span in both boundaries and type.
        recall: the fraction of the gold spans that were found.
        f1: the harmonic mean of precision and recall.
        types: the scores of each span type, or of each plain label counted by word.
        macro: the unweighted mean of each figure over `types`.
        strict: the figures when only spans that are written as the scheme says are counted.
        partial: the figures with MUC's partial credit: half for exact boundaries, and half for the right type.
        errors: the mistakes, counted by kind, with the commonest listed.
        unreachable: for texts with character spans, how many gold spans cut a unit or cross a break, and so are misses.
        overlapping: for the same, how many gold spans overlap more deeply than the model has layers, and so are misses.
        inner, outer: if any spans overlap, the scores of those that overlap one that is no shorter, and of the others.
            Recall is of the spans that are so among the gold ones, and precision of those that are so as predicted.
    """

    mode: str
    scheme: str
    words: int
    accuracy: float
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    types: dict[str, TypeScores] = field(default_factory=dict)
    macro: Figures | None = None
    strict: Figures | None = None
    partial: Figures | None = None
    errors: Mistakes | None = None
    unreachable: int | None = None
    overlapping: int | None = None
    inner: TypeScores | None = None
    outer: TypeScores | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, for JSON. `inner` and `outer` are among them only if spans overlap."""
        return {name: value for name, value in asdict(self).items() if value or name not in ("inner", "outer")}

    def headline(self) -> dict[str, float]:
        """Collect the overall scores, for a log or a table.

        Returns:
            "precision", "recall", "f1" and "accuracy", by name. For plain tags, only "accuracy".
        """
        figures = {"precision": self.precision, "recall": self.recall, "f1": self.f1, "accuracy": self.accuracy}
        return {name: value for name, value in figures.items() if value is not None}


def score_tags(gold: Sentences, predicted: Sentences, scheme: Scheme, strict: bool = False) -> Scores:
    """Score predicted tags against gold ones, as conlleval does.

    Words whose gold tag is unknown (the empty string) are left out, and spans are cut where those words stood.

    Args:
        gold: the correct tags, as a list for each sentence.
        predicted: the predicted tags, in the same shape.
        scheme: the tagging scheme of both, as `scheme_of_data` returns it.
        strict: count only the spans that are written as `scheme` says. By default a span is read out of any tags, so
            that in IOB2 `O I-PER` holds one.

    Returns:
        The accuracy, the overall span scores, and the scores of each type.

    Raises:
        NeuroCRFError: if the two sides differ in the number of sentences, or in the length of one.
    """
    if list(map(len, gold)) != list(map(len, predicted)):
        raise NeuroCRFError("the gold and predicted tags must be equally many, sentence by sentence")
    gold, predicted = _known_stretches(gold, gold), _known_stretches(predicted, gold)
    pairs = [pair for sentence in zip(gold, predicted, strict=True) for pair in zip(*sentence, strict=True)]
    correct = sum(scheme.meaning(a) == scheme.meaning(b) for a, b in pairs)
    accuracy = correct / max(len(pairs), 1)
    gold_spans, predicted_spans = ([scheme.read(tags, strict) for tags in side] for side in (gold, predicted))
    overall, types = _score_spans(gold_spans, predicted_spans)
    if not scheme.has_spans:
        return Scores("plain", scheme.name, len(pairs), accuracy, types=types)
    mode = "strict" if strict else "conlleval"
    return Scores(mode, scheme.name, len(pairs), accuracy, overall.precision, overall.recall, overall.f1, types)


def score_in_detail(gold: Sentences, predicted: Sentences, scheme: Scheme, strict: bool = False) -> Scores:
    """Score as `score_tags` does, and add the macro average, the strict and partial scores, and the mistakes."""
    return with_spans(
        score_tags(gold, predicted, scheme, strict),
        *(labelled_spans(side, gold, scheme, strict) for side in (gold, predicted)),
        *(labelled_spans(side, gold, scheme, strict=True) for side in (gold, predicted)),
    )


def with_spans(scores: Scores, gold: Spans, predicted: Spans, strict_gold: Spans, strict_predicted: Spans) -> Scores:
    """Return `scores` with every figure but the accuracy worked out from these spans, which may count characters.

    The last two arguments hold only the spans that were written as the scheme says.
    """
    overall, types = _score_spans(gold, predicted)
    scores = replace(scores, types=types, macro=_macro_average(types), errors=find_mistakes(gold, predicted))
    if scores.f1 is None:
        return scores
    inner, outer = _by_depth(gold, predicted)
    return replace(
        scores,
        inner=inner,
        outer=outer,
        precision=overall.precision,
        recall=overall.recall,
        f1=overall.f1,
        strict=_figures(_exact_matches, strict_gold, strict_predicted),
        partial=_figures(partial_credit, gold, predicted),
    )


def _by_depth(gold: Spans, predicted: Spans) -> tuple[TypeScores | None, TypeScores | None]:
    """Return the scores of the inner spans and of the outer ones, or None for each if no spans overlap."""
    inner = [list(map(inner_spans, side)) for side in (gold, predicted)]
    if not any(map(any, inner)):
        return None, None
    outer = [list(map(without_overlaps, side)) for side in (gold, predicted)]

    def scores(own_gold: Spans, own_predicted: Spans) -> TypeScores:
        wanted, found = sum(map(len, own_gold)), sum(map(len, own_predicted))
        precision = sum(map(_exact_matches, gold, own_predicted)) / max(found, 1)
        recall = sum(map(_exact_matches, own_gold, predicted)) / max(wanted, 1)
        return TypeScores(precision, recall, float(harmonic_mean([precision, recall])), wanted, found)

    return scores(*inner), scores(*outer)


def _known_stretches(sentences: Sentences, gold: Sentences) -> Sentences:
    """Cut the sentences into runs of words whose gold tag is known, and drop the other words."""
    stretches = []
    for tags, gold_tags in zip(sentences, gold, strict=True):
        for is_known, pairs in groupby(zip(tags, gold_tags, strict=True), lambda pair: pair[1] != UNKNOWN):
            if is_known:
                stretches.append([tag for tag, _ in pairs])
    return stretches


def labelled_spans(sentences: Sentences, gold: Sentences, scheme: Scheme, strict: bool) -> Spans:
    """Read each sentence's spans, cut at the words whose gold tag is unknown. Positions stay those of the sentence."""
    spans = []
    for tags, gold_tags in zip(sentences, gold, strict=True):
        masked = [UNKNOWN if gold_tag == UNKNOWN else tag for tag, gold_tag in zip(tags, gold_tags, strict=True)]
        spans.append(scheme.read(masked, strict))
    return spans


def _score_spans(gold: Spans, predicted: Spans) -> tuple[TypeScores, dict[str, TypeScores]]:
    """Return the scores of all spans together, and of each type in sorted order."""
    in_gold = Counter(span.type for spans in gold for span in spans)
    in_predicted = Counter(span.type for spans in predicted for span in spans)
    correct: Counter[str] = Counter()
    for gold_spans, predicted_spans in zip(gold, predicted, strict=True):
        correct.update(span.type for span in set(gold_spans) & set(predicted_spans))
    types = {
        type_name(name): _type_scores(correct[name], in_gold[name], in_predicted[name])
        for name in sorted(in_gold | in_predicted)
    }
    return _type_scores(correct.total(), in_gold.total(), in_predicted.total()), types


def _type_scores(correct: int, gold: int, predicted: int) -> TypeScores:
    precision, recall = correct / max(predicted, 1), correct / max(gold, 1)
    # This is seqeval's form of F1. The one in `Figures.of` is equal, but may round differently in the last bit.
    f1 = 2 * precision * recall / (precision + recall) if correct else 0.0
    return TypeScores(precision, recall, f1, gold, predicted)


def _macro_average(types: dict[str, TypeScores]) -> Figures:
    if not types:
        return Figures(0.0, 0.0, 0.0)
    return Figures(
        precision=fmean(row.precision for row in types.values()),
        recall=fmean(row.recall for row in types.values()),
        f1=fmean(row.f1 for row in types.values()),
    )


def _exact_matches(gold: list[Span], predicted: list[Span]) -> int:
    return len(set(gold) & set(predicted))


def _figures(credit: Callable[[list[Span], list[Span]], float], gold: Spans, predicted: Spans) -> Figures:
    """Score a corpus, given the credit that one sentence's predicted spans earn against its gold ones."""
    earned = sum(map(credit, gold, predicted))
    return Figures.of(earned, sum(map(len, gold)), sum(map(len, predicted)))
