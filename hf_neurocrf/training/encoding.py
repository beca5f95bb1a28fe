"""Sentences as the Trainer takes them."""

import logging
from collections.abc import Sequence
from typing import Any

from hf_neurocrf.corpus.arrow import DatasetSentences, as_sentences
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.runtime.label_sets import LabelSets
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.tags.schemes import scheme_of_held_out
from hf_neurocrf.tags.spans import UNKNOWN
from hf_neurocrf.training.preparing.passages import as_rows
from hf_neurocrf.training.preparing.splitter_choice import annotated_texts, report

logger = logging.getLogger(__name__)

_SENTENCES_PER_CALL = 1000


def encode_sentences(sentences: Sequence[Sentence], tokenizer: NeuroCRFTokenizer, config: NeuroCRFConfig) -> Any:
    """Turn labelled sentences into a dataset for the Trainer and `DataCollatorForTokenClassification`.

    Tags are rewritten in the model's scheme, which repairs illegal ones, and are placed on each word's first token.
    A text with character spans is first split into passages, as the pipeline splits it.

    Args:
        sentences: a list of `Sentence`, or a `datasets` split.
        tokenizer: the model's tokenizer.
        config: the model's config, which has its labels.

    Returns:
        A row for each sentence or passage, with the tokenizer's outputs and `labels`, and with `allowed_tags` if any
        tag is unknown. The rows are a `datasets.Dataset` if the sentences came from one, and otherwise a list.

    Raises:
        NeuroCRFError: if a tag needs a label that the model lacks.

    Examples:
        >>> from hf_neurocrf import Sentence, build_model, encode_sentences
        >>> sentences = [Sentence(["Ada", "left"], ["B-PER", "O"])]
        >>> model, tokenizer = build_model(sentences)
        >>> encode_sentences(sentences, tokenizer, model.config)[0]["labels"]
        [1, 0]
    """
    if not isinstance(tokenizer, NeuroCRFTokenizer):
        raise NeuroCRFError(
            "this takes a tokenizer that returns word_mask: see NeuroCRFTokenizer.from_encoder_pretrained"
        )
    if tokenizer.splitting.context:
        logger.warning("the model reads sentences in context, and these rows stand alone: to keep it, use train()")
    return encoded_rows(sentences, tokenizer, config)


def encoded_rows(sentences: Sequence[Sentence], tokenizer: NeuroCRFTokenizer, config: NeuroCRFConfig) -> Any:
    """Do the work of `encode_sentences`, for a caller that sees to any context itself."""
    sentences, label_sets = as_sentences(sentences, config.scheme), LabelSets(Labels.of(config))
    if texts := annotated_texts(sentences):
        splitting = tokenizer.splitting_for(config)
        report(splitting, texts, tokenizer.token_ranges)
        sentences = as_rows(sentences, splitting, tokenizer.token_ranges, config.data_tag_scheme)
    is_partial = any(UNKNOWN in sentence.tags for sentence in sentences)
    source = config.tag_scheme
    if is_partial:  # only then does it matter which scheme the tags came in
        source = scheme_of_held_out((sentence.tags for sentence in sentences), config.data_tag_scheme)

    def encode(group: Sequence[Sentence]) -> dict[str, list[Any]]:
        if is_partial:  # a row without tokens would not show the collator how wide its `allowed_tags` are
            group = [sentence for sentence in group if sentence.words]
        encoded = tokenizer.encode_words([s.words for s in group], [s.columns for s in group])
        rows = []
        for sentence, word_mask in zip(group, encoded["word_mask"], strict=True):
            by_word = iter(label_sets.read(sentence.words, sentence.tags, source))
            rows.append([next(by_word) if is_word else frozenset() for is_word in word_mask])
        inputs = {**encoded, "labels": [list(map(label_sets.label, row)) for row in rows]}
        if is_partial:
            inputs["allowed_tags"] = [list(map(label_sets.allowed, row)) for row in rows]
        return inputs

    if isinstance(sentences, DatasetSentences):
        return sentences.map(encode)
    groups = (
        encode(sentences[first : first + _SENTENCES_PER_CALL])
        for first in range(0, len(sentences), _SENTENCES_PER_CALL)
    )
    return [dict(zip(group, row, strict=True)) for group in groups for row in zip(*group.values(), strict=True)]
