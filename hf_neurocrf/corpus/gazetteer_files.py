"""Reading a gazetteer, which is a list of known names, from a file."""

import csv
import logging
import re
from pathlib import Path

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.delimited import DELIMITER_HINT, TITLE_ROWS
from hf_neurocrf.files.streams import numbered_lines, reading, unzipped_name
from hf_neurocrf.messages import shortened

logger = logging.getLogger(__name__)

_HEADER = re.compile(r"(?i)(name|term|phrase|word)s?|entity|entities|text")


def read_gazetteer(path: str | Path, encoding: str = "utf-8") -> list[str]:
    r"""Read a gazetteer: a list of known names, such as places, that a model matches against each sentence.

    Args:
        path: a text file with one phrase on each line, or a CSV file with one filled cell in each row. It may be
            gzipped. Blank lines are skipped, and so are a title and a header, with a warning.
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
    phrases, lines = [], list(numbered_lines(path, encoding))
    for number, line in lines[_count_headings([line for _, line in lines], path) :]:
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


def _count_headings(lines: list[str], path: Path) -> int:
    """Count the first lines that are no phrases: a hint of the delimiter, and a title or a header."""
    texts = ["" if DELIMITER_HINT.fullmatch(line) else line.strip(' ,;\t"') for line in lines[:TITLE_ROWS]]
    count = next((n for n, text in enumerate(texts) if text and not text.startswith("# ")), 0)
    is_apart = len(texts) > count + 3 and not texts[count + 1] and all(texts[count + 2 : count + 4])
    is_table = unzipped_name(path).endswith((".csv", ".tsv"))
    if is_apart and (is_table or texts[count].endswith(":") or _HEADER.fullmatch(texts[count + 2])):
        count += 2
    count += bool(texts[count:] and _HEADER.fullmatch(texts[count]) and (is_table or count))
    if skipped := list(filter(None, texts[:count])):
        logger.warning(f"{path}: taken for headings, and not for phrases: {shortened(', '.join(skipped))}")
    return count
