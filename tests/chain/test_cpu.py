"""What is particular to the kernels: compilation by torch and by numba."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import hf_neurocrf
from hf_neurocrf.chain.cpu.forward_backward import sum_paths
from hf_neurocrf.errors import NeuroCRFError
from tests.chain.oracle import gradients, random_problem


@pytest.mark.parametrize(
    ("layout", "compiler"), [("shared", "inductor"), ("by position", "aot_eager"), ("edges", "aot_eager")]
)
def test_torch_compile_traces_one_graph_for_every_size(layout, compiler):
    def queries(problem):
        chain = problem.chain("auto")
        loss = chain.log_prob(problem.tags) + 0.5 * chain.log_partition()
        return loss, chain.argmax(), chain.marginals(), chain.viterbi_logits()

    torch.compiler.reset()
    compiled = torch.compile(queries, fullgraph=True, dynamic=True, backend=compiler)
    for stance, shape in [("default", (3, 7, 4)), ("fail_on_recompile", (5, 11, 4))]:
        problem = random_problem(0, shape, layout, unknown=0.2)
        problem.start, problem.end = torch.randn(4).double(), torch.randn(shape[0], 4).double()
        problem = problem.to(torch.float32)
        with torch.compiler.set_stance(stance):
            found = compiled(problem)
        expected = queries(problem)
        assert_close(found, expected)
        assert_close(gradients(found[0], problem), gradients(expected[0], problem))


def test_second_derivatives_are_refused_by_the_kernels_and_given_by_the_reference():
    problem = random_problem(0, (1, 3, 2), masked=0.0)
    with pytest.raises(NeuroCRFError, match='backend="torch"'):
        torch.autograd.grad(problem.chain("numba").log_partition(), problem.emissions, create_graph=True)
    assert torch.autograd.gradgradcheck(lambda *_: problem.chain("torch").log_partition(), problem.scores)


@pytest.mark.parametrize(("scale", "forbidden", "in_logs"), [(5.0, 0.0, False), (5.0, 0.3, False), (300.0, 0.0, True)])
def test_only_extreme_scores_leave_the_rescaled_recursion(monkeypatch, scale, forbidden, in_logs):
    results = []
    monkeypatch.setattr(
        "hf_neurocrf.chain.cpu.launchers.sum_paths", lambda *args: results.append(sum_paths(*args)) or results[-1]
    )
    random_problem(0, (4, 100, 9), scale=scale, forbidden=forbidden).chain("numba").log_partition()
    assert results[0][-1].tolist() == [in_logs] * 4


PROBE = """
import sys, types
package = sys.modules["hf_neurocrf"] = types.ModuleType("hf_neurocrf")  # spares the import of Transformers
package.__path__ = ["hf_neurocrf"]
import torch
from hf_neurocrf.chain import ChainCRF
from hf_neurocrf.chain.cpu.viterbi import best_paths
print(ChainCRF(torch.eye(2)[None], torch.zeros(2, 2)).argmax().tolist(), len(best_paths.stats.cache_hits))
"""


def test_kernels_are_cached_and_run_where_nothing_can_be_written(tmp_path):
    """A file stands where each cache folder would go, which stops root as well."""
    package = tmp_path / "hf_neurocrf"
    shutil.copytree(Path(hf_neurocrf.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = package / "chain/cpu/__pycache__"
    blocked.touch()

    def run(home):
        env = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output([sys.executable, "-c", PROBE], cwd=tmp_path, env=env, text=True).strip()

    assert run(blocked) == "[[0, 1]] 0"
    assert run(tmp_path / "home") == "[[0, 1]] 0"
    assert run(tmp_path / "home") == "[[0, 1]] 1"
