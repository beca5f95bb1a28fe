"""Rules in decoding. The heads are random, and enumeration is the oracle."""

import json
import pickle
from collections import Counter
from itertools import product

import pyarrow as pa
import pytest
import torch
from transformers import pipeline

from hf_neurocrf import ArrowTagger, Decoding, NeuroCRFError, Rules, Tagger, export_bundle, sentence_from_text
from hf_neurocrf.runtime import load
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.tags.spans import Span, read_spans
from tests.tiny import LABELS, ROOT, shake

WORDS = ["Ada", "left", "New", "Harbour", "today"]
TEXT = " ".join(WORDS)
NESTED = ROOT / "tests/saved/bundles-2/window-nested"


def paths_of(tagger, words):
    """The probability of every legal set of spans."""
    labels = tagger.model.config.labels
    chain = tagger.model.distribution(**tagger.tokenizer([words], is_split_into_words=True, return_tensors="pt"))
    batch, found = chain.as_arrays(), {}
    paths, log_probs = (each[0] for each in chain.topk(len(labels) ** len(words)))
    for path, probability in zip(paths.tolist(), log_probs.exp().tolist(), strict=True):
        if probability > 0:
            spans = tuple(
                read_spans([labels[label] for label, is_step in zip(path, batch.mask[0], strict=True) if is_step])
            )
            found[spans] = found.get(spans, 0) + probability
    return found


def best_given(paths, fits):
    """The spans of the best path that fits, each with its probability among the paths that do."""
    fitting = {spans: probability for spans, probability in paths.items() if fits(spans)}
    best, total = max(fitting, key=fitting.get), sum(fitting.values())
    return {span: pytest.approx(sum(p for own, p in fitting.items() if span in own) / total, abs=1e-4) for span in best}


def found(tagger, text, **rules):
    return [(each["entity_group"], each["word"], each["rule"]) for each in tagger(text, rules=Rules(**rules))]


@pytest.fixture
def tagger(build):
    return Tagger(*build("window"))


@pytest.mark.parametrize("scheme", ["IOB2", "BIOES", "IO"])
@pytest.mark.parametrize(("encoder", "head"), [("window", "low-rank"), ("window", "full-rank"), ("bert", "low-rank")])
def test_the_model_tags_the_rest_given_a_forced_span(build, encoder, head, scheme):
    labels = get_scheme(scheme).complete_labels(LABELS)
    tagger = Tagger(*build(encoder, head, labels, scheme=scheme))
    paths = paths_of(tagger, WORDS)
    (known,) = tagger.scored_spans([WORDS], decoding=Decoding(rules=Rules({"LOC": ["new harbour"]})))
    assert dict(known) == best_given(paths, lambda spans: Span(2, 4, "LOC") in spans)
    (new,) = tagger.scored_spans([WORDS], decoding=Decoding(rules=Rules({"PORT": ["new harbour"]})))
    outside = best_given(paths, lambda spans: all(stop <= 2 or start >= 4 for start, stop, _ in spans))
    assert dict(new) == outside | {Span(2, 4, "PORT"): 1}


@pytest.mark.parametrize("scheme", ["IOB2", "BIOES", "IO"])
@pytest.mark.parametrize("head", ["low-rank", "full-rank"])
def test_once_gives_the_best_path_that_repeats_no_such_type(build, head, scheme):
    tagger, mended = Tagger(*build("window", head, get_scheme(scheme).complete_labels(LABELS), scheme=scheme)), 0
    for once in [["PER"], ["LOC"], ["PER", "LOC"]] * 4:
        shake(tagger.model.classifier)
        with torch.no_grad():
            tagger.model.encoder.hidden.weight.normal_(std=0.3)
        paths = paths_of(tagger, WORDS)
        keeping = [spans for spans in paths if all(sum(span.type == kind for span in spans) < 2 for kind in once)]
        (spans,) = tagger.scored_spans([WORDS], decoding=Decoding(rules=Rules(once=once)))
        assert tuple(span for span, _ in spans) == max(keeping, key=paths.get)
        mended += max(paths, key=paths.get) not in keeping
    assert mended


@pytest.mark.parametrize("batch_size", [1, None])
def test_once_holds_over_all_the_passages_of_a_text_and_not_between_texts(tagger, batch_size):
    passages, mended = [WORDS[:3], WORDS[3:], WORDS[:2]], 0
    text = "\n\n".join(map(" ".join, passages))
    for _ in range(6):
        shake(tagger.model.classifier)
        with torch.no_grad():
            tagger.model.encoder.hidden.weight.normal_(std=0.3)
        by_passage, scores = [paths_of(tagger, words) for words in passages], {}
        for choice in product(*by_passage):
            spans = tuple(
                (kind, " ".join(words[a:b])) for words, own in zip(passages, choice, strict=True) for a, b, kind in own
            )
            probability = torch.tensor([paths[own] for paths, own in zip(by_passage, choice, strict=True)]).log().sum()
            scores[spans] = max(scores.get(spans, -torch.inf), probability)
        keeping = [spans for spans in scores if max(Counter(kind for kind, _ in spans).values(), default=0) < 2]
        for row in tagger([text, text], rules=Rules(once=["PER", "LOC"]), batch_size=batch_size):
            assert tuple((each["entity_group"], each["word"]) for each in row) == max(keeping, key=scores.get)
        mended += max(scores, key=scores.get) not in keeping
    assert mended


def test_a_rules_span_uses_up_its_type_and_a_large_search_is_refused(tagger, monkeypatch):
    with torch.no_grad():
        tagger.model.classifier.bias[LABELS.index("B-PER")] += 20
    kinds = [each for each in found(tagger, TEXT, terms={"PER": ["left", "today"]}, once=["PER"]) if each[0] == "PER"]
    assert kinds == [("PER", "left", True), ("PER", "today", True)]
    monkeypatch.setattr("hf_neurocrf.runtime.rules.once.MAX_ONCE_STATES", 49)
    with pytest.raises(NeuroCRFError, match=r"a text repeats PER, .* takes 50 states"):
        tagger(TEXT, rules=Rules(once=["PER"]))
    with pytest.raises(NeuroCRFError, match="once finds the one best path"):
        tagger(TEXT, rules=Rules(once=["PER"]), n_best=2)
    with pytest.raises(NeuroCRFError, match="once names per, and the model has LOC, PER"):
        tagger(TEXT, rules=Rules(once=["per"]))


@pytest.mark.parametrize(
    ("text", "pattern", "word"),
    [
        ("order no12345x shipped", "[0-9]+", "12345"),
        ('see <a href="mailto:bo@tarn.org">this</a>', r"\w+@[\w.]+", "bo@tarn.org"),
        ("call 555\n\n1234 now", r"555\s+1234", "555\n\n1234"),
    ],
    ids=["inside a word", "inside markup", "across a break"],
)
def test_a_pattern_keeps_its_own_offsets(tagger, text, pattern, word):
    spans = found(tagger, text, patterns={"ID": pattern})
    assert [each for each in spans if each[2]] == [("ID", word, True)]
    assert not any(word in other or other in word for _, other, by_rule in spans if not by_rule)
    gold = sentence_from_text(text, [(text.index(word), text.index(word) + len(word), "ID")])
    assert tagger.evaluate([gold], decoding=Decoding(rules=Rules(patterns={"ID": pattern})))[0].types["ID"].f1 == 1


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"terms": {"A": ["New"], "B": ["New Harbour"]}}, [("B", "New Harbour")]),
        ({"terms": {"B": ["new"], "A": ["new"]}, "patterns": {"C": "New"}}, [("B", "New")]),
        ({"patterns": {"B": "left New", "A": "Ada left"}}, [("A", "Ada left")]),
        ({"patterns": {"A": "[A-Z][a-z]+"}, "never": ["new harbour"]}, [("A", "Ada")]),
        ({"terms": {"A": ["New Harbour"]}, "never": ["New Harbour"]}, []),
        ({"terms": {"A": ["New Harbour"]}, "never": ["new"]}, [("A", "New Harbour")]),
        ({"terms": {"A": ["New Harbour"]}, "never": ["Ada left New"]}, [("A", "New Harbour")]),
        ({"terms": {"A": ["ADA", "Har"]}}, []),
    ],
)
def test_which_rule_wins(tagger, rules, expected):
    assert [each[:2] for each in found(tagger, TEXT, **rules) if each[2]] == expected


@pytest.mark.parametrize(
    "written", ["O&#39;Neil Bay", "O'Neil&nbsp;Bay", "O'Neil <b>B</b>ay", "O'Ne-\nil Bay", "O'Ne\xadil Bay"]
)
def test_a_term_is_found_as_a_reader_would_see_it(tagger, written):
    assert [each for each in found(tagger, f"to {written} now", terms={"A": ["O'Neil Bay"]}) if each[2]] == [
        ("A", written, True)
    ]


def test_never_clears_a_phrase_but_cuts_no_longer_name():
    tagger, text = load(NESTED), "Bo Lund flew to Tarn on day 3\n\nshares of Bank of Tarn fell in week 4"
    assert [each["word"] for each in tagger(text)] == ["Bo Lund", "Tarn", "Bank of Tarn", "Tarn"]
    assert [word for _, word, _ in found(tagger, text, never=["tarn", "Lund"])] == ["Bo Lund", "Bank of Tarn"]
    assert [word for _, word, _ in found(tagger, text, never=["Bank of Tarn"])] == ["Bo Lund", "Tarn"]


def test_every_kind_of_result_keeps_to_the_rules(tagger):
    rules = Rules({"PORT": ["New Harbour"]}, never=["Ada", "left", "today"])
    tags = ["O", "O", "B-PORT", "I-PORT", "O"]
    assert tagger.tag([WORDS, []], decoding=Decoding(rules=rules)) == [tags, []]
    assert tagger.word_tags([TEXT], rules=rules) == [(WORDS, [tags])]
    by_word = pipeline("ner", model=tagger.model, tokenizer=tagger.tokenizer, rules=rules)(TEXT, ignore_labels=[])
    assert [(each["entity"], each["rule"]) for each in by_word] == [(tag, tag != "O") for tag in tags]
    assert [each["word"] for each in tagger(TEXT, rules=rules, ignore_labels=[])] == [
        "Ada left",
        "New Harbour",
        "today",
    ]
    ranked = tagger(TEXT, rules=Rules({"PORT": ["New Harbour"]}), n_best=3)
    assert [[each["word"] for each in path["entities"] if each["rule"]] for path in ranked] == [["New Harbour"]] * 3
    fixed = {"tokens": WORDS, "fixed_tags": [None, None, "B-LOC", None, None]}
    assert not any(each["rule"] for each in tagger(fixed, rules=rules))
    assert "rule" not in tagger(fixed)[0]


def test_a_bundle_keeps_its_rules_and_a_call_adds_to_them(tagger, tmp_path):
    rules = Rules({"PORT": ["New Harbour"]}, {"DAY": "to[a-z]+"}, ["Ada"], ["PER"])
    export_bundle(tagger.model, tagger.tokenizer, folder := tmp_path / "bundle", rules=rules)
    bundle = pickle.loads(pickle.dumps(load(folder)))
    assert bundle(TEXT) == tagger(TEXT, rules=rules)
    assert bundle.types == ["DAY", "LOC", "PER", "PORT"]
    assert bundle.tag([WORDS])[0][2:] == ["B-PORT", "I-PORT", "B-DAY"]
    assert [each[1] for each in found(bundle, TEXT, terms={"VERB": ["left"]})] == ["left", "New Harbour", "today"]
    assert ArrowTagger(folder)(pa.table({"text": [TEXT]}))["entities"].to_pylist() == [bundle(TEXT)]
    export_bundle(tagger.model, tagger.tokenizer, tmp_path / "plain")
    assert "rules" not in json.loads((tmp_path / "plain/bundle.json").read_text())


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"terms": {"A": "one string"}}, "must be a list of strings"),
        ({"terms": ["a"]}, "must map each type"),
        ({"terms": {"O": ["a"]}}, "is no type of span"),
        ({"never": "one string"}, "must be a list of strings"),
        ({"patterns": {"A": "("}}, "not a regular expression"),
    ],
)
def test_bad_rules_are_refused(rules, message):
    with pytest.raises(NeuroCRFError, match=message):
        Rules(**rules)


def test_a_slow_pattern_and_plain_tags_are_refused(tagger, build, monkeypatch):
    monkeypatch.setattr("hf_neurocrf.text.units.MAX_PATTERN_SECONDS", 0.01)
    with pytest.raises(NeuroCRFError, match="takes more than"):
        tagger("a" * 50 + "!", rules=Rules(patterns={"A": "(a|aa)+$"}))
    with pytest.raises(NeuroCRFError, match="rules are about spans"):
        Tagger(*build("window", labels=["NOUN", "VERB"])).tag([WORDS], decoding=Decoding(rules=Rules(never=["a"])))
