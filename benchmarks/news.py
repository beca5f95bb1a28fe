"""The unlabelled news that a teacher tags."""

import random
from pathlib import Path

from hf_neurocrf.corpus.problems import Problems
from hf_neurocrf.inference.records.chunks import Source
from hf_neurocrf.inference.records.reading import read_texts

TEXTS = 7168


def find(data: Path, name: str) -> Path:
    """Return a file of the data, which may be gzipped."""
    return next(data.glob(f"{name}*"))


def news(data: Path) -> list[str]:
    """Return a fixed random sample of AG News's texts and every twelfth of Reuters-21578's."""
    ag, reuters = (
        [text for _, text, _ in read_texts(Source(find(data, f"raw_text/{name}.jsonl"), "jsonl"), Problems())]
        for name in ("ag_news", "reuters21578")
    )
    texts = list(dict.fromkeys(ag + reuters[::12]))
    random.Random(0).shuffle(texts)
    return texts[:TEXTS]
