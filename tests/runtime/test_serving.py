"""The slim distribution, and the examples that serve a bundle."""

import asyncio
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from hf_neurocrf.runtime import load
from tests.tiny import ROOT

BUNDLES = ROOT / "tests/saved/bundles-1"
TEXT = "Ada Okafor flew to New Harbour. We met Bartholomew in Paris."


def test_the_slim_distribution_asks_for_the_versions_that_the_whole_is_tested_with():
    whole, slim = (tomllib.loads((ROOT / path / "pyproject.toml").read_text())["project"] for path in (".", "slim"))
    needed = {*slim["dependencies"], *slim["optional-dependencies"]["arrow"]}
    assert needed <= {*whole["dependencies"], *whole["optional-dependencies"]["export"]}


@pytest.mark.slow
def test_the_slim_distribution_installs_small_from_a_wheel_and_from_git_and_compiles_once(tmp_path):
    def run(*command, **options):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA"))}
        return subprocess.run(
            command, cwd=tmp_path, text=True, env=env, capture_output=True, **{"check": True} | options
        )

    project, programs = tmp_path / "project", tmp_path / "venv/bin"
    for name in ("hf_neurocrf", "slim"):
        shutil.copytree(ROOT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", project)
    git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        run(*git, *step)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(programs / "pip", "install", "--no-compile", f"git+{project.as_uri()}#subdirectory=slim")
    assert run(programs / "neurocrf", "tag", "--help").stdout
    run(programs / "pip", "wheel", "--no-deps", project / "slim")
    run(programs / "pip", "install", "--no-deps", "--force-reinstall", *tmp_path.glob("*.whl"))
    assert "torch" not in run(programs / "pip", "list").stdout

    run(programs / "python", "-m", "hf_neurocrf.runtime")
    compiled = set(tmp_path.rglob("*.nbc"))
    for bundle in (BUNDLES / "window", BUNDLES / "transformer"):
        for options in ([], ["--n-best", "2", "--label-bias", "O=0"], ["--decoder", "legal-posterior"]):
            found = json.loads(run(programs / "neurocrf", "tag", bundle, *options, input=TEXT).stdout)["entities"]
            assert found
            assert "--decoder" in options or [e["word"] for e in found] == [e["word"] for e in load(bundle)(TEXT)]
    assert set(tmp_path.rglob("*.nbc")) == compiled
    scored = run(programs / "neurocrf", "evaluate", BUNDLES / "window", ROOT / "examples/data/held-out.jsonl", "--json")
    assert json.loads(scored.stdout)["mode"] == "offsets"
    files = (path for path in (tmp_path / "venv").rglob("*") if path.is_file() and not path.is_symlink())
    assert sum(path.stat().st_size for path in files) < 450e6
    refused = run(programs / "neurocrf", "tag", ROOT / "tests/saved/window-low-rank", input=TEXT, check=False)
    assert refused.stderr.startswith("error: this needs")


@pytest.mark.slow
def test_the_service_answers_many_requests_at_once_and_refuses_large_and_bad_ones():
    tagger = load(BUNDLES / "window")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "examples.service:app", "--fd", str(listener.fileno())]
        env = os.environ | {"BUNDLE": str(BUNDLES / "window")}
        server = subprocess.Popen(command, cwd=ROOT, env=env, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/entities"
    try:
        with httpx.Client(timeout=300, trust_env=False) as client, ThreadPoolExecutor(8) as pool:
            requests = [[TEXT[index:], f"Paris {index}"] for index in range(40)]
            answers = pool.map(lambda texts: client.post(url, json={"texts": texts}).json()["entities"], requests)
            assert list(answers) == list(map(tagger, requests))
            assert client.post(url, json={"texts": ["a " * 500_001]}).status_code == 413
            assert client.post(url, content=iter([b" " * 600_000] * 2)).status_code == 413
            for body in [b"{", b'{"texts": [1]}', b'{"texts": ["\\ud800"]}', json.dumps({"texts": [""] * 1001})]:
                assert client.post(url, content=body).status_code == 422
    finally:
        server.terminate()
        server.wait()


def test_the_service_bounds_how_much_it_holds_and_tags_at_once(monkeypatch):
    entered, may_leave = [], threading.Event()

    def tagger(texts):
        if isinstance(texts, list):  # a request's, and not the one that loads the kernels
            entered.append(texts)
            assert may_leave.wait(60)
        return []

    monkeypatch.setenv("BUNDLE", "any")
    monkeypatch.setattr("hf_neurocrf.runtime.load", lambda _folder: tagger)
    transport = httpx.ASGITransport(runpy.run_path(str(ROOT / "examples/service.py"))["app"])

    async def flood():
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            posts = [asyncio.create_task(client.post("/entities", json={"texts": ["@"]})) for _ in range(65)]
            assert (await next(asyncio.as_completed(posts))).status_code == 503
            await asyncio.sleep(0.2)
            assert len(entered) <= 2
            may_leave.set()
            assert [answer.status_code for answer in await asyncio.gather(*posts)].count(200) == 64
            assert (await client.post("/entities", json={"texts": ["@" * 999_000]})).status_code == 422

    asyncio.run(flood())


@pytest.mark.slow
def test_the_spacy_component_sets_the_bundles_entities():
    import spacy

    runpy.run_path(str(ROOT / "examples/spacy_component.py"))
    nlp = spacy.blank("en")
    nlp.add_pipe("neurocrf", config={"bundle": str(BUNDLES / "window")})
    expected = load(BUNDLES / "window")(TEXT)
    assert expected
    for doc in (nlp(TEXT), list(nlp.pipe(["", TEXT]))[1]):
        found = [(span.label_, span._.score, span.text, span.start_char, span.end_char) for span in doc.ents]
        assert found == [tuple(entity.values()) for entity in expected]


@pytest.mark.slow
def test_the_presidio_recogniser_gives_the_bundles_entities():
    import spacy
    from presidio_analyzer import AnalyzerEngine, RecognizerRegistry
    from presidio_analyzer.nlp_engine import SpacyNlpEngine

    recognizer = runpy.run_path(str(ROOT / "examples/presidio_recognizer.py"))["NeuroCRFRecognizer"]
    engine = SpacyNlpEngine()
    engine.nlp = {"en": spacy.blank("en")}  # so that it loads no model
    bundle = str(ROOT / "tests/saved/bundles-2/window-nested")
    analyzer = AnalyzerEngine(RecognizerRegistry([recognizer(bundle)]), engine)
    text = "Bo Lund flew to Port Arden on day 7"
    found = sorted(analyzer.analyze(text, "en"), key=lambda each: each.start)
    assert [(each.entity_type, text[each.start : each.end]) for each in found] == [
        ("PERSON", "Bo Lund"),
        ("LOCATION", "Port Arden"),
    ]
    assert [each.score for each in found] == [each["score"] for each in load(bundle)(text)]
    assert [each.entity_type for each in analyzer.analyze(text, "en", ["LOCATION"])] == ["LOCATION"]
