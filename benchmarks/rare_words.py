"""What it costs to store no word that training saw once: F1 on raw documents, with `min_count` 1 and 2.

python -m benchmarks.rare_words DATA [--seeds 1 2 3] [--cases NAME ...]
"""

import json
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.news import find
from hf_neurocrf import read_corpus, train

GLOVE, BERT = "vectors/glove.6B.50d.txt", "google-bert/bert-base-uncased"
CONLL, BC5CDR = "raw_text/conll2003_{}.jsonl", "bc5cdr/{}.jsonl"
# The corpus, the most training documents, the encoder, and its vectors.
CASES = {
    "conll2003-vectors": (CONLL, None, "window", [GLOVE, BERT]),
    "bc5cdr-100-vectors": (BC5CDR, 100, "window", [BERT]),
    "conll2003-200": (CONLL, 200, "window", []),
    "conll2003-200-features": (CONLL, 200, "features", []),
    "bc5cdr-100-features": (BC5CDR, 100, "features", []),
}


def measure(case: str, min_count: int, seed: int) -> dict:
    corpus, size, encoder, vectors = CASES[case]
    training, validation, test = (read_corpus(find(arguments.data, corpus.format(p))) for p in ("train", "dev", "test"))
    settings: dict = {"min_count": min_count}
    if vectors:
        settings["vectors"] = [find(arguments.data, name) if name == GLOVE else name for name in vectors]
    with TemporaryDirectory() as folder:
        options = {"encoder": encoder, "model_settings": settings, "seed": seed, "calibrate": False}
        result = train(training[:size], folder, validation=validation, test=test, **options)
    return {"validation": round(result.kept["f1"], 5), "test": round(result.scores.f1, 5)}


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()

    for case in arguments.cases:
        for seed in arguments.seeds:
            for min_count in (1, 2):
                row = {"case": case, "min_count": min_count, "seed": seed}
                print(json.dumps(row | measure(case, min_count, seed)), flush=True)
