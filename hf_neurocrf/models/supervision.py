"""What masks and labels say: where the words are, and each row's loss."""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hf_neurocrf.chain import NO_TAG, ChainCRF
from hf_neurocrf.chain.potentials import check_shape, check_tags
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.constraints import Constraints
from hf_neurocrf.tags.spans import OUTSIDE, UNKNOWN

_FILLER_LOGIT = -1e4  # which is finite in half precision too
_RULED_OUT_AT_ONCE, _LEAST_PROBABILITY = 3, 1e-12


def without_fillers(labels: Tensor | None, fillers: Sequence[int]) -> Tensor | None:
    """Return the labels with -100 in place of these ids, such as that of X, with which a script marks later pieces."""
    for filler in fillers:
        labels = None if labels is None else labels.masked_fill(labels == filler, NO_TAG)
    return labels


def find_steps(attended: Tensor, word_mask: Tensor | None, labels: Tensor | None, config: NeuroCRFConfig) -> Tensor:
    """Return (B, T), true at the chain's steps: from `word_mask`, or else `labels`, or else `config.steps`."""
    for name, tensor in [("word_mask", word_mask), ("labels", labels)]:
        if tensor is not None:
            check_shape(name, tensor, tuple(attended.shape))
    labels = None if labels is None else labels.to(attended.device)
    if word_mask is not None:
        steps = attended & word_mask.to(attended)
        if labels is not None and (attended & ~steps & (labels != NO_TAG)).any():
            warnings.warn(
                "labels outside word_mask are ignored: label first tokens alone, and the rest -100", stacklevel=2
            )
    elif labels is not None:
        steps = attended & (labels != NO_TAG)
    elif config.steps == "tokens":
        steps = attended
    else:
        raise NeuroCRFError(
            "the chain runs over words, which cannot be told without the tokenizer: pass word_mask, which "
            "NeuroCRFTokenizer.from_encoder_pretrained(...) returns, or set config.steps = 'tokens'"
        )
    if steps.shape[1] > MAX_WORDS and steps.sum(1).max() > MAX_WORDS:
        raise NeuroCRFError(f"a sequence has more than {MAX_WORDS:,} words: split it into sentences or paragraphs")
    return steps


class Supervision(NamedTuple):
    """What a batch says of its rows' paths. The model's `forward` describes each of these inputs."""

    labels: Tensor | None
    allowed_tags: Tensor | None
    tag_weights: Tensor | None
    ruled_out: Tensor | None
    teacher_scores: Tensor | None
    sentence_weights: Tensor | None

    def by_layer(self, outer_tags: Tensor | None, shape: tuple[int, ...], count: int) -> list["Supervision"]:
        """Return what is said of each of `count` layers of a batch (B, T). A tensor (B, T, K) is of the first alone."""
        if count == 1 and outer_tags is None:
            return [self]
        layers = [self._asdict() for _ in range(count)]
        if outer_tags is not None:
            check_shape("outer_tags", outer_tags, (*shape, count - 1))
        for number, layer in enumerate(layers[1:]):
            layer["labels"] = None if outer_tags is None else outer_tags[..., number]
        for name in ("allowed_tags", "tag_weights", "teacher_scores"):
            if has_layers := (tensor := getattr(self, name)) is not None and tensor.ndim == 4:
                check_shape(name, tensor, (*shape, count, tensor.shape[3]))
            for number, layer in enumerate(layers):
                layer[name] = tensor[:, :, number] if has_layers else None if number else tensor
        return [Supervision(**layer) for layer in layers]


def batch_loss(
    chains: Sequence[ChainCRF], given: Sequence[Supervision], count: Tensor | int | None, config: NeuroCRFConfig
) -> Tensor:
    """Return sum(weight * nll) / max(count, 1), over the rows and their layers, which are independent.

    Without the Trainer's `count`, it is the number of labelled words.
    """
    first, *outer = (_row_losses(chain, own, config) for chain, own in zip(chains, given, strict=True))
    total = sum(outer, first).sum()
    if count is None:
        labels, steps = given[0].labels, chains[0].mask
        count = 0 if labels is None else ((labels.to(steps.device) != NO_TAG) & steps).sum()
    count = torch.as_tensor(count, device=total.device)
    return total / count.reshape(()).clamp(min=1)  # `DataParallel` gives each replica a count of shape (1, 1)


def _row_losses(chain: ChainCRF, given: Supervision, config: NeuroCRFConfig) -> Tensor:
    labels, allowed, tag_weights, ruled_out, teacher_scores, weights = given
    labels = torch.full_like(chain.mask, NO_TAG, dtype=torch.long) if labels is None else labels
    labels = labels.to(chain.mask.device).masked_fill(~chain.mask, NO_TAG)
    is_local = config.head == "softmax" and all(each is None for each in (allowed, tag_weights, ruled_out))
    learner = _without_transitions(chain) if config.head == "softmax" and not is_local else chain
    if tag_weights is not None:
        check_shape("tag_weights", tag_weights, tuple(chain.emissions.shape))
        tag_weights = tag_weights.to(labels.device)
        allowed = tag_weights > 0 if allowed is None else allowed.to(labels.device) & (tag_weights > 0)
        fitting = learner.biased((tag_weights * allowed).log())
        losses = learner.log_partition() - fitting.log_partition()
    else:
        losses = _local_losses(chain, labels) if is_local else -learner.log_prob(labels, allowed)
    if losses.isposinf().any():
        _check_possible(chain, labels if tag_weights is None else torch.full_like(labels, NO_TAG), allowed, config)
        # A score overflowed, as in float16. With NaN gradients too, the Trainer's scaler skips the step.
        losses = losses * torch.nan
    if ruled_out is not None:
        fitting = learner.given(labels, allowed) if tag_weights is None else fitting
        losses = losses - _log_prob_of_none(fitting, ruled_out.to(labels.device).bool())
    if teacher_scores is not None:
        check_shape("teacher_scores", teacher_scores, tuple(chain.emissions.shape))
        teacher_scores = teacher_scores.to(losses.device)
        losses = torch.where(teacher_scores.flatten(1).any(1), _taught_losses(chain, teacher_scores, config), losses)
    if weights is not None:
        check_shape("sentence_weights", weights, (len(labels),))
        losses = losses * weights.to(losses.device)
    return losses


def _log_prob_of_none(chain: ChainCRF, ruled_out: Tensor) -> Tensor:
    """Return each row's log-probability that its path is in none of the sets that `ruled_out` (B, T, R, K) allows.

        P(none) = 1 - sum over the non-empty subsets S of the sets, of (-1) ** (|S| + 1) * P(the path is in all of S)

    The subsets double with each set, so they are taken a few sets at a time, and those groups count as independent.
    """
    batch, length, labels = chain.emissions.shape
    check_shape("ruled_out", ruled_out, (batch, length, *ruled_out.shape[2:3], labels))
    used = [each for each in ruled_out.unbind(2) if each.any()]
    total = torch.zeros(batch, dtype=torch.float64)  # on the CPU, since some devices have no float64
    for first in range(0, len(used), _RULED_OUT_AT_ONCE):
        group, none = used[first : first + _RULED_OUT_AT_ONCE], torch.ones_like(total)
        for subset in (subset for size in range(len(group)) for subset in combinations(group, size + 1)):
            in_all = chain.log_prob(allowed=torch.stack(subset).all(0)).masked_fill(~chain.mask.any(1), -torch.inf)
            none = none + (-1) ** len(subset) * in_all.cpu().double().exp()
        total = total + none.clamp(min=_LEAST_PROBABILITY).log()
    return total.float().to(ruled_out.device)


def _taught_losses(chain: ChainCRF, scores: Tensor, config: NeuroCRFConfig) -> Tensor:
    """Return each row's cross-entropy from the chain that has these emissions, over the scheme's legal paths."""
    legal = [each.to(scores.device) for each in _legal_paths(tuple(config.tags), config.scheme)]
    pairs, start, end = (torch.where(each, 0.0, -torch.inf) for each in legal)
    if config.head == "full-rank":  # in the student's own layout, which spares making both dense
        edges = pairs.new_zeros(int(chain.mask.sum()), int(legal[0].sum()))
        return ChainCRF.from_edges(scores, edges, legal[0], mask=chain.mask, start=start, end=end).cross_entropy(chain)
    if config.head == "softmax":
        chain = _without_transitions(chain)
    return ChainCRF(scores, pairs, mask=chain.mask, start=start, end=end).cross_entropy(chain)


@lru_cache(maxsize=8)
def _legal_paths(labels: tuple[str, ...], scheme: str | None) -> Constraints:
    return Constraints.from_labels(labels, scheme)


def _check_possible(chain: ChainCRF, labels: Tensor, allowed: Tensor | None, config: NeuroCRFConfig) -> None:
    """Raise if the constraints leave some row no path that keeps to its labels, whatever the scores."""
    pairs, start, end = (torch.where(legal, 0.0, -torch.inf).to(labels.device) for legal in config.constraints)
    unscored = ChainCRF(torch.zeros_like(chain.emissions), pairs, mask=chain.mask, start=start, end=end)
    for row in unscored.log_prob(labels, allowed).isneginf().nonzero()[:1, 0].tolist():
        if allowed is not None:
            raise NeuroCRFError(f"no legal path of row {row} keeps to its labels and allowed_tags")
        raise NeuroCRFError(
            f"the labels of row {row} are impossible under the {config.scheme} scheme"
            f"{_name_illegal_pair(labels[row, chain.mask[row]].tolist(), config)}. Repair them with "
            "hf_neurocrf.convert_tags, name the right scheme with scheme=, or pass constrained=False"
        )


def softmax_logits(chain: ChainCRF, labels: Tensor | None, fillers: list[int]) -> Tensor:
    """Return the emissions, with those of any `fillers` far below the rest.

    In a row with an unknown tag they are 0 between words, which `span_metrics` goes by.
    """
    logits = chain.emissions
    if fillers:
        logits = logits.index_fill(-1, torch.tensor(fillers, device=logits.device), _FILLER_LOGIT)
    if labels is None:
        return logits
    has_unknown = (chain.mask & (labels.to(chain.mask.device) == NO_TAG)).any(1, keepdim=True)
    return logits.masked_fill((has_unknown & ~chain.mask)[..., None], 0)


def mark_between_words(
    logits: Tensor, steps: Tensor, labels: Tensor | None, fillers: list[int], config: NeuroCRFConfig
) -> Tensor:
    """Choose the argmax off the chain, where nothing is predicted, by a logit of 1 among 0s.

    It is the gold label where that is a filler, since a script's metrics drop only -100. Without labels it is O.
    """
    if labels is not None:
        if not fillers:
            return logits
        shown = labels.to(steps.device)
        is_marked = ~steps & torch.isin(shown, shown.new_tensor(fillers))
    else:
        outside = next((index for index, label in enumerate(config.labels) if label.upper() == OUTSIDE), 0)
        is_stock = config.head == "softmax" and not config.constrained
        if not fillers and (is_stock or not outside):  # logits that are all 0 have the argmax 0 already
            return logits
        shown, is_marked = torch.full_like(steps, outside, dtype=torch.long), ~steps
    marks = shown[..., None] == torch.arange(logits.shape[-1], device=steps.device)
    return torch.where(is_marked[..., None], marks.to(logits), logits)


def _without_transitions(chain: ChainCRF) -> ChainCRF:
    """Return the distribution of a softmax at each word."""
    count = chain.emissions.shape[-1]
    return ChainCRF(chain.emissions, chain.emissions.new_zeros(count, count), mask=chain.mask)


def _local_losses(chain: ChainCRF, labels: Tensor) -> Tensor:
    """Return each row's loss under a softmax at each word."""
    logits, count = chain.emissions, chain.emissions.shape[-1]
    check_tags(labels, labels != NO_TAG, count)
    return cross_entropy(logits.float().flatten(0, 1), labels.flatten(), reduction="none").view_as(labels).sum(1)


def _name_illegal_pair(tags: list[int], config: NeuroCRFConfig) -> str:
    """Return the part of an error message that names the first transition that the scheme forbids, if there is one."""
    labels, scheme = config.tags, config.tag_scheme
    names = [None, *(UNKNOWN if tag == NO_TAG else labels[tag] for tag in tags), None]
    for word, (previous, label) in enumerate(pairwise(names)):
        if not scheme.allows(previous, label):
            return f": {label or 'the end'} follows {previous or 'the start'} at word {word}"
    return ""
