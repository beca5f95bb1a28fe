"""A reader's message names the Python argument, unless the command line has put its options in force."""

import pytest

from hf_neurocrf import Columns, NeuroCRFError, Sentence, read_corpus, read_gazetteer, write_corpus
from hf_neurocrf.corpus.reading import read_predictions
from hf_neurocrf.messages import showing_options
from tests.corpus.test_tables import conllu


def assert_names(spelling, call):
    with pytest.raises(NeuroCRFError) as in_python:
        call()
    with showing_options({spelling.removesuffix("=..."): "--option"}), pytest.raises(NeuroCRFError) as in_a_shell:
        call()
    assert spelling in str(in_python.value)
    assert str(in_a_shell.value) == str(in_python.value).replace(spelling, "--option")


@pytest.mark.parametrize(
    ("spelling", "content", "columns"),
    [
        ("Columns(word=...)", "a O\n", Columns(word="form")),
        ("Columns(tag=...)", "B-PER Ada\nO left\n", None),
        ("Columns(extra=...)", "word tag\na O\n", Columns(extra={"pos": "pos"})),
        ("Columns(sentence=...)", "word tag\na O\n", Columns(sentence="id")),
        ("Columns(unknown_tag=...)", "a B-X\nb ?\n", None),
        ("Columns(unknown_tag='')", '{"tokens": ["a"], "tags": [""]}', None),
        ("delimiter=...", "a:O\n", None),
        ("header=True", "a O\n", Columns(tag="ner")),
        ("format='tsv'", conllu("1 a a X", "3 b b X"), None),
        ("encoding=...", "España O\n", None),
        ("label_names=...", '{"tokens": ["a"], "tags": [0]}', None),
    ],
    ids=lambda value: str(value)[:24],
)
def test_read_corpus(tmp_path, spelling, content, columns):
    (tmp_path / "data.txt").write_text(content, encoding="latin-1")
    assert_names(spelling, lambda: read_corpus(tmp_path / "data.txt", columns))


def test_the_other_readers_and_the_writer(tmp_path):
    (tmp_path / "places.txt").write_text("España\n", encoding="latin-1")
    assert_names("encoding=...", lambda: read_gazetteer(tmp_path / "places.txt"))
    (tmp_path / "scored.txt").write_text("a O O\n")
    assert_names("predicted=...", lambda: read_predictions(tmp_path / "scored.txt", Columns(), "guess"))
    assert_names("unknown_tag=...", lambda: write_corpus(tmp_path / "new.txt", [Sentence(["a", "b"], ["?", ""])]))
