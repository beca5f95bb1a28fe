"""spaCy's span classifier, `spancat`, with word vectors: the peer for spans inside spans.

It has the network and the schedule of `spacy init config --pipeline spancat --optimize accuracy`. That config proposes
spans of up to three words, so here they are as long as it takes to cover 95% of the training spans. It reads a line at
a time, which gives it small batches to learn from, and its threshold is chosen on the validation data.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import spacy
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import Doc, DocBin

from hf_neurocrf.data.sentence import AnnotatedText

KEY, COVERED, THRESHOLDS = "sc", 0.95, (0.3, 0.4, 0.5, 0.6)
MAX_STEPS = 3000  # about nine epochs of LitBank, over the last five of which its validation F1 rises by under a point
_LINE = re.compile(r".+")


def fit(training: Sequence[AnnotatedText], validation: Sequence[AnnotatedText], vectors: str, folder: Path) -> None:
    """Train, and keep in `folder` the model that does best on the validation data."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"paths.vectors": vectors, "components.tok2vec.model.embed.include_static_vectors": True}
    settings["training.max_steps"] = MAX_STEPS
    for name, texts in [("dev", validation), ("train", training)]:
        docs, settings[f"paths.{name}"] = list(_by_line(texts)), str(folder / f"{name}.spacy")
        DocBin(docs=docs).to_disk(settings[f"paths.{name}"])
    longest = int(np.quantile([len(span) for doc in docs for span in doc.spans[KEY]], COVERED, method="higher"))
    settings["components.spancat.suggester.sizes"] = list(range(1, longest + 1))
    with redirect_stdout(sys.stderr):
        init_config(lang="en", pipeline=["spancat"], optimize="accuracy").to_disk(folder / "config.cfg")
        train(folder / "config.cfg", folder, overrides=settings)


def load(folder: Path, threshold: float) -> spacy.Language:
    return spacy.load(folder / "model-best", config={"components.spancat.threshold": threshold})


def find(nlp: spacy.Language, texts: Sequence[str]) -> list[list[tuple[int, int, str]]]:
    """Return each text's character spans."""
    found = [[] for _ in texts]
    lines = ((line[0], (number, line.start())) for number, text in enumerate(texts) for line in _LINE.finditer(text))
    for doc, (number, start) in nlp.pipe(lines, as_tuples=True, batch_size=64):
        found[number] += [(start + each.start_char, start + each.end_char, each.label_) for each in doc.spans[KEY]]
    return found


def _by_line(texts: Sequence[AnnotatedText]) -> Iterator[Doc]:
    """A span that cuts one of spaCy's tokens is widened to the whole of it, as it is in our own training."""
    nlp = spacy.blank("en")
    for text in texts:
        for line in _LINE.finditer(text.text):
            doc, (first, last) = nlp(line[0]), line.span()
            inside = ((a - first, b - first, kind) for a, b, kind in text.spans if first <= a and b <= last)
            doc.spans[KEY] = [doc.char_span(*span, alignment_mode="expand") for span in inside]
            yield doc
