"""Whole documents through the pipeline: passages, windows, posteriors and scores."""

import itertools
import math
import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer, pipeline

from hf_neurocrf import (
    NeuroCRFError,
    NeuroCRFForTokenClassification,
    Splitting,
    Tagger,
    build_model,
    sentence_from_text,
)
from tests.tiny import ENCODERS, HEADS, LABELS, ROOT, SENTENCES, approx_entities, save_token_classifier, shake

ONE_LONG_SPAN = {"label_bias": {"O": -1e3, "B-PER": -1e3, "I-PER": -1e3, "I-LOC": 1e3}}


def tagger(model, tokenizer, **options):
    return pipeline("ner", model=model, tokenizer=tokenizer, **{"aggregation_strategy": "simple"} | options)


def words_of(entities):
    return [entity["word"] for entity in entities]


def moved(entities, by):
    return [entity | {"start": entity["start"] + by, "end": entity["end"] + by} for entity in entities]


@pytest.fixture(scope="module")
def classifier(backbone, tmp_path_factory):
    return str(save_token_classifier(backbone(), tmp_path_factory.mktemp("classifier")))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_an_article_is_tagged_as_its_sentences_are(build, encoder):
    """It has over 800 tokens, and so is far longer than anything that the model was trained on."""
    tag = tagger(*build(encoder), ignore_labels=[])
    sentences = random.Random(0).choices(["Ada flew to New Harbour.", "We met Okafor in Paris!", "Who came?"], k=170)
    starts = itertools.accumulate((len(sentence) + 1 for sentence in sentences), initial=0)
    expected = [entity for found, start in zip(tag(sentences), starts, strict=False) for entity in moved(found, start)]
    assert expected
    assert tag(" ".join(sentences)) == approx_entities(expected)


@pytest.mark.parametrize(
    ("text", "breaks", "expected"),
    [
        ("Paris\nLondon\n\nNew York", None, ["Paris", "London", "New York"]),
        ("Regards,\nMaria Gonzalez\nAcme Corporation", None, ["Regards,", "Maria Gonzalez", "Acme Corporation"]),
        ("and then we met Barack\nObama", None, ["and then we met Barack\nObama"]),
        ("and then we met Barack\nObama", "wraps", ["and then we met Barack", "Obama"]),
        ("Paris\nLondon\n\nNew York", ["paragraphs"], ["Paris\nLondon", "New York"]),
        ("Paris\nLondon\n\nNew York", "none", ["Paris\nLondon\n\nNew York"]),
    ],
)
def test_a_span_ends_at_a_break_however_much_the_model_wants_it_to_go_on(build, text, breaks, expected):
    assert words_of(tagger(*build("window"), **ONE_LONG_SPAN)(text, breaks=breaks)) == expected


@pytest.mark.parametrize("head", HEADS)
def test_a_documents_best_taggings_and_posteriors_are_those_of_enumeration(build, head):
    model, tokenizer = build("window", head, constrained=True)
    tag, passages = tagger(model, tokenizer), [["Ada", "left"], ["Paris"], ["New", "Harbour"]]
    chains = [model.distribution(**tokenizer.encode_batch([words], [{}])) for words in passages]
    paths = [
        [
            (path, math.exp(chain.log_prob(torch.tensor([path])).item()))
            for path in itertools.product(range(len(LABELS)), repeat=len(words))
        ]
        for chain, words in zip(chains, passages, strict=True)
    ]
    taggings = [
        ([LABELS[label] for path, _ in chosen for label in path], math.prod(p for _, p in chosen))
        for chosen in itertools.product(*paths)
    ]
    taggings.sort(key=lambda tagging: -tagging[1])
    text, by_word = "Ada left\n\nParis\nNew Harbour", {"aggregation_strategy": "none", "ignore_labels": []}

    ranked = tag(text, n_best=12, **by_word)
    assert [[word["entity"] for word in path["entities"]] for path in ranked] == [tags for tags, _ in taggings[:12]]
    assert [path["score"] for path in ranked] == pytest.approx([p for _, p in taggings[:12]], rel=1e-4)

    fixed = [(tags, p) for tags, p in taggings if tags[4] == "I-PER"]
    found = tag({"text": text, "fixed_tags": [None, None, None, None, "I-PER"]}, **by_word)
    assert [word["entity"] for word in found] == fixed[0][0]
    total = sum(p for _, p in fixed)
    posteriors = [sum(p for tags, p in fixed if tags[i] == word["entity"]) / total for i, word in enumerate(found)]
    assert [word["score"] for word in found] == pytest.approx(posteriors, rel=1e-4)


def test_fixed_tags_may_carry_a_span_over_a_break(build):
    found = tagger(*build("window"))({"text": "New\n\nHarbour", "fixed_tags": ["B-LOC", "I-LOC"]})
    assert words_of(found) == ["New\n\nHarbour"]


def test_the_encoder_sees_no_more_than_it_is_allowed(build):
    model, tokenizer = build("bert")
    lengths = []
    model.encoder.register_forward_hook(lambda _module, _args, output: lengths.append(output[0].shape[1]))
    tokenizer.splitting = Splitting(max_tokens=12)
    text = "ada to the new paris " * 7

    def longest(**options):
        lengths.clear()
        assert len(tagger(model, tokenizer)(text, aggregation_strategy="none", ignore_labels=[], **options)) == 35
        return max(lengths)

    assert (longest(), longest(max_tokens=20), longest(max_tokens=500)) == (12, 20, 37)
    model.config.encoder_window = 8
    assert longest() == 8
    model.config.encoder_window = 1000
    with pytest.raises(NeuroCRFError, match="encoder_window"):
        longest()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("#Nashville with @JohnLegend", ["Nashville", "JohnLegend"]),
        ("_Barack Obama_", ["Barack", "Obama"]),
        ("the London-Paris route", ["London", "Paris"]),
        ("Jean-Michel Monin is well-known", ["Jean-Michel", "well-known"]),
    ],
)
def test_an_upgraded_checkpoint_can_find_what_the_stock_pipeline_can(classifier, text, names):
    model, tokenizer = NeuroCRFForTokenClassification.from_token_classifier(classifier), AutoTokenizer.from_pretrained
    found = tagger(model, tokenizer(classifier))(text, aggregation_strategy="none", ignore_labels=[])
    assert set(names) <= set(words_of(found))


def test_a_model_of_format_1_keeps_its_splitter_when_it_is_saved_again(tmp_path):
    old = Tagger.from_pretrained(ROOT / "tests/saved/window-low-rank")
    old.model.save_pretrained(tmp_path)
    old.tokenizer.save_pretrained(tmp_path)
    for folder in (ROOT / "tests/saved/bert-low-rank", ROOT / "tests/saved/window-low-rank", tmp_path):
        found = pipeline("ner", model=str(folder), ignore_labels=[])("Ada_ Pythonエンジニア")
        assert words_of(found) == ["Ada_", "Pythonエンジニア"]
    assert len(old.tokenizer.split("Panic! At The Disco played.").passages) == 1


def test_a_calls_unit_overrules_the_pipelines(build):
    tag = tagger(*build("window"), word_pattern=r"\S+", aggregation_strategy="none", ignore_labels=[])
    assert (words_of(tag("a, b")), words_of(tag("a, b", text_unit="words"))) == (["a,", "b"], ["a", ",", "b"])


def test_gold_spans_that_overlap_or_cannot_be_reached_are_misses(build):
    model, tokenizer = build("window")
    shake(model.classifier).bias.data[LABELS.index("B-LOC")] = 1e3  # every word is a place
    spans = [(0, 5, "LOC"), (0, 11, "LOC"), (14, 21, "LOC")]
    scores, _ = Tagger(model, tokenizer).evaluate([sentence_from_text("Paris Texas l'Espagne", spans)])
    assert (scores.precision, scores.recall) == pytest.approx((1 / 3, 1 / 3))
    assert (scores.mode, scores.overlapping, scores.unreachable) == ("offsets", 1, 1)


@st.composite
def annotated_texts(draw):
    parts = ["Ada", "Paris", "New", "l'Espagne", "서울에서", "ไปที่", "a\u00adb", ". ", " ", " ", "\n", "\n\n", "-"]
    text = "Ada " + "".join(draw(st.lists(st.sampled_from(parts), max_size=14)))
    words = Splitting().split(text).ranges
    edges = st.sampled_from([edge for word in words for edge in word]) | st.integers(0, len(text))
    spans = st.tuples(edges, edges, st.sampled_from(["PER", "LOC", "ORG"]))
    whole_words = st.tuples(st.sampled_from(words), st.sampled_from(["PER", "LOC"])).map(lambda s: (*s[0], s[1]))
    drawn = [(min(a, b), max(a, b), kind) for a, b, kind in draw(st.lists(spans | whole_words, max_size=8))]
    return text, {span for span in drawn if (inside := text[span[0] : span[1]]) and inside == inside.strip()}


@pytest.mark.parametrize(
    ("encoder", "head", "unit"),
    [("features", "low-rank", "characters"), ("window", "softmax", "words"), ("bert", "full-rank", "tokens")],
)
def test_evaluate_gives_the_score_of_what_the_pipeline_returns(backbone, encoder, head, unit):
    options = {"head": head, "splitting": Splitting(unit, max_tokens=8, marks_places=unit != "words")}
    data = [*SENTENCES, sentence_from_text("Ada in Paris, Ada in Paris", [(0, 3, "PER")])]
    model, tokenizer = build_model(data, LABELS, encoder=backbone() if encoder == "bert" else encoder, **options)
    shake(model.classifier)
    if encoder == "features":
        torch.nn.init.normal_(model.encoder.indicators.weight)
    matches = []

    @settings(max_examples=25)
    @given(st.lists(annotated_texts(), min_size=1, max_size=4))
    def check(documents):
        results = tagger(model, tokenizer)([text for text, _ in documents])
        found = {(n, e["start"], e["end"], e["entity_group"]) for n, each in enumerate(results) for e in each}
        gold = {(n, *span) for n, (_, spans) in enumerate(documents) for span in spans}
        scores, _ = Tagger(model, tokenizer).evaluate([sentence_from_text(*document) for document in documents])
        matches.append(len(gold & found))
        assert scores.precision == pytest.approx(matches[-1] / max(len(found), 1))
        assert scores.recall == pytest.approx(matches[-1] / max(len(gold), 1))

    check()
    assert any(matches)
