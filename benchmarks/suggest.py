"""A learning curve: sentences chosen by `suggest`, by the probability of their best path, or at random.

python -m benchmarks.suggest POOL TEST --vectors FILE [--seeds 1 2 3] [--ways suggest random path]

Every way starts from the same random sentences, and is given the same numbers of words.
"""

import json
import random
from argparse import ArgumentParser
from itertools import accumulate
from tempfile import TemporaryDirectory

from hf_neurocrf import Sentence, Tagger, read_corpus, suggest, train

BUDGETS = (2000, 4000, 8000, 16000)  # words, the first of them drawn at random


def fit(sentences: list[Sentence], seed: int) -> tuple[Tagger, float]:
    """The number of steps goes by the words, so that choosing many short sentences earns no more training."""
    steps = 200 + round(sum(len(sentence.words) for sentence in sentences) / 1000) * 20
    settings = {"max_steps": steps, "per_device_train_batch_size": 16, "adversarial": 0, "seed": seed}
    settings |= {"validation_size": 0, "save_strategy": "no"}
    with TemporaryDirectory() as folder:
        result = train(sentences, folder, test=test, model_settings={"vectors": [arguments.vectors]}, **settings)
    return Tagger(result.model, result.tokenizer), result.scores.f1


def ranked(way: str, tagger: Tagger, labelled: list[Sentence]) -> list[Sentence]:
    if way == "suggest":
        return [pool[each.index] for each in suggest(tagger, [" ".join(s.words) for s in pool], 3000, labelled)]
    taken = {tuple(sentence.words) for sentence in labelled}
    left = [sentence for sentence in pool if tuple(sentence.words) not in taken]
    if way == "random":
        return left
    best = [paths[0][1] for paths in tagger.n_best([sentence.words for sentence in left], 1)]
    return [left[index] for index in sorted(range(len(left)), key=best.__getitem__)]


def within(sentences: list[Sentence], words: int) -> list[Sentence]:
    return sentences[: sum(total <= words for total in accumulate(len(each.words) for each in sentences))]


parser = ArgumentParser()
parser.add_argument("pool")
parser.add_argument("test")
parser.add_argument("--vectors", required=True)
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
parser.add_argument("--ways", nargs="+", choices=["suggest", "random", "path"], default=["suggest", "random", "path"])
arguments = parser.parse_args()

# No way is given a sentence twice, so leaving out duplicates earns nothing.
distinct = list({tuple(sentence.words): sentence for sentence in read_corpus(arguments.pool)}.values())
test = read_corpus(arguments.test)
for seed in arguments.seeds:
    pool = random.Random(seed).sample(distinct, len(distinct))
    start = within(pool, BUDGETS[0])
    first = fit(start, seed)
    for way in arguments.ways:
        labelled, (tagger, f1) = start, first
        for words in [*BUDGETS, 2 * BUDGETS[-1]] if way == "random" else BUDGETS:
            if words > BUDGETS[0]:
                labelled = within(labelled + ranked(way, tagger, labelled), words)
                tagger, f1 = fit(labelled, seed)
            row = {"way": way, "seed": seed, "words": words, "sentences": len(labelled), "f1": round(f1, 5)}
            print(json.dumps(row), flush=True)
