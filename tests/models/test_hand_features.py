"""Columns and gazetteers, on every encoder."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from transformers import AutoTokenizer

from hf_neurocrf import NeuroCRFError, Sentence, Tagger, build_model, read_gazetteer, train
from hf_neurocrf.text.features.gazetteers import Gazetteer
from tests.tiny import PLACES, SENTENCES, SMALL_ENCODERS, WITH_POS


def places(phrases, words):
    return "".join("-BIES"[place] for place in Gazetteer(phrases).positions(words))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("to NEW YORK city hall", "-BIE-"),
        ("New York Times", "BE-"),
        ("St . Louis St. Louis", "BIEBE"),
        ("Yorkshire New", "--"),
        ("去 北 京", "-BE"),
        ("d\u2019Ivoire", "S"),
        ("Mu\u0308nchen STRASSE", "SS"),
    ],
)
def test_the_longest_match_is_found_however_the_text_was_split(words, expected):
    phrases = [
        "New York",
        "New York City",
        "York Times",
        "York",
        "St. Louis",
        "北京",
        "München",
        "Straße",
        "d'Ivoire",
        " ",
    ]
    assert places(phrases, words.split()) == expected


@given(st.lists(st.text("ab", min_size=1, max_size=4)), st.lists(st.text("ab", min_size=1, max_size=2), max_size=8))
def test_matching_equals_trying_every_length(phrases, words):
    expected = ""
    while (start := len(expected)) < len(words):
        size = max((n for n in range(1, len(words) - start + 1) if "".join(words[start:][:n]) in phrases), default=0)
        expected += "-S"[size] if size < 2 else f"B{'I' * (size - 2)}E"
    assert places(phrases, words) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Washington; D,C.\nParis"),
        ("a.txt", "\ufeff\r\n Washington; D,C. \r\n\r\nParis\t\r\n"),
        ("a.CSV", '"Washington; D,C.",,\n,,\nParis,,\n'),
        ("a.csv", '"Washington; D,C.";\n;\nParis;\n'),
        ("a.csv", 'sep=,\n"Washington; D,C."\nParis\n'),
        ("a.csv", 'Places,\n,\n"Washington; D,C."\nParis\n'),
        ("a.csv", '# Exported today\nName\n"Washington; D,C."\nParis\n'),
        ("a.txt", "Places:\n\nWashington; D,C.\nParis"),
    ],
)
def test_a_gazetteer_reads_as_users_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_gazetteer(tmp_path / name) == ["Washington; D,C.", "Paris"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"Paris\nLOC\tOslo", "a.txt:2: .* several columns"),
        ("a.csv", b"Paris,France", "several columns"),
        ("a.csv", b"Paris;France", "several columns"),
        ("a.txt", b"\n \n", "is empty"),
        ("a.txt", b"Espa\xf1a", "with encoding="),
        ("a.json", b'["Paris"]', "not JSON"),
    ],
)
def test_a_file_that_is_no_list_of_phrases_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NeuroCRFError, match=message):
        read_gazetteer(tmp_path / name)


@pytest.mark.parametrize(
    ("gazetteers", "message"),
    [
        ({"a": "places.txt"}, "read_gazetteer"),
        (["Paris"], "map each name"),
        ({"a": [["New", "York"]]}, "must hold strings"),
        ({"a": ["x" * 1001]}, "over 1,000 characters"),
        ({"pos": ["x"]}, "names two features"),
        ({"caps": ["x"]}, "names two features"),
    ],
)
def test_bad_gazetteers_are_refused(gazetteers, message):
    with pytest.raises(NeuroCRFError, match=message):
        build_model(WITH_POS, gazetteers=gazetteers)


def test_a_gazetteer_that_matches_nothing_is_warned_of(caplog):
    build_model(SENTENCES, gazetteers={"towns": ["LOC Paris"]})
    assert "matches 0 training words, so it teaches nothing" in caplog.text


@pytest.mark.parametrize("encoder", [*SMALL_ENCODERS, "bert", "roberta"])
def test_the_quick_way_of_encoding_and_a_reloaded_tokenizer_give_the_same_ids(backbone, tmp_path, encoder):
    name = encoder if encoder in SMALL_ENCODERS else backbone(encoder)
    _, tokenizer = build_model(WITH_POS * 2, encoder=name, gazetteers=PLACES, features=["suffix2"])
    tokenizer.save_pretrained(tmp_path)
    sentences, columns = [["new", "Harbour", "\u200b", "Bartholomew"], ["Paris"]], [{"pos": list("XNXN")}, {}]
    batch = AutoTokenizer.from_pretrained(tmp_path).encode_batch(sentences, columns)
    assert_close(dict(batch), dict(tokenizer.encode_words(sentences, columns, padding=True, return_tensors="pt")))
    by_word = batch["feature_ids"][batch["word_mask"].bool()]
    assert by_word[:, -2:].T.tolist() == [[1, 3, 0, 0, 4], [2, 1, 2, 1, 0]]


@pytest.mark.parametrize("encoder", [*SMALL_ENCODERS, "bert"])
def test_a_saved_model_tags_unseen_words_by_its_gazetteer_and_a_column(backbone, tmp_path, encoder):
    """The words are random, and nothing else tells their tags."""
    draw = random.Random(0)
    words = sorted({"".join(draw.choices("abcdefgh", k=5)) for _ in range(620)})[:600]
    draw.shuffle(words)
    tags = draw.choices(["O", "B-LOC", "B-PER"], k=len(words))
    towns = [word for word, tag in zip(words, tags, strict=True) if tag == "B-LOC"]
    flags = [str(tag == "B-PER") for tag in tags]
    sentences = [Sentence(words[i : i + 2], tags[i : i + 2], {"flag": flags[i : i + 2]}) for i in range(0, 600, 2)]
    settings = {"gazetteers": {"towns": towns}, "column_dropout": 0.0, "features": []}
    settings |= {"rare_word_dropout": 0.9} if encoder in SMALL_ENCODERS else {}
    options = {"encoder": encoder} if encoder in SMALL_ENCODERS else {"encoder": backbone(), "freeze_encoder": True}
    options |= {"num_train_epochs": 3, "learning_rate": 0.03, "validation_size": 0, "model_scheme": "IOB2"}
    train(sentences[:250], tmp_path, model_settings=settings, **options)
    assert Tagger.from_pretrained(tmp_path).evaluate(sentences[250:])[0].f1 > 0.95


def test_feature_ids_are_neither_guessed_nor_ignored(build, collate):
    with_features, plain = build("bert+bilstm"), build("bert")
    with pytest.raises(NeuroCRFError, match="needs feature_ids"):
        with_features[0](**collate(*plain))
    with pytest.raises(NeuroCRFError, match="takes no feature_ids"):
        plain[0](**collate(*with_features))
    with pytest.raises(NeuroCRFError, match="not the one that the model was built with"):
        Tagger(with_features[0], plain[1])
