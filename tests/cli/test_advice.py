"""The option that an error names gives the right words and spans. The `read` fixture checks every other error too."""

import re
import shlex

import pytest

from hf_neurocrf import read_corpus
from tests.corpus.test_other_tools import FILES, lines, spans_of

ADA = ["PER Ada"]
DRIFTED = ["nut bookcase th", "ding table th", "ding lamp th", "ther armchair th", "ner sofa th", "en curtain th"]
ODD_KEYS = {"text": "Ada left", "marks": [{"a": 0, "z": 3, "what": "PER"}]}
# A file's name, its content unless it is in `FILES`, the options that mend it, and its sentences and spans.
CASES = [
    ("hipe.tsv", None, "--tag-column NE-COARSE-LIT", 1, ["pers Ada", "pers Bo"]),
    ("tag_first.bio", None, "--tag-column 1", 2, ["GENRE space westerns", "ACTOR ada okafor", "YEAR 1971"]),
    ("integer_tags.jsonl", None, "--label-names O,B-PER,I-PER,B-LOC", 2, ["PER Ada Okafor", "LOC Lisbon"]),
    ("empty_word.conll", None, "--on-error skip", 2, ["PER Ada", "PER Bo"]),
    ("blank_token.conll", None, "--on-error skip", 1, ADA),
    ("drifted_offsets.jsonl", None, "--offsets code-points", 6, [f"PRODUCT {text}" for text in DRIFTED]),
    ("grapheme_offsets.jsonl", None, "--offsets graphemes", 2, ["LOC दिल्ली", "LOC กรุงเทพ"]),
    ("one_record_utf16.jsonl", None, "--offsets utf-16", 1, ["LOC 서울"]),
    ("a.jsonl", lines({"tokens": ["Ada", "left", "us"], "ner": [[0, 1, "PER"]]}), "--offsets words", 1, ADA),
    (
        "a.jsonl",
        lines({"text": "我在北京市里", "ner": [{"from": 2, "to": 4, "tag": "LOC"}]}),
        "--offsets code-points",
        1,
        ["LOC 北 京"],
    ),
    ("a.jsonl", lines(ODD_KEYS), "--span-keys a,z,what", 1, ADA),
    (
        "a.jsonl",
        lines({"text": "No one", "spans": []}, ODD_KEYS | {"spans": ODD_KEYS["marks"]}),
        "--span-keys a,z,what",
        2,
        ADA,
    ),
    ("a.jsonl", lines({"text": "Ada left", "spans": [["Ada", 0, 3, "PER"]]}), "--span-keys 2,3,4", 1, ADA),
    (
        "a.jsonl",
        lines({"text": "Ada left", "spans": [{"at": [0, 3], "of": [4, 8], "tag": "PER"}]}),
        "--span-keys at,at,tag",
        1,
        ADA,
    ),
    ("a.jsonl", lines({"one": "Ada left", "two": "Bo went", "spans": [[0, 3, "PER"]]}), "--text-column one", 1, ADA),
    (
        "a.jsonl",
        lines({"text": "Ada left", "mine": [[0, 3, "PER"]], "bos": [[4, 8, "X"]]}),
        "--tag-column mine",
        1,
        ADA,
    ),
    ("a.jsonl", lines({"tokens": ["Ada"], "names": ["B-PER"]}), "--tag-column names", 1, ADA),
    ("a.jsonl", lines({"tokens": ["Ada"], "tags": ["B-PER"]}, 7), "--on-error skip", 1, ADA),
    ("a.csv", "tokens,ner_tags\n['Ada' 'left'],[1 0]\n", "--label-names O,B-PER", 1, ADA),
    ("a.csv", "Wort,Etikett\nAda,B-PER\n", "--header", 1, ADA),
    ("a.csv", "word,tag,label\nAda,B-PER,O\n", "--tag-column tag", 1, ADA),
    ("a.csv", "word,tag\nAda,B-PER\nleft,\n", "--unknown-tag ''", 1, ADA),
    ("a.csv", "Ada,b;B-PER\nc,d;O\n", "--delimiter ;", 1, ["PER Ada,b"]),
    ("a.txt", "Ada:B-PER\nleft:O\n", "--delimiter :", 1, ADA),
    ("a.txt", "Ada B-PER\nleft O\nus ?\n", "--unknown-tag ?", 1, ADA),
    ("a.txt", "1.1 Ada B-PER\n1.2 left O\n", "--word-column 2", 1, ADA),
    ("a.txt", "#a b c\nAda B-PER\nleft O\n", "--comments #", 1, ADA),
    ("a.txt", "Zoë B-PER\n".encode("latin-1"), "--encoding latin-1", 1, ["PER Zoë"]),
    ("a.txt", "# global.columns = FORM NER\nAda\tB-PER\n", "--input-format tsv", 1, ADA),
]


@pytest.mark.parametrize(("name", "content", "options", "count", "spans"), CASES, ids=lambda value: str(value)[:24])
def test_the_option_that_is_named_gives_the_right_result(run, tmp_path, name, content, options, count, spans):
    path = FILES / name if content is None else tmp_path / name
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    named = re.findall(r"--[a-z-]+", run("stats", path, status=1))
    assert named[0] == options.split()[0]
    run("convert", path, tmp_path / "new.jsonl", *shlex.split(options))
    sentences = read_corpus(tmp_path / "new.jsonl", scheme="plain" if "unknown" in options else None)
    assert (len(sentences), [span for span in spans_of(sentences) if span != "? " + sentences[0].words[-1]]) == (
        count,
        spans,
    )


def test_skipping_is_neither_advised_nor_obeyed_if_it_would_drop_every_label(run, tmp_path):
    (path := tmp_path / "a.jsonl").write_text(lines({"text": "No one", "spans": []}, {"text": "Ada", "spans": [[0]]}))
    assert "--on-error" not in run("stats", path, status=1)
    assert "would leave nothing" in run("stats", path, "--on-error", "skip", status=1)
