"""A run's data, checked and split. Every pass streams, so that the sentences may stay on disk."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from hf_neurocrf.corpus.arrow import DatasetSentences, describe_corpus
from hf_neurocrf.corpus.leaks import leaked_keys, text_key
from hf_neurocrf.corpus.sources.coverage import says_something, with_some_share
from hf_neurocrf.corpus.sources.empty_texts import NEGATIVE
from hf_neurocrf.corpus.sources.joining import one_corpus
from hf_neurocrf.corpus.sources.sightings import marked_passages
from hf_neurocrf.data.example import Example
from hf_neurocrf.data.sentence import Sentence, marked_types, row_name
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_LABELS
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.schemes import SCHEMES, Scheme, scheme_of_data, scheme_of_held_out
from hf_neurocrf.tags.spans import OUTSIDE
from hf_neurocrf.tags.statistics import find_problems
from hf_neurocrf.training.preparing.examples import OnDisk, as_examples, origins, select
from hf_neurocrf.training.preparing.holding_out import hold_out_of_complete
from hf_neurocrf.training.preparing.layering import flat_sources, inner_tags, needed_layers, report_layers, with_layers

logger = logging.getLogger(__name__)

Sentences = Sequence[Sentence]

# On less validation data than this, the best score falls to an early epoch by chance, and the last epoch is better.
ENOUGH_SPANS, ENOUGH_WORDS = 200, 2000
_SPANS_THAT_SHOW_NESTING = 30  # among fewer, a source may have no overlap by chance


@dataclass(frozen=True)
class RunData:
    """The parts of a run's data, and the scheme of their tags. The parts that are scored stay as they were given."""

    training: Sequence[Example]
    validation: Sentences  # which may be empty
    test: Sentences | None
    scheme: Scheme
    taught: Sequence[Example] = ()  # texts that a teacher tagged, to train on beside the gold data
    raw_texts: Sequence[str] = ()  # texts that no teacher has tagged yet
    kept_types: Collection[str] = ()  # those of a saved model that nothing else teaches
    forgotten_types: Collection[str] = ()  # those that it is to lose
    has_own_spans: bool = True  # false if the user's labels are all O
    span_layers: int = 1  # that the model is to have

    @classmethod
    def prepare(
        cls,
        training: Sentences,
        validation: Sentences | None,
        test: Sentences | None,
        scheme: str | None,
        validation_size: int | None = None,
        empty_texts: str | None = None,
        known_types: Collection[str] = (),
    ) -> "RunData":
        """Join the sources of training data as examples, and go on as `of_examples` does.

        `known_types` are those of any teacher or saved model, of which the data says nothing unless it marks them.
        """
        training = one_corpus(training, scheme, empty_texts, must_be_clear=True, other_types=known_types)
        training = with_some_share(training, known_types)
        found = scheme_of_data(_tags(training), scheme)
        if known_types and not scheme and not marked_types(training):  # O alone shows no scheme
            found = SCHEMES["IOB2"]
        examples = as_examples(training, found)
        return cls.of_examples(examples, found, validation, test, scheme, validation_size, empty_texts, known_types)

    @classmethod
    def of_examples(
        cls,
        training: Sequence[Example],
        found: Scheme,
        validation: Sentences | None,
        test: Sentences | None,
        scheme: str | None,
        validation_size: int | None,
        empty_texts: str | None = None,
        known_types: Collection[str] = (),
    ) -> "RunData":
        """Check the data, log what it holds, and hold some examples out if there is no validation data.

        `found` is the training data's scheme, and `scheme` the one that the user named, if any.
        """
        spoken_for = {kind for each in _listed(training) for kind in each.known.marked or ()}.union(known_types)
        validation, test = (  # the test data is scored whole, as `evaluate` would score it
            None if part is None else _opened(one_corpus(part, scheme, choice, other_types=spoken_for))
            for part, choice in [(validation, NEGATIVE if empty_texts == NEGATIVE else None), (test, NEGATIVE)]
        )
        if any(part is not None and not len(part) for part in (training, validation, test)):
            raise NeuroCRFError("the training, validation and test data must each hold a sentence")
        if validation and validation_size is not None:
            raise NeuroCRFError(f"give {argument('validation')} or {argument('validation_size')}, not both")
        held_out = {name: part for name, part in [("validation", validation), ("test", test)] if part}
        training = _without_held_out(training, held_out)
        described = {"training": describe_corpus(origins(training), found)}
        for name, part in held_out.items():  # wrong test tags stop the run now, and not at its end
            described[name] = describe_corpus(part, scheme_of_held_out(_tags(part), found, scheme))
        for name, part in {"training": origins(training), **held_out}.items():
            logger.info(f"{name} data: {described[name].summary(row_name(part) + 's')}")
        for problem in find_problems(described, spoken_for):
            logger.warning(problem)
        if not described["training"].labels and not known_types:
            if any(each.known.ruled_out for each in _listed(training)):
                raise NeuroCRFError("every answer is a no, which is too little to learn from: add some that are a yes")
            raise NeuroCRFError(f"no training word has a known tag: is {argument('Columns(tag=...)')} right?")
        if validation and not any(sentence.words for sentence in validation):
            raise NeuroCRFError("the validation data has no words")
        if not validation:
            if any(example.text is not None for example in training):  # an empty text would validate nothing
                training = [example for example in training if example.origin.words]
            training, held = hold_out_of_complete(training, validation_size, found)
            validation = origins(held)
        elif spoken_for and (unseen := marked_types(validation) - spoken_for - marked_types(origins(training))):
            training = [_without_any(unseen, each, found) for each in training]  # or the model could mark them anywhere
        return cls(training, validation, test, found)

    def in_layers(self, asked: int | None, saved: int) -> "RunData":
        """Choose the layers of spans: as many as are `asked` for, or else as the data and a `saved` model need."""
        count = asked or max(saved, needed_layers(self.training), needed_layers(self.taught))
        report_layers([*_listed(self.training), *self.taught], count)
        training, taught = (with_layers(part, count) for part in (self.training, self.taught))
        return replace(self, training=training, taught=taught, span_layers=count)

    def of_nested_sources(self) -> "RunData | None":
        """Return the data of the sources that nest their spans, if there are some that do and some that do not."""
        examples = [*_listed(self.training), *self.taught]
        if len({each.origin.file for each in examples}) < 2 or needed_layers(examples) == 1:
            return None
        flat = flat_sources(examples, _SPANS_THAT_SHOW_NESTING)
        return (
            replace(self, training=[each for each in examples if each.origin.file not in flat], taught=())
            if flat
            else None
        )

    @cached_property
    def types(self) -> set[str]:
        """The types of the training data's spans, or its plain tags."""
        return {span.type for example in self.training for span in example.spans}

    @property
    def complete_types(self) -> set[str]:
        """The types that the user has said some example to be complete for, even if it has no span of them."""
        marks = (each.known.marked or {} for each in _listed(self.training))
        return {kind for marked in marks for kind, share in marked.items() if share == 1}

    @property
    def is_partial(self) -> bool:
        """Whether some type is marked only in part, in some example."""
        return any(0 < share < 1 for each in _listed(self.training) for share in (each.known.marked or {}).values())

    @property
    def needs_two_rounds(self) -> bool:
        """Whether any raw texts, or most of the partly labelled ones, are of no use until a first model tags them."""
        if self.raw_texts or not self.is_partial:
            return bool(self.raw_texts)
        texts = [(each.origin.as_text()[0], each) for each in self.training]
        used = sum(
            len(text) if each.known.has_complete_type else sum(len(part) for part, _ in marked_passages(each.origin))
            for text, each in texts
        )
        return 2 * used < sum(len(text) for text, _ in texts)

    @cached_property
    def can_choose_an_epoch(self) -> bool:
        """Whether the validation data has enough spans and words, in distinct texts, to tell two epochs apart."""
        seen, spans, words = set(), 0, 0
        for sentence in self.validation:
            if (key := text_key(sentence)) not in seen:
                seen.add(key)
                spans, words = spans + len(self.scheme.read(sentence.tags)), words + len(sentence.words)
            if spans >= ENOUGH_SPANS and words >= ENOUGH_WORDS:
                return True
        return False

    def labels(self, scheme: Scheme) -> list[str]:
        """Return the labels that a model in `scheme` needs. A type that only the test data has is left out."""
        if scheme.has_spans != self.scheme.has_spans:
            raise NeuroCRFError(
                f"the data's scheme is {self.scheme.name}, which cannot be written in the model's, {scheme.name}"
            )
        parts = origins(self.training), origins(self.taught), self.validation
        tags = set(chain.from_iterable(_tags(chain(*parts))))
        tags |= inner_tags(chain(*parts), scheme) if self.span_layers > 1 else set()
        tags |= {OUTSIDE} if any(each.known.marked is not None for each in _listed(self.training)) else set()
        labels = scheme.complete_labels(tags)
        if len(labels) > MAX_LABELS and scheme.has_spans:
            fitting = [name for name in ("IOB2", "IO") if len(SCHEMES[name].complete_labels(tags)) <= MAX_LABELS]
            remedy = f"set {argument('model_scheme')} {fitting[0]}, for a new model" if fitting else "merge some types"
            raise NeuroCRFError(
                f"these types need {len(labels):,} labels in {scheme.name}, and the limit is {MAX_LABELS:,}: {remedy}"
            )
        return labels

    @property
    def scored(self) -> tuple[str, Sentences]:
        """The name and the sentences of the part that is scored at the end of the run."""
        if self.test:
            return "test", self.test
        return ("validation", self.validation) if self.validation else ("training", _opened(origins(self.training)))

    def sizes(self) -> dict[str, str]:
        """Return each part's numbers of sentences and words, as the model card shows them."""
        parts = {
            "training": _opened(origins(self.training)),
            "taught": origins(self.taught),
            "validation": self.validation,
        }
        parts["test"] = self.test or ()
        return {
            name: f"{len(part):,} {row_name(part)}s, {sum(map(len, _tags(part))):,} words"
            for name, part in parts.items()
            if part
        }


def _without_held_out(training: Sequence[Example], held_out: Mapping[str, Sentences]) -> Sequence[Example]:
    """Leave validation and test texts out of the training data, but for the few short ones that any split repeats."""
    for name in held_out:
        sentences = origins(training)
        if leaked := leaked_keys(sentences, held_out[name]):
            kept, rows = [i for i, each in enumerate(sentences) if text_key(each) not in leaked], row_name(sentences)
            if kept:
                logger.warning(
                    f"training {rows}s left out for being in the {name} data too: {len(training) - len(kept):,}"
                )
                training = select(training, kept)
            else:  # which the user can only have meant
                logger.warning(f"every training {rows} is in the {name} data too, so its scores will be too high")
    return training


def _listed(examples: Sequence[Example]) -> Sequence[Example]:
    """Return the examples that may leave a type open. Those on disk cannot, and are slow to read."""
    return () if isinstance(examples, OnDisk) else examples


def _opened(sentences: Sentences) -> Sentences:
    return sentences if isinstance(sentences, DatasetSentences) else list(filter(says_something, sentences))


def _without_any(types: set[str], example: Example, scheme: Scheme) -> Example:
    if not (marked := example.known.marked):
        return example
    return Example.of(replace(example.origin, marked={**marked, **dict.fromkeys(types, 1.0)}), scheme, example.lesson)


def _tags(sentences: Iterable[Sentence]) -> Iterator[Sequence[str]]:
    return (sentence.tags for sentence in sentences)
