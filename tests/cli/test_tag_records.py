"""`neurocrf tag` on files of records."""

import csv
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import time
from datetime import date
from decimal import Decimal
from functools import cache

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_neurocrf.bulk.readers import read_chunks
from hf_neurocrf.inference.taggers import open_tagger
from tests.tiny import ROOT

MODEL = ROOT / "tests/saved/window-low-rank"
TEXTS = ["Ada Okafor left Paris.", 'Bo said, "no";\nAda\tleft', "", "Zo\u00eb came\rto New York"]
RECORDS = [{"id": str(number), "text": text} for number, text in enumerate(TEXTS)]
opened = cache(open_tagger)


@pytest.fixture
def tag(run, tmp_path, monkeypatch):
    """Write a file and tag it, in chunks of two records."""
    monkeypatch.setattr("hf_neurocrf.inference.taggers.open_tagger", opened)
    monkeypatch.setattr("hf_neurocrf.runtime.groups._ITEMS_PER_GROUP", 2)
    monkeypatch.chdir(tmp_path)

    def tag(name, content, options="", status=0):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run("tag", MODEL, name, *options.split(), status=status)

    return tag


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(records, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([records[0], *(record.values() for record in records)])
    return text.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, file := io.BytesIO())
    return file.getvalue()


def parsed(printed):
    return [json.loads(line, parse_constant=pytest.fail) for line in printed.split("\n")[:-1]]


def read_back(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if ".parquet" in path.name:
        return pq.read_table(io.BytesIO(content)).to_pylist()
    if ".json" in path.name:
        return parsed(content.decode()) if ".jsonl" in path.name else json.loads(content)
    rows = csv.DictReader(io.StringIO(content.decode(), newline=""), delimiter="\t" if ".tsv" in path.name else ",")
    return [row | {"entities": json.loads(row["entities"])} for row in rows]


def with_entities(records):
    found = opened(str(MODEL), "cpu", None)([record["text"] or "" for record in records])
    found = [[entity | {"score": pytest.approx(entity["score"], abs=1e-5)} for entity in each] for each in found]
    return [record | {"entities": entities} for record, entities in zip(records, found, strict=True)]


FILES = {
    "a.jsonl": jsonl(RECORDS),
    "blank-lines.ndjson": "\ufeff\n" + jsonl(RECORDS).replace("\n", " \r\n\n").replace('", "text', '",\r"text'),
    "A.JSONL.GZ": gzip.compress(jsonl(RECORDS).encode()),
    "list.json": json.dumps(RECORDS),
    "indented.json.gz": gzip.compress(("\ufeff\n" + json.dumps(RECORDS, indent=2, ensure_ascii=False)).encode()),
    "wrapped.json": json.dumps({"data": RECORDS}),
    "wrapped-lines.json": json.dumps({"data": RECORDS}).replace("[", "[\n"),
    "wrapped-indented.json": json.dumps({"data": RECORDS}, indent=2),
    "wrapped-rows.json": json.dumps({"data": RECORDS}).replace("}, ", "},\n"),
    "a.csv": table(RECORDS),
    "excel.CSV": "\ufeff" + table(RECORDS, ";").replace("\r\n", "\r\n\r\n"),
    "hint.csv": "sep=:\n" + table(RECORDS, ":"),
    "a.tsv.gz": gzip.compress(table(RECORDS, "\t").encode()),
    "a.parquet": parquet(RECORDS),
    "a.parquet.gz": gzip.compress(parquet(RECORDS)),
}


@pytest.mark.parametrize("name", FILES)
def test_each_record_comes_back_in_order_with_its_entities(tag, name):
    found = parsed(tag(name, FILES[name]))
    assert found == with_entities(RECORDS)
    assert list(found[0]) == ["id", "text", "entities"]
    assert found[0]["entities"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
@pytest.mark.parametrize("output", ["b.jsonl.gz", "b.json", "b.parquet", "b.csv", "b.tsv.gz"])
def test_the_outputs_name_gives_its_format(tag, tmp_path, name, output):
    assert tag(name, FILES[name], f"--output {output}") == ""
    assert read_back(tmp_path / output) == with_entities(RECORDS)
    assert {path.name for path in tmp_path.iterdir()} == {name, output}


@pytest.mark.parametrize("output", ["b.jsonl", "b.json", "b.parquet", "b.csv"])
def test_no_records_give_no_records(tag, tmp_path, output):
    empty = parquet(pa.Table.from_pylist(RECORDS)[:0])
    for name, content in {"a.txt": "", "a.jsonl": "\n", "a.csv": "", "a.tsv": "id\ttext\n", "a.pq": empty}.items():
        tag(name, content, f"--output {output}")
        assert read_back(tmp_path / output) == []
        (tmp_path / output).unlink()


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


def test_json_keeps_its_digits_and_a_terminal_gets_no_control_characters(tag, monkeypatch):
    line = '{"n": 0.10000000000000000001, "big": 1e999, "note": "\x9b2J", "text": "to"'
    assert tag("a.jsonl", line + "}", "--threshold 1") == line + ', "entities": []}\n'
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert tag("a.jsonl", line + "}", "--threshold 1") == line.replace("\x9b", "\\u009b") + ', "entities": []}\n'


def test_parquet_keeps_its_types_and_json_loses_no_value(tag, tmp_path):
    columns = {
        "text": pa.array(["Ada"]).dictionary_encode(),
        "small": pa.array([1], pa.int8()),
        "day": [date(2020, 1, 2)],
        "times": pa.array([[{"at": 1}]], pa.list_(pa.struct({"at": pa.timestamp("ns")}))),
        "map": pa.array([[("a", date(2020, 1, 2))]], pa.map_(pa.string(), pa.date32())),
        "raw": [b"\xff\0"],
        "price": [Decimal("0.10")],
        "floats": [[float("inf"), 0.5]],
    }
    content = parquet(pa.table(columns, metadata={"owner": "Ada"}))
    tag("a.parquet", content, "--output b.parquet")
    before, after = (pq.read_table(tmp_path / name) for name in ("a.parquet", "b.parquet"))
    assert after.drop_columns("entities").equals(before)
    assert after.schema.metadata[b"owner"] == b"Ada"
    (record,) = parsed(tag("a.parquet", content))
    times, pairs = [{"at": "1970-01-01 00:00:00.000000001"}], [["a", "2020-01-02"]]
    assert list(record.values())[:-1] == ["Ada", 1, "2020-01-02", times, pairs, "/wA=", "0.10", ["Infinity", 0.5]]
    assert parsed(tag("a.parquet", parquet([{"text": "to", "x": float("nan")}])))[0]["x"] == "NaN"


def test_a_field_that_comes_late_or_widens_is_kept(tag, tmp_path):
    early, late = {"text": "a", "n": 1, "o": {"a": 1}, "l": []}, {"new": True, "o": {"b": "x"}, "n": 0.5, "l": ["y"]}
    content = jsonl([early, early, late | {"text": "b"}])
    tag("a.jsonl", content, "--output b.parquet")
    first, _, last = (list(row.values())[:-1] for row in read_back(tmp_path / "b.parquet"))
    assert (first, last) == (["a", 1, {"a": 1, "b": None}, [], None], ["b", 0.5, {"a": None, "b": "x"}, ["y"], True])
    tag("a.jsonl", content, "--output b.csv")
    first, _, last = (list(row.values())[:-1] for row in read_back(tmp_path / "b.csv"))
    assert (first, last) == (["a", "1", '{"a": 1}', "[]", ""], ["b", "0.5", '{"b": "x"}', '["y"]', "true"])


def test_text_stays_text_in_a_spreadsheet(tag, tmp_path, caplog):
    tag("a.jsonl", jsonl([{"text": "=1+1", "@n": -1.5, "sum": "-1+2"}]), "--output b.csv")
    (row,) = read_back(tmp_path / "b.csv")
    assert list(row.items())[:-1] == [("text", "'=1+1"), ("'@n", "-1.5"), ("sum", "'-1+2")]
    assert "does not run them: 2" in caplog.text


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


def test_records_can_become_conll_or_tasks(tag, tmp_path):
    tag("a.csv", FILES["a.csv"], "--output b.conll")
    assert (tmp_path / "b.conll").read_text("utf-8").startswith(tag("a.txt", TEXTS[0], "--format conll"))
    tasks = json.loads(tag("a.parquet", FILES["a.parquet"], "--format label-studio"))
    assert [task["data"] for task in tasks] == [record for record in RECORDS if record["text"]]


@pytest.mark.parametrize("document", [TEXTS, {"texts": TEXTS}])
def test_each_string_of_a_list_is_a_text(tag, document):
    assert parsed(tag("a.json", json.dumps(document))) == with_entities([{"text": text} for text in TEXTS])


@pytest.mark.parametrize("indent", [None, 2])
def test_one_record_that_holds_a_list_is_not_unwrapped(tag, indent):
    record = {"replies": RECORDS, "text": TEXTS[0]}
    assert parsed(tag("a.json", json.dumps(record, indent=indent))) == with_entities([record])


GOOD = '{"text": "Ada"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", GOOD + "{oops\n" + GOOD, "a.jsonl:2: not JSON"),
        ("a.jsonl", '{"text":\n' + GOOD * 2, "a.jsonl:1: not JSON"),
        ("a.jsonl", GOOD + "\n3\n" + GOOD, "a.jsonl:3: expected a JSON object"),
        ("a.jsonl", '{"id": 1}\n' + GOOD * 2, "a.jsonl:1: there is no field 'text'"),
        ("a.jsonl", '{"text": ["Ada"]}\n' + GOOD * 2, "a.jsonl:1: the text must be a string"),
        ("a.jsonl", GOOD * 2 + '{"text": ["Ada"]}', "a.jsonl:3: the text must be a string"),
        ("a.jsonl", GOOD + '{"text": "a", "b": "\\ud83d"}\n' + GOOD, "a.jsonl:2: a string has half a character"),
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


def test_the_deepest_fields_that_are_written_can_be_read(tag, tmp_path):
    def nested(depth):
        return f'{{"text": "to", "n": {"[" * depth}1{"]" * depth}}}\n'

    for output, depth in {"b.jsonl": 99, "b.parquet": 49}.items():
        assert "nested more than" in tag("a.jsonl", nested(depth + 1), f"--output {output}", status=1)
        tag("a.jsonl", nested(depth), f"--output {output} --threshold 1")
        assert read_back(tmp_path / output) == [json.loads(nested(depth)) | {"entities": []}]


def test_a_file_that_appears_at_the_output_is_kept_and_so_are_the_results(tag, tmp_path, monkeypatch):
    def interrupted(source):
        (tmp_path / "b.jsonl").write_text("another's")
        return read_chunks(source)

    monkeypatch.setattr("hf_neurocrf.bulk.tagging.read_chunks", interrupted)
    message = tag("a.jsonl", jsonl(RECORDS), "--output b.jsonl", status=1)
    assert (tmp_path / "b.jsonl").read_text() == "another's"
    assert read_back(tmp_path / message.split()[-1]) == with_entities(RECORDS)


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


def test_progress_is_shown_on_a_terminal(tag, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    tag("a.csv", FILES["a.csv"])
    assert terminal.getvalue() == ""
    terminal.isatty = lambda: True
    tag("a.csv", FILES["a.csv"])
    assert "tagging: 4 records" in terminal.getvalue()


def test_records_need_no_heavy_package_and_only_parquet_needs_pyarrow(tmp_path):
    (tmp_path / "a.jsonl").write_text(GOOD)
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "datasets", "pyarrow"]))
from hf_neurocrf.cli import main
from hf_neurocrf.inference import taggers
taggers.open_tagger = lambda *_: lambda texts, **_: [[] for _ in texts]
try:
    main("tag model a.jsonl --output b.csv".split())
finally:
    main("tag model a.jsonl --output b.parquet".split())
"""
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert process.stderr == "error: Parquet files and Arrow batches need pyarrow: pip install pyarrow\n"
    assert read_back(tmp_path / "b.csv") == [{"text": "Ada", "entities": []}]


@pytest.mark.slow
def test_workers_give_what_one_process_gives(tag, caplog):
    content = jsonl(RECORDS * 20) + "oops\n" + jsonl(RECORDS)
    alone, together = (tag("a.jsonl", content, f"--on-error skip --workers {workers}") for workers in (1, 2))
    assert alone == together
    assert caplog.text.count("a.jsonl:81: not JSON") == 2


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["command", "worker"])
def test_a_kill_leaves_no_output_and_no_process(tmp_path, victim):
    options = ["--input-format", "jsonl", "--output", tmp_path / "b.jsonl", "--workers", "2"]
    command = [sys.executable, "-m", "hf_neurocrf", "tag", MODEL, *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while not any(path.stat().st_size for path in tmp_path.glob("*/unfinished")):
            print(GOOD * 1024, file=process.stdin, flush=True)
            time.sleep(0.1)
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
        os.kill(process.pid if victim == "command" else workers[0].pid, signal.SIGKILL)
        _, message = process.communicate(GOOD * 4096, timeout=60)  # every child holds stderr open until it ends
    assert len(workers) == 2
    assert not list(tmp_path.rglob("*.jsonl"))
    if victim == "worker":
        assert message.startswith(f"error: the worker process {workers[0].pid} was killed by signal 9")
        assert (process.returncode, len(message.splitlines()), list(tmp_path.iterdir())) == (1, 1, [])


def test_sigterm_leaves_no_draft(tmp_path):
    bundle = ROOT / "tests/saved/bundles-1/window"
    command = [sys.executable, "-m", "hf_neurocrf", "tag", bundle, "--output", tmp_path / "b.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while not any(tmp_path.glob("*/unfinished")):
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


def texts(printed):
    return [record["text"] for record in parsed(printed)]


def test_tsv_lines_that_may_be_one_cell_or_a_row_each_are_refused_until_an_option_says(tag):
    content = 'id\ttext\n1\t"We will win\n2\tHe is 6 ft 2"\n3\t"Titanic"\n'
    assert "say which with --quotes or --no-quotes" in tag("a.tsv", content, status=1)
    assert texts(tag("a.tsv", content, "--no-quotes")) == ['"We will win', 'He is 6 ft 2"', '"Titanic"']
    assert texts(tag("a.tsv", content, "--quotes")) == ["We will win\n2\tHe is 6 ft 2", "Titanic"]
    assert "give --no-quotes" in tag("a.tsv", content.replace('2"', '2" tall'), status=1)


def test_a_row_of_blank_cells_is_a_record(tag):
    assert texts(tag("a.csv", "text\nParis\n \n\nRome\n")) == ["Paris", " ", "Rome"]
    assert texts(tag("a.tsv", "id\ttext\n1\tParis\n\t\n \n3\tRome\n")) == ["Paris", "", "Rome"]


@pytest.mark.parametrize("wrap", [lambda value: [value], lambda value: {"a": [None, {"b": value}]}])
def test_a_nested_boolean_never_becomes_a_number(tag, wrap):
    records = [{"text": "a", "m": wrap(value)} for value in (1.5, True)]
    assert "both numbers and booleans" in tag("a.jsonl", jsonl(records), "--output b.parquet", status=1)


def test_json_lines_under_another_name_are_not_taken_for_text(tag):
    assert texts(tag("a.jl", jsonl(RECORDS))) == TEXTS
    assert "only gzip" in tag("a.jsonl.bz2", b"BZh", status=1)
    assert "give --input-format jsonl" in tag("a.jsonl.1", jsonl(RECORDS), status=1)
    assert texts(tag("a.jsonl.1", jsonl(RECORDS), "--input-format jsonl")) == TEXTS
    assert texts(tag("a.jsonl.1", GOOD, "--input-format lines")) == [GOOD.strip()]
