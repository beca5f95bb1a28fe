"""Training on some passages in another letter case, so that a model does not rely on capitals alone."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from multiprocessing import RawValue
from typing import Any

import numpy as np

from hf_neurocrf.data.example import Passage
from hf_neurocrf.training.encoding import PassageEncoder

_CASES = (str.lower, str.upper)
_SHARES = (0.15, 0.05)  # of the passages that are put in each of those, in an epoch


class RecasedRows(Sequence[dict[str, Any]]):
    """Encoded passages, of which a `DataLoader` gets a few in another case. An index gives a row as it was written.

    The seed and the epoch alone choose those, so a run that resumes gets the same. Rows that are read together change
    together.

    Args:
        rows: what `encode_passages` gave for the passages.
        passages: the training data.
        encoder: encodes a passage again.
        seed: the run's.
    """

    def __init__(self, rows: Any, passages: Sequence[Passage], encoder: PassageEncoder, seed: int) -> None:
        self._rows, self._passages, self._encoder, self._seed = rows, passages, encoder, seed
        self._passage_of_row: Sequence[int] = range(len(rows))
        if len(rows) < len(passages):
            self._passage_of_row = [index for index, each in enumerate(passages) if encoder.has_a_row(each)]
        self._epoch = RawValue("q", 0)  # in shared memory, for a loader's persistent workers

    def start_epoch(self, epoch: int) -> None:
        """Choose the rows to recase anew."""
        self._epoch.value = epoch

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """Return a batch's rows. torch calls this."""
        rows = [self._rows[index] for index in indices]
        changed = self._recased(
            [(index, row.get("document_ids", index)) for index, row in zip(indices, rows, strict=True)]
        )
        return [row | changed[index] if index in changed else row for index, row in zip(indices, rows, strict=True)]

    def recased(self) -> list[dict[str, Any]]:
        """Return the rows that this epoch has in another case."""
        return list(self._recased(enumerate(range(len(self)))).values())

    def _recased(self, rows: Iterable[tuple[int, int]]) -> dict[int, dict[str, Any]]:
        """Encode anew those rows that are drawn. Each is given by its index, and that of the rows it is read with."""
        ways, changed = _draw(self._seed, self._epoch.value, len(self)), {}
        for index, run in rows:
            if (way := ways[run]) < len(_CASES):
                passage = self._passages[self._passage_of_row[index]]
                changed[index] = replace(passage, words=list(map(_CASES[way], passage.words)))
        return dict(zip(changed, self._encoder(changed.values()) if changed else (), strict=True))


@lru_cache(maxsize=1)
def _draw(seed: int, epoch: int, count: int) -> np.ndarray:
    """Return for each row an index into `_CASES`, or one past its end to leave the row as it is."""
    return np.cumsum(_SHARES).searchsorted(np.random.default_rng([seed, epoch]).random(count))
