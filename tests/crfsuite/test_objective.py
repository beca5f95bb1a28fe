"""The loss and its gradient against enumeration in float64, and the optimiser against a closed form."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch

from hf_neurocrf.kernels.batch import NO_TAG
from hf_neurocrf.linear.lbfgs import Search, minimise
from hf_neurocrf.linear.objective import Corpus, Limits, Objective
from hf_neurocrf.linear.table import TableLayout
from hf_neurocrf.linear.weights import ONES, Items

ATTRIBUTES = 12


def enumerated_loss(corpus, weights, transitions, limits):
    (starts, attributes, amounts), loss, first = corpus.items, 0, 0
    amounts = torch.tensor(amounts if len(amounts) else np.ones(len(attributes))).double()
    scores = torch.stack([amounts[a:b] @ weights[attributes[a:b]] for a, b in pairwise(starts)])
    for length in corpus.lengths[corpus.lengths > 0]:
        tags, paths = corpus.tags[first : first + length], np.array([*product(range(len(transitions)), repeat=length)])
        totals = scores[first + np.arange(length), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
        fixed = limits.transitions[paths[:, :-1], paths[:, 1:]].sum(1) + limits.start[paths[:, 0]]
        totals = totals + torch.tensor(fixed + limits.end[paths[:, -1]] - corpus.margin * (paths == tags).sum(1))
        loss = loss + totals.logsumexp(0) - totals[((paths == tags) | (tags == NO_TAG)).all(1)].logsumexp(0)
        first += length
    return loss


@pytest.mark.parametrize(
    ("labels", "has_amounts", "unknown", "margin"),
    [(1, False, 0, 0), (3, False, 0, 0), (5, True, 0.3, 0), (17, True, 0, 2)],
)
def test_the_loss_and_its_gradient(labels, has_amounts, unknown, margin):
    draw = np.random.default_rng(labels)
    lengths = draw.integers(0, 4, 30)
    starts = np.append(0, draw.integers(0, 5, lengths.sum()).cumsum())
    amounts = draw.choice([0, 1, -0.5, 2.5], starts[-1]).astype(np.float32) if has_amounts else ONES
    items = Items(starts, draw.integers(0, ATTRIBUTES, starts[-1]).astype(np.int32), amounts)
    tags = np.where(draw.random(lengths.sum()) < unknown, NO_TAG, draw.integers(0, max(labels - 1, 1), lengths.sum()))
    legal = np.ones((labels + 1, labels + 1), bool)
    legal[:2, -1] = legal[-1, 0] = labels == 1  # no gold path has the last label
    corpus, limits = Corpus(items, lengths, tags, margin), Limits.of(legal)
    pairs = np.flatnonzero(draw.random((ATTRIBUTES, labels)) < np.linspace(0, 1, ATTRIBUTES)[:, None] ** 2)
    edges = np.flatnonzero(draw.random(labels * labels) < 0.7)
    vector = draw.normal(size=len(pairs) + len(edges)).astype(np.float32)
    loss, gradient = Objective(corpus, TableLayout(pairs, ATTRIBUTES, labels), edges, limits)(vector)

    free = torch.tensor(vector).double().requires_grad_()
    weights = free.new_zeros(ATTRIBUTES * labels).index_put((torch.tensor(pairs),), free[: len(pairs)])
    transitions = free.new_zeros(labels * labels).index_put((torch.tensor(edges),), free[len(pairs) :])
    expected = enumerated_loss(corpus, weights.view(-1, labels), transitions.view(labels, labels), limits)
    assert loss == pytest.approx(expected.item(), rel=1e-5, abs=1e-5)
    np.testing.assert_allclose(gradient, torch.autograd.grad(expected, free)[0], atol=1e-4)


@pytest.mark.parametrize(("c1", "c2"), [(0, 0), (0, 2), (1.5, 0), (1.5, 2)])
def test_the_optimiser_finds_the_shrunken_minimum_of_a_parabola(c1, c2):
    curves, centres = np.linspace(0.5, 20, 30, dtype=np.float32), np.linspace(-3, 3, 30, dtype=np.float32)

    def parabola(x):
        return float(curves.astype(float) @ (x - centres) ** 2), 2 * curves * (x - centres)

    *_, last = minimise(parabola, curves**-0.5, Search(c1, c2, delta=0))
    expected = np.sign(centres) * (np.abs(curves * centres) - c1 / 2).clip(0) / (curves + c2)
    np.testing.assert_allclose(last.weights, expected, atol=5e-3)
    assert c1 == 0 or (last.weights == 0).tolist() == (expected == 0).tolist()
