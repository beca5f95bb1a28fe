"""Carrying trained weights into a new head: from a softmax checkpoint, to a richer head, or to more labels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.heads import FullRankCRFHead, Head, LowRankCRFHead
from hf_neurocrf.models.token_classifiers import TokenClassifier
from hf_neurocrf.text.splitting import Splitting

# A fine-tuned tagger has usually learnt from a treebank's words, a sentence at a time, in rows of up to 128 tokens. Its
# labels for a word's later tokens may be untrained, so words are cut only where a name would otherwise be hidden.
UPGRADED_SPLITTING = Splitting(
    "token-words", cuts=("name-hyphens", "signs"), max_tokens=128, marks_places=True, restores_case=True
)

_NEW_LABEL_HANDICAP = 2.0  # nats below the old labels' mean score, so that a new label wins nowhere until trained
_BELOW_OUTSIDE = 4.0  # the same, below the score of O


@torch.no_grad()
def take_over(source: TokenClassifier, target: Head) -> None:
    """Make `target` score paths as a fine-tuned tagger's last linear layer and any CRF after it do."""
    if source.crf is None:
        transfer(source.linear, target)
        return
    low = LowRankCRFHead(target.hidden_size, target.num_labels, target.constraints, target.transition_scale)
    transfer(source.linear, low)
    low.transition_bias.copy_(source.crf.transitions / low.transition_scale)
    low.start_bias.copy_(source.crf.start_transitions / low.transition_scale)
    low.end_bias.copy_(source.crf.end_transitions / low.transition_scale)
    transfer(low, target)


def check_reachable(head: Head, labels: Sequence[str]) -> None:
    """Refuse constraints under which a trained label could never be predicted."""
    pairs, reached, _ = head.constraints
    for _ in range(2):  # a label is at most two steps into its span
        reached = reached | pairs[reached].any(0)
    reached[head.unused_labels] = True
    if not reached.all():
        label = labels[int((~reached).nonzero()[0])]
        raise NeuroCRFError(
            f"no legal path reaches {label}: name the checkpoint's scheme (IOB1, perhaps), or drop the constraints"
        )


@torch.no_grad()
def transfer(source: Head | nn.Linear, target: Head) -> None:
    """Copy weights so that `target` scores the source's labels, which are its own first labels, as `source` does."""
    if isinstance(source, FullRankCRFHead):
        if not isinstance(target, FullRankCRFHead):
            raise NeuroCRFError("a full-rank head cannot become a simpler one")
        _extend_full_rank(source, target)
    elif isinstance(target, FullRankCRFHead):
        low = LowRankCRFHead(target.hidden_size, target.num_labels, target.constraints, target.transition_scale)
        transfer(source, low)
        target.load_state_dict(FullRankCRFHead.from_low_rank(low, target.label_term).state_dict())
    else:
        _extend_label_scores(source, target)


@torch.no_grad()
def start_like_outside(head: Head, count: int, outside: int) -> None:
    """Give each label after the first `count` the weights of O, less a handicap. A new type's words were O so far."""
    labels = torch.arange(head.num_labels, device=head.legal_pairs.device)
    is_new = labels >= count
    like = labels.masked_fill(is_new, outside)
    edges = head.legal_pairs.flatten().cumsum(0).view_as(head.legal_pairs) - 1
    for name, values in head.state_dict().items():
        if _is_by_edge(head, name):
            values.copy_(values[edges[like][:, like][head.legal_pairs]])
        else:
            values.copy_(values[like][:, like] if name == "transition_bias" else values[like])
    add_to_scores(head, -_BELOW_OUTSIDE * is_new)


@torch.no_grad()
def add_to_scores(head: Head, amounts: Tensor) -> None:
    """Add an amount (K,) to each label's score at every word."""
    amounts = amounts.to(head.legal_pairs.device)
    if isinstance(head, FullRankCRFHead):
        head.transition_bias.add_(amounts.expand_as(head.legal_pairs)[head.legal_pairs] / head.transition_scale)
        head.start_bias.add_(amounts / head.transition_scale)
    else:
        head.get_parameter("bias").add_(amounts)


def places_of_labels(head: Head, is_chosen: Tensor) -> dict[str, Tensor]:
    """Return, for each of a head's parameters, a mask of the rows or pairs that belong to the chosen labels alone."""
    pairs = is_chosen[:, None] & is_chosen
    places = {name: pairs if name == "transition_bias" else is_chosen for name, _ in head.named_parameters()}
    return places | {name: pairs[head.legal_pairs.to(pairs)] for name in places if _is_by_edge(head, name)}


def _is_by_edge(head: Head, name: str) -> bool:
    return isinstance(head, FullRankCRFHead) and name in ("pair_weight", "transition_bias")


@torch.no_grad()
def start_as_identity(head: Head, inputs: Sequence[int]) -> None:
    """Make a head take these inputs as the scores of its last labels, in order, and give the other labels no score."""
    identity = nn.Linear(head.hidden_size, head.num_labels)
    identity.weight.zero_()[range(head.num_labels - len(inputs), head.num_labels), inputs] = 1
    identity.bias.zero_()
    transfer(identity, head)


def _extend_label_scores(source: nn.Module, target: Head) -> None:
    old, new = source.state_dict(), target.state_dict()
    if old.keys() - new.keys():
        raise NeuroCRFError("a CRF head cannot become a softmax head")
    for name, values in old.items():
        if name in ("weight", "bias"):
            new[name].copy_(values.float().mean(0) - (_NEW_LABEL_HANDICAP if name == "bias" else 0))
        new[name][tuple(map(slice, values.shape))] = values


def _extend_full_rank(source: FullRankCRFHead, target: FullRankCRFHead) -> None:
    count = source.num_labels
    was_legal = torch.zeros_like(target.legal_pairs)
    was_legal[:count, :count] = source.legal_pairs
    # Constraints may have come or gone, so only the edges that both heads have are copied.
    shared_in_target = was_legal[target.legal_pairs]
    shared_in_source = target.legal_pairs[:count, :count][source.legal_pairs]
    old_labels = torch.arange(target.num_labels, device=was_legal.device) < count
    handicap = _NEW_LABEL_HANDICAP / target.transition_scale

    def fill(new: Tensor, where: Tensor, old: Tensor, less: float = 0) -> None:
        """Copy the old rows to their places, and give every other row their mean, less a handicap."""
        new.copy_(old.mean(0) - less)
        new[where] = old

    fill(target.pair_weight, shared_in_target, source.pair_weight[shared_in_source])
    fill(target.transition_bias, shared_in_target, source.transition_bias[shared_in_source], handicap)
    fill(target.start_weight, old_labels, source.start_weight)
    fill(target.start_bias, old_labels, source.start_bias, handicap)
    fill(target.end_bias, old_labels, source.end_bias)
    if source.label_term:
        fill(target.label_weight, old_labels, source.label_weight)
