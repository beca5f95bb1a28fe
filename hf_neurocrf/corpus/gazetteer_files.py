"""Reading a gazetteer, which is a list of known names, from a file."""

import csv
import re
from pathlib import Path

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import numbered_lines, reading, unzipped_name


def read_gazetteer(path: str | Path, encoding: str = "utf-8") -> list[str]:
    r"""Read a gazetteer: a list of known names, such as places, that a model matches against each sentence.

    Args:
        path: a text file with one phrase on each line, or a CSV file with one filled cell in each row. It may be
            gzipped. Blank lines are skipped.
        encoding: the file's text encoding.

    Returns:
        The phrases, in the file's order. `build_model` and `train` take them as `gazetteers={"places": phrases}`.

    Raises:
        NeuroCRFError: if the file cannot be read or decoded, is JSON, is empty, or has a line with several columns.

    Examples:
        >>> from pathlib import Path
        >>> from hf_neurocrf import read_gazetteer
        >>> _ = Path("places.txt").write_text("Lisbon\nNew York\n")
        >>> read_gazetteer("places.txt")
        ['Lisbon', 'New York']
    """
    path = Path(path)
    suffix = Path(unzipped_name(path)).suffix
    if suffix in (".json", ".jsonl"):
        raise NeuroCRFError(f"{path}: a gazetteer is a text file with one phrase a line, and not JSON")
    phrases = []
    for number, line in numbered_lines(path, encoding):
        cells = line.split("\t")
        if suffix == ".csv":
            separator = re.search("[,;\t]", re.sub('"[^"]*"', "", line))  # the first one outside quotes
            with reading(path, csv.Error):
                cells = next(csv.reader([line], delimiter=separator[0] if separator else ",", strict=True))
        filled = [cell.strip() for cell in cells if cell.strip()]
        if len(filled) > 1:
            raise NeuroCRFError(f"{path}:{number}: a gazetteer has one phrase a line, but this has several columns")
        phrases += filled
    if not phrases:
        raise NeuroCRFError(f"{path}: the gazetteer is empty")
    return phrases
