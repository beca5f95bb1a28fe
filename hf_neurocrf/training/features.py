"""Sentences as the Trainer takes them."""

from collections.abc import Sequence
from typing import Any

from hf_neurocrf.chain import NO_TAG
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models import NeuroCRFConfig, NeuroCRFTokenizer

_SENTENCES_PER_CALL = 1000


def encode_sentences(
    sentences: Sequence[Sentence], tokenizer: NeuroCRFTokenizer, config: NeuroCRFConfig
) -> list[dict[str, Any]]:
    """A dataset for the Trainer. Tags are rewritten in the model's scheme and placed on each word's first token."""
    scheme, ids = config.tag_scheme, {label: index for index, label in enumerate(config.labels)}
    features = []
    for first in range(0, len(sentences), _SENTENCES_PER_CALL):
        group = sentences[first : first + _SENTENCES_PER_CALL]
        encoded = tokenizer.encode_words([s.words for s in group], [s.columns for s in group])
        for row, sentence in enumerate(group):
            tags = scheme.rewrite(sentence.tags)
            if unknown := set(tags) - ids.keys():
                raise NeuroCRFError(f"the model has no label {min(unknown)!r}, which sentence {first + row} needs")
            remaining = iter(tags)
            labels = [ids[next(remaining)] if is_word else NO_TAG for is_word in encoded["word_mask"][row]]
            features.append({name: values[row] for name, values in encoded.items()} | {"labels": labels})
    return features
