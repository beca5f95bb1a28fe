from functools import partial

import numpy as np
import pytest

from hf_neurocrf import NeuroCRFError, Sentence, Tagger, build_model, export_bundle
from hf_neurocrf.runtime import load
from tests.tiny import ENCODERS, SENTENCES, WITH_POS


@pytest.mark.parametrize("encoder", [*ENCODERS, "gpt2"])
def test_results_come_in_order_and_whole_whatever_the_lengths(build, encoder):
    tagger = Tagger(*build(encoder, "full-rank"))
    sentences = [["a", "\u200b", "Paris"], [], ["Ada", "to"] * 1100, *(s.words for s in SENTENCES)]
    tags = tagger.tag(sentences)
    assert list(map(len, tags)) == list(map(len, sentences))
    assert tags == [tagger.tag([words])[0] for words in sentences]


def test_a_label_unseen_in_training_is_a_miss(build):
    scores, _ = Tagger(*build()).evaluate([Sentence(["Acme", "Corp"], ["B-ORG", "I-ORG"])])
    assert (scores.types["ORG"].gold, scores.types["ORG"].recall, scores.accuracy) == (1, 0, 0)


def test_input_of_the_wrong_form_is_refused(build):
    tagger = Tagger(*build("window"))
    with pytest.raises(NeuroCRFError, match="give a list"):
        tagger.tag(["Paris"])
    with pytest.raises(NeuroCRFError, match="more than 1,000,000 words"):
        tagger.tag([["a"] * 1_000_001])


def test_a_bundle_has_the_methods_of_its_model_and_gives_the_same(build, tmp_path):
    tagger = Tagger(*build("window", "full-rank"))
    export_bundle(tagger.model, tagger.tokenizer, tmp_path)
    bundle = load(tmp_path)
    assert {name for name in set(dir(tagger)) - set(dir(bundle)) if name[0] != "_"} == {
        "from_pretrained",
        "model",
        "tokenizer",
    }
    for method in ("tag", "scored_words", "scored_spans", "evaluate", "calibration"):
        assert getattr(bundle, method)(SENTENCES) == getattr(tagger, method)(SENTENCES)
    assert bundle.n_best(SENTENCES, 3) == tagger.n_best(SENTENCES, 3)
    assert bundle("Ada left Paris. We met.") == tagger("Ada left Paris. We met.") != []


def test_sentences_are_tagged_with_their_own_columns():
    model, tokenizer = build_model(WITH_POS, hidden_size=16)
    tagger = Tagger(model, tokenizer)
    words, columns = [each.words for each in WITH_POS], [each.columns for each in WITH_POS]
    assert tagger.scored_words(WITH_POS) == tagger.scored_words(words, columns) != tagger.scored_words(words)
    assert tagger.tag([WITH_POS[0], words[1]]) == tagger.tag(words[:2], [columns[0], {}])


@pytest.mark.parametrize(("key", "meant"), [("fixed_tag", "fixed_tags"), ("fixedTags", "fixed_tags"), ("POS", "pos")])
@pytest.mark.parametrize("series", [list, np.array])
def test_a_misspelt_key_is_refused_and_a_records_own_fields_are_not(key, meant, series):
    tagger = Tagger(*build_model(WITH_POS, hidden_size=16))
    with pytest.raises(NeuroCRFError, match=f"{key!r}, which would be ignored: name it {meant!r}"):
        tagger({"text": "Ada left", key: series(["O", "O"])})
    assert tagger({"text": "Ada left", "id": 7, "fixed": True, "tags": ["news"], "ner_tags": [1, 0]}) == tagger(
        "Ada left"
    )


@pytest.mark.parametrize("series", [np.array, iter])
def test_fixed_tags_and_words_may_be_any_series(build, series):
    tagger, tags = Tagger(*build("window")), ["B-LOC", "I-LOC"]
    assert [found["word"] for found in tagger({"text": "Ada left", "fixed_tags": series(tags)})] == ["Ada left"]
    assert tagger.tag([series(["Ada", "left"])], fixed=iter([tags])) == [tags]


@pytest.mark.parametrize("method", ["tag", "n_best", "scored_words", "scored_spans", "evaluate", "calibration"])
def test_a_generator_is_read_whole_and_a_lone_sentence_is_refused(build, method):
    call = partial(getattr(Tagger(*build("window")), method), **{"n": 2} if method == "n_best" else {})
    assert call(iter(SENTENCES)) == call(SENTENCES)
    if method in ("evaluate", "calibration"):
        with pytest.raises(NeuroCRFError, match="as a Sentence"):
            call([["Ada"]])
    else:
        assert call(each.words for each in SENTENCES) == call(SENTENCES)
    for wrong in (SENTENCES[0], None, "Ada left", [{"tokens": ["Ada"]}], [7]):
        with pytest.raises(NeuroCRFError, match="give "):
            call(wrong)


def test_a_lone_text_is_not_streamed_by_its_letters(build):
    tagger = Tagger(*build("window"))
    assert list(tagger.stream("Ada left")) == [tagger("Ada left")]
    assert tagger.word_tags("Ada left") == tagger.word_tags(iter(["Ada left"]))
    for call in (tagger, tagger.word_tags):
        with pytest.raises(NeuroCRFError, match="got the Sentence"):
            call(SENTENCES[0])
