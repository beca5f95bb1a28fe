"""Raw texts, and the labels that terms and patterns give them: what those match is a span, and they miss others."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hf_neurocrf.corpus.annotated_texts import sentence_from_text
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, listed, printable
from hf_neurocrf.runtime.entities import check_iterable, checked_text
from hf_neurocrf.runtime.rules.terms import TermFinder
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text.units import Range

logger = logging.getLogger(__name__)

_SHARE = 0.5  # of a type's spans, which its terms are taken to find


def label_by_terms(
    texts: Iterable[str],
    terms: Mapping[str, Sequence[str]] | None = None,
    patterns: Mapping[str, Sequence[str] | str] | None = None,
) -> list[Sentence]:
    """Make partial labels for raw texts, from which a model learns to find more than the lists hold.

    A term matches whole words in any letter case, unless it is written in capitals. Of matches that overlap, the
    longest wins. The model is left to judge a term that is listed under two types, or that is part of a word with
    hyphens, as in "aspirin-induced": that is neither marked nor taken for a sign that there is no span.

    Args:
        texts: raw texts. Blank ones and repeats are left out.
        terms: for each type, its terms, such as `{"DRUG": read_gazetteer("drugs.txt")}`.
        patterns: for each type, one or more regular expressions.

    Returns:
        A `Sentence` for each text, for `train` or `encode_sentences`.

    Raises:
        NeuroCRFError: if a pattern is malformed or too slow, or if nothing of some type is found.

    Examples:
        >>> from hf_neurocrf import label_by_terms
        >>> label_by_terms(["Take Aspirin, 20 mg."], {"DRUG": ["aspirin"]}, {"DOSE": "[0-9]+ mg"})[0].tags
        ['O', 'B-DRUG', 'O', 'B-DOSE', 'I-DOSE', 'O']
    """
    finder = TermFinder(terms or {}, patterns or {})
    if not finder.types:
        raise NeuroCRFError(f"give {argument('terms')} or {argument('patterns')}")
    if finder.ambiguous:
        logger.warning(f"terms left unmarked for being listed under several types: {listed(finder.ambiguous)}")
    found = {text: finder.find(text) for text in distinct_texts(texts)}
    counts = Counter(span.type for spans in found.values() for span in spans)
    if unseen := set(finder.types) - counts.keys():
        raise NeuroCRFError(f"no term or pattern marks any {listed(unseen)} in the texts, so it cannot be learnt")
    said = ", ".join(f"{count:,} of {name}" for name, count in sorted(counts.items()))
    logger.info(printable(f"spans that the terms and patterns find: {said}"))
    shares = dict.fromkeys(finder.types, _SHARE)
    return [_labelled(text, spans, finder.undecided(text, spans), shares) for text, spans in found.items()]


def _labelled(text: str, spans: Sequence[Span], undecided: Sequence[Range], shares: Mapping[str, float]) -> Sentence:
    sentence = sentence_from_text(text, spans)
    assert sentence.source
    return replace(sentence, source=replace(sentence.source, undecided=undecided), marked=shares, file="the terms")


def distinct_texts(unlabelled: Iterable[str]) -> list[str]:
    """Check the texts, and return them without the blank ones and the repeats, which are counted in the log."""
    if isinstance(unlabelled, str | Path | Mapping):
        raise NeuroCRFError(f"{argument('unlabelled')} must be a list of texts, and not {unlabelled!r:.60}")
    check_iterable(unlabelled)
    given = list(unlabelled)
    if odd := [text for text in given if not isinstance(text, str)]:
        raise NeuroCRFError(f"{argument('unlabelled')} must hold strings, but has {odd[0]!r:.60}")
    texts = [checked_text(text) for text in dict.fromkeys(given) if text.strip()]
    if not texts:
        raise NeuroCRFError(f"{argument('unlabelled')} holds no text")
    if len(texts) < len(given):
        logger.info(f"unlabelled texts left out as blank or repeated: {len(given) - len(texts):,}")
    return texts
