"""`ArrowTagger`, alone, under `datasets`, and on Spark."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest
from datasets import Dataset
from datasets.fingerprint import Hasher

from hf_neurocrf import ArrowTagger, NeuroCRFError
from hf_neurocrf.bulk.texts import tag_each
from hf_neurocrf.inference.taggers import open_tagger
from tests.tiny import ROOT

MODEL = ROOT / "tests/saved/window-low-rank"
TABLE = pa.table({"id": pa.array([1, 2, 3, 4], pa.int8()), "text": [None, "", "Ada Okafor left Paris.", "Bo came"]})


def spans(entities):
    return [[(entity["entity_group"], entity["start"], entity["end"]) for entity in each] for each in entities]


@pytest.fixture(scope="module")
def expected():
    return open_tagger(MODEL)([text or "" for text in TABLE["text"].to_pylist()])


def test_tables_batches_and_iterators_come_back_with_entities(expected):
    tagger = pickle.loads(pickle.dumps(ArrowTagger(MODEL)))
    tagged, (batch,) = tagger(TABLE), TABLE.to_batches()
    assert tagged["entities"].to_pylist() == expected
    assert tagged.drop_columns("entities") == TABLE
    assert pa.Table.from_batches(tagger(iter([batch[:0], batch])), tagger.schema(TABLE.schema)) == tagged


def test_options_are_those_of_the_pipeline(expected):
    tagger = ArrowTagger(MODEL, "note", entities_column="found", n_best=2)
    row = tagger(TABLE.rename_columns(["text", "note"])).to_pylist()[2]
    assert row["found"] == row["n_best"][0]["entities"]
    assert spans([row["found"]]) == spans(expected[2:3])
    assert not any(ArrowTagger(MODEL, label_bias={"O": 99})(TABLE)["entities"].to_pylist())


def test_a_model_is_loaded_once_and_again_when_it_changes(tmp_path, monkeypatch):
    loads, folder = [], shutil.copytree(MODEL, tmp_path / "model")
    monkeypatch.setattr(
        "hf_neurocrf.inference.taggers.open_tagger", lambda *args: loads.append(args) or open_tagger(*args)
    )
    tagger = ArrowTagger(folder)
    fingerprint = Hasher.hash(tagger)
    for copy in (tagger, pickle.loads(pickle.dumps(tagger)), ArrowTagger(folder)):
        copy(TABLE)
        assert (len(loads), Hasher.hash(copy)) == (1, fingerprint)
    os.utime(folder / "model.safetensors", (0, 0))
    ArrowTagger(folder)(TABLE)
    assert len(loads) == 2
    assert fingerprint not in (Hasher.hash(ArrowTagger(folder)), Hasher.hash(ArrowTagger(MODEL, threshold=0.5)))


def test_a_bad_text_is_named_or_gets_null_even_alone_in_its_batch(monkeypatch):
    monkeypatch.setattr("hf_neurocrf.text.units.MAX_WORDS", 2)
    table = pa.table({"text": [None, "one too many"]})
    with pytest.raises(NeuroCRFError, match=r"row 2 of the batch: a text has more than 2 words.*on_error='skip'"):
        ArrowTagger(MODEL)(table)
    skipping = ArrowTagger(MODEL, on_error="skip", n_best=2)
    assert skipping(table)["entities"].to_pylist() == [[], None]
    assert skipping(table[1:])["entities"].to_pylist() == [None]


def test_a_text_that_the_model_refuses_spoils_no_other(expected):
    first, bad, last = tag_each(open_tagger(MODEL), ["Ada Okafor left Paris.", "\ud83d", "Bo came"])
    assert spans([first, last]) == spans(expected[2:])
    assert "half a character" in str(bad)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"colour": 1}, TABLE, "no argument colour"),
        ({"decoder": "best", "on_error": "skip"}, TABLE, "unknown decoder"),
        ({"text_column": "note"}, TABLE, "no column 'note' among id, text"),
        ({"text_column": "id"}, TABLE, "must be a string.*name it with text_column=...$"),
        ({"text_column": "id", "on_error": "skip"}, TABLE, "must be a string.*name it with text_column=...$"),
        ({"entities_column": "id"}, TABLE, "a column 'id' already"),
        ({}, ["Ada"], "expected a pyarrow RecordBatch"),
        ({}, {"text": "Ada"}, "with_format"),
    ],
)
def test_mistakes_are_named(options, given, message):
    with pytest.raises(NeuroCRFError, match=message):
        list(ArrowTagger(MODEL, **options)(given))


@pytest.mark.parametrize("processes", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_datasets_map_takes_it(expected, processes):
    dataset = Dataset(TABLE).with_format("arrow")
    tagged = dataset.map(ArrowTagger(MODEL), batched=True, batch_size=2, num_proc=processes).with_format(None)
    assert tagged.column_names == ["id", "text", "entities"]
    assert spans(tagged["entities"]) == spans(expected)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_spark_gives_the_rows_of_one_process_though_an_executor_is_killed():
    command = [sys.executable, "-m", "benchmarks.spark", MODEL, "--words", "30000"]
    env = os.environ | {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}  # Java then starts sooner
    result = json.loads(subprocess.check_output(command, cwd=ROOT, env=env, timeout=600).splitlines()[-1])
    assert (result["rows_equal"], result["executors_lost"], result["loopback_only"]) == (True, 1, True)
