"""The corpus readers and bulk tagging treat a file alike."""

import csv
import gzip
import json
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_neurocrf import NeuroCRFError, Sentence, read_corpus, write_corpus
from hf_neurocrf.bulk.chunks import TextFile
from hf_neurocrf.bulk.readers import read_texts
from hf_neurocrf.files.json_reading import is_json_document, peek_json
from hf_neurocrf.files.parquet_reading import parquet_batches
from hf_neurocrf.files.problems import Problems

RECORD = {"text": "Ada left", "spans": [{"start": 0, "end": 3, "label": "PER"}]}
LINE = json.dumps(RECORD) + "\n"


def corpus_texts(path, on_error="stop"):
    return [" ".join(sentence.words) for sentence in read_corpus(path, on_error=on_error)]


def bulk_texts(path, on_error="stop"):
    return [text for _, text, _ in read_texts(TextFile(path, path.name.split(".")[1]), Problems(on_error))]


both_readers = pytest.mark.parametrize("read", [corpus_texts, bulk_texts])


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([RECORD, [RECORD] * 2, {"data": [RECORD] * 2}, [["Ada", {"entities": []}]]]), st.data())
def test_a_document_is_known_wherever_its_lines_break(document, data):
    tokens = re.findall(r'"[^"]*"|\d+|\S', json.dumps(document))
    breaks = data.draw(st.sets(st.integers(1, len(tokens) - 1), min_size=1))
    text = "".join(f"\n{token}" if index in breaks else token for index, token in enumerate(tokens))
    head, _ = peek_json(enumerate(text.splitlines(), 1))
    assert is_json_document(head)


@both_readers
def test_a_first_record_that_is_cut_short_is_passed_over(read, tmp_path):
    path = tmp_path / "a.jsonl"
    for end in range(2, len(LINE) - 1):
        if not LINE[:end].endswith("["):  # that is how a document starts
            path.write_text(f"{LINE[:end]}\n{LINE * 2}")
            assert read(path, "skip") == ["Ada left"] * 2


@both_readers
def test_several_bad_first_lines_are_passed_over(read, tmp_path):
    (path := tmp_path / "a.jsonl").write_text("Exporting\nDone\n" + LINE)
    assert read(path, "skip") == ["Ada left"]


@both_readers
@pytest.mark.parametrize(
    ("content", "line"),
    [(LINE.encode() + b'{"text": "Zo\xeb"}', 2), (LINE.encode("utf-16-le"), 1)],
    ids=["latin", "16"],
)
def test_a_line_in_another_encoding_is_named(read, tmp_path, content, line):
    (path := tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(NeuroCRFError, match=f"a.jsonl:{line}: not utf-8 text; name its encoding"):
        read(path)


@both_readers
def test_parquet_may_be_gzipped_and_have_many_row_groups(read, tmp_path):
    records = [RECORD | {"text": f"Ada {number}"} for number in range(5)]
    pq.write_table(pa.Table.from_pylist(records), plain := tmp_path / "a.parquet", row_group_size=2)
    (path := tmp_path / "a.parquet.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert read(path) == [record["text"] for record in records]


def test_long_rows_of_parquet_come_a_few_at_a_time(tmp_path):
    texts = [f"{number:>100000}" for number in range(50)]
    pq.write_table(pa.table({"text": texts}), path := tmp_path / "a.parquet")
    batches = list(parquet_batches(path))
    assert max(map(len, batches)) <= 5
    assert pa.Table.from_batches(batches)["text"].to_pylist() == texts


@both_readers
@pytest.mark.parametrize("name", ["content", "data"])
def test_a_lone_record_is_not_taken_for_a_wrapper_of_its_spans(read, tmp_path, name):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({name: RECORD["text"], "spans": RECORD["spans"]}))
    assert read(path) == ["Ada left"]


@both_readers
@pytest.mark.parametrize(
    ("name", "other"),
    [("text", "content"), ("content", "data"), ("body", "document"), ("data", "document"), ("data", "sentence")],
)
def test_of_two_usual_names_the_same_one_holds_the_text(read, tmp_path, name, other):
    record = {other: "May 2020", name: RECORD["text"], "spans": RECORD["spans"]}
    (path := tmp_path / "a.jsonl").write_text(json.dumps(record))
    assert read(path) == ["Ada left"]


def test_a_name_beside_a_list_of_records_is_not_their_text(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps({"document": "Minutes", "records": [RECORD] * 2}))
    assert corpus_texts(path) == ["Ada left"] * 2


def test_a_negative_number_in_a_corpus_is_no_formula(tmp_path):
    corpus = [Sentence(["-1.5", "-1+2", "'-1"], ["O"] * 3)]
    write_corpus(path := tmp_path / "a.csv", corpus)
    rows = csv.DictReader(path.read_text().splitlines())
    assert [row["word"] for row in rows] == ["-1.5", "'-1+2", "''-1"]
    assert read_corpus(path) == corpus


def test_a_file_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    path, synced = tmp_path / "a.conll", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_size, path.exists())))
    write_corpus(path, [Sentence(["Ada"], ["B-PER"])])
    assert synced == [(path.stat().st_size, False)]
