"""What `neurocrf tag` writes, in each format."""

import json
import sys
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_neurocrf.bulk.readers import read_chunks
from tests.cli.records.samples import FILES, RECORDS, TEXTS, jsonl, parquet, parsed, read_back, with_entities


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
@pytest.mark.parametrize("output", ["b.jsonl.gz", "b.json", "b.parquet", "b.csv", "b.tsv.gz"])
def test_the_outputs_name_gives_its_format(tag, tmp_path, name, output):
    assert tag(name, FILES[name], f"--output {output}") == ""
    assert read_back(tmp_path / output) == with_entities(RECORDS)
    assert {path.name for path in tmp_path.iterdir()} == {name, output}


@pytest.mark.parametrize("output", ["b.jsonl", "b.json", "b.parquet", "b.csv"])
def test_no_records_give_no_records(tag, tmp_path, output):
    empty = parquet(pa.Table.from_pylist(RECORDS)[:0])
    for name, content in {"a.txt": "", "a.jsonl": "\n", "a.csv": "", "a.tsv": "id\ttext\n", "a.pq": empty}.items():
        tag(name, content, f"--output {output}")
        assert read_back(tmp_path / output) == []
        (tmp_path / output).unlink()


def test_json_keeps_its_digits_and_a_terminal_gets_no_control_characters(tag, monkeypatch):
    line = '{"n": 0.10000000000000000001, "big": 1e999, "note": "\x9b2J", "text": "to"'
    assert tag("a.jsonl", line + "}", "--threshold 1") == line + ', "entities": []}\n'
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert tag("a.jsonl", line + "}", "--threshold 1") == line.replace("\x9b", "\\u009b") + ', "entities": []}\n'


def test_parquet_keeps_its_types_and_json_loses_no_value(tag, tmp_path):
    columns = {
        "text": pa.array(["Ada"]).dictionary_encode(),
        "small": pa.array([1], pa.int8()),
        "day": [date(2020, 1, 2)],
        "times": pa.array([[{"at": 1}]], pa.list_(pa.struct({"at": pa.timestamp("ns")}))),
        "map": pa.array([[("a", date(2020, 1, 2))]], pa.map_(pa.string(), pa.date32())),
        "raw": [b"\xff\0"],
        "price": [Decimal("0.10")],
        "floats": [[float("inf"), 0.5]],
    }
    content = parquet(pa.table(columns, metadata={"owner": "Ada"}))
    tag("a.parquet", content, "--output b.parquet")
    before, after = (pq.read_table(tmp_path / name) for name in ("a.parquet", "b.parquet"))
    assert after.drop_columns("entities").equals(before)
    assert after.schema.metadata[b"owner"] == b"Ada"
    (record,) = parsed(tag("a.parquet", content))
    times, pairs = [{"at": "1970-01-01 00:00:00.000000001"}], [["a", "2020-01-02"]]
    assert list(record.values())[:-1] == ["Ada", 1, "2020-01-02", times, pairs, "/wA=", "0.10", ["Infinity", 0.5]]
    assert parsed(tag("a.parquet", parquet([{"text": "to", "x": float("nan")}])))[0]["x"] == "NaN"


def test_a_field_that_comes_late_or_widens_is_kept(tag, tmp_path):
    early, late = {"text": "a", "n": 1, "o": {"a": 1}, "l": []}, {"new": True, "o": {"b": "x"}, "n": 0.5, "l": ["y"]}
    content = jsonl([early, early, late | {"text": "b"}])
    tag("a.jsonl", content, "--output b.parquet")
    first, _, last = (list(row.values())[:-1] for row in read_back(tmp_path / "b.parquet"))
    assert (first, last) == (["a", 1, {"a": 1, "b": None}, [], None], ["b", 0.5, {"a": None, "b": "x"}, ["y"], True])
    tag("a.jsonl", content, "--output b.csv")
    first, _, last = (list(row.values())[:-1] for row in read_back(tmp_path / "b.csv"))
    assert (first, last) == (["a", "1", '{"a": 1}', "[]", ""], ["b", "0.5", '{"b": "x"}', '["y"]', "true"])


def test_text_stays_text_in_a_spreadsheet(tag, tmp_path, caplog):
    tag("a.jsonl", jsonl([{"text": "=1+1", "@n": -1.5, "sum": "-1+2"}]), "--output b.csv")
    (row,) = read_back(tmp_path / "b.csv")
    assert list(row.items())[:-1] == [("text", "'=1+1"), ("'@n", "-1.5"), ("sum", "'-1+2")]
    assert "does not run them: 2" in caplog.text


def test_records_can_become_conll_or_tasks(tag, tmp_path):
    tag("a.csv", FILES["a.csv"], "--output b.conll")
    assert (tmp_path / "b.conll").read_text("utf-8").startswith(tag("a.txt", TEXTS[0], "--format conll"))
    tasks = json.loads(tag("a.parquet", FILES["a.parquet"], "--format label-studio"))
    assert [task["data"] for task in tasks] == [record for record in RECORDS if record["text"]]


def test_the_deepest_fields_that_are_written_can_be_read(tag, tmp_path):
    def nested(depth):
        return f'{{"text": "to", "n": {"[" * depth}1{"]" * depth}}}\n'

    for output, depth in {"b.jsonl": 99, "b.parquet": 49}.items():
        assert "nested more than" in tag("a.jsonl", nested(depth + 1), f"--output {output}", status=1)
        tag("a.jsonl", nested(depth), f"--output {output} --threshold 1")
        assert read_back(tmp_path / output) == [json.loads(nested(depth)) | {"entities": []}]


def test_a_file_that_appears_at_the_output_is_kept_and_so_are_the_results(tag, tmp_path, monkeypatch):
    def interrupted(source):
        (tmp_path / "b.jsonl").write_text("another's")
        return read_chunks(source)

    monkeypatch.setattr("hf_neurocrf.bulk.tagging.read_chunks", interrupted)
    message = tag("a.jsonl", jsonl(RECORDS), "--output b.jsonl", status=1)
    assert (tmp_path / "b.jsonl").read_text() == "another's"
    assert read_back(tmp_path / message.split()[-1]) == with_entities(RECORDS)


@pytest.mark.parametrize("wrap", [lambda value: [value], lambda value: {"a": [None, {"b": value}]}])
def test_a_nested_boolean_never_becomes_a_number(tag, wrap):
    records = [{"text": "a", "m": wrap(value)} for value in (1.5, True)]
    assert "both numbers and booleans" in tag("a.jsonl", jsonl(records), "--output b.parquet", status=1)
