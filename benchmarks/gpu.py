"""Test the Triton kernels on a CUDA GPU and, if they pass, time them.

Run this from the root of a checkout. It needs only torch, Triton, numba, Transformers and pytest, and no network.
"""

import argparse
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bare_package import use_bare_package

TESTS = Path(__file__).resolve().parents[1] / "tests/chain/test_gpu.py"
COMMAND = "python -m benchmarks.gpu"

_REQUIRED = ("torch", "triton", "numba", "transformers", "pytest")
_TINY_SHAPE = (3, 6, 4)
_TINY_BERT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 20}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog=COMMAND, description=__doc__, epilog="Any other arguments are passed to pytest.", allow_abbrev=False
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="the folder for the rows, page and plot (default: benchmarks/results and docs; a dry run keeps nothing)",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="check this command on the CPU, with Triton's interpreter and tiny sizes; it says nothing about a GPU",
    )
    options, pytest_arguments = parser.parse_known_args()
    _prepare(options.dry_run)
    if options.output:
        try:
            options.output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            sys.exit(f"cannot use {options.output} for --output: {error.strerror}")
    if not _tests_pass(pytest_arguments):
        sys.exit("The tests did not pass, so nothing was timed.")
    if options.dry_run:
        _dry_run(options.output)
    else:
        _benchmark(options.output)


def _prepare(dry_run: bool) -> None:
    """Set up the process, or exit if it cannot run. torch and Triton read these variables once, so this goes first."""
    if missing := [name for name in _REQUIRED if find_spec(name) is None]:
        sys.exit(f"{COMMAND} needs packages that are not installed: {', '.join(missing)}")
    os.environ["TRITON_INTERPRET"] = "1" if dry_run else "0"
    if dry_run:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""

    import torch

    if not dry_run and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA GPU. To check this command on the CPU, add --dry-run.")
    use_bare_package()


def _tests_pass(arguments: list[str]) -> bool:
    """Run the GPU tests without tests/conftest.py or any plugin, which would import more packages."""
    import pytest

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return pytest.main([str(TESTS), "--noconftest", "-p", "no:cacheprovider", *arguments]) == pytest.ExitCode.OK


def _benchmark(output: Path | None) -> None:
    from benchmarks.speed import run

    run.record(run.on_cuda(COMMAND), "speed-cuda", output)


def _dry_run(output: Path | None) -> None:
    from benchmarks.speed import bert, run

    rows = run.gpu_rows(
        run.machine_row("a CPU, in a dry run at tiny sizes", "numba", f"{COMMAND} --dry-run"),
        "cpu",
        shapes=[_TINY_SHAPE],
        bert_shapes=[(2, 6, len(bert.LABELS))],
        **_TINY_BERT,
    )
    with TemporaryDirectory() as temporary:
        run.record(rows, "speed-dry-run", output or Path(temporary))
    print("The dry run passed. It ran on the CPU, and says nothing about a GPU.")


if __name__ == "__main__":
    main()
