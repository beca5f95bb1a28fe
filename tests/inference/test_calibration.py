import math
import random

import numpy as np
import pytest
import torch
from sklearn.metrics import brier_score_loss

from hf_neurocrf import Decoding, Sentence, Tagger, calibrate, export_bundle, sentence_from_text, train
from hf_neurocrf.inference.temperature import TEMPERATURES, _mildest_good_fit
from hf_neurocrf.runtime import load
from hf_neurocrf.tags.calibration import Calibration, measure_calibration
from hf_neurocrf.tags.spans import read_spans
from tests.tiny import HEADS, SENTENCES, approx_entities, enumerated

PHRASES = [["Ada", "Okafor", "flew"], ["to", "New", "Harbour"], ["Paris", "today"], ["We", "met", "Ada"]]


@pytest.fixture
def eager(build):
    """A random model that finds spans, since it dislikes O."""

    def eager(head="low-rank"):
        model, tokenizer = build("window", head, constrained=True)
        if head != "full-rank":
            model.classifier.bias.data[0] -= 3
        return model, tokenizer

    return eager


def drawn(model, tokenizer, temperature, each=400):
    """Sentences whose labels are drawn from the model's own distribution at a temperature."""
    draw, sentences = random.Random(0), []
    for words in PHRASES:
        paths = enumerated(model, tokenizer, words, temperature)
        sentences += [Sentence(words, tags) for tags in draw.choices(list(paths), list(paths.values()), k=each)]
    return sentences


def test_the_figures_are_those_worked_out_by_hand():
    scores, is_right = np.array([0.2, 0.6, 0.5, 1.0]), np.array([False, True, False, True])
    found = measure_calibration(scores, is_right, gold=8)
    assert [(each.low, each.spans, each.precision) for each in found.bins] == [(0, 1, 0), (0.5, 2, 0.5), (0.99, 1, 1)]
    assert found.error == pytest.approx((0.2 + 2 * 0.05 + 0) / 4)
    assert found.brier == pytest.approx(brier_score_loss(is_right, scores))
    by_threshold = {each.threshold: (each.precision, each.recall) for each in found.cutoffs}
    assert [by_threshold[threshold] for threshold in (0, 0.5, 0.9)] == [(0.5, 0.25), (2 / 3, 0.25), (1, 0.125)]
    assert measure_calibration(np.zeros(0), np.zeros(0, bool), 3) == Calibration(0, None, None, [], [])


def test_each_cutoff_is_what_evaluating_with_that_threshold_gives(eager):
    tagger = Tagger(*eager())
    sentences = [
        *drawn(tagger.model, tagger.tokenizer, 1, each=5),
        sentence_from_text("Ada\n\nParis", [(5, 10, "LOC")]),
    ]
    cutoffs = tagger.calibration(sentences).cutoffs
    assert len({each.recall for each in cutoffs}) > 2
    for each in cutoffs:
        scores, _ = tagger.evaluate(sentences, decoding=Decoding(threshold=each.threshold))
        assert (each.precision, each.recall) == pytest.approx((scores.precision, scores.recall))
    assert tagger.calibration([Sentence(["Ada", "Paris"], ["", ""])]).spans == 0


@pytest.mark.parametrize(("head", "true"), list(zip(HEADS, [0.5, 3, 2], strict=True)))
def test_the_temperature_that_drew_the_labels_is_found_and_changes_no_tag(eager, tmp_path, head, true):
    model, tokenizer = eager(head)
    tagger, sentences = Tagger(model, tokenizer), drawn(model, tokenizer, true)
    words = [sentence.words for sentence in SENTENCES] + PHRASES
    tags, error, untempered = (
        tagger.tag(words),
        tagger.calibration(sentences).error,
        enumerated(model, tokenizer, words[-1]),
    )
    temperature = calibrate(tagger, sentences, sharpen=true < 1)
    assert temperature == pytest.approx(true, rel=0.2)
    assert tagger.tag(words) == tags
    assert tagger.calibration(sentences).error < error / 2

    weights = {path: probability ** (1 / temperature) for path, probability in untempered.items()}
    (spans,) = tagger.scored_spans(words[-1:])
    assert spans
    for span, score in spans:
        holding = sum(weight for path, weight in weights.items() if span in read_spans(path))
        assert score == pytest.approx(holding / sum(weights.values()), rel=1e-4)
    export_bundle(model, tokenizer, tmp_path)
    assert load(tmp_path)("We met Ada") == approx_entities(tagger("We met Ada"))


def test_by_default_scores_are_never_sharpened(eager):
    model, tokenizer = eager()
    assert calibrate(Tagger(model, tokenizer), drawn(model, tokenizer, 0.5)) == 1


def test_a_gain_that_chance_could_give_moves_the_temperature_no_further():
    losses = [100 + 0.8 * abs(math.log2(temperature) * 8 - 4) for temperature in TEMPERATURES]
    assert TEMPERATURES[_mildest_good_fit(losses, sharpen=False)] == 2 ** (3 / 8)
    assert TEMPERATURES[_mildest_good_fit([loss / 4 for loss in losses], sharpen=True)] == 1


def test_too_few_spans_leave_the_model_as_it_is(eager):
    model, tokenizer = eager()
    weight = model.classifier.weight.clone()
    assert calibrate(Tagger(model, tokenizer), SENTENCES) == 1
    assert torch.equal(model.classifier.weight, weight)


def test_train_saves_the_calibrated_model_and_names_the_temperature(tmp_path):
    noisy = [*SENTENCES * 20, *[Sentence(["Paris"], ["B-PER"])] * 40]
    settings = {"validation": noisy, "num_train_epochs": 1, "learning_rate": 0.02, "adversarial": 0}
    plain, fitted = (train(SENTENCES * 40, tmp_path / str(on), calibrate=on, **settings) for on in (False, True))
    assert "temperature" not in plain.card.settings
    assert f"| temperature | {fitted.card.settings['temperature']} |" in (tmp_path / "True/README.md").read_text()
    assert fitted.predictions == plain.predictions
    before, after = (Tagger.from_pretrained(tmp_path / str(on)).calibration(noisy) for on in (False, True))
    assert after.brier < before.brier
