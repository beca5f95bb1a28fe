"""What `neurocrf tag` reads as records, and where it finds their texts."""

import io
import json
import os
import sys
import zipfile

import pytest

from tests.cli.records.samples import (
    FILES,
    GOOD,
    MODEL,
    RECORDS,
    TEXTS,
    jsonl,
    parquet,
    parsed,
    table,
    texts,
    with_entities,
)


@pytest.mark.parametrize("name", FILES)
def test_each_record_comes_back_in_order_with_its_entities(tag, name):
    found = parsed(tag(name, FILES[name]))
    assert found == with_entities(RECORDS)
    assert list(found[0]) == ["id", "text", "entities"]
    assert found[0]["entities"]


def test_only_a_line_feed_ends_a_line_of_text(tag):
    found = parsed(tag("a.txt", "\ufeffAda\rleft\r\n\nBo\u2028came\r"))
    assert [record["text"] for record in found] == ["Ada\rleft", "", "Bo\u2028came\r"]


def test_standard_input_has_the_format_that_is_named(run, tmp_path, monkeypatch):
    for name in ("a.csv", "a.parquet"):
        reader, writer = os.pipe()
        with os.fdopen(writer, "wb") as file:
            file.write(FILES[name] if name == "a.parquet" else FILES[name].encode())
        with os.fdopen(reader) as file:
            monkeypatch.setattr(sys, "stdin", file)
            assert parsed(run("tag", MODEL, "--input-format", name[2:])) == with_entities(RECORDS)


def test_huge_cells_and_unquoted_tsv_are_read(tag):
    assert len(parsed(tag("a.csv", f"text,blob\nAda,{'x' * 200_000}\n"))[0]["blob"]) == 200_000
    assert parsed(tag("a.tsv", 'id\ttext\n1\t"No," said Ada\n'))[0]["text"] == '"No," said Ada'


def test_columns_are_found_by_usual_name_or_chosen(tag):
    expected = with_entities(RECORDS)[0]["entities"]
    assert parsed(tag("a.csv", f"Body\n{TEXTS[0]}\n"))[0]["entities"] == expected
    for chosen in ("note", "3"):
        options = f"--text-column {chosen} --entities-column found --n-best 2"
        (record,) = parsed(tag("a.csv", f"text,entities,note\na,b,{TEXTS[0]}\n", options))
        assert (record["entities"], record["found"], record["n_best"][0]["entities"]) == ("b", expected, expected)


@pytest.mark.parametrize(("name", "write"), [("a.jsonl", jsonl), ("a.csv", table), ("a.parquet", parquet)])
def test_the_text_is_in_data_if_no_other_column_has_a_usual_name(tag, name, write):
    expected = with_entities(RECORDS)[0]["entities"]
    for record in ({"id": "1", "data": TEXTS[0]}, {"data": "2020-01-02", "content": TEXTS[0]}):
        assert parsed(tag(name, write([record]))) == [record | {"entities": expected}]


@pytest.mark.parametrize("document", [TEXTS, {"texts": TEXTS}])
def test_each_string_of_a_list_is_a_text(tag, document):
    assert parsed(tag("a.json", json.dumps(document))) == with_entities([{"text": text} for text in TEXTS])


@pytest.mark.parametrize("indent", [None, 2])
def test_one_record_that_holds_a_list_is_not_unwrapped(tag, indent):
    record = {"replies": RECORDS, "text": TEXTS[0]}
    assert parsed(tag("a.json", json.dumps(record, indent=indent))) == with_entities([record])


def test_tsv_lines_that_may_be_one_cell_or_a_row_each_are_refused_until_an_option_says(tag):
    content = 'id\ttext\n1\t"We will win\n2\tHe is 6 ft 2"\n3\t"Titanic"\n'
    assert "say which with --quotes or --no-quotes" in tag("a.tsv", content, status=1)
    assert texts(tag("a.tsv", content, "--no-quotes")) == ['"We will win', 'He is 6 ft 2"', '"Titanic"']
    assert texts(tag("a.tsv", content, "--quotes")) == ["We will win\n2\tHe is 6 ft 2", "Titanic"]
    assert "give --no-quotes" in tag("a.tsv", content.replace('2"', '2" tall'), status=1)


def test_a_blank_text_is_a_record_but_a_row_of_several_blank_cells_is_none(tag):
    assert texts(tag("a.csv", "text\nParis\n \n\nRome\n")) == ["Paris", " ", "Rome"]
    assert texts(tag("a.tsv", "id\ttext\n1\tParis\n\t\n \n2\t\n3\tRome\n")) == ["Paris", "", "Rome"]
    assert texts(tag("a.tsv", "id;text\n1;Paris\n;\n")) == ["Paris"]


def test_json_lines_under_another_name_are_not_taken_for_text(tag):
    assert texts(tag("a.jl", jsonl(RECORDS))) == TEXTS
    assert "only gzip" in tag("a.jsonl.bz2", b"BZh", status=1)
    assert "give --input-format jsonl" in tag("a.jsonl.1", jsonl(RECORDS), status=1)
    assert texts(tag("a.jsonl.1", jsonl(RECORDS), "--input-format jsonl")) == TEXTS
    assert texts(tag("a.jsonl.1", GOOD, "--input-format lines")) == [GOOD.strip()]


@pytest.mark.parametrize(
    "content",
    [
        'id,text,,\n1,"Ada left, then ran",,\n',
        ',id,text\n,1,"Ada left, then ran"\n',
        'Report,,\n\nid,text\n1,"Ada left, then ran"\n',
        "sep=;\nReport\nid;text\n1;Ada left, then ran\n",
        'id, text\n1, "Ada left, then ran"\n',
    ],
)
def test_a_table_as_people_save_it(tag, content):
    assert parsed(tag("a.csv", content)) == with_entities([{"id": "1", "text": "Ada left, then ran"}])


def test_no_cell_is_lost_for_want_of_a_name_and_no_row_is_taken_for_the_header(tag):
    assert parsed(tag("a.csv", "text,,\nAda,x,y\n")) == with_entities([{"text": "Ada", "column2": "x", "column3": "y"}])
    assert "a.csv:4: expected 1 cells" in tag("a.csv", "text,\nAda,\nBo,\nCy,x\n", status=1)
    assert "--text-column" in tag("a.csv", "kind,note\ntext,Ada\n", status=1)


def test_half_an_emoji_is_copied_as_written_and_a_cut_first_line_can_be_skipped(tag):
    line = '{"text":"Ada \\ud83d","bio":"cut \\ud83d"}'
    assert tag("a.jsonl", line).startswith(line[:-1])
    assert texts(tag("a.jsonl", '{"text":"a","tags":[\n' + GOOD * 2, "--on-error skip")) == ["Ada", "Ada"]


def test_the_apostrophe_before_a_formula_is_taken_off_again(tag, tmp_path):
    record = {"phone": "+44 20", "text": "@ada met Ada"}
    tag("a.csv", table([record]), "--output b.csv")
    tag("c.csv", (tmp_path / "b.csv").read_text(), "--output d.csv --entities-column again")
    assert (tmp_path / "d.csv").read_text().splitlines()[1].startswith("'+44 20,'@ada met Ada,")
    (found,) = parsed(tag("e.csv", (tmp_path / "b.csv").read_text(), "--entities-column again"))
    assert (found["text"], found["again"]) == (record["text"], json.loads(found["entities"]))


def test_a_zipped_file_is_read(tag):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("all.jsonl", GOOD)
    assert texts(tag("a.zip", content.getvalue())) == ["Ada"]
