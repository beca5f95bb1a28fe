"""A numba whose private parts have changed: a copy of the installed one, with a name replaced throughout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from tests.tiny import ROOT

PROBE = """
import numpy as np
from hf_neurocrf.kernels.products import apply_layer, pack
apply_layer(pack(np.array([[2.0]]), 1.0), np.full((1, 1), 3, "f"), out := np.zeros((1, 1), "f"), np.array([0]))
print(out.item(), len(apply_layer.stats.cache_hits))
"""

EVERYTHING = """
import json, torch
from hf_neurocrf import CRF, Tagger
from hf_neurocrf.runtime import load

torch.manual_seed(0)
crf, emissions = CRF(5), torch.randn(9, 3, 5, requires_grad=True)
paths = crf.decode(emissions)
(loss := crf(emissions, torch.tensor(paths).T)).backward()
tags = Tagger.from_pretrained("tests/saved/window-low-rank").tag([["Ada", "Okafor", "left", "Paris"]])
entities = [load(f"tests/saved/bundles-1/{name}")("Ada Okafor left Paris.") for name in ("window", "transformer")]
print(json.dumps([paths, loss.item(), emissions.grad.tolist(), tags, entities]))
"""


def changed_numba(folder, changes):
    """Return the environment of a process that imports a numba in which each pattern is replaced."""
    changed = set()

    def copy(source, target):
        text = new = Path(source).read_text("utf-8") if source.endswith(".py") else ""
        for pattern, replacement in changes.items():
            new, count = re.subn(pattern, replacement, new)
            changed.update([pattern] if count else [])
            target = Path(target).with_name(re.sub(pattern, replacement, Path(target).name))
        target.symlink_to(source) if new == text else target.write_text(new, "utf-8")

    shutil.copytree(Path(numba.__file__).parent, folder / "numba", copy_function=copy, ignore=lambda *_: ["tests"])
    assert changed == changes.keys()
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(folder / "cache")}


def renamed(*names):
    return {rf"\b{name}\b": f"{name}_renamed" for name in names}


def run(script, env=None):
    process = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout, process.stderr


NAMES = ["JITCodeLibrary", "Compiler", "compile_extra", "_optimize_final_module", "_finalize_final_module"]
NAMES += ["get_defined_functions", "_cache_file", "_source_stamp", "save_overload", "install_listener", "_nrt"]
NAMES += ["no_cpython_wrapper", "no_cfunc_wrapper"]
ANOTHER_ARGUMENT = {r"def save_overload\(self, ": r"\g<0>more, ", r"\.save_overload\(": r"\g<0>None, "}
CHANGES = [*map(renamed, NAMES), {r"\._cache\b": "._cache_renamed"}, ANOTHER_ARGUMENT]


@pytest.mark.parametrize(
    "changes",
    [renamed("FunctionCache"), *(pytest.param(each, marks=[pytest.mark.slow, pytest.mark.numba]) for each in CHANGES)],
    ids=lambda changes: next(iter(changes)),
)
def test_a_change_inside_numba_gives_one_warning_and_kernels_that_are_still_cached(tmp_path, changes):
    env = changed_numba(tmp_path, changes)
    for hits in (0, 1):
        printed, warned = run(PROBE, env)
        assert printed == f"7.0 {hits}\n"
        warning, *notices = warned.splitlines()
        assert "has changed inside" in warning
        assert [notice.split()[0] for notice in notices] == ([] if hits else ["Compiling"])


@pytest.mark.slow
def test_numbas_helpers_for_generating_code_are_not_needed(tmp_path):
    printed, warned = run(PROBE, changed_numba(tmp_path, renamed("cgutils")))
    assert printed == "7.0 0\n"
    assert "has changed inside" not in warned


@pytest.mark.slow
@pytest.mark.numba
def test_the_layer_a_tagger_and_bundles_give_the_same_through_numbas_public_interface(tmp_path):
    printed, warned = run(EVERYTHING, changed_numba(tmp_path, renamed("FunctionCache", "JITCodeLibrary", "_nrt")))
    assert warned.count("has changed inside") == 1
    assert "Warning" not in warned
    number = re.compile(r"-?\d+\.\d+(?:e-\d+)?")
    expected, _ = run(EVERYTHING)
    assert number.split(printed) == number.split(expected)
    assert list(map(float, number.findall(printed))) == pytest.approx(
        list(map(float, number.findall(expected))), abs=1e-5
    )
