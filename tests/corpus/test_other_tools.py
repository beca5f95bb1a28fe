"""What annotation tools export and public corpora hold. The small files in `files` are model-labelled."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_neurocrf import Columns, NeuroCRFError, read_corpus, train, write_corpus
from hf_neurocrf.tags.spans import read_spans

FILES = Path(__file__).with_name("files")
ADA = ["PER Ada Okafor", "LOC Lisbon"]
# Each file's options, its numbers of sentences and words, and its spans.
READABLE = {
    "utf16_offsets.jsonl": ({}, 1, 11, ADA),
    "crlf_offsets.jsonl": ({}, 1, 12, ADA),
    "label_studio.json": ({}, 1, 6, ADA),
    "label_studio_min.json": ({}, 1, 6, ADA),
    "spacy_pairs.json": ({}, 1, 3, ["PER Ada", "LOC Lisbon"]),
    "brat.ann": ({}, 1, 3, ["PER Ada", "LOC Lisbon"]),
    "gliner.json": ({}, 1, 3, ["person Ada Okafor"]),
    "integer_tags.jsonl": ({"label_names": ["O", "B-PER", "I-PER", "B-LOC"]}, 2, 5, ADA),
    "string_rows.jsonl": ({}, 2, 5, ADA),
    "suffix_tags.conll": ({}, 2, 8, ["PER Ada Okafor", "LOC New York", "PER Bo"]),
    "ner_in_misc.conllu": ({"columns": Columns(tag="misc.name")}, 1, 5, ["PER Ada", "LOC Oslo"]),
    "ranges.conllup": ({}, 3, 12, ["LOC Prado"] * 3),
    "hash_comment_silent.conll": ({}, 2, 4, ["PER Ada", "PER Bo"]),
    "comment_ends_in_quote.iob2": ({}, 2, 7, ["PER Ada", "PER Bo"]),
    "germeval.tsv": ({"columns": Columns(tag=3)}, 2, 7, ["PER Ada", "LOC Bonn", "ORG Uni Bonn"]),
    "double_hash_comments.tsv": ({}, 1, 6, ["PS B o"]),
    "hipe.tsv": ({"columns": Columns(tag="NE-COARSE-LIT")}, 1, 4, ["pers Ada", "pers Bo"]),
    "empty_word.conll": ({"on_error": "skip"}, 2, 4, ["PER Ada", "PER Bo"]),
    "blank_token.conll": ({"on_error": "skip"}, 1, 2, ["PER Ada"]),
    "tag_first.bio": ({"columns": Columns(tag=1)}, 2, 10, ["GENRE space westerns", "ACTOR ada okafor", "YEAR 1971"]),
    "ls_label_space.conll": ({}, 2, 8, ["Job Title head nurse", "City Lisbon"]),
    "other_keys_presidio.json": ({}, 2, 9, ["PERSON Nora Lindqvist", "GPE Oslo"]),
    "other_keys_rasa.json": ({}, 2, 8, ["place airport"]),
    "inline.txt": ({}, 3, 17, ["PERSON Nora Lindqvist", "LOCATION Oslo", "ORGANIZATION Siemens"]),
    "fields.xml": (
        {},
        2,
        9,
        ["Number 14", "Street Harbour Lane", "Town Norbury", "Recipient Oduya & Sons", "Town Eastwick"],
    ),
    "three_columns.conllu": ({}, 2, 5, ["PER Nora", "LOC Oslo"]),
    "sentence_a_row.tsv": ({}, 2, 8, ["PER Ada Okafor", "LOC Norbury"]),
    "two_tag_columns.conll": ({}, 2, 8, ["Tool Python", "Task plan releases", "Tool Jira"]),
}


def spans_of(sentences):
    return [f"{kind} {' '.join(s.words[a:b])}" for s in sentences for a, b, kind in read_spans(s.tags)]


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize("name", READABLE)
def test_a_file_is_read_rightly_and_survives_converting(tmp_path, name):
    options, *expected = READABLE[name]
    sentences = read_corpus(FILES / name, keep_all=True, **options)
    assert [len(sentences), sum(len(s.words) for s in sentences), spans_of(sentences)] == expected
    write_corpus(tmp_path / "new.jsonl", sentences)
    assert spans_of(read_corpus(tmp_path / "new.jsonl")) == expected[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", READABLE)
def test_a_file_is_trained_on(tmp_path, name):
    sentences = read_corpus(FILES / name, **READABLE[name][0])
    assert train(sentences, tmp_path, encoder="features", validation_size=0, max_steps=80).scores.f1 == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", READABLE)
@settings(max_examples=25)
@given(data=st.data())
def test_a_mutated_file_gives_a_result_or_our_error(tmp_path_factory, name, data):
    folder, content = tmp_path_factory.mktemp("mutated"), bytearray((FILES / name).read_bytes())
    shutil.copy(FILES / "brat.txt", folder)
    pieces = st.sampled_from([b"", *b'" , ; [ ] { } : # - 0 99 _ = | null [] {} true ""'.split(), b"\n", b"\t", b" "])
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.sampled_from([0, 1, 2, 5, 12]))] = data.draw(pieces)
    (folder / name).write_bytes(content)
    options = READABLE[name][0] | {"on_error": data.draw(st.sampled_from(["stop", "skip"]))}
    with suppress(NeuroCRFError):
        assert any(sentence.words for sentence in read_corpus(folder / name, keep_all=True, **options))


def test_label_studios_hypertext_is_refused_by_name():
    with pytest.raises(NeuroCRFError, match=r"HyperText[^=]*$"):
        read_corpus(FILES / "other_keys_label_studio_html.json")


@pytest.mark.parametrize("name", ["word_slash_tag.txt", "webanno.tsv", "seq.in", "book.xlsx"])
def test_a_format_that_we_do_not_read_is_refused_as_that(name):
    with pytest.raises(NeuroCRFError, match="a format that we do not read"):
        read_corpus(FILES / name)


@pytest.mark.parametrize(
    ("name", "options", "warning"),
    [
        ("interleaved.csv", {}, "whose id comes back"),
        ("ner_in_misc.conllu", {"columns": Columns(tag="misc")}, "is read as a label of its own"),
        ("empty_word.conll", {"on_error": "skip"}, "bad rows passed over: 1"),
        ("utf16_offsets.jsonl", {}, "reading the offsets as utf-16"),
    ],
)
def test_what_may_be_misread_draws_a_warning(caplog, name, options, warning):
    read_corpus(FILES / name, **options)
    assert warning in caplog.text


def test_two_columns_of_spans_are_joined_if_they_nest_and_otherwise_draw_a_warning(tmp_path, caplog):
    assert [each.inner_spans() for each in read_corpus(FILES / "germeval.tsv")] == [[], [(1, 2, "LOC")]]
    assert "is taken for the tags" not in caplog.text
    (tmp_path / "both.txt").write_text("Ada B-PER B-PER\nleft O O\nBonn B-LOC B-ORG\n")
    assert spans_of(read_corpus(tmp_path / "both.txt")) == ["PER Ada", "ORG Bonn"]
    assert "column 2 holds span tags and column 3 is taken" in caplog.text


def test_offsets_that_the_spans_do_not_settle_are_refused_and_the_option_settles_them(read):
    record = {"text": "🎉我住在北京市", "label": [[5, 7, "LOC"]]}
    with pytest.raises(NeuroCRFError, match="say which with offsets"):
        read(lines(record))
    assert spans_of(read(lines(record), offsets="utf-16")) == ["LOC 北 京"]
    assert spans_of(read(lines(record), offsets="code-points")) == ["LOC 京 市"]
    with_its_text = record | {"label": [{"start": 5, "end": 7, "label": "LOC", "text": "北京"}]}
    assert spans_of(read(lines(with_its_text))) == ["LOC 北 京"]
    assert spans_of(read(lines([record["text"], {"entities": record["label"]}]))) == ["LOC 京 市"]  # spaCy's
    assert spans_of(read(lines({"text": "🎉🎉 Ada left", "label": [[3, 6, "PER"]]}))) == ["PER Ada"]


def test_comments_can_be_named_or_turned_off_and_word_numbers_are_no_words(read):
    assert read("% a note\nAda B-PER\n", comments="%")[0].words == ["Ada"]
    assert read("Ada\tN\nleft\tV\n# first\tX\n", comments="none")[0].words == ["Ada", "left", "# first"]
    with pytest.raises(NeuroCRFError, match="the words are 1, 2, 3"):
        read("1 O\n2 B-X\n3 O\n")


def test_bad_records_are_passed_over_on_request_and_the_first_few_are_named(read, caplog):
    good = {"text": "Ada", "label": [[0, 3, "PER"]]}
    content = lines(good, good | {"label": [[0, 9, "PER"]]}, 7, good | {"label": [[0]]}) + "{oops\n" + lines(good)
    assert spans_of(read(content, name="a.jsonl", on_error="skip")) == ["PER Ada"] * 2
    assert "bad rows passed over: 4" in caplog.text
    assert caplog.text.count("a.jsonl:") == 3


def test_label_studios_cancelled_work_is_left_out(read, caplog):
    (task,) = json.loads((FILES / "label_studio.json").read_text())
    cancelled = {"result": [], "was_cancelled": True}
    tasks = [task | {"annotations": [*task["annotations"], cancelled]}, task | {"annotations": [cancelled]}]
    (sentence,) = read(json.dumps(tasks), name="a.json")
    assert (spans_of([sentence]), sentence.annotation.ids) == (ADA, {"id": 1})
    assert "tasks left out for having no annotation" in caplog.text


def test_a_folder_of_brats_files_with_fragments_relations_and_windows_line_ends(tmp_path, caplog):
    (tmp_path / "a.txt").write_bytes(b"To New\r\nYork, Ada")
    (tmp_path / "a.ann").write_text("T1\tLOC 3 6;8 12\tNew York\nT2\tPER 14 17\tAda\nR1\tIn Arg1:T2 Arg2:T1\n")
    (tmp_path / "b.txt").write_text("Nobody")
    (tmp_path / "b.ann").touch()
    sentences = read_corpus(tmp_path)
    assert (spans_of(sentences), [s.notes["id"] for s in sentences]) == (["LOC New York", "PER Ada"], ["a", "b"])
    assert "such as relations: 1" in caplog.text
