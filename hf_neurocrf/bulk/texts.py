"""A model with its options, which is pickled without its weights, and for which one bad text spoils no other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hf_neurocrf.bulk.text_column import ENTITIES, N_BEST
from hf_neurocrf.errors import CompileError, DivergedError, NeuroCRFError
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

    def open(self) -> Any:
        """Load the model, and try it with the options, so that a fault which every text would meet shows now."""
        from hf_neurocrf.inference.taggers import open_tagger  # which loads numba, as `--help` need not

        tagger = open_tagger(self.model, self.device, self.revision)
        tagger([TRIAL_TEXT], **self.options)
        return tagger

    def added_columns(self, found: list[Any]) -> dict[str, list[Any]]:
        """Return the values of each added column, from the tagger's result for each text. None stays None."""
        if not self.n_best:
            return {self.entities_column: found}
        return {self.entities_column: [paths and paths[0]["entities"] for paths in found], N_BEST: found}


def as_text(value: Any) -> str | NeuroCRFError:
    """Return a field as a text, of which a null is an empty one, or return the reason why it is none."""
    if isinstance(value, str | NeuroCRFError):
        return value
    return "" if value is None else no_text(f"the text must be a string, but is {value!r:.60}")


class NoTextError(NeuroCRFError):
    """Raised where the column of texts holds something else."""


def no_text(reason: str) -> NoTextError:
    """Return the error for a record whose column of texts holds none."""
    return NoTextError(f"{reason}; if the texts are in another column, name it with {argument('text_column=...')}")


def tag_each(tag: Callable[[list[str]], list[Any]], texts: Sequence[str | NeuroCRFError]) -> list[Any]:
    """Return `tag`'s result for each text, or its error. An error in a text's place is passed through."""
    found = iter(_by_halves(tag, [text for text in texts if isinstance(text, str)]))
    return [next(found) if isinstance(text, str) else text for text in texts]


def _by_halves(tag: Callable[[list[str]], list[Any]], texts: list[str]) -> list[Any]:
    try:
        return tag(texts)
    except NeuroCRFError as error:
        if not texts or isinstance(error, DivergedError | CompileError):  # the model's fault, or the machine's
            raise
        if len(texts) == 1:
            return [error]
    middle = len(texts) // 2
    return _by_halves(tag, texts[:middle]) + _by_halves(tag, texts[middle:])
