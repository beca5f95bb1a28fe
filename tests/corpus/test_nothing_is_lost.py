"""Texts, spans, documents and other fields survive writing and reading, or a warning says that they did not."""

import json
import tempfile
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_neurocrf import Columns, NeuroCRFError, Sentence, read_corpus, sentence_from_text, write_corpus
from hf_neurocrf.corpus import convert, writing
from tests.corpus.test_other_tools import lines

OF_TEXTS = ["json", "jsonl", "parquet", "spans", "label-studio"]
OF_WORDS = ["conll", "conllu", "csv", "tsv"]
TEXT = "Hello, Dr. Ada Okafor!\n\nShe joined (Bank of Lisbon)."
SPANS = [(11, 21, "PER"), (36, 50, "ORG"), (44, 50, "LOC")]
NESTED = lines({"id": 1, "text": TEXT, "label": SPANS})
DOCUMENTS = (
    "doc_id,sentence_id,word,tag\nA,1,Ada,B-PER\nA,1,left,O\nA,2,She,O\nA,2,ran,O\n"
    "B,3,Bob,B-PER\nB,3,sat,O\nB,4,He,O\nB,4,slept,O\n"
)


def through(folder, sentences, *formats):
    """Write the sentences in each format in turn, and return what the last file holds."""
    for number, format in enumerate(formats):
        write_corpus(path := Path(folder, f"{number}.{format}"), sentences)
        sentences = read_corpus(path, keep_all=True)
    return sentences


def documents(sentences):
    return [sentence.document and sentence.document.removeprefix(f"{sentence.file}, ") for sentence in sentences]


def sizes(sentences):
    return [len(list(run)) for _, run in groupby(sentence.document for sentence in sentences)]


def records(path):
    return list(map(json.loads, path.read_text().splitlines()))


@st.composite
def texts(draw):
    pieces = st.sampled_from(["Ada", "IL-2", "(x)", ".", "北京", "👍", " ", "  ", "\n\n", "\r\n", "\u00a0", '"'])
    text = "".join(draw(st.lists(pieces, min_size=1, max_size=6).filter(lambda parts: "".join(parts).strip())))
    solid = st.sampled_from([offset for offset, character in enumerate(text) if not character.isspace()])
    edges = st.tuples(solid, solid, st.sampled_from(["X", "Y", "Job Title"]))
    spans = {(min(a, b), max(a, b) + 1, kind) for a, b, kind in draw(st.lists(edges, max_size=4))}
    return text, sorted(spans)


FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "id": st.integers(0, 9),
        "cats": st.lists(st.sampled_from(["news", "_"]), max_size=3),
        "meta": st.fixed_dictionaries({"source": st.sampled_from(["", "web"])}),
        "content": st.just("no text of ours"),
    },
)
NAMES = st.lists(st.sampled_from(["A", "b c", "0", "=1", "é,\"'"]), min_size=4, max_size=4) | st.just([None] * 4)


@settings(max_examples=60)
@given(st.lists(st.tuples(texts(), FIELDS), min_size=1, max_size=4), NAMES, st.permutations(OF_TEXTS))
def test_texts_spans_documents_and_fields_survive_the_formats_that_hold_them(corpus, names, formats):
    sentences = [
        replace(sentence_from_text(*text), notes=fields, document=name)
        for (text, fields), name in zip(corpus, names, strict=False)
    ]
    with tempfile.TemporaryDirectory() as folder:
        found = through(folder, sentences, *formats)
    assert [(each.source.text, sorted(each.source.spans)) for each in found] == [text for text, _ in corpus]
    assert documents(found) == names[: len(corpus)]
    others = [{name: value for name, value in (s.notes | s.columns).items() if name != "doc_id"} for s in found]
    assert others == [fields for _, fields in corpus]


@settings(max_examples=20)
@given(
    NAMES, st.permutations(OF_TEXTS + OF_WORDS), st.lists(st.sampled_from(["Ada", "-", "#"]), min_size=4, max_size=4)
)
def test_the_documents_of_words_and_tags_survive_every_format(names, formats, words):
    sentences = [Sentence([a, "x"], ["B-X", "O"], document=name) for a, name in zip(words, names, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        found = through(folder, sentences, *formats)
    assert [(each.words, each.tags) for each in found] == [(each.words, each.tags) for each in sentences]
    assert documents(found) == names


@pytest.mark.parametrize("keep_all", [False, True])
@pytest.mark.parametrize("format", OF_TEXTS)
def test_a_text_keeps_its_spacing_and_its_nested_spans(read, tmp_path, caplog, format, keep_all):
    sentences = read(NESTED, keep_all=keep_all)
    warnings = caplog.messages
    write_corpus(path := tmp_path / f"a.{format}", sentences)
    assert caplog.messages == warnings
    (found,) = read_corpus(path)
    assert (found.annotation.text, found.annotation.spans, found.notes) == (TEXT, SPANS, {"id": 1})


@pytest.mark.parametrize("format", OF_TEXTS)
def test_a_text_keeps_its_own_tokens_and_columns_beside_lists_of_words(read, tmp_path, format):
    text = {"text": "IL-2  binds", "tokens": ["IL-2", "binds"], "pos": ["N", "V"], "spans": [[0, 4, "X"], [0, 2, "Y"]]}
    content = lines(text, {"tokens": ["Ada"], "pos": ["N"], "tags": ["B-X"]})
    sentences = read(content, Columns(extra={"pos": "pos"}))
    found = through(tmp_path, sentences, format)
    assert (found, found[0].source) == (sentences, sentences[0].source)


def test_changed_tags_change_the_spans_and_changed_words_draw_a_warning(tmp_path, caplog):
    text = sentence_from_text("Ada,  Bo", [(0, 3, "PER")])
    retagged, reworded = replace(text, tags=["O", "O", "B-X"]), replace(text, words=["ada", ",", "bo"])
    first, second = through(tmp_path, [retagged, reworded], "jsonl")
    assert (first.source.text, first.source.spans, second) == ("Ada,  Bo", [(6, 8, "X")], reworded)
    assert "1 texts with character spans are written as lists" in caplog.text


def test_lists_of_words_can_be_asked_for_and_keep_their_records_own_text(read, tmp_path, caplog):
    write_corpus(tmp_path / "a.jsonl", [sentence_from_text("Ada!", [(0, 3, "PER")])], as_tags=True)
    assert records(tmp_path / "a.jsonl") == [{"tokens": ["Ada", "!"], "tags": ["B-PER", "O"]}]
    assert "1 texts with character spans are written as lists" in caplog.text
    listed = read(lines({"text": "Ada!", "tokens": ["Ada", "!"], "tags": ["B-PER", "O"]}), keep_all=True)
    assert through(tmp_path, listed, "spans")[0].source.text == "Ada!"


@pytest.mark.parametrize("change", [{"text": f"{TEXT} "}, {"spans": SPANS[:2]}], ids=["text", "span"])
def test_a_writer_that_changed_a_text_or_a_span_would_leave_no_file(read, tmp_path, monkeypatch, change):
    def faulty(path, sentences, *options):
        writing.write_file(path, [replace(each, source=replace(each.source, **change)) for each in sentences], *options)

    monkeypatch.setattr(convert, "write_file", faulty)
    with pytest.raises(NeuroCRFError, match="cannot hold"):
        write_corpus(tmp_path / "a.spans", read(NESTED))
    assert not (tmp_path / "a.spans").exists()


def test_a_writer_that_lost_the_documents_would_draw_a_warning(read, tmp_path, monkeypatch, caplog):
    def faulty(path, sentences, *options):
        writing.write_file(path, [replace(each, document=None) for each in sentences], *options)

    monkeypatch.setattr(convert, "write_file", faulty)
    write_corpus(tmp_path / "b.csv", read(DOCUMENTS, name="a.csv"))
    assert "the name of a document, which 4" in caplog.text
    assert "the start of a document, which 2" in caplog.text


@pytest.mark.parametrize("keep_all", [False, True])
@pytest.mark.parametrize("format", OF_TEXTS + OF_WORDS)
def test_a_tables_documents_come_back(read, tmp_path, caplog, format, keep_all):
    found = through(tmp_path, read(DOCUMENTS, name="a.csv", keep_all=keep_all), format, "csv")
    assert documents(found) == list("AABB")
    rows = [line.split(",") for line in (tmp_path / "1.csv").read_text().splitlines()]
    assert "".join(f"{','.join([*row[:3], row[-1]])}\n" for row in rows) == DOCUMENTS  # CoNLL-U adds its columns
    assert not [message for message in caplog.messages if "cannot hold" in message and "sentence_id" not in message]


@pytest.mark.parametrize("format", OF_TEXTS + OF_WORDS)
def test_documents_stay_apart_whatever_their_names(read, tmp_path, format):
    two_files = [*read(DOCUMENTS, name="a.csv")[:2], *read(DOCUMENTS, name="b.csv")[:2]]
    names = [None, None, 0, 0, "0", (1, 2), (1, 2), "a\nb", "# x", "", None]
    sentences = [*two_files, *(Sentence(["a"], ["B-X"], document=name) for name in names)]
    assert sizes(through(tmp_path, sentences, format)) == [2, 2, 1, 1, 2, 1, 2, 1, 1, 1, 1]


@pytest.mark.parametrize("format", ["jsonl", "conll", "conllu"])
@pytest.mark.parametrize("notes", [{"doc_id": 7}, {"comments": ["# newdoc id = 7"]}])
def test_a_sentences_document_overrules_its_notes(tmp_path, format, notes):
    sentences = [Sentence(["a"], ["B-X"], notes=notes, document=name) for name in "AAB"]
    assert documents(through(tmp_path, sentences, format)) == list("AAB")


def test_part_of_a_conll_file_keeps_its_marks_and_gains_no_names(read, tmp_path, caplog):
    one = "-DOCSTART- O\n\nAda B-PER\n\nleft O\n\n"
    write_corpus(tmp_path / "b.conll", read(one * 3)[2:])
    assert ((tmp_path / "b.conll").read_text(), caplog.text) == (one * 2, "")


@pytest.mark.parametrize("format", ["jsonl", "spans"])
@pytest.mark.parametrize(
    "given",
    [
        [
            {"id": 1, "text": "Ada Okafor", "cats": ["people", "news"], "label": [[0, 10, "PER"]]},
            {"id": 2, "text": "Bob flew to Lisbon.", "cats": ["travel"], "label": [[0, 3, "PER"]]},
        ],
        [
            {"tokens": ["Ada", "Okafor"], "tags": ["B-PER", "I-PER"], "cats": ["people", "news"]},
            {"tokens": ["Bob", "flew"], "tags": ["B-PER", "O"], "cats": ["travel"]},
            {"tokens": ["No"], "tags": ["O"]},
        ],
    ],
    ids=["texts", "words"],
)
def test_a_records_own_list_is_no_column(read, tmp_path, caplog, given, format):
    sentences = read(lines(*given), keep_all=True)
    assert not any(sentence.columns for sentence in sentences)
    write_corpus(tmp_path / "b.jsonl", sentences, format)
    assert [each.get("cats") for each in records(tmp_path / "b.jsonl")] == [each.get("cats") for each in given]
    assert not caplog.text


@pytest.mark.parametrize("format", ["jsonl", "parquet", "spans"])
def test_doccanos_categories_stay_beside_its_entities(read, tmp_path, format):
    content = lines(
        {"text": "Ada", "label": ["news"], "entities": [[0, 3, "PER"]]}, {"text": "a b", "label": ["x"], "entities": []}
    )
    found = through(tmp_path, read(content, keep_all=True), format)
    assert [(each.notes, each.source.spans) for each in found] == [
        ({"label": ["news"]}, [(0, 3, "PER")]),
        ({"label": ["x"]}, []),
    ]


def test_spans_that_were_not_chosen_are_not_mixed_with_those_that_were(read, tmp_path, caplog):
    content = lines({"text": "a b", "spans": [[0, 1, "X"]], "entities": [[2, 3, "Y"]]})
    (found,) = through(tmp_path, read(content, Columns(tag="spans"), keep_all=True), "jsonl")
    assert (found.source.spans, found.notes) == ([(0, 1, "X")], {"data_entities": [[2, 3, "Y"]]})
    assert "the field entities" in caplog.text


def test_gliners_overlapping_spans_are_kept_as_those_of_characters_are(read):
    (by_words,) = read(lines({"tokenized_text": ["IL-2", "gene", "binds"], "ner": [[0, 1, "DNA"], [0, 0, "protein"]]}))
    assert (by_words.words, by_words.tags) == (["IL-2", "gene", "binds"], ["B-DNA", "I-DNA", "O"])
    assert by_words.annotation.text == "IL-2 gene binds"
    assert by_words.annotation.spans == [(0, 4, "protein"), (0, 9, "DNA")]


@pytest.mark.parametrize("name", ["text", "content", "body", "document", "sentence", "data"])
def test_a_text_is_found_under_any_usual_name_and_names_no_document(read, name):
    (sentence,) = read(lines({name: "Ada left", "label": [[0, 3, "PER"]]}), name="a.jsonl")
    assert (sentence.annotation.text, sentence.tags, sentence.document) == ("Ada left", ["B-PER", "O"], None)


@pytest.mark.parametrize("document", ["Minutes of May", 7])
def test_a_name_in_document_is_not_taken_for_the_text_in_data(read, document):
    (found,) = read(lines({"data": "Ada left", "document": document, "label": [[0, 3, "PER"]]}))
    assert found.annotation.text == "Ada left"
