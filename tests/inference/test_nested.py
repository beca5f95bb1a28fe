"""What a model with several layers of spans returns. Its heads are random, and enumeration is the oracle."""

import json
import re
from collections import defaultdict
from itertools import product
from math import prod

import onnxruntime
import pytest
import torch
from transformers import pipeline

from hf_neurocrf import Decoding, NeuroCRFError, Tagger, calibrate, export_bundle, export_onnx, highlight
from hf_neurocrf.runtime import load
from hf_neurocrf.tags.offsets import without_overlaps
from hf_neurocrf.tags.spans import Span, read_spans
from tests.invented import nested_texts
from tests.tiny import HEADS, LABELS, ROOT, shake

WORDS = ["Ada", "left", "New", "Harbour"]
TEXTS = ["Ada Okafor flew to New Harbour today. Nobody came.", "", "Paris"]


@pytest.fixture
def layered(build):
    def layered(encoder="window", head="low-rank"):
        model, tokenizer = build(encoder, head, span_layers=3, constrained=True)
        for each in model.heads:
            shake(each)
        return Tagger(model, tokenizer)

    return layered


def enumerated(tagger):
    """For each layer, the probability of every set of spans."""
    batch = tagger.tokenizer([WORDS], is_split_into_words=True, return_tensors="pt")
    layers = []
    for chain in tagger.model.distributions(**batch):
        layers.append({})
        for path in product(range(len(LABELS)), repeat=len(WORDS)):
            tags = torch.full(chain.mask.shape, -100).masked_scatter(chain.mask, torch.tensor(path))
            if (probability := chain.log_prob(tags).exp().item()) > 0:
                layers[-1][tuple(read_spans([LABELS[label] for label in path]))] = probability
    return layers


@pytest.mark.parametrize(
    ("encoder", "head"), [*product(["window"], HEADS), ("bert", "low-rank"), ("bilstm", "full-rank")]
)
def test_each_span_comes_once_in_order_with_its_probability_in_its_layer(layered, encoder, head):
    tagger, expected = layered(encoder, head), defaultdict(float)
    for layer in enumerated(tagger):
        for span in max(layer, key=layer.get):
            expected[span] = max(expected[span], sum(p for spans, p in layer.items() if span in spans))
    (found,) = tagger.scored_spans([WORDS])
    assert len(without_overlaps(expected)) < len(expected) == len(found)
    assert dict(found) == pytest.approx(expected, abs=1e-4)
    places = [(span.start, -span.stop) for span, _ in found]
    assert places == sorted(places)


def test_the_best_taggings_are_the_best_products_of_the_layers_and_differ(layered):
    tagger, best = layered(), {}
    likeliest = [sorted(layer.items(), key=lambda item: -item[1])[:12] for layer in enumerated(tagger)]
    for paths in product(*likeliest):
        spans = frozenset(span for own, _ in paths for span in own)
        best[spans] = max(best.get(spans, 0), prod(p for _, p in paths))
    found = tagger({"tokens": WORDS}, n_best=4)
    assert [each["score"] for each in found] == pytest.approx(sorted(best.values(), reverse=True)[:4], rel=1e-3)
    assert found[0]["entities"] == tagger({"tokens": WORDS})


def test_tags_hold_the_outermost_spans_and_say_so_once(layered, caplog):
    tagger, outermost = layered(), Decoding(outermost=True)
    (every,), (outer,) = tagger.scored_spans([WORDS]), tagger.scored_spans([WORDS], decoding=outermost)
    assert set(outer) < set(every)
    assert [span[:2] for span, _ in outer] == [span[:2] for span in without_overlaps(span for span, _ in every)]
    (tags,) = tagger.tag([WORDS], decoding=outermost)
    assert read_spans(tags) == [span for span, _ in outer]
    assert "cannot hold" not in caplog.text
    assert tagger.tag([WORDS]) == tagger.tag([WORDS]) == [tags]
    assert caplog.text.count("cannot hold spans inside spans") == 1
    with pytest.raises(NeuroCRFError, match="outermost must be true or false"):
        tagger(TEXTS, outermost="yes")


def test_fixed_tags_hold_in_every_layer(layered):
    (found,) = layered().scored_spans([WORDS], fixed=[["O", "B-PER", "I-PER", "O"]])
    assert found == [(Span(1, 3, "PER"), pytest.approx(1))]


def test_runs_of_o_are_what_no_layer_marks(layered):
    tagger = layered()
    with torch.no_grad():
        for head in tagger.model.heads:
            head.bias[0] += 2
    found = tagger(TEXTS[0], ignore_labels=[])
    covered = [
        {n for each in found if (each["entity_group"] == "O") == side for n in range(each["start"], each["end"])}
        for side in (True, False)
    ]
    assert all(covered)
    assert set.isdisjoint(*covered)
    assert set.union(*covered) >= {n for n, character in enumerate(TEXTS[0]) if character != " "}
    assert [each for each in found if each["entity_group"] != "O"] == tagger(TEXTS[0])


def test_the_pipeline_gives_a_word_its_label_in_each_layer(layered):
    tagger = layered()
    words = pipeline("ner", model=tagger.model, tokenizer=tagger.tokenizer)(" ".join(WORDS), ignore_labels=[])
    chains = tagger.model.distributions(**tagger.tokenizer([WORDS], is_split_into_words=True, return_tensors="pt"))
    paths = [chain.argmax()[0].tolist() for chain in chains]
    expected = [(word, layer + 1, LABELS[paths[layer][n]]) for n, word in enumerate(WORDS) for layer in range(3)]
    assert [(each["word"], each["layer"], each["entity"]) for each in words] == expected


def test_a_change_to_an_outer_head_is_seen_at_the_next_call(layered):
    tagger = layered()
    before = tagger(TEXTS)
    tagger.model.heads[2].bias.data[0] += 1000
    assert tagger(TEXTS) != before


def test_a_temperature_reaches_every_layer(layered):
    tagger = layered()
    before = [head.weight.clone() for head in tagger.model.heads]
    temperature = calibrate(tagger, nested_texts(60))
    assert temperature > 1
    for head, weight in zip(tagger.model.heads, before, strict=True):
        torch.testing.assert_close(head.weight * temperature, weight)


@pytest.mark.parametrize(
    ("encoder", "head"), [*product(["window"], HEADS), pytest.param("bert", "full-rank", marks=pytest.mark.slow)]
)
def test_a_bundle_finds_what_its_model_does(layered, tmp_path, encoder, head):
    tagger = layered(encoder, head)
    export_bundle(tagger.model, tagger.tokenizer, folder := tmp_path / "bundle")
    close = [[each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in row] for row in tagger(TEXTS)]
    assert load(folder)(TEXTS) == close
    settings = json.loads((folder / "bundle.json").read_text())
    for layers in (2, 4, 0):
        (folder / "bundle.json").write_text(json.dumps(settings | {"span_layers": layers}))
        with pytest.raises(NeuroCRFError, match=r"array|layers"):
            load(folder)


@pytest.mark.slow
def test_the_graph_has_tags_for_each_layer(layered, tmp_path):
    tagger = layered()
    export_onnx(tagger.model, tagger.tokenizer, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    batch = tagger.tokenizer([WORDS, WORDS[:2]], is_split_into_words=True, padding=True, return_tensors="pt")
    found = session.run(
        ["tags", "layer2_tags", "layer3_tags"], {i.name: batch[i.name].numpy() for i in session.get_inputs()}
    )
    assert [tags.tolist() for tags in found] == [
        chain.argmax().tolist() for chain in tagger.model.distributions(**batch)
    ]


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(0, 1, "A"), (0, 7, "B"), (6, 7, "C")], "[[a A] b c [d C] B]"),
        ([(0, 3, "A"), (0, 3, "B"), (4, 5, "C")], "[[a b B] A] [c C] d"),
        ([(0, 3, "A"), (2, 7, "B"), (4, 5, "C")], "[a [b B] A][ [c C] d B]"),
    ],
)
def test_boxes_are_drawn_inside_boxes_and_one_that_crosses_is_cut(spans, expected):
    html = highlight("a b c d", [{"start": a, "end": b, "entity_group": kind} for a, b, kind in spans]).html
    for tag, shown in [("<mark[^>]*>", "["), ("</mark>", "]"), ("<bdi[^>]*>", " "), ("<[^>]*>", "")]:
        html = re.sub(tag, shown, html)
    assert html == expected


@pytest.mark.parametrize(("name", "opened"), [("format-3", Tagger.from_pretrained), ("bundles-2", load)])
def test_a_saved_nested_model_tags_as_it_did_then(name, opened):
    """Never write these folders again."""
    folder = ROOT / "tests/saved" / name
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    close = [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in expected["window-nested"]]
    assert opened(folder / "window-nested")(expected["text"]) == close
