"""Run `neurocrf train` once a seed, and append what it scored and cost to a file. Seeds already there are skipped.

    python benchmarks/train.py RESULTS.jsonl --train FILE --test FILE [--seeds 42 1 2] [--crfsuite IOB2] [TRAIN OPTIONS]

Time and memory cover the whole process: imports, vectors, validation and the test file too. The saved model is then
opened in a new process, which must predict the same tags.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NEUROCRF = [sys.executable, "-m", "hf_neurocrf"]


def timed(command: list) -> dict:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("training failed")
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": round(usage.ru_maxrss / 1024),  # Linux counts in KiB
        "threads": int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count()),
    }


def run(train: str, test: str, options: list[str], folder: Path) -> dict:
    def test_f1(*extra: object) -> float:
        return json.loads(subprocess.check_output([*NEUROCRF, "evaluate", model, test, "--json", *extra]))["f1"]

    model, trained, reloaded = folder / args.results.stem, folder / "trained.txt", folder / "reloaded.txt"
    files = ["--train", train, "--test", test, "--output", model, "--predictions", trained]
    row = timed([*NEUROCRF, "train", *files, *options])
    row["f1"] = test_f1("--predictions", reloaded)
    row["same_after_reload"] = trained.read_bytes() == reloaded.read_bytes()
    if "--pos-column" in options:
        row["f1_without_pos"] = test_f1("--pos-column", "0")
    return row


parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
)
parser.add_argument("results", type=Path)
parser.add_argument("--train", required=True)
parser.add_argument("--test", required=True)
parser.add_argument("--seeds", type=int, nargs="+", default=[42])
parser.add_argument(
    "--crfsuite", nargs="+", default=[], metavar="SCHEME", help="Time the peer too, on labels in these schemes."
)
args, options = parser.parse_known_args()

done = {json.loads(line)["seed"] for line in args.results.read_text().splitlines()} if args.results.exists() else set()
for seed in (seed for seed in args.seeds if seed not in done):
    with tempfile.TemporaryDirectory() as folder:
        row = {"seed": seed} | run(args.train, args.test, [*options, "--seed", str(seed)], Path(folder))
    for scheme in args.crfsuite:
        peer = [sys.executable, Path(__file__).with_name("crfsuite.py"), args.train, args.test, scheme]
        row.setdefault("crfsuite", []).append(json.loads(subprocess.check_output(peer)))
    with args.results.open("a") as file:
        print(json.dumps(row), file=file)
    print(row)
