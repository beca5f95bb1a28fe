"""Scoring two files, and writing for other tools."""

import json

import pytest

from tests.corpus.test_other_tools import FILES, lines
from tests.tiny import ROOT

MODEL = ROOT / "tests/saved/window-low-rank"


@pytest.mark.parametrize(
    ("files", "f1"),
    [
        (["suffix_score.conll"], 0.5),
        (["score_gold.conll", "score_predicted.conll"], 2 / 3),
        (["label_studio.json", "label_studio_min.json"], 1),
    ],
)
def test_score(run, files, f1):
    assert json.loads(run("score", *(FILES / name for name in files), "--json"))["f1"] == pytest.approx(f1)


def test_two_files_of_spans_are_scored_by_offsets_and_must_line_up(run, tmp_path):
    gold, found = tmp_path / "gold.jsonl", tmp_path / "found.jsonl"
    gold.write_text(lines({"text": "l'Espagne, Rome", "label": [[2, 9, "LOC"], [0, 9, "X"], [11, 15, "LOC"]]}))
    found.write_text(lines({"text": "l'Espagne, Rome", "entities": [{"start": 2, "end": 9, "entity_group": "LOC"}]}))
    assert json.loads(run("score", gold, found, "--json"))["f1"] == 0.5
    assert "LOC" in run("score", gold, found)
    assert "part at text 1, character 1" in run("score", gold, FILES / "brat.ann", status=1)
    parted = run("score", FILES / "score_gold.conll", FILES / "suffix_tags.conll", status=1)
    assert "sentence 1, word 2: the gold one has ['left'], and the other ['Okafor'" in parted


def test_tagging_writes_tasks_for_label_studio_that_read_back(run, tmp_path):
    (tmp_path / "texts.txt").write_text("Ada left Paris\n\nBo came\n")
    (tmp_path / "tasks.json").write_text(run("tag", MODEL, tmp_path / "texts.txt", "--format", "label-studio"))
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    assert [task["data"]["text"] for task in tasks] == ["Ada left Paris", "Bo came"]
    (tmp_path / "texts.txt").write_text("Ada left Paris\nBo came\n")
    (tmp_path / "found.jsonl").write_text(run("tag", MODEL, tmp_path / "texts.txt"))
    assert json.loads(run("score", tmp_path / "found.jsonl", tmp_path / "tasks.json", "--json"))["f1"] == 1


def test_a_records_id_survives_converting_and_predicting(run, tmp_path):
    (tmp_path / "a.jsonl").write_text(lines({"id": "r7", "tokens": ["Ada"], "ner_tags": [1]}))
    names = ["--label-names", "O, B-PER"]
    run("convert", tmp_path / "a.jsonl", tmp_path / "b.json", "--to-format", "label-studio", *names)
    run("evaluate", MODEL, tmp_path / "a.jsonl", "--predictions", tmp_path / "c.jsonl", *names)
    run("evaluate", MODEL, tmp_path / "b.json", "--predictions", tmp_path / "d.jsonl")
    assert [json.loads((tmp_path / name).read_text())["id"] for name in ("c.jsonl", "d.jsonl")] == ["r7", "r7"]


@pytest.mark.parametrize(
    "record", [{"tokens": ["Ada", "left"], "tags": ["B-X", "O"]}, {"text": "Ada left", "label": [[0, 3, "X"]]}]
)
def test_a_file_of_predictions_is_scored_by_them_and_not_by_its_gold_labels(run, tmp_path, record):
    gold, found = tmp_path / "gold.jsonl", tmp_path / "found.jsonl"
    gold.write_text(lines(record))
    run("evaluate", MODEL, gold, "--predictions", found)
    assert json.loads(run("score", gold, found, "--json"))["f1"] == 0


def test_two_files_may_differ_in_scheme_but_not_in_having_spans(run, tmp_path):
    for name, tags in {"bioes": "B-X E-X", "iob2": "B-X I-X", "plain": "NN VB"}.items():
        (tmp_path / name).write_text("a {}\nb {}\n".format(*tags.split()))
    assert json.loads(run("score", tmp_path / "bioes", tmp_path / "iob2", "--strict", "--json"))["f1"] == 1
    assert "--predicted-column" in run("score", tmp_path / "iob2", tmp_path / "plain", status=1)


def test_label_names_are_not_a_json_list(run):
    assert "commas between" in run("stats", FILES / "integer_tags.jsonl", "--label-names", '["O", "B-X"]', status=1)
