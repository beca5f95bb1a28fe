"""JSON, JSON Lines and Parquet."""

import gzip
import json
import logging
import sys

import pandas as pd
import pytest
from datasets import ClassLabel, List

from hf_neurocrf import Columns, NeuroCRFError, Sentence, read_corpus
from tests.tiny import LABELS, SENTENCES, WITH_POS, as_dataset

RECORDS = [{"id": n, "Tokens": s.words, "NER_tags": s.tags} for n, s in enumerate(SENTENCES)]
BY_WORD = [
    {"sentence_id": n, "word": word, "tag": tag}
    for n, s in enumerate(SENTENCES)
    for word, tag in zip(s.words, s.tags, strict=True)
]
TEXT = "Ada  Okafor left New York."
TAGGED = Sentence(["Ada", "Okafor", "left", "New", "York", "."], ["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O"])


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        lines(*RECORDS),
        "\ufeff\n" + lines(*RECORDS).replace("\n", " \r\n\r\n").rstrip(),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"version": 1, "data": RECORDS}),
        json.dumps({"words": [s.words for s in SENTENCES], "labels": [s.tags for s in SENTENCES]}),
        lines(*BY_WORD),
        pd.DataFrame(BY_WORD).to_json(),
        lines(*RECORDS).replace('"O"', '" o "'),
    ],
    ids=range(9),
)
def test_lists_of_words_and_tags(read, text, name):
    assert read(text, name=name) == SENTENCES


def test_fields_are_chosen_and_files_recognised(read):
    text = lines({"w": ["a", "\u2028"], "x": ["X", None], "y": ["Y", "Y"]})
    found = read(gzip.compress(text.encode()), Columns("w", 2, {"pos": "y"}, "?"), name="a.txt.gz")
    assert found == [Sentence(["a", "\u2028"], ["X", ""], {"pos": ["Y", "Y"]})]


def test_parquet_with_class_labels_a_word_a_row_or_spans(tmp_path):
    as_dataset(WITH_POS).cast_column("ner_tags", List(ClassLabel(names=LABELS))).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress((tmp_path / "a.parquet").read_bytes()))
    for name in ("a.parquet", "a.parquet.gz"):
        assert read_corpus(tmp_path / name, Columns(extra={"pos": "pos"})) == WITH_POS
    pd.DataFrame(BY_WORD).to_parquet(tmp_path / "b.parquet")
    assert read_corpus(tmp_path / "b.parquet") == SENTENCES
    pd.DataFrame([{"text": "Ada", "spans": [{"start": 0, "end": 3, "label": "X"}]}]).to_parquet(tmp_path / "c.parquet")
    assert read_corpus(tmp_path / "c.parquet") == [Sentence(["Ada"], ["B-X"])]


def test_parquet_that_datasets_did_not_write_is_read_without_importing_it(tmp_path, monkeypatch):
    pd.DataFrame(BY_WORD).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "datasets", None)  # importing it now raises
    assert read_corpus(tmp_path / "a.parquet") == SENTENCES


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "label": [[17, 25, "LOC"], [0, 11, "PER"]]},
        {"data": TEXT, "labels": [["0", 12.0, "PER "], [16, 25, "LOC"], [17, 25, "LOC"]]},
        {
            "text": TEXT,
            "label": ["news"],
            "entities": [
                {"start_offset": 0, "end_offset": 11, "label": "PER"},
                {"start_offset": 17, "end_offset": 25, "label": "LOC"},
            ],
        },
        {
            "text": TEXT,
            "tokens": [{"text": word} for word in ["Ada", " ", *TAGGED.words[1:]]],
            "spans": [{"start": 0, "end": 11, "label": "PER"}, {"start": 17, "end": 25, "label": "LOC"}],
            "answer": "accept",
        },
    ],
    ids=["doccano", "old doccano", "doccano with relations", "Prodigy"],
)
def test_character_spans(read, record, caplog):
    assert read(lines(record, {"text": "No names"}), name="a.jsonl") == [TAGGED, Sentence(["No", "names"], ["O", "O"])]
    assert not caplog.text


def test_a_rejected_span_is_no_gold(read, caplog):
    text = lines({"text": "a", "spans": [{"start": 0, "end": 1, "label": "X", "answer": "reject"}]})
    assert read(text) == [Sentence(["a"], ["O"])]
    assert "spans left out for the answer" in caplog.text


def test_cut_words_overlaps_and_rejected_records_follow_the_rule_and_are_reported(read, caplog):
    spans = [[0, 6, "LOC"], [7, 12, "LOC"], [13, 21, "LOC"], [13, 27, "ORG"], [12, 13, "X"]]
    text = lines({"text": "no", "answer": "reject"}, {"text": "London-Paris New York Times", "label": spans})
    words, tags = "London - Paris New York Times", "B-LOC O B-LOC B-ORG I-ORG I-ORG"
    (sentence,) = read(text, name="a.jsonl")
    assert sentence == Sentence(words.split(), tags.split())
    assert sentence.inner_spans() == [(3, 5, "LOC")]
    reported = [
        message.replace(message[message.index(" at ") : message.index("a.jsonl")], " at ")
        for _, level, message in caplog.record_tuples
        if level == logging.WARNING
    ]
    assert reported == [
        "records left out for the answer reject or ignore: 1, the first at a.jsonl:1",
        "spans left out for holding no text: 1, the first at a.jsonl:2, '' as 'X'",
        "words split where a span cuts them: 1, the first at a.jsonl:2, 'London-Paris'",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(RECORDS[0]) + '{"tokens": [\n', r"a.json:2: not JSON"),
        ('[\n{"tokens": ["a"], "tags": ["O"]},\n\n]', r"a.json:4: not JSON"),
        (lines(RECORDS[0], {"tokens": ["a"], "tags": ["O", "O"]}), "a.json:2: 1 tokens but 2 tags"),
        (json.dumps([RECORDS[0], {"tokens": ["a"], "tags": [0]}]), "a.json: record 2: .*ids need their names"),
        (lines({"tokens": ["a"], "upos": ["X"]}), r"no tag column .* tokens, upos with Columns\(tag="),
        (lines({"text": "a", "ents": []}), "no accepted record has spans"),
        (lines(RECORDS[0], {"text": "a", "tokens": ["a"], "ner_tags": None}), "a.json:2: ner_tags must be a list"),
        (lines({"text": "a b", "spans": [{"start": 0, "end": 1, "label": "X", "text": "b"}]}), "offsets of 'a'"),
        (lines({"text": None, "spans": []}), "spans but no text"),
        (lines({"text": "a", "label": "positive"}), "label holds no spans"),
        (lines({"text": "a", "label": [[0, 2, "X"]]}), "from 0 to 2 is not within"),
        (lines({"text": "a", "label": [[0, 1, 7]]}), "a start, an end and a label"),
        (lines({"text": "a", "tokens": ["b"], "spans": []}), "not the words of the text"),
        ("[" * 100_000, "cannot be read"),
        ("[[1]]", "record 1: expected an object"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_record_is_refused_with_its_place(read, text, message):
    with pytest.raises(NeuroCRFError, match=message):
        read(text, name="a.json")
