"""Three waits for a command, each as a ratio of two commands that take turns.

python -m benchmarks.waits first-train               # with no compiled kernels, over a later one
python -m benchmarks.waits one-line                  # `tag` with a window model, over the same with its bundle
python -m benchmarks.waits transformer CORPUS OTHER  # 40 steps of roberta-base: the checkout OTHER, over this one

Each prints a row with the seconds of every run, and the ratio of their medians.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
TUTORIAL = ["train", "--train", ROOT / "examples/data/annotations.jsonl"]


def seconds(*arguments: object, checkout: Path = ROOT, **environment: str) -> float:
    command, started = [sys.executable, "-m", "hf_neurocrf", *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=os.environ | environment, capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return round(time.perf_counter() - started, 2)


def first_train(folder: Path) -> list[list[float]]:
    def run(turn: int, name: str) -> float:
        return seconds(*TUTORIAL, "--output", folder / f"{name}-{turn}", NUMBA_CACHE_DIR=str(folder / str(turn)))

    return [[run(turn, name) for name in ("first", "later")] for turn in range(3)]


def one_line(folder: Path) -> list[list[float]]:
    (line := folder / "line.txt").write_text("Mira Oduya met Ruth Ekwueme in Port Arden.\n", encoding="utf-8")
    seconds(*TUTORIAL, "--output", folder / "model")
    seconds("export", folder / "model", "--bundle", "--output", folder / "bundle")
    return [[seconds("tag", folder / name, line) for name in ("model", "bundle")] for _ in range(9)]


def transformer(folder: Path, corpus: str, other: str) -> list[list[float]]:
    def run(checkout: Path, *options: object) -> float:
        return seconds(*options, "--output", Path(tempfile.mkdtemp(dir=folder), "model"), checkout=checkout)

    checkouts = Path(other), ROOT
    for checkout in checkouts:  # which compiles its kernels
        run(checkout, *TUTORIAL)
    options = ["--encoder", "FacebookAI/roberta-base", "--max-steps", 40, "--validation-size", 32]
    return [[run(each, "train", "--train", Path(corpus).resolve(), *options) for each in checkouts] for _ in range(2)]


WAITS: dict[str, Callable[..., list[list[float]]]] = {
    "first-train": first_train,
    "one-line": one_line,
    "transformer": transformer,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in WAITS:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        over, under = zip(*WAITS[sys.argv[1]](Path(temporary), *sys.argv[2:]), strict=True)
    print(json.dumps({"wait": sys.argv[1], "seconds": [over, under], "ratio": round(median(over) / median(under), 2)}))
