"""A gazetteer's file."""

import csv
import re
from pathlib import Path

from hf_neurocrf.corpus.text import numbered_lines, reading
from hf_neurocrf.errors import NeuroCRFError


def read_gazetteer(path: str | Path, encoding: str = "utf-8") -> list[str]:
    """A phrase on each line, or in the one filled column of a spreadsheet's CSV file. Blank lines are skipped."""
    path = Path(path)
    is_csv = path.name.lower().removesuffix(".gz").endswith(".csv")
    phrases = []
    for number, line in numbered_lines(path, encoding):
        with reading(path, csv.Error):
            cells = next(csv.reader([line.rstrip(";")])) if is_csv else [line]
        filled = [
            part.strip() for cell in cells for part in re.split("[\t;]" if is_csv else "\t", cell) if part.strip()
        ]
        if len(filled) > 1:
            raise NeuroCRFError(f"{path}:{number}: a gazetteer has one phrase a line, but this has several columns")
        phrases += filled
    if not phrases:
        raise NeuroCRFError(f"{path}: the gazetteer is empty")
    return phrases
