"""roberta-base on entities with the default recipe: the CRF, beside the softmax head with and without constraints.

python -m benchmarks.base_model DATA MODELS [--tasks wnut17] [--heads low-rank softmax] [--seeds 1 2]

It prints a row for each run, and keeps the models in the folder MODELS. A finished run's folder is refused, so
after a stop, name the seeds and heads that are left. A stopped run goes on from its last checkpoint, if it has one.
"""

import json
import time
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.news import find
from examples.experiments.little_data import few_sentences
from hf_neurocrf import Tagger, read_corpus, train
from hf_neurocrf.cli.allocator import keep_freed_memory

ENCODER = "FacebookAI/roberta-base"
TASKS = ["150-sentences", "wnut17", "conll2003"]


def settings(data: Path, task: str) -> dict:
    """Return a task's arguments for `train`."""
    if task == "wnut17":
        parts = (read_corpus(find(data, f"wnut17/{part}.conll")) for part in ("train", "dev", "test"))
        return dict(zip(["sentences", "validation", "test"], parts, strict=True))
    gold, validation, test = (read_corpus(find(data, f"conll2003/eng.{part}")) for part in ("train", "testa", "testb"))
    if task == "conll2003":
        return {"sentences": gold, "validation": validation, "test": test, "context": True}
    # Someone with so few labels has none to spare for validation.
    return {"sentences": few_sentences(gold), "test": test, "validation_size": 0, "save_strategy": "no"}


parser = ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("models", type=Path)
parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
parser.add_argument("--heads", nargs="+", default=["low-rank", "softmax"])
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
arguments = parser.parse_args()
keep_freed_memory()  # as the command does

for task in arguments.tasks:
    given = settings(arguments.data, task) | {"encoder": ENCODER, "model_settings": {"constrained": True}}
    for seed in arguments.seeds:
        for head in arguments.heads:
            start = time.process_time()
            result = train(output=arguments.models / f"{task}-{head}-{seed}", head=head, seed=seed, **given)
            row = {"task": task, "head": head, "seed": seed, "bf16": "bf16" in result.card.settings}
            row |= {"f1": result.scores.f1, "kept": result.kept}
            row["cpu_minutes"] = round((time.process_time() - start) / 60, 1)
            if head == "softmax":  # its constraints play no part in its loss, so the same weights serve without them
                plain = Tagger(result.model.extended(constrained=False), result.tokenizer)
                row["plain_f1"] = plain.evaluate(given["test"])[0].f1
            print(json.dumps(row), flush=True)
