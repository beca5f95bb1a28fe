"""Check agreement with the peers, time us beside them, and write the docs' tables and plot."""

import argparse
import json
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.speed import bert, costs, peers, report, tagging
from hf_neurocrf import ChainCRF

ROOT = Path(__file__).parents[2]


def measure(device: str, corpus: list[str] | None) -> Iterator[dict]:
    packages = ["torch", "numba" if device == "cpu" else "triton", "pytorch-crf", "torch-struct"]
    yield {"check": "machine", "hardware": _hardware(device), "versions": {name: version(name) for name in packages}}
    yield from peers.measure(device)
    if device == "cuda":
        yield bert.measure(device)
        return
    yield from costs.measure()
    if corpus:
        yield from tagging.measure(*corpus)


def _hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--corpus", nargs=2, metavar=("TRAIN", "TEST"), help="CoNLL-2000, for the window model's rows")
    options = parser.parse_args()
    if options.device == "cuda":  # fail now, rather than time the reference in the kernels' place
        ChainCRF(torch.zeros(1, 1, 2, device="cuda"), torch.zeros(2, 2, device="cuda"), backend="triton")
    torch.set_num_threads(1)
    name, rows = f"speed-{options.device}", []
    for row in measure(options.device, options.corpus):
        print(json.dumps(row), flush=True)
        rows.append(row)
    (ROOT / "benchmarks/results" / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (ROOT / "docs" / f"{name}.md").write_text(report.markdown(rows, f"{name}.png"))
    report.plot(rows, ROOT / "docs" / f"{name}.png")


if __name__ == "__main__":
    main()
