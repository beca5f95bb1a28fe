"""A tagger over indicator features, which it finds in the training sentences."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_INDICATOR_WEIGHTS
from hf_neurocrf.models import NeuroCRFConfig, NeuroCRFForTokenClassification, WordTokenizer
from hf_neurocrf.models.upgrade import transfer
from hf_neurocrf.models.words.indicators import find_indicators
from hf_neurocrf.models.words.templates import default_templates, names_in

_WORDS_PER_BATCH = 2**16  # padding included


@torch.no_grad()
def classic_crf(
    config: NeuroCRFConfig, chosen: Mapping[str, Any], sentences: Sequence[Sentence], tokenizer: WordTokenizer
) -> NeuroCRFForTokenClassification:
    """Complete the encoder's config, in which `chosen` fields stand, and build the model."""
    encoder: Any = config.text_config
    features, count = tokenizer.word_features, len(config.labels)
    templates = default_templates(features.spelling, features.gazetteers, features.columns)
    encoder.update({"templates": templates, "hidden_size": count, "feature_names": features.names, **chosen})
    if unused := [name for name in features.names if name not in names_in(encoder.templates)]:
        raise NeuroCRFError(f"no template uses {unused[0]!r}: add one, such as '{unused[0]}[0]'")
    keys = find_indicators(encoder, _batches(sentences, tokenizer))
    encoder.num_indicators = len(keys)
    if len(keys) * encoder.hidden_size > MAX_INDICATOR_WEIGHTS:
        raise NeuroCRFError(
            f"{len(keys):,} indicators of {encoder.hidden_size:,} weights each are more than the limit of "
            f"{MAX_INDICATOR_WEIGHTS:,} weights: lower max_indicators or hidden_size"
        )
    model: Any = NeuroCRFForTokenClassification(config)
    model.encoder.keys.copy_(keys)
    if model.classifier.hidden_size == count:  # so that an indicator's k-th weight starts as its score for label k
        identity = torch.nn.Linear(count, count)
        identity.weight.copy_(torch.eye(count))
        identity.bias.zero_()
        transfer(identity, model.classifier)
    return model


def _batches(sentences: Sequence[Sentence], tokenizer: WordTokenizer) -> Iterator[Mapping[str, Tensor]]:
    group: list[Sentence] = []
    longest = 0
    for sentence in sentences:
        longest = max(longest, len(sentence.words))
        if group and longest * len(group) > _WORDS_PER_BATCH:
            yield tokenizer.encode_batch([s.words for s in group], [s.columns for s in group])
            group, longest = [], len(sentence.words)
        group.append(sentence)
    yield tokenizer.encode_batch([s.words for s in group], [s.columns for s in group])
