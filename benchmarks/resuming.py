"""Results in a JSON Lines file, so that a stopped benchmark goes on where it was."""

import json
from collections.abc import Callable
from pathlib import Path


def read_rows(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def measure_once(path: Path, run: dict, measure: Callable[[], dict]) -> None:
    """Add a row with the fields of `run` and what `measure` returns, unless the file has one for that run."""
    if not any(run.items() <= row.items() for row in read_rows(path)):
        row = run | measure()
        with path.open("a") as file:
            print(json.dumps(row), file=file)
