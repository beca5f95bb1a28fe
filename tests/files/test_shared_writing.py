"""A corpus's fields are written as bulk tagging writes a record's."""

import json
import math

import pyarrow.parquet as pq
import pytest

from hf_neurocrf import Sentence, read_corpus, write_corpus


def noted(*notes):
    return [Sentence(["Ada"], ["B-PER"], notes={"id": number, "note": note}) for number, note in enumerate(notes)]


@pytest.mark.parametrize("format", ["json", "jsonl", "spans", "label-studio"])
@pytest.mark.parametrize(("note", "written"), [([math.nan, -math.inf], ["NaN", "-Infinity"]), (b"\xff\0", "/wA=")])
def test_a_value_that_json_lacks_becomes_a_string(tmp_path, caplog, format, note, written):
    write_corpus(path := tmp_path / f"a.{format}", noted(note))
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert read_corpus(path, keep_all=True)[0].notes["note"] == written
    assert "the field note" in caplog.text


@pytest.mark.parametrize(
    "notes",
    [(1.5, True), ({"a": [1.5]}, {"a": [True]}), (1, "a"), (2**70,), ({},), (json.loads("[" * 50 + "1" + "]" * 50),)],
    ids=["boolean", "nested boolean", "string", "huge", "empty object", "deep"],
)
def test_a_field_that_parquet_cannot_hold_is_left_out_and_named(tmp_path, caplog, notes):
    write_corpus(path := tmp_path / "a.parquet", noted(*notes))
    assert pq.read_table(path).column_names == ["tokens", "tags", "id"]
    assert "parquet cannot hold the field note" in caplog.text
