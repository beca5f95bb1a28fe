"""A new model and its tokenizer, built from training sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.data.example import Passage
from hf_neurocrf.data.sentence import Sentence
from hf_neurocrf.encoders import transformer
from hf_neurocrf.encoders.base import TrainingData, WordModel
from hf_neurocrf.encoders.config_fields import own_fields
from hf_neurocrf.encoders.lookup import small_encoders
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.loading import loading
from hf_neurocrf.messages import argument
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.models.upgrade import start_as_identity
from hf_neurocrf.models.word_tokenization import WordTokenizer
from hf_neurocrf.tags.schemes import SCHEMES, scheme_of_data
from hf_neurocrf.tags.spans import OUTSIDE
from hf_neurocrf.text.features.hand_features import HandFeatures
from hf_neurocrf.text.splitting import PART_COLUMNS, Splitting, TokenRanges
from hf_neurocrf.text.vocabulary import Vocabulary, normaliser
from hf_neurocrf.training.building.model_settings import InputSettings, check_setting_names, listed_gazetteers
from hf_neurocrf.training.building.storable import storable_counts, without_copies
from hf_neurocrf.training.building.tokenizer_settings import tokenizer_settings
from hf_neurocrf.training.building.vector_sources import load_all_vectors
from hf_neurocrf.training.preparing.examples import as_examples
from hf_neurocrf.training.preparing.layering import inner_tags, needed_layers
from hf_neurocrf.training.preparing.passages import as_passages
from hf_neurocrf.training.preparing.splitter_choice import choose_splitting, report

ModelAndTokenizer = tuple[NeuroCRFForTokenClassification, NeuroCRFTokenizer]

_WORDS_PER_BATCH = 2**16  # padding included


def build_model(
    sentences: Sequence[Sentence],
    labels: Sequence[str] | None = None,
    *,
    encoder: str | Path = "window",
    features: Sequence[str] | None = None,
    gazetteers: Mapping[str, Iterable[str]] | None = None,
    dropout: float | None = None,
    splitting: Splitting | None = None,
    **settings: Any,
) -> ModelAndTokenizer:
    """Build an untrained tagger and its tokenizer for some training data, to train with a Trainer of your own.

    The model takes the sentences' words, and every column that they have, such as POS. If more than a few of their
    spans overlap, it has as many `span_layers` as they need.

    Args:
        sentences: a list of `Sentence`, or a `datasets` split.
        labels: the model's labels. By default, all those of the sentences' own scheme and types.
        encoder: "window", "bilstm", "features", or a transformer's Hub id or folder.
        features: spelling features: "caps", "shape", "prefixN" and "suffixN". By default each small encoder has a
            few, and a transformer has none.
        gazetteers: lists of phrases, by name. Whether a word is in a listed phrase becomes a hand feature.
        dropout: dropout on the encoder's output.
        splitting: how raw text is split, and so how any texts among the sentences are. By default it is chosen from
            the sentences, as `train` chooses it.
        **settings: fields of `NeuroCRFConfig`, such as `head`, and of a small encoder's config, such as `window`.
            A small encoder also takes `lowercase=False`, to look words up as they are written, and `min_count`, how
            often a training word must occur to be stored. The window and BiLSTM encoders take `vectors`, a list of
            vector files and of models whose pieces' vectors to use, and `vectors_encoding` for those files. On a
            transformer, other settings go to its `from_pretrained`.

    Returns:
        The model, in eval mode, and its tokenizer.

    Raises:
        NeuroCRFError: if a setting is out of range or is not for this encoder, or if the encoder cannot be loaded.

    Examples:
        >>> from hf_neurocrf import Sentence, build_model
        >>> model, tokenizer = build_model([Sentence(["Ada", "left"], ["B-PER", "O"])], head="full-rank", window=3)
        >>> model.config.labels
        ['O', 'B-PER', 'I-PER']
    """
    named = settings.get("scheme")
    sentences = as_sentences(sentences, named)
    # With labels given, the tags play no part, and may be in any scheme or none.
    scheme = (
        scheme_of_data((each.tags for each in sentences), named and str(named)) if labels is None else SCHEMES["IOB2"]
    )
    examples = as_examples(sentences, scheme)
    if settings.get("span_layers") is None and (labels is None or OUTSIDE in labels):
        settings["span_layers"] = needed_layers(examples)
    if labels is None:
        tags = {tag for each in sentences for tag in (each.tags if each.marked is None else [*each.tags, OUTSIDE])}
        tags |= inner_tags(sentences, scheme) if settings["span_layers"] != 1 else set()
        labels, settings["scheme"] = scheme.complete_labels(tags), scheme.name
    token_ranges = transformer_tokens(encoder, transformer.hub_options(settings))
    if splitting is None:
        splitting = choose_splitting(examples, token_ranges)
        report(splitting, examples, token_ranges)
    settings |= {"features": features, "gazetteers": gazetteers, "dropout": dropout}
    return new_model(as_passages(examples, splitting, token_ranges), labels, encoder, splitting, settings)


def new_model(
    passages: Sequence[Passage],
    labels: Sequence[str],
    encoder: str | Path,
    splitting: Splitting,
    settings: Mapping[str, Any],
) -> ModelAndTokenizer:
    """Do the work of `build_model`, for data that `splitting` has split already."""
    settings = {name: value for name, value in settings.items() if value is not None}
    gazetteers, inputs = listed_gazetteers(settings.pop("gazetteers", None)), InputSettings.among(settings)
    check_setting_names(encoder, settings)
    for each in fields(InputSettings):
        settings.pop(each.name, None)
    if not (spellings := Counter(word for passage in passages for word in passage.words)):
        raise NeuroCRFError("there are no words to train on")
    corpus = _Corpus(passages, spellings, labels, gazetteers, splitting)
    if isinstance(encoder, str) and encoder in small_encoders():
        model, tokenizer = _on_small_encoder(small_encoders()[encoder], corpus, inputs, settings)
    else:
        model, tokenizer = _on_transformer(encoder, corpus, inputs, settings)
    tokenizer.splitting = splitting
    return model, tokenizer


def transformer_tokens(encoder: str | Path, hub_options: Mapping[str, Any]) -> TokenRanges | None:
    """Return a function that finds a transformer's tokens in a text, or None for a small encoder."""
    if isinstance(encoder, str) and encoder in small_encoders():
        return None

    @cache
    def tokenizer() -> NeuroCRFTokenizer:  # which is loaded only if it is needed
        with loading(encoder, "an encoder"):
            return NeuroCRFTokenizer.from_encoder_pretrained(encoder, **hub_options)

    return lambda text: tokenizer().token_ranges(text)


@dataclass(frozen=True)
class _Corpus:
    passages: Sequence[Passage]
    spellings: Counter[str]  # how often each word occurs
    labels: Sequence[str]
    gazetteers: Mapping[str, Iterable[str]]
    splitting: Splitting

    def tokenizer_settings(self, spelling_features: Sequence[str], left_out: Sequence[str] = ()) -> dict[str, Any]:
        return tokenizer_settings(self.passages, self.spellings, spelling_features, self.gazetteers, left_out)


def _on_transformer(
    name: str | Path, corpus: _Corpus, inputs: InputSettings, settings: dict[str, Any]
) -> ModelAndTokenizer:
    settings = _with_dropout(settings, transformer.DROPOUT_FIELD, inputs.dropout)
    learnt = corpus.tokenizer_settings(inputs.features or (), left_out=PART_COLUMNS)  # its tokens show those
    defaults = transformer.TAGGER_DEFAULTS | _hand_feature_fields(HandFeatures(learnt))
    with loading(name, "an encoder", TypeError):  # a TypeError means a setting that the transformer does not take
        model = NeuroCRFForTokenClassification.from_encoder_pretrained(name, corpus.labels, **defaults | settings)
        tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(name, **transformer.hub_options(settings))
    return model, tokenizer.with_settings(learnt)


def _on_small_encoder(
    model_class: type[WordModel], corpus: _Corpus, inputs: InputSettings, settings: dict[str, Any]
) -> ModelAndTokenizer:
    profile = model_class.config_class.profile
    settings = _with_dropout(settings, profile.dropout_field, inputs.dropout)
    given = {name: settings.pop(name) for name in own_fields(model_class.config_class) & settings.keys()}
    # Both configs are made first, so that a bad setting is refused before any vectors are read.
    config = model_class.config_class(**given)
    tagger_settings = {**profile.tagger_defaults, **settings}
    tagger_config = NeuroCRFConfig(text_config=config, id2label=dict(enumerate(corpus.labels)), **tagger_settings)

    spelling = config.spelling_features(given)
    if corpus.splitting.unit == "characters" and corpus.splitting.marks_places and "templates" not in given:
        spelling = [name for name in spelling if name in ("caps", "shape")]  # a character is its own affix
    learnt = corpus.tokenizer_settings(spelling if inputs.features is None else inputs.features)
    normalise = cache(normaliser(inputs.lowercase))
    storable = storable_counts(corpus.passages, lambda passage: list(map(normalise, passage.words)))
    stored = Counter({word: count for word, count in storable.items() if count >= inputs.min_count})
    vectors, pieces = load_all_vectors(
        inputs.vector_sources, corpus.spellings, inputs.vectors_encoding, inputs.lowercase
    )
    vocabulary = Vocabulary(corpus.spellings, stored, vectors, pieces=pieces)
    config.fit_vocabulary(vocabulary)
    learnt |= config.tokenizer_settings(vocabulary)
    tokenizer = WordTokenizer.from_vocabulary(vocabulary.words, inputs.lowercase, **learnt)
    config.update(_hand_feature_fields(tokenizer.word_features))

    labels = len(corpus.labels)
    scores = labels * tagger_config.span_layers
    data = TrainingData(vocabulary, tokenizer.word_features, scores, passage_batches(corpus.passages, tokenizer))
    with torch.no_grad():
        encoder = transformer.as_encoder(model_class.from_data(config, data, given))
    model = NeuroCRFForTokenClassification(tagger_config, encoder)
    if profile.outputs_label_scores and model.classifier.hidden_size == scores:
        for layer, head in enumerate(model.heads):
            start_as_identity(head, range(layer * labels, (layer + 1) * labels))
    return model.eval(), tokenizer


def _with_dropout(settings: dict[str, Any], field: str, dropout: float | None) -> dict[str, Any]:
    """Return the settings with `dropout`, if it was given, as the config field that it stands for."""
    if dropout is None:
        return settings
    if field in settings:
        raise NeuroCRFError(f"{argument('dropout')} decides {field}: give one of them")
    return settings | {field: dropout}


def _hand_feature_fields(hand_features: HandFeatures) -> dict[str, Any]:
    return {"feature_sizes": hand_features.sizes, "num_columns": len(hand_features.columns)}


def passage_batches(passages: Sequence[Passage], tokenizer: WordTokenizer) -> Iterator[Mapping[str, Tensor]]:
    """Encode each different passage once, in order, in batches of bounded size."""
    group: list[Passage] = []
    longest = 0
    for passage in without_copies(passages):
        longest = max(longest, len(passage.words))
        if group and longest * len(group) > _WORDS_PER_BATCH:
            yield tokenizer.encode_batch([s.words for s in group], [s.columns for s in group])
            group, longest = [], len(passage.words)
        group.append(passage)
    yield tokenizer.encode_batch([s.words for s in group], [s.columns for s in group])
