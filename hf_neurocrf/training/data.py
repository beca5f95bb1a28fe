"""A run's data, checked and split. Every pass streams, so that the sentences may stay on disk."""

import logging
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import ceil

from hf_neurocrf.corpus.arrow import DatasetSentences, as_sentences
from hf_neurocrf.corpus.leaks import find_leaks
from hf_neurocrf.corpus.sentence import Sentence, row_name
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, shortened
from hf_neurocrf.runtime.groups import blocks_of_neighbours
from hf_neurocrf.tags.schemes import Scheme, scheme_of_data, scheme_of_held_out
from hf_neurocrf.tags.spans import read_spans, type_name
from hf_neurocrf.tags.statistics import describe_tags, find_problems
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.training.passages import as_rows, split_off_ends, unmixed
from hf_neurocrf.training.splitter_choice import annotated_texts

logger = logging.getLogger(__name__)

Sentences = Sequence[Sentence]

_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 500
_ENOUGH_DOCUMENTS = 10


@dataclass(frozen=True)
class RunData:
    """The parts of a run's data, and the scheme of their tags."""

    training: Sentences
    validation: Sentences  # which may be empty
    test: Sentences | None
    scheme: Scheme
    taught: Sentences = ()  # texts that a teacher tagged, to train on beside the gold data

    @classmethod
    def prepare(
        cls,
        training: Sentences,
        validation: Sentences | None,
        test: Sentences | None,
        scheme: str | None,
        validation_size: int | None = None,
    ) -> "RunData":
        """Check the data, log what it holds, and hold some sentences out if there is no validation data."""
        training = unmixed(as_sentences(training))
        validation = None if validation is None else as_sentences(validation)
        test = None if test is None else as_sentences(test)
        if any(part is not None and not len(part) for part in (training, validation, test)):
            raise NeuroCRFError("the training, validation and test data must each hold a sentence")
        if validation and validation_size is not None:
            raise NeuroCRFError(f"give {argument('validation')} or {argument('validation_size')}, not both")
        found = scheme_of_data(_tags(training), scheme)
        described = {"training": describe_tags(_tags(training), found)}
        held_out = {name: part for name, part in [("validation", validation), ("test", test)] if part}
        for name, part in held_out.items():  # wrong test tags stop the run now, and not at its end
            described[name] = describe_tags(_tags(part), scheme_of_held_out(_tags(part), found, scheme))
        for name, part in {"training": training, **held_out}.items():
            logger.info(f"{name} data: {described[name].summary(row_name(part) + 's')}")
        for problem in find_problems(described) + find_leaks(training, held_out):
            logger.warning(problem)
        if not described["training"].labels:
            raise NeuroCRFError(f"no training word has a known tag: is {argument('Columns(tag=...)')} right?")
        if validation and not any(sentence.words for sentence in validation):
            raise NeuroCRFError("the validation data has no words")
        if not validation:
            if any(sentence.source for sentence in training):  # an empty text would validate nothing
                training = [sentence for sentence in training if sentence.words]
            training, validation = _hold_out_of_documents(training, validation_size, found)
            _warn_of_types_held_out(training, validation, found)
        data = cls(training, validation, test, found)
        if data.validates_nothing:
            logger.warning("the validation data has no spans, so the last epoch, with the least training loss, is kept")
        return data

    @property
    def validates_nothing(self) -> bool:
        """Whether there is validation data with no spans. Its F1 is always 0, and its loss favours tagging nothing."""
        return bool(self.validation) and self.scheme.has_spans and not any(map(read_spans, _tags(self.validation)))

    def labels(self, scheme: Scheme) -> list[str]:
        """Return the labels that a model in `scheme` needs. A type that only the test data has is left out."""
        if scheme.has_spans != self.scheme.has_spans:
            raise NeuroCRFError(
                f"the data's scheme is {self.scheme.name}, which cannot be written in the model's, {scheme.name}"
            )
        return scheme.complete_labels(chain.from_iterable(chain(_tags(self.training), _tags(self.validation))))

    @property
    def scored(self) -> tuple[str, Sentences]:
        """The name and the sentences of the part that is scored at the end of the run."""
        if self.test:
            return "test", self.test
        return ("validation", self.validation) if self.validation else ("training", self.training)

    def sizes(self) -> dict[str, str]:
        """Return each part's numbers of sentences and words, as the model card shows them."""
        parts = {"training": self.training, "taught": self.taught, "validation": self.validation, "test": self.test}
        return {
            name: f"{len(part):,} {row_name(part)}s, {sum(map(len, _tags(part))):,} words"
            for name, part in parts.items()
            if part
        }


def _hold_out_of_documents(sentences: Sentences, count: int | None, scheme: Scheme) -> tuple[Sentences, Sentences]:
    """Hold whole documents out if there are enough of them, and otherwise parts of each."""
    if len(sentences) >= _ENOUGH_DOCUMENTS or count == 0:
        return hold_out(sentences, count)
    texts = annotated_texts(sentences)
    if len(texts) == len(sentences) and count is None:
        starts, ends = split_off_ends(texts, _VALIDATION_SHARE)
        starts = [replace(start, notes=whole.notes) for start, whole in zip(starts, sentences, strict=True)]
        return (starts, ends) if ends else hold_out(sentences)
    return hold_out(sentences if texts else as_rows(sentences, Splitting(), None, scheme), count)


def _warn_of_types_held_out(training: Sentences, validation: Sentences, scheme: Scheme) -> None:
    unseen = {span.type for tags in _tags(validation) for span in scheme.read(tags)}
    for tags in _tags(training):
        unseen -= {span.type for span in scheme.read(tags)}
        if not unseen:
            return
    logger.warning(
        f"every example of {shortened(', '.join(sorted(map(type_name, unseen))))} is held out for validation, so none "
        f"is learnt: give {argument('validation')}, or set {argument('validation_size')} to 0"
    )


def hold_out(sentences: Sentences, count: int | None = None) -> tuple[Sentences, Sentences]:
    """Split sentences into training and validation parts, the same way for every seed, so that runs can be compared.

    Neighbours in a document are held out together, so that a model with context is validated with it.
    """
    if count is None:
        count = min(ceil(_VALIDATION_SHARE * len(sentences)), _MAX_VALIDATION)
    if not 0 <= count < len(sentences):
        raise NeuroCRFError(
            f"cannot hold {count:,} of {len(sentences):,} sentences out for validation: training needs at least one"
        )
    if count == 0:
        return sentences, []
    documents = [] if isinstance(sentences, DatasetSentences) else [sentence.document for sentence in sentences]
    if any(document is not None for document in documents):
        blocks = blocks_of_neighbours(documents, count)
        random.Random(0).shuffle(blocks)
        held = set(islice(chain.from_iterable(blocks), count))
    else:
        held = set(random.Random(0).sample(range(len(sentences)), count))
    rest = [index for index in range(len(sentences)) if index not in held]
    return _select(sentences, rest), _select(sentences, sorted(held))


def _select(sentences: Sentences, indices: list[int]) -> Sentences:
    return sentences.select(indices) if isinstance(sentences, DatasetSentences) else [sentences[i] for i in indices]


def _tags(sentences: Sentences) -> Iterator[Sequence[str]]:
    return (sentence.tags for sentence in sentences)
