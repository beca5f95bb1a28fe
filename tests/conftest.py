import gc
import logging
from functools import cache

import pytest
import torch
from hypothesis import settings
from transformers import DataCollatorForTokenClassification

from hf_neurocrf import NeuroCRFForTokenClassification, NeuroCRFTokenizer, build_model, encode_sentences
from tests.tiny import LABELS, PLACES, SENTENCES, SMALL_ENCODERS, save_backbone, shake

gc.set_threshold(50_000)  # a full collection walks the million objects that torch and Transformers import
logging.getLogger(
    "hf_neurocrf.kernels.support.jit"
).disabled = True  # else whichever test compiles first has one more warning
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The folder of a tiny backbone of a family."""

    @cache
    def backbone(family="bert"):
        with torch.random.fork_rng():  # so that a test draws the same numbers whether or not it is the first to ask
            return str(save_backbone(tmp_path_factory.mktemp(family), family))

    return backbone


@pytest.fixture
def build(backbone):
    """A model with a random head, and its tokenizer."""

    def build(encoder="bert", head="low-rank", labels=LABELS, **settings):
        if encoder in SMALL_ENCODERS:
            model, tokenizer = build_model(SENTENCES, labels, encoder=encoder, head=head, hidden_size=16, **settings)
            if encoder == "features":
                torch.nn.init.normal_(model.encoder.indicators.weight, std=0.2)
        elif encoder == "bert+bilstm":
            settings |= {"lstm_size": 4, "gazetteers": PLACES, "features": ["caps"]}
            model, tokenizer = build_model(SENTENCES, labels, encoder=backbone(), head=head, **settings)
        else:
            model = NeuroCRFForTokenClassification.from_encoder_pretrained(
                backbone(encoder), labels, head=head, **settings
            )
            tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(backbone(encoder))
        shake(model.classifier)
        return model, tokenizer

    return build


@pytest.fixture
def collate():
    def collate(model, tokenizer, sentences=SENTENCES):
        return DataCollatorForTokenClassification(tokenizer)(encode_sentences(sentences, tokenizer, model.config))

    return collate
