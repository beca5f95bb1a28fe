from collections import Counter

import pytest
import torch
from torch.testing import assert_close

from hf_neurocrf import NeuroCRFError, Sentence, build_model
from hf_neurocrf.encoders.indicators.features_model import _bisect
from hf_neurocrf.text.features.templates import parse_template
from tests.tiny import LABELS, SENTENCES, WITH_POS, twice

TEMPLATES = ["word[0]", "word[-1] word[0]", "suffix1[0] pos[+1]", "pos[-2]pos[-1] pos[0]", "word[2]"]


def indicators(sentence):
    """The oracle: strings, as CRFsuite would be given them."""
    words = [word.lower() for word in sentence.words]
    columns = {"word": words, "suffix1": [word[-1] for word in words], **sentence.columns}
    return [
        {
            (template, *(columns[name][t + d] if 0 <= t + d < len(words) else None for name, d in parts))
            for template, parts in zip(TEMPLATES, map(parse_template, TEMPLATES), strict=True)
        }
        for t in range(len(words))
    ]


def test_two_words_share_exactly_the_indicators_that_their_strings_share(collate):
    seen = set().union(*(word for sentence in WITH_POS for word in indicators(sentence)))
    model, tokenizer = build_model(
        twice(WITH_POS), LABELS, encoder="features", templates=TEMPLATES, hidden_size=len(seen)
    )
    assert model.config.text_config.num_indicators == len(seen)
    torch.nn.init.eye_(model.encoder.indicators.weight)
    sentences = [*WITH_POS, Sentence("Nobody left Oslo today".split(), ["O"] * 4, {"pos": list("NXNX")})]
    batch = collate(model, tokenizer, sentences)
    fired = model(**batch, output_hidden_states=True).hidden_states[0][batch["word_mask"].bool()]
    expected = [word & seen for sentence in sentences for word in indicators(sentence)]
    assert (fired @ fired.T).tolist() == [[len(a & b) for b in expected] for a in expected]


@pytest.mark.parametrize("head", ["softmax", "low-rank", "full-rank"])
def test_a_labels_score_starts_as_the_sum_of_its_indicators_weights(collate, head):
    model, tokenizer = build_model(SENTENCES, ["A", "B", "C"], encoder="features", head=head, templates=["word[0]"])
    torch.nn.init.normal_(model.encoder.indicators.weight)
    batch = tokenizer("Ada left Paris", return_tensors="pt")
    weights = model.encoder.indicators.weight[batch["input_ids"] - 1]  # padding has no indicator
    assert_close(model.distribution(**batch).marginals(), weights.softmax(-1))


def test_the_rarest_indicators_go_first_and_equals_go_together():
    counts = Counter(key for sentence in WITH_POS for word in indicators(sentence) for key in word)
    repeated = sum(count > 1 for count in counts.values())
    for most, expected in [(len(counts), len(counts)), (len(counts) - 1, repeated), (repeated, repeated), (1, 1)]:
        model, _ = build_model(twice(WITH_POS), encoder="features", templates=TEMPLATES, max_indicators=most)
        assert len(model.encoder.keys) == expected


def test_too_many_weights_are_refused_before_they_are_made():
    words = [Sentence(list(map(str, range(first, first + 6000))), ["X"] * 6000) for first in (0, 1)]
    with pytest.raises(NeuroCRFError, match="more than the limit of 268,435,456 weights"):
        build_model(words, encoder="features", hidden_size=8192)


def test_the_default_templates_use_every_column_and_gazetteer():
    model, _ = build_model(WITH_POS, encoder="features", gazetteers={"my list": ["Paris"]})
    assert {"pos[-1] pos[0] pos[1]", "my list[1]", "suffix4[0]"} < set(model.config.text_config.templates)


@pytest.mark.parametrize("size", [0, 1, 2, 7, 8, 9])
def test_the_exported_search_equals_torchs(size):
    table, keys = 2 * torch.arange(size), torch.arange(-1, 20)
    assert_close(_bisect(table, keys), torch.searchsorted(table, keys))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"templates": ["word"]}, "names with offsets"),
        ({"templates": ["word[0] pos"]}, "names with offsets"),
        ({"templates": ["pos[0] lemma[0]"]}, "names 'lemma', but there is only word, pos"),
        ({"templates": ["word[0]"]}, "no template uses 'pos'"),
        ({"templates": ["pos[11]"]}, "further than 10"),
        ({"templates": ["pos[0]" + " word[1]" * 20]}, "too many combinations"),
        ({"templates": "pos[0]"}, "must be a list"),
        ({"max_indicators": 0}, "positive whole number"),
        ({"vectors": "glove.txt"}, "another encoder: window, bilstm"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(NeuroCRFError, match=message):
        build_model(WITH_POS, encoder="features", **settings)
