from itertools import product

import pytest
import torch

from hf_neurocrf import NeuroCRFError, Sentence, Tagger
from hf_neurocrf.tags.schemes import SCHEMES
from tests.tiny import HEADS, LABELS, SENTENCES


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("scheme", ["IO", "IOB1", "IOB2", "BIOES", "PLAIN"])
def test_an_entitys_score_is_the_probability_of_the_paths_that_hold_it(build, head, scheme):
    """User case 10."""
    scheme = SCHEMES[scheme]
    labels = scheme.complete_labels(LABELS)
    model, tokenizer = build("bert", head, labels, scheme=scheme.name)
    with torch.no_grad():  # against O, so that there is an entity to score
        if head == "full-rank":
            model.classifier.end_bias[0] -= 8 / model.config.transition_scale
        else:
            model.classifier.bias[0] -= 8
    text, starts, ends = " Okafor to  Paris", [1, 8, 12], [7, 10, 17]
    paths = torch.tensor(list(product(range(len(labels)), repeat=3)))
    batch = tokenizer([text] * len(paths), return_tensors="pt")
    tags = torch.zeros_like(batch["input_ids"]).masked_scatter(batch["word_mask"].bool(), paths)
    probabilities = model.distribution(**batch).log_prob(tags).exp()
    spans = [scheme.read([labels[index] for index in path]) for path in paths]
    expected = [
        {
            "entity_group": span.type,
            "word": text[starts[span.start] : ends[span.stop - 1]],
            "start": starts[span.start],
            "end": ends[span.stop - 1],
            "score": pytest.approx(probabilities[[span in held for held in spans]].sum().item(), abs=1e-5),
        }
        for span in spans[probabilities.argmax()]
    ]
    assert expected
    assert Tagger(model, tokenizer).entities([text]) == [expected]


@pytest.mark.parametrize("encoder", ["bert", "gpt2", "window"])
def test_results_come_in_order_and_whole_whatever_the_lengths(build, encoder):
    tagger = Tagger(*build(encoder, "full-rank"))
    sentences = [["a", "\u200b", "Paris"], [], ["Ada", "to"] * 1100, *(s.words for s in SENTENCES)]
    tags = tagger.tag(sentences)
    assert list(map(len, tags)) == list(map(len, sentences))
    assert tags == [tagger.tag([words])[0] for words in sentences]
    assert tagger.entities(["", "  "]) == [[], []]


def test_a_label_unseen_in_training_is_a_miss(build):
    """User case 30."""
    scores, _ = Tagger(*build()).evaluate([Sentence(["Acme", "Corp"], ["B-ORG", "I-ORG"])])
    assert (scores.types["ORG"].gold, scores.types["ORG"].recall, scores.accuracy) == (1, 0, 0)


def test_input_of_the_wrong_form_is_refused(build):
    tagger = Tagger(*build("window"))
    for call in (lambda: tagger.entities("Paris"), lambda: tagger.tag(["Paris"])):
        with pytest.raises(NeuroCRFError, match="give a list"):
            call()
    with pytest.raises(NeuroCRFError, match="more than 1,000,000 words"):
        tagger.tag([["a"] * 1_000_001])
