"""The case that a cased checkpoint is given for text that has none."""

import pickle
from string import ascii_letters

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from hf_neurocrf import Splitting
from hf_neurocrf.text.joined_tokens import JoinedTokens
from hf_neurocrf.text.likely_case import LikelyCase

# The more frequent come first.
WORDS = (
    "the from to on in The flew bank hired please call London Monday New new NATO York Helen Madrid Carter pro Bank "
    "McLeod Roe Moscow carter"
).split()


def likely_case(normalizer=None):
    pieces = ["[UNK]", *ascii_letters, *".-'", *(f"##{letter}" for letter in ascii_letters), *WORDS]
    backend = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
    backend.pre_tokenizer, backend.normalizer = pre_tokenizers.BertPreTokenizer(), normalizer
    return pickle.loads(pickle.dumps(LikelyCase(backend, JoinedTokens(backend, "[UNK]"))))


@pytest.mark.parametrize("recase", [str.lower, str.upper, str])
@pytest.mark.parametrize(
    "sentence",
    [
        "Helen Carter flew from London to Madrid on Monday .",
        "The bank hired J. McLeod in New York",
        "Please call NATO in the U.S. on Okafor 's pro-Moscow BBC",
    ],
)
def test_a_passage_without_case_gets_it_back_and_one_with_case_keeps_it(sentence, recase):
    assert likely_case()(recase(sentence).split()) == sentence.split()


def test_names_in_capitals_are_recased_and_abbreviations_are_not():
    found = likely_case()("The bank hired HELEN CARTER , ROE , OKAFOR and I from NEW YORK to NATO , OSCE".split())
    assert found == "The bank hired Helen Carter , Roe , Okafor and I from New York to NATO , OSCE".split()


def test_an_uncased_vocabulary_changes_nothing():
    assert likely_case(normalizers.Lowercase())(["helen", "carter"]) == ["helen", "carter"]


def test_a_heading_in_capitals_stays_unless_the_whole_text_is_in_capitals():
    def recased(text):
        split = Splitting(restores_case=True).split(text)
        return likely_case()(split.words[split.passages[0]])

    assert recased("MADRID IN LONDON\n\nThe bank") == ["MADRID", "IN", "LONDON"]
    assert recased("HELEN CARTER 12\n\nThe bank") == ["Helen", "Carter", "12"]
    assert recased("MADRID IN LONDON\n\nTHE BANK") == ["Madrid", "in", "London"]
