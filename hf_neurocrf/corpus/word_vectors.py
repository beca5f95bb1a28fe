"""Text files of word vectors."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import numbered_lines
from hf_neurocrf.messages import argument
from hf_neurocrf.text.vocabulary import WordVectors

logger = logging.getLogger(__name__)


def read_vectors(path: Path, encoding: str = "utf-8") -> WordVectors:
    """Read GloVe, word2vec or fastText text: a word and its numbers on each line, perhaps under a line of two counts.

    A repeated word keeps its first vector.
    """
    rows: dict[str, np.ndarray] = {}
    repeated = []
    size = promised = 0
    remedy = f"{argument('vectors_encoding=...')} (a binary file must first be saved as text)"
    for number, line in numbered_lines(path, encoding, remedy):
        cells = [cell for cell in line.replace("\t", " ").split(" ") if cell]
        if not cells:
            continue
        if not size and len(cells) == 2 and all(cell.isdecimal() for cell in cells):
            promised, size = map(int, cells)
            continue
        size = size or _count_trailing_numbers(cells[1:])
        # A word may hold spaces, but if it ends in a number the row is taken to be too long.
        fits = 0 < size < len(cells) and not _count_trailing_numbers(cells[1:-size])
        row = _finite_floats(cells[-size:]) if fits else None
        if row is None:
            raise NeuroCRFError(f"{path}:{number}: expected a word and {size or 'some'} finite numbers")
        word = " ".join(cells[:-size])
        if word in rows:
            repeated.append(word)
        rows.setdefault(word, row)
    if not rows:
        raise NeuroCRFError(f"{path}: the file holds no vectors")
    if promised not in (0, count := len(rows) + len(repeated)):
        raise NeuroCRFError(f"{path}: the first line promises {promised:,} vectors, but {count:,} follow")
    if repeated:
        logger.warning(f"{path}: {len(repeated):,} rows repeat a word, such as {repeated[0]!r}; its first is kept")
    return WordVectors(list(rows), np.stack(list(rows.values())))


def coverage(words: Counter[str], vectors: WordVectors, lowercase: bool = True) -> float:
    """Return the share of the counted words' occurrences that have a vector."""
    normalise = str.lower if lowercase else str
    known = set(map(normalise, vectors.words))
    return sum(count for word, count in words.items() if normalise(word) in known) / max(words.total(), 1)


def _finite_floats(cells: list[str]) -> np.ndarray | None:
    try:
        row = np.array(cells, np.float32)
    except ValueError:
        return None
    return row if np.isfinite(row).all() else None


def _count_trailing_numbers(cells: list[str]) -> int:
    return next((count for count, cell in enumerate(reversed(cells)) if _finite_floats([cell]) is None), len(cells))
