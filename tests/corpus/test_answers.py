"""Labels that come as answers to questions, or as strings without offsets."""

import json
from pathlib import Path

import pytest

from hf_neurocrf import NeuroCRFError, read_corpus, write_corpus

FILES = Path(__file__).with_name("files")
TEXT = "Ada left Rome for Acme"
ADA, ROME, ACME = (0, 3, "PER"), (9, 13, "LOC"), (18, 22, "ORG")


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def answer(*spans, answer="accept", view="ner_manual", text=TEXT, **fields):
    marked = [{"start": start, "end": end, "label": label} for start, end, label in spans]
    return {"text": text, "_input_hash": len(text), "_view_id": view, "answer": answer, "spans": marked, **fields}


def found(sentence):
    return [(sentence.source.text[start:stop], kind) for start, stop, kind in sentence.annotation.spans]


def test_yes_or_no_answers_about_a_text_are_one_text():  # case 106
    (sentence,) = read_corpus(FILES / "prodigy_binary.jsonl")
    assert found(sentence) == [("Mira Oduya", "PER"), ("Saltmarsh", "LOC")]
    assert sentence.annotation.ruled_out == [(30, 41, "PER")]
    assert (sentence.tags, sentence.marked) == (["B-PER", "I-PER", "", "B-LOC", "", "", "", ""], {})


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.parquet", "out.spans"])
@pytest.mark.parametrize("keep_all", [False, True])
def test_such_answers_survive_writing(tmp_path, name, keep_all):
    (given,) = read_corpus(FILES / "prodigy_binary.jsonl", keep_all=keep_all)
    write_corpus(tmp_path / name, [given])
    (back,) = read_corpus(tmp_path / name)
    assert (back.tags, back.marked, back.source.ruled_out) == (given.tags, {}, given.source.ruled_out)


def test_a_format_that_cannot_hold_them_says_so(tmp_path, caplog):
    given = read_corpus(FILES / "prodigy_binary.jsonl")
    with pytest.raises(NeuroCRFError, match="cannot hold plain or unknown tags"):
        write_corpus(tmp_path / "tasks.json", given, "label-studio")
    write_corpus(tmp_path / "out.conll", given)
    assert "left ?" in (tmp_path / "out.conll").read_text()
    assert "cannot hold the 1 spans that were ruled out" in caplog.text


@pytest.mark.parametrize(
    ("records", "spans", "is_open"),
    [
        ([answer(ADA), answer(ROME), answer()], [ADA, ROME], False),
        ([answer(ADA, (4, 8, "LOC")), answer(ROME)], [ADA, ROME], False),
        ([answer(ADA, ROME), answer((9, 13, "ORG"), view="ner")], [ADA, (9, 13, "ORG")], False),
        ([answer(ADA, ROME), answer(ROME, view="ner", answer="reject")], [ADA], False),
        ([answer(ACME, view="ner", answer="reject"), answer(ACME, view="ner")], [ACME], True),
        ([answer(ADA, view="ner"), answer(ROME, view="ner", answer="ignore")], [ADA], True),
        ([answer(ADA), answer(ROME, answer="reject")], [ADA], False),
        ([answer(view="ner", no_missing=True)], [], False),
    ],
    ids=["passes", "correction", "retyped", "refused", "changed mind", "ignored", "bad pass", "nothing there"],
)
def test_a_later_answer_adds_to_the_earlier_ones_or_overrules_them(read, records, spans, is_open):
    other = answer((0, 2, "PER"), text="Bo came")
    first, second = read(lines(records[0], other, *records[1:]), name="a.jsonl")
    assert (first.annotation.spans, first.marked == {}, first.annotation.ruled_out) == (spans, is_open, [])
    assert second.words == ["Bo", "came"]


def test_strings_are_found_wherever_they_stand(caplog):  # case 107
    first, second = read_corpus(FILES / "strings.jsonl")
    assert found(first) == [("Velmarin", "Drug"), ("cough", "Symptom"), ("Velmarin", "Drug"), ("rash", "Symptom")]
    assert found(second) == [("Dizziness", "Symptom"), ("torvexin", "Drug")]
    assert "strings left out for not being in their text: 1, the first at" in caplog.text
    assert "'fever'" in caplog.text


@pytest.mark.parametrize(
    ("text", "entities", "expected"),
    [
        ("The US told us", {"LOC": "US", "PER": None}, [("US", "LOC")]),
        ("An ache, no headache", [["ache", "S"]], [("ache", "S")]),
        (
            "New  York Times",
            {"ORG": ["New York Times"], "LOC": ["York"]},
            [("New  York Times", "ORG"), ("York", "LOC")],
        ),
        (
            "서울에서 \U0001f600 東京へ",
            [{"entity": "서울", "type": "L"}, {"word": "東京", "entity": "L"}],
            [("서울", "L"), ("東京", "L")],
        ),
        ("Lee of Lee", [{"name": "Lee", "type": kind} for kind in "PL"], [("Lee", "P"), ("Lee", "L")]),
        ("Nothing", {}, []),
    ],
)
def test_a_string_is_matched_as_a_reader_would(read, text, entities, expected):
    assert found(read(lines({"Content": text, "entities": entities}), name="a.jsonl")[0]) == expected


def test_a_string_under_two_types_is_not_guessed(read):
    with pytest.raises(NeuroCRFError, match="'Lee' is given under several types"):
        read(lines({"text": "Lee left", "entities": {"PER": ["Lee"], "LOC": ["Lee"]}}), name="a.jsonl")


def test_other_fields_are_not_taken_for_strings(read):
    record = {"text": TEXT, "label": [ADA], "entities": {"hashtags": ["Rome"]}, "meta": {"LOC": "Rome"}}
    assert read(lines(record), name="a.jsonl")[0].annotation.spans == [ADA]


def test_a_text_is_labelled_only_for_the_passes_that_showed_it(read):
    other = answer((0, 2, "PER"), text="Bo left Tarn")
    both, first_only = read(lines(answer(ADA), other, answer(ROME)), name="a.jsonl")
    assert (both.marked, first_only.marked) == (None, {"PER": 1})
    sessions = [answer(ROME, _session_id="places"), other | {"_session_id": "people"}]
    assert [each.marked for each in read(lines(*sessions), name="b.jsonl")] == [{"LOC": 1}, {"PER": 1}]


def test_a_number_is_a_string_too_and_is_not_cut(read):
    (sentence,) = read(
        lines({"text": "In 1999, 2.5 mg or 5 mg", "entities": {"Y": [1999], "D": "5 mg"}}), name="a.json"
    )
    assert sentence.annotation.spans == [(3, 7, "Y"), (19, 23, "D")]
