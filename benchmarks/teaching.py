"""Window students of a teacher, with and without CoNLL-2003's gold data: their scores, and their speed beside its own.

python -m benchmarks.teaching DATA TEACHER --cache FILE [--cases gold none] [--texts N] [--seeds 1] [--epochs 10]
"""

import json
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.calibration import measure
from benchmarks.news import find, news
from examples.experiments.little_data import few_sentences
from hf_neurocrf import Tagger, read_corpus, train
from hf_neurocrf.inference.taggers import open_tagger


def characters_a_second(tagger, texts: list[str]) -> float:
    """Time three passes over raw texts, after one that warms up."""
    times = []
    for _ in range(4):
        start = time.process_time()
        tagger(texts)
        times.append(time.process_time() - start)
    return sum(map(len, texts)) / median(times[1:])


parser = ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("teacher")
parser.add_argument("--cache", required=True)
parser.add_argument("--cases", nargs="+", choices=["gold", "150-sentences", "none"], default=["gold", "none"])
parser.add_argument("--texts", type=int, help="how many of the news texts to take; all by default")
parser.add_argument("--seeds", type=int, nargs="+", default=[1])
parser.add_argument("--epochs", type=int, default=10)
arguments = parser.parse_args()

data, texts = arguments.data, news(arguments.data)[: arguments.texts]
gold, validation, test = (read_corpus(find(data, f"conll2003/eng.{part}")) for part in ("train", "testa", "testb"))
settings = {"teacher": arguments.teacher, "unlabelled": texts, "teacher_cache": arguments.cache, "calibrate": False}
settings |= {"model_settings": {"vectors": [find(data, "vectors/glove.6B.50d.txt"), "google-bert/bert-base-uncased"]}}
timed = [sentence.source.text for sentence in read_corpus(find(data, "raw_text/conll2003_test.jsonl"))]
for seed in arguments.seeds:
    for case in arguments.cases:
        parts = {  # with few gold labels or none, no others choose the epoch
            "gold": {"sentences": gold, "validation": validation},
            "150-sentences": {"sentences": few_sentences(gold), "validation_size": 0},
            "none": {"sentences": None},
        }[case]
        with TemporaryDirectory() as folder:
            result = train(output=folder, test=test, num_train_epochs=arguments.epochs, seed=seed, **parts, **settings)
        student = Tagger(result.model, result.tokenizer)
        row = {"case": case, "seed": seed, "epochs": arguments.epochs, "data": result.card.data, "f1": result.scores.f1}
        row["validation_f1"] = student.evaluate(validation)[0].f1
        row["faster_by"] = round(
            characters_a_second(student, timed) / characters_a_second(open_tagger(arguments.teacher), timed[::60])
        )
        print(
            json.dumps(row | ({"calibration": measure(student, validation, test)} if case == "gold" else {})),
            flush=True,
        )
