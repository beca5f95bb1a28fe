"""The drop-in as an estimator: what it adds, how it is saved, and what it refuses."""

import pickle
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from hf_neurocrf import NeuroCRFError
from hf_neurocrf.crfsuite import CRF
from hf_neurocrf.tags.schemes import get_scheme
from tests.crfsuite.samples import LABELS, corpus, crfsuite_model

X, Y = corpus(0)
UNSEEN, GOLD = corpus(1)
CHANCE = 0.6  # twice what the commonest label gets


@pytest.fixture(scope="module")
def crf():
    return CRF(c1=0.1, c2=0.1).fit(X, Y)


def test_it_pickles_saves_and_writes_its_model_file(crf, tmp_path):
    crf.save(tmp_path / "saved")
    clone(crf).set_params(model_filename=tmp_path / "named").fit(X, Y)
    copies = [pickle.loads(pickle.dumps(crf)), CRF.load(tmp_path / "saved"), CRF(model_filename=tmp_path / "named")]
    for copy in copies:
        assert copy.state_features_ == crf.state_features_
        assert list(copy.predict_marginals(UNSEEN)) == list(crf.predict_marginals(UNSEEN))
    assert repr(copies[0]) == repr(copies[1]) == "CRF(c1=0.1, c2=0.1)"
    assert crf.size_ == (tmp_path / "saved").stat().st_size
    assert crf.attributes_ == sorted({name for name, _ in crf.state_features_})  # and not in the text's order
    with pytest.raises(NeuroCRFError, match="already exists"):
        crf.save(tmp_path / "saved")


def test_a_file_of_the_first_format_opens():
    saved = CRF.load(Path(__file__).parents[1] / "saved" / "crfsuite-1.safetensors")
    assert saved.predict_single([{"word": "Bo", "title": True}, {"word": "left"}]) == ["B-PER", "O"]
    assert (saved.scheme, saved.state_features_["title", "B-PER"]) == ("IOB2", pytest.approx(0.4, abs=0.3))


@pytest.mark.parametrize("name", ["offsets", "columns", "values", "ends", "text", "transitions", "settings"])
def test_a_damaged_file_is_refused(crf, tmp_path, name):
    crf.save(path := tmp_path / "saved")
    arrays = load_file(path)
    save_file(arrays | {name: arrays[name][:-1]}, path)
    with pytest.raises(NeuroCRFError, match="damaged"):
        CRF.load(path)


def test_a_model_of_crfsuites_own_is_refused_by_name(tmp_path):
    crfsuite_model(tmp_path / "model", X, Y)
    with pytest.raises(NeuroCRFError, match="CRFsuite's own"):
        CRF(model_filename=tmp_path / "model").predict(X)


def test_grid_search_chooses_and_refits():
    search = GridSearchCV(CRF(max_iterations=20), {"c1": [1000, 0.1]}, cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"c1": 0.1}
    assert (
        search.score(UNSEEN, GOLD) == np.mean(np.concatenate(search.predict(UNSEEN)) == np.concatenate(GOLD)) > CHANCE
    )


def test_no_result_depends_on_the_threads(monkeypatch):
    monkeypatch.setattr("hf_neurocrf.linear.objective._SCORES_PER_BATCH", 64)
    one, three = (CRF(n_jobs=count).fit(*corpus(3, 200)) for count in (1, 3))
    assert one.state_features_ == three.state_features_


def test_an_unknown_tag_is_summed_over():
    hidden = [[tag if place % 2 else "?" for place, tag in enumerate(own)] for own in Y]
    crf = CRF(unknown_tag="?", scheme="IOB2").fit(X, hidden)
    assert sorted(crf.classes_) == sorted(LABELS)
    assert crf.score(X, hidden) > crf.score(UNSEEN, GOLD) > CHANCE
    with_none = [[None if tag == "?" else tag for tag in own] for own in hidden]
    assert CRF(scheme="IOB2").fit(X, with_none).state_features_ == crf.state_features_


def test_a_scheme_rules_paths_out_and_the_n_best_are_all_the_others():
    items, scheme = [[f"word:I-X{n}" for n in range(6)] * 3] * 3, get_scheme("IOB2")
    assert CRF().fit(X, Y).predict_single(items)[0] == "I-X"
    crf = CRF(scheme="IOB2").fit(X, Y)
    ranked, empty = crf.predict_n_best([items, []], 100)
    paths, probabilities = zip(*ranked, strict=True)
    assert sorted(paths) == sorted(list(path) for path in product(LABELS, repeat=3) if not scheme.count_illegal(path))
    assert (paths[0], empty) == (crf.predict_single(items), [([], 1.0)])
    assert list(probabilities) == sorted(probabilities, reverse=True)
    opening = sum(probability for path, probability in ranked if path[0] == "B-X")
    assert opening == pytest.approx(crf.predict_marginals_single(items)[0]["B-X"], abs=1e-5)


def test_empty_sequences_and_items_and_the_log(crf, capsys):
    assert list(crf.predict([[], [{}], []])) == [[], crf.classes_[:1], []]
    assert (crf.predict_single([]), crf.predict_marginals_single([]), len(crf.predict([]))) == ([], [], 0)
    logged = CRF(verbose=True, max_iterations=3).fit([[], *X], [[], *Y], UNSEEN, GOLD)
    assert logged.training_log_.last_iteration["item_accuracy_float"] == logged.score(UNSEEN, GOLD)
    assert len(capsys.readouterr().out.splitlines()) == 3
    assert CRF().fit([[{}]], [["O"]]).predict_single([{"a": 1}]) == ["O"]
    assert CRF().classes_ is None


@pytest.mark.parametrize(
    ("parameters", "sequences", "tags", "message"),
    [
        ({"algorithm": "l2sgd"}, X, Y, "algorithm 'l2sgd' is not offered"),
        ({"linesearch": "MoreThuente"}, X, Y, "linesearch 'MoreThuente'"),
        ({"pa_type": 1}, X, Y, "pa_type is not offered"),
        ({"c1": -1}, X, Y, "c1 must be a number of at least 0"),
        ({"max_iterations": 2.5}, X, Y, "max_iterations must be a whole number"),
        ({"scheme": "IOB2"}, [[["a"]], [["a"]]], [["O"], ["I-X"]], "sequence 1 has tags that IOB2 forbids"),
        ({}, X, Y[1:], "sequence 0 has|must pair up"),
        ({}, [[["a"], ["b"]]], [["O"]], "sequence 0 has 2 items but 1 tags"),
        ({}, [[["a"]]], [1], "needs a list of tags"),
        ({}, X, None, "X and y must both be lists"),
        ({"all_possible_states": "False"}, X, Y, "all_possible_states must be True or False"),
        ({"model_filename": "no/folder/model"}, X, Y, "there is no folder"),
        ({"scheme": "IOB2"}, [[["a"]]], [["E-X"]], r"CRF\(unknown_tag="),
        ({}, [[["a"]]], [[1]], "a tag must be a string"),
        ({}, [], [], "nothing to train on"),
        ({}, [[["a"]], [["a"], {"a": None}]], [["O"], ["O", "O"]], "sequence 1, item 1: .* the feature 'a' is None"),
        ({}, [[{"a": 1, "b": float("nan")}]], [["O"]], "sequence 0, item 0: .* the feature 'b' is nan"),
        ({}, [[{"vector": np.ones(3)}]], [["O"]], "sequence 0, item 0: expected"),
        ({}, [[["a"]], [{"a": object()}]], [["O"], ["O"]], "sequence 1: expected"),
        ({}, [{"a": 1}], [["O"]], "sequence 0, item 0: .* for a whole sequence"),
        ({}, [[[b"\xff"], [3]]], [["O", "O"]], r"sequence 0, item 1: .* got \[3\]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_done_is_refused_by_name(parameters, sequences, tags, message):
    with pytest.raises(NeuroCRFError, match=message):
        CRF(**parameters).fit(sequences, tags)


def test_sequences_of_one_length_give_a_table_as_in_the_original():
    sequences = [[{"a": 1}, {"b": 1}]] * 3
    crf = CRF().fit(sequences, ["AB"] * 3)  # a string of one-letter tags
    assert crf.predict(sequences).flatten().tolist() == ["A", "B"] * 3
    assert crf.predict_marginals(sequences)[2, 1] == crf.predict_marginals_single(sequences[2])[1]


def test_a_subclass_with_parameters_of_its_own_is_cloned():
    class Mine(CRF):
        def __init__(self, c1=None, extra=1):
            super().__init__(c1=c1, max_iterations=2)
            self.extra = extra

    copy = clone(Mine(0.1, 5))
    assert copy.get_params() == {"c1": 0.1, "extra": 5}
    assert len(copy.fit(X, Y).training_log_.iterations) == 2


def test_it_imports_neither_torch_nor_scikit_learn():
    code = "import sys; from hf_neurocrf.crfsuite import CRF; CRF().fit([[['a']]], [['X']]).predict([['a']]);"
    code += "print(sys.modules.keys() & {'torch', 'transformers', 'sklearn', 'pycrfsuite'})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
