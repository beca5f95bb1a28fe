"""The commands that score and describe data: evaluate, score, stats and convert."""

import json
import re
import resource
import signal

import pytest

from hf_neurocrf.cli import main
from tests.tiny import (
    SENTENCES,
    SHARED,
    needs_shared_data,
    write_conll,
)


def test_evaluate_prints_a_table_and_writes_what_score_reads(run, trained, data, tmp_path):
    table = run("evaluate", trained[0], data, "--predictions", tmp_path / "out.txt")
    assert re.search(r"^PER +100.00 +100.00 +100.00 +40 +40", table, re.MULTILINE)
    assert "IOB2 spans, conlleval mode" in table
    assert (tmp_path / "out.txt").read_text().startswith("Ada B-PER B-PER\nOkafor I-PER I-PER\n")
    assert run("score", tmp_path / "out.txt") == table
    assert "already exists" in run("evaluate", trained[0], data, "--predictions", tmp_path / "out.txt", status=1)


def test_evaluate_reads_the_training_columns_unless_told_otherwise(run, trained, tmp_path):
    no_pos = write_conll(tmp_path / "test.txt", SENTENCES)
    assert "cannot be both the tag and the pos" in run("evaluate", trained[0], no_pos, status=1)
    assert json.loads(run("evaluate", trained[0], no_pos, "--pos-column", 0, "--json"))["words"] == 24
    assert "not trained with a x column" in run("evaluate", trained[0], no_pos, "--extra-column", "x=2", status=1)


def test_a_bundle_scores_and_audits_as_its_model_does_and_reads_the_same_columns(run, trained, data, tmp_path):
    run("export", trained[0], "--bundle", "--output", bundle := tmp_path / "bundle")
    options = [data, "--calibration", "--label-bias", "O=12"]
    assert run("evaluate", bundle, *options) == run("evaluate", trained[0], *options)
    (wrong := tmp_path / "wrong.txt").write_text(data.read_text().replace("PER", "LOC"))
    audited = run("audit", wrong, "--model", bundle)
    assert "suggested: [Ada" in audited
    assert audited == run("audit", wrong, "--model", trained[0])
    no_pos = write_conll(tmp_path / "test.txt", SENTENCES)
    assert "cannot be both the tag and the pos" in run("evaluate", bundle, no_pos, status=1)


def test_scores_come_with_their_variants_and_the_commonest_errors(run, tmp_path):
    (tmp_path / "tags.txt").write_text("a B-X I-X\nb I-X I-X\n\nc B-X O\nd I-X B-X\ne B-Y B-X\n")
    scores = json.loads(run("score", tmp_path / "tags.txt", "--json"))
    assert [scores[key]["f1"] for key in ("macro", "strict", "partial")] == pytest.approx([0.2, 0, 2 / 3])
    table = run("score", tmp_path / "tags.txt")
    assert "errors: 1 type, 1 boundary" in table
    assert re.search(r"^boundary: starts late +X +X +1 +2 +1", table, re.MULTILINE)


def test_partial_credit_pairs_spans_that_overlap(run, tmp_path):
    for name, spans in [("gold", [[0, 11, "X"], [3, 5, "X"]]), ("predicted", [[3, 5, "X"], [9, 11, "X"]])]:
        (tmp_path / name).write_text(json.dumps({"text": "aa bb cc dd", "label": spans}))
    assert json.loads(run("score", tmp_path / "gold", tmp_path / "predicted", "--json"))["partial"]["f1"] == 0.75


def test_overlapping_spans_count_alike_by_words_and_by_characters(run, trained, tmp_path):
    words, text = SENTENCES[0].words, " ".join(SENTENCES[0].words)
    records = {
        "characters": {"text": text, "label": [[0, 10, "PER"], [0, 3, "X"]]},
        "words": {"tokenized_text": words, "ner": [[0, 1, "PER"], [0, 0, "X"]]},
        "flat": {"tokenized_text": words, "ner": [[0, 1, "PER"]]},
    }
    for name, record in records.items():
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(record))
    for path in (tmp_path / "characters.jsonl", tmp_path / "words.jsonl"):
        assert json.loads(run("evaluate", trained[0], path, "--json"))["recall"] == 0.5
        assert json.loads(run("score", path, tmp_path / "flat.jsonl", "--json"))["recall"] == 0.5


def test_convert_keeps_a_text_unless_a_scheme_asks_for_tags(run, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"content": "Ada!", "label": [[0, 3, "PER"]]}))
    run("convert", tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    run("convert", tmp_path / "a.jsonl", tmp_path / "c.jsonl", "--to-scheme", "BIOES")
    text, tags = (json.loads((tmp_path / name).read_text()) for name in ("b.jsonl", "c.jsonl"))
    assert text == {"text": "Ada!", "spans": [{"start": 0, "end": 3, "label": "PER"}]}
    assert tags == {"tokens": ["Ada", "!"], "tags": ["S-PER", "O"]}


@pytest.mark.parametrize("field", ["content", "data"])
def test_train_and_tag_find_a_text_in_the_same_field(run, tmp_path, field):
    (path := tmp_path / "a.jsonl").write_text(f"{json.dumps({field: 'Ada left', 'label': [[0, 3, 'PER']]})}\n" * 20)
    run("train", "--train", path, "--output", tmp_path / "model", "--encoder", "features")
    tagged = json.loads(run("tag", tmp_path / "model", path).splitlines()[0])
    assert [entity["word"] for entity in tagged["entities"]] == ["Ada"]


def test_label_names_stay_text_in_the_table(run, tmp_path):
    (tmp_path / "tags.txt").write_text("B-[bold]:smile: O\nB-\x1b[2J O\n")
    table = run("score", tmp_path / "tags.txt", "--strict")
    assert "[bold]:smile:" in table
    assert "\\x1b[2J" in table
    assert "strict mode" in table


@needs_shared_data
@pytest.mark.parametrize("name", ["conll2000_sample.txt", "wnut17_arcada.txt.gz", "wnut17_uh_ritual.txt.gz"])
def test_score_gives_conllevals_figures(run, name):
    scores = json.loads(run("score", SHARED / "scorer" / name, "--json"))
    types = scores["types"].values()
    gold, predicted = (sum(row[key] for row in types) for key in ("gold", "predicted"))
    found = [scores["words"], gold, predicted, round(scores["recall"] * gold)]
    found += [round(100 * scores[key], 2) for key in ("accuracy", "precision", "recall", "f1")]
    for row in types:
        found += [*(round(100 * row[key], 2) for key in ("precision", "recall", "f1")), row["predicted"]]
    expected = (SHARED / "scorer" / f"{name.split('.')[0]}.expected").read_text()
    assert found == list(map(float, re.findall(r"(?<= )[\d.]*\d", expected)))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.json", "a.parquet"])
def test_every_command_takes_every_format(run, trained, data, tmp_path, name):
    path, predictions = tmp_path / name, tmp_path / f"out-{name}"
    run("convert", data, path, "--pos-column", 2)
    assert run("stats", path) == run("stats", data)
    scores = run("evaluate", trained[0], path, "--pos-column", "pos", "--predictions", predictions)
    assert scores == run("evaluate", trained[0], data) == run("score", predictions)
    run("convert", path, tmp_path / "back.txt")
    assert (tmp_path / "back.txt").read_text() == data.read_text()


def test_train_and_stats_say_what_was_read(run, data, tmp_path, caplog):
    (tmp_path / "v.txt").write_text("ada 1 2\nthe 0 1\nada 3 4\n")
    (tmp_path / "test.csv").write_text("word;tag\nAcme;b-Per\n")
    run("convert", data, tmp_path / "a.jsonl", "--to-format", "spans")
    options = ["--test", tmp_path / "test.csv", "--vectors", tmp_path / "v.txt"]
    found = json.loads(run("stats", tmp_path / "a.jsonl", *options, "--json"))
    assert [found[key] for key in ("sentences", "words", "segments", "scheme")] == [50, 240, 80, "IOB2"]
    assert (found["test"]["labels"], list(found["vector_coverage"].values())) == ({"B-Per": 1}, [3 / 24])
    assert re.search(r"^mutual information +\d\.\d{3} +0\.000$", run("stats", data, *options), re.MULTILINE)
    caplog.clear()
    run("train", "--train", tmp_path / "a.jsonl", *options, "--output", tmp_path / "model", "--epochs", 1)
    assert len(found["warnings"]) == 2
    said = ["50 texts, 240 words, 80 spans; 5 labels in IOB2", "has vectors for", "1 rows repeat a word"]
    assert all(line in caplog.text for line in [*said, *found["warnings"]])


def test_convert_rewrites_the_scheme_and_overwrites_nothing(run, data, tmp_path):
    run("convert", data, tmp_path / "a.txt", "--to-scheme", "bilou")
    assert (tmp_path / "a.txt").read_text().startswith("Ada N B-PER\nOkafor N L-PER\n")
    assert "already exists" in run("convert", data, tmp_path / "a.txt", status=1)
    assert "cannot be written in plain" in run("convert", data, tmp_path / "b.txt", "--to-scheme", "plain", status=1)


def test_predictions_that_cannot_be_written_leave_the_scores_and_no_half_file(trained, data, tmp_path, capsys):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    main_args = ["evaluate", str(trained[0]), str(data), "--json", "--predictions", str(tmp_path / "found.conll")]
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(SystemExit, match="1"):
            main(main_args)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    out, err = capsys.readouterr()
    assert json.loads(out)["f1"] > 0
    assert "could not write" in err
    assert not list(tmp_path.iterdir())
