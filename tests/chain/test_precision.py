"""The CPU's three ways to sum: in float32 groups, in float64, and in log space. Each is exact where it is trusted."""

from collections import Counter
from math import inf

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch.nn.functional import one_hot
from torch.testing import assert_close

from hf_neurocrf import ChainCRF, Constraints, NeuroCRFError
from hf_neurocrf.kernels.sums import sum_paths
from hf_neurocrf.kernels.tape import HELD_FACTORS
from hf_neurocrf.tags.schemes import get_scheme
from tests.chain.oracle import gradients, random_problem
from tests.chain.strategies import problems

BIOES = Constraints.from_labels(get_scheme("BIOES").complete_labels(["O", "B-A", "B-B", "B-C"]))


@pytest.fixture
def rows(monkeypatch):
    """How many rows were summed in "float64", and how many sweeps of those were done again in "logs"."""
    counts = Counter()

    def spy(batch, tags, allowed, values, found, first, stop):
        counts["float64"] += int(np.isnan(values[first:stop]).sum())
        counts["logs"] += (slow := sum_paths(batch, tags, allowed, values, found, first, stop))
        return slow

    monkeypatch.setattr("hf_neurocrf.kernels.queries.sum_paths", spy)
    return counts


def loss(problem, backend, allowed=None):
    values = problem.chain(backend).log_prob(problem.tags, allowed)
    return [values, *gradients(values, problem)]


def assert_exact(problem, allowed=None):
    assert_close(loss(problem, "numba", allowed), loss(problem, "torch", allowed), rtol=1e-5, atol=1e-5)


@settings(max_examples=80)
@given(problem=problems(12, 30, rows=(6, 19), layouts=["shared"]))
def test_groups_equal_the_reference(problem):
    problem = problem.to(torch.float32)
    assert_exact(problem)
    found, expected = (problem.chain(backend).log_partition() for backend in ("numba", "torch"))
    assert_close([found, *gradients(found, problem)], [expected, *gradients(expected, problem)], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("labels", [*range(1, 14), 21, 70])
def test_every_size_of_block_in_a_group_equals_the_reference(rows, labels):
    problem = random_problem(labels, (6, 9, labels), forbidden=0.2, masked=0.1).to(torch.float32)
    assert_exact(problem)
    assert not rows


@pytest.mark.parametrize("with_sets", [False, True])
@pytest.mark.parametrize("unknown", [0.02, 0.5, 1.0])
def test_groups_sum_over_unknown_tags_and_sets_of_labels(rows, unknown, with_sets):
    problem = random_problem(3, (19, 30, 7), forbidden=0.2, masked=0.1).to(torch.float32)
    seeded, best = torch.Generator().manual_seed(0), problem.chain("torch").argmax()
    allowed = one_hot(best.clamp(min=0), 7).bool() | (torch.rand(19, 30, 7, generator=seeded) < 0.5)
    problem.tags = best.masked_fill(torch.rand(19, 30, generator=seeded) < unknown, -100)
    assert_exact(problem, allowed if with_sets else None)
    assert not rows


@pytest.mark.parametrize(("scale", "offset"), [(1.0, 0.0), (5.0, 0.0), (5.0, 1e4)])
def test_float32_keeps_the_accuracy_that_the_docs_state(rows, scale, offset):
    words = 1000
    problem = random_problem(1, (4, words, 6), scale=scale, forbidden=0.2, masked=0.0)
    problem.emissions.data += offset
    problem = problem.to(torch.float32)
    problem.tags = problem.chain("numba").argmax()  # a small loss is the hardest to get right
    found = loss(problem, "numba")
    assert not rows
    values, emissions, transitions, *_ = (
        a - b for a, b in zip(found, loss(problem.to(torch.float64), "torch"), strict=True)
    )
    assert values.abs().max() < 1e-7 * words
    assert emissions.abs().max() < 2e-6  # the largest weight of a row is 2
    assert transitions.abs().max() < 1e-7 * 4 * words


@pytest.mark.parametrize("unknown", [0.0, 0.5])
def test_a_forbidden_pair_of_labels_that_both_win_by_far_has_a_gradient_of_0(unknown):
    for seed in range(40):
        assert_exact(
            random_problem(seed, (16, 2, 5), scale=40.0, forbidden=0.3, unknown=unknown, masked=0.0).to(torch.float32)
        )


def test_rows_that_a_group_cannot_vouch_for_are_summed_alone(rows):
    problem = random_problem(0, (9, 6, 4), masked=0.0).to(torch.float32)
    problem.tags[1, 2], problem.mask[2] = -100, False
    with torch.no_grad():  # in row 3, label 1 wins from 100 nats behind
        problem.transitions[0, 1:] = problem.transitions[2:, 1] = -inf
        problem.emissions[3, 0, 0], problem.emissions[3, 1, 1] = 100, 150
    problem.tags[problem.tags != -100] = 1
    assert_exact(problem)
    assert rows == Counter(float64=2, logs=0)


@pytest.mark.parametrize("broken", [torch.nan, inf])
def test_a_broken_row_spoils_no_other_of_its_group(broken):
    problem = random_problem(0, (8, 6, 4), masked=0.0).to(torch.float32)
    expected = problem.chain("numba").log_prob(problem.tags)
    problem.emissions.data[2, 3, 1] = broken
    found = problem.chain("numba").log_prob(problem.tags)
    assert not found[2].isfinite()
    assert_close(found[torch.arange(8) != 2], expected[torch.arange(8) != 2], rtol=0, atol=0)


def test_one_long_row_beside_short_ones_is_not_worth_a_group(rows):
    problem = random_problem(0, (6, 30, 4), masked=0.0).to(torch.float32)
    problem.mask[1:, 2:] = False
    problem.chain("numba").log_prob(problem.tags)
    assert rows["float64"] == 6


@pytest.mark.filterwarnings("error")
def test_a_loss_past_the_range_of_float32_is_infinite():
    chain = ChainCRF(torch.zeros(1, 3, 2), torch.tensor([[torch.finfo().min, 0], [0, 0]]))
    assert chain.log_prob(torch.zeros(1, 3).long()).item() == -inf


def test_a_wrong_tag_in_a_group_is_named():
    problem = random_problem(0, (8, 6, 4), masked=0.0).to(torch.float32)
    problem.tags[5, 2] = 4
    with pytest.raises(NeuroCRFError, match="tag 4 at row 5, position 2"):
        problem.chain("numba").log_prob(problem.tags)


def test_a_group_gives_the_thread_its_denormals_back():
    loss(random_problem(0, (8, 6, 4)).to(torch.float32), "numba")
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("layout", ["shared", "by position"])
@pytest.mark.parametrize("mask", [-inf, -1e3, -1e4, -3e38])
def test_no_mask_slows_a_long_sentence(rows, dtype, layout, mask):
    problem = random_problem(0, (4, 400, 9), layout, scale=2.0, forbidden=0.2, masked=0.0)
    for scores in problem.scores:
        scores.data.nan_to_num_(neginf=mask)
    assert_exact(problem.to(dtype))
    assert rows == Counter(float64=0 if (dtype, layout) == (torch.float32, "shared") else 4, logs=0)


@pytest.mark.parametrize("mask", [-inf, -1e4])
@pytest.mark.parametrize("is_legal", [True, False])
def test_margins_of_100_under_bioes_need_no_logs(rows, mask, is_legal):
    problem = random_problem(0, (4, 100, len(BIOES.start)), masked=0.0)
    problem.start, problem.end = torch.zeros(2, len(BIOES.start))
    for scores, legal in zip(problem.scores[1:], BIOES, strict=True):
        scores.data.masked_fill_(~legal, mask)
    favoured, problem.tags = problem.tags, problem.chain("numba").argmax()
    problem.emissions.data += 100 * one_hot(problem.tags if is_legal else favoured)
    assert_exact(problem.to(torch.float32))
    assert rows == Counter(float64=0 if is_legal else 4, logs=0)


@pytest.mark.parametrize("layout", ["shared", "by position", "edges"])
def test_scores_that_are_thousands_apart_are_summed_in_logs(rows, layout):
    problem = random_problem(0, (4, 100, 9), layout, scale=1000.0, forbidden=0.3)
    assert_close(loss(problem, "numba"), loss(problem, "torch"))
    assert rows["logs"] == 4


@pytest.mark.parametrize("layout", ["shared", "by position"])
def test_the_lowest_float_as_a_mask_adds_nothing_to_an_entropy(layout):
    """A marginal left at the floor, times this score, would be vast."""
    problem = random_problem(0, (2, 20, 5), layout, forbidden=0.3)
    expected = problem.chain("torch").entropy()
    emissions, transitions, start, end = (
        each.nan_to_num(neginf=torch.finfo(each.dtype).min / 4) for each in problem.scores
    )
    found = ChainCRF(emissions, transitions, mask=problem.mask, start=start, end=end).entropy()
    assert_close([found, *gradients(found, problem)], [expected, *gradients(expected, problem)])


@pytest.mark.parametrize(("dtype", "mask"), [(torch.float32, -1e4), (torch.float64, -inf)])
def test_steps_whose_factors_the_tape_has_no_room_for_are_exact(rows, dtype, mask):
    labels = 150
    length = HELD_FACTORS // labels**2 + 12
    problem = random_problem(3, (1, length, labels), "by position", forbidden=0.2, unknown=0.5, masked=0.0)
    problem.transitions = problem.transitions.detach().clamp(min=mask)
    problem = problem.to(dtype)

    def answers(backend):
        marginals = problem.chain(backend).marginals()
        return loss(problem, backend), gradients(marginals[:, -16:].square().sum((1, 2)), problem)

    assert_close(answers("numba"), answers("torch"), rtol=1e-4, atol=1e-5)
    assert rows["logs"] == 0

    # A segment of odd labels, about the first step that has no room.
    first, kinds = HELD_FACTORS // labels**2 - 1, torch.arange(labels) % 2
    allowed = torch.ones_like(problem.allowed)
    allowed[0, first - 1 : first + 5] = kinds == torch.tensor([0, 1, 1, 1, 1, 0])[:, None]
    segment = torch.tensor([[0, first, first + 4, 1]])
    with torch.no_grad():
        found = problem.chain("numba").segment_probabilities(segment, kinds, kinds == kinds[:, None])
        assert_close(found, problem.chain("torch").log_prob(allowed=allowed).exp(), rtol=1e-3, atol=0)
