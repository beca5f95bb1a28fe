import re

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from hf_neurocrf import Sentence, train
from hf_neurocrf.hub.card import Card
from tests.tiny import ROOT, SENTENCES


def test_training_writes_a_card_whose_snippet_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    test = [*SENTENCES, Sentence(["Acme"], ["B-ORG"])]
    result = train(SENTENCES * 10, "tagger", test=test, data_name="my data", command="neurocrf train --seed 42")
    card = ModelCard.load("tagger/README.md")
    assert (card.data.pipeline_tag, card.data.library_name) == ("token-classification", "transformers")
    assert {r.metric_type: r.metric_value for r in card.data.eval_results} == pytest.approx(
        result.scores.headline(), abs=1e-4
    )
    assert {(r.dataset_name, r.dataset_split) for r in card.data.eval_results} == {("my data", "test")}
    for line in (
        "| ORG | 0.00 | 0.00 | 0.00 | 1 |",
        "| test | 6 sentences, 25 words |",
        "| learning_rate | 0.003 |",
        "S-PER",
    ):
        assert line in card.text
    assert "    neurocrf train --seed 42" in card.text
    exec(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], {})
    assert "'word': 'Ada Okafor'" in capsys.readouterr().out


def test_a_hub_encoder_is_the_base_model_and_a_local_one_is_not_named(build, tmp_path):
    model, _ = build()
    model.save_pretrained(tmp_path / "local")
    model.config.base_model_id = "some/encoder"
    model.save_pretrained(tmp_path / "hub")
    assert [ModelCard.load(tmp_path / name / "README.md").data.base_model for name in ("local", "hub")] == [
        None,
        "some/encoder",
    ]


def test_saving_keeps_a_card_that_is_there(build, tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    build()[0].save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "Mine"


def test_users_text_stays_text(tmp_path):
    odd = ["<b>x</b>", "[a](b)", "*a*", "_a_", "a|b", "`a`", "&amp;", "a\\", "~~a~~"]
    Card('"x"\n# y', "low-rank", "plain", odd, "an encoder", data=dict.fromkeys(odd, "")).write(tmp_path)
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(ModelCard.load(tmp_path / "README.md").text)
    )
    plain = [t.children[0].content for t in tokens if t.children and [child.type for child in t.children] == ["text"]]
    assert {'"x"\\n# y', *odd} <= set(plain)
    assert any(text.endswith(", ".join(odd)) for text in plain)


def test_the_committed_cards_have_scores_and_their_command():
    cards = [ModelCard.load(path) for path in ROOT.glob("model_cards/*.md")]
    assert cards
    assert all(card.data.eval_results and "    neurocrf train " in card.text for card in cards)
