"""What each source of labels speaks for: which types it marks, and how much of each."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

from hf_neurocrf.corpus.annotated_texts import with_text_spans
from hf_neurocrf.corpus.arrow import DatasetSentences, as_sentences
from hf_neurocrf.corpus.empty_texts import is_empty, were_never_opened
from hf_neurocrf.corpus.rounds import latest_copies
from hf_neurocrf.corpus.sightings import marked_share
from hf_neurocrf.data.sentence import Sentence, marked_types
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, listed, printable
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
    kept, left_out = [], Counter[str]()
    for each in sentences:
        spans = each.source.spans if each.source and each.annotation is each.source else scheme.read(each.tags)
        if others := [span.type for span in spans if span.type not in types]:
            left_out.update(others)
            if each.annotation:
                each = with_text_spans(each, [span for span in each.as_text()[1] if span.type in types], scheme)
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
        raise NeuroCRFError(f"{_name(sentences)} marks no span, so its partial labels say nothing")
    if share is None:
        share = marked_share(sentences)
        logger.info(f"{_name(sentences)} is taken to mark about {share:.0%} of the spans in each sentence that has one")
    shares = dict.fromkeys(sorted(marked_types(sentences)), share)
    return [replace(each, marked=shares if each.marked is None else shares | {**each.marked}) for each in sentences]


def one_corpus(
    sentences: Sequence[Sentence],
    scheme: str | None,
    empty_texts: str | None = None,
    must_be_clear: bool = False,
    other_types: Collection[str] = (),
) -> Sequence[Sentence]:
    """Join sentences from any sources, so that each says what it is labelled for.

    A file speaks only for the types that it marks, and its texts that nobody opened speak for none. A text that several
    files hold is kept once. Where all the files mark the same types, `marked` stays None.

    Args:
        sentences: all the sources' sentences, or a `datasets` split.
        scheme: the scheme of their tags, if the user named one.
        empty_texts, must_be_clear: as `were_never_opened` takes them.
        other_types: types that come from elsewhere, such as a teacher, which a file does not deny by lacking them.
    """
    sentences = as_sentences(sentences, scheme)
    if not scheme_of_data((each.tags for each in sentences), scheme).has_spans:
        return latest_copies(sentences, scheme)
    if isinstance(sentences, DatasetSentences) and other_types and set(other_types) - marked_types(sentences):
        sentences = list(sentences)
    if isinstance(sentences, DatasetSentences):  # which stays on disk, and so has no place for `marked`
        is_unopened = were_never_opened(sentences, "the dataset", empty_texts, must_be_clear)
        return sentences.select([i for i, s in enumerate(sentences) if not is_empty(s)]) if is_unopened else sentences
    files: dict[str | None, list[Sentence]] = defaultdict(list)
    for each in filter(_claims_to_be_complete, sentences):
        files[each.file].append(each)
    types = {file: marked_types(part) for file, part in files.items()}
    unopened = _unopened_files(files, {file for file in files if not types[file]}, empty_texts, must_be_clear)
    every = marked_types(sentences).union(other_types, *(each.marked or () for each in sentences))
    implied = {file: own or every for file, own in types.items() if any(each.marked is None for each in files[file])}
    shares = _shares_by_file(implied) if any(own != every for own in implied.values()) else {}

    def settled(each: Sentence) -> Sentence:
        if each.file in unopened and is_empty(each) and _claims_to_be_complete(each):
            return replace(each, marked={})
        return replace(each, marked=shares[each.file]) if each.marked is None and each.file in shares else each

    return latest_copies(list(map(settled, sentences)), scheme)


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


def says_something(sentence: Sentence) -> bool:
    """Tell whether anything is known of a sentence's labels, as it is not of a text that nobody opened."""
    is_open = sentence.marked is not None and not any(sentence.marked.values())
    return not is_open or bool(marked_types([sentence]) or (sentence.source and sentence.source.ruled_out))


def _claims_to_be_complete(sentence: Sentence) -> bool:
    return sentence.marked is None or set(sentence.marked.values()) == {1}


def _unopened_files(
    files: Mapping[str | None, list[Sentence]], bare: set[str | None], empty_texts: str | None, must_be_clear: bool
) -> set[str | None]:
    """Return the files whose empty texts nobody opened. The `bare` ones have no span, and go by the others' names."""
    labelled = {file: files[file] for file in files if file not in bare}
    unopened = {
        file for file, part in labelled.items() if were_never_opened(part, _name(part), empty_texts, must_be_clear)
    }
    if bare:
        evidence = [each for file, part in files.items() for each in part if file not in labelled or not is_empty(each)]
        if were_never_opened(evidence, listed(_name(files[file]) for file in bare), empty_texts, must_be_clear):
            unopened.update(bare)
    return unopened


def _shares_by_file(types: Mapping[str | None, set[str]]) -> dict[str | None, dict[str, float]]:
    """Return `marked` for each file, given the types that it is complete for, and log those."""
    names = defaultdict(list)
    for file, own in types.items():
        names[listed(own)].append(file or "the data")
    for own, files in names.items():
        logger.info(f"{listed(files)}: taken to mark {own}, and to say nothing of other types")
    return {file: dict.fromkeys(sorted(own), 1.0) for file, own in types.items()}


def _with_spans(given: Iterable[Sentence], purpose: str) -> tuple[list[Sentence], Scheme]:
    sentences = list(as_sentences(given))
    if not (scheme := scheme_of_data(each.tags for each in sentences)).has_spans:
        raise NeuroCRFError(f"{purpose} is for spans, and the tags of {_name(sentences)} mark none")
    return sentences, scheme


def _name(sentences: Sequence[Sentence]) -> str:
    return printable((sentences[0].file if sentences else None) or "the data")
