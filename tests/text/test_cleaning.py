"""What a reader would not see, a model does not get. Offsets still count the text as it was given."""

import html
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_neurocrf import NeuroCRFError, Splitting
from hf_neurocrf.text.cleaning import CLEANINGS


def seen(text, **settings):
    split = Splitting(**settings).split(text)
    return " | ".join(" ".join(split.words[passage]) for passage in split.passages)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thanks Nora Lindqvist🎉 see you in Berlin🙂 soon.", "Thanks Nora Lindqvist see you in Berlin soon ."),
        ("We love 🇫🇷Paris and ❤️London, and Intel™.", "We love Paris and London , and Intel ."),
        ("Paris🇫🇷 London🇬🇧 and 🎉 so👍on", "Paris 🇫🇷 London and 🎉 so 👍 on"),
        ("Talks in Ger-\nmany and Copen\xad\r\n  hagen", "Talks in Germany and Copenhagen"),
        ("Jean-\nPaul met LON-\nDON's US-\nUK envoy", "Jean-Paul met LONDON 's US-UK envoy"),
        ("A well-known man is well-\nknown in 1996-\nstyle", "A well-known man is well-known in 1996-style"),
        ("Shares in <b>Norvex Corp</b> fell", "Shares in Norvex Corp fell"),
        ("He told _Reuters_, **_Ada_** and ~~Bo~~.", "He told Reuters , Ada and Bo ."),
        (
            "<P>Jos&eacute; &amp;amp; <a href='x'>Nora</a><sup>1</sup></P><p>Oslo<br>Bergen",
            "José & Nora 1 | Oslo | Bergen",
        ),
        ("<!-- Ada --><script>if (a<b) Bo()</script><style>p {}</style>Cy&nbsp;Lund", "Cy Lund"),
        ("<name>Nora</name><city>Oslo</city> <span>Ada</span><span>Bo</span> <b>C</b>y", "Nora | Oslo Ada Bo Cy"),
        (r'{"note":"thanks,\nNora Lindqvist\nOslo \u00e9"}', '{ " note " : " thanks , | Nora Lindqvist | Oslo é " }'),
        ("name=Nora Lindqvist&city=Oslo", "name = Nora Lindqvist | city = Oslo"),
        (
            r'{"a": "Q:\nBo saved C:\\a.txt\nCy of IBM\nnew Oslo\ud83d\ude00"}',
            r'{ " a " : " Q : | Bo saved C : \ \ a.txt | Cy of IBM | new Oslo " }',
        ),
        ('<a href="/de">Germany</a><a @click="go(Oslo)">France</a> <![CDATA[ Peru ]]>', "Germany | France Peru"),
        (
            "<p>Talks with\n  <b>Ada</b>\n  Lund in Ger-\nmany</p>\nOslo\nBergen",
            "Talks with Ada Lund in Germany | Oslo | Bergen",
        ),
        ("A <style> tag, says Ada, ends in </style> too", "A tag , says Ada , ends in too"),
        ("Ada&Bo of AT&T", "Ada & Bo of AT&T"),
        ("Name\tCity\nNora Lindqvist\t\tOslo\nBorn:\tBergen", "Name | City | Nora Lindqvist | Oslo | Born : Bergen"),
        ("The o\ufb03ce in Espan\u0303a", "The office in España"),
    ],
)
def test_what_a_reader_sees(text, expected):
    assert seen(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "List<String> names, x<a and y>b, and <ada@example.org>",
        "Take 2 * 3 * 4, a*b*c and snake_case_name from /home/_a_/ for _b_@example.org",
        r"See C:\new\table, \\host\reports, CORP\nora and \textbf{this} \noindent",
        "See https://example.org/?name=ada&city=oslo for R&D; &unknown; stays",
        r"Opened C:\Program Files\nvidia\tokyo and C:\My Documents\new york\rome.txt, not users\thomas",
        "Put `<script>` first, says Ada.\n\nBo: `__init__` = `</script>`\n```\n<b>x</b> *y*\n```",
        "<Mark> hello\n<John> hi\n<Li> hi",
        "It is 25°C ‼ in 김○○'s town 🎉 today",
        "Der Ein-\nund Ausgang - so\nschön",
    ],
)
def test_what_only_looks_like_a_mark_stays(text):
    assert Splitting().split(text) == Splitting(cleanings=()).split(text)


def test_a_tab_for_every_space_makes_no_cells():
    assert seen("The\tbank\thired\tAda\tOkafor\ttoday") == "The bank hired Ada Okafor today"


def test_a_text_in_lower_case_is_split_as_the_cased_one_is():
    text = (
        "Norvex Corp. hires J. Roe\nOslo 2 Bergen 1 (half-time 1-0)\nTarn 3 Fenby 0 (half-time 2-0)\n\n"
        '"Mr. Roe will start at the St. Olav office in the\nspring of next year." Then he left.'
    )
    assert seen(text.lower()) == seen(text).lower() != seen(text.lower(), cleanings=())


def test_a_users_pattern_gets_the_marks_and_an_unknown_cleaning_is_refused():
    assert Splitting().overruled(word_pattern="<[^>]*>").split("<b>Ada</b>").words == ["<b>", "Ada", "</b>"]
    with pytest.raises(NeuroCRFError, match="cleanings takes any of"):
        Splitting(cleanings=["html"])


NAMES = ["Okafor", "José Muñoz", "Ångström", "서울", "Saltmarsh Bank"]
CHANGES = [
    lambda name: ("", name, ""),
    lambda name: ("", unicodedata.normalize("NFD", name), ""),
    lambda name: ("", name.encode("ascii", "xmlcharrefreplace").decode(), ""),
    lambda name: ("", name.encode("unicode_escape").decode().replace("\\x", "\\u00"), ""),
    lambda name: ("", f"{name[:2]}-\n{name[2:]}" if name[2:3].islower() else name, ""),
    lambda name: ('<a href="x">', html.escape(name), "</a>"),
    lambda name: ("**_", name, "_**"),
    lambda name: ("❤️", name, "™"),
]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(NAMES), st.sampled_from(CHANGES), st.sampled_from([" met ", ", and ", " left. So did "])
        )
    ),
    st.sampled_from([Splitting(), Splitting("pieces", marks_places=True), Splitting(cuts="hyphens")]),
)
def test_a_change_that_a_reader_would_not_see_moves_offsets_and_nothing_else(parts, splitting):
    """The model gets the same words, columns and passages, and the units that were a name's are still that name."""
    texts, spans = ["So did ", "So did "], [[], []]
    for name, change, rest in parts:
        for side, (before, written, after) in enumerate([("", name, ""), change(name)]):
            start = len(texts[side] + before)
            spans[side].append((start, start + len(written)))
            texts[side] += before + written + after + rest
    plain, changed = map(splitting.split, texts)
    assert (changed.words, changed.columns, changed.passages) == (plain.words, plain.columns, plain.passages)
    starts, ends = zip(*plain.ranges, strict=True)
    assert [(changed.ranges[starts.index(a)][0], changed.ranges[ends.index(b)][1]) for a, b in spans[0]] == spans[1]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"aB -\n\t<>/&;=*_\\n\xad\u0301🎉", "<b>", "</b>", "&amp;", "&#10;", "ab", "\ufb01"])))
def test_any_text_gives_units_in_order_that_passages_hold(parts):
    split = Splitting().split(text := "".join(parts))
    edges = [edge for found in split.ranges for edge in found]
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
    assert all(start < end for start, end in split.ranges)
    assert all(word and not word.isspace() for word in split.words)
    assert [word for passage in split.passages for word in split.words[passage]] == split.words


@pytest.mark.parametrize(
    "part",
    [
        "<a ",
        '<a b="',
        "<!--",
        "<script>",
        "<p>\n",
        "``` ",
        "`a",
        "C:\\a ",
        "*a ",
        "_",
        "&a",
        "\\",
        "a-\n",
        "🎉",
        "A🎉",
        "\t",
        "a\u0301",
        "a. ",
    ],
)
def test_marks_that_are_never_closed_cost_no_more_than_their_length(part):
    """With quadratic work each of these would take many minutes."""
    text = "a" + part * 30_000
    assert Splitting(cleanings=CLEANINGS).split(text).text == text
