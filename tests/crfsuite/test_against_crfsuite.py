"""The drop-in beside python-crfsuite itself."""

from itertools import pairwise

import numpy as np
import pycrfsuite
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_neurocrf.crfsuite import CRF
from hf_neurocrf.crfsuite.attributes import Names
from tests.crfsuite.samples import corpus, crfsuite_model


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"c2": 0.1, "all_possible_transitions": True},
        {"c1": 0.5, "c2": 0.1},
        {"c1": 0.2, "c2": 0.2, "all_possible_states": True, "all_possible_transitions": True},
        {"min_freq": 3},
        {"min_freq": 2, "all_possible_states": True},
        {"min_freq": -100},
    ],
    ids=str,
)
def test_the_loss_the_weights_and_the_answers_are_crfsuites(tmp_path, parameters):
    (sequences, tags), (unseen, _) = corpus(0), corpus(1)
    theirs, loss = crfsuite_model(tmp_path / "model", sequences, tags, **parameters, delta=1e-9, epsilon=1e-7)
    ours = CRF(**parameters, delta=1e-9).fit(sequences, tags)
    assert ours.training_log_.last_iteration["loss"] == pytest.approx(loss, rel=1e-5)
    assert ours.classes_ == theirs.labels()
    info = theirs.info()
    for own, expected in [(ours.state_features_, info.state_features), (ours.transition_features_, info.transitions)]:
        assert max(abs(own.get(key, 0) - expected.get(key, 0)) for key in own.keys() | expected.keys()) < 0.02
        assert "c1" in parameters or own.keys() == expected.keys()
    assert list(ours.predict(unseen)) == list(map(theirs.tag, unseen)) == list(map(ours.predict_single, unseen))
    for items, found in zip(unseen, ours.predict_marginals(unseen), strict=True):
        theirs.set(items)
        assert found == ours.predict_marginals_single(items)
        for place, by_label in enumerate(found):
            assert by_label == pytest.approx({tag: theirs.marginal(tag, place) for tag in theirs.labels()}, abs=0.01)


def test_large_values_and_a_long_sequence_reach_the_same_loss(tmp_path):
    sequences, tags = corpus(2, 300)
    tags = [[tag for own in tags for tag in own], *tags[:20]]
    sequences = [[item for own in sequences for item in own], *sequences[:20]]
    sequences = [[{"place": float(place), "inner": item} for place, item in enumerate(own)] for own in sequences]
    _, loss = crfsuite_model(tmp_path / "model", sequences, tags)
    assert CRF().fit(sequences, tags).training_log_.last_iteration["loss"] < 1.001 * loss


LETTERS = st.characters(min_codepoint=1, codec="utf-8")  # CRFsuite cuts a name at a NUL
KEYS = st.text(LETTERS, max_size=40) | st.text("ab:", max_size=3) | st.just("k" * 70_000)
NUMBERS = st.booleans() | st.integers(-(2**39), 2**39) | st.floats(-1e9, 1e9, width=32)
ITEMS = st.recursive(
    st.lists(KEYS, max_size=20), lambda inner: st.dictionaries(KEYS, KEYS | NUMBERS | inner, max_size=18), max_leaves=5
)


@given(st.lists(ITEMS | st.text(LETTERS, max_size=5), max_size=4))
def test_any_item_has_the_attributes_that_crfsuite_gives_it(items):
    (starts, numbers, amounts), lengths = (names := Names()).read([items])
    spelt = [name.decode() for name in names.as_bytes(numbers)]
    found = [dict(zip(spelt[a:b], amounts[a:b].tolist(), strict=True)) for a, b in pairwise(starts)]
    assert lengths.tolist() == [len(items)]
    assert found == [pytest.approx(item, rel=1e-6) for item in pycrfsuite.ItemSequence(items).items()]


def test_numpys_values_generators_and_item_sequences_are_read():
    sequences, tags = corpus(0)
    expected = CRF().fit(sequences, tags).state_features_

    def as_numpy(item):
        if not isinstance(item, dict):
            return tuple(item)
        return {np.str_(key): np.array(value)[()] if np.isscalar(value) else value for key, value in item.items()}

    assert CRF().fit((map(as_numpy, own) for own in sequences), map(np.array, tags)).state_features_ == expected
    dicts = [[item for item in own if isinstance(item, dict)] for own in sequences]
    crf = CRF().fit(sequences, tags)
    assert list(crf.predict(map(pycrfsuite.ItemSequence, dicts))) == list(crf.predict(dicts))
