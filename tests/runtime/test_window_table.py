"""The window encoder's table, against the torch model that it stands in for."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch.nn.utils import prune
from torch.testing import assert_close

from hf_neurocrf import Decoding, Sentence, Tagger, build_model
from hf_neurocrf.inference.model_scorer import ModelScorer
from hf_neurocrf.kernels import products
from hf_neurocrf.runtime import window_scorer
from hf_neurocrf.runtime.core import Job
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.path_reader import PathReader
from hf_neurocrf.runtime.prediction import Asked
from hf_neurocrf.tags.schemes import SCHEMES
from tests.tiny import HEADS, LABELS, PLACES, SENTENCES, WITH_POS, shake

WORDS = [sentence.words for sentence in SENTENCES]


def marginals(tagger, sentences=WORDS, columns=None):
    decoded = tagger.core.decode(Job(sentences, columns, None, Decoding(), None), Asked(marginals=True))
    return torch.cat([torch.from_numpy(each.marginals) for each in decoded if each.marginals is not None])


def assert_as_torch(tagger, sentences=WORDS, columns=None):
    chain = tagger.model.distribution(**tagger.tokenizer.encode_batch(sentences, columns or []))
    assert_close(marginals(tagger, sentences, columns), chain.marginals()[chain.mask], atol=2e-5, rtol=0)


@pytest.fixture
def torch_calls(monkeypatch):
    """A list that grows whenever a tagger runs its torch model."""
    calls, by_model = [], ModelScorer._by_model
    monkeypatch.setattr(ModelScorer, "_by_model", lambda *args: calls.append(1) or by_model(*args))
    return calls


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_size": 21, "gazetteers": PLACES, "feature_scale": 2.0},
        {"hidden_size": 70, "window": 1, "features": [], "label_term": False, "constrained": False},
        {"hidden_size": 16, "window": 9, "hidden_act": "hardtanh", "transition_scale": 3.0, "vectors": True},
    ],
)
def test_the_table_gives_the_models_posteriors(backbone, tmp_path, torch_calls, head, settings):
    if settings.get("vectors"):
        (tmp_path / "vectors.txt").write_text("ada 1 2 3\noslo -1 0.5 2\n")
        settings = settings | {"vectors": [backbone(), tmp_path / "vectors.txt", backbone("roberta")]}
    model, tokenizer = build_model(WITH_POS * 2, LABELS, head=head, **settings)
    shake(model.classifier)
    for parameter in model.encoder.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    sentences = [*WORDS, ["Oslo", "unseen"], WORDS[0] * 70]  # the last is cut into pieces
    columns = [*(sentence.columns for sentence in WITH_POS), {}, {"pos": ["N"] * 490}]
    assert_as_torch(Tagger(model, tokenizer), sentences, columns)
    assert not torch_calls


def step(model):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.3, fused=True)
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    optimizer.step()


CHANGES = {
    "an optimiser's step": step,
    "loading": lambda m: m.load_state_dict({k: 2 * v for k, v in m.state_dict().items()}),
    "one hidden weight": lambda m: m.encoder.hidden.weight.data[:, 150].numpy().__setitem__(3, 500),
    "one word": lambda m: m.encoder.words.weight.data[2].add_(9),
    "a feature": lambda m: m.encoder.features[0].weight.data.neg_(),
    "the boundary": lambda m: m.encoder.boundary.weight.data.add_(1),
    "one transition": lambda m: m.classifier.transition_bias.data[0, 0].add_(3),
    "new data": lambda m: setattr(m.encoder.words.weight, "data", torch.randn_like(m.encoder.words.weight)),
    "a new parameter": lambda m: setattr(m.classifier, "bias", torch.nn.Parameter(torch.randn(5))),
    "a new layer": lambda m: setattr(m.encoder, "hidden", torch.nn.Linear(m.encoder.hidden.in_features, 16)),
    "a scale": lambda m: setattr(m.encoder.config, "word_update_scale", 9.0),
    "other bounds": lambda m: setattr(m.encoder, "activation", torch.nn.Hardtanh(-0.01, 0.02)),
    "shared memory": lambda m: m.share_memory().classifier.weight.data.neg_(),
}
DEPARTURES = {
    "a hook": lambda m: m.encoder.hidden.register_forward_hook(lambda _layer, _args, output: -output),
    "a method": lambda m: setattr(m, "head_input", lambda states, *_: -states),
    "an activation": lambda m: setattr(m.encoder, "activation", torch.nn.Tanh()),
    "a bound on norms": lambda m: setattr(m.encoder.words, "max_norm", 0.01),
    "no bias": lambda m: (setattr(m.encoder.hidden, "bias", None), m.classifier.weight.data.neg_()),
    "pruning": lambda m: prune.l1_unstructured(m.encoder.hidden, "weight", 0.9),
    "float64": lambda m: m.double().classifier.weight.data.neg_(),
    "an adapter": lambda m: inject_adapter_in_model(LoraConfig(target_modules=["hidden"], init_lora_weights=False), m),
}


@pytest.mark.parametrize("change", [*CHANGES, *DEPARTURES])
def test_a_filled_table_never_outlives_a_change_to_the_model(build, torch_calls, change):
    tagger = Tagger(*build("window"))
    before = marginals(tagger)
    (CHANGES | DEPARTURES)[change](tagger.model)
    assert_as_torch(tagger)
    assert (marginals(tagger) - before).abs().max() > 1e-3
    assert bool(torch_calls) == (change in DEPARTURES)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tagger: pickle.loads(pickle.dumps(tagger))])
def test_a_copy_of_a_tagger_follows_its_own_model(build, duplicate):
    tagger = Tagger(*build("window"))
    before, other = marginals(tagger), duplicate(tagger)
    marginals(other)
    other.model.encoder.words.weight.data.add_(3)
    assert_as_torch(other)
    assert marginals(tagger).equal(before)


def test_no_bit_depends_on_the_batch_on_other_threads_or_on_a_table_that_overflows(monkeypatch):
    words = [f"w{index}" for index in range(900)]
    model, tokenizer = build_model([Sentence(words, ["O"] * 900)] * 2, LABELS, hidden_size=16)
    shake(model.classifier)
    sentences = [words[first : first + 1 + first % 23] for first in range(0, 900, 7)]
    expected = Tagger(model, tokenizer).scored_spans(sentences)
    monkeypatch.setattr(window_scorer, "MAX_TABLE_BYTES", 150_000)
    tagger = Tagger(model, tokenizer)
    assert tagger.scored_spans(sentences) == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda words: tagger.scored_spans([words])[0], sentences * 3)) == expected * 3
    table = tagger._scorer._table()._table
    assert 100_000 < table.kept.nbytes + table.products.nbytes + table.entries.nbytes <= 150_000


@pytest.mark.parametrize("wide", [False, True])
def test_a_layer_is_numpys_product_at_any_size_and_writes_only_its_rows(monkeypatch, wide):
    monkeypatch.setattr(products, "_HAS_WIDE_REGISTERS", wide)
    draw = np.random.default_rng(0).standard_normal
    for count, depth, outputs in product([0, 1, 7, 100], [1, 30], [1, 16, 17, 32, 45, 50]):
        inputs, weight, bias = draw((count, depth), np.float32), draw((outputs, depth)), draw(outputs)
        out = np.full((2 * count + 1, outputs), np.nan, np.float32)
        products.apply_layer(products.pack(weight, bias), inputs, out, np.arange(1, 2 * count, 2))
        np.testing.assert_allclose(out[1::2], inputs @ weight.T + bias, atol=1e-4)
        assert np.isnan(out[::2]).all()


@pytest.mark.parametrize(("own", "data"), product(["BIOES", "IOB1", "IO"], ["IOB1", "IOB2", "BILOU", "IO"]))
def test_tags_are_written_in_the_datas_scheme_as_rewriting_would(own, data):
    names = SCHEMES[own].complete_labels(["O", "B-X", "B-Y"])
    paths = np.array(list(product(range(len(names)), [-100], *[range(len(names))] * 2)))
    found = [
        each.tags
        for each in PathReader(Labels(names, SCHEMES[own], SCHEMES[data], False)).read(
            None, paths, Asked(SCHEMES[data])
        )
    ]
    tags = [[names[label] for label in path if label >= 0] for path in paths]
    assert found == (tags if own == data else list(map(SCHEMES[data].rewrite, tags)))
