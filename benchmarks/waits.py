"""Two waits for a command, each as a ratio of commands that take turns.

python -m benchmarks.waits first-train       # with no compiled kernels, over a later one
python -m benchmarks.waits transformer DATA  # roberta-base on 150 sentences: by default, over the same in float32

Each prints a row for each command, with the seconds of every run, and the first command's median over its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.data_folder import find

ROOT = Path(__file__).parent.parent
TUTORIAL = ["train", "--train", ROOT / "examples/data/annotations.jsonl"]


Runs = Iterator[tuple[str, dict[str, float]]]  # each run's name, and what was measured of it


def neurocrf(*arguments: object, **environment: str) -> bytes:
    command = [sys.executable, "-m", "hf_neurocrf", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return done.stdout


def timed(*arguments: object, **settings: Any) -> dict[str, float]:
    started = time.perf_counter()
    neurocrf(*arguments, **settings)
    return {"seconds": round(time.perf_counter() - started, 2)}


def first_train(folder: Path) -> Runs:
    for turn, name in product("123", ("first", "later")):
        yield name, timed(*TUTORIAL, "--output", folder / f"{name}-{turn}", NUMBA_CACHE_DIR=str(folder / turn))


def transformer(folder: Path, data: str) -> Runs:
    """Each model is then scored on CoNLL-2003's test file, which is not timed."""
    from examples.experiments.little_data import few_sentences
    from hf_neurocrf import read_corpus, write_corpus

    gold, test = (find(Path(data).resolve(), f"conll2003/eng.{part}") for part in ("train", "testb"))
    write_corpus(folder / "few.conll", few_sentences(read_corpus(gold)))
    train = ["train", "--train", folder / "few.conll", "--encoder", "FacebookAI/roberta-base"]
    ways = {"default": [], "float32": ["--bf16", "false"]}
    neurocrf(*TUTORIAL, "--output", folder / "first")  # which compiles the kernels
    for seed, (name, options) in product((1, 2, 3), ways.items()):
        model = folder / f"{name}-{seed}"
        found = timed(*train, *options, "--seed", seed, "--output", model)
        yield name, found | {"f1": json.loads(neurocrf("evaluate", model, test, "--json"))["f1"]}


WAITS: dict[str, Callable[..., Runs]] = {"first-train": first_train, "transformer": transformer}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in WAITS:
        sys.exit(__doc__)
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as temporary:
        for name, found in WAITS[sys.argv[1]](Path(temporary), *sys.argv[2:]):
            print(name, found, file=sys.stderr, flush=True)
            for measure, value in found.items():
                rows[name][measure].append(value)
    first = median(next(iter(rows.values()))["seconds"])
    for name, row in rows.items():
        print(json.dumps({"wait": sys.argv[1], "name": name, **row, "ratio": round(first / median(row["seconds"]), 2)}))
