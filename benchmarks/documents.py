"""Documents to tag, as many as a benchmark asks for."""

import json
from collections.abc import Iterator
from itertools import count, cycle
from pathlib import Path

from hf_neurocrf import read_corpus
from hf_neurocrf.files.streams import numbered_lines

EXAMPLES = Path(__file__).parents[1] / "examples/data/train.conll"
SENTENCES_PER_DOCUMENT = 10


def documents(words: int, file: Path | None) -> Iterator[dict]:
    """Yield records with an id, a text and its count of words between spaces, until they hold `words` words.

    The texts are those of a JSON Lines file, or else are made of the example sentences. They repeat as needed.
    """
    if file:
        texts = [json.loads(line)["text"] for _, line in numbered_lines(file)]
    else:
        sentences = [" ".join(sentence.words) for sentence in read_corpus(EXAMPLES)]
        texts = [" ".join(sentences[first : first + SENTENCES_PER_DOCUMENT]) for first in range(len(sentences))]
    for number, text in zip(count(), cycle(texts)):
        if words <= 0:
            return
        record = {"id": number, "text": text, "words": len(text.split())}
        words -= record["words"]
        yield record
