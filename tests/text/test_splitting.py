"""A text's units and passages."""

import textwrap
from dataclasses import replace

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from hf_neurocrf import NeuroCRFError, Splitting
from hf_neurocrf.text import units

PROSE = (
    "The prize was given on Monday to Maria Gonzalez of Acme Corporation, who flew in from New York and thanked the "
    "people of San Sebastian for a welcome that she said she would not forget in a very long time"
)


def words_of(text, *args, **settings):
    return Splitting(*args, **settings).split(text).words


def passages_of(text, **settings):
    split = Splitting(**settings).split(text)
    return [" ".join(split.words[passage]) for passage in split.passages]


@pytest.mark.parametrize("unit", ["words", "words-1"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Mr. O'Brien didn't pay $1,000.50 (10%).", "Mr. O'Brien did n't pay $ 1,000.50 ( 10 % ) ."),
        ("AT&T's well-known U.S. unit, J. Roe said...", "AT&T 's well-known U.S. unit , J. Roe said ..."),
        ("See https://example.org/a?b=1, or a.b@example.org!", "See https://example.org/a?b=1 , or a.b@example.org !"),
        ('@ada: "#nyc at 10:30"--no.Then', '@ada : " #nyc at 10:30 " -- no . Then'),
        ("cafe\u0301 हिन्दी 北京 👍🏽", "caf\xe9 हिन्दी 北 京 👍🏽"),
    ],
)
def test_raw_text_is_split_as_treebanks_split_it(text, words, unit):
    assert words_of(text, unit) == words.split()


@given(st.text(), st.sampled_from(["words-1", "code-points"]))
def test_the_first_formats_units_lose_nothing_but_spaces(text, unit):
    assert "".join("".join(text[a:b] for a, b in units.find_units(text, unit)).split()) == "".join(text.split())


@given(
    st.text() | st.text("aA1.'-_@ \n\u00ad\u0301\u200b\u200dก้アー北の서🇫"),
    st.sampled_from(
        [
            *map(Splitting, ["words", "pieces", "characters"]),
            Splitting(cuts=list(units.CUTS), lexicon=["北の", "ก", "서"]),
            Splitting("pattern", r"a*|\s+1"),
        ]
    ),
)
def test_units_are_in_order_and_lose_only_what_cannot_be_seen_and_passages_hold_them_all(text, splitting):
    split, unseen = replace(splitting, cleanings=()).split(text), regex.compile(r"[\s\p{Cf}]")
    edges = [edge for found in split.ranges for edge in found]
    assert edges == sorted(edges)
    assert all(start < end for start, end in split.ranges)
    assert unseen.sub("", "".join(text[a:b] for a, b in split.ranges)) == unseen.sub("", text)
    assert [word for passage in split.passages for word in split.words[passage]] == split.words


@pytest.mark.parametrize(
    ("text", "now", "in_format_1"),
    [
        ("Bun\u00addes\u2060tag", ["Bundestag"], 5),
        ("Pythonエンジニア", ["Python", "エンジニア"], 1),
        ("ไปBangkok", ["ไป", "Bangkok"], 1),
        ("_Barack Obama_ a_b", ["_", "Barack", "Obama", "_", "a_b"], 3),
        ("12. Ada US$ 5", ["12.", "Ada", "US$", "5"], 6),
        ("a@b.orgまで", ["a@b.org", "ま", "で"], 1),
    ],
)
def test_invisible_joiners_keep_a_word_whole_and_a_change_of_script_ends_one(text, now, in_format_1):
    assert words_of(text, cleanings=()) == now
    assert len(words_of(text, "words-1", cleanings=())) == in_format_1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"unit": "pieces"}, "l ' Espagne İzmir ' de 3 시 น้ำ"),
        ({"cuts": "elisions"}, "l' Espagne İzmir' de 3시 น้ำ"),
        ({"cuts": "suffixes"}, "l'Espagne İzmir 'de 3시 น้ำ"),
        ({"unit": "characters"}, "l ' E s p a g n e İ z m i r ' d e 3 시 น้ำ"),
        ({"unit": "pattern", "pattern": r"\p{Lu}\w+"}, "l' Espagne İzmir 'de 3시 น้ำ"),
    ],
)
def test_finer_units(settings, expected):
    assert words_of("l'Espagne İzmir'de 3시 น้ำ", **settings) == expected.split()


def test_finer_units_know_their_word():
    columns = Splitting("characters", marks_places=True).split("서울에 a").columns
    assert columns["unit_place"] == ["first", "middle", "last", "alone"]
    assert columns["word_start"] == ["서-", "서울-", "서울에-", "a-"]
    assert columns["word_end"] == ["-울에", "-에", "-", "-"]


def test_a_lexicon_splits_unspaced_text_and_keeps_unknown_letters_together():
    lexicon = ["研究", "研究生", "生命", "起源", "ไป", "ที่"]
    assert words_of("研究生命起源 ab 李明 ไปภูเก็ตที่", lexicon=lexicon) == "研究 生命 起源 ab 李 明 ไป ภูเก็ต ที่".split()


@pytest.mark.parametrize("unit", units.RULES[:-1])
def test_a_long_run_of_flags_is_split_without_counting_back_through_it(unit):
    """With quadratic work this input would take hours."""
    assert units.find_units("🇫🇷" * 200_000, unit) == [(start, start + 2) for start in range(0, 400_000, 2)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Paris\nLondon\n\nNew York", ["Paris", "London", "New York"]),
        (
            "Best regards,\r\nMaria Gonzalez\r\nAcme Corporation",
            ["Best regards ,", "Maria Gonzalez", "Acme Corporation"],
        ),
        ("we went on to see Paris\n- London and more", ["we went on to see Paris", "- London and more"]),
        ("# notes on a trip to Paris\nLondon was next", ["# notes on a trip to Paris", "London was next"]),
        ("Yesterday we met Barack\nObama in Paris.", ["Yesterday we met Barack Obama in Paris ."]),
        ("Mr. Roe left. Av. Ahmet came! 北京。上海", ["Mr. Roe left .", "Av . Ahmet came !", "北 京 。", "上 海"]),
        (
            "Best wishes from all of us, Ada\nAcme Ltd\nLisbon",
            ["Best wishes from all of us , Ada", "Acme Ltd", "Lisbon"],
        ),
        ("ada okafor\nacme ltd\nlisbon", ["ada okafor", "acme ltd", "lisbon"]),
        ("We saw Mamma Mia! in Lisbon. it rained", ["We saw Mamma Mia ! in Lisbon .", "it rained"]),
        (" \n\n", []),
    ],
)
def test_passages(text, expected):
    assert passages_of(text) == expected


@pytest.mark.parametrize("width", range(30, 101, 7))
def test_a_wrapped_paragraph_is_one_passage_under_its_heading_and_above_its_signature(width):
    text = f"Prize for Paris\n{textwrap.fill(PROSE, width)}\n\nAda Okafor\nKestrel Bank"
    assert passages_of(text) == ["Prize for Paris", " ".join(words_of(PROSE)), "Ada Okafor", "Kestrel Bank"]


@pytest.mark.parametrize("sentence", ["北京。", "Ada went to Lisbon, and stayed. "])
def test_a_long_line_has_all_its_sentences(sentence):
    assert passages_of(sentence * 9000) == passages_of(sentence) * 9000


def test_the_user_chooses_the_breaks():
    text = "Yesterday we met Barack\nObama. Then lunch\n\nAda\nRoe"
    counts = {
        breaks: len(passages_of(text, breaks=breaks)) for breaks in ("none", "Paragraphs", "lines", "lines, wraps")
    }
    assert counts == {"none": 1, "Paragraphs": 2, "lines": 3, "lines, wraps": 4}


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"text_unit": "syllables"}, "text_unit must be one of"),
        ({"word_pattern": "("}, "word_pattern is not a regular expression"),
        ({"text_unit": "words", "word_pattern": "a"}, "either text_unit or word_pattern"),
        ({"breaks": "pages"}, "breaks takes any of"),
        ({"max_tokens": 3}, "at least 4"),
        ({"text_unit": "tokens"}, "only a transformer"),
    ],
)
def test_a_bad_choice_is_named(choices, message):
    with pytest.raises(NeuroCRFError, match=message):
        Splitting().overruled(**choices).split("a")


def test_a_pattern_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(units, "MAX_PATTERN_SECONDS", 0.05)
    with pytest.raises(NeuroCRFError, match="simplify it"):
        words_of("a" * 200 + "!", "pattern", r"(a|aa)+\1\1$")
