"""What any command does with a mistake, an odd locale, or text that could drive a terminal."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from hf_neurocrf import __version__


def test_a_folder_without_its_tokenizer_is_refused(run, trained, tmp_path):
    shutil.copytree(trained[0], tmp_path / "m", ignore=shutil.ignore_patterns("tokenizer_config.json"))
    assert "no whole tokenizer" in run("tag", tmp_path / "m", status=1)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("train --train {tmp}/none.txt --output {tmp}/m", "none.txt: No such file"),
        ("train --train {bad} --output {tmp}/m", "bad.txt:2: expected 2 columns"),
        ("train --train {data} --test {bad} --output {tmp}/m", "bad.txt:2"),
        ("train --train {data} --output {model}", "already holds a model"),
        ("train --train {data} --output {bad}", "is a file"),
        (
            "train --train {data} --output {tmp}/m --encoder {tmp}/no/model",
            "features or another encoder: there is no such path",
        ),
        ("train --train {data} --output {tmp}/m --vectors {tmp}/no/v.txt", "as a vector file or a model"),
        ("train --train {data} --output {tmp}/m --encoder {model} --extra-column x=2", "takes no x column"),
        ("train --train {data} --output {tmp}/m --freeze-encoder", "cannot be frozen"),
        ("train --train {data} --output {tmp}/m --gazetteer {tmp}/none.txt", "none.txt: No such file"),
        ("train --train {data} --output {tmp}/m --gazetteer {data} --gazetteer {data}", "a name of its own"),
        ("train --train {data} --output {tmp}/m --set word_dim", "NAME=VALUE"),
        ("train --train {data} --output {tmp}/m --set word_dim=wide", "must be a whole number"),
        ("train --train {data} --output {tmp}/m --set vocab_size=9", "follows from the data"),
        ("train --train {data} --output {tmp}/m --set lowercase=no", "true or false"),
        ("train --train {data} --output {tmp}/m --set features=caps", "a list of strings"),
        ("train --train {data} --output {tmp}/m --set feature_scale=0,5", "a positive number"),
        ("train --train {data} --output {tmp}/m --set scheme=IOB2", "--model-scheme"),
        ("train --train {data} --output {tmp}/m --set window=3 --window 5", "an option of its own"),
        ("train --train {data} --output {tmp}/m --set word_dim=3 --vectors {bad}", "vectors decides word_dim"),
        ("train --train {data} --output {tmp}/m --encoder {model} --set encoder_window=x", "a whole number"),
        ("train --train {data} --output {tmp}/m --encoder {bert} --set colour=red", "colour"),
        ("train --train {data} --output {tmp}/m --num-train-epochs 0", "must be positive"),
        ("train --train {data} --output {tmp}/m --encoder {bert} --freeze-encoder --head-learning-rate 1", "alone"),
        ("train --train {data} --output {tmp}/m --hidden-size 100000", "from 1 to 8,192"),
        ("train --train {data} --output {tmp}/m --validation-size 50", "cannot hold 50 of 50"),
        ("compare --train {data} --output {tmp}/m --config a= --config a=", "a new name"),
        ("compare --train {data} --output {tmp}/m --config a='", "No closing quotation"),
        ("compare --train {data} --output {tmp}/m --config a= --seed 1", "seed is for a single run"),
        ("compare --train {data} --output {bad} --config a=", "is a file"),
        ("search --train {data} --output {tmp}/m --test {data}", "takes no test data"),
        ("train --train {data} --output {tmp}/m --encoder {bert} --window 3", "only for another encoder: window"),
        ("train --output {tmp}/m", "give the training data"),
        ("train --dataset {tmp}/no/data --output {tmp}/m", "as a dataset"),
        ("train --train {data} --output {tmp}/m --encoder {model} --head softmax", "cannot become"),
        ("upgrade {bert} --output {tmp}/m", "not a trained token classifier"),
        ("tag {model}/config.json", "is a file"),
        ("evaluate {model} --dataset {bad}", "is a file"),
        ("push {tmp} me/model", "holds no NeuroCRF model"),
        ("export {model} --output {bad}", "already exists"),
        ("train --train {data} --output {tmp}/m --head crf", "unknown head 'crf'"),
        ("train --train {data} --output {tmp}/m --lerning-rate 1", "unrecognized arguments: --lerning-rate"),
        ("train --train {data} --output {tmp}/m --max-steps few", "invalid int value"),
        ("train --train {data} --output {tmp}/m --extra-column 2", "NAME=COLUMN"),
        ("evaluate {tmp}/no/model {data}", "there is no such path"),
        ("evaluate {tmp} {data}", "cannot load"),
        ("evaluate {bert} {data}", "not a NeuroCRF model"),
        ("evaluate {model} {data} --device abacus", "abacus"),
        ("tag {model} {tmp}/none.txt", "none.txt: No such file"),
        ("score {bad}", "bad.txt:2"),
        ("score {data} --predicted-column 1 --tag-column 3", "train.txt:1: the tag 'Ada'"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(run, trained, data, backbone, tmp_path, args, message):
    (tmp_path / "bad.txt").write_text("a O\nb c O\n")
    places = {"tmp": tmp_path, "bad": tmp_path / "bad.txt", "data": data, "model": trained[0], "bert": backbone()}

    def snapshot():
        return {path: path.stat().st_mtime_ns for folder in (tmp_path, trained[0]) for path in folder.rglob("*")}

    before = snapshot()
    (line,) = run(*args.format(**places).split(), status=1).splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert snapshot() == before


def test_labels_cannot_drive_the_terminal(run, tmp_path, caplog):
    (tmp_path / "a.tsv").write_text("a\tB-\x1b[31m[bold]X\nb\tB-\x1b[31m[bold]x\n")
    shown = run("stats", tmp_path / "a.tsv") + "".join(caplog.messages)
    assert "\x1b" not in shown
    assert shown.count("\\x1b[31m[bold]X") == 3  # among the spans, among the labels, and in a warning


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("--train {data} --gazetteer {latin}", "--gazetteer-encoding"),
        ("--train {data} --vectors {latin}", "--vectors-encoding"),
        ("--train {latin}", "with --encoding"),
        ("--train {latin} --encoding latin-1", "--unknown-tag"),
        ("--train {data} --learning-rate 1e30", "lower --learning-rate"),
        ("--train {data} --hidden-size 0", "--hidden-size must be"),
    ],
)
def test_a_message_shows_the_option_where_python_names_the_argument(run, data, tmp_path, options, shown):
    (tmp_path / "latin.txt").write_text("España B-LOC\nsí ?\n", encoding="latin-1")
    args = options.format(data=data, latin=tmp_path / "latin.txt").split()
    assert shown in run("train", *args, "--output", tmp_path / "model", status=1)


def test_files_are_utf_8_in_any_locale_and_a_closed_pipe_is_quiet(tmp_path):
    """The locale is C, and the file starts with a byte order mark."""
    (tmp_path / "a.txt").write_bytes("\ufeffEspaña B-PAÍS\n".encode())
    command = [sys.executable, "-m", "hf_neurocrf", "stats", tmp_path / "a.txt", "--json"]
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    closed = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    closed.stdout.close()
    assert json.loads(subprocess.check_output(command, env=env))["labels"] == {"B-PAÍS": 1}
    with closed:
        assert closed.stderr.read() == b""


def test_a_spreadsheets_suffix_is_refused_and_a_windows_path_is_read_as_typed(run, data, tmp_path):
    assert "cannot write .xlsx" in run("convert", data, tmp_path / "out.xlsx", status=1)
    path = r"\\server\data\x"
    assert path in run("compare", "--output", tmp_path, "--config", f"a=--train {path}", status=1)


def test_help_names_every_option_in_full_under_its_group(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    own, _, reading = run("train", "--help").partition("Reading data:")
    assert "--head-learning-rate" in own
    assert "--sentence-column" in reading
    first = re.findall(r"(?m)^  (--[\w-]+)", own.partition("Options:")[2].partition("\n\n")[0])
    assert first[:6] == ["--train", "--validation", "--test", "--epochs", "--encoder", "--vectors"]
    assert len(first) <= 12
    assert run("--version") == f"{__version__}\n"
