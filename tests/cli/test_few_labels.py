"""audit, suggest, calibration and teaching, from the command line."""

import gzip
import json

import pytest

from hf_neurocrf import Sentence, Tagger, read_corpus, train
from tests.tiny import SENTENCES, save_token_classifier, write_conll

TEXTS = [" ".join(sentence.words) for sentence in SENTENCES]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train(SENTENCES * 4, folder, num_train_epochs=15, learning_rate=0.02, adversarial=0, validation_size=0)
    return folder


def write(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def test_audit_gives_each_rows_line_and_keeps_text_from_driving_the_terminal(run, model, tmp_path):
    wrong = Sentence(["Ada", "left", "Paris", ",", "\x1b[2J"], ["B-PER", "O", "B-PER", "O", "O"])
    path = write_conll(tmp_path / "a.conll", [*SENTENCES[:2], wrong])
    (row,) = json.loads(run("audit", path, "--model", model, "--json"))
    assert (row["sentence"], row["place"], row["words"]) == (3, f"{path}:11", wrong.words)
    assert path.read_text().splitlines()[10] == "Ada B-PER"
    text = run("audit", path, "--model", model).splitlines()
    assert text[1:3] == [r"  Ada left Paris , \x1b[2J", "  given:     [Paris]PER"]
    assert text[3].startswith("  suggested: [Paris]LOC")
    assert run("audit", write_conll(tmp_path / "b.conll", SENTENCES), "--model", model, "--json") == "[]\n"
    assert "--folds is for cross-validation" in run("audit", path, "--model", model, "--folds", 2, status=1)
    assert "--device is for --model" in run("audit", path, "--device", "cpu", status=1)
    assert "--folds must be at least 2, and at most" in run("audit", path, "--folds", 4, status=1)


def test_audit_cross_validates_without_a_model(run, tmp_path):
    path = write_conll(tmp_path / "a.conll", [*SENTENCES * 8, Sentence(["Paris"], ["B-PER"])])
    rows = json.loads(run("audit", path, "--encoder", "window", "--folds", 2, "--epochs", 15, "--count", 1, "--json"))
    assert [row["sentence"] for row in rows] == [41]


@pytest.mark.parametrize("shape", ["jsonl", "label-studio", "doccano", "prodigy"])
def test_suggestions_read_back_with_their_ids_and_are_not_suggested_again(run, model, tmp_path, shape):
    records = [{"id": f"doc-{n}", "body": f"\U0001f600 {text}", "label": "news"} for n, text in enumerate(TEXTS)]
    pool = write(tmp_path / "pool.jsonl", records)
    output = tmp_path / ("chosen.json" if shape == "label-studio" else "chosen.jsonl")
    run("suggest", model, pool, "--count", 4, "--to-format", shape, "--output", output)
    tagger, chosen = Tagger.from_pretrained(model), read_corpus(output, keep_all=True)
    assert len(chosen) == 4
    if shape == "doccano":  # which counts the emoji twice
        assert [each.source for each in read_corpus(output, offsets="utf-16")] == [each.source for each in chosen]
    for sentence in chosen:
        text = next(record["body"] for record in records if record["id"] == sentence.notes["id"])
        assert (sentence.source.text, sentence.notes["data_label"]) == (text, "news")
        assert sentence.source.spans == [(e["start"], e["end"], e["entity_group"]) for e in tagger(text)]
    (last,) = run("suggest", model, pool, "--labelled", output).splitlines()
    assert json.loads(last)["id"] not in {sentence.notes["id"] for sentence in chosen}


def test_suggest_numbers_bare_lines_and_leaves_out_records_with_labels(run, model, tmp_path, caplog):
    (lines := tmp_path / "pool.txt").write_text("Paris\n\nparis\nAda left\n")
    run("suggest", model, lines, "--output", tmp_path / "a.json.gz")
    chosen = json.loads(gzip.decompress((tmp_path / "a.json.gz").read_bytes()))
    assert {record["id"]: record["text"] for record in chosen} == {1: "Paris", 4: "Ada left"}

    done = [{"text": "Paris", "label": [[0, 5, "LOC"]]}, {"text": "We met", "answer": "accept"}]
    tagged = {"text": "Ada", "label": [], "entities": [{"entity_group": "PER", "score": 0.5}]}
    pool = write(tmp_path / "pool.jsonl", [*done, tagged, {"text": 7}])
    assert "pool.jsonl:4: the text must be a string" in run("suggest", model, pool, status=1)
    assert json.loads(run("suggest", model, pool, "--on-error", "skip"))["text"] == "Ada"
    assert "records left out for holding labels: 2" in caplog.text
    assert "no text that is still" in run("suggest", model, write(tmp_path / "done.jsonl", done), status=1)
    assert "unknown --to-format" in run("suggest", model, lines, "--to-format", "brat", status=1)
    assert "every format is JSON" in run("suggest", model, lines, "--output", tmp_path / "a.csv", status=1)


def test_evaluate_reports_and_plots_calibration(run, model, tmp_path):
    path = write_conll(tmp_path / "a.conll", [*SENTENCES, Sentence(["Paris"], ["B-PER"])])
    scores = json.loads(run("evaluate", model, path, "--json", "--calibration", "--plot", tmp_path / "a.png"))
    calibration = scores.pop("calibration")
    assert scores == json.loads(run("evaluate", model, path, "--json"))
    assert (calibration["spans"], calibration["cutoffs"][0]["precision"]) == (9, scores["precision"])
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert f"calibration error {100 * calibration['error']:.2f} over 9" in run("evaluate", model, path, "--calibration")
    assert "already exists" in run("evaluate", model, path, "--plot", tmp_path / "a.png", status=1)
    assert "must end in one of" in run("evaluate", model, path, "--plot", tmp_path / "a.txt", status=1)


def test_upgrade_fits_a_temperature_when_it_is_given_data(run, backbone, tmp_path):
    stock, data = save_token_classifier(backbone(), tmp_path / "stock"), write_conll(tmp_path / "a.txt", SENTENCES * 20)
    run("upgrade", stock, "--output", tmp_path / "plain")
    run("upgrade", stock, "--output", tmp_path / "fitted", "--validation", data)
    plain, fitted = (Tagger.from_pretrained(tmp_path / name) for name in ("plain", "fitted"))
    assert plain.evaluate(SENTENCES) == fitted.evaluate(SENTENCES)
    assert fitted.calibration(SENTENCES).error < plain.calibration(SENTENCES).error
    assert "| temperature |" in (tmp_path / "fitted/README.md").read_text()
    assert "are for --validation" in run("upgrade", stock, "--output", tmp_path / "x", "--tag-column", 2, status=1)


def test_train_learns_from_a_teacher_alone(run, model, tmp_path):
    records = write(tmp_path / "a.jsonl", [{"story": text} for text in TEXTS[:2]])
    test, more = (
        write_conll(tmp_path / "test.txt", SENTENCES),
        write(tmp_path / "b.jsonl", [{"story": t} for t in TEXTS]),
    )
    teaching = ["--teacher", model, "--unlabelled", records, "--unlabelled", more, "--text-column", "story"]
    settings = ["--validation-size", 0, "--epochs", 20, "--learning-rate", 0.02, "--save-strategy", "no", "--json"]
    assert json.loads(run("train", *teaching, *settings, "--test", test, "--output", tmp_path / "m"))["f1"] == 1
    assert "both --teacher and --unlabelled" in run("train", *teaching[:2], "--output", tmp_path / "n", status=1)
