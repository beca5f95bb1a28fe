"""The real huggingface_hub client against a loopback server. It reads its endpoint on import, hence subprocesses."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from transformers import pipeline

from hf_neurocrf import Splitting
from tests.hub.server import running
from tests.tiny import ROOT, SENTENCES, approx_entities

TEXT = "Ada Okafor left Paris, in the U.S."


@pytest.fixture
def hub():
    with running() as server:
        yield server


@pytest.fixture
def python(hub, tmp_path):
    """Run code in a new process that knows no Hub but ours, and return the JSON on its last line."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "dummy", "HF_HUB_DISABLE_XET": "1"}
    env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}

    def python(code):
        command = [sys.executable, "-c", f"import json\nTEXT = {TEXT!r}\n{code}"]
        process = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout.splitlines()[-1])

    return python


@pytest.fixture
def saved(build, tmp_path):
    """Two saved models, and how each tags the text."""
    expected = {}
    for encoder in ("bert", "window"):
        model, tokenizer = build(encoder, "full-rank")
        model.save_pretrained(tmp_path / encoder)
        tokenizer.save_pretrained(tmp_path / encoder)
        expected[encoder] = approx_entities(pipeline("ner", model=model, tokenizer=tokenizer)(TEXT, ignore_labels=[]))
    return expected


COMMAND = """
from hf_neurocrf.cli import main
def neurocrf(line):
    try:
        main(line.split())
    except SystemExit as stop:
        return stop.code
"""


def test_models_pushed_in_every_way_load_by_id_and_revision(python, hub, saved):
    found = python(f"""{COMMAND}
from transformers import AutoModel, AutoTokenizer, Trainer, TrainingArguments, pipeline
model, tokenizer = AutoModel.from_pretrained("bert"), AutoTokenizer.from_pretrained("bert")
first = tokenizer.push_to_hub("me/model") and model.push_to_hub("me/model").oid
arguments = TrainingArguments("out", hub_model_id="me/trainer")
Trainer(model, arguments, processing_class=tokenizer).push_to_hub()
for part in (tokenizer, model):
    part.save_pretrained("copy", push_to_hub=True, repo_id="me/saved")
assert neurocrf("push window me/model --public") == neurocrf("push bert me/branched --revision v2") == 0
places = [("me/model", first), ("me/trainer", None), ("me/saved", None), ("me/branched", "v2"), ("me/model", None)]
print(json.dumps([pipeline("ner", model=repo, revision=revision)(TEXT, ignore_labels=[]) for repo, revision in places]))
""")
    assert found == [saved["bert"]] * 4 + [saved["window"]]
    assert b'model="me/model"' in hub.files("me/model")["README.md"]
    assert hub.files("me/branched") == {}


def test_training_words_go_only_to_a_private_repository_unless_the_user_says_public(python, hub, build, tmp_path):
    for encoder in ("bert", "window", "bert+bilstm", "lexicon"):
        model, tokenizer = build("bert" if encoder == "lexicon" else encoder)
        tokenizer.splitting = Splitting(lexicon=["東京"] * (encoder == "lexicon"))
        model.save_pretrained(tmp_path / encoder)
        tokenizer.save_pretrained(tmp_path / encoder)
    hub.commit("me/open", "main", {})
    refusals = python(f"""{COMMAND}
from transformers import DataCollatorForTokenClassification, Trainer, TrainingArguments, pipeline
from hf_neurocrf import NeuroCRFError, Sentence, train

def ways(folder):
    tagger = pipeline("ner", model=folder)
    model, tokenizer = tagger.model, tagger.tokenizer
    collator = DataCollatorForTokenClassification(tokenizer)
    def by_trainer(repo, private, **more):
        arguments = TrainingArguments("out-" + folder, hub_model_id=repo, hub_private_repo=private, **more)
        Trainer(model, arguments, collator).push_to_hub()
    def by_command(repo, private):
        if neurocrf(f"push {{folder}} {{repo}}" + " --public" * (private is False)):
            raise NeuroCRFError("is public")
    def by_training(repo, private):
        hub = dict(push_to_hub=True, hub_model_id=repo, hub_private_repo=private)
        train([Sentence(["Ada", "left"], ["B-PER", "O"])], repo, max_steps=1, validation_size=0, **hub)
    yield "command", by_command
    yield "tokenizer", lambda repo, private: tokenizer.push_to_hub(repo, private=private)
    yield "pipeline", lambda repo, private: tagger.push_to_hub(repo, private=private)
    yield "trainer", by_trainer
    yield "checkpoints", lambda repo, private: by_trainer(repo, private, push_to_hub=True)
    if folder != "lexicon":  # of which only the tokenizer knows
        yield "model", lambda repo, private: model.push_to_hub(repo, private=private)
        yield "save", lambda repo, private: model.save_pretrained("s", push_to_hub=True, repo_id=repo, private=private)
    if folder == "window":
        yield "train", by_training

refusals = []
for folder in ("bert", "window", "bert+bilstm", "lexicon"):
    for name, push in ways(folder):
        name = folder.replace("+", "_") + "-" + name
        push(f"me/{{name}}", None)
        if folder == "window":
            push(f"me/public-{{name}}", False)
            try:
                push("me/open", None)
            except NeuroCRFError as error:
                refusals.append(str(error))
print(json.dumps(refusals))
""")
    pushed = hub.branches.keys() - {"me/open"}
    assert len(pushed) == 35
    assert all(map(hub.files, pushed))
    assert hub.private == {repo for repo in pushed if not repo.startswith(("me/bert-", "me/public-"))}
    assert ["is public" in message for message in refusals] == [True] * 8
    assert hub.files("me/open") == {}
    assert not (tmp_path / "me/open/config.json").exists()  # `train` refuses first, so its advice can be followed


@pytest.mark.parametrize("encoder", ["bert", "window"])
def test_the_trust_flag_stands_in_for_the_import(python, hub, saved, tmp_path, encoder):
    files = {path.name: path.read_bytes() for path in (tmp_path / encoder).iterdir()}
    hub.commit("me/model", "main", files)
    found = python("""
import sys
from transformers import AutoModel, AutoTokenizer, pipeline
for auto in (AutoModel, AutoTokenizer):
    try:
        auto.from_pretrained("me/model", trust_remote_code=False)
    except ValueError as error:
        assert "trust_remote_code" in str(error) and "hf_neurocrf" not in sys.modules
    else:
        sys.exit(f"{auto} loaded something else")
tagger = pipeline("token-classification", model="me/model", trust_remote_code=True)
tagger.save_pretrained("again")
print(json.dumps(tagger(TEXT, ignore_labels=[])))
""")
    assert found == saved[encoder]
    assert {path.name for path in (tmp_path / "again").iterdir()} == files.keys()
    assert "custom_pipelines" not in (tmp_path / "again/config.json").read_text()


def test_without_the_package_the_error_says_how_to_get_it(python, saved):
    message = python("""
import sys
sys.modules["hf_neurocrf"] = None
from transformers import AutoModelForTokenClassification
try:
    AutoModelForTokenClassification.from_pretrained("bert", trust_remote_code=True)
except ImportError as error:
    print(json.dumps(str(error)))
""")
    assert "needs the hf-neurocrf package" in message
    assert "pip install ." in message


@pytest.mark.slow
def test_training_takes_a_hub_dataset_and_a_failed_push_leaves_the_model_whole(python, hub, tmp_path):
    rows = "".join(json.dumps({"tokens": s.words, "ner_tags": s.tags}) + "\n" for s in SENTENCES * 4).encode()
    hub.commit("me/data", "main", {"train.jsonl": rows, "test.jsonl": rows})
    statuses = python(f"""{COMMAND}
train = "train --dataset me/data --epochs 2 --push-to-hub --hub-token secret"
lines = [f"{{train}} --output a --hub-model-id me/full", f"{{train}} --output b --hub-model-id me/trained"]
lines += ["evaluate a --dataset me/data", "evaluate me/trained --dataset me/data", "evaluate me/none --dataset me/data"]
print(json.dumps(list(map(neurocrf, lines))))
""")
    assert statuses == [1, 0, 0, 0, 1]
    assert hub.files("me/full") == {}
    pushed = hub.files("me/trained")
    assert pushed.keys() == {path.name for path in (tmp_path / "a").iterdir()}
    assert pushed["model.safetensors"] == (tmp_path / "a/model.safetensors").read_bytes()
    assert b"--dataset me/data" in pushed["README.md"]
    assert not any(b"secret" in content for content in pushed.values())


def test_the_readmes_example_can_go_through_the_hub(python, hub, backbone, tmp_path):
    shutil.copytree(ROOT / "examples/data", tmp_path / "examples/data")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    code = code.replace("distilbert/distilbert-base-uncased", backbone())
    code = code.replace('model="runs/my-tagger"', 'model="my-name/my-tagger"').replace("save_model()", "push_to_hub()")
    code = code.replace("num_train_epochs=5", 'hub_model_id="my-name/my-tagger"')
    found = python(f"{code}\nprint(json.dumps([type(tagger).__name__, tagger.model.name_or_path]))")
    assert found == ["NeuroCRFPipeline", "my-name/my-tagger"]
    assert "model.safetensors" in hub.files("my-name/my-tagger")
