"""A window model and its tokenizer, built from training sentences."""

import inspect
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import normalizers

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.corpus.vectors import WordVectors, coverage, load_vectors
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models import NeuroCRFConfig, NeuroCRFForTokenClassification, WindowConfig, WindowTokenizer
from hf_neurocrf.models.configuration import OWN_FIELDS
from hf_neurocrf.models.window.spelling import spelling_feature
from hf_neurocrf.models.window.tokenization import SPECIAL_TOKENS
from hf_neurocrf.tags.schemes import scheme_of_data

logger = logging.getLogger(__name__)

DEFAULT_FEATURES = ("caps", "shape", "suffix3")
_CHARACTER_SHARE = 0.9


def build_window_model(
    sentences: Sequence[Sentence],
    labels: Sequence[str] | None = None,
    *,
    vectors: str | Path | Sequence[str | Path] = (),
    features: Sequence[str] = DEFAULT_FEATURES,
    lowercase: bool = True,
    vectors_encoding: str = "utf-8",
    **settings: Any,
) -> tuple[NeuroCRFForTokenClassification, WindowTokenizer]:
    """An untrained window model that embeds the sentences' words, their spelling, and every column they have.

    Args:
        labels: by default, all those of the sentences' own scheme and types.
        vectors: text files, or models whose input embeddings to use. Several are joined side by side.
        features: of spelling: caps, shape, prefixN, suffixN.
        lowercase: whether words are looked up in lower case. A source's first spelling of a word then stands for all.
        settings: fields of `NeuroCRFConfig` (such as `head`) and of `WindowConfig` (such as `window`).
    """
    sentences = as_sentences(sentences)
    spellings = Counter(word for sentence in sentences for word in sentence.words)
    if not spellings:
        raise NeuroCRFError("there are no words to train on")
    tagger_settings, window_settings = _divide(settings)
    if labels is None:
        scheme = scheme_of_data((sentence.tags for sentence in sentences), tagger_settings.get("scheme"))
        labels = scheme.complete_labels(tag for sentence in sentences for tag in sentence.tags)
        tagger_settings["scheme"] = scheme.name
    normalise = normalizers.Lowercase().normalize_str if lowercase else str
    counts = _count_by(normalise, spellings)
    sources = []
    for name in [vectors] if isinstance(vectors, str | Path) else vectors:
        sources.append(_normalised(load_vectors(name, counts, vectors_encoding), normalise))
        logger.info(
            f"{name} has vectors for {coverage(counts, sources[-1], lowercase=False):.1%} of the training words"
        )

    trained = list(dict.fromkeys([*SPECIAL_TOKENS, *(word for word, _ in counts.most_common())]))
    vocabulary = list(dict.fromkeys([*trained, *(word for source in sources for word in source.words)]))
    # Values seen once stay unknown, which teaches the model what an unknown value is.
    spelling = {name: _repeated(_count_by(spelling_feature(name), spellings)) for name in features}
    names = dict.fromkeys(name for sentence in sentences for name in sentence.columns)
    columns = {name: _repeated(Counter(v for s in sentences for v in s.columns.get(name, ()))) for name in names}
    if sources:
        window_settings |= {"has_vectors": True, "word_dim": sum(source.matrix.shape[1] for source in sources)}
    encoder = WindowConfig(
        vocab_size=len(vocabulary),
        trained_vocab_size=len(trained),
        common_vocab_size=len(SPECIAL_TOKENS) + len(_repeated(counts)),
        feature_sizes=[1 + len(values) for values in [*spelling.values(), *columns.values()]],
        num_columns=len(columns),
        **window_settings,
    )
    defaults: dict[str, Any] = {"steps": "tokens", "classifier_dropout": 0.0, "transition_scale": 1.0}
    config = NeuroCRFConfig(text_config=encoder, id2label=dict(enumerate(labels)), **defaults | tagger_settings)
    model = NeuroCRFForTokenClassification(config)
    _store_vectors(model.encoder, vocabulary, sources)
    return model.eval(), WindowTokenizer.from_vocabulary(
        vocabulary, spelling, columns, lowercase, text_unit(spellings.elements())
    )


def text_unit(words: Iterable[str]) -> str:
    """A model trained on characters must get raw text as characters. Its corpus may still keep numbers whole."""
    is_character = Counter(len(word) == 1 for word in words)
    return "characters" if is_character[True] >= _CHARACTER_SHARE * is_character.total() else "words"


def _divide(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    tagger = {key: value for key, value in settings.items() if key in OWN_FIELDS}
    window = {key: value for key, value in settings.items() if key not in OWN_FIELDS}
    if unknown := window.keys() - inspect.get_annotations(WindowConfig).keys():
        raise NeuroCRFError(f"unknown setting {min(unknown)!r}: see NeuroCRFConfig and WindowConfig")
    return tagger, window


def _count_by(key: Callable[[str], str], counts: Counter[str]) -> Counter[str]:
    merged: Counter[str] = Counter()
    for word, count in counts.items():
        merged[key(word)] += count
    return merged


def _repeated(counts: Counter[str]) -> list[str]:
    return [value for value, count in counts.most_common() if count > 1]


def _normalised(source: WordVectors, normalise: Callable[[str], str]) -> WordVectors:
    """Files list their most frequent words first, so the first spelling is the one kept."""
    rows: dict[str, int] = {}
    for row, word in enumerate(source.words):
        rows.setdefault(normalise(word), row)
    return WordVectors(list(rows), source.matrix[list(rows.values())])


def _store_vectors(encoder: Any, vocabulary: list[str], sources: list[WordVectors]) -> None:
    ids = {word: index for index, word in enumerate(vocabulary)}
    dimension = 0
    for words, matrix in sources:
        encoder.set_vectors(dimension, torch.tensor([ids[word] for word in words]), matrix)
        dimension += matrix.shape[1]
