"""Test F1 of roberta-base with default settings: the CRF, beside a softmax head that is given the same labels.

python -m benchmarks.base_model DATA WORK [--tasks NAME ...] [--heads low-rank softmax] [--seeds 1 2 3]

Each result is a line of WORK/results.jsonl, and a run that has one is not made again. A stopped run goes on from its
last checkpoint.
"""

import json
import subprocess
import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from benchmarks.data_folder import find
from benchmarks.incomplete_labels import term_options
from benchmarks.resuming import measure_once
from hf_neurocrf import Tagger, read_corpus

ENCODER = "FacebookAI/roberta-base"
TASKS = ["partial", "terms", "litbank"]


def task_files(task: str, data: Path) -> tuple[list, Path]:
    """Return the options that give `train` a task's data, and the task's test file."""
    if task == "partial":
        spans = find(data, "partial/conll2003_1000_spans.jsonl")
        return ["--partial", spans], find(data, "raw_text/conll2003_test.jsonl")
    if task == "terms":
        return term_options(data), find(data, "bc5cdr/test.jsonl")
    training, validation, test = (find(data, f"litbank/{part}.jsonl") for part in ("train", "dev", "test"))
    return ["--train", training, "--validation", validation], test


def measure(task: str, head: str, seed: int, data: Path, work: Path) -> dict[str, float]:
    options, test = task_files(task, data)
    folder = work / f"{task}-{head}-{seed}"
    options += ["--encoder", ENCODER, "--head", head, "--constrained", "--seed", seed, "--output", folder]
    command = [sys.executable, "-m", "hf_neurocrf", "train", *map(str, options), "--test", str(test), "--json"]
    row = {"f1": round(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["f1"], 5)}
    if head == "softmax":  # its constraints play no part in its loss, so the same weights serve without them
        tagger = Tagger.from_pretrained(folder)
        plain = Tagger(tagger.model.extended(constrained=False), tagger.tokenizer)
        row["plain_f1"] = round(plain.evaluate(read_corpus(test))[0].f1, 5)
    return row


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--heads", nargs="+", default=["low-rank", "softmax"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    results = arguments.work / "results.jsonl"
    for task in arguments.tasks:
        for seed in arguments.seeds:
            for head in arguments.heads:
                run = {"task": task, "head": head, "seed": seed}
                measure_once(results, run, partial(measure, task, head, seed, arguments.data, arguments.work))
