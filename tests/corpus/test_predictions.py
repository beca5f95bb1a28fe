"""A file of predictions keeps each sentence's document."""

import pytest

from hf_neurocrf import Columns, read_corpus
from hf_neurocrf.corpus.predictions import write_predictions
from hf_neurocrf.corpus.reading import read_predictions
from hf_neurocrf.tags.spans import Span
from tests.corpus.test_nothing_is_lost import DOCUMENTS, documents, sizes
from tests.corpus.test_other_tools import lines


@pytest.mark.parametrize("format", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_documents_come_back_by_name(read, tmp_path, format):
    sentences, predicted = read(DOCUMENTS, name="a.csv"), [["O", "B-X"]] * 4
    write_predictions(path := tmp_path / f"b.{format}", sentences, predicted)
    assert documents(read_corpus(path)) == list("AABB")
    assert read_predictions(path, Columns(), None) == ([sentence.tags for sentence in sentences], predicted)


def test_a_text_keeps_its_document_beside_its_id(read, tmp_path):
    texts = read(lines(*({"id": n, "file": name, "text": "Ada", "spans": []} for n, name in enumerate("AAB"))))
    write_predictions(
        path := tmp_path / "b.jsonl", texts, [["B-X"]] * 3, found={n: [Span(0, 3, "X")] for n in range(3)}
    )
    found = read_corpus(path)
    assert (documents(found), [each.notes["id"] for each in found]) == (list("AAB"), [0, 1, 2])


def test_conll_marks_documents_with_rows_in_which_conlleval_finds_no_span(read, tmp_path):
    write_predictions(path := tmp_path / "b.conll", read(DOCUMENTS, name="a.csv")[1:], [["O", "B-X"]] * 3)
    start = "-DOCSTART- O O\n\n"
    assert path.read_text() == f"{start}She O O\nran O B-X\n\n{start}Bob B-PER O\nsat O B-X\n\nHe O O\nslept O B-X\n\n"
    assert sizes(read_corpus(path, Columns(tag=2))) == [1, 2]
