"""The peer: python-crfsuite with the usual chunking template, on files whose second column is POS.

python benchmarks/crfsuite.py TRAIN TEST [SCHEME]
"""

import json
import sys
import tempfile
import time

import pycrfsuite

from hf_neurocrf import Columns, Sentence, convert_tags, read_corpus
from hf_neurocrf.tags.schemes import scheme_of_data
from hf_neurocrf.tags.scoring import score_tags

WORD_GRAMS = [(-2,), (-1,), (0,), (1,), (2,), (-1, 0), (0, 1)]
POS_GRAMS = [tuple(range(first, first + size)) for size in (1, 2, 3) for first in range(-2, 4 - size)]


def features(sentence: Sentence) -> list[list[str]]:
    edge = ["<edge>"] * 2
    words, tags = edge + [word.lower() for word in sentence.words] + edge, edge + list(sentence.columns["pos"]) + edge
    return [
        [
            "bias",
            f"case={word.istitle()}{word.isupper()}",
            f"suffix={word[-3:].lower()}",
            *(f"w{gram}=" + "|".join(words[t + offset] for offset in gram) for gram in WORD_GRAMS),
            *(f"p{gram}=" + "|".join(tags[t + offset] for offset in gram) for gram in POS_GRAMS),
        ]
        for t, word in enumerate(sentence.words, 2)
    ]


def fit(training: list[Sentence], scheme: str, path: str, iterations: int = 150) -> None:
    trainer = pycrfsuite.Trainer("lbfgs", {"c2": 1.0, "max_iterations": iterations}, verbose=False)
    for sentence in training:
        trainer.append(features(sentence), convert_tags(sentence.tags, scheme))
    trainer.train(path)


def run(train_file: str, test_file: str, model_scheme: str = "BIOES") -> dict:
    """L-BFGS, 150 iterations, c2 = 1. The time covers feature extraction and training, not imports or reading."""
    training, test = (read_corpus(path, Columns(extra={"pos": 2})) for path in (train_file, test_file))
    gold = [sentence.tags for sentence in test]
    scheme = scheme_of_data(gold)
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        fit(training, model_scheme, f"{folder}/model")
        seconds = time.perf_counter() - started
        tagger = pycrfsuite.Tagger()
        tagger.open(f"{folder}/model")
        predicted = [scheme.rewrite(tagger.tag(features(sentence))) for sentence in test]
    return {"scheme": model_scheme, "seconds": round(seconds, 1), "f1": score_tags(gold, predicted, scheme).f1}


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:])))
