"""A teacher's part in a run: its texts stand beside the gold data, or in its place."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.leaks import text_key
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.card import Card
from hf_neurocrf.messages import argument
from hf_neurocrf.models.description import hub_id
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.training.preparing.examples import origins
from hf_neurocrf.training.preparing.run_data import RunData, Sentences
from hf_neurocrf.training.teacher.teacher_model import Teacher, distinct_texts

logger = logging.getLogger(__name__)

_OWN_CACHE = "teacher-tags.sqlite"
_TEMPERATURE = 2.0


class Teaching:
    """A teacher and the texts that it is to tag. `train` describes the arguments."""

    def __init__(
        self,
        teacher: str | Path | None,
        unlabelled: Iterable[str] | None,
        temperature: float | None,
        cache: str | Path | None,
        output: Path,
        training_arguments: Mapping[str, Any],
    ) -> None:
        if teacher is None or unlabelled is None:
            raise NeuroCRFError(f"teaching takes both {argument('teacher')} and {argument('unlabelled')}")
        if temperature and not (isinstance(temperature, int | float) and 0.01 <= temperature <= 100):
            raise NeuroCRFError(
                f"{argument('teacher_temperature')} must be 0, or from 0.01 to 100; got {temperature!r}"
            )
        self._temperature = _TEMPERATURE if temperature is None else temperature
        self._teacher, self._texts = teacher, distinct_texts(unlabelled)
        self._cache, self._keeps_cache = Path(cache or output / _OWN_CACHE), bool(cache)
        self._use_cpu = training_arguments.get("use_cpu")
        output.mkdir(parents=True, exist_ok=True)

    def beside(self, gold: RunData) -> RunData:
        """Add the teacher's texts to the gold data, which decides the types, and which alone validates."""
        teacher = Teacher(self._teacher, self._temperature, self._use_cpu)
        types = teacher.shared_types((tag for sentence in origins(gold.training) for tag in sentence.tags), gold.scheme)
        held_out = set(map(text_key, chain(gold.validation, gold.test or ())))
        if not (texts := [text for text in self._texts if text_key(text) not in held_out]):
            raise NeuroCRFError(f"every text of {argument('unlabelled')} is a validation or test text: give others")
        if left_out := len(self._texts) - len(texts):
            logger.info(f"unlabelled texts left out for being in the validation or test data too: {left_out:,}")
        return replace(gold, taught=teacher.teach(texts, self._cache, types, gold.scheme))

    def alone(
        self, validation: Sentences | None, test: Sentences | None, scheme: str | None, validation_size: int | None
    ) -> RunData:
        """Make a run's data of the teacher's texts. Without validation data, some of them are held out."""
        teacher = Teacher(self._teacher, self._temperature, self._use_cpu)
        written = get_scheme(scheme or ("IOB2" if teacher.scheme.has_spans else "plain"))
        if written.has_spans != teacher.scheme.has_spans:
            raise NeuroCRFError(
                f"the teacher's tags are {teacher.scheme.name}, and cannot be written in {written.name}"
            )
        taught = teacher.teach(self._texts, self._cache, set(teacher.types), written)
        if written.has_spans and not any(example.spans for example in taught):
            raise NeuroCRFError("the teacher found no span in the unlabelled texts, so there is nothing to learn")
        if not (validation or test):
            logger.warning("there is no gold data, so the scores will tell only how well the model copies its teacher")
        named = scheme if written.has_spans else "plain"
        return RunData.of_examples(taught, written, validation, test, named, validation_size)

    def on_card(self, card: Card) -> Card:
        """Name the teacher on the student's card, without any local folder."""
        name = hub_id(self._teacher) or Path(self._teacher).resolve().name
        limit = f"It learnt from texts that {name} tagged, and may repeat that model's mistakes."
        settings = {**card.settings, "teacher": name, "teacher_temperature": self._temperature}
        return replace(card, settings=settings, limits=[*card.limits, limit])

    def clear_up(self) -> None:
        """Remove the teacher's tags, unless the user named their file."""
        if not self._keeps_cache:
            self._cache.unlink(missing_ok=True)
