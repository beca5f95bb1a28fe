"""Spans under other tools' names, as markup, and in tables with a text on each row."""

import json
import zipfile

import pytest

from hf_neurocrf import Columns, NeuroCRFError, read_corpus, write_corpus
from tests.corpus.test_other_tools import lines

TEXT = "Ada Okafor left Rome"
WORDS = TEXT.split()
SPANS = [("PER", "Ada Okafor"), ("LOC", "Rome")]
# A type, its text, its characters and its words.
PLACES = [("PER", "Ada Okafor", 0, 10, 0, 2), ("LOC", "Rome", 16, 20, 3, 4)]
TRIPLES = [[a, b, kind] for kind, _, a, b, *_ in PLACES]
PLAIN = {"text": TEXT, "label": TRIPLES}


def labelled(sentences):
    """Each text, with the type and the text of each of its spans."""
    texts = (sentence.as_text() for sentence in sentences)
    return [(text, [(kind, text[a:b]) for a, b, kind in sorted(spans)]) for text, spans in texts]


def each(make):
    return [make(*place) for place in PLACES]


RECORDS = {
    "capitals": {"Text": TEXT, "Entities": each(lambda k, t, a, b, *_: {"BeginOffset": a, "EndOffset": b, "Type": k})},
    "included end": {
        "text": TEXT,
        "entities": each(lambda k, t, a, b, *_: {"entity": k, "startPos": a, "endPos": b - 1}),
    },
    "length": {"text": TEXT, "entities": each(lambda k, t, a, b, *_: {"category": k, "offset": a, "length": b - a})},
    "pair": {"text": TEXT, "entities": each(lambda k, t, a, b, *_: {"name": t, "span": [a, b], "type": k})},
    "list of pairs": {"text": TEXT, "mentions": each(lambda k, t, a, b, *_: {"offsets": [[a, b]], "type": k})},
    "two pairs": {
        "text": TEXT,
        "x": each(lambda k, t, a, b, c, d: {"tok_span": [c, d], "char_span": [a, b], "type": k}),
    },
    "inner object": {
        "text": TEXT,
        "denotations": each(lambda k, t, a, b, *_: {"span": {"begin": a, "end": b}, "obj": k}),
    },
    "points": {
        "content": TEXT,
        "annotation": each(lambda k, t, a, b, *_: {"label": [k], "points": [{"start": a, "end": b - 1, "text": t}]}),
    },
    "type first": {"text": TEXT, "annotation": each(lambda k, t, a, b, *_: [k, a, b])},
    "pair first": {"text": TEXT, "spans": each(lambda k, t, a, b, *_: [[a, b], k])},
    "by type": {"text": TEXT, "label": {"PER": [[0, 10]], "LOC": [[16, 20]]}},
    "by type and text": {"text": TEXT, "label": {"PER": {"Ada Okafor": [[0, 9]]}, "LOC": {"Rome": [[16, 19]]}}},
    "columns": {"text": TEXT, "spans": {"start": [0, 16], "end": [10, 20], "label": ["PER", "LOC"]}},
    "wrapped spans": {"source": TEXT, "job": {"annotations": {"entities": TRIPLES, "labels": [{"label": "PER"}]}}},
    "wrapped text": {"data": {"text": TEXT}, "entities": TRIPLES},
    "string of JSON": {"lang": "en", "generated": TEXT, "pii": json.dumps(TRIPLES)},
    "words": {"tokens": WORDS, "entities": each(lambda k, t, a, b, c, d: {"type": k, "start": c, "end": d})},
    "words with their end": {"words": WORDS, "ner": each(lambda k, t, a, b, c, d: [c, d - 1, k])},
    "words from 1": {
        "words": WORDS,
        "ner": each(lambda k, t, a, b, c, d: {"start": c + 1, "end": d, "type": k, "text": t}),
    },
    "characters from 1": {"text": TEXT, "spans": each(lambda k, t, a, b, *_: [a + 1, b, k])},
    "words beside a text": {"text": TEXT, "tokens": WORDS, "spans": each(lambda k, t, a, b, c, d: [c, d, k])},
    "words of a text": {
        "text": TEXT,
        "spans": each(lambda k, t, a, b, c, d: {"start": c, "end": d, "tag": k, "text": t}),
    },
    "characters beside words": {
        "text": TEXT,
        "ents": each(lambda k, t, a, b, c, d: {"start": c, "end": d, "start_char": a, "end_char": b, "label": k}),
    },
    "tokens as offsets": {
        "text": TEXT,
        "ents": TRIPLES,
        "tokens": [{"start": a, "end": b, "tag": "X"} for a, b in [(0, 3), (4, 10), (11, 15), (16, 20)]],
    },
    "markup in a field": {"utt": TEXT, "annot_utt": "[PER : Ada Okafor] left [LOC : Rome]", "intent": "go"},
    "a text and a list of tags": {"sentence": TEXT, "labels": ["B-PER", "I-PER", "O", "B-LOC"]},
    "text in an object": {"snippet": {"content": TEXT}, "spans": [*TRIPLES, []]},
    "tags in a string": {"query": TEXT, "slots": "B-PER I-PER O B-LOC"},
}
WRAPPERS = {
    "lines": lambda record: lines(record, record),
    "list": lambda record: json.dumps([record, record], indent=1),
    "nested": lambda record: json.dumps({"v": 1, "assets": {"types": [{"name": "PER"}], "items": [record, record]}}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("shape", RECORDS)
def test_a_record_is_read_whatever_its_names(read, tmp_path, shape, wrapper):
    sentences = read(WRAPPERS[wrapper](RECORDS[shape]), name="a.json", keep_all=True)
    assert labelled(sentences) == [(TEXT, SPANS)] * 2
    write_corpus(tmp_path / "b.jsonl", sentences)
    assert labelled(read_corpus(tmp_path / "b.jsonl")) == [(TEXT, SPANS)] * 2


def test_records_may_be_named_by_their_ids_and_need_not_have_spans(read):
    document = {"a": {"tokens": ["It", "rained"], "ner": []}, "b": RECORDS["words with their end"]}
    sentences = read(json.dumps(document), name="a.json")
    assert labelled(sentences) == [("It rained", []), (TEXT, SPANS)]
    assert [sentence.source for sentence in sentences] == [None, None]  # split words stay so


def test_a_synonym_is_no_fault_but_is_counted(read, caplog):
    spans = [{"start": 0, "end": 10, "entity": "PER", "value": "Ada Okafor"}, {"start": 16, "end": 20, "entity": "LOC"}]
    spans[1]["value"] = "Roma"
    assert labelled(read(lines({"text": TEXT, "entities": spans}))) == [(TEXT, SPANS)]
    assert "another text than their offsets do: 1" in caplog.text


@pytest.mark.parametrize(
    ("text", "start", "end", "unit", "found"),
    [
        ("Zoë met Renée here", 9, 15, "utf-8", "Renée"),
        ("👩‍🔬 Ada left", 2, 5, "graphemes", "Ada"),
        ("我住在北京市", 3, 4, "code-points-inclusive", "北京"),
    ],
)
def test_a_spans_own_text_settles_what_offsets_count(read, caplog, text, start, end, unit, found):
    span = {"start_idx": start, "end_idx": end, "type": "X"}
    assert labelled(read(lines({"text": text, "entities": [span | {"entity": found}]}))) == [(text, [("X", found)])]
    assert f"reading the offsets as {unit}" in caplog.text
    assert labelled(read(lines({"text": text, "entities": [span]}), offsets=unit)) == [(text, [("X", found)])]


@pytest.mark.parametrize(
    ("text", "span"),
    [("서울에 가자", [0, 2]), ("我住在北京市", [3, 5]), ("Take 10mg now", [5, 7]), ("İzmir'de", [0, 5])],
)
def test_spans_that_end_inside_a_word_have_not_always_drifted(read, text, span):
    assert labelled(read(lines({"text": text, "label": [[*span, "X"]]}))) == [(text, [("X", text[slice(*span)])])]


def test_included_ends_are_not_missed_in_a_script_without_spaces(read):
    texts = ["我住在北京。", "他明天去上海开会"] * 15
    spans = [[3, 5, "LOC"], [4, 6, "LOC"]] * 15
    expected = [(text, [("LOC", text[a:b])]) for text, (a, b, _) in zip(texts, spans, strict=True)]

    def content(shift):
        return lines(*({"text": t, "label": [[a, b + shift, k]]} for t, (a, b, k) in zip(texts, spans, strict=True)))

    assert labelled(read(content(0))) == expected
    with pytest.raises(NeuroCRFError, match=r"'北' if the offsets are code-points, and '北京' if"):
        read(content(-1))
    assert labelled(read(content(-1), offsets="code-points-inclusive")) == expected


def test_word_offsets_from_1_are_told_by_the_ends_of_sentences(read):
    record = {"words": WORDS, "ner": each(lambda k, t, a, b, c, d: [c + 1, d, k])}
    assert labelled(read(lines(record, record))) == [(TEXT, SPANS)] * 2


@pytest.mark.parametrize("last", [0, -1])
def test_a_stop_inside_a_word_says_nothing_about_word_offsets(read, last):
    record = {"tokens": "1. Ada Okafor ( U.S. ) 9.8".split(), "spans": [[1, 3 + last, "PER"], [4, 5 + last, "LOC"]]}
    assert [s.tags for s in read(lines(record, record))] == ["O B-PER I-PER O B-LOC O O".split()] * 2


def test_measurements_under_an_unknown_header_are_not_taken_for_words(read):
    rows = "".join(f"5.{n},3.{n},{kind}\n" for n, kind in enumerate(["oak", "oak", "elm", "elm"]))
    with pytest.raises(NeuroCRFError, match="column 1 seems to hold ids, not words"):
        read(f"height,girth,species\n{rows}", name="a.csv")


def test_one_odd_span_does_not_change_the_reading_of_the_others(read):
    odd = {"text": "Adas cat left", "label": [[0, 3, "PER"]]}
    assert labelled(read(lines(PLAIN, odd))) == [(TEXT, SPANS), (odd["text"], [("PER", "Ada")])]


TAGS = "B-PER I-PER O B-LOC"
CSV_SPANS = json.dumps(TRIPLES).replace('"', '""')
TEXTS = {
    "a.txt": '<ENAMEX TYPE="PER">Ada Okafor</ENAMEX> left <LOC>Rome</LOC>\n',
    "b.txt": "[Ada Okafor](PER) left [Rome](LOC:Roma)\n",
    "c.txt": "[PER : Ada Okafor] left [LOC : Rome]\n",
    "d.txt": "<Ada Okafor:PER> left <Rome:LOC>\n",
    "e.txt": "<line><PER>Ada Okafor</PER> left <LOC>Rome</LOC></line>\n",
    "f.txt": '<DOC id="1">\n<PER>Ada Okafor</PER> <b>left</b> <LOC>Rome</LOC>\n</DOC>\n',
    "a.md": "## intent:go\n- [Ada Okafor](PER) left [Rome](LOC)\n\n## lookup:LOC\n- Oslo\n",
    "a.yml": 'nlu:\n- intent: go\n  examples: |\n    - [Ada Okafor](PER) left [Rome]{"entity": "LOC"}\n',
    "a.xml": '<?xml version="1.0"?>\n<!DOCTYPE a SYSTEM "a.dtd">\n<a xmlns="urn:a"><head>A</head>\n  <s>\n'
    '    <name type="PER">Ada\n      Okafor</name> left <LOC>Rome</LOC>\n  </s>\n</a>',
    "a.tsv": f"{TEXT}\t{TAGS}\n",
    "b.tsv": f"id\tsentence\tword_labels\n7\t{TEXT}\t{TAGS}\n",
    "a.csv": f"Report;;\n\nid;text;tags\n7;{TEXT};{TAGS}\n",
    "b.csv": f'text,entities\n{TEXT},"{CSV_SPANS}"\n',
    "c.csv": f'tokens,ner_tags\n"{WORDS}","{TAGS.split()}"\n',
    "d.csv": f"tokens,ner_tags\n{WORDS};{TAGS.split()}\n".replace("', ", "' ").replace(";", ","),
    "e.csv": "id,text\n7,[Ada Okafor](PER) left [Rome](LOC)\n",
    "c.tsv": f"{TEXT};{TAGS}\n",
    "d.tsv": f'Report\n\n"{TEXT}"\t"{TAGS}"\n',
    "g.txt": '"<X type=""PER"">Ada Okafor</X> left <LOC>Rome</LOC>",101\n',
    "g.csv": f"text,annotated\n{TEXT},[Ada Okafor](PER) left [Rome](LOC)\n",
    "h.csv": "Satz\n[Ada Okafor](PER) left [Rome](LOC)\n",
    "i.csv": f'sentence,word_labels\n{TEXT},"{TAGS.replace(" ", ",")}"\n',
    "j.csv": f'Sentence,Tag\n{TEXT},"{TAGS.split()}"\n',
    "k.csv": f'text,annotations\n{TEXT},"{ {"entities": TRIPLES} }"\n',
    "l.csv": 'text,spans\n{},"[{} {}]"\n'.format(TEXT, *each(lambda k, t, a, b, *_: {"from": a, "to": b, "tag": k})),
    "a.train": "<START:PER> Ada Okafor <END> left <START:LOC> Rome <END>\n",
    "a.json": json.dumps([list(zip(WORDS, TAGS.split(), strict=True))]),
    "f.csv": f"{TEXT},{TAGS}\n",
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("name", TEXTS)
def test_markup_and_a_text_on_each_row(read, name, ending):
    assert labelled(read(TEXTS[name].replace("\n", ending), name=name)) == [(TEXT, SPANS)]


@pytest.mark.parametrize(
    "content", ["<ORG>Bank of <LOC>R&D</LOC></ORG> < 3\nNo one\n", "[Bank of [R&D](LOC)](ORG) < 3\nNo one\n"]
)
def test_markup_may_nest_and_the_text_may_hold_its_signs(read, content):
    assert labelled(read(content)) == [("Bank of R&D < 3", [("ORG", "Bank of R&D"), ("LOC", "R&D")]), ("No one", [])]


@pytest.mark.parametrize("below", ["Words, words\t2\n[Bo](PER) left\t3\n", "Words, words\n[Bo](PER) left\n"])
def test_a_first_text_with_spans_is_not_taken_for_a_title(read, below):
    found = labelled(read(f"[Ada](PER) came\n{below}", name="a.txt"))
    assert found == [("Ada came", [("PER", "Ada")]), ("Words, words", []), ("Bo left", [("PER", "Bo")])]


@pytest.mark.parametrize("table", ["word,tag\nAda,B-PER\nleft,O\n", "text,tags\nAda left,B-PER O\n"])
def test_a_title_that_looks_like_markup_does_not_hide_the_header(read, table):
    assert labelled(read(f"[data](v2)\n{table}", name="a.csv")) == [("Ada left", [("PER", "Ada")])]


def test_the_element_of_the_texts_and_the_attribute_of_the_types_can_be_chosen(read):
    content = '<a><note>by <who>me</who></note><s><c sem="PER">Ada</c> left</s></a>'
    assert labelled(read(content, Columns("s", "sem"), name="a.xml")) == [("Ada left", [("PER", "Ada")])]


def test_a_cells_line_ends_are_counted_as_they_were_saved(read):
    content = 'text,label\r\n"To\r\nRome","[[4, 8, ""LOC""]]"\r\n'
    assert labelled(read(content, name="a.csv")) == [("To\r\nRome", [("LOC", "Rome")])]


@pytest.mark.parametrize("word", ["<b>x</b>", "[x](y)", "[1]", "New York"])
@pytest.mark.parametrize("tag", ["O", "NN"])
def test_a_table_of_words_stays_one(read, word, tag):
    assert read(f"a\t{tag}\n" * 30 + f"{word}\t{tag}\n")[0].words[-1] == word


@pytest.mark.parametrize("tags", ["B-ORG I-ORG I-ORG|B-LOC O", "B-ORG I-ORG B-LOC+I-ORG O"])
def test_joined_tags_are_spans_inside_spans(read, tags):
    content = lines({"tokens": "Bank of Rome fell", "tags": tags})
    assert labelled(read(content)) == [("Bank of Rome fell", [("ORG", "Bank of Rome"), ("LOC", "Rome")])]


def test_a_last_column_without_any_span_does_not_hide_the_one_before(read):
    assert labelled(read("Ada B-PER O\nleft O O\n")) == [("Ada left", [("PER", "Ada")])]


def test_half_an_emoji_keeps_its_place(read):
    assert labelled(read(lines({"text": "\ud83d Ada", "spans": [[2, 5, "PER"]]}))) == [("\ufffd Ada", [("PER", "Ada")])]


def test_a_zipped_export_is_read_and_one_of_several_files_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        archive.writestr("all.jsonl", lines(PLAIN))
        archive.writestr("__MACOSX/._all.jsonl", "\0")
    assert labelled(read_corpus(path)) == [(TEXT, SPANS)]
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("test/a.tsv", TEXTS["a.tsv"])
    with pytest.raises(NeuroCRFError, match="holds 2 files") as raised:
        read_corpus(path)
    named = str(raised.value).rpartition(": ")[2].split(", ")
    assert [labelled(read_corpus(name)) for name in named] == [[(TEXT, SPANS)]] * 2
    with pytest.raises(NeuroCRFError, match=r"b\.tsv"):
        read_corpus(path / "b.tsv")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY b SYSTEM "b.txt">]><a><X>&b;</X> c</a>', "are not expanded"),
        ("a.xml", "<a>\n<s><X>b</s></a>", "not well formed: mismatched tag: line 2"),
        ("a.xml", "<a>b" + "<X>" * 200 + "c" + "</X>" * 200 + "</a>", "nested more than 100"),
        ("a.xml", '<a><TEXT>Ada</TEXT><TAGS><PER start="0" end="3"/></TAGS></a>', "a format that we do not read"),
        ("a.xml", "<a><s>Ada left</s><s>It rained</s></a>", "no span"),
        ("a.xml", "<a><line>Ada left</line><line>It rained</line></a>", "no span"),
        ("a.txt", "<b>Ada</b> left\nIt rained all <i>week</i>\nNo one came here at all\n", "no table of words"),
        ("a.csv", "id,text\n1,It rained all week\n", "no table of words"),
        ("a.txt", "It rained all week\nWe left\nNobody came to the station today\n", "no table of words"),
        ("a.txt", "It rained today.\nWe left early.\n", "no table of words"),
        ("a.tsv", "It rained all week\tweather\nWe left the town\ttravel\n", "no table of words"),
        ("a.txt", "".join(f"item{n} {n * 7}\n" for n in range(30)), "no table of words"),
        ("a.csv", "File,Begin Offset,End Offset,Type\na.txt,0,3,PER\na.txt,9,13,LOC\n", "a span on each row"),
        ("a.json", lines({"text": "Ada Bo", "spans": [[0, 3, "B-PER"], [4, 6, "I-PER"]]}), "export whole spans"),
        ("a.json", lines({"text": "Ada", "entities": [], "gold": [[0, 3, "PER"]]}), "spans in gold"),
        (
            "a.json",
            lines({"text": "我去了北京市", "spans": [{"from": 1, "to": 3, "tag": "X", "word": "北京"}]}),
            "drift",
        ),
        (
            "a.json",
            lines({"data": [{"text": "Ada", "entity": "PER"}], "x": {}}, {}),
            "spans but no text|form that we read",
        ),
        ("a.json", json.dumps({"train": [PLAIN], "test": [PLAIN]}), "test, train each hold texts"),
    ],
)
@pytest.mark.parametrize("on_error", ["stop", "skip"])
def test_what_is_not_understood_is_refused(read, name, content, cause, on_error):
    with pytest.raises(NeuroCRFError, match=cause):
        read(content, name=name, on_error=on_error)
