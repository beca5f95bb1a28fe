"""Labelling in rounds: several exports as one corpus, and the ways back to the annotation tool."""

import json
import re

import pytest

from hf_neurocrf import read_corpus
from hf_neurocrf.cli import main

TEXT = "\U0001f600 Vive\r\nl'Espagne !"


def export(path, texts, label="LOC"):
    """Write a round in which each text's last word but one is a span."""
    with path.open("w") as file:
        for number, text in enumerate(texts, 500):
            start = text.rindex("'") + 1
            spans = [{"start": start, "end": len(text) - 2, "label": label}]
            print(json.dumps({"id": number, "text": text, "spans": spans}), file=file)
    return path


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounds")
    return export(folder / "1.jsonl", [TEXT] * 8), export(folder / "2.jsonl", ["Merci d'Agathe !"] * 5, "PER")


@pytest.fixture(scope="module")
def model(rounds):
    first, second = rounds
    options = "--encoder features --epochs 20 --validation-size 0 --save-strategy no"
    with pytest.raises(SystemExit, match="0"):
        main(f"train --train {first} --train {second} --output {first.parent}/model {options}".split())
    return first.parent / "model"


def test_every_file_is_trained_on_described_and_scored(run, rounds, model):
    assert "13 texts" in (model / "README.md").read_text()
    assert json.loads(run("stats", *rounds, "", "--test", "", "--json"))["types"] == {"LOC": 8, "PER": 5}
    types = json.loads(run("evaluate", model, *rounds, "--json"))["types"]
    assert {name: (row["gold"], row["f1"]) for name, row in types.items()} == {"LOC": (8, 1), "PER": (5, 1)}


@pytest.mark.parametrize("command", ["stats", "audit", "evaluate"])
def test_an_empty_name_is_no_file(run, model, command):
    before = [model] if command == "evaluate" else []
    assert "give a file" in run(command, *before, "", status=1)


def test_a_configurations_data_replaces_the_shared_data(run, rounds, tmp_path):
    shared = ["--train", rounds[0], "--epochs", 1, "--validation-size", 0, "--seeds", 1, "--jobs", 1]
    run("compare", *shared, "--config", f"other=--train {rounds[1]}", "--output", tmp_path)
    card = json.loads((tmp_path / "configurations.jsonl").read_text().splitlines()[-1])["card"]
    assert card["data"]["training"].startswith("5 texts")


def test_held_out_texts_that_were_trained_on_are_counted(run, rounds, tmp_path, caplog):
    first, second = rounds
    assert "training data too" not in run("stats", first, "--test", second, "--json")
    assert "8 of the 13 test texts are in the training data too" in run(
        "stats", first, "--test", first, "--test", second, "--json"
    )
    run("train", "--train", first, "--train", second, "--test", first, "--epochs", 1, "--output", tmp_path)
    assert "training texts left out for being in the test data too: 8" in caplog.text
    assert "| training | 5 texts" in (tmp_path / "README.md").read_text()


def test_a_later_export_of_the_same_texts_replaces_the_earlier_one(run, rounds, tmp_path, caplog):
    again = export(tmp_path / "3.jsonl", [TEXT, "Vive l'Italie !"])
    run("train", *(f"--train={file}" for file in (*rounds, again)), "--epochs", 1, "--output", tmp_path / "model")
    assert "texts replaced by their copies in a later file: 8" in caplog.text
    assert json.loads(run("stats", *rounds, again, "--json"))["types"] == {"LOC": 2, "PER": 5}


def test_held_out_texts_leave_a_teacher_nothing_to_tag(run, rounds, model, tmp_path):
    first, second = rounds
    teaching = ["--teacher", model, "--unlabelled", second, "--validation", first]
    error = run("train", "--train", first, "--test", second, *teaching, "--output", tmp_path, status=1)
    assert "every text of --unlabelled is a validation or test text" in error


@pytest.mark.parametrize(
    ("name", "shown"), [("a" * 100, "a" * 100), ("a" * 300, "a" * 197 + "...")], ids=["whole", "cut"]
)
def test_an_id_that_is_cut_says_so(run, model, tmp_path, name, shown):
    (wrong := tmp_path / "a.jsonl").write_text(json.dumps({"id": name, "text": "Agathe", "label": [[0, 6, "X"]]}))
    assert f"id {shown})" in run("audit", wrong, "--model", model)


def test_a_wrong_label_is_shown_as_written_with_its_id(run, rounds, model, tmp_path):
    wrong = export(tmp_path / "3.jsonl", ["Merci d'Agathe !"], "LOC")
    heading, text, *_ = run("audit", *rounds, wrong, "--model", model).splitlines()
    assert heading.startswith(f"text 9 ({wrong}: record 1, id 500)")
    assert text == "  Merci d'Agathe !"
    assert re.search(r"^type +LOC +PER +Agathe ! +1 ", run("evaluate", model, wrong), re.MULTILINE)


@pytest.mark.parametrize("shape", ["label-studio", "doccano"])
@pytest.mark.parametrize(("unit", "start"), [("code-points", 10), ("utf-16", 11), ("lf", 9), ("utf-16-lf", 10)])
def test_suggestions_count_offsets_as_the_tool_does(run, model, tmp_path, caplog, shape, unit, start):
    (pool := tmp_path / "pool.jsonl").write_text(json.dumps({"text": TEXT}))
    run("suggest", model, pool, "--to-format", shape, "--offsets", unit, "--output", output := tmp_path / "next.json")
    written = json.loads(output.read_text("utf-8"))
    task = written if shape == "doccano" else written[0]
    assert start == (
        task["label"][0][0] if shape == "doccano" else task["predictions"][0]["result"][0]["value"]["start"]
    )
    assert read_corpus(output, offsets=unit)[0].annotation.spans == [(10, 17, "LOC")]
    assert (f"read them with --offsets {unit}" in caplog.text) == (unit != "code-points")
    assert "--offsets takes" in run("suggest", model, pool, "--offsets", unit, status=1)


def test_tasks_for_label_studio_are_not_written_as_json_lines(run, rounds, model, tmp_path):
    options = ["--to-format", "label-studio", "--output", tmp_path / "next.jsonl"]
    assert "one list of tasks" in run("suggest", model, rounds[0], *options, status=1)


@pytest.mark.parametrize(("shape", "warns"), [("jsonl", False), ("conll", True), ("spans", False)])
def test_converting_says_when_it_loses_the_character_spans(run, rounds, tmp_path, caplog, shape, warns):
    run("convert", rounds[1], tmp_path / "out", "--to-format", shape)
    assert ("5 texts with character spans are written as lists" in caplog.text) == warns


def test_whoever_can_read_a_models_config_can_read_its_weights(model):
    assert len({path.stat().st_mode for path in model.iterdir()}) == 1
