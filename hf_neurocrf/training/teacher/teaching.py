"""The teachers' part in a run. They fill in the types that the data leaves open, and tag any raw texts.

A saved model that is trained further is the teacher of its own types, which is how it keeps them.
"""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.leaks import text_key
from hf_neurocrf.data.example import Example
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.card import Card
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.messages import argument, listed
from hf_neurocrf.models.description import hub_id
from hf_neurocrf.tags.schemes import Scheme, get_scheme
from hf_neurocrf.training.preparing.examples import origins
from hf_neurocrf.training.preparing.raw_texts import distinct_texts
from hf_neurocrf.training.preparing.run_data import RunData, Sentences
from hf_neurocrf.training.teacher.filling import filled_in, with_nested_spans
from hf_neurocrf.training.teacher.teacher_model import Teacher

logger = logging.getLogger(__name__)

_OWN_CACHE = "teacher-tags.sqlite"
_TEMPERATURE = 2.0
_OWN_TEMPERATURE = 1.0  # for a saved model, which then has nothing to learn from itself, and for a first round


class Teaching:
    """A run's teachers, and the raw texts that they are to tag. `train` describes the arguments.

    Attributes:
        types: the types of span that the teachers know, less those to forget.
    """

    def __init__(
        self,
        teacher: str | Path | None,
        unlabelled: Iterable[str] | None,
        temperature: float | None,
        cache: str | Path | None,
        saved: Tagger | None,
        forget: Collection[str],
        output: Path,
        training_arguments: Mapping[str, Any],
    ) -> None:
        if (teacher is None and (temperature is not None or cache)) or (teacher is not None and unlabelled is None):
            raise NeuroCRFError(f"teaching takes both {argument('teacher')} and {argument('unlabelled')}")
        if temperature and not (isinstance(temperature, int | float) and 0.01 <= temperature <= 100):
            raise NeuroCRFError(
                f"{argument('teacher_temperature')} must be 0, or from 0.01 to 100; got {temperature!r}"
            )
        self._temperature = _TEMPERATURE if temperature is None else temperature
        self._teacher, self._texts = teacher, [] if unlabelled is None else distinct_texts(unlabelled)
        self._cache, self._keeps_cache = Path(cache or output / _OWN_CACHE), bool(cache)
        self._use_cpu = training_arguments.get("use_cpu")
        self._teachers = [] if teacher is None else [Teacher(teacher, self._temperature, self._use_cpu)]
        self._teachers += [Teacher(saved, _OWN_TEMPERATURE, self._use_cpu, "the saved model")] if saved else []
        self._forget = set(forget)
        known = {name for each in self._teachers if each.scheme.has_spans for name in each.types}
        if unknown := self._forget - known:
            raise NeuroCRFError(
                f"{argument('forget')} takes types of a saved model or a teacher, which here has {listed(known)}; "
                f"got {listed(unknown)}"
            )
        self.types = known - self._forget
        output.mkdir(parents=True, exist_ok=True)

    def beside(self, gold: RunData) -> RunData:
        """Fill in the gold data, which alone validates, and add the raw texts with the teachers' tags."""
        if marked := self._forget & gold.types:
            raise NeuroCRFError(
                f"the training data marks {listed(marked)}, which {argument('forget')} names: leave one of them out"
            )
        if self._texts and not self._teachers and not gold.is_partial:
            raise NeuroCRFError(
                f"nothing can label the texts of {argument('unlabelled')}: give {argument('teacher')}, "
                f"{argument('terms')}, or a saved NeuroCRF of spans as the {argument('encoder')}"
            )
        data, renamed = replace(gold, raw_texts=self._new_texts(gold)), set()
        teachers = self._released()
        for teacher in (each for each in teachers if each.nests and gold.scheme.has_spans):
            data = self._nested_by(teacher, data)
        for teacher in teachers:
            # A saved model would teach that the raw texts have none of a new type, so they wait for a first round.
            tags_raw_texts = self._teacher is not None or gold.types <= set(teacher.types)
            data, left_out = self._taught_by(teacher, data, tags_raw_texts)
            renamed |= left_out
        kept = self.types - gold.types - gold.complete_types - renamed if self._teacher is None else ()
        self._forget |= renamed
        return replace(
            data, kept_types=sorted(kept), forgotten_types=sorted(self._forget), has_own_spans=bool(gold.types)
        )

    def after_first_round(self, data: RunData, model: Tagger) -> RunData:
        """Fill in partial labels, and tag the raw texts, by the model that was trained on the labels alone."""
        teacher = Teacher(model, _OWN_TEMPERATURE, self._use_cpu, "the first model")
        return self._taught_by(teacher, data, tags_raw_texts=True)[0]

    def after_nesting_round(self, data: RunData, model: Tagger) -> RunData:
        """Nest the spans of the flat sources, by the model that was trained on the others."""
        return self._nested_by(Teacher(model, 0, self._use_cpu, "a model of the other sources"), data)

    def _nested_by(self, teacher: Teacher, data: RunData) -> RunData:
        types = set(teacher.types) - self._forget
        training, taught = (
            with_nested_spans(part, teacher, self._cache, types, data.scheme) for part in (data.training, data.taught)
        )
        return replace(data, training=training, taught=taught)

    def _released(self) -> list[Teacher]:
        """Return the teachers for their one use, so that they hold no memory while the student trains."""
        teachers, self._teachers = self._teachers, []
        return teachers

    def _taught_by(self, teacher: Teacher, data: RunData, tags_raw_texts: bool) -> tuple[RunData, set[str]]:
        """Return the data with what one teacher adds, and those of its types that the labels have renamed."""
        training, types = data.training, _usable_types(teacher, data) - self._forget
        offered, texts = types, list(data.raw_texts) if tags_raw_texts else []
        if data.scheme.has_spans:
            training, types = filled_in(training, teacher, self._cache, types, data.scheme)
        taught = self._taught(teacher, list(data.taught), texts, types, data.scheme)
        return replace(data, training=training, taught=taught, raw_texts=data.raw_texts[len(texts) :]), offered - types

    def alone(
        self, validation: Sentences | None, test: Sentences | None, scheme: str | None, validation_size: int | None
    ) -> RunData:
        """Make a run's data of the teacher's texts. Without validation data, some of them are held out."""
        if not (self._teachers and self._texts):
            raise NeuroCRFError(f"give sentences to train on, or {argument('teacher')} and {argument('unlabelled')}")
        own = self._teachers[0].scheme
        written = get_scheme(scheme or ("IOB2" if own.has_spans else "plain"))
        if written.has_spans != own.has_spans:
            raise NeuroCRFError(f"the teacher's tags are {own.name}, and cannot be written in {written.name}")
        taught: list[Example] = []
        for teacher, texts in zip(self._released(), [self._texts, []], strict=False):
            taught = self._taught(teacher, taught, texts, set(teacher.types) - self._forget, written)
        if written.has_spans and not any(example.spans for example in taught):
            raise NeuroCRFError("the teacher found no span in the unlabelled texts, so there is nothing to learn")
        if not (validation or test):
            logger.warning("there is no gold data, so the scores will tell only how well the model copies its teacher")
        named = scheme if written.has_spans else "plain"
        data = RunData.of_examples(taught, written, validation, test, named, validation_size)
        return replace(data, forgotten_types=sorted(self._forget))

    def _taught(
        self, teacher: Teacher, taught: list[Example], texts: list[str], types: set[str], scheme: Scheme
    ) -> list[Example]:
        """Return the texts that are `taught` already with this teacher's types too, and then the new `texts`."""
        earlier = filled_in(taught, teacher, self._cache, types, scheme)[0] if scheme.has_spans else taught
        return [*earlier, *(teacher.teach(texts, self._cache, types, scheme) if texts and types else ())]

    def _new_texts(self, gold: RunData) -> list[str]:
        """Return the raw texts that are not held out, nor among those that terms have labelled."""
        if not self._texts:
            return []
        held_out = set(map(text_key, chain(gold.validation, gold.test or ())))
        if not (texts := [text for text in self._texts if text_key(text) not in held_out]):
            raise NeuroCRFError(f"every text of {argument('unlabelled')} is a validation or test text: give others")
        if left_out := len(self._texts) - len(texts):
            logger.info(f"unlabelled texts left out for being in the validation or test data too: {left_out:,}")
        trained = {text_key(each) for each in origins(gold.training) if each.marked is not None}
        return [text for text in texts if text_key(text) not in trained]

    def on_card(self, card: Card) -> Card:
        """Name any teacher on the student's card, without any local folder."""
        if self._teacher is None:
            return card
        name = hub_id(self._teacher) or Path(self._teacher).resolve().name
        limit = f"It learnt from texts that {name} tagged, and may repeat that model's mistakes."
        settings = {**card.settings, "teacher": name, "teacher_temperature": self._temperature}
        return replace(card, settings=settings, limits=[*card.limits, limit])

    def clear_up(self) -> None:
        """Remove the teachers' tags, unless the user named their file."""
        if not self._keeps_cache:
            self._cache.unlink(missing_ok=True)


def _usable_types(teacher: Teacher, gold: RunData) -> set[str]:
    """Return the teacher's types. Of plain tags, which cannot be left open, return those that the gold data has too."""
    own = set(teacher.types)
    if teacher.scheme.has_spans and gold.scheme.has_spans:
        return own
    if teacher.scheme.has_spans or gold.scheme.has_spans or not own & gold.types:
        raise NeuroCRFError(f"the teacher marks {listed(own)}, but the training data has {listed(gold.types)}")
    if own - gold.types:
        logger.warning(f"the training data has no {listed(own - gold.types)}, so the teacher's are left out")
    return own & gold.types
