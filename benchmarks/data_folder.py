"""The folder of corpora that docs/results.md describes."""

from pathlib import Path


def find(data: Path, name: str) -> Path:
    """Return a file of the data, which may be gzipped."""
    return next(data.glob(f"{name}*"))
