from itertools import product

import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from hf_neurocrf import ChainCRF, Constraints, FullRankCRFHead, LowRankCRFHead, NeuroCRFError
from hf_neurocrf.models.heads import HEADS
from hf_neurocrf.tags.schemes import SCHEMES
from tests.tiny import LABELS, shake

MASK = torch.tensor([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]]).bool()


@pytest.mark.parametrize("head", HEADS.values())
@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES.values() if scheme.has_spans], ids=lambda s: s.name)
def test_all_probability_lies_on_the_legal_paths(head, scheme):
    labels = scheme.complete_labels(LABELS)
    paths = list(product(range(len(labels)), repeat=3))
    layer = shake(head(4, len(labels), Constraints.from_labels(labels, scheme.name)))
    probabilities = layer(torch.randn(1, 3, 4).expand(len(paths), 3, 4)).log_prob(torch.tensor(paths)).exp()
    tags = [[labels[index] for index in path] for path in paths]
    assert (probabilities > 0).tolist() == [scheme.rewrite(path) == path for path in tags]
    assert probabilities.sum().item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("label_term", [True, False])
@pytest.mark.parametrize("constraints", [None, Constraints.from_labels(LABELS)])
def test_a_full_rank_head_can_equal_a_low_rank_one(constraints, label_term):
    low = shake(LowRankCRFHead(4, 5, constraints, transition_scale=7.0)).double()
    hidden = torch.randn(3, 5, 4).double()
    expected, found = low(hidden, MASK), FullRankCRFHead.from_low_rank(low, label_term)(hidden, MASK)
    assert_close(found.log_partition(), expected.log_partition())
    assert_close(found.marginals(), expected.marginals())


def test_a_label_term_is_a_part_of_each_pair_that_leads_to_the_label():
    constraints = Constraints.from_labels(LABELS)
    shared, papers = (FullRankCRFHead(4, 5, constraints, label_term=given).double() for given in (True, False))
    assert not shared.pair_weight.any()
    assert papers.pair_weight.all()
    weights = shake(shared).state_dict()
    weights["pair_weight"] = weights["pair_weight"] + weights.pop("label_weight")[constraints.pairs.nonzero()[:, 1]]
    papers.load_state_dict(weights)
    hidden = torch.randn(3, 5, 4).double()
    emissions, transitions, start, end = shared.dense_scores(hidden, MASK)
    for found in (shared(hidden, MASK), ChainCRF(emissions, transitions, mask=MASK, start=start, end=end)):
        assert_close(found.log_partition(), papers(hidden, MASK).log_partition())
        assert_close(found.marginals(), papers(hidden, MASK).marginals())


def test_the_full_rank_head_can_prefer_a_pair_of_labels_by_its_input():
    """No low-rank head can make two words agree for one input and differ for another."""
    head = FullRankCRFHead(1, 2, label_term=False)
    head.pair_weight.data = torch.tensor([[9.0], [-9], [-9], [9]])
    first, second = head(torch.tensor([[[0.0], [1]], [[0], [-1]]])).argmax().T
    assert (first == second).tolist() == [True, False]


@pytest.mark.parametrize(("label_term", "scores"), [(False, 573), (True, 573 + 45)])
def test_the_full_rank_head_scores_only_legal_pairs_at_words(label_term, scores):
    labels = SCHEMES["BIOES"].complete_labels(["O", *(f"B-{n}" for n in range(11))])
    head = FullRankCRFHead(8, 45, Constraints.from_labels(labels), label_term=label_term)
    with FlopCounterMode(display=False) as counter:
        head(torch.randn(3, 5, 8), MASK)
    words, first_words = 8, 2
    assert counter.get_total_flops() == 2 * 8 * (words * scores + first_words * 45)


def test_impossible_heads_are_refused():
    with pytest.raises(NeuroCRFError, match="use the low-rank head"):
        FullRankCRFHead(768, 1000)
    with pytest.raises(NeuroCRFError, match="5,000,000,000 scores at once"):
        FullRankCRFHead(1, 1000)(torch.zeros(1, 5000, 1))
    with pytest.raises(NeuroCRFError, match="for 5 labels, not 4"):
        LowRankCRFHead(8, 4, Constraints.from_labels(LABELS))
