"""Seeded properties of writing and reading, and what `convert` says that it loses."""

import csv
import gzip
import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_neurocrf import Columns, NeuroCRFError, Sentence, change_scheme, read_corpus, write_corpus
from hf_neurocrf.corpus.formats import registry
from hf_neurocrf.corpus.writing import write_file
from hf_neurocrf.tags.schemes import SCHEMES
from tests.corpus.test_tables import conllu
from tests.tiny import LABELS, SHARED, WITH_POS, needs_shared_data

FORMATS = [name for name, format in registry.FORMATS.items() if format.can_write]
AWKWARD = ['"', '""', '"a"', "'", "'-", ",", ";", "#", "#x", "=1+1", "-", "@a", "NA", "1", "_", "a b", "word", "é👍"]
LOSSLESS = ["IOB1", "IOB2", "BIOES", "BILOU", "BMES"]


def corpora(words):
    def sentence(rows):
        words, tags, values = map(list, zip(*rows, strict=True))
        return Sentence(words, SCHEMES["IOB2"].rewrite(tags), {"xpos": values})

    rows = st.lists(st.tuples(words, st.sampled_from(LABELS), st.sampled_from(["N", ",", "-"])), min_size=1, max_size=5)
    return st.lists(rows.map(sentence), min_size=1, max_size=4)


def round_trip(sentences, format, suffix=""):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"corpus.{format}{suffix}")
        write_corpus(path, sentences)
        columns = Columns(1, extra={"xpos": 2}) if format == "conll" else Columns(extra={"xpos": "xpos"})
        return read_corpus(path, columns)


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=40)
@given(corpus=corpora(st.sampled_from(AWKWARD)), scheme=st.sampled_from(LOSSLESS), suffix=st.sampled_from(["", ".gz"]))
def test_every_scheme_and_format_round_trips(format, corpus, scheme, suffix):
    written = change_scheme(corpus, scheme, "IOB2")
    found = round_trip(written, format, suffix)
    assert found == (corpus if format in ("spans", "label-studio") else written)
    assert change_scheme(written, "IOB2", scheme) == corpus


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=40)
@given(corpus=corpora(st.text(max_size=3)))
def test_any_word_round_trips_or_is_refused(format, corpus):
    if format in ("json", "jsonl", "parquet"):
        assert round_trip(corpus, format) == corpus
    with suppress(NeuroCRFError):
        assert round_trip(corpus, format) == corpus


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=150)
@given(data=st.data(), suffix=st.sampled_from(["", "", "", ".gz"]), keep_all=st.booleans())
def test_a_mutated_file_gives_a_result_or_our_error(format, data, suffix, keep_all):
    pieces = st.sampled_from(
        [b"", *b'" , ; [ ] { } : # - 0 9 _ null [] {} true \\ \xff \x00 "" 1.5'.split(), b"\n", b"\t", b" "]
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"corpus.{format}{suffix}")
        write_corpus(path, WITH_POS[1:4:2])
        content = bytearray(path.read_bytes())
        for _ in range(data.draw(st.integers(1, 4))):
            start = data.draw(st.integers(0, len(content)))
            content[start : start + data.draw(st.sampled_from([0, 1, 1, 2, 5, 12, 999]))] = data.draw(pieces)
        path.write_bytes(content)
        with suppress(NeuroCRFError):
            assert all(len(s.words) == len(s.tags) for s in read_corpus(path, keep_all=keep_all))


@settings(max_examples=300)
@given(
    records=st.lists(
        st.dictionaries(
            st.sampled_from(["tokens", "tags", "text", "label", "spans", "answer", "word", "sentence_id"]),
            st.recursive(
                st.sampled_from([None, 0, 1, 1.5, True, "", "a", "a b", "O", "B-X"]),
                lambda inner: (
                    st.lists(inner, max_size=3)
                    | st.dictionaries(st.sampled_from(["start", "end", "label", "text"]), inner)
                ),
                max_leaves=6,
            ),
        ),
        max_size=3,
    )
)
def test_json_of_any_shape_gives_a_result_or_our_error(records):
    with tempfile.TemporaryDirectory() as folder, suppress(NeuroCRFError):
        Path(folder, "a.json").write_text(json.dumps(records))
        assert any(s.words for s in read_corpus(Path(folder, "a.json"), keep_all=True))


@pytest.mark.parametrize("between", ["conllu", "jsonl", "parquet"])
def test_conllu_keeps_its_comments_ranges_and_other_fields(tmp_path, between, caplog):
    text = "# newdoc\n# text = Don't\n" + conllu("1-2 Don't", "1 Do do AUX VBP", "1.1 go", "2 n't not PART RB X=1", "")
    (tmp_path / "a.conllu").write_text(text)
    write_corpus(tmp_path / f"b.{between}", read_corpus(tmp_path / "a.conllu", Columns(tag="xpos"), keep_all=True))
    write_corpus(
        tmp_path / "c.conllu",
        read_corpus(tmp_path / f"b.{between}", Columns(tag="xpos" if between == "conllu" else None), keep_all=True),
    )
    assert (tmp_path / "c.conllu").read_text() == text
    assert not caplog.text


def test_conll_columns_come_back_byte_for_byte(tmp_path):
    """The middle columns, the document marker and IOB1's tags all survive a trip through JSON Lines and gzip."""
    text = '-DOCSTART- -X- -X- O\n\nAda NNP I-NP I-PER\nBo NNP B-NP B-PER\n" " O O\n\n# # I-NP O\n5 CD I-NP O\n\n'
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode()))
    write_corpus(tmp_path / "between.jsonl", read_corpus(tmp_path / "a.txt.gz", keep_all=True))
    write_corpus(tmp_path / "b.txt.gz", read_corpus(tmp_path / "between.jsonl", keep_all=True))
    assert gzip.decompress((tmp_path / "b.txt.gz").read_bytes()).decode() == text


def test_spans_keep_their_text_and_other_fields(tmp_path, read):
    record = {"text": " Ada,\nleft ", "label": [[1, 4, "PER"]], "id": 7}
    write_corpus(tmp_path / "b.jsonl", read(json.dumps(record), name="a.jsonl", keep_all=True), "spans")
    found = json.loads((tmp_path / "b.jsonl").read_text())
    assert (found["text"], found["id"]) == (record["text"], 7)
    assert found["spans"] == [{"start": 1, "end": 4, "token_start": 0, "token_end": 0, "label": "PER"}]


def test_what_a_target_cannot_hold_is_named(tmp_path, caplog):
    corpus = [Sentence(["a", "b", "c"], ["B-X", "B-X", "I-Y"], {"chunk": list("ABC")}, {"id": 1}), Sentence([], [])]
    write_corpus(tmp_path / "a.conllu", change_scheme(corpus, "IO", "IOB2"))
    assert change_scheme([Sentence(["a", "b"], ["B-X", ""])], "BIOES")[0].tags == ["", ""]
    expected = ["1 transitions", "1 spans merged", "empty list of words", "column chunk", "field id", "1 tags beside"]
    assert all(part in message for part, message in zip(expected, caplog.messages, strict=True))


@pytest.mark.parametrize(
    ("name", "word", "tag", "message"),
    [("a.conll", "a\nb", "O", "cannot hold"), ("a.csv", " a", "O", "cannot hold"), ("a.spans", "a", "NOUN", "plain")],
)
def test_a_word_or_tag_that_would_change_leaves_no_file(tmp_path, name, word, tag, message):
    with pytest.raises(NeuroCRFError, match=message):
        write_corpus(tmp_path / name, [Sentence([word], [tag])])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_no_cell_is_a_formula(tmp_path, name, delimiter):
    corpus = [Sentence(["=HYPERLINK(1)", "@a", "'=b", "-"], ["+X", "-X", "Y", "Y"])]
    write_corpus(tmp_path / name, corpus)
    with (tmp_path / name).open() as file:
        assert not [cell for row in csv.reader(file, delimiter=delimiter) for cell in row if cell[0] in "=+-@"]
    assert read_corpus(tmp_path / name) == corpus


@pytest.mark.parametrize("format", ["conll", "conllu", "csv", "jsonl"])
def test_writing_copies_each_sentence_once(tmp_path, monkeypatch, format):
    """A copy checks every cell again, which costs more than writing the cell."""
    corpus, copies = [replace(sentence, document="A") for sentence in WITH_POS], []
    monkeypatch.setattr(Sentence, "__post_init__", lambda sentence: copies.append(sentence))
    write_file(tmp_path / "a", corpus, format)
    assert len(copies) <= len(corpus)


@needs_shared_data
@pytest.mark.parametrize("name", ["ud_ewt/test.conllu.gz", "conll2000/test.txt.gz"])
def test_a_public_corpus_comes_back_byte_for_byte(tmp_path, name):
    write_corpus(tmp_path / "between.jsonl", read_corpus(SHARED / name, keep_all=True))
    write_corpus(tmp_path / Path(name).name, read_corpus(tmp_path / "between.jsonl", keep_all=True))
    assert gzip.decompress((tmp_path / Path(name).name).read_bytes()) == gzip.decompress((SHARED / name).read_bytes())
