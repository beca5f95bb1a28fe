"""Annotated documents, from training to predictions, on the command line."""

import json

import pytest

from hf_neurocrf.cli import main

TEXT = "Vive l'Espagne !\n\nIl vient d'Italie."
RECORD = {"id": "doc-7", "text": TEXT, "label": [[7, 14, "LOC"], [29, 35, "LOC"]]}


def write(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    data = write(folder / "train.jsonl", [RECORD] * 12)
    with pytest.raises(SystemExit, match="0"):
        main(f"train --train {data} --output {folder}/model --encoder features --epochs 20 --patience 20".split())
    return folder / "model"


def test_predictions_keep_the_text_its_id_and_the_offsets(run, model, tmp_path):
    test = write(tmp_path / "test.jsonl", [RECORD | {"label": [*RECORD["label"], [8, 12, "LOC"], [5, 14, "LOC"]]}])
    scores = json.loads(run("evaluate", model, test, "--json", "--predictions", tmp_path / "found.jsonl"))
    assert [scores[key] for key in ("precision", "recall", "unreachable", "overlapping")] == [1, 0.5, 1, 1]
    row = json.loads((tmp_path / "found.jsonl").read_text())
    assert (row["id"], row["text"], len(row["spans"])) == ("doc-7", TEXT, 4)
    assert [[e["start"], e["end"], e["entity_group"]] for e in row["entities"]] == RECORD["label"]


def test_score_reads_the_predictions_back(run, model, tmp_path):
    test = write(tmp_path / "test.jsonl", [RECORD | {"label": [[7, 14, "LOC"], [29, 33, "LOC"]]}])
    run("evaluate", model, test, "--predictions", tmp_path / "found.jsonl")
    assert json.loads(run("score", tmp_path / "found.jsonl", "--json"))["f1"] == 0.5


def test_the_user_overrules_the_splitting(run, model, tmp_path):
    test = write(tmp_path / "test.jsonl", [RECORD])
    assert json.loads(run("evaluate", model, test, "--json", "--text-unit", "words"))["unreachable"] == 2
    assert "--breaks takes any of" in run("evaluate", model, test, "--breaks", "pages", status=1)


def test_a_whole_file_is_one_document_with_its_own_offsets(run, model, tmp_path):
    text = TEXT.replace("\n", "\r\n")
    (tmp_path / "letter.txt").write_bytes(text.encode())
    found = json.loads(run("tag", model, tmp_path / "letter.txt", "--whole"))
    assert found["text"] == text
    assert [text[e["start"] : e["end"]] for e in found["entities"]] == ["Espagne", "Italie"]


def test_reports_call_a_document_a_text(run, model, tmp_path):
    test = write(tmp_path / "test.jsonl", [RECORD, RECORD | {"label": [[7, 14, "LOC"]]}])
    reports = [run("stats", test), run("evaluate", model, test), run("audit", test, "--model", model)]
    reports.append(run("convert", test, tmp_path / "test.conll"))
    for report, expected in zip(reports, ["longest text", "first in text", "text 2 (", "wrote 2 texts"], strict=True):
        assert expected in report
