import gzip

import pytest

from hf_neurocrf import Columns, NeuroCRFError, Sentence, read_conll
from hf_neurocrf.corpus.conll import write_predictions
from hf_neurocrf.tags.schemes import scheme_of_data
from tests.tiny import SHARED, needs_shared_data

CLEAN = "Ada NNP B-PER\nleft VBD O\n\nEspaña NNP B-LOC\n"
EXPECTED = [Sentence(["Ada", "left"], ["B-PER", "O"]), Sentence(["España"], ["B-LOC"])]


@pytest.fixture
def read(tmp_path):
    def read(content, *args, name="data.txt", **kwargs):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_conll(tmp_path / name, *args, **kwargs)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   ").replace("\n", " \n "),
        "\n\n" + CLEAN.replace("\n\n", "\n\t\n \n") + "\n\n",
    ],
)
def test_ordinary_variation_reads_as_the_clean_file(read, text):
    assert read(text) == EXPECTED


def test_gzip_and_other_encodings(read):
    assert read(gzip.compress(CLEAN.encode()), name="data.txt.gz") == EXPECTED
    assert read(CLEAN.encode("latin-1"), encoding="latin-1") == EXPECTED
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == EXPECTED


def test_columns_are_chosen_by_number(read):
    assert read(CLEAN, Columns(tag=2, extra={"ner": -1}))[1] == Sentence(["España"], ["NNP"], {"ner": ["B-LOC"]})


def test_words_may_look_like_comments_and_hold_odd_characters(read):
    """User case 32."""
    sentences = read(
        "# sent_id = 1\n#nyc B-LOC\n# O\n\n# newdoc\n# O\n= O\na\u00a0b\u2028c O\n\nNew York\tB-LOC\n \tO\n"
    )
    assert [s.words for s in sentences] == [["#nyc", "#"], ["#", "=", "a\u00a0b\u2028c"], ["New York", " "]]


@pytest.mark.parametrize("marker", ["-DOCSTART-", "-DOCSTART- O", "-DOCSTART- -X- -X- O", "-DOCSTART-\t-X-\tO"])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_document_markers_are_dropped(read, marker, gap):
    """User case 33."""
    assert read(marker + gap + CLEAN.replace("\n\n", gap + marker + gap)) == EXPECTED


def test_conllu_has_its_own_columns_and_rows(read):
    rows = [("1-2", "Don't", "_"), ("1", "Do", "AUX"), ("2", "n't", "PART"), ("2.1", "go", "VERB"), ("3", "#", "SYM")]
    text = "# text = Don't #\n" + "".join("\t".join([i, form, "_", tag, *"______"]) + "\n" for i, form, tag in rows)
    assert read(text) == [Sentence(["Do", "n't", "#"], ["AUX", "PART", "SYM"])]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a X O\n\nb O\n", {}, r"data.txt:3: expected 3 columns"),
        ("a\nb\n", {}, r"data.txt:1: .*one column"),
        ("a\tO\n\tO\n", {}, r"data.txt:2: column 1 is empty"),
        ("B-PER Ada\nO left\n", {}, r"data.txt:1: column 1 holds span tags .*--tag-column"),
        ("Ada B-PER 0.9\nleft O 0.8\n", {}, "column 2 holds span tags and column 3 does not"),
        ("\n\n", {}, "holds no sentences"),
        ("a B-X\nb I-X\nc 0\n", {}, r"data.txt:3: the tag '0'"),
        (CLEAN, {"scheme": "IO"}, r"data.txt:1: the tag 'B-PER'"),
        (CLEAN, {"columns": Columns(tag=4)}, "column 4, but the columns are 1 to 3"),
        (CLEAN, {"columns": Columns(word=0)}, "column 0"),
        (CLEAN, {"columns": Columns(extra={"pos": 3})}, "both the tag and the pos"),
        (CLEAN.encode("latin-1"), {}, r"data.txt:4: .*--encoding"),
        (CLEAN, {"encoding": "runic"}, "unknown encoding"),
        (CLEAN, {"name": "data.gz"}, "data.gz: Not a gzipped file"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {"name": "data.gz"}, "data.gz: Compressed file ended"),
        ("".join(f"a t{n}\n" for n in range(2000)), {}, r"data.txt:1025: .*--tag-column"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_file_is_refused_with_its_place(read, content, options, message):
    with pytest.raises(NeuroCRFError, match=message):
        read(content, **options)


@pytest.mark.parametrize(("words", "tags"), [(["a"], []), ("ab", ["O", "O"]), (["a"], [0])])
def test_a_malformed_sentence_is_refused(words, tags):
    with pytest.raises(NeuroCRFError, match=r"words|tags"):
        Sentence(words, tags)


def test_predictions_read_back(tmp_path):
    write_predictions(tmp_path / "out", [Sentence(["New York", "#"], ["B-LOC", "O"])], [["O", "B-X"]])
    found = read_conll(tmp_path / "out", Columns(extra={"gold": 2}))
    assert found == [Sentence(["New York", "#"], ["O", "B-X"], {"gold": ["B-LOC", "O"]})]


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "sentences", "words", "scheme"),
    [
        ("conll2000/test.txt.gz", 2012, 47377, "IOB2"),
        ("conll2003/eng.testb.gz", 3453, 46435, "IOB1"),
        ("wnut17/test.conll.gz", 1287, 23394, "IOB2"),
        ("ud_ewt/test.conllu.gz", 2077, 25094, "plain"),
    ],
)
def test_public_corpora_have_their_published_sizes(name, sentences, words, scheme):
    corpus = read_conll(SHARED / name)
    assert (len(corpus), sum(len(s.words) for s in corpus)) == (sentences, words)
    assert scheme_of_data([s.tags for s in corpus]).name == scheme
