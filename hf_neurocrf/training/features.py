"""Sentences as the Trainer takes them."""

from collections.abc import Sequence
from typing import Any

from hf_neurocrf.chain import NO_TAG
from hf_neurocrf.corpus.arrow import DatasetSentences, as_sentences
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models import NeuroCRFConfig, NeuroCRFTokenizer

_SENTENCES_PER_CALL = 1000


def encode_sentences(sentences: Sequence[Sentence], tokenizer: NeuroCRFTokenizer, config: NeuroCRFConfig) -> Any:
    """A dataset for the Trainer: in Arrow if the sentences are, else a list.

    Tags are rewritten in the model's scheme, and placed on each word's first token.
    """
    if not isinstance(tokenizer, NeuroCRFTokenizer):
        raise NeuroCRFError(
            "this takes a tokenizer that returns word_mask: see NeuroCRFTokenizer.from_encoder_pretrained"
        )
    scheme = config.tag_scheme
    ids = {scheme.meaning(label): index for index, label in enumerate(config.labels)}

    def encode(group: Sequence[Sentence]) -> dict[str, list[Any]]:
        encoded = tokenizer.encode_words([s.words for s in group], [s.columns for s in group])
        labels = []
        for sentence, word_mask in zip(group, encoded["word_mask"], strict=True):
            tags = scheme.rewrite(sentence.tags)
            if unknown := [tag for tag in tags if scheme.meaning(tag) not in ids]:
                raise NeuroCRFError(
                    f"the model has no label {unknown[0]!r}, which {' '.join(sentence.words)!r:.60} needs"
                )
            remaining = map(scheme.meaning, tags)
            labels.append([ids[next(remaining)] if is_word else NO_TAG for is_word in word_mask])
        return {**encoded, "labels": labels}

    sentences = as_sentences(sentences)
    if isinstance(sentences, DatasetSentences):
        return sentences.map(encode)
    groups = (
        encode(sentences[first : first + _SENTENCES_PER_CALL])
        for first in range(0, len(sentences), _SENTENCES_PER_CALL)
    )
    return [dict(zip(group, row, strict=True)) for group in groups for row in zip(*group.values(), strict=True)]
