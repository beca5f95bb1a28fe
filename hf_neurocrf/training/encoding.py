"""Passages as the Trainer takes them. Each is encoded once, with all its fields, by the code that tagging uses."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.corpus.sources.coverage import with_some_share
from hf_neurocrf.corpus.sources.joining import one_corpus
from hf_neurocrf.data.example import Example, Passage
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.runtime.groups import neighbours
from hf_neurocrf.runtime.label_sets import LabelSets
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.tags.schemes import scheme_of_held_out
from hf_neurocrf.tags.spans import UNKNOWN
from hf_neurocrf.text.token_ids import PieceIds, Tokens, WordIds
from hf_neurocrf.training.open_labels import OpenLabels
from hf_neurocrf.training.preparing.examples import OnDisk, as_examples
from hf_neurocrf.training.preparing.layering import report_layers, with_layers
from hf_neurocrf.training.preparing.passages import as_passages, whole_passages
from hf_neurocrf.training.preparing.splitter_choice import report
from hf_neurocrf.training.teacher.lessons import can_learn_lessons, teacher_scores

logger = logging.getLogger(__name__)

_PASSAGES_PER_CALL = 1000


def encode_sentences(sentences: Sequence[Sentence], tokenizer: NeuroCRFTokenizer, config: NeuroCRFConfig) -> Any:
    """Turn labelled sentences into a dataset for the Trainer and `DataCollatorForTokenClassification`.

    Tags are rewritten in the model's scheme, which repairs illegal ones, and are placed on each word's first token.
    A text with character spans is first split into passages, as the pipeline splits it.

    Args:
        sentences: a list of `Sentence`, or a `datasets` split.
        tokenizer: the model's tokenizer.
        config: the model's config, which has its labels.

    Returns:
        A row for each sentence or passage, with the tokenizer's outputs and `labels`, with `allowed_tags` if any tag
        is unknown, and with `outer_tags` if the model has several layers of spans. The rows are a `datasets.Dataset`
        if the sentences came from one, and otherwise a list.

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
    sentences = with_some_share(
        one_corpus(as_sentences(sentences, config.scheme), None if config.tag_scheme.has_spans else "plain")
    )
    examples, splitting = examples_for(sentences, config), tokenizer.splitting_for(config)
    report_layers(examples, config.span_layers)
    if not any(example.text is not None for example in examples):
        return encode_passages(whole_passages(examples, splitting), tokenizer, config)
    report(splitting, examples, tokenizer.token_ranges)
    return encode_passages(as_passages(examples, splitting, tokenizer.token_ranges), tokenizer, config)


def examples_for(sentences: Sequence[Sentence], config: NeuroCRFConfig) -> Sequence[Example]:
    """Convert sentences for a model that exists, whatever scheme their tags are in."""
    sentences, scheme = as_sentences(sentences, config.scheme), config.tag_scheme
    if any(UNKNOWN in sentence.tags for sentence in sentences):  # only then does it matter which scheme they came in
        scheme = scheme_of_held_out((sentence.tags for sentence in sentences), config.data_tag_scheme)
    return with_layers(as_examples(sentences, scheme), config.span_layers)


class PassageEncoder:
    """Gives rows with the same fields to all of these passages, and to any changed copy of one.

    If any passage has a lesson, each row has `teacher_scores`, which are 0 for a gold one.
    """

    def __init__(self, passages: Sequence[Passage], tokenizer: NeuroCRFTokenizer, config: NeuroCRFConfig) -> None:
        self._tokenizer, self._scheme, self._tags = tokenizer, config.tag_scheme, config.tags
        self._splitting, self._layers = tokenizer.splitting_for(config), config.span_layers
        self._label_sets, self._open_labels = LabelSets(Labels.of(config)), OpenLabels(config)
        self._is_partial = any(passage.known.unknown for passage in passages)
        listed = () if isinstance(passages, OnDisk) else passages  # a dataset holds nothing but tags
        self._is_taught = any(each.lesson for each in listed) and can_learn_lessons(self._scheme)
        self._is_open = any(self._open_labels.leaves_open(each.known) for each in listed)
        self._most_ruled_out = max((len(each.known.ruled_out) for each in listed), default=0) if self._is_open else 0

    def has_a_row(self, passage: Passage) -> bool:
        """Tell whether a passage gets a row. One without tokens would not show how wide its fields are."""
        return bool(passage.words) or not (self._is_partial or self._layers > 1)

    def __call__(self, passages: Iterable[Passage]) -> list[dict[str, Any]]:
        group = list(filter(self.has_a_row, passages))
        rows = _inputs(self._ids.encode([each.words for each in group], [each.columns for each in group]))
        return [row | self._supervision(each, row["word_mask"]) for each, row in zip(group, rows, strict=True)]

    def all_rows(self, passages: Sequence[Passage], context_tokens: int | None = None) -> Any:
        """Return a row for each of the passages, as `encode_sentences` does.

        With `context_tokens`, rows have `document_ids`, which number the runs that tagging would read them in.
        """
        if isinstance(passages, OnDisk):
            convert = passages.convert
            return passages.sentences.map(lambda group: _as_columns(self(map(convert, group))))
        passages = list(filter(self.has_a_row, passages))
        groups = (passages[first : first + _PASSAGES_PER_CALL] for first in range(0, len(passages), _PASSAGES_PER_CALL))
        rows = [row for group in groups for row in self(group)]
        documents = [passage.document if passage.words else None for passage in passages]
        if context_tokens and any(document is not None for document in documents):
            for number, run in enumerate(
                neighbours([len(row["input_ids"]) for row in rows], documents, context_tokens)
            ):
                for index in run:
                    rows[index]["document_ids"] = number
        return rows

    @cached_property
    def _ids(self) -> PieceIds | WordIds:  # which is made only after `datasets` has hashed this object
        return self._tokenizer.new_ids(self._splitting)

    def _supervision(self, passage: Passage, word_mask: list[int]) -> dict[str, Any]:
        """Return what is known of a passage's labels in every layer, at each word's first token."""
        if self._layers == 1:
            return self._of_layer(passage, word_mask)
        first, *outer = (self._of_layer(layer, word_mask) for layer in passage.layers)
        fields = first | {"outer_tags": np.stack([each["labels"] for each in outer], 1).tolist()}
        for name in first.keys() - {"labels", "ruled_out"}:  # what is ruled out is so in every layer
            stacked = np.stack([each[name] for each in (first, *outer)], 1)
            fields[name] = stacked.tolist() if isinstance(first[name], list) else stacked
        return fields

    def _of_layer(self, passage: Passage, word_mask: list[int]) -> dict[str, Any]:
        label_sets, open_labels = self._label_sets, self._open_labels
        word_sets = label_sets.read(passage.words, passage.possible_tags(self._scheme))
        by_word = iter(word_sets)
        sets = [next(by_word) if is_word else frozenset() for is_word in word_mask]
        fields: dict[str, Any] = {"labels": list(map(label_sets.label, sets))}
        arrays = {}
        if self._is_open:
            arrays["tag_weights"] = open_labels.weights(passage, list(map(label_sets.allowed, word_sets)))
        elif self._is_partial:
            fields["allowed_tags"] = list(map(label_sets.allowed, sets))
        if self._most_ruled_out:
            arrays["ruled_out"] = open_labels.ruled_out(passage, self._most_ruled_out)
        if self._is_taught:  # a distribution says too much of a passage of which something is unknown
            arrays["teacher_scores"] = np.zeros((len(word_sets), len(self._tags)), np.float32)
            if passage.lesson and not (passage.known.unknown or open_labels.leaves_open(passage.known)):
                arrays["teacher_scores"][:] = teacher_scores(passage.lesson, self._tags, self._scheme)
        for name, values in arrays.items():
            fields[name] = np.zeros((len(sets), *values.shape[1:]), values.dtype)
            fields[name][np.flatnonzero(word_mask)] = values
        return fields


def encode_passages(
    passages: Sequence[Passage], tokenizer: NeuroCRFTokenizer, config: NeuroCRFConfig, context_tokens: int | None = None
) -> Any:
    """Return `PassageEncoder.all_rows`, for passages that will not be encoded again."""
    return PassageEncoder(passages, tokenizer, config).all_rows(passages, context_tokens)


def _inputs(tokens: Tokens) -> list[dict[str, Any]]:
    """Return each row's inputs as lists, as a call to the tokenizer does."""
    flat = {name: values.astype(np.int64).tolist() for name, values in tokens.by_token().items()}
    edges = pairwise([0, *tokens.lengths.cumsum().tolist()])
    return [{name: values[first:stop] for name, values in flat.items()} for first, stop in edges]


def _as_columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
