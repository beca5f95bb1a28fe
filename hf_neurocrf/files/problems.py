"""What a reader had to change or pass over in a file, counted so that each kind is reported once."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument, printable

logger = logging.getLogger(__name__)

SPLIT_WORDS = "words split where a span cuts them"
_NAMED = 3  # how many of the rows that were passed over are named


class Problems:
    """Counts changes and bad rows. `on_error` is "stop", to raise for the first bad row, or "skip".

    Attributes:
        has_good_rows: whether any row of use is left, such as one with a label, which the reader sets. If none is, the
            fault is the whole file's or an option's, so "skip" is neither obeyed nor advised.
    """

    def __init__(self, on_error: str = "stop") -> None:
        if on_error not in ("stop", "skip"):
            raise NeuroCRFError(f"{argument('on_error')} must be stop or skip; got {on_error!r:.40}")
        self._skips = on_error == "skip"
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._first_bad_rows: list[str] = []
        self._bad_rows, self.has_good_rows = 0, False

    def add(self, kind: str, example: str) -> None:
        """Count a change of some kind, such as "spans left out"."""
        self._counts[kind] += 1
        self._first.setdefault(kind, example)

    def bad_row(self, message: str) -> None:
        """Count a row that is passed over. Under "stop", `check` raises for it."""
        self._bad_rows += 1
        if self._bad_rows <= _NAMED:
            self._first_bad_rows.append(message)

    @contextmanager
    def row(self) -> Iterator[None]:
        """Take an error inside the block for a bad row."""
        try:
            yield
        except NeuroCRFError as error:
            self.bad_row(str(error))

    def check(self) -> None:
        """Under "stop", raise for the first bad row, if there has been one."""
        if self._bad_rows and not self._skips:
            skip = argument("on_error='skip'")
            advice = f". To pass over such rows, give {skip}" if self.has_good_rows else ""
            raise NeuroCRFError(self._first_bad_rows[0] + advice) from None

    def report(self) -> None:
        """At the end, raise unless the bad rows may be passed over. Warn of them, and of each kind of change."""
        self.check()
        if self._bad_rows and not self.has_good_rows:
            raise NeuroCRFError(f"{self._first_bad_rows[0]}. Passing over the bad rows would leave nothing of use")
        for kind, count in self._counts.items():
            logger.warning(f"{kind}: {count:,}, the first at {self._first[kind]}")
        if SPLIT_WORDS in self._counts:
            logger.info(
                "a span may cut a word, and training goes by its offsets. If none was meant to, check the offsets"
            )
        if self._bad_rows:
            named = "".join(f"\n  {printable(message)}" for message in self._first_bad_rows)
            logger.warning(f"bad rows passed over: {self._bad_rows:,}, starting with{named}")
