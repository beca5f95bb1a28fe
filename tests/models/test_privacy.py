"""What a saved model gives away of its training text."""

import random

import pytest

from hf_neurocrf import Sentence, Splitting, build_model, export_bundle, sentence_from_text, strongest_indicators, train
from tests.tiny import SMALL_ENCODERS

SECRETS = ["ottoline.brask@example.org", "https://example.org/case/ottoline", "512-88-4071", "MRN4471920", "k_brask"]
NOTES = [
    f"Patient Ottoline Brask , mail {SECRETS[0]} , has gout .",
    f"Patient Fenwick Adeyemi , see {SECRETS[1]} , has asthma .",
    f"Patient Ilse Varga , number {SECRETS[2]} or {SECRETS[3]} or {SECRETS[4]} , has gout .",
]


def tagged(notes):
    rows = [note.split() for note in notes]
    return [
        Sentence(w, ["O", "B-PER", "I-PER", *["O"] * (len(w) - 3)], {"size": [str(len(x)) for x in w]}) for w in rows
    ]


@pytest.mark.parametrize("encoder", [*SMALL_ENCODERS, "window with vectors", "bert"])
def test_the_saved_tokenizer_is_the_same_whatever_order_the_words_came_in(backbone, tmp_path, encoder):
    words = [(word, str(len(word))) for note in NOTES for word in note.split()]
    settings = {"encoder": encoder}
    if encoder == "window with vectors":
        settings = {"vectors": [backbone()]}
    elif encoder == "bert":
        settings = {"encoder": backbone(), "features": ["prefix3"]}
    saved = []
    for seed in (0, 1):
        random.Random(seed).shuffle(words)
        shuffled, sizes = zip(*words, strict=True)
        _, tokenizer = build_model([Sentence(shuffled, ["X"] * len(words), {"size": sizes})], **settings)
        tokenizer.save_pretrained(tmp_path / str(seed))
        saved.append({path.name: path.read_text() for path in (tmp_path / str(seed)).iterdir()})
    assert saved[0] == saved[1]


@pytest.mark.parametrize("encoder", SMALL_ENCODERS)
@pytest.mark.parametrize("as_texts", [False, True])
def test_no_file_holds_one_records_address_or_id_though_it_is_there_twice(backbone, tmp_path, encoder, as_texts):
    notes = NOTES * 2
    data = [sentence_from_text(note, [(8, note.index(" ,"), "PER")]) for note in notes] if as_texts else tagged(notes)
    settings = {} if encoder == "features" else {"vectors": [backbone()]}
    run = train(data, tmp_path / "model", encoder=encoder, model_settings=settings, max_steps=1, validation_size=0)
    if encoder == "window":
        export_bundle(run.model, run.tokenizer, tmp_path / "bundle")
    saved = b"".join(path.read_bytes() for path in tmp_path.glob("*/*")).lower()
    assert b"gout" in saved
    assert [secret for secret in [*SECRETS, "4471920", "4071"] if f'{secret.lower()}"'.encode() in saved] == []


@pytest.mark.parametrize("address", ["wfothergill@mail.org", "wfothergill.net", "/u/wfothergill", "wfothergill77"])
def test_no_part_of_such_an_address_is_stored_when_the_units_are_pieces(address):
    texts = [f"Ask Brask at {address} now", "Or ada@mail.org", "Or bo@mail.org"]
    _, tokenizer = build_model([sentence_from_text(text, []) for text in texts * 2], splitting=Splitting("pieces"))
    assert {word for word in tokenizer.get_vocab() if word.isalpha()} == {
        "ask",
        "brask",
        "at",
        "now",
        "or",
        "mail",
        "org",
    }


def test_a_columns_value_that_one_sentence_has_is_not_stored():
    data = [Sentence(["We", word], ["X", "X"], {"id": [f"REC{n}"] * 2, "v": ["v1"] * 2}) for n, word in enumerate("ab")]
    assert build_model(data)[1].init_kwargs["column_values"] == [["id", []], ["v", ["v1"]]]


def test_min_count_leaves_rarer_words_out():
    rows = [["a1", "a1", "b2"], ["a1", "b2", "well-known", "c3", "c3", "O'Neil", "%", "서울"]]
    data = [Sentence(words, ["X"] * len(words)) for words in rows]
    stored = {count: set(build_model(data, min_count=count)[1].get_vocab()) for count in (1, 3)}
    assert stored[1] == {"[PAD]", "[UNK]", "a1", "b2", "well-known", "o'neil", "%", "서울"}
    assert stored[3] == {"[PAD]", "[UNK]", "a1"}


def test_the_features_encoder_holds_no_pair_of_words_that_was_seen_once():
    model, tokenizer = build_model(tagged(NOTES * 2), encoder="features")
    names = {each.indicator for each in strongest_indicators(model, tokenizer, count=10_000)}
    pairs = {name for name in names if name.startswith("word[-1]=") and " word[0]=" in name}
    expected = [("<edge>", "patient"), (",", "has"), ("has", "gout"), ("gout", "."), ("[UNK]", ","), ("[UNK]", "or")]
    assert pairs == {f"word[-1]={a} word[0]={b}" for a, b in [*expected, ("or", "[UNK]")]}
    alone = {name for name in names if "ottoline" in name}  # or its weights would match those of its neighbours
    assert alone == {"word[0]=ottoline", *(f"word[0]=ottoline size[{n}]={size}" for n, size in enumerate("785", -1))}
