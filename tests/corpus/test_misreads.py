"""Files that are easy to misread: each gives the right result, a warning, or an error whose advice works."""

import json

import pytest

from hf_neurocrf import Columns, NeuroCRFError, read_corpus, write_corpus
from tests.corpus.test_other_tools import lines, spans_of

MIA = [(["Mia", "left"], ["B-PER", "O"])]
REGION = {"start": 0, "end": 3, "text": "Mia", "labels": ["PER"]}


def words_and_tags(sentences):
    return [(sentence.words, sentence.tags) for sentence in sentences]


def task(data, *regions):
    return {"id": 5, "data": data, "annotations": [{"result": [{"value": region} for region in regions]}]}


@pytest.mark.parametrize(
    "content",
    [
        "# first\nMia B-PER\nleft O\n",
        "# sentence one\nMia NNP B-PER\nleft VBD O\n",
        "Mia,B-PER\n# checked, twice\nleft,O\n",
        "## s-2\tB-side songs\nMia\tB-PER\nleft\tO\n",
        "#\tsource\t[2010]\n1\tMia\tB-PER\n2\tleft\tO\n",
        "Mia PER_b\nleft O\n",
        "\n# global.columns = ID FORM NE\n1\tMia\tB-PER\n2\tleft\t*\n",
        lines({"tokens": "Mia left", "ner_tags": "B-PER O"}),
        lines({"text": "Mia left", "label": "B-PER O"}),
        lines({"query": "Mia left", "labels": "B-PER O"}),
        lines(["Mia left", {"ents": [[0, 3, "PER"]]}]),
        "Mia left\tB-PER O\n",
        lines({"sentence": "Mia left", "labels": "B-PER O"}),
        lines({"text": "Mia left", "tags": "news sport", "spans": [[0, 3, "PER"]]}),
        lines(["Mia left", {"words": ["Mia", "left"], "tags": ["NNP", "VBD"], "entities": [[0, 3, "PER"]]}]),
        lines(task({"text": "Mia left", "label": [[4, 8, "OLD"]], "answer": "ignore"}, REGION)),
        lines(task({"text": "Mia left", "tokens": ["Mia", "left"], "ner_tags": ["O", "O"]}, REGION)),
        lines(task({"text": "Mia left"}, REGION, REGION | {"labels": []})),
        lines(
            {"text": "Bo went", "annotator": None, "annotation_id": None},
            {"text": "Mia left", "annotator": 1, "annotation_id": 1, "label": [REGION]},
        ),
    ],
)
def test_a_file_is_read_without_options(read, content):
    assert words_and_tags(read(content)) == MIA


def test_a_comment_as_wide_as_numbered_rows_does_not_make_words_of_their_numbers(read):
    assert read("# sent 1\n1 Mia PROPN\n2 left VERB\n")[0].words == ["Mia", "left"]


@pytest.mark.parametrize(
    ("content", "advice", "options"),
    [
        ("1 Mia B-PER\n3 left O\n", "word=", {"columns": Columns(word=2)}),
        ("1.1 Mia B-PER\n1.2 left O\n", "word=", {"columns": Columns(word=2)}),
        ("place\tsurface\tner\n1\tMia\tB-PER\n2\tleft\tO\n", "word=", {"columns": Columns(word="surface")}),
        ("Mia\tB-PER\nleft\tO\t-\tkim\n", "tag=", {"columns": Columns(tag=2)}),
        ("# global.columns = FORM NER\nMia\tB-PER\nleft\tO\n", "format='tsv'", {"format": "tsv"}),
        ("Mia B-PER\nleft O\n\nBo B-PER\nwent VBD\n", "on_error", {"on_error": "skip"}),
        ('{"tokens": oops\n' + lines({"tokens": MIA[0][0], "tags": MIA[0][1]}), "on_error", {"on_error": "skip"}),
        (
            lines({"word": "Mia", "tag": "B-PER"}, {"other": 1}, {"word": "left", "tag": "O"}),
            "on_error",
            {"on_error": "skip"},
        ),
    ],
)
def test_the_advice_works(read, content, advice, options):
    with pytest.raises(NeuroCRFError, match=advice):
        read(content)
    assert words_and_tags(read(content, **options)) == MIA


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Mia/B-PER left/O\nBo/B-PER went/O\n", "do not read"),
        ("Mia_NNP left_VBD now_RB\n", "do not read"),
        ("Mia|NNP|B-PER left|VBD|O\n", "do not read"),
        ("T1\tPER 0 3\tMia\n", "end in .ann"),
        ("7|t|Mia left\n7\t0\t3\tMia\tPER\n", "PubTator"),
        ("[('Mia left', {'entities': [(0, 3, 'PER')]})]\n", "json.dump"),
        ('word\tlabel\nMia\t[{"start":0,"end":3}]\n', "no table of words"),
        ("to rome now\tO B-city O flight\n", "3 in column 1 but 4 in column 2"),
        (lines({"tokens": "Mialeft", "tags": "B-PER O"}, {"tokens": "Bo", "tags": "B-PER"}), "1 tokens but 2 tags"),
        ("1-2\tal\tO\n1\ta\tO\n2\tel\tO\n", "global.columns"),
        ("# global.columns = ID FORM NE\n1\ta\tO\n\n# global.columns = ID NE FORM\n1\tO\tb\n", "the whole file"),
        (lines(task({"text": "/data/upload/a.txt"}, {"start": 0, "end": 3, "labels": ["PER"]})), "a file's address"),
        (lines({"id": 1, "text": "🎉我住在北京市。", "label": [[5, 7, "LOC"]]}), "say which with offsets"),
    ],
)
def test_a_file_is_refused_for_its_cause(read, content, message):
    with pytest.raises(NeuroCRFError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "warning"),
    [
        ("# first\nMia PER\nleft O\n", {}, "lines read as the word #"),
        ("#doc\nMia B-PER\n#nyc O\nleft O\n", {"comments": "#"}, "lines like a word's row"),
        ("a BPER\nb IPER\n", {}, "a label of its own"),
        ("a PER-begin\nb O\n", {}, "a label of its own"),
        ("a (PER*\nb *)\n", {}, "a label of its own"),
        ("a 1\nb 0\n", {}, "name them with label_names"),
        (lines({"text": "a b", "spans": [[0, 1, "X"]], "entities": [[2, 3, "X"]]}), {}, "from several fields"),
        (lines(*({"id": 1, "annotation_id": n, "text": "Mia", "label": [REGION]} for n in (1, 2))), {}, "further"),
    ],
)
def test_a_doubt_draws_a_warning(read, caplog, content, options, warning):
    read(content, **options)
    assert warning in caplog.text


def test_ids_beyond_the_label_names_are_bad_rows_and_no_name_is_empty(read):
    content = lines({"tokens": "Mia left", "tags": "1 0"}, {"tokens": "Bo went", "tags": "1 7"})
    assert words_and_tags(read(content, label_names=["O", "B-PER"], on_error="skip")) == MIA
    with pytest.raises(NeuroCRFError, match="is empty"):
        read(content, label_names=["O", ""])


def test_a_word_a_record_is_not_split_at_its_space(read):
    content = lines(*({"text": word, "tags": tag} for word, tag in [("New York", "B-Big City"), ("is", "O")]))
    assert read(content, Columns(word="text"))[0].words == ["New York", "is"]


def test_gliners_own_names_and_a_scheme_can_be_chosen(read):
    content = lines({"tokenized_text": ["Mia", "Ok"], "ner": [[0, 1, "PER"]]})
    assert read(content, Columns("tokenized_text", "ner"), scheme="BIOES")[0].tags == ["B-PER", "E-PER"]


@pytest.mark.parametrize(("value", "scheme", "tag"), [("PER-B", None, "B-PER"), ("PER", "IO", "PER")])
def test_a_word_without_the_key_is_outside_any_span(read, value, scheme, tag):
    content = "".join(f"{n}\tw\t_\tX\t_\t_\t0\tr\t_\t{misc}\n" for n, misc in [(1, f"NE={value}"), (2, "_")])
    assert read(content, Columns(tag="misc.NE"), scheme=scheme)[0].tags == [tag, "O"]


def test_a_tables_sent_id_is_kept(read):
    assert read("# sent_id = a-1\n1\tMia\tB-PER\n2\tleft\tO\n")[0].notes == {"sent_id": "a-1"}


def test_brats_byte_order_mark_fragments_and_unpaired_files(tmp_path, caplog):
    (tmp_path / "a.txt").write_text("Mia left", encoding="utf-8-sig")
    (tmp_path / "a.ann").write_text("T1\tPER 1 4\tMia\n")
    (tmp_path / "b.ann").touch()
    (tmp_path / "c.txt").write_text("left and right arm")
    assert spans_of(read_corpus(tmp_path, on_error="skip")) == ["PER Mia"]
    assert "no b.txt beside it" in caplog.text
    assert "no .ann file: 1" in caplog.text
    with pytest.raises(NeuroCRFError, match=r"give .*a\.ann"):
        read_corpus(tmp_path / "a.txt")
    (tmp_path / "c.ann").write_text("T1\tX 0 4;15 18\tleft leg\n")
    with pytest.raises(NeuroCRFError, match="'leg' has the offsets of 'arm'"):
        read_corpus(tmp_path / "c.ann")


def test_writing_does_not_warn_of_its_own_draft(read, tmp_path, caplog):
    write_corpus(tmp_path / "tasks.json", read("Mia B-PER\nleft O\n"), "label-studio")
    assert not caplog.text
    assert json.loads((tmp_path / "tasks.json").read_text())[0]["predictions"][0]["result"][0]["value"] == REGION


def test_a_list_beside_a_texts_spans_is_no_column_unless_it_is_asked_for(tmp_path):
    record = {"text": "Ada left", "spans": [{"start": 0, "end": 3, "label": "PER"}], "topics": ["news", "people"]}
    (path := tmp_path / "a.jsonl").write_text(json.dumps(record))
    (sentence,) = read_corpus(path)
    assert (sentence.columns, sentence.annotation.text) == ({}, "Ada left")
    assert read_corpus(path, keep_all=True)[0].notes == {"topics": ["news", "people"]}
    assert read_corpus(path, Columns(extra={"topic": "topics"}))[0].columns == {"topic": ["news", "people"]}
