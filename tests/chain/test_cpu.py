"""What is particular to the kernels: `torch.compile`, autograd and threads."""

import ctypes
import importlib
import sys
import threading
import time
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from hf_neurocrf import ChainCRF
from hf_neurocrf.chain.cpu import threads
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels import queries
from hf_neurocrf.kernels.queries import sums
from tests.chain.oracle import gradients, random_problem
from tests.tiny import start_lazy_device


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "compiler"), [("shared", "inductor"), ("by position", "aot_eager"), ("edges", "aot_eager")]
)
def test_torch_compile_traces_one_graph_for_every_size(layout, compiler):
    def queries(problem):
        chain = problem.chain("auto")
        loss = chain.log_prob(problem.tags) + 0.5 * chain.log_partition() + chain.log_prob(allowed=problem.allowed)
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
        assert_close(*(gradients(each[0] + each[2].square().sum((1, 2)), problem) for each in (found, expected)))


def test_second_derivatives_are_refused_by_the_kernels_and_given_by_the_reference():
    problem = random_problem(0, (1, 3, 2), masked=0.0)
    with pytest.raises(NeuroCRFError, match='backend="torch"'):
        torch.autograd.grad(problem.chain("numba").log_partition(), problem.emissions, create_graph=True)
    assert torch.autograd.gradgradcheck(lambda *_: problem.chain("torch").log_partition(), problem.scores)


def test_a_retained_graph_gives_its_gradients_again():
    problem = random_problem(0, (2, 5, 3), "by position")
    loss = (problem.chain("numba").log_prob(problem.tags) * torch.tensor([2, 3])).sum()
    first = [gradient.clone() for gradient in torch.autograd.grad(loss, problem.scores, retain_graph=True)]
    assert_close(list(torch.autograd.grad(loss, problem.scores)), first)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_many_labels_are_differentiated_a_few_rows_at_a_time(monkeypatch, dtype):
    problem, held = random_problem(4, (11, 6, 3), unknown=0.1).to(dtype), []
    expected = gradients(problem.chain("torch").log_prob(problem.tags), problem)

    def spy(*args):
        values, found = sums(*args)
        held.append(found.transitions.size)
        return values, found

    monkeypatch.setattr("hf_neurocrf.chain.operators._MOST_COUNTS", 4 * 9)
    monkeypatch.setattr("hf_neurocrf.kernels.queries.sums", spy)
    values = problem.chain("numba").log_prob(problem.tags)
    with torch.no_grad():
        problem.transitions += 1 + torch.eye(3)  # as after any other loss, the caller may change its tensors
    assert_close(gradients(values, problem), expected)
    assert held == [0, 4 * 9, 4 * 9, 3 * 9]


@pytest.fixture
def launches(monkeypatch):
    """The thread of each call of a summing kernel."""
    calls = []

    def spy(kernel, *args):
        if args[-1] - args[-2] < len(args[0].mask):  # so that one thread cannot take all the parts
            time.sleep(0.1)
        calls.append(threading.get_ident())
        return kernel(*args)

    for name in ("sum_paths", "sum_groups"):
        monkeypatch.setattr(queries, name, partial(spy, getattr(queries, name)))
    return calls


@pytest.fixture
def restore_threads():
    count = torch.get_num_threads()
    yield
    torch.set_num_threads(count)


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize(("layout", "shape"), [("shared", (9, 100, 80)), ("edges", (9, 100, 40))])
def test_threads_follow_torch_and_change_no_bit(launches, layout, shape):
    problem, answers = random_problem(0, shape, layout, unknown=0.1).to(torch.float32), []
    for count in (1, 2):
        torch.set_num_threads(count)
        launches.clear()
        values = problem.chain("numba").log_prob(problem.tags)
        assert len(set(launches)) == count
        answers.append((values, problem.chain("numba").argmax(), problem.chain("numba").marginals()))
    assert_close(*answers, rtol=0, atol=0)


@pytest.mark.usefixtures("restore_threads")
def test_threads_change_no_bit_of_the_gradients_of_groups():
    problem, answers = random_problem(0, (21, 60, 80)).to(torch.float32), []
    problem.tags[::4, 5:9] = -100
    for count in (1, 2):
        torch.set_num_threads(count)
        values = problem.chain("numba").log_prob(problem.tags)
        answers.append([values, *gradients(values, problem)])
    assert_close(*answers, rtol=0, atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Python's threads stand in")
def test_the_parts_run_as_a_team_of_torchs_own_openmp():
    """If a release of torch hid `GOMP_parallel`, or it came from another OpenMP, all would still work, but slowly."""
    openmp, both_began, count = (
        ctypes.CDLL(torch._C.__file__),
        threading.Barrier(2, timeout=30),
        torch.get_num_threads(),
    )

    def kernel(_batch, first, stop):
        both_began.wait()
        return first, stop, openmp.omp_get_thread_num(), openmp.omp_get_num_threads()

    torch.set_num_threads(2)
    try:
        assert openmp.omp_get_max_threads() == 2
        parts = threads.run(kernel, ChainCRF(torch.zeros(2, 100, 200), torch.zeros(200, 200)).as_arrays())
    finally:
        torch.set_num_threads(count)
    assert sorted(part[:2] for part in parts) == [(0, 1), (1, 2)]
    assert sorted(part[2:] for part in parts) == [(0, 2), (1, 2)]


@pytest.mark.usefixtures("restore_threads")
def test_an_error_on_another_thread_is_raised(monkeypatch):
    monkeypatch.setattr("hf_neurocrf.kernels.queries.best_paths", lambda *_: bytearray(2**60))
    torch.set_num_threads(2)
    with pytest.raises(MemoryError):
        ChainCRF(torch.randn(9, 100, 80), torch.randn(80, 80)).argmax()


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("imported_late", [False, True])
def test_a_forked_worker_starts_threads_of_its_own(imported_late):
    chain = ChainCRF(torch.randn(9, 100, 80), torch.randn(80, 80))

    def decode(_batch):
        torch.set_num_threads(2)
        if imported_late:
            importlib.reload(threads)
        return chain.argmax().tolist()

    expected = decode(None)
    workers = DataLoader(range(2), collate_fn=decode, num_workers=1, multiprocessing_context="fork", timeout=60)
    assert list(workers) == [expected] * 2


def test_the_operators_are_kept_out_of_cuda_graphs():
    operators = torch.ops.hf_neurocrf
    for operator in (operators.sums, operators.maxima, operators.late_gradients):
        assert torch.Tag.cudagraph_unsafe in operator.default.tags


@pytest.mark.parametrize("layout", ["shared", "by position"])
def test_scores_on_another_device_get_the_cpu_kernels_answers_there(layout):
    start_lazy_device()
    problem = random_problem(0, (2, 6, 3), layout, forbidden=0.2, unknown=0.3).to(torch.float32)

    def answers(problem):
        chain = problem.chain("auto")
        assert chain.backend == "numba"
        loss, given = chain.log_prob(problem.tags, problem.allowed), chain.given(problem.tags)
        values = [loss, chain.marginals(), chain.pair_marginals(), chain.entropy(), given.kl_divergence(chain)]
        paths = [chain.argmax(), chain.posterior_argmax(legal=True), *chain.topk(2), chain.viterbi_logits()]
        return [*values, *paths, chain.count(), given.emissions, *gradients(loss, problem)]

    found = answers(problem.to(torch.float32, "lazy"))
    assert {tensor.device.type for tensor in found} == {"lazy"}
    assert_close([tensor.cpu() for tensor in found], answers(problem))
