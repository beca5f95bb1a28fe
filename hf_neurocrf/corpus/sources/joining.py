"""Joining sources of labels as one corpus, in which each file speaks only for the types that it marks."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from hf_neurocrf.corpus.arrow import DatasetSentences, as_sentences
from hf_neurocrf.corpus.convert import change_scheme
from hf_neurocrf.corpus.sources.empty_texts import is_empty, were_never_opened
from hf_neurocrf.corpus.sources.rounds import latest_copies
from hf_neurocrf.data.sentence import Sentence, file_name, marked_types
from hf_neurocrf.messages import listed
from hf_neurocrf.tags.schemes import scheme_of_data

logger = logging.getLogger(__name__)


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
    sentences = sentences if scheme or isinstance(sentences, DatasetSentences) else _in_one_scheme(sentences)
    if not scheme_of_data((each.tags for each in sentences), scheme).has_spans:
        return latest_copies(sentences, scheme)
    if isinstance(sentences, DatasetSentences) and other_types and set(other_types) - marked_types(sentences):
        sentences = list(sentences)
    if isinstance(sentences, DatasetSentences):  # which stays on disk, and so has no place for `marked`
        is_unopened = were_never_opened(sentences, "the dataset", empty_texts, must_be_clear)
        return sentences.select([i for i, s in enumerate(sentences) if not is_empty(s)]) if is_unopened else sentences
    files = _by_file(filter(_claims_to_be_complete, sentences))
    types = {file: marked_types(part) for file, part in files.items()}
    # A file with no span holds true negatives if the user has said which types it is labelled for.
    judged = {file: part for file, part in files.items() if types[file] or part[0].marked is None}
    unopened = _unopened_files(judged, {file for file in judged if not types[file]}, empty_texts, must_be_clear)
    every = marked_types(sentences).union(other_types, *(each.marked or () for each in sentences))
    implied = {file: own or every for file, own in types.items() if any(each.marked is None for each in files[file])}
    shares = _shares_by_file(implied) if any(own != every for own in implied.values()) else {}

    def settled(each: Sentence) -> Sentence:
        if each.file in unopened and is_empty(each) and _claims_to_be_complete(each):
            return replace(each, marked={})
        return replace(each, marked=shares[each.file]) if each.marked is None and each.file in shares else each

    return latest_copies(list(map(settled, sentences)), scheme)


def _in_one_scheme(sentences: Sequence[Sentence]) -> Sequence[Sentence]:
    """Rewrite files whose span tags are in different schemes in the one that has the most prefixes."""
    files = _by_file(sentences)
    schemes = {file: scheme_of_data(each.tags for each in part) for file, part in files.items() if len(files) > 1}
    if len(set(schemes.values())) < 2 or not all(scheme.has_spans for scheme in schemes.values()):
        return sentences
    target = max(schemes.values(), key=lambda scheme: (len(scheme.prefixes), scheme.name))
    rewritten = {file: iter(change_scheme(files[file], target.name)) for file, own in schemes.items() if own != target}
    return [next(rewritten[each.file]) if each.file in rewritten else each for each in sentences]


def _by_file(sentences: Iterable[Sentence]) -> dict[str | None, list[Sentence]]:
    files = defaultdict(list)
    for each in sentences:
        files[each.file].append(each)
    return files


def _claims_to_be_complete(sentence: Sentence) -> bool:
    return sentence.marked is None or set(sentence.marked.values()) == {1}


def _unopened_files(
    files: Mapping[str | None, list[Sentence]], bare: set[str | None], empty_texts: str | None, must_be_clear: bool
) -> set[str | None]:
    """Return the files whose empty texts nobody opened. The `bare` ones have no span, and go by the others' names."""
    labelled = {file: files[file] for file in files if file not in bare}
    unopened = {
        file for file, part in labelled.items() if were_never_opened(part, file_name(part), empty_texts, must_be_clear)
    }
    if bare:
        evidence = [each for file, part in files.items() for each in part if file not in labelled or not is_empty(each)]
        if were_never_opened(evidence, listed(file_name(files[file]) for file in bare), empty_texts, must_be_clear):
            unopened.update(bare)
    return unopened


def _shares_by_file(types: Mapping[str | None, set[str]]) -> dict[str | None, dict[str, float]]:
    """Return `marked` for each file, given the types that it is complete for, and log those."""
    names = defaultdict(list)
    for file, own in types.items():
        names[listed(own)].append(file or "the data")
    for said, files in names.items():
        logger.info(f"{listed(files)}: taken to mark {said}, and to say nothing of other types")
    return {file: dict.fromkeys(sorted(own), 1.0) for file, own in types.items()}
