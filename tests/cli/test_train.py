"""The commands that train: train, search and compare."""

import json
import re
from dataclasses import replace

import pytest
from datasets import DatasetDict
from transformers import (
    AutoModel,
    AutoModelForTokenClassification,
    AutoTokenizer,
    pipeline,
)

from hf_neurocrf import Sentence
from tests.tiny import (
    ENCODERS,
    HEADS,
    SAVED_FILES,
    SMALL_ENCODERS,
    WITH_POS,
    as_dataset,
)


def test_train_prints_results_to_stdout_and_progress_to_stderr(trained):
    folder, process = trained
    assert json.loads(process.stdout)["f1"] == 1
    assert "50 training and 50 validation sentences in IOB2; 9 labels in BIOES" in process.stderr
    assert re.search(r"\d+%\|", process.stderr)
    assert {path.name for path in folder.iterdir()} == SAVED_FILES


def test_a_local_dataset_is_read_by_named_columns_and_splits(run, tmp_path):
    unseen = [replace(WITH_POS[0], words=[*WITH_POS[0].words[:-1], ","])]
    unseen.append(Sentence(["to", "Paris"], ["O", "B-LOC"], {"pos": ["X", "N"]}))
    splits = {"learn": as_dataset(WITH_POS * 10), "dev": as_dataset(WITH_POS), "test": as_dataset(unseen)}
    DatasetDict(splits).rename_column("ner_tags", "names").save_to_disk(tmp_path / "data")
    options = ["--dataset", tmp_path / "data", "--json"]
    scores = run(
        "train",
        *options,
        "--train",
        "learn",
        "--tag-column",
        "names",
        "--pos-column",
        "pos",
        "--output",
        tmp_path / "m",
    )
    assert (json.loads(scores)["words"], json.loads(scores)["f1"]) == (9, 1)
    assert run("evaluate", tmp_path / "m", *options) == scores
    assert "no split other: choose one of learn, dev, test" in run(
        "evaluate", tmp_path / "m", "other", *options, status=1
    )
    card = (tmp_path / "m/README.md").read_text()
    assert "neurocrf train --dataset data --json --train learn --tag-column names --pos-column pos --output m\n" in card
    assert str(tmp_path) not in card


def test_plain_tags_train_and_score_by_word(run, data, tmp_path):
    options = ["--tag-column", 2, "--epochs", 8, "--window", 1, "--validation-size", 0]
    run("train", "--train", data, "--output", tmp_path, *options)
    scores = json.loads(run("evaluate", tmp_path, data, "--json"))
    assert (scores["mode"], scores["f1"], scores["accuracy"], list(scores["types"])) == ("plain", None, 1, ["N", "X"])


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoder_and_head_trains_saves_loads_and_tags(run, backbone, data, tmp_path, encoder, head):
    (tmp_path / "towns.txt").write_text("New Harbour\nParis\n")
    options = {
        "bert": [backbone(), "--learning-rate", 0.01, "--head-learning-rate", 0.03],
        "bert+bilstm": [backbone(), "--lstm-size", 16, "--freeze-encoder", "--learning-rate", 0.03],
    }.get(encoder, [encoder, "--learning-rate", 0.01])
    options += ["--gazetteer", f"towns={tmp_path}/towns.txt", "--pos-column", 2, "--validation-size", 0, "--head", head]
    options += ["--epochs", 12, "--save-strategy", "no", "--output", tmp_path / "m"]
    assert json.loads(run("train", "--train", data, "--json", "--encoder", *options))["f1"] == 1
    (tmp_path / "towns.txt").unlink()
    model = AutoModelForTokenClassification.from_pretrained(tmp_path / "m")
    tagger = pipeline(
        "ner", model, tokenizer=AutoTokenizer.from_pretrained(tmp_path / "m"), aggregation_strategy="simple"
    )
    found = tagger({"words": WITH_POS[0].words, **WITH_POS[0].columns})
    assert [(entity["entity_group"], entity["word"]) for entity in found] == [
        ("PER", "Ada Okafor"),
        ("LOC", "New Harbour"),
    ]
    assert (model.config.head, tagger.tokenizer.word_features.names[-2:]) == (head, ["towns", "pos"])
    assert "--gazetteer towns=towns.txt" in (tmp_path / "m/README.md").read_text()
    if encoder not in SMALL_ENCODERS:
        before = AutoModel.from_pretrained(backbone()).get_input_embeddings().weight
        assert before.equal(model.get_input_embeddings().weight) == ("--freeze-encoder" in options)


def test_the_best_options_of_a_search_give_its_score_again_in_train_and_in_compare(run, data, tmp_path):
    common = ["--train", data, "--epochs", 1, "--set", "lowercase=False", "--json"]
    search = ["search", *common, "--output", tmp_path / "s", "--trials", 2, "--jobs", 1, "--seed", 1]
    found = json.loads(run(*search, "--dropout-range", 0.1, 0.2))
    assert found["best"]["score"] == max(trial["score"] for trial in found["trials"])
    assert run(*(arg for arg in search if arg != "--json"), "--dropout-range", 0.1, 0.2).endswith(
        f"{found['options']}\n"
    )
    again = run("train", *common, "--output", tmp_path / "m", "--seed", 1, *found["options"].split())
    assert json.loads(again)["f1"] == pytest.approx(found["best"]["score"], abs=1e-6)
    compare = ["compare", "--output", tmp_path / "c", "--seeds", 2, "--jobs", 1, "--config", f"best={found['options']}"]
    compare += ["--config", "[b]\x1b=--encoder features --pos-column 2"]
    summaries = json.loads(run(*compare, *common))["configurations"]
    assert summaries["best"]["runs"][0]["f1"] == found["best"]["score"]
    table = run(*compare, *common[:-1])
    assert re.search(rf"^best +validation F1 +2 +{100 * summaries['best']['mean']:.2f}", table, re.MULTILINE)
    assert re.search(r"^\[b\]\\x1b +best +[+-]\d", table, re.MULTILINE)


def test_a_configurations_options_override_the_shared_ones_in_any_spelling(run, data, tmp_path):
    shared = ["--train", data, "--num-train-epochs", 1, "--validation-size", 0, "--seeds", 1, "--jobs", 1, "--json"]
    named = ["--config", "a=", "--config", f"b=--epochs 2 --test {data}"]
    found = json.loads(run("compare", *shared, *named, "--output", tmp_path, "--hub-token", "secret"))
    assert [summary["runs"][0]["epoch"] for summary in found["configurations"].values()] == [1, 2]
    assert found["differences"][0]["difference"] is None  # of training and test scores
    assert "secret" not in (tmp_path / "configurations.jsonl").read_text()


def test_training_a_small_model_further_sets_its_own_dropout(run, trained, data, tmp_path):
    options = ["--encoder", trained[0], "--dropout", 0.4, "--set", "column_dropout=0", "--epochs", 1]
    run("train", "--train", data, "--output", tmp_path, *options)
    config = AutoModel.from_pretrained(tmp_path).config
    assert (config.text_config.hidden_dropout, config.text_config.column_dropout, config.classifier_dropout) == (
        0.4,
        0,
        0,
    )


def test_a_transformer_trains_with_any_training_argument(run, backbone, data, tmp_path):
    extra = [
        "--max-steps",
        3,
        "--eval_strategy",
        "steps",
        "--eval-steps=3",
        "--output_dir",
        tmp_path / "steps",
        "--bf16",
        "--use_cpu",
    ]
    run("train", "--train", data, "--test", data, "--output", tmp_path / "model", "--encoder", backbone(), *extra)
    assert json.loads((tmp_path / "steps/checkpoint-3/trainer_state.json").read_text())["max_steps"] == 3
    assert len(run("tag", tmp_path / "model", data).splitlines()) == len(data.read_text().splitlines())


def test_a_model_remembers_how_its_data_marks_unknown_tags(run, data, tmp_path):
    partial = tmp_path / "partial.txt"
    partial.write_text(data.read_text().replace("flew X O", "flew X _"))
    run("train", "--train", partial, "--output", tmp_path / "model", "--unknown-tag", "_", "--epochs", 1)
    scores = run("evaluate", tmp_path / "model", partial, "--json", "--predictions", tmp_path / "out.txt")
    assert json.loads(scores)["words"] == 230
    assert run("score", tmp_path / "out.txt", "--unknown-tag", "_", "--json") == scores


def test_a_token_stays_out_of_the_card(run, data, backbone, tmp_path):
    run(
        "train",
        "--train",
        data,
        "--output",
        tmp_path,
        "--encoder",
        backbone(),
        "--set",
        "token=hf_x1",
        "--max-steps",
        1,
    )
    assert not [path for path in tmp_path.iterdir() if b"hf_x1" in path.read_bytes()]
