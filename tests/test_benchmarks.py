"""The speed benchmark's own workings, at tiny sizes. Nothing here depends on a time."""

import json

import pytest

from benchmarks.speed import bert, peers, report
from tests.tiny import ROOT


def test_a_small_run_becomes_tables_and_a_plot(monkeypatch, tmp_path):
    monkeypatch.setattr(peers, "SHAPES", [(3, 6, 4)])
    monkeypatch.setattr("benchmarks.speed.timing._SECONDS_PER_TURN", 0)
    step = bert.measure("cpu", (2, 6, 17), hidden_size=8, num_hidden_layers=1, num_attention_heads=1, vocab_size=20)
    rows = [{"check": "machine", "hardware": "a test", "versions": {}}, *peers.measure("cpu"), step]
    page = report.markdown(rows, "plot.png")
    assert page.count("| 3, 6, 4 |") == 3
    assert "torch-struct | Faster by" in page
    assert "bert-base: full-rank against softmax" in page
    report.plot(rows, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("work", peers.WORKS)
def test_nothing_is_timed_unless_it_agrees(monkeypatch, work):
    monkeypatch.setattr(peers, "WORKS", {work: peers.WORKS[work]})
    monkeypatch.setattr(peers, "SHAPES", [(3, 6, 4)])
    monkeypatch.setattr("hf_neurocrf.ChainCRF.log_prob", lambda chain, _tags: chain.log_partition())
    monkeypatch.setattr("hf_neurocrf.ChainCRF.argmax", lambda chain: chain.mask.long())
    with pytest.raises(AssertionError):
        next(peers.measure("cpu"))


def test_the_docs_show_the_committed_run():
    rows = list(map(json.loads, (ROOT / "benchmarks/results/speed-cpu.jsonl").read_text().splitlines()))
    assert (ROOT / "docs/speed-cpu.md").read_text() == report.markdown(rows, "speed-cpu.png")
