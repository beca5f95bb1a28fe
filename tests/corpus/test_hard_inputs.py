"""Corpora with no good row, with deeply nested fields, and with many spans among emoji."""

import json
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_neurocrf import NeuroCRFError, Sentence, read_corpus, write_corpus
from hf_neurocrf.corpus import offset_units
from hf_neurocrf.corpus.formats.label_studio import TaskStyle
from hf_neurocrf.corpus.offset_units import UNITS, in_code_points, offsets_in
from hf_neurocrf.labelling.preannotation import preannotated

GOOD = '{"tokens": ["Ada"], "tags": ["B-PER"]}\n'
UNEQUAL = '{"tokens": ["Ada", "left"], "tags": ["B-PER"]}\n'


@pytest.mark.parametrize("on_error", ["stop", "skip"])
@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a.jsonl", UNEQUAL * 2, {}, "a.jsonl:1: 2 tokens but 1 tags"),
        ("a.jsonl", UNEQUAL + "{oops}\n", {}, "a.jsonl:2: not JSON"),
        ("a.jsonl", '{"tokens": ["Ada"], "tags": [1]}\n' * 2, {}, "label_names"),
        ("a.conll", "Ada NNP\n\nleft VBD\n", {"scheme": "IOB2"}, "a.conll:1: "),
    ],
)
def test_a_fault_of_every_row_is_raised_without_advice_to_skip(read, name, content, options, cause, on_error):
    with pytest.raises(NeuroCRFError, match=cause) as raised:
        read(content, name=name, on_error=on_error, **options)
    assert "on_error" not in str(raised.value).partition(name)[2]


def test_skip_is_advised_if_even_the_last_row_is_good(read):
    with pytest.raises(NeuroCRFError, match=r"a\.jsonl:1: .*give on_error='skip'"):
        read(UNEQUAL * 2000 + GOOD, name="a.jsonl")
    assert len(read(UNEQUAL * 2000 + GOOD, name="a.jsonl", on_error="skip")) == 1


@pytest.mark.parametrize("depth", [500, 100_000])
def test_a_deeply_nested_field_is_neither_read_nor_written(read, tmp_path, depth):
    deep = GOOD.replace("}", f', "n": {"[" * depth}{"]" * depth}}}')
    with pytest.raises(NeuroCRFError, match=r"a\.jsonl:2: "):
        read(GOOD + deep, name="a.jsonl")
    note = reduce(lambda inner, _: {"n": inner}, range(depth), {})
    for name in ("b.jsonl", "b.parquet"):
        with pytest.raises(NeuroCRFError, match=r"^lists or objects are nested more than 100 deep"):
            write_corpus(tmp_path / name, [Sentence(["Ada"], ["B-PER"], notes=note)])


@given(st.text("a\u00e9\r\n\U0001f600", max_size=8), st.sampled_from([unit for unit in UNITS if unit != "graphemes"]))
def test_offsets_are_the_lengths_of_what_comes_before(text, unit):
    def length(before):
        before = before.replace("\r\n", "\n") if unit.endswith("lf") else before
        if unit == "utf-8":
            return len(before.encode())
        return len(before.encode("utf-16-le")) // 2 if unit.startswith("utf-16") else len(before)

    expected = [length(text[:index]) for index in range(len(text) + 1)]
    offsets, code_points = offsets_in(text, unit), {offset: index for index, offset in enumerate(expected)}
    assert list(offsets) == expected
    for offset in range(-2, 20):
        assert in_code_points(offsets, offset) == code_points.get(offset, -1)


@pytest.mark.parametrize("end", ["", "\U0001f600", "\r\n"])
@pytest.mark.parametrize("unit", [None, "utf-16"])
def test_a_text_is_not_scanned_again_for_each_span_that_is_read(tmp_path, monkeypatch, end, unit):
    scans, is_uneven = [], offset_units.is_uneven
    monkeypatch.setattr(offset_units, "is_uneven", lambda text: scans.append(1) or is_uneven(text))
    record = {"text": "Ada left. " * 200 + end, "label": [[10 * n, 10 * n + 3, "PER"] for n in range(200)]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    assert len(read_corpus(tmp_path / "a.jsonl", offsets=unit)[0].annotation.spans) == 200
    assert len(scans) <= 6


@pytest.mark.parametrize("shape", ["doccano", "label-studio"])
def test_a_text_is_not_copied_for_each_span_that_is_written(shape):
    copied = []

    class Text(str):
        def __getitem__(self, index):
            copied.append(len(part := super().__getitem__(index)))
            return part

    text = Text("\U0001f600 Ada " * 200)
    entities = [{"start": 6 * n + 2, "end": 6 * n + 5, "entity_group": "PER"} for n in range(200)]
    assert str(7 * 199 + 6) in json.dumps(preannotated(shape, text, entities, {}, TaskStyle(unit="utf-16")))
    assert sum(copied) <= len(text)
