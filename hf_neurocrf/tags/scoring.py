"""Scores of predicted tags. Span scores are seqeval's, on spans first rewritten in IOB2, which it reads rightly."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from itertools import groupby
from statistics import fmean

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.tags.mistakes import Mistakes, find_mistakes, partial_credit
from hf_neurocrf.tags.schemes import SCHEMES, Scheme
from hf_neurocrf.tags.spans import UNKNOWN, Span, type_name

Sentences = Sequence[Sequence[str]]


@dataclass(frozen=True)
class TypeScores:
    precision: float
    recall: float
    f1: float
    gold: int
    predicted: int


@dataclass(frozen=True)
class Figures:
    precision: float
    recall: float
    f1: float

    @classmethod
    def of(cls, credit: float, gold: int, predicted: int) -> "Figures":
        return cls(credit / max(predicted, 1), credit / max(gold, 1), 2 * credit / max(gold + predicted, 1))


@dataclass(frozen=True)
class Scores:
    """Fractions. Plain tags have no spans: the span scores are None, and `types` scores each label by word."""

    mode: str  # conlleval, strict or plain
    scheme: str
    words: int
    accuracy: float
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    types: dict[str, TypeScores] = field(default_factory=dict)
    # From `score_in_detail`:
    macro: Figures | None = None  # the mean of each figure over the types
    strict: Figures | None = None
    partial: Figures | None = None  # MUC's
    errors: Mistakes | None = None

    def headline(self) -> dict[str, float]:
        figures = {"precision": self.precision, "recall": self.recall, "f1": self.f1, "accuracy": self.accuracy}
        return {name: value for name, value in figures.items() if value is not None}


def score_tags(gold: Sentences, predicted: Sentences, scheme: Scheme, strict: bool = False) -> Scores:
    """As conlleval, which reads a span out of any tags; if `strict`, spans that break `scheme` do not count.

    Words whose gold tag is unknown are left out, and spans are cut where they stood.
    """
    if list(map(len, gold)) != list(map(len, predicted)):
        raise NeuroCRFError("the gold and predicted tags must be equally many, sentence by sentence")
    gold, predicted = _known_stretches(gold, gold), _known_stretches(predicted, gold)
    pairs = [pair for sentence in zip(gold, predicted, strict=True) for pair in zip(*sentence, strict=True)]
    correct = sum(scheme.meaning(a) == scheme.meaning(b) for a, b in pairs)
    accuracy = correct / max(len(pairs), 1)
    gold_spans, predicted_spans = ([scheme.read(tags, strict) for tags in side] for side in (gold, predicted))
    overall, types = _seqeval(gold_spans, predicted_spans, list(map(len, gold)))
    if not scheme.has_spans:
        return Scores("plain", scheme.name, len(pairs), accuracy, types=types)
    return Scores("strict" if strict else "conlleval", scheme.name, len(pairs), accuracy, *overall, types)


def score_in_detail(
    gold: Sentences, predicted: Sentences, scheme: Scheme, strict: bool = False, well_formed: Sentences | None = None
) -> Scores:
    """As `score_tags`, with the further scores and the errors.

    Rewriting tags in another scheme repairs them, so `well_formed` may give the spans that were right as written.
    """
    scores = score_tags(gold, predicted, scheme, strict)

    def spans(side: Sentences, strictly: bool) -> list[list[Span]]:
        rows = (zip(*pair, strict=True) for pair in zip(side, gold, strict=True))
        return [scheme.read([UNKNOWN if own == UNKNOWN else tag for tag, own in row], strictly) for row in rows]

    def figures(credit: Callable[[list[Span], list[Span]], float], *sides: list[list[Span]]) -> Figures:
        return Figures.of(sum(map(credit, *sides)), *(sum(map(len, side)) for side in sides))

    wanted, found = spans(gold, strict), spans(predicted, strict)
    by_type = [astuple(row)[:3] for row in scores.types.values()] or [(0.0, 0.0, 0.0)]
    scores = replace(
        scores, macro=Figures(*map(fmean, zip(*by_type, strict=True))), errors=find_mistakes(wanted, found)
    )
    if not scheme.has_spans:
        return scores
    exact = figures(lambda a, b: len(set(a) & set(b)), spans(gold, True), spans(well_formed or predicted, True))
    return replace(scores, strict=exact, partial=figures(partial_credit, wanted, found))


def _known_stretches(sentences: Sentences, gold: Sentences) -> Sentences:
    return [
        [tag for tag, _ in stretch]
        for sentence in zip(sentences, gold, strict=True)
        for known, stretch in groupby(zip(*sentence, strict=True), lambda pair: pair[1] != UNKNOWN)
        if known
    ]


def _seqeval(
    gold: list[list[Span]], predicted: list[list[Span]], lengths: list[int]
) -> tuple[tuple[float, float, float], dict[str, TypeScores]]:
    from seqeval.metrics import classification_report  # slow to import: it loads scikit-learn

    in_gold, in_predicted = (Counter(span.type for spans in side for span in spans) for side in (gold, predicted))
    # seqeval parses type names and mixes them with its own keys, so it sees numbers instead.
    codes = {name: str(code) for code, name in enumerate(sorted(in_gold | in_predicted))}
    if not codes:
        return (0.0, 0.0, 0.0), {}

    def coded(side: list[list[Span]]) -> list[list[str]]:
        renamed = ([span._replace(type=codes[span.type]) for span in spans] for spans in side)
        return list(map(SCHEMES["IOB2"].write, renamed, lengths))

    report = classification_report(coded(gold), coded(predicted), output_dict=True, zero_division=0)

    def figures(key: str) -> tuple[float, float, float]:
        return float(report[key]["precision"]), float(report[key]["recall"]), float(report[key]["f1-score"])

    types = {
        type_name(name): TypeScores(*figures(code), in_gold[name], in_predicted[name]) for name, code in codes.items()
    }
    return figures("micro avg"), types
