"""The recipes behind the results page, each cut down to one short run a cell."""

import pytest

from examples.experiments import little_data, paper
from examples.experiments.commands import MINILM, Commands
from examples.experiments.publish import RESULTS, TABLES, publish
from examples.experiments.tables import NOT_RUN
from tests.tiny import ROOT, WITH_POS, write_conll

FILES = "conll2000/train.txt conll2000/test.txt conll2003/eng.train conll2003/eng.testa conll2003/eng.testb".split()


def test_the_results_page_and_the_cards_show_the_committed_runs():
    published = publish()
    assert {path: (ROOT / path).read_text("utf-8") for path in published} == published
    assert len(published) > 1
    assert not [path for path in RESULTS.rglob("*.jsonl") if '"/' in path.read_text()]


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_a_recipe_fills_its_table(backbone, monkeypatch, tmp_path, name):
    for file in [*FILES, "vectors/"]:
        (tmp_path / file.split("/")[0]).mkdir(exist_ok=True)
    for file in FILES:
        write_conll(tmp_path / file, WITH_POS * 2)
    (tmp_path / "vectors/glove.6B.50d.txt").write_text("ada 1 2\nparis 3 4\n")

    class Brief(Commands):
        def _neurocrf(self, command, folder, options):
            text = "\0".join(options).replace(MINILM, backbone()).replace("google-bert/bert-base-uncased", backbone())
            options = text.replace("\0001000\0", "\0002\0").split("\0")
            once = "--seeds=1" if command == "compare" else "--trials=1"
            return super()._neurocrf(command, folder, [*options, once, "--epochs=1"])

    monkeypatch.setattr(paper, "PUBLISHED", dict(list(paper.PUBLISHED.items())[::3]))
    monkeypatch.setattr(little_data, "CORPORA", dict(list(little_data.CORPORA.items())[:1]))
    monkeypatch.setattr(little_data, "SENTENCES", 4)
    assert NOT_RUN in TABLES[name].render(tmp_path / "results")
    TABLES[name].run(Brief(tmp_path, tmp_path / "results", jobs=1))
    assert NOT_RUN not in TABLES[name].render(tmp_path / "results")
