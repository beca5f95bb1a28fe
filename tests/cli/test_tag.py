"""The tag and upgrade commands, on lines of text."""

import json
import os
import re
import subprocess
import sys

import pytest
from transformers import (
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hf_neurocrf import encode_sentences
from tests.tiny import (
    SENTENCES,
    save_token_classifier,
    write_conll,
)


def test_tag_answers_each_line_of_standard_input(trained):
    lines = ["Ada Okafor flew to New Harbour.", "", "Nobody came", "\u00a0"]
    command = [sys.executable, "-m", "hf_neurocrf", "tag", trained[0]]
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output(command, input="\r\n".join(lines), encoding="utf-8", env=env)
    results = list(map(json.loads, printed.splitlines()))
    assert [result["text"] for result in results] == lines
    found = [[(e["entity_group"], e["word"], e["start"], e["end"]) for e in result["entities"]] for result in results]
    assert found == [[("PER", "Ada Okafor", 0, 10), ("LOC", "New Harbour", 19, 30)], [], [], []]


def test_tag_writes_conll_in_the_datas_scheme_and_highlights_on_a_terminal(run, trained, tmp_path, monkeypatch):
    (tmp_path / "text").write_text("Ada Okafor flew to New Harbour.\nNobody came \x1b[2J [red]\n")
    conll = run("tag", trained[0], tmp_path / "text", "--format", "conll")
    assert conll.startswith(write_conll(tmp_path / "gold", SENTENCES[:1]).read_text())
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    shown = run("tag", trained[0], tmp_path / "text")
    assert re.match(r"\x1b\[1;3\dm\[Ada Okafor\]\x1b\[0m\x1b\[3\dmPER", shown)
    assert "\x1b[2J" not in shown


def test_every_way_of_predicting_gives_the_viterbi_path_of_an_upgraded_model(run, backbone, tmp_path):
    """On this input the Viterbi path differs from each word's best label."""
    run("upgrade", save_token_classifier(backbone(), tmp_path / "softmax"), "--output", tmp_path / "crf")
    tagger = pipeline("ner", model=str(tmp_path / "crf"), ignore_labels=[])
    model, tokenizer, text = tagger.model, tagger.tokenizer, " ".join(SENTENCES[0].words)
    chain = model.distribution(**tokenizer(text, return_tensors="pt"))
    viterbi = chain.argmax()[chain.mask].tolist()
    assert viterbi != chain.emissions.argmax(-1)[chain.mask].tolist()
    trainer = Trainer(model, TrainingArguments(tmp_path, use_cpu=True), DataCollatorForTokenClassification(tokenizer))
    logits = trainer.predict(encode_sentences(SENTENCES[:1], tokenizer, model.config)).predictions
    assert logits.argmax(-1)[chain.mask].tolist() == viterbi
    (tmp_path / "text").write_text(text)
    printed = run("tag", tmp_path / "crf", tmp_path / "text", "--format", "conll").split()[1::2]
    assert printed == [word["entity"] for word in tagger(text)] == [model.config.labels[index] for index in viterbi]


def test_an_upgraded_byte_level_tagger_sees_the_spaces_of_raw_text(run, backbone, tmp_path):
    run("upgrade", save_token_classifier(backbone("roberta"), tmp_path / "softmax"), "--output", tmp_path / "crf")
    stock, ours = (AutoTokenizer.from_pretrained(tmp_path / name) for name in ("softmax", "crf"))
    assert ours.encode("Ada left Paris") == stock.encode(" Ada left Paris")


def test_tag_gives_the_n_best_paths_in_each_format(run, trained, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("Paris\n")
    best, found = (json.loads(run("tag", trained[0], texts, *more)) for more in ([], ["--n-best", 5]))
    assert found["entities"] == found["n_best"][0]["entities"] == best["entities"]
    assert len(found["n_best"]) == 3
    assert sum(path["score"] for path in found["n_best"]) == pytest.approx(1)
    word, *tags = run("tag", trained[0], texts, "--n-best", 4, "--format", "conll").split()
    assert (word, tags[0], sorted(tags[1:])) == ("Paris", "B-LOC", ["?", "B-PER", "O"])
    lines = run("tag", trained[0], texts, "--n-best", 2, "--format", "text").splitlines()
    assert (len(lines), lines[0]) == (2, f"{found['n_best'][0]['score']:.4f} [Paris]LOC")


def test_tag_and_evaluate_take_the_decoding_options(run, trained, data, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("Paris\n")
    for output, expected in [("conll", "Paris B-PER\n\n"), ("text", "[Paris]PER\n")]:
        common = ["tag", trained[0], texts, "--format", output, "--label-bias", "PER=99"]
        assert run(*common, "--decoder", "beam", "--beam-size", 2) == expected
        assert "PER" not in run(*common, "--threshold", 0.5)
    scores = json.loads(run("evaluate", trained[0], data, "--json", "--label-bias", "O=99", "--decoder", "posterior"))
    assert scores["recall"] == 0
    assert "LABEL=NATS" in run("tag", trained[0], texts, "--label-bias", "O", status=1)
    assert "unknown decoder" in run("evaluate", trained[0], data, "--decoder", "best", status=1)
