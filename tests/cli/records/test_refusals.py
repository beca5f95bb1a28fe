"""`neurocrf tag` on bad records, a wrong column, and options that it cannot honour."""

import pytest

from tests.cli.records.samples import GOOD, MODEL, jsonl, parquet, read_back, texts, with_entities


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", GOOD + "{oops\n" + GOOD, "a.jsonl:2: not JSON"),
        ("a.jsonl", '{"text":\n' + GOOD * 2, "a.jsonl:1: not JSON"),
        ("a.jsonl", GOOD + "\n3\n" + GOOD, "a.jsonl:3: expected a JSON object"),
        ("a.jsonl", '{"id": 1}\n' + GOOD * 2, "a.jsonl:1: there is no field 'text'"),
        ("a.jsonl", '{"text": ["Ada"]}\n' + GOOD * 2, "a.jsonl:1: the text must be a string"),
        ("a.jsonl", GOOD * 2 + '{"text": ["Ada"]}', "a.jsonl:3: the text must be a string"),
        ("a.txt", b"Ada\nZo\xeb\nAda\n", "a.txt:2: not utf-8 text; name its encoding with --encoding"),
        ("a.csv", 'n,text\n"1\n",Ada\n2,a,b\n3,Ada\n', "a.csv:4: expected 2 cells"),
        ("a.csv", 'n,text\n1,Ada\n2,"a"b\n3,Ada\n', "a.csv:3: a quoted cell"),
    ],
)
def test_a_bad_record_stops_the_run_or_is_counted(tag, tmp_path, caplog, name, content, message):
    assert message in tag(name, content, "--output b.parquet", status=1)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    tag(name, content, "--output b.parquet --on-error skip")
    assert [row["text"] for row in read_back(tmp_path / "b.parquet")] == ["Ada", "Ada"]
    assert "passed over: 1," in caplog.text
    assert message in caplog.text


def test_a_row_of_parquet_is_named_and_skipped(tag, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_neurocrf.text.units.MAX_WORDS", 2)
    content = parquet([{"text": "Ada", "n": 1}, {"text": "one too many", "n": 2}])
    assert "a.parquet: row 2: a text has more than 2 words" in tag("a.parquet", content, status=1)
    tag("a.parquet", content, "--output b.parquet --on-error skip")
    assert read_back(tmp_path / "b.parquet") == with_entities([{"text": "Ada", "n": 1}])


NUMBERED = [{"id": number, "text": "Ada"} for number in (1, None, 3, 4, 5)]


@pytest.mark.parametrize("on_error", ["stop", "skip"])
@pytest.mark.parametrize(
    ("name", "content", "options", "remedy"),
    [
        ("a.jsonl", jsonl(NUMBERED), "--text-column id", "--text-column"),
        ("a.parquet", parquet(NUMBERED), "--text-column id", "--text-column"),
        ("a.csv", "id,text\n1,Ada\n,Ada\n-2.5,Ada\n", "--text-column id", "'id' holds the number 1;"),
        ("a.tsv", "id\ttext\n1\tAda\nb7\tAda\n3\tAda\n", "--text-column id", "'id' holds the number 1;"),
        ("a.csv", "note,text\n" + " ,Ada\n" * 3, "--text-column note", "'note' is blank"),
        ("a.jsonl", jsonl([{"note": None, "text": "Ada"}] * 3), "--text-column note", "'note' is blank"),
        ("a.jsonl", jsonl([*NUMBERED, {"id": "b7"}]), "--text-column id", "--text-column"),
        ("a.txt", b"\nZo\xeb\n" * 3, "", "--encoding"),
        ("a.csv", "id,text\n" + "1,a,b\n" * 3, "", "expected 2 cells"),
    ],
    ids=["jsonl", "parquet", "numbers", "mostly numbers", "blanks", "nulls", "one string", "lines", "csv"],
)
def test_a_fault_of_every_row_is_not_skipped(tag, run, tmp_path, name, content, options, remedy, on_error):
    options = f"{options} --on-error {on_error} --output b.jsonl"
    for message in (tag(name, content, options, status=1), run("suggest", MODEL, name, *options.split(), status=1)):
        assert remedy in message
        assert "--on-error" not in message
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_teacher_is_not_left_without_texts(run, data, tmp_path):
    (pool := tmp_path / "a.jsonl").write_text(jsonl(NUMBERED))
    teaching = ["--teacher", MODEL, "--unlabelled", pool, "--text-column", "id", "--on-error", "skip"]
    message = run("train", "--train", data, "--output", tmp_path / "model", *teaching, status=1)
    assert "name it with --text-column. Records without a text there: 4; with one: 0" in message


def test_skip_is_advised_beside_a_good_row_and_obeyed_after_many_bad_ones(tag):
    assert "give --on-error skip" in tag("a.jsonl", '{"text": 1}\n' + GOOD, status=1)
    assert texts(tag("a.jsonl", "Ada\n" * 9 + GOOD, "--on-error skip")) == ["Ada"]


def test_a_column_of_texts_may_hold_some_numbers_and_many_blanks(tag):
    assert texts(tag("a.csv", "id,text\n1,2024\n2,\n3,\n4,\n5,Ada\n")) == ["2024", "", "", "", "Ada"]


@pytest.mark.parametrize("output", ["b.jsonl", "b.csv", "b.parquet", "b.html"])
@pytest.mark.parametrize("depth", [500, 100_000])
def test_a_deeply_nested_field_is_one_line_of_error(tag, output, depth):
    record = f'{{"text": "Ada", "n": {"[" * depth}NaN{"]" * depth}}}\n'
    for name, content in {"a.jsonl": GOOD + record, "a.json": f"[{record}]"}.items():
        (message,) = tag(name, content, f"--output {output}", status=1).splitlines()
        assert message.startswith(f"error: {name}:")


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.jsonl", GOOD * 2 + '{"entities": 1}', "--on-error skip", "a.jsonl:3: there is a column 'entities' already"),
        ("a.csv", "text,entities\n", "", "--entities-column"),
        ("a.csv", "id,note\n", "", "among id, note: name the column of texts with --text-column"),
        ("a.csv", "text,a,a\n", "", "a.csv:1: columns 2 and 3"),
        ("a.csv", 'text\n"a\nb\nc\n', "--on-error skip", "a.csv:2: a quoted cell is not closed"),
        ("a.csv", "text\nAda\n".encode("utf-16"), "", "--encoding"),
        ("a.json", f"[{GOOD},\n\n{GOOD}", "", "a.json:4: not JSON"),
        ("a.json", f'[{GOOD}, "Ada"]', "", "a.json: record 2: expected a JSON object"),
        ("a.json", '[{"text": "Zo\u00eb"}]'.encode("latin-1"), "", "a.json: record 1: not utf-8"),
        ("a.parquet", "text", "", "a.parquet: "),
        ("a.jsonl", '{"text": "", "n": 1}\n{"text": "", "n": "a"}', "--output b.pq", "a.jsonl:1-2: the field 'n'"),
        ("a.jsonl", '{"text": "", "n": 1}\n' * 2 + '{"text": "", "n": "a"}', "--output b.pq", "a.jsonl:3-3: with"),
        ("a.jsonl", '{"text": "", "o": {}}', "--output b.pq", "write JSON Lines"),
        ("a.jsonl", GOOD, "--whole", "--whole is not for jsonl"),
        ("a.jsonl", GOOD, "--delimiter ;", "--delimiter is not for jsonl"),
        ("a.txt", "", "--text-column a", "--text-column is not for lines"),
        ("a.txt", "", "--input-format xml", "unknown --input-format"),
        ("a.txt", "", "--output a.txt", "already exists"),
        ("a.txt", "", "--output b.xlsx", "gives no format"),
        ("a.txt", "", "--output b.csv --format conll", "--format conll cannot be written to b.csv"),
        ("a.txt", "", "--output b.txt --format text", "--format text"),
        ("a.txt", "", "--format conll --entities-column a", "--entities-column is for"),
        ("a.txt", "Ada", "--decoder best --on-error skip", "unknown decoder"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(tag, tmp_path, name, content, options, message):
    assert message in tag(name, content, options, status=1)
    assert [path.name for path in tmp_path.iterdir()] == [name]
