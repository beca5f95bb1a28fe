"""What `suggest` takes for a pool, and what the annotation tools are given."""

import json

import pytest

from hf_neurocrf import read_corpus
from tests.cli.records.samples import GOOD, MODEL, jsonl, parsed

EMOJI = "\U0001f600 Ada left"


@pytest.fixture
def suggest(tag, run, tmp_path):
    def suggest(name, content, *options):
        (tmp_path / name).write_text(content)
        return run("suggest", MODEL, name, *options)

    return suggest


def test_labels_that_are_no_spans_leave_a_record_in_the_pool(suggest):
    records = [{"text": "Ada left", "labels": [{"name": "bug"}]}, {"text": "Bo came", "labels": [[0, 2, "PER"]]}]
    assert [each["text"] for each in parsed(suggest("a.jsonl", jsonl(records)))] == ["Ada left"]


def test_label_studios_tasks_are_a_pool_less_those_that_are_annotated(suggest):
    tasks = [{"id": 1, "data": {"note": "Ada left"}, "annotations": []}]
    tasks += [{"id": 2, "data": {"note": "Bo came"}, "annotations": [{"result": []}]}]
    (found,) = parsed(suggest("a.json", json.dumps(tasks), "--text-column", "note"))
    assert (found["id"], found["text"]) == (1, "Ada left")


def test_doccano_gets_json_lines_under_any_name(suggest, tmp_path):
    suggest("a.jsonl", GOOD + jsonl([{"text": "Bo came"}]), "--to-format", "doccano", "--output", "b.json")
    assert sorted(each["text"] for each in parsed((tmp_path / "b.json").read_text())) == ["Ada", "Bo came"]


def test_prodigys_tokens_say_where_the_spaces_are(suggest):
    (record,) = parsed(suggest("a.txt", "Ada left, then", "--to-format", "prodigy"))
    assert "".join(token["text"] + " " * token["ws"] for token in record["tokens"]) == record["text"]


def test_label_studios_controls_and_offsets_are_chosen(suggest, tag, run, tmp_path):
    (tmp_path / "gold.jsonl").write_text(jsonl([{"text": EMOJI, "spans": [[2, 5, "PER"]]}]))
    style = ["--control", "ner,body"]
    run("convert", "gold.jsonl", "a.json", "--to-format", "label-studio", *style, "--to-offsets", "utf-16")
    assert read_corpus("a.json")[0].annotation.spans == [(2, 5, "PER")]
    written = [
        (tmp_path / "a.json").read_text(),
        tag("a.txt", EMOJI, "--format label-studio --control ner,body --offsets utf-16"),
        suggest("a.txt", EMOJI, "--to-format", "label-studio", *style, "--offsets", "utf-16"),
    ]
    for tasks in written:
        results = json.loads(tasks)[0]["predictions"][0]["result"]
        assert {(each["from_name"], each["to_name"]) for each in results} == {("ner", "body")}
        for value in (each["value"] for each in results):
            assert EMOJI.encode("utf-16-le")[2 * value["start"] : 2 * value["end"]].decode("utf-16-le") == value["text"]
    assert "are for --format label-studio" in tag("a.txt", EMOJI, "--control ner", status=1)
    assert "only for label-studio" in run("convert", "gold.jsonl", "b.json", *style, status=1)
