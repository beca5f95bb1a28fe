import logging
from itertools import permutations

import pytest

from hf_neurocrf import NeuroCRFError, Sentence, Tagger, sentence_from_text, suggest
from hf_neurocrf.labelling.suggestions import _OVERHEAD
from tests.tiny import approx_entities, enumerated

WORDS = ["Ada", "Paris", "flew", "today"]
POOL = [" ".join(words) for length in (1, 2, 3) for words in permutations(WORDS, length)][::2]


@pytest.mark.parametrize("encoder", ["window", "bert"])
def test_each_choice_has_the_most_new_doubt_for_each_word(build, encoder):
    model, tokenizer = build(encoder)
    doubts = {}
    for text in POOL:
        paths = enumerated(model, tokenizer, text.split())
        best = max(paths, key=paths.get)
        doubts[text] = {
            w: sum(p for path, p in paths.items() if path[t] != best[t]) for t, w in enumerate(text.split())
        }
    covered = dict.fromkeys(WORDS, 0)

    def gain(text):
        return sum(max(0, doubt - covered[w]) for w, doubt in doubts[text].items()) / (len(doubts[text]) + _OVERHEAD)

    tagger = Tagger(model, tokenizer)
    chosen = suggest(tagger, iter(POOL), 4)
    assert len(chosen) == 4
    for each in chosen:
        assert [each.gain, gain(each.text)] == pytest.approx([max(map(gain, POOL))] * 2, abs=1e-5)
        assert POOL[each.index] == each.text
        assert each.entities == approx_entities(tagger(each.text))
        covered |= {word: max(doubt, covered[word]) for word, doubt in doubts[each.text].items()}


def test_what_is_blank_repeated_or_labelled_is_left_out_and_counted(build, caplog):
    caplog.set_level(logging.INFO, "hf_neurocrf")
    labelled = [Sentence(["Ada", "left", "."], ["B-PER", "O", "O"]), sentence_from_text("Paris", []), "Okafor"]
    pool = ["Ada left.", {"id": 2, "text": "We met"}, "we\u00a0met ", " ", "Paris", "Okafor", "today"]
    chosen = suggest(Tagger(*build("window")), pool, 10, labelled)
    assert sorted((each.index, each.fields) for each in chosen) == [(1, {"id": 2}), (6, {})]
    assert all(line in caplog.text for line in ("already labelled: 3", "duplicates: 1", "blank: 1"))


def test_bad_arguments_are_refused(build):
    tagger = Tagger(*build("window"))
    for pool, arguments, message in [
        (POOL, {"count": 0}, "count must be a positive"),
        ("Ada left", {"count": 1}, "give the pool as a list"),
        ([{"body": "Ada"}], {"count": 1}, "item 0 of the pool"),
        (POOL, {"count": 1, "labelled": [7]}, "must be texts or sentences"),
        (POOL, {"count": 1, "n_best": 2}, "takes no argument n_best"),
    ]:
        with pytest.raises(NeuroCRFError, match=message):
            suggest(tagger, pool, **arguments)
