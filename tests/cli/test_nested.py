"""Spans inside spans, from a file to the commands' outputs."""

import json
import logging
from itertools import permutations

import pytest
from datasets import Dataset

from hf_neurocrf import Columns, DatasetSentences, NeuroCRFError, only_types, read_corpus
from tests.invented import export, nested_texts
from tests.tiny import ROOT

MODEL = ROOT / "tests/saved/format-3/window-nested"
CHIEF = "we met the chief of Bank of Norbury on day 7"
ROWS = [
    [("Kestrel", "NNP", "B-ORG", "B-PER"), ("Bank", "NNP", "I-ORG", "O"), ("of", "IN", "I-ORG", "O")],
    [("Ada", "NNP", "B-PER", "O"), ("left", "VBD", "O", "O")],
]
ROWS[0] += [("Norbury", "NNP", "I-ORG", "B-LOC"), ("fell", "VBD", "O", "O")]
SPANS = [[("Kestrel", "PER"), ("Kestrel Bank of Norbury", "ORG"), ("Norbury", "LOC")], [("Ada", "PER")]]


def spans_of(sentences):
    texts = (each.as_text() for each in sentences)
    return [[(text[start:stop], kind) for start, stop, kind in sorted(spans)] for text, spans in texts]


def table(path, order=(0, 1, 2, 3), header="", rows=ROWS):
    lines = ("".join("\t".join(row[n] for n in order) + "\n" for row in sentence) for sentence in rows)
    path.write_text(header + "\n".join(lines))
    return path


def as_records():
    return [
        dict(zip(["tokens", "pos", "ner_tags", "nested"], map(list, zip(*rows, strict=True)), strict=True))
        for rows in ROWS
    ]


@pytest.mark.parametrize("chosen", [None, [3, 4], (-1, -2)])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 1, 3, 2)])
def test_several_columns_of_span_tags_give_all_their_spans(tmp_path, caplog, order, chosen):
    caplog.set_level(logging.WARNING, "hf_neurocrf")
    sentences = read_corpus(table(tmp_path / "data.tsv", order), Columns(tag=chosen))
    assert spans_of(sentences) == SPANS
    assert not caplog.text
    assert sentences[0].tags == ["B-ORG", "I-ORG", "I-ORG", "I-ORG", "O"]
    assert not sentences[0].columns


def test_so_do_named_columns_and_lists_in_records_unless_one_is_chosen(tmp_path):
    named = table(tmp_path / "data.tsv", header="word\tpos\tner\tnested\n")
    (records := tmp_path / "data.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in as_records()))
    for path, outer in [(named, "ner"), (records, "ner_tags")]:
        assert spans_of(read_corpus(path)) == spans_of(read_corpus(path, Columns(tag=[outer, "nested"]))) == SPANS
        assert spans_of(read_corpus(path, Columns(tag=outer))) == [SPANS[0][1:2], SPANS[1]]
        with_pos = read_corpus(path, Columns(extra={"pos": "pos"}))
        assert spans_of(with_pos) == SPANS
        assert list(with_pos[0].columns) == ["pos"]
        assert spans_of(only_types(with_pos, ["PER", "LOC"])) == [SPANS[0][::2], SPANS[1]]


@pytest.mark.parametrize(
    "other",
    ["B-NP I-NP B-PP B-NP B-VP", "B-ORG I-ORG I-ORG I-ORG B-PER", "B-bank I-bank I-bank I-bank O"],
    ids=["chunks", "predictions", "finer types"],
)
def test_other_columns_of_span_tags_are_no_layers(tmp_path, other):
    rows = [[(word, tag, outer) for (word, _, outer, _), tag in zip(ROWS[0], other.split(), strict=True)]]
    assert spans_of(read_corpus(table(tmp_path / "data.txt", (0, 1, 2), rows=rows))) == [SPANS[0][1:2]]


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_a_column_for_each_type_gives_every_type_in_any_order(tmp_path, order):
    rows = [[("Bank", "B-ORG", "O", "O"), ("of", "I-ORG", "O", "O"), ("Tarn", "I-ORG", "O", "B-LOC")]]
    rows.append([("Ada", "O", "B-PER", "O")])
    found = spans_of(read_corpus(table(tmp_path / "data.txt", (0, *order), rows=rows)))
    assert found == [[("Bank of Tarn", "ORG"), ("Tarn", "LOC")], [("Ada", "PER")]]


def test_a_header_tells_predictions_from_layers_and_a_dense_column_draws_a_warning(tmp_path, caplog):
    assert not read_corpus(table(tmp_path / "data.tsv", header="word\tpos\tgold\tpredicted\n"))[0].inner_spans()
    rows = [[(word, "B-SN" if word == "Kestrel" else "I-SN", inner) for word, _, _, inner in ROWS[0]]] * 50
    assert not read_corpus(table(tmp_path / "dense.txt", (0, 1, 2), rows=rows))[0].inner_spans()
    assert "column2 is taken for chunks" in caplog.text


def test_spans_whose_inner_tags_are_unknown_teach_nothing_wrong(tmp_path, caplog):
    rows = [ROWS[0], [(*row[:3], "?" if row[0] == "Norbury" else row[3]) for row in ROWS[0]]]
    sentences = read_corpus(table(tmp_path / "data.tsv", rows=rows), Columns(tag=[3, 4], unknown_tag="?"))
    assert sentences[1].tags == ["", "", "", "", "O"]
    assert "leaves one unlabelled: 2" in caplog.text


def test_a_file_of_several_columns_scores_full_marks_against_itself(run, tmp_path):
    path = table(tmp_path / "data.tsv")
    assert json.loads(run("score", path, path, "--json"))["f1"] == 1


def test_what_cannot_be_joined_is_refused(run, tmp_path):
    path = table(tmp_path / "data.tsv")
    with pytest.raises(NeuroCRFError, match=r"span tags can be joined|not part of"):
        read_corpus(path, Columns(tag=[2, 3]))
    with pytest.raises(NeuroCRFError, match="one column of tags"):
        DatasetSentences(Dataset.from_list(as_records()), Columns(tag=["ner_tags", "nested"]))
    assert "give one --tag-column" in run("score", path, "--tag-column", 3, "--tag-column", 4, status=1)


def test_the_option_may_repeat_for_a_file_or_a_dataset(run, tmp_path):
    Dataset.from_list(as_records()).save_to_disk(tmp_path / "dataset")
    from_file = [table(tmp_path / "data.tsv"), "--tag-column", 3, "--tag-column", 4]
    from_dataset = ["--dataset", tmp_path / "dataset", "--tag-column", "ner_tags", "--tag-column", "nested"]
    for source in (from_file, from_dataset):
        found = json.loads(run("stats", *source, "--json"))
        assert (found["types"], found["inner_segments"]) == ({"LOC": 1, "ORG": 1, "PER": 2}, 2)


def test_a_model_reads_its_own_columns_again(run, tmp_path):
    rows = [[(str(n), *row) for row in rows] for n in range(2) for rows in ROWS]
    path = table(tmp_path / "data.tsv", (1, 3, 4, 2), rows=rows)
    run("train", "--train", path, "--tag-column", 2, "--tag-column", 3, "--epochs", 1, "--output", tmp_path / "model")
    assert json.loads(run("evaluate", tmp_path / "model", path, "--json"))["inner"]["gold"] == 4


@pytest.mark.parametrize("name", ["out.conll", "out.csv", "out.jsonl", "out.parquet"])
def test_convert_keeps_every_column_of_spans(run, tmp_path, caplog, name):
    run("convert", table(tmp_path / "data.tsv"), tmp_path / name)
    assert spans_of(read_corpus(tmp_path / name)) == SPANS
    assert "overlap" not in caplog.text


def test_a_format_that_cannot_hold_overlaps_says_so(run, tmp_path, caplog):
    corpus = nested_texts(9)
    gold, inner = export(tmp_path / "gold.jsonl", corpus), sum(len(each.inner_spans()) for each in corpus)
    run("convert", gold, tmp_path / "gold.conll")
    assert f"tags cannot hold the {inner} spans that overlap" in caplog.text
    run("evaluate", MODEL, gold, "--predictions", tmp_path / "found.conll")
    assert "found.conll has only the outermost" in caplog.text
    (tmp_path / "texts.txt").write_text(CHIEF)
    assert run("tag", MODEL, tmp_path / "texts.txt", "--format", "conll").count("-PER") == 6
    assert "the tags have only the outermost" in caplog.text


def test_tag_gives_spans_inside_spans_or_the_outermost(run, tmp_path):
    (path := tmp_path / "texts.txt").write_text(CHIEF)
    assert (
        run("tag", MODEL, path, "--format", "text") == "we met [the chief of [Bank of [Norbury]LOC]ORG]PER on day 7\n"
    )
    assert [each["entity_group"] for each in json.loads(run("tag", MODEL, path))["entities"]] == ["PER", "ORG", "LOC"]
    assert [each["entity_group"] for each in json.loads(run("tag", MODEL, path, "--outermost"))["entities"]] == ["PER"]


def test_evaluate_and_score_report_inner_and_outer_spans_apart(run, tmp_path, caplog):
    start = CHIEF.index("the")
    spans = [[start, 35, "PER"], [28, 35, "LOC"], [start, start + 9, "PER"], [0, 2, "PER"]]
    (gold := tmp_path / "gold.jsonl").write_text(json.dumps({"text": CHIEF, "label": spans}))
    found = json.loads(run("evaluate", MODEL, gold, "--json", "--predictions", tmp_path / "found.jsonl"))
    assert found["inner"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "gold": 2, "predicted": 2}
    assert found["outer"] == {"precision": 1, "recall": 0.5, "f1": pytest.approx(2 / 3), "gold": 2, "predicted": 1}
    assert json.loads(run("score", tmp_path / "found.jsonl", "--json"))["inner"] == found["inner"]
    assert "inner spans" in run("evaluate", MODEL, gold)
    assert "--outermost" not in caplog.text
    outermost = json.loads(run("evaluate", MODEL, gold, "--json", "--outermost"))
    assert (outermost["precision"], outermost["recall"]) == (1, 0.5)
    assert "inner" not in outermost


def test_a_nested_model_on_flat_labels_advises_the_outermost(run, tmp_path, caplog):
    gold = export(tmp_path / "gold.jsonl", nested_texts(9, keep=lambda _, is_inner: not is_inner))
    assert json.loads(run("evaluate", MODEL, gold, "--json"))["f1"] < 1
    assert "give --outermost" in caplog.text
    assert json.loads(run("evaluate", MODEL, gold, "--json", "--outermost"))["f1"] == 1
    nested = export(tmp_path / "nested.jsonl", nested_texts(9))
    assert json.loads(run("evaluate", MODEL, nested, "--json", "--outermost", "--types", "LOC,PER"))["f1"] == 1
