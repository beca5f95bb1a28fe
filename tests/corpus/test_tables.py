"""CSV and TSV as people, pandas, R and spreadsheets save them, and CoNLL-U."""

import gzip

import pytest

from hf_neurocrf import Columns, NeuroCRFError, Sentence

EXPECTED = [Sentence(["New York", ",", '"', "NA"], ["B-LOC", "O", "O", "O"]), Sentence(["#", "España"], ["O", "B-LOC"])]
ROWS = ["New York,B-LOC", '",",O', '"""",O', "NA,O", "#,O", "España,B-LOC"]
BLANK = "\n".join([*ROWS[:4], "", *ROWS[4:], ""])


def after(*prefixes):
    return "".join(f"{prefix},{row}\n" for prefix, row in zip(prefixes, ROWS, strict=True))


TABLES = {
    "no header": BLANK,
    "header": "word,tag\n" + BLANK,
    "a row of commas": "Token,Label\n" + BLANK.replace("\n\n", "\n,\n"),
    "empty columns": "".join(f",{line},,\n" for line in ("word,tag\n" + BLANK).splitlines()),
    "title": "My NER tags\nexported today,by me\n\nWORD,TAG\n" + BLANK,
    "repeated header": "word,tag\n" + BLANK.replace("\n\n", "\nword,tag\n"),
    "ids": "sentence_id,word,tag\n" + after(7, 7, 7, 7, 8, 8),
    "ids and empty rows": "sent,word,tag\n" + after(*"aaaabb").replace("\n", "\n\n"),
    "first ids": "Sentence #,Word,Tag\n" + after("Sentence: 1", "", "", "", "Sentence: 2", ""),
    "ids with no header": after(1, 1, 1, 1, 2, 2),
    "first ids with no header": after("s1", "", "", "", "s2", ""),
    "pandas index": ",id,word,tag\n" + after("0,0", "1,0", "2,0", "3,0", "4,1", "5,1"),
    "word numbers": after(1, 2, 3, 4, 1, 2),
    "ids that restart": "doc_id,sentence_id,word,tag\n" + after(*["d1,1"] * 4, *["d2,1"] * 2),
    "lower-case prefixes": BLANK.replace("B-", "b-").replace(",O", ",o"),
    "spaces after commas": BLANK.replace(",B", ", B").replace(",O", ", O"),
    "a bare quote": BLANK.replace('""""', '"'),
}
SPELLINGS = {
    "as it is": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "ragged ends": lambda text: "\n" + text.replace("\n", "  \n").replace("\n  \n", "\n \t\n").rstrip(),
    "semicolons": lambda text: text.replace(",", ";").replace('";"', ","),
    "Excel's hint": lambda text: "sep=|\n" + text.replace(",", "|").replace('"|"', ","),
    "tabs": lambda text: text.replace(",", "\t").replace('"\t"', '","'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("table", TABLES)
def test_every_layout_in_every_spelling_reads_alike(read, table, spelling):
    assert read(SPELLINGS[spelling](TABLES[table]), name="data.csv") == EXPECTED


def test_names_that_say_little_or_nothing(read):
    assert read(TABLES["first ids"]) == EXPECTED
    assert read(gzip.compress(BLANK.encode()), name="DATA.CSV.GZ") == EXPECTED
    assert read("word pos tag\nthe DT DET\n") == [Sentence(["the"], ["DET"])]
    assert read("word NN\nlabel NN\ntag VB\n") == [Sentence(["word", "label", "tag"], ["NN", "NN", "VB"])]


@pytest.mark.parametrize("delimiter", ["\t", " ", ","])
def test_a_writer_that_quotes_every_cell(read, delimiter):
    rows = [("word", "tag"), *zip(EXPECTED[0].words, EXPECTED[0].tags, strict=True)]
    text = "".join(delimiter.join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n" for row in rows)
    assert read(text, name="data.tsv") == EXPECTED[:1]


def test_words_that_look_like_quotes_comments_or_missing_values(read):
    words = [
        '"',
        '"Hi"',
        "'",
        "'-'",
        "NA",
        "null",
        "nan",
        "N/A",
        "#",
        "#nyc",
        "-",
        "007",
        "a\u00a0b\u2028c\x85",
        "👍🏽",
    ]
    for name in ("data.tsv", "data.conll"):
        assert read("".join(f"{word}\tO\n" for word in words), name=name)[0].words == words
    assert read("# a = b,O\n", name="data.csv")[0].words == ["# a = b"]
    assert read('" " O\n""" X O\n')[0].words == ['"', '"""']


def test_columns_are_chosen_by_name_or_number(read):
    text = "Satz;Wort;POS;Etikett\na;Ada;NE;B-PER\nb;ging;VV;O\n"
    expected = [Sentence(["Ada"], ["B-PER"], {"pos": ["NE"]}), Sentence(["ging"], ["O"], {"pos": ["VV"]})]
    assert read(text, Columns("wort", "Etikett", {"pos": "pos"}, sentence="satz"), name="a.csv") == expected
    assert read(text, Columns(2, -1, {"pos": 3}, sentence=1), header=True, name="a.csv") == expected
    assert read("word,tag\n", header=False, name="a.csv") == [Sentence(["word"], ["tag"])]
    assert read("a,X\nb,\n", Columns(unknown_tag=""), name="a.csv") == [Sentence(["a", "b"], ["X", ""])]


@pytest.mark.parametrize(
    "text",
    [
        '"word"\t"tag"\t"sid"\n"Ada"\t"B-PER"\t1\n""""\t"O"\t2\n',
        '"word" "tag" "sid"\n"1" "Ada" "B-PER" 1\n"2" """" "O" 2\n',
        'doc\tsentence_id\tword\ttag\na\t1\tAda\tB-PER\nb\t1\t""""\tO\n',
        '# id 0a1b\tdomain=en\nAda _ _ B-PER\n\n# id 2\tdomain=en\n" _ _ O\n\nx _ _ O\nx _ _ O\n',
        '#\thttp://example.org\t[2009]\nAda\t_\t_\tB-PER\n\n"\t_\t_\tO\n',
    ],
    ids=["pandas, quoted", "R", "documents", "MultiCoNER", "GermEval"],
)
def test_other_tools_habits(read, text):
    assert read(text)[:2] == [Sentence(["Ada"], ["B-PER"]), Sentence(['"'], ["O"])]


def test_a_second_column_with_the_same_spans_is_warned_of(read, caplog):
    read("Ada B-PER B-PER\nging O O\n")
    assert "column 2 holds span tags and column 3 is taken" in caplog.text


def test_a_last_column_without_spans_does_not_hide_those_before_it(read):
    assert [each.tags for each in read("Ada B-PER O\nging O O\n")] == [["B-PER", "O"]]


def test_a_table_with_no_end_of_sentence_is_warned_of(read, caplog):
    read("word,tag,satz\n" + "a,O,1\n" * 150 + "a,O,2\n" * 150, name="a.csv")
    assert "one sentence of 300 words" in caplog.text


def test_an_unknown_header_over_plain_tags_is_warned_of(read, caplog):
    read("Wort,Wortart\n" + "der,DET\n" * 30, name="a.csv")
    assert "a.csv:1: no row near it has the tag 'Wortart'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b;O\nc,d;O\n", r"a.csv:1: either ',' or ';' .*delimiter="),
        ("a:O\n", r"a.csv:1: .*one column.*delimiter="),
        ("Wort,Etikett\nAda,B-PER\n", r"a.csv:1: 'Etikett' is no span tag.*header=True"),
        ("word,tag,label\na,O,O\n", r"a.csv:1: columns 2 \(tag\) and 3 \(label\) .*Columns\(tag="),
        ("word,tag\na,O\n,,O\n", r"a.csv:3: expected 2 columns, as in the header, but found 3; quote"),
        ("word,tag\na,O\nb\n", r"a.csv:3: expected 2 columns"),
        ('word,tag\n"a\nb",O\nc,O\n', r"a.csv:2: expected 2 columns.*line break"),
        ("word,tag\na,O\nb,\n", r"a.csv:3: column 2 is empty.*Columns\(unknown_tag=''"),
        ("".join(f"1-{n},a,O\n" for n in range(30)), r"a.csv:1: column 1 seems to hold ids.*Columns\(word="),
        ("tokens,ner_tags\n['a' 'b'],[1 0]\n['a'],[0]\n", "a.csv:2: .*label_names="),
        ("word,tag\n", "holds no sentences"),
        ("a,O\n".encode("utf-16-le"), r"a.csv:1: .*encoding="),
        ("a,O\n".encode("utf-16"), r"a.csv:1: .*encoding="),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_ambiguous_or_broken_table_names_the_line_and_the_argument(read, content, message):
    with pytest.raises(NeuroCRFError, match=message):
        read(content, name="a.csv")


def conllu(*rows):
    return "".join("\t".join([*row.split(), *"_" * (10 - len(row.split()))]) + "\n" if row else "\n" for row in rows)


@pytest.mark.parametrize("spelling", ["as it is", "Windows", "ragged ends"])
def test_conllu_gives_upos_or_xpos(read, spelling):
    text = "# any remark\n" + conllu("1-2 Don't", "1 Do do AUX VBP", "2 n't not PART RB", "2.1 go", "1 # # SYM NN")
    text = SPELLINGS[spelling](text)
    assert read(text) == [Sentence(["Do", "n't"], ["AUX", "PART"]), Sentence(["#"], ["SYM"])]
    assert read(text, Columns(tag="XPOS", extra={"pos": 4}))[0] == Sentence(
        ["Do", "n't"], ["VBP", "RB"], {"pos": ["AUX", "PART"]}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conllu("1 a a X", "3 b b X"), r"a.conllu:2: the sentence has no word 2"),
        (conllu("1 a a X") + "2\tb\n", r"a.conllu:2: expected 10 columns"),
        (conllu("1 a", "2 b"), r"a.conllu:1: every tag is _.*Columns\(tag="),
    ],
)
def test_broken_conllu_is_refused(read, text, message):
    with pytest.raises(NeuroCRFError, match=message):
        read(text, name="a.conllu")
