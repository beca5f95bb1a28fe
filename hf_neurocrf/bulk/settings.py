"""A model with its options, which is pickled without its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from hf_neurocrf.bulk.chunks import Chunk, Tagged, Writer
from hf_neurocrf.bulk.text_column import ENTITIES, N_BEST
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument

TRIAL_TEXT = "A trial"  # if tagging this fails, the fault is the model's or an option's, and no record's


@dataclass(frozen=True)
class Settings:
    """Which model to open, how to call it, and what to call its results."""

    model: str
    device: str = "cpu"
    revision: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    entities_column: str = ENTITIES
    hides_text = False  # from every message

    def __post_init__(self) -> None:
        if self.n_best and self.entities_column == N_BEST:
            raise NeuroCRFError(f"{N_BEST!r} holds the paths: give another {argument('entities_column=...')}")

    @property
    def n_best(self) -> int | None:
        return self.options.get("n_best")

    @property
    def added_names(self) -> list[str]:
        """The columns that tagging adds to a record."""
        return [self.entities_column, N_BEST] if self.n_best else [self.entities_column]

    @cached_property
    def entity_keys(self) -> tuple[str, ...]:
        """The keys of each entity. Every chunk asks, and the answer may take reading a bundle's settings."""
        from hf_neurocrf.runtime.bundle import holds_rules  # which loads numba, as `--help` need not

        has_rules = self.options.get("rules") or holds_rules(self.model)
        return "entity_group", "score", "word", "start", "end", *(["rule"] if has_rules else [])

    def open(self) -> Any:
        """Load the model, and try it with the options, so that a fault which every text would meet shows now."""
        from hf_neurocrf.inference.taggers import open_tagger  # which loads numba, as `--help` need not

        tagger = open_tagger(self.model, self.device, self.revision)
        tagger([TRIAL_TEXT], **self.options)
        return tagger

    def function(self, writer: Writer) -> Callable[[list[str]], list[Any]]:
        """Open the model, and return what gives each text's result for this writer."""
        tagger = self.open()
        return partial(tagger.word_tags if writer.takes_word_tags else tagger, **self.options)

    def tagged(self, chunk: Chunk, kept: list[int], texts: list[str], found: list[Any], writer: Writer) -> Tagged:
        """Return a chunk with the results for the `texts` of its `kept` records, as the writer takes it."""
        return Tagged(
            chunk, kept, texts, found, self.added_columns(found) if writer.adds_columns else {}, self.entity_keys
        )

    def added_columns(self, found: list[Any]) -> dict[str, list[Any]]:
        """Return the values of each added column, from the tagger's result for each text. None stays None."""
        if not self.n_best:
            return {self.entities_column: found}
        return {self.entities_column: [paths and paths[0]["entities"] for paths in found], N_BEST: found}
