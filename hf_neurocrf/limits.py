"""Sizes past which input is refused at once."""

from numbers import Integral
from typing import Any

from hf_neurocrf.errors import NeuroCRFError

MAX_LABELS = 1024
MAX_SPAN_LAYERS = 8  # chains over one encoder, and so spans that one word can be in
MAX_WORDS = 1_000_000  # in one sequence
MAX_CHARACTERS = 2**27  # in one line, or in a JSON document, which is parsed whole
MAX_NESTING = 100  # lists and objects inside one another, in a record: libraries walk them by recursion
MAX_PAIR_WEIGHTS = 2**28  # of a full-rank head: 4 GiB in float32 with gradients and Adam's two moments
MAX_PAIR_SCORES = 2**30  # of a full-rank head, for one batch: 4 GiB in float32
MAX_PATHS = 1_000_000  # n-best paths, samples or prefixes in a beam, for one sentence
MAX_PATH_TAGS = 2**27  # in all those paths together: 1 GiB
MAX_LAYER_SIZE = 8192  # units of a hidden layer, or dimensions of an embedding
MAX_PHRASE_CHARACTERS = 1000  # in one entry of a gazetteer
MAX_TEMPLATE_OFFSET = 10  # words to either side
MAX_INDICATOR_WEIGHTS = 2**28  # of the features encoder
MAX_ONCE_STATES = 2**26  # units, times labels, times 2 for each type that a text repeats and that may occur only once
MAX_PATTERN_SECONDS = 10  # for a user's word pattern, on one text
MAX_TABLE_BYTES = 2**27  # of the words' products that a window model keeps for tagging; a full table is emptied


def check_positive(count: object, name: str) -> None:
    """Refuse an argument that is not a positive whole number. `name` is what the message calls it."""
    if not (isinstance(count, Integral) and int(count) > 0):
        raise NeuroCRFError(f"{name} must be a positive whole number, got {count!r:.40}")


def checked_layers(count: Any) -> Any:
    """Return a value for `span_layers`, or None, unless it is out of range."""
    if count is not None and not (isinstance(count, Integral) and count in range(1, MAX_SPAN_LAYERS + 1)):
        raise NeuroCRFError(f"the layers of spans must be from 1 to {MAX_SPAN_LAYERS}, got {count!r:.40}")
    return count


def check_nesting(value: object, limit: int = MAX_NESTING) -> None:
    """Refuse a value whose lists and mappings, with itself counted, are nested more than `limit` deep."""
    level = [value]
    for _ in range(limit + 1):
        if not (nested := [each for each in level if isinstance(each, (dict, list, tuple))]):
            return
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
    raise NeuroCRFError(f"lists or objects are nested more than {limit} deep: flatten them, or store them as a string")


def check_pair_scores(count: int) -> None:
    """Refuse a batch for which a full-rank head would need too many scores."""
    if count > MAX_PAIR_SCORES:
        raise NeuroCRFError(
            f"the full-rank head would need {count:,} scores at once, more than the limit of {MAX_PAIR_SCORES:,}: "
            "use smaller batches, shorter texts or the low-rank head"
        )
