"""What a newcomer runs: the examples, the code in the docs, and the installed package."""

import doctest
import importlib
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hf_neurocrf import Tagger
from hf_neurocrf.cli import app
from tests.tiny import ROOT, SENTENCES, as_dataset, write_conll

TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if "```python" in page.read_text("utf-8") and page != TUTORIAL]
WITH_EXAMPLES = [path for path in sorted(ROOT.glob("hf_neurocrf/**/*.py")) if ">>> " in path.read_text("utf-8")]
BACKBONE_IN_DOCS = "distilbert/distilbert-base-uncased"


@pytest.fixture
def in_a_checkout(tmp_path, monkeypatch):
    """Work in an empty folder that has the examples' data."""
    shutil.copytree(ROOT / "examples/data", tmp_path / "examples/data")
    monkeypatch.chdir(tmp_path)


def test_the_plain_torch_example_learns(capsys):
    runpy.run_path(str(ROOT / "examples/plain_torch.py"))
    tags = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert tags == "B-PER I-PER O O O O B-LOC O O O".split()


def test_the_fine_tuning_example_runs(backbone, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--encoder", backbone(), "--epochs", "1", "--output", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/fine_tune.py"))
    assert "eval_f1" in capsys.readouterr().out
    assert (tmp_path / "model.safetensors").exists()


def test_run_ner_trains_evaluates_and_predicts_and_takes_its_own_model(backbone, tmp_path, monkeypatch):
    as_dataset(SENTENCES).to_json(tmp_path / "data.jsonl")

    def run_ner(model, output, flags):
        files = [f"--{split}_file={tmp_path}/data.jsonl" for split in ("train", "validation", "test")]
        places = [f"--model_name_or_path={model}", f"--output_dir={output}", f"--cache_dir={tmp_path}/cache"]
        monkeypatch.setattr(sys, "argv", ["", *files, *places, "--do_eval", "--do_predict", *flags.split()])
        runpy.run_path(str(ROOT / "examples/run_ner.py"), run_name="__main__")
        return (output / "predictions.txt").read_text().splitlines(), json.loads(
            (output / "all_results.json").read_text()
        )

    flags = "--do_train --head full-rank --learning_rate 1e-2 --num_train_epochs 60 --max_seq_length 12"
    predictions, metrics = run_ner(backbone(), tmp_path / "a", f"{flags} --return_entity_level_metrics")
    assert predictions == [" ".join(sentence.tags) for sentence in SENTENCES]
    assert metrics["eval_f1"] == metrics["predict_PER_f1"] == 1
    assert run_ner(tmp_path / "a", tmp_path / "b", "--max_predict_samples 2")[0] == predictions[:2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_in_the_docs_runs(page, backbone, in_a_checkout):
    """A page's blocks run in order, and their own assertions check them. A tiny backbone stands in for the Hub's."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    assert re.search(r"^\s*assert ", code, re.MULTILINE), "the page's code must check something"
    exec(code.replace(BACKBONE_IN_DOCS, backbone()), {})


def follow(page, backbone):
    """Run a page's `neurocrf` commands and its Python, in order."""
    names = {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block.replace(BACKBONE_IN_DOCS, backbone()), names)
        for command in re.findall(r"^neurocrf (.*)", block, re.MULTILINE):
            app(shlex.split(command, comments=True), standalone_mode=False)
    return names


def test_the_tutorial_does_what_it_says(backbone, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/data", tmp_path / "tutorial"))
    follow(TUTORIAL, backbone)
    printed = capsys.readouterr().out
    assert float(re.findall(r"^all spans +\S+ +\S+ +(\S+)", printed, re.MULTILINE)[-2]) > 80  # the last is for dates
    assert re.search(r"^text (\d+) ", printed, re.MULTILINE)[1] == "35"
    chosen = [json.loads(line)["id"] for line in Path("next.jsonl").read_text().splitlines()]
    assert len(chosen) == 3
    assert not {108, 109} & set(chosen)
    assert (
        Path("tagged.html").read_text().count("<section>") == len(Path("tagged.jsonl").read_text().splitlines()) == 12
    )


def test_the_guide_to_redaction_leads_from_labelled_documents_to_masked_ones(backbone, in_a_checkout):
    shutil.copytree("examples/data", ".", dirs_exist_ok=True)
    follow(ROOT / "docs/redaction.md", backbone)
    inbox, masked = (
        list(map(json.loads, Path(name).read_text().splitlines())) for name in ("inbox.jsonl", "masked.jsonl")
    )
    assert [each["id"] for each in masked] == [each["id"] for each in inbox]
    for before, after in zip(inbox, masked, strict=True):
        hidden = [before["text"][each["start"] : each["end"]] for each in after["redacted"]]
        assert not [words for words in hidden if words.istitle() and words in after["text"]]
    assert sum(len(each["redacted"]) for each in masked) > 20
    assert "[PER_1]" in Path("numbered.txt").read_text()


def test_the_guide_to_incomplete_labels_merges_corpora_adds_a_type_and_starts_from_terms(backbone, in_a_checkout):
    shutil.copytree("examples/data", ".", dirs_exist_ok=True)
    follow(ROOT / "docs/incomplete-labels.md", backbone)

    def types_found(model):
        return [each["entity_group"] for each in Tagger.from_pretrained(model)("Lena Voss is in Norbury on Friday.")]

    assert types_found("merged") == types_found("names-and-dates") == ["PER", "LOC", "DATE"]
    assert Tagger.from_pretrained("from-terms").types == ["DATE", "LOC"]


@pytest.mark.slow
def test_the_readme_runs_with_no_account(backbone, in_a_checkout):
    assert follow(ROOT / "README.md", backbone)["tagger"].model.config.head == "low-rank"
    assert Path("bundle/bundle.json").exists()


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: str(path.relative_to(ROOT / "hf_neurocrf")))
def test_the_examples_in_docstrings_run(path, backbone, in_a_checkout):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(module):
        test.globs = {}  # an example must import what it uses
        for example in test.examples:
            example.source = example.source.replace(BACKBONE_IN_DOCS, backbone())
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


def test_the_guides_new_encoder_takes_one_module_and_one_line(tmp_path):
    module, line = re.findall(r"```\w+\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.DOTALL)
    package = shutil.copytree(ROOT / "hf_neurocrf", tmp_path / "hf_neurocrf")
    (package / "encoders/convolution.py").write_text(module)
    names = package / "encoder_names.py"
    names.write_text(names.read_text().replace("{\n", "{\n" + line))
    write_conll(tmp_path / "train.txt", SENTENCES * 8)
    code = """
from hf_neurocrf.cli import app
from transformers import pipeline
app("train --train train.txt --output m --encoder convolution --set reach=3 --epochs 12".split(), standalone_mode=False)
tagger = pipeline("ner", model="m", aggregation_strategy="simple")
print(tagger.model.encoder.filters.kernel_size, [entity["word"] for entity in tagger("Ada left Paris")])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "(7,) ['Ada', 'Paris']"
    card = (tmp_path / "m/README.md").read_text("utf-8")
    assert "a convolutional encoder" in card
    assert "0.004" in card


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_installs_and_runs_outside_the_checkout(tmp_path, source):
    def run(*command, **options):
        return subprocess.check_output(command, cwd=tmp_path, text=True, **options)

    project = tmp_path / "project"
    shutil.copytree(ROOT / "hf_neurocrf", project / "hf_neurocrf", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        run(*pip, "wheel", *offline, project)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
            run(*git, *step)
        requirement = f"git+{project.as_uri()}"
    site = tmp_path / "site"
    run(*pip, "install", *offline, "--target", site, requirement)
    (tmp_path / "tags.txt").write_text("a B-X B-X\nb B-X O\n")
    env = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    assert json.loads(run(site / "bin/neurocrf", "score", "tags.txt", "--json", env=env))["recall"] == 0.5
    origin = run(sys.executable, "-c", "import importlib.util as u; print(u.find_spec('hf_neurocrf').origin)", env=env)
    assert origin.startswith(str(site))
