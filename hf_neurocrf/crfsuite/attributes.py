"""From features as python-crfsuite takes them to numbered attributes.

An attribute's name is its key, and then after a colon any string value or inner key, as in "before:word:Ada".
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels.named_features import FULL, MALFORMED, read_features
from hf_neurocrf.linear.weights import Items

_EXPECTED = "expected a list of strings, or a dict whose values are strings, numbers under 1e12, or such lists or dicts"


def _plain(value: Any) -> Any:
    """Convert what MessagePack has no type for, such as numpy's numbers, a generator or pycrfsuite's ItemSequence."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if type(value).__name__ == "ItemSequence":
        return value.items()
    if isinstance(value, str | bytes):  # of a subclass
        return str.encode(value) if isinstance(value, str) else bytes(value)
    if isinstance(value, Iterable):
        return dict(value) if isinstance(value, Mapping) else list(value)
    return float(value)


_pack = msgspec.msgpack.Encoder(enc_hook=_plain, decimal_format="number").encode


class Names:
    """The names of attributes, which are numbered from 1. Name a is `text[ends[a - 1]:ends[a]]`, in UTF-8.

    Args:
        text, ends: the names of a trained model. Without them, each name is added as it is first read.
    """

    def __init__(self, text: np.ndarray | None = None, ends: np.ndarray | None = None) -> None:
        self._grows = ends is None
        self.text = np.empty(2**16, np.uint8) if text is None else text
        self.ends = np.zeros(2**12, np.int32) if ends is None else ends
        self._index(0 if ends is None else len(ends) - 1)

    def _index(self, count: int) -> None:
        """Make a hash table, under half full at most, for the first `count` names."""
        self._slots, self._counts = np.zeros(2 << len(self.ends).bit_length(), np.int32), np.array([count, 0])
        self.read([])  # which fills it, so that threads can share it

    def read(self, sequences: Sequence[Any], first: int = 0) -> tuple[Items, np.ndarray]:
        """Return the items of some sequences, and the sequences' lengths. Messages number them from `first`."""
        try:
            packed = np.frombuffer(_pack(sequences), np.uint8)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            for number, sequence in enumerate(sequences if len(sequences) > 1 else (), first):
                self.read([sequence], number)
            raise NeuroCRFError(f"sequence {first}: {_EXPECTED} ({error})") from error
        while True:
            status, lengths, *items = read_features(
                packed, self.text, self.ends, self._slots, self._counts, self._grows
            )
            if status != FULL:
                break
            self.text, self.ends = (np.pad(each, (0, 3 * len(each))) for each in (self.text, self.ends))
            self._index(self._counts[0])
        if status == MALFORMED:
            number, place = len(lengths) - 1, lengths[-1]
            fault = _fault(msgspec.msgpack.decode(packed.data)[number], place)
            raise NeuroCRFError(f"sequence {first + number}, item {place}: {_EXPECTED}; {fault}")
        return Items(*items), lengths

    def as_bytes(self, numbers: np.ndarray) -> list[bytes]:
        """Return the names that have these numbers."""
        text = self.text[: self.ends[self._counts[0]]].tobytes()
        return [text[a:b] for a, b in zip(self.ends[numbers - 1].tolist(), self.ends[numbers].tolist(), strict=True)]


def _fault(sequence: Any, place: int) -> str:
    """Say what is wrong with an item that could not be read."""
    if not isinstance(sequence, list):
        return f"got {sequence!r:.60} for a whole sequence, which is a list of items"
    item, alone = sequence[place], Names()
    for key, value in item.items() if isinstance(item, dict) else ():
        packed = np.frombuffer(_pack([[{key: value}]]), np.uint8)
        if read_features(packed, alone.text, alone.ends, alone._slots, alone._counts, False)[0] == MALFORMED:
            return f"the feature {key!r:.40} is {value!r:.60}"
    return f"got {item!r:.60}"


def as_strings(text: np.ndarray, ends: np.ndarray) -> list[str]:
    """Return all the names in the arrays of `Names`."""
    whole = text.tobytes()
    return [whole[a:b].decode(errors="surrogateescape") for a, b in pairwise(ends.tolist())]
