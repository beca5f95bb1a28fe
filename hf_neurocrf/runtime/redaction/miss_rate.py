"""Choosing redaction's threshold by conformal risk control (Angelopoulos et al., 2022).

A document's loss is the share of its spans that are not wholly masked, which never rises as the threshold falls. Take
the highest threshold at which the losses of n validation documents have

    (sum of the losses + 1) / (n + 1) <= rate

The expected loss of a further document that is drawn like them is then at most the rate.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from math import ceil
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.corpus.leaks import file_digests
from hf_neurocrf.data.sentence import Sentence, marked_types
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, listed, printable
from hf_neurocrf.runtime.entities import TextTagger
from hf_neurocrf.runtime.redaction.redactor import Redactor
from hf_neurocrf.runtime.rules.rule_set import Rules
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.spans import Span, type_name

logger = logging.getLogger(__name__)

_WORD = re.compile(r"[^\W_]+")
_THREE_DIGITS_DOWN = Context(3, ROUND_FLOOR)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class ChosenThreshold:
    """What `choose_threshold` returns. Its figures are those of the validation data.

    Attributes:
        threshold: the threshold to give `Redactor`.
        documents: how many documents with spans chose it.
        miss_rate: the mean share of a document's spans that are not wholly masked.
        missed: for each type, how many of its spans are not wholly masked, and how many it has.
        other_words_masked: the share of the words outside every span that are masked, wholly or in part.
    """

    threshold: float
    documents: int
    miss_rate: float
    missed: dict[str, tuple[int, int]]
    other_words_masked: float


class Exposure(NamedTuple):
    """The thresholds at which the parts of a labelled document are masked."""

    types: list[str]
    spans: list[float]  # the highest at which each is wholly masked
    other_words: list[float]  # the highest at which any of each is


def choose_threshold(
    tagger: TextTagger, validation: Iterable[Sentence], miss_rate: float, rules: Rules | None = None, **options: Any
) -> ChosenThreshold:
    """Find the highest threshold at which redaction is expected to miss at most this share of a document's spans.

    The promise is of an average over documents, and not of each one. It holds for text like the validation data.

    Args:
        tagger: a `Tagger`, or a bundle that `runtime.load` opened.
        validation: fully labelled documents that played no part in training. Sentences of one `document` count as one.
        miss_rate: the share of spans that may be left unmasked, wholly or in part, such as 0.01.
        rules, **options: as `Redactor` will be given them.

    Returns:
        The `threshold`, with what it misses and what else it masks in the validation data.

    Raises:
        NeuroCRFError: if there are too few documents for that rate, if no threshold reaches it, or if the validation
            data is a file that the model was trained or validated on.

    Examples:
        >>> from hf_neurocrf import Tagger, choose_threshold, read_corpus, train
        >>> run = train(read_corpus("examples/data/train.conll"), "runs/tagger")
        >>> chosen = choose_threshold(Tagger(run.model, run.tokenizer), read_corpus("examples/data/test.conll"), 0.1)
        >>> chosen.miss_rate <= 0.1
        True
    """
    check_miss_rate(miss_rate)
    documents = _validation_exposures(tagger, validation, rules=rules, **options)
    return figures_at(documents, highest_threshold([each.spans for each in documents if each.spans], miss_rate))


def measure_threshold(
    tagger: TextTagger, validation: Iterable[Sentence], threshold: float, **options: Any
) -> ChosenThreshold:
    """Measure what a given threshold misses in labelled documents. The other arguments are `choose_threshold`'s."""
    return figures_at(_validation_exposures(tagger, validation, **options), threshold)


def _validation_exposures(tagger: TextTagger, validation: Iterable[Sentence], **options: Any) -> list[Exposure]:
    """Return the exposures of validation data, unless it cannot show what the model will miss in new documents."""
    redactor, sentences = Redactor(tagger, 1, **options), as_sentences(validation)
    if not (scheme_of_data(sentence.tags for sentence in sentences).has_spans and (types := marked_types(sentences))):
        raise NeuroCRFError("the validation data marks no spans: give texts with their spans, or words with span tags")
    for file, digest in file_digests(sentences).items():
        if digest in tagger.data_digests:
            raise NeuroCRFError(
                f"the model was trained or validated on {printable(file or 'this data')}, so it misses fewer spans "
                "there than it will in new documents: give labelled documents that played no part in training"
            )
    if unknown := set(map(type_name, types)) - set(map(type_name, redactor.types)):
        logger.warning(f"neither the model nor a rule marks {listed(unknown)}, which is masked only by chance")
    return exposures(redactor, sentences)


def check_miss_rate(miss_rate: Any) -> None:
    """Raise unless this is a miss rate."""
    if not (isinstance(miss_rate, Real) and 0 < float(miss_rate) < 1):
        raise NeuroCRFError(f"{argument('miss_rate')} must be between 0 and 1, such as 0.01; got {miss_rate!r:.40}")


def exposures(redactor: Redactor, sentences: Sequence[Sentence]) -> list[Exposure]:
    """Return each document's exposure. Its sentences are read apart, and a text that is there twice counts once."""
    labelled: dict[tuple[Hashable, str], Sequence[Span]] = {}
    for sentence in sentences:
        text, spans = sentence.as_text()
        labelled.setdefault((text if sentence.document is None else sentence.document, text), spans)
    documents: dict[Hashable, Exposure] = defaultdict(lambda: Exposure([], [], []))
    for ((document, _), spans), found in zip(labelled.items(), redactor.risks(key[1] for key in labelled), strict=True):
        for whole, part in zip(documents[document], exposure(found.text, found.risks, spans), strict=True):
            whole += part  # type: ignore[operator]
    return list(documents.values())


def highest_threshold(documents: Sequence[Sequence[float]], rate: float) -> float:
    """Return the threshold for a miss rate, given the highest threshold that masks each span of each document."""
    if (needed := ceil(1 / rate - 1 - _ROUNDING)) > len(documents):
        raise NeuroCRFError(
            f"a miss rate of {rate:g} takes at least {needed:,} different validation documents with spans, and there "
            f"are {len(documents):,}: label more, or raise {argument('miss_rate')}"
        )
    limits = np.concatenate(documents)
    losses = np.concatenate([np.full(len(each), 1 / len(each)) for each in documents])[limits.argsort()].cumsum()
    may_be_missed = losses.searchsorted(rate * (len(documents) + 1) - 1 + _ROUNDING, "right")
    if not (threshold := float(_THREE_DIGITS_DOWN.create_decimal(np.sort(limits)[may_be_missed]))):
        raise NeuroCRFError(
            f"no threshold misses as few as {rate:g} of the validation spans, since the model gives some no chance: "
            f"find those by {argument('patterns')} or {argument('terms')}, or raise {argument('miss_rate')}"
        )
    return threshold


def figures_at(documents: Sequence[Exposure], threshold: float) -> ChosenThreshold:
    """Measure what a threshold misses in some documents, and what else it masks."""
    shares = [np.mean(np.less(each.spans, threshold)) for each in documents if each.spans]
    spans = [(kind, limit < threshold) for each in documents for kind, limit in zip(*each[:2], strict=True)]
    counts = Counter(spans)
    missed = {kind: (counts[kind, True], counts[kind, True] + counts[kind, False]) for kind, _ in sorted(counts)}
    masked = np.concatenate([each.other_words for each in documents]) >= threshold
    return ChosenThreshold(
        threshold, len(shares), float(np.mean(shares)), missed, float(masked.sum() / max(len(masked), 1))
    )


def exposure(text: str, risks: np.ndarray, spans: Sequence[Span]) -> Exposure:
    """Return a text's exposure, given each character's risk. A span is wholly masked when all but its spaces is."""
    risks, is_in_span = risks.astype(float), np.zeros(len(text), bool)
    is_space = np.fromiter(map(str.isspace, text), bool, len(text))
    limits = []
    for start, stop, _ in spans:
        is_in_span[start:stop] = True
        limits.append(float(risks[start:stop].min(initial=1, where=~is_space[start:stop])))
    words = (slice(*word.span()) for word in _WORD.finditer(text))
    others = [float(risks[word].max()) for word in words if not is_in_span[word].any()]
    return Exposure([type_name(span.type) for span in spans], limits, others)
