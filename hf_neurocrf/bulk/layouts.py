"""Finding a table's columns, which must be written before its first row."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

Layout = TypeVar("Layout")


@contextmanager
def common_layout(
    pieces: Iterator[Any], widen: Callable[[Layout | None, Any], Layout], spool_in: Path | None
) -> Iterator[tuple[Layout, Iterator[Any]]]:
    """Yield a layout that fits every piece, and the pieces again.

    Args:
        pieces: at least one encoded chunk.
        widen: extends a layout, or None, to fit one more piece.
        spool_in: None if all pieces have the first one's layout. Otherwise, as when any line of JSON may bring a new
            field, the folder in which they wait, in a file with no name, until the last has been seen.
    """
    first = next(pieces)
    layout, pieces = widen(None, first), chain([first], pieces)
    if spool_in is None:
        yield layout, pieces
        return
    with tempfile.TemporaryFile(dir=spool_in) as spool:
        count = 0
        for piece in pieces:
            layout, count = widen(layout, piece), count + 1
            pickle.dump(piece, spool)
        spool.seek(0)
        yield layout, (pickle.load(spool) for _ in range(count))
