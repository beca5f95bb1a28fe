"""Making room in a trained small encoder for the words and the labels of new data. It scores paths as it did."""

import logging
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from itertools import accumulate, pairwise

import torch

from hf_neurocrf.data.example import Passage
from hf_neurocrf.encoders import transformer
from hf_neurocrf.encoders.base import TrainingData, WordModel
from hf_neurocrf.models.heads import Head
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.upgrade import start_as_identity
from hf_neurocrf.models.word_tokenization import WordTokenizer
from hf_neurocrf.text.vocabulary import UNKNOWN_ID, Vocabulary, normaliser
from hf_neurocrf.training.building.new_model import ModelAndTokenizer, passage_batches
from hf_neurocrf.training.building.storable import storable_counts

logger = logging.getLogger(__name__)


@torch.no_grad()
def grown(
    model: NeuroCRFForTokenClassification, tokenizer: WordTokenizer, passages: Sequence[Passage], new_labels: list[int]
) -> ModelAndTokenizer:
    """Return the model and a tokenizer with the passages' words too. Each head's last `new_labels` are untrained."""
    encoder = model.encoder
    assert isinstance(encoder, WordModel)
    ids, lowercase = tokenizer.get_vocab(), tokenizer.backend_tokenizer.normalizer is not None
    words, normalise = sorted(ids, key=ids.__getitem__), cache(normaliser(lowercase))
    common = encoder.config.common_vocab_size
    trained = getattr(encoder.config, "trained_vocab_size", len(words))
    stored = storable_counts(passages, lambda passage: list(map(normalise, passage.words)))
    if common == trained:  # it was trained to store no word that it saw only once
        stored = Counter({word: count for word, count in stored.items() if count > 1})
    vocabulary = Vocabulary(Counter(), stored + Counter(words[:trained]) + Counter(words[:common]), (), words)
    logger.info(f"words that the model now learns too: {vocabulary.trained_size - trained:,}")
    tokenizer = tokenizer.with_words(vocabulary.words)
    batches = passage_batches(passages, tokenizer)
    new_scores = 0 if model.config.has_word_layers else sum(new_labels)
    data = TrainingData(vocabulary, tokenizer.word_features, new_scores, batches)
    encoder = encoder.grown(data, torch.tensor([ids.get(word, UNKNOWN_ID) for word in vocabulary.words]))
    config = deepcopy(model.config)
    config.text_config = encoder.config
    larger = NeuroCRFForTokenClassification(config, transformer.as_encoder(encoder))
    larger.word_layers.load_state_dict(model.word_layers.state_dict())
    firsts = accumulate(new_labels, initial=model.classifier.hidden_size)
    for head, larger_head, inputs in zip(model.heads, larger.heads, pairwise(firsts), strict=True):
        _copy_head(head, larger_head, range(*inputs))
    return larger.train(model.training), tokenizer


def _copy_head(head: Head, larger: Head, new_inputs: range) -> None:
    """Copy a head into one that may have more inputs. If so, it takes `new_inputs` as the scores of its last labels."""
    if larger.hidden_size > head.hidden_size:
        start_as_identity(larger, new_inputs)
    weights = larger.state_dict()
    for name, values in head.state_dict().items():
        weights[name][tuple(map(slice, values.shape))] = values
