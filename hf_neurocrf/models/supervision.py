"""What masks and labels say: where the words are, and each row's loss."""

import warnings
from itertools import pairwise

from torch import Tensor
from torch.nn.functional import cross_entropy

from hf_neurocrf.chain import NO_TAG, ChainCRF
from hf_neurocrf.chain.potentials import check_shape, check_tags
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_WORDS
from hf_neurocrf.models.configuration import NeuroCRFConfig


def find_steps(attended: Tensor, word_mask: Tensor | None, labels: Tensor | None, config: NeuroCRFConfig) -> Tensor:
    for name, tensor in [("word_mask", word_mask), ("labels", labels)]:
        if tensor is not None:
            check_shape(name, tensor, tuple(attended.shape))
    if word_mask is not None:
        steps = attended & word_mask.bool()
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
            "the chain runs over words, which cannot be told from token ids: pass word_mask, which "
            "NeuroCRFTokenizer.from_encoder_pretrained(...) returns, or set config.steps = 'tokens'"
        )
    if steps.shape[1] > MAX_WORDS and steps.sum(1).max() > MAX_WORDS:
        raise NeuroCRFError(f"a sequence has more than {MAX_WORDS:,} words: split it into sentences or paragraphs")
    return steps


def chain_losses(chain: ChainCRF, labels: Tensor, config: NeuroCRFConfig) -> Tensor:
    losses = -chain.log_prob(labels)
    if losses.isposinf().any():
        row = int(losses.isposinf().nonzero()[0])
        raise NeuroCRFError(
            f"the labels of row {row} are impossible under the {config.scheme} scheme"
            f"{_name_illegal_pair(labels[row, chain.mask[row]].tolist(), config)}. Repair them with "
            "hf_neurocrf.convert_tags, name the right scheme with scheme=, or pass constrained=False"
        )
    return losses


def cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    check_tags(labels, labels != NO_TAG, logits.shape[-1])
    return cross_entropy(logits.float().flatten(0, 1), labels.flatten(), reduction="none").view_as(labels).sum(1)


def _name_illegal_pair(tags: list[int], config: NeuroCRFConfig) -> str:
    labels, scheme = config.labels, config.tag_scheme
    names = [None, *("" if tag == NO_TAG else labels[tag] for tag in tags), None]
    for word, (previous, label) in enumerate(pairwise(names)):
        if "" not in (previous, label) and not scheme.allows(previous, label):
            return f": {label or 'the end'} follows {previous or 'the start'} at word {word}"
    return ""
