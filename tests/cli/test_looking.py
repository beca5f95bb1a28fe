"""What people look at: highlighted entities, a model's transitions and indicators, and the log of a run."""

import json
import logging
import re
from html.parser import HTMLParser
from itertools import product

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForMaskedLM

from hf_neurocrf import (
    NeuroCRFError,
    NeuroCRFForTokenClassification,
    Sentence,
    Tagger,
    audit,
    build_model,
    highlight,
    sentence_from_text,
    strongest_indicators,
    train,
    transition_scores,
)
from tests.tiny import LABELS, PLACES, SENTENCES, WITH_POS, shake, twice, write_conll

HOSTILE = "</div><script>alert('$x$')</script> &amp; \"><img src=x>"
OWN_TAGS = set("html head meta title style body section h2 h3 div mark bdi".split())


class Page(HTMLParser):
    """What a browser would find: each text, and each mark in it as its words and its label."""

    def __init__(self, html):
        super().__init__()
        self.open, self.open_marks, self.texts, self.marks, self.headings = [], [], [], [], []
        self.feed(html)
        assert not self.open

    def handle_starttag(self, tag, attrs):
        assert tag in OWN_TAGS
        self.open += [tag] * (tag != "meta")
        self.texts += [""] * (tag == "div")
        if tag == "mark":
            self.marks.append(["", ""])
            self.open_marks.append(self.marks[-1])

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        if tag == "mark":
            self.open_marks.pop()

    def handle_data(self, data):
        inside = self.open[-1] if self.open else None
        self.headings += [data] * (inside in ("h2", "h3"))
        for mark in self.open_marks[-1:] if inside == "bdi" else self.open_marks:
            mark[inside == "bdi"] += data
        if inside in ("div", "mark"):
            self.texts[-1] += data


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train(SENTENCES * 4, folder, encoder="features", num_train_epochs=15, learning_rate=0.05, validation_size=0)
    return folder


def test_text_and_labels_stay_text():
    text = f"\U0001f600 {HOSTILE}\nمی\u200cرود \x00\ud800"
    page = Page(highlight(text, [{"entity_group": HOSTILE, "start": 2, "end": 16, "score": 0.5}])._repr_html_())
    assert page.texts == [text.replace("\x00", r"\x00").replace("\ud800", r"\ud800")]
    assert page.marks == [["</div><script>", HOSTILE]]


def test_a_sentence_shows_its_own_labels_and_overlaps_repeat_no_text():
    assert Page(highlight(SENTENCES[0]).html).marks == [["Ada Okafor", "PER"], ["New Harbour", "LOC"]]
    assert Page(highlight(Sentence(["It", "is"], ["PRON", "AUX"])).html).marks == [["It", "PRON"], ["is", "AUX"]]
    page = Page(highlight(sentence_from_text("Bank of  Arden Hill", [(0, 14, "ORG"), (9, 19, "LOC")])).html)
    assert page.texts == ["Bank of  Arden Hill"]
    assert page.marks == [["Bank of  Arden", "ORG"], ["Arden", "LOC"], [" Hill", "LOC"]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("Ada",), "give one text and its entities"),
        ((["Ada"], [[]]), "give one text and its entities"),
        (("Ada", [[]]), "an entity needs start, end"),
        (("Ada", [{"entity": "PER", "start": 0, "end": 4}]), "lies outside this text"),
    ],
)
def test_entities_of_another_text_are_refused(given, message):
    with pytest.raises(NeuroCRFError, match=message):
        highlight(*given)


def test_tag_writes_a_page(run, model, tmp_path):
    texts = ["Ada left Paris , Okafor stayed .", "", f"We met {HOSTILE}"]
    (source := tmp_path / "a.jsonl").write_text("".join(json.dumps({"id": "<b>", "text": t}) + "\n" for t in texts))
    run("tag", model, source, "--output", tmp_path / "a.HTML")
    html = (tmp_path / "a.HTML").read_text("utf-8")
    page = Page(html)
    assert (page.texts, page.headings) == (texts[::2], [f"{source}:1, id <b>", f"{source}:3, id <b>"])
    assert page.marks[:3] == [["Ada", "PER"], ["Paris", "LOC"], ["Okafor", "PER"]]
    assert run("tag", model, source, "--format", "html") == html
    assert len(Page(run("tag", model, source, "--format", "html", "--n-best", 2)).texts) == 4
    for name, kind in [("b.json", "html"), ("b.html", "json")]:
        assert "cannot be written to" in run(
            "tag", model, source, "--format", kind, "--output", tmp_path / name, status=1
        )


def test_audit_writes_a_page(run, model, tmp_path):
    wrong = Sentence(["Ada", "left", "Paris", ",", "Okafor", "<i>"], ["B-PER", "O", "B-PER", "O", "B-PER", "O"])
    path, output = write_conll(tmp_path / "a.conll", [wrong]), tmp_path / "a.html"
    run("audit", path, "--model", model, "--html", output)
    page = Page(output.read_text("utf-8"))
    assert (page.texts, page.headings[1:]) == ([" ".join(wrong.words)] * 2, ["given", "suggested"])
    assert page.marks[:2] == [["Paris", "PER"], ["Paris", "LOC"]]
    assert "already exists" in run("audit", path, "--model", model, "--html", output, status=1)


def test_a_suspect_passage_of_a_document_shows_as_it_is_written(model):
    text = "Nobody came\n\nAda left  Paris, Okafor stayed."
    spans = [(text.index(name), text.index(name) + len(name), "PER") for name in ("Ada", "Paris", "Okafor")]
    (suspect,) = audit([sentence_from_text(text, spans)], Tagger.from_pretrained(model))
    page = Page(suspect._repr_html_())
    assert (page.texts, page.marks) == ([text[13:]] * 2, [["Paris", "PER"], ["Paris", "LOC"]])


@pytest.mark.parametrize("head", ["low-rank", "full-rank"])
def test_the_listed_transitions_add_up_to_the_probabilities_of_paths(build, head):
    model, _ = build("window", head)
    scores = {(previous, label): score for previous, label, score in transition_scores(model)}
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    chain = model.classifier(torch.zeros(25, 2, model.classifier.hidden_size))
    paths = torch.tensor(list(product(range(5), repeat=2)))
    steps = [[(None, LABELS[a]), (LABELS[a], LABELS[b]), (LABELS[b], None)] for a, b in paths]
    totals = torch.tensor([sum(scores.get(step, -torch.inf) for step in path) for path in steps])
    totals += chain.emissions.gather(2, paths[..., None]).sum((1, 2))
    torch.testing.assert_close(totals.log_softmax(0), chain.log_prob(paths), atol=1e-4, rtol=1e-4)


def test_the_listed_indicators_add_up_to_a_words_scores():
    templates = ["word[-1] caps[0]", "word[2]", "places[0] pos[1]"]
    settings = {"encoder": "features", "templates": templates, "gazetteers": PLACES}
    model, tokenizer = build_model(twice(WITH_POS), **settings)
    shake(model.classifier)
    torch.nn.init.normal_(model.encoder.indicators.weight)
    listed = strongest_indicators(model, tokenizer, 1000)
    scores = {(label, name): score for label, name, score, _ in listed}
    for label, name, score, lead in listed:
        assert lead == pytest.approx(score - max(scores[k, name] for k in model.config.labels if k != label), abs=1e-5)
    assert strongest_indicators(model, tokenizer, 1)[0] == max(
        (e for e in listed if e.label == "O"), key=lambda e: e.lead
    )
    fired = ["word[-1]=new caps[0]=initial", "word[2]=<edge>", "places[0]=end pos[1]=X"]  # at "Harbour"
    batch = tokenizer.encode_batch([WITH_POS[0].words], [WITH_POS[0].columns])
    expected = model.eval().distribution(**batch).emissions[0, 5] - model.classifier.bias
    found = [sum(scores[label, name] for name in fired) for label in model.config.labels]
    assert found == pytest.approx(expected.tolist(), abs=1e-4)


def test_what_a_model_has_not_learnt_is_refused(build):
    with pytest.raises(NeuroCRFError, match="softmax head learns no transitions"):
        transition_scores(build("window", "softmax")[0])
    with pytest.raises(NeuroCRFError, match="only the features encoder"):
        strongest_indicators(*build("window"))


def test_inspect_prints_both_ends_of_the_transitions_and_each_labels_indicators(run, model):
    found = json.loads(run("inspect", model, "--json", "--count", 2))
    assert len(found["indicators"]) == 2 * len(Tagger.from_pretrained(model).model.config.labels)
    lines = run("inspect", model, "--count", 2).splitlines()
    assert lines[4].strip() == "..."
    assert [float(lines[row].split()[-1]) for row in (2, 6)] == [
        round(found["transitions"][i]["score"], 2) for i in (0, -1)
    ]
    assert any(found["indicators"][-1]["indicator"] in line for line in lines)


@pytest.mark.parametrize(
    ("options", "count"),
    [({"validation_size": 0}, 10), ({"validation": SENTENCES, "patience": 30}, 10), ({"logging_steps": 1}, 30)],
)
def test_a_long_run_prints_ten_lines_unless_asked_for_more(tmp_path, capsys, options, count):
    options = {"validation_size": None if "validation" in options else 0, "save_strategy": "no"} | options
    train(SENTENCES, tmp_path, encoder="features", num_train_epochs=30, disable_tqdm=True, **options)
    lines = re.findall(r"^epoch .*", capsys.readouterr().err, re.MULTILINE)
    assert len(lines) == count
    assert re.match(
        r"epoch 30: loss [\d.]+" + (r", validation loss [\d.]+, F1" if "patience" in options else "$"), lines[-1]
    )


def test_an_encoder_loads_in_silence_unless_it_lacks_weights(backbone, tmp_path, caplog, monkeypatch):
    AutoModelForMaskedLM.from_pretrained(backbone()).save_pretrained(tmp_path)
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    caplog.clear()
    NeuroCRFForTokenClassification.from_encoder_pretrained(tmp_path, LABELS)
    assert caplog.messages == []
    weights = load_file(tmp_path / "model.safetensors")
    del weights["bert.encoder.layer.0.output.dense.bias"]
    save_file({name: tensor.clone() for name, tensor in weights.items()}, tmp_path / "new", {"format": "pt"})
    (tmp_path / "new").replace(tmp_path / "model.safetensors")
    NeuroCRFForTokenClassification.from_encoder_pretrained(tmp_path, LABELS)
    (message,) = caplog.messages
    assert "lacks 1 of its weights, such as encoder.layer.0.output.dense.bias" in message
