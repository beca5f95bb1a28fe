import pickle

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoTokenizer

from hf_neurocrf import NeuroCRFError, Sentence, Tagger, build_model, export_bundle
from hf_neurocrf.runtime import load
from hf_neurocrf.text.features.spelling import spelling_feature
from tests.tiny import LABELS, SENTENCES, WITH_POS, approx_entities, shake


@pytest.mark.parametrize(("window", "activation"), [(1, "relu"), (3, "hardtanh"), (7, "tanh")])
def test_the_network_equals_a_loop_over_windows(build, collate, window, activation):
    model, tokenizer = build("window", window=window, hidden_act=activation, word_update_scale=20.0)
    encoder, batch = model.encoder, collate(model, tokenizer)
    states = encoder(batch["input_ids"], batch["attention_mask"], batch["feature_ids"])[0]
    for row, sentence in enumerate(SENTENCES):

        def embed(t, row=row, length=len(sentence.words)):  # noqa: B008
            if not 0 <= t < length:
                return encoder.boundary.weight[0]
            features = [
                table.weight[i] for table, i in zip(encoder.features, batch["feature_ids"][row, t], strict=True)
            ]
            return torch.cat([20 * encoder.words.weight[batch["input_ids"][row, t]], *features])

        for t in range(len(sentence.words)):
            seen = torch.cat([embed(t + offset - window // 2) for offset in range(window)])
            assert_close(states[row, t], getattr(torch.nn.functional, activation)(encoder.hidden(seen)))


def test_vectors_are_joined_and_words_outside_the_data_keep_theirs(tmp_path, collate):
    (tmp_path / "a.txt").write_text("Lyon 1 2\nlyon 9 9\nparis 3 4\nnice 1 2\n")
    (tmp_path / "b.txt").write_text("2 1\nparis 5\noslo 6\n")
    model, tokenizer = build_model(SENTENCES, vectors=[tmp_path / "a.txt", tmp_path / "b.txt"], features=[])
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=0.1)
    for _ in range(3):
        model(**collate(model, tokenizer)).loss.backward()
        optimizer.step()
    model.save_pretrained(tmp_path)
    encoder = AutoModel.from_pretrained(tmp_path).encoder
    ids = tokenizer("LYON Paris Oslo Nice Zzyzx", return_tensors="pt")["input_ids"][0]
    assert encoder.vectors[ids].tolist() == [[1, 2, 0], [3, 4, 5], [0, 0, 6], [1, 2, 0], [0, 0, 0]]
    lyon, _, oslo, nice, unknown = encoder(ids[:, None])[0]
    assert_close(lyon, nice)
    assert not torch.allclose(lyon, oslo)
    assert not torch.allclose(lyon, unknown)


def test_words_outside_the_data_add_no_parameters(tmp_path):
    counts = []
    for size in (1, 5000):
        (tmp_path / "v.txt").write_text("".join(f"w{n} 1 2\n" for n in range(size)))
        counts.append(build_model(SENTENCES, vectors=tmp_path / "v.txt")[0].num_parameters())
    assert counts[0] == counts[1]


def test_case_can_be_kept():
    tokenizer = build_model(SENTENCES, lowercase=False)[1]
    assert tokenizer.tokenize("Paris paris") == ["Paris", "[UNK]"]


def test_columns_survive_saving_and_are_unknown_when_left_out(tmp_path):
    model, tokenizer = build_model(WITH_POS, features=["suffix2", "caps"])
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    words, options = ["Paris", "left", "EU"], {"is_split_into_words": True, "columns": {"pos": ["N", "X", "?"]}}
    assert loaded(words, **options) == tokenizer(words, **options)
    suffix, caps, pos = zip(*loaded(words, **options)["feature_ids"], strict=True)
    assert (suffix[0] > 0, suffix[2], caps, pos) == (True, 0, (1, 2, 0), (1, 2, 0))
    assert [ids[-1] for ids in loaded("Paris left EU")["feature_ids"]] == [0, 0, 0]
    with pytest.raises(NeuroCRFError, match="one value for each word"):
        loaded(words[:2], **options)


def test_training_hides_the_columns_of_whole_sentences(collate):
    quiet = {"input_dropout": 0.0, "hidden_dropout": 0.0, "rare_word_dropout": 0.0, "word_dropout": 0.0}
    model, tokenizer = build_model(WITH_POS, LABELS, column_dropout=0.3, **quiet)
    given, hidden = (
        model.distribution(**collate(model, tokenizer, data[:1])).log_partition() for data in (WITH_POS, SENTENCES)
    )
    seen = model.train().distribution(**collate(model, tokenizer, WITH_POS[:1] * 400)).log_partition()
    as_given, as_hidden = ((seen - value).abs() < 1e-5 for value in (given, hidden))
    assert (as_given ^ as_hidden).all()
    assert as_hidden.float().mean().item() == pytest.approx(0.3, abs=0.07)


def test_training_hides_rare_and_common_words_at_their_own_rates():
    model, tokenizer = build_model(SENTENCES, word_dropout=0.1, rare_word_dropout=0.5, features=[])
    seen = []
    model.encoder.words.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.train().distribution(**tokenizer(["Ada flew"] * 1000, return_tensors="pt"))
    hidden = (seen[0].view(-1, 2) == tokenizer.unk_token_id).float().mean(0)
    assert hidden.tolist() == pytest.approx([0.1, 0.5], abs=0.04)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("caps", ["initial", "upper", "inner", "lower"]),
        ("shape", ["XxX-d", "X", "xX", "d.d"]),
        ("suffix2", ["12", "eu", "ay", ".5"]),
        ("prefix1", ["m", "e", "e", "3"]),
    ],
)
def test_spelling_features(name, values):
    assert list(map(spelling_feature(name), ["McD-12", "EU", "eBAY", "3.5"])) == values


@pytest.mark.parametrize(
    "settings",
    [
        {"window": 4},
        {"hidden_size": 0},
        {"hidden_dropout": 1.0},
        {"hidden_act": "x"},
        {"features": ["x"]},
        {"widow": 3},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(NeuroCRFError, match=r"must be|unknown"):
        build_model(SENTENCES, **settings)


def test_a_character_model_gets_the_code_points_it_was_trained_on():
    text = "ที่นี่"
    tokenizer = build_model([Sentence(list(text), list("BIIBII"))] * 5 + [Sentence(["10"], ["B"])])[1]
    assert tokenizer.tokenize(text) == list(text)


@pytest.mark.parametrize("lowercase", [True, False])
def test_looking_words_up_gives_what_the_tokenizer_does(lowercase):
    _, tokenizer = build_model(WITH_POS * 2, lowercase=lowercase)
    sentences = [["ADA", "Ada", "İstanbul", "[PAD]", "[UNK]", "", " ", "New York", "\u200b", "ΟΔΟΣ"], ["Paris"], ["to"]]
    columns = [{}, {"pos": ["N"]}, {"pos": ["unseen"]}]
    expected = tokenizer.encode_words(sentences, columns, padding=True, return_tensors="pt")
    assert_close(tokenizer.encode_batch(sentences, columns), dict(expected))
    assert_close(pickle.loads(pickle.dumps(tokenizer)).encode_batch(sentences, columns), dict(expected))


@pytest.mark.parametrize("encoder", ["window", "bilstm"])
def test_a_word_that_training_never_saw_gets_the_mean_of_its_pieces_vectors(backbone, tmp_path, encoder):
    model, tokenizer = build_model(SENTENCES, encoder=encoder, vectors=[backbone()])
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    tagger, seen = Tagger.from_pretrained(tmp_path / "model"), []
    tagger.model.encoder.joined.register_forward_hook(lambda _layer, _inputs, output: seen.append(output[0, :16]))
    tagger.tag([["zq"]])
    table = AutoModel.from_pretrained(backbone()).get_input_embeddings().weight
    rows = AutoTokenizer.from_pretrained(backbone()).convert_tokens_to_ids(["z", "##q"])
    stored = model.encoder.pieces[0].vectors[1:]
    assert_close(seen[0], stored[rows].mean(0))
    distances = torch.pdist(stored[:9]) / torch.pdist(table[:9])
    assert_close(distances, distances[0].expand_as(distances))


def test_a_bundle_makes_vectors_for_new_words_as_its_model_does(backbone, tmp_path):
    model, tokenizer = build_model(SENTENCES, vectors=[backbone()])
    shake(model.classifier)
    export_bundle(model, tokenizer, tmp_path)
    first, second = (Tagger(model, tokenizer)(word, ignore_labels=[]) for word in ("Zqxw", "Jvxw"))
    assert first[0]["score"] != second[0]["score"]
    assert load(tmp_path)(["Zqxw", "Jvxw"], ignore_labels=[]) == list(map(approx_entities, (first, second)))
