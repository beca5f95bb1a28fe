import pytest
from torch import from_numpy
from torch.testing import assert_close

from hf_neurocrf import NeuroCRFTokenizer, build_model
from tests.tiny import PLACES, WITH_POS

SENTENCES = [["Ada", "\u200b", "[SEP]", "New York", "U.S.", "", "서울"], ["Paris"], ["x" * 70, "to", "New", "Harbour"]]


def assert_as_a_call(tokenizer, sentences, columns):
    expected = tokenizer.encode_words(sentences, columns, padding=True, return_tensors="pt")
    tokenizer(["a", "b c"], padding="max_length", truncation=True, max_length=4)  # which the backend remembers
    found = tokenizer.new_ids(tokenizer.splitting).encode(sentences, columns).model_inputs()
    assert_close({name: from_numpy(ids) for name, ids in found.items()}, dict(expected))


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_tagging_gives_words_and_their_parts_the_ids_that_training_did(backbone, family):
    assert_as_a_call(NeuroCRFTokenizer.from_encoder_pretrained(backbone(family)), SENTENCES, [])
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(backbone(family), text_unit="pieces")
    splits = list(map(tokenizer.split, ["Ada's R2D2 flew\u200b to Paris-Nord", "to"]))
    assert_as_a_call(tokenizer, [split.words for split in splits], [split.columns for split in splits])


def test_a_transformers_hand_features_and_token_types_are_the_same_too(backbone):
    tokenizer = build_model(WITH_POS * 2, encoder=backbone(), gazetteers=PLACES, features=["caps"])[1]
    tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    assert_as_a_call(tokenizer, SENTENCES, [{}, {"pos": ["N"]}, {}])
