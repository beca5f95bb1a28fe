"""What a trained model has learnt, by name: its transition scores, and the features encoder's indicators."""

from bisect import bisect_right
from math import inf
from typing import NamedTuple

import torch

from hf_neurocrf.encoders.indicators.features_model import FeaturesModel
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import check_positive
from hf_neurocrf.messages import argument
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.opening import check_finite
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.text.features.gazetteers import POSITION_NAMES
from hf_neurocrf.text.features.templates import WORD, parse_template

_UNKNOWN, _PAST_THE_EDGE = "<unknown>", "<edge>"


class Transition(NamedTuple):
    """What a path gains for having one label after another."""

    previous: str | None  # None at the start of a sentence
    label: str | None  # None at its end
    score: float


class Indicator(NamedTuple):
    """What a label gains at a word where an indicator fires."""

    label: str
    indicator: str  # such as "word[-1]=in caps[0]=initial"
    score: float
    lead: float  # by how much that is more than any other label gains


@torch.no_grad()
def transition_scores(model: NeuroCRFForTokenClassification) -> list[Transition]:
    """List a model's legal transitions, from the highest score to the lowest.

    A full-rank head also scores each pair from the word at hand. These are then its scores before it sees any word.

    Args:
        model: a model with a CRF head.

    Returns:
        A `Transition(previous, label, score)` for each. None stands for the start or the end of the sentence.

    Raises:
        NeuroCRFError: for the softmax head, which learns no transitions, or if a weight is NaN or infinite.

    Examples:
        >>> from hf_neurocrf import Sentence, build_model, transition_scores
        >>> model, _ = build_model([Sentence(["Ada", "left"], ["B-PER", "O"])])
        >>> sorted(each.label for each in transition_scores(model) if each.previous is None)
        ['B-PER', 'O']
    """
    head, labels = model.classifier, model.config.labels
    if model.config.head == "softmax":
        raise NeuroCRFError("a softmax head learns no transitions")
    check_finite(model, "the model")
    no_word = next(head.parameters()).new_zeros(1, 1, head.hidden_size)
    _, pairs, start, end = head.dense_scores(no_word, no_word[..., 0] == 0)
    rows = [start.tolist(), *pairs.reshape(len(labels), -1).tolist()]
    found = [
        Transition(previous, label, score)
        for previous, row, closing in zip([None, *labels], rows, [-inf, *end.tolist()], strict=True)
        for label, score in zip([*labels, None], [*row, closing], strict=True)
        if score > -inf
    ]
    return sorted(found, key=lambda transition: -transition.score)


def has_indicators(model: NeuroCRFForTokenClassification) -> bool:
    """Tell whether the model's label scores are sums over indicators, which `strongest_indicators` can then list."""
    config = model.config
    has_label_scores = config.head != "full-rank" or bool(config.label_term)
    return isinstance(model.encoder, FeaturesModel) and has_label_scores and not config.has_word_layers


@torch.no_grad()
def strongest_indicators(
    model: NeuroCRFForTokenClassification, tokenizer: NeuroCRFTokenizer, count: int = 10
) -> list[Indicator]:
    """List the indicators that most favour each label over all others, in a model with the `features` encoder.

    With a full-rank head, a score is what the indicator adds to every pair that leads to the label.

    Args:
        model: the model.
        tokenizer: its tokenizer, which knows the words and the features' values.
        count: how many to list for each label.

    Returns:
        An `Indicator(label, indicator, score, lead)` for each, label by label, strongest first. `score` is what it adds
        to the label's score, and `lead` is that less the most that it adds to another's. An indicator reads as
        "word[-1]=in", and the value "<edge>" is a place outside the sentence.

    Raises:
        NeuroCRFError: for another encoder, or a model whose label scores are not sums over its indicators.

    Examples:
        >>> from hf_neurocrf import read_corpus, strongest_indicators, train
        >>> result = train(read_corpus("examples/data/train.conll"), "runs/classic", encoder="features")
        >>> strongest_indicators(result.model, result.tokenizer, count=1)[0].label
        'O'
    """
    if not has_indicators(model):
        raise NeuroCRFError("only the features encoder has indicators, under a head that scores each label from them")
    check_positive(count, argument("count"))
    check_finite(model, "the model")
    encoder, head = model.encoder, model.classifier
    assert isinstance(encoder, FeaturesModel)
    weight = head.get_parameter("label_weight" if model.config.head == "full-rank" else "weight")
    scores = weight @ encoder.indicators.weight.to(weight).T
    best, second = scores.topk(min(2, len(scores)), 0).values[[0, -1]]
    leads = scores - torch.where(scores == best, second, best)
    values = _values_by_name(tokenizer, encoder.config.vocab_size)
    return [
        Indicator(label, _spelt(int(encoder.keys[row]), encoder, values), float(own[row]), float(lead[row]))
        for label, own, lead in zip(model.config.labels, scores, leads, strict=True)
        for row in lead.topk(min(count, len(lead))).indices.tolist()
    ]


def _values_by_name(tokenizer: NeuroCRFTokenizer, words: int) -> dict[str, list[str]]:
    """Return the values that each part of a template can have, in the order of their ids."""
    hand = tokenizer.word_features
    values = {WORD: list(tokenizer.convert_ids_to_tokens(list(range(words))))}
    values |= {name: [_UNKNOWN, *ids] for name, ids in (hand.spelling | hand.columns).items()}
    values |= dict.fromkeys(hand.gazetteers, POSITION_NAMES)
    return {name: [*known, _PAST_THE_EDGE] for name, known in values.items()}


def _spelt(key: int, encoder: FeaturesModel, values: dict[str, list[str]]) -> str:
    """Read a key of `KeyLayout` back, digit by digit."""
    template = bisect_right(encoder.templates.first_keys, key) - 1
    rest, parts = key - encoder.templates.first_keys[template], []
    for name, offset in parse_template(encoder.config.templates[template]):
        rest, digit = divmod(rest, len(values[name]))
        parts.append(f"{name}[{offset}]={values[name][digit]}")
    return " ".join(parts)
