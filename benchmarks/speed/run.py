"""The rows that make up a run on each device, and the files that they are written to."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.speed import bert, costs, hard_scores, peers, report
from hf_neurocrf.chain import ChainCRF

ROOT = Path(__file__).parents[2]


def on_cpu(command: str, corpus: str | None) -> Iterator[dict]:
    """Measure on the CPU. `corpus` names CoNLL-2000's training file, for the window model's row."""
    yield machine_row(re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1], "numba", command)
    yield from peers.measure("cpu")
    yield from costs.measure()
    yield from hard_scores.measure()
    if corpus:
        from benchmarks.speed import window  # it needs the whole package

        yield window.measure(corpus)


def on_cuda(command: str) -> Iterator[dict]:
    """Measure on the current CUDA GPU."""
    # Asking for Triton by name raises if its kernels cannot run, where "auto" would time the reference in their place.
    ChainCRF(torch.zeros(1, 1, 2, device="cuda"), torch.zeros(2, 2, device="cuda"), backend="triton")
    return gpu_rows(machine_row(torch.cuda.get_device_name(), "triton", command), "cuda")


def gpu_rows(
    machine: dict,
    device: str,
    shapes: Sequence[peers.Shape] = peers.SHAPES,
    bert_shapes: Sequence[peers.Shape] = bert.SHAPES,
    **bert_settings: int,
) -> Iterator[dict]:
    """Yield the GPU benchmark's rows. A dry run gives another device, and smaller sizes."""
    yield machine
    yield from peers.measure(device, shapes)
    for shape in bert_shapes:
        yield bert.measure(device, shape, **bert_settings)


def machine_row(hardware: str, compiler: str, command: str) -> dict:
    """Return a run's first row: what it ran on, and which peers were there. `compiler` is "numba" or "triton"."""
    versions = {name: str(import_module(name).__version__) for name in ("torch", compiler)}
    versions |= {name: version(name) for name in peers.MODULES if peers.is_installed(name)}
    absent = [name for name in peers.MODULES if name not in versions]
    return {"check": "machine", "hardware": hardware, "versions": versions, "absent": absent, "command": command}


def record(measurements: Iterable[dict], name: str, output: Path | None = None) -> None:
    """Print each row as it is measured, on one thread. Then write the rows, a page and, with matplotlib, a plot.

    The files are called `name`, and go in `output`, or by default in the repository's benchmarks/results and docs.
    """
    torch.set_num_threads(1)
    rows = []
    for row in measurements:
        print(json.dumps(row), flush=True)
        rows.append(row)
    results, docs = (output, output) if output else (ROOT / "benchmarks/results", ROOT / "docs")
    plot_name = f"{name}.png" if find_spec("matplotlib") else None
    (results / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (docs / f"{name}.md").write_text(report.markdown(rows, plot_name))
    if plot_name:
        report.plot(rows, docs / plot_name)
