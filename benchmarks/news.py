"""The unlabelled news that a teacher tags."""

import random
from pathlib import Path

from hf_neurocrf.bulk.chunks import TextFile
from hf_neurocrf.bulk.readers import read_texts
from hf_neurocrf.files.problems import Problems


def find(data: Path, name: str) -> Path:
    """Return a file of the data, which may be gzipped."""
    return next(data.glob(f"{name}*"))


def news(data: Path) -> list[str]:
    """Return the texts in a fixed random order.

    Reuters-21578 is five times the size of AG News, and mostly financial. So AG News and a twelfth of it come first.
    """
    ag, reuters = (
        [text for _, text, _ in read_texts(TextFile(find(data, f"raw_text/{name}.jsonl"), "jsonl"), Problems())]
        for name in ("ag_news", "reuters21578")
    )
    first = list(dict.fromkeys(ag + reuters[::12]))
    random.Random(0).shuffle(first)
    random.Random(0).shuffle(reuters)
    return list(dict.fromkeys(first + reuters))
