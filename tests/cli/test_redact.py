"""Rules and redaction, through the commands."""

import gzip
import json
import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.invented import export, nested_texts, texts
from tests.tiny import ROOT

MODEL, BUNDLE = ROOT / "tests/saved/format-3/window-nested", ROOT / "tests/saved/bundles-2/window-nested"
TEXT, MASKED = "Bo Lund flew to Port Arden on day 7", "[PER] flew to [LOC] on day 7"
REDACTED = [{"start": 0, "end": 7, "entity_group": "PER"}, {"start": 16, "end": 26, "entity_group": "LOC"}]
REDACT = ["redact", BUNDLE, "--threshold", 0.5]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "in.txt").write_text(f"{TEXT}\n")
    (tmp_path / "in.jsonl").write_text(f'{{"id": 1.50, "text": "{TEXT}", "a": {{"text": "x"}}, "text" : "{TEXT}"}}\n')
    (tmp_path / "in.csv").write_text(f"id,text\n1,{TEXT}\n")
    pq.write_table(
        pa.table({"id": [1, 2], "text": pa.array([TEXT, None]).dictionary_encode()}), tmp_path / "in.parquet"
    )
    return tmp_path


@pytest.mark.parametrize("source", ["txt", "jsonl", "csv", "parquet"])
def test_no_output_has_the_masked_words(run, files, source):
    outputs = [[name] for name in ("o.jsonl", "o.json", "o.csv", "o.tsv", "o.conll", "o.html", "o.txt", "o.jsonl.gz")]
    for name, *options in [*outputs, ["o.parquet"], ["tasks.json", "--format", "label-studio"]]:
        run(*REDACT, files / f"in.{source}", "--output", files / name, *options)
        data = (files / name).read_bytes()
        written = (
            str(pq.read_table(files / name))
            if "parquet" in name
            else (gzip.decompress(data) if "gz" in name else data).decode()
        )
        assert not re.search("Lund|Arden", written)
        assert all(word in written for word in ("flew", "PER", "LOC"))
    assert json.loads((files / "o.json").read_text())[0].items() >= {"text": MASKED, "redacted": REDACTED}.items()
    assert pq.read_table(files / "o.parquet")["redacted"][0].as_py() == REDACTED
    assert not list(files.glob(".*"))


def test_a_record_stays_as_it_was_written_and_its_other_fields_are_named(run, files, caplog):
    line = run(*REDACT, files / "in.jsonl")
    assert line.startswith(f'{{"id": 1.50, "text": "{MASKED}", "a": {{"text": "x"}}, "text" : "{MASKED}", "redacted": ')
    assert "fields that pass through unmasked: a, id" in caplog.text
    run(*REDACT, files / "in.parquet", "--output", files / "out.parquet")
    assert pq.read_table(files / "out.parquet")["text"].to_pylist() == [MASKED, None]
    assert run(*REDACT, files / "in.txt", "--whole", "--format", "text") == f"{MASKED}\n"


BAD_FILES = {
    "a.jsonl": f'{{"text": "fine"}}\n"{TEXT}"\n{{"text": ["{TEXT}"]}}\n{{"text": "{TEXT}"\n{{"text": "b"}}\n',
    "b.csv": f"1,{TEXT}\n2,{TEXT}\n",
    "c.csv": "id,text\n1,5551234\n",
    "d.csv": f"{TEXT},{TEXT}\n",
}


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_no_message_quotes_the_input(run, tmp_path, caplog, workers):
    for name, contents in BAD_FILES.items():
        (tmp_path / name).write_text(contents)
        assert not re.search("Lund|555", run(*REDACT, tmp_path / name, "--workers", workers, status=1))
    run(*REDACT, tmp_path / "a.jsonl", "--on-error", "skip", "--workers", workers)
    assert "bad rows passed over: 3" in caplog.text
    assert "Lund" not in caplog.text
    assert "add a header row" in run(*REDACT, tmp_path / "b.csv", "--text-column", 2, status=1)
    (tmp_path / "short.tsv").write_text("Lund\nRuiz\n")
    assert "add a header row" in run(*REDACT, tmp_path / "short.tsv", "--text-column", 1, status=1)
    assert "Lund" in run(*REDACT, tmp_path / "short.tsv", "--text-column", "Lund")


def test_the_rules_files_have_an_encoding_of_their_own(run, tmp_path):
    (terms := tmp_path / "terms.txt").write_text("zörk\n", "utf-8")
    (source := tmp_path / "in.txt").write_text("on zörk day\n", "latin-1")
    command = [*REDACT, source, "--encoding", "latin-1", "--terms", f"A={terms}", "--format", "text"]
    assert "[A]" in run(*command)
    terms.write_text("zörk\n", "latin-1")
    assert "--rules-encoding" in run(*command, status=1)
    assert "[A]" in run(*command, "--rules-encoding", "latin-1")


def test_a_miss_rate_prints_a_threshold_that_gives_the_same_again(run, files, capsys, caplog):
    from hf_neurocrf.cli import main

    validation = export(files / "dev.jsonl", nested_texts(30))
    with validation.open("a") as file:
        print(json.dumps({"text": "Bo Lundy", "label": [[0, 7, "PER"], [2, 3, "PER"]]}), file=file)
    with pytest.raises(SystemExit):
        main(list(map(str, ["redact", MODEL, files / "in.txt", "--miss-rate", 0.1, "--validation", validation])))
    out, err = capsys.readouterr()
    assert re.search(r"in 31 validation documents, .* other words\n  LOC: \d+ of \d+ missed", err)
    assert run("redact", MODEL, files / "in.txt", *re.search(r"--threshold \S+", err)[0].split()) == out
    assert "Lund" not in err + caplog.text
    assert "gave a warning" in caplog.text
    assert "at least 99" in run(
        "redact", BUNDLE, files / "in.txt", "--miss-rate", 0.01, "--validation", validation, status=1
    )


def test_a_threshold_is_checked_on_other_documents(run, files, capsys, caplog):
    from hf_neurocrf.cli import main

    spans = [[0, 7, "PER"], [16, 26, "LOC"], [30, 35, "DAY"]]  # the model knows no days
    (labelled := files / "other.jsonl").write_text(json.dumps({"text": TEXT, "label": spans}))
    with pytest.raises(SystemExit):
        main(list(map(str, [*REDACT, files / "in.txt", "--validation", labelled, "--format", "text"])))
    out, err = capsys.readouterr()
    assert out == f"{MASKED}\n"
    assert "misses 33.33% of a document's spans, and masks 0.00% of the other words\n  DAY: 1 of 1 missed" in err
    assert "neither the model nor a rule marks DAY" in caplog.text
    labelled.write_text(json.dumps({"text": TEXT, "label": []}))
    run(*REDACT, files / "in.txt", "--validation", labelled, status=1)


def test_no_file_that_a_model_learnt_from_can_choose_its_threshold(run, files):
    """That holds in another format and order, after further training, and for a bundle."""
    first, dev, more, test = (export(files / f"{seed}.jsonl", texts(20, seed)) for seed in range(4))
    run("train", "--train", first, "--validation", dev, "--test", test, "--output", files / "old", "--epochs", 1)
    run("train", "--encoder", files / "old", "--train", more, "--output", files / "new", "--epochs", 1)
    run("export", files / "new", "--bundle", "--output", files / "bundle")
    run("convert", export(files / "reversed.jsonl", texts(20)[::-1]), copy := files / "copy.conll")
    for model in (files / "new", files / "bundle"):
        command = ["redact", model, files / "in.txt", "--miss-rate", 0.5, "--validation", test]
        run(*command)
        for seen in (copy, dev, more):
            assert f"trained or validated on {seen}" in run(*command, "--validation", seen, status=1)


def test_a_bad_validation_file_is_not_quoted_and_the_advice_shows_why(run, files):
    (bad := files / "dev.jsonl").write_text(
        json.dumps({"text": TEXT, "label": [{"start": 0, "end": 2, "label": "PER", "text": "Lund"}]})
    )
    error = run("redact", BUNDLE, files / "in.txt", "--miss-rate", 0.5, "--validation", bad, status=1)
    assert "Lund" not in error
    assert "'Lund' has the offsets of" in run(*shlex.split(re.search("`neurocrf (.*)`", error)[1]), status=1)


@pytest.mark.parametrize("options", [[], ["--miss-rate", 0.1], ["--threshold", 0.1, "--miss-rate", 0.1]])
def test_a_threshold_comes_from_one_of_two_ways(run, files, options):
    assert "or else --threshold" in run("redact", BUNDLE, files / "in.txt", *options, status=1)


def test_rules_reach_tag_evaluate_redact_and_a_bundle(run, files):
    (files / "verbs.txt").write_text("FLEW\nflew\n")
    (files / "never.txt").write_text("Port Arden\n")
    rules = ["--terms", f"VERB={files}/verbs.txt", "--pattern", "DAY=[0-9]+", "--never", files / "never.txt"]
    rules += ["--once", "PER,LOC"]
    run("export", MODEL, "--bundle", "--output", files / "bundle", *rules)
    assert "give --bundle too" in run("export", MODEL, "--output", files / "model.onnx", *rules, status=1)
    gold = files / "gold.jsonl"
    gold.write_text(json.dumps({"text": TEXT, "label": [[0, 7, "PER"], [16, 26, "LOC"], [34, 35, "DAY"]]}))
    for number, (model, *own) in enumerate([[MODEL, *rules], [files / "bundle"]]):
        run("tag", model, files / "in.txt", "--output", files / f"{number}.parquet", *own)
        (entities,) = pq.read_table(files / f"{number}.parquet")["entities"].to_pylist()
        assert [(each["word"], each["rule"]) for each in entities] == [("Bo Lund", False), ("flew", True), ("7", True)]
        masked = run("redact", model, files / "in.txt", "--threshold", 0.5, "--format", "text", *own)
        assert masked == "[PER] [VERB] to Port Arden on day [DAY]\n"
        changes = json.loads(run("evaluate", model, gold, "--json", *own))["rules"]
        assert changes.pop("without")["f1"] == pytest.approx(0.8)
        assert changes == {"added": 2, "added_right": 1, "removed": 1, "removed_wrong": 0}
        assert "the rules add 2 spans, of which 1 are right" in run("evaluate", model, gold, *own)
