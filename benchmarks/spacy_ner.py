"""spaCy's entity recogniser, trained on annotated texts and scored on raw ones by exact character offsets.

    python -m benchmarks.spacy_ner TRAIN VALIDATION TEST [--optimize accuracy] [--vectors NAME] [--max-steps N]

The network and the schedule are those of `spacy init config --pipeline ner --optimize ...`, with the word vectors of a
pipeline that is installed, or of its folder. Training stops when the validation F1 does, or after `--max-steps`, and
keeps the best model.
"""

import json
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import DocBin
from spacy.util import filter_spans

from hf_neurocrf import read_corpus
from hf_neurocrf.data.sentence import AnnotatedText


def read_texts(path: Path) -> list[AnnotatedText]:
    return [sentence.annotation for sentence in read_corpus(path)]


def save_as_docs(texts: Iterable[AnnotatedText], path: Path) -> str:
    """A span that cuts one of spaCy's tokens is widened to the whole of it, as it is in our own training."""
    nlp, docs = spacy.blank("en"), DocBin()
    for text in texts:
        doc = nlp(text.text)
        doc.ents = filter_spans(doc.char_span(*span, alignment_mode="expand") for span in text.spans)
        docs.add(doc)
    docs.to_disk(path)
    return str(path)


def fit(
    training: list[AnnotatedText], validation: list[AnnotatedText], optimize: str, vectors: str, steps: int, seed: int
) -> spacy.Language:
    with TemporaryDirectory() as name, redirect_stdout(sys.stderr):
        folder = Path(name)
        init_config(lang="en", pipeline=["ner"], optimize=optimize).to_disk(folder / "config.cfg")
        settings = {
            "paths.train": save_as_docs(training, folder / "train.spacy"),
            "paths.dev": save_as_docs(validation, folder / "dev.spacy"),
            "paths.vectors": vectors,
            "components.tok2vec.model.embed.include_static_vectors": True,
            "training.max_steps": steps,
            "system.seed": seed,
        }
        train(folder / "config.cfg", folder, overrides=settings)
        return spacy.load(folder / "model-best")


def f1(nlp: spacy.Language, texts: list[AnnotatedText]) -> float:
    gold = {(number, *span) for number, text in enumerate(texts) for span in text.spans}
    docs = enumerate(nlp.pipe(text.text for text in texts))
    found = {(number, each.start_char, each.end_char, each.label_) for number, doc in docs for each in doc.ents}
    return 2 * len(gold & found) / (len(gold) + len(found))


if __name__ == "__main__":
    parser = ArgumentParser()
    for part in ("train", "validation", "test"):
        parser.add_argument(part, type=read_texts)
    parser.add_argument("--optimize", choices=["efficiency", "accuracy"], default="accuracy")
    parser.add_argument("--vectors", default="en_core_web_lg")
    parser.add_argument("--max-steps", type=int, default=20000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        start = time.process_time()
        nlp = fit(
            arguments.train, arguments.validation, arguments.optimize, arguments.vectors, arguments.max_steps, seed
        )
        minutes = round((time.process_time() - start) / 60, 1)
        row = {"spacy": spacy.__version__, "optimize": arguments.optimize, "seed": seed, "cpu_minutes": minutes}
        print(json.dumps(row | {"max_steps": arguments.max_steps, "f1": f1(nlp, arguments.test)}), flush=True)
