"""What some sentences are labelled for: which types they mark, and how much of each."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from numbers import Real

from hf_neurocrf.corpus.annotated_texts import with_text_spans, with_word_spans
from hf_neurocrf.corpus.arrow import DatasetSentences, as_sentences
from hf_neurocrf.corpus.sources.sightings import marked_share
from hf_neurocrf.data.sentence import Sentence, file_name, marked_types
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, listed
from hf_neurocrf.tags.known import Known
from hf_neurocrf.tags.schemes import Scheme, scheme_of_data
from hf_neurocrf.tags.spans import OUTSIDE, parse_tag

logger = logging.getLogger(__name__)


def only_types(sentences: Iterable[Sentence], types: Collection[str]) -> list[Sentence]:
    """Say which types some sentences are labelled for. Training and scoring then assume nothing of any other type.

    Args:
        sentences: a list of `Sentence`, or a `datasets` split.
        types: the types of which every span is marked, even if there is none. Spans of other types are left out, and
            counted in the log.

    Returns:
        New sentences, whose `marked` says so.

    Raises:
        NeuroCRFError: if there is no type, or the tags mark no spans.

    Examples:
        >>> from hf_neurocrf import Sentence, only_types
        >>> only_types([Sentence(["Ada", "left", "Rome"], ["B-PER", "O", "B-LOC"])], ["PER"])[0].tags
        ['B-PER', 'O', 'O']
    """
    sentences, scheme = _with_spans(sentences, argument("types"))
    if isinstance(types, str) or not types:
        raise NeuroCRFError(f"{argument('types')} must be a list of types, such as PER and LOC; got {types!r:.40}")
    own = marked_types(sentences)
    for name in own - set(types):
        if respelt := [each for each in set(types) - own if each.casefold() == name.casefold()]:
            raise NeuroCRFError(f"{argument('types')} names {respelt[0]!r}, which the labels spell {name!r}")
    if absent := set(types) - own:
        logger.warning(
            f"{file_name(sentences)} has no span of {listed(absent)}, and is taken to say that there is none"
        )
    kept, left_out = [], Counter[str]()
    for each in sentences:
        spans = (
            each.source.spans
            if each.source and each.annotation is each.source
            else [*scheme.read(each.tags), *each.inner_spans()]
        )
        if others := [span.type for span in spans if span.type not in types]:
            left_out.update(others)
            if each.annotation:
                each = with_text_spans(each, [span for span in each.as_text()[1] if span.type in types], scheme)
            elif each.inner_spans():
                each = with_word_spans(each, [span for span in spans if span.type in types], scheme)
            else:
                each = replace(each, tags=[OUTSIDE if parse_tag(tag).type in others else tag for tag in each.tags])
        shares = {name: 1.0 if each.marked is None else each.marked.get(name, 0.0) for name in types}
        kept.append(replace(each, marked=shares))
    if left_out:
        logger.info(f"spans left out for being of {listed(left_out)}, which were not named: {left_out.total():,}")
    return kept


def partly_labelled(sentences: Iterable[Sentence], share: float | None = None) -> list[Sentence]:
    """Say of some sentences that their spans are right, and that others may be unmarked.

    Args:
        sentences: a list of `Sentence`, or a `datasets` split.
        share: the share of their spans that are marked, between 0 and 1. By default it is estimated, from how often a
            name that one text marks stands unmarked in another.

    Returns:
        New sentences, whose `marked` says so, for `train` or `encode_sentences`.

    Raises:
        NeuroCRFError: if they have no span, or the share is out of range.

    Examples:
        >>> from hf_neurocrf import Sentence, partly_labelled
        >>> partly_labelled([Sentence(["Ada", "met", "Bo"], ["B-PER", "O", "O"])], 0.5)[0].marked
        {'PER': 0.5}
    """
    sentences, _ = _with_spans(sentences, argument("partial"))
    if not (share is None or (isinstance(share, Real) and 0 < share < 1)):
        raise NeuroCRFError(f"the share of the spans that are marked must be between 0 and 1, got {share!r:.40}")
    if not marked_types(sentences):
        raise NeuroCRFError(f"{file_name(sentences)} marks no span, so its partial labels say nothing")
    if share is None:
        share = marked_share(sentences)
        logger.info(
            f"{file_name(sentences)} is taken to mark about {share:.0%} of the spans in each sentence that has one"
        )
    shares = dict.fromkeys(sorted(marked_types(sentences)), share)
    return [replace(each, marked=shares) for each in sentences]


def with_some_share(sentences: Sequence[Sentence], spoken_for: Collection[str] = ()) -> Sequence[Sentence]:
    """Take spans for partial labels if nothing says where their type is absent, as with yes-or-no answers alone.

    A model would otherwise mark that type everywhere. `spoken_for` are the types that a teacher or a saved model knows.
    """
    if isinstance(sentences, DatasetSentences) or any(each.marked is None for each in sentences):
        return sentences
    with_share = {name for each in sentences for name, share in (each.marked or {}).items() if share}
    if not (alone := marked_types(sentences) - with_share - set(spoken_for)):
        return sentences
    share = marked_share(sentences)
    logger.info(f"no source marks every span of {listed(alone)}, so {share:.0%} of them are taken to be marked")
    shares = dict.fromkeys(sorted(alone), share)
    return [replace(s, marked={**(s.marked or {}), **shares}) if says_something(s) else s for s in sentences]


def can_be_scored(sentence: Sentence) -> bool:
    """Tell whether a sentence is complete for some type. If not, it cannot show that a model marks too much."""
    return Known(marked=sentence.marked).has_complete_type


def says_something(sentence: Sentence) -> bool:
    """Tell whether anything is known of a sentence's labels, as it is not of a text that nobody opened."""
    is_open = sentence.marked is not None and not any(sentence.marked.values())
    return not is_open or bool(marked_types([sentence]) or (sentence.source and sentence.source.ruled_out))


def _with_spans(given: Iterable[Sentence], purpose: str) -> tuple[list[Sentence], Scheme]:
    sentences = list(as_sentences(given))
    if not (scheme := scheme_of_data(each.tags for each in sentences)).has_spans:
        raise NeuroCRFError(f"{purpose} is for spans, and the tags of {file_name(sentences)} mark none")
    return sentences, scheme
