from collections import Counter

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoTokenizer

from hf_neurocrf import NeuroCRFError
from hf_neurocrf.corpus.word_vectors import read_vectors
from hf_neurocrf.training.building.vector_sources import embed_pieces, vector_coverage

GLOVE = "1990 0.5 -1\nnew york 2 3e-1\n. . . 0 1\n"


@pytest.mark.parametrize(
    "text", [GLOVE, "3 2\n" + GLOVE.replace("\n", " \n"), "\ufeff" + GLOVE.replace(" 0", "\t0") + "\n"]
)
def test_glove_word2vec_and_fasttext_text_files(tmp_path, text):
    (tmp_path / "v.txt").write_text(text, encoding="utf-8")
    words, matrix = read_vectors(tmp_path / "v.txt")
    assert words == ["1990", "new york", ". . ."]
    assert_close(torch.from_numpy(matrix), torch.tensor([[0.5, -1], [2, 0.3], [0, 1]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 1\n", "v.txt:2: expected a word and 2"),
        ("a 1 2\nb 1 2 3\n", "v.txt:2"),
        ("a 1 2\nb 1 nan\n", "v.txt:2"),
        ("a B-PER\n", "v.txt:1"),
        ("5 2\na 1 2\n", "promises 5 vectors"),
        ("", "no vectors"),
    ],
)
def test_a_malformed_vector_file_is_refused(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(NeuroCRFError, match=message):
        read_vectors(tmp_path / "v.txt")


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_models_vectors_keep_the_distances_between_mean_piece_embeddings(backbone, family):
    """The tiny table has fewer dimensions than are kept, so the projection is a rotation."""
    pieces, matrix = embed_pieces(backbone(family))
    table = AutoModel.from_pretrained(backbone(family)).get_input_embeddings().weight
    tokenizer, chosen = AutoTokenizer.from_pretrained(backbone(family)), ["okafor", "left", "to"]
    means = torch.stack([table[tokenizer.encode(f" {word}", add_special_tokens=False)].mean(0) for word in chosen])
    rows = torch.stack([torch.from_numpy(matrix[list(filter(None, pieces.ids(word)))]).mean(0) for word in chosen])
    assert_close(torch.pdist(rows), torch.pdist(means))


def test_a_long_word_loses_its_middle_pieces_and_an_unknown_one_has_none(backbone):
    pieces, _ = embed_pieces(backbone())
    assert pieces.ids("abcxxxxdef") == pieces.ids("abcdef") != pieces.ids("abcde")
    assert pieces.ids("北") == pieces.ids("[SEP]") == [0] * 6
    assert vector_coverage(backbone(), Counter({"okafor": 3, "北": 1}), "utf-8") == 0.75


def test_a_repeated_word_keeps_its_first_vector_and_other_encodings_are_named(tmp_path, caplog):
    (tmp_path / "v.txt").write_bytes("3 1\r\né 1\r\nb 2\r\né 3".encode("latin-1"))
    with pytest.raises(NeuroCRFError, match=r"v.txt:2: .*vectors_encoding="):
        read_vectors(tmp_path / "v.txt")
    words, matrix = read_vectors(tmp_path / "v.txt", encoding="latin-1")
    assert (words, matrix.tolist()) == (["é", "b"], [[1], [2]])
    assert "1 rows repeat a word, such as 'é'" in caplog.text
