"""A window model that learns from a teacher's tags alone: its F1 on CoNLL-2003, and its speed beside the teacher's.

python -m benchmarks.teaching DATA --cache FILE [--teacher NAME] [--texts 4000] [--seeds 1 2 3]
"""

import json
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.news import find, news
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
parser.add_argument("--cache", required=True)
parser.add_argument("--teacher", default="dslim/bert-base-NER")
parser.add_argument("--texts", type=int, default=4000, help="how many of the news texts to take")
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
arguments = parser.parse_args()

data, texts = arguments.data, news(arguments.data)[: arguments.texts]
test = read_corpus(find(data, "raw_text/conll2003_test.jsonl"))
settings = {"teacher": arguments.teacher, "unlabelled": texts, "teacher_cache": arguments.cache}
settings |= {"model_settings": {"vectors": [find(data, "vectors/glove.6B.50d.txt"), "google-bert/bert-base-uncased"]}}
timed = [sentence.source.text for sentence in test]
for seed in arguments.seeds:
    with TemporaryDirectory() as folder:
        result = train(None, folder, test=test, seed=seed, **settings)
    student, teacher = Tagger(result.model, result.tokenizer), open_tagger(arguments.teacher)
    faster_by = round(characters_a_second(student, timed) / characters_a_second(teacher, timed[::60]))
    row = {"seed": seed, "data": result.card.data, "f1": round(result.scores.f1, 5), "faster_by": faster_by}
    print(json.dumps(row), flush=True)
