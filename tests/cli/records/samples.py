"""Records in each format, and what tagging them should give."""

import csv
import gzip
import io
import json
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_neurocrf.inference.taggers import open_tagger
from tests.tiny import ROOT

MODEL = ROOT / "tests/saved/window-low-rank"
TEXTS = ["Ada Okafor left Paris.", 'Bo said, "no";\nAda\tleft', "", "Zo\u00eb came\rto New York"]
RECORDS = [{"id": str(number), "text": text} for number, text in enumerate(TEXTS)]
GOOD = '{"text": "Ada"}\n'
opened = cache(open_tagger)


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


def texts(printed):
    return [record["text"] for record in parsed(printed)]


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
