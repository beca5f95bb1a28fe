import json
import logging
import random

import pytest

from hf_neurocrf import Tagger, sentence_from_text
from hf_neurocrf.cli import main
from tests.invented import NAMES, export, texts
from tests.tiny import SAVED_FILES, write_conll

QUICK = ["--epochs", 12, "--learning-rate", 0.02, "--adversarial", 0]
SMALL = [*QUICK, "--hidden-size", 32]


@pytest.fixture(autouse=True)
def _logs(caplog):
    caplog.set_level(logging.INFO, "hf_neurocrf")


@pytest.fixture(scope="module")
def gold(tmp_path_factory):
    return export(tmp_path_factory.mktemp("gold") / "gold.jsonl", texts(40, seed=9))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A model of people and places."""
    folder = tmp_path_factory.mktemp("old")
    data = export(folder / "old.jsonl", texts(80, types=["PER", "LOC"]))
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, ["train", "--train", data, "--output", folder / "model", *SMALL])))
    return folder / "model"


@pytest.fixture
def f1(run, gold, tmp_path):
    """Train with these options, and return each type's F1 on complete labels."""

    def f1(*options):
        run("train", *options, "--output", tmp_path / "model")
        assert {path.name for path in (tmp_path / "model").iterdir()} == SAVED_FILES
        scores = json.loads(run("evaluate", tmp_path / "model", gold, "--json"))
        return {name: round(row["f1"], 1) for name, row in scores["types"].items()}

    return f1


def raw(path, sentences):
    path.write_text("".join(f"{each.source.text}\n" for each in sentences))
    return path


ALL = dict.fromkeys(NAMES, 1.0)


@pytest.mark.parametrize("write", [export, write_conll])
def test_each_file_speaks_only_for_its_own_types(f1, tmp_path, caplog, write):  # case 103
    first, second = write(tmp_path / "a", texts(60, 1, ["PER", "LOC"])), write(tmp_path / "b", texts(60, 2, ["ORG"]))
    assert f1("--train", first, "--train", second, *SMALL) == ALL
    assert f"{first}: taken to mark LOC, PER, and to say nothing of other types" in caplog.text
    assert "scored only on the types that it is labelled for" in (tmp_path / "model" / "README.md").read_text()


def test_types_overrule_a_stray_span(f1, run, tmp_path, caplog):
    first = export(tmp_path / "a.jsonl", texts(90, 1, ["PER", "LOC"]) + texts(2, 3))
    second = export(tmp_path / "b.jsonl", texts(40, 2, ["ORG"]))
    files = ["--train", first, "--train", second]
    assert "one of the files" in run("train", *files, "--types", "c=PER", "--output", tmp_path / "none", status=1)
    assert "which the labels spell 'PER'" in run(
        "train", *files, "--types", "a.jsonl=per", "--output", tmp_path / "none", status=1
    )
    assert f1(*files, "--types", f"{first}=PER, LOC", *SMALL) == ALL
    assert "spans left out for being of ORG" in caplog.text
    assert str(tmp_path) not in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.parametrize("more", [False, True])
def test_a_saved_model_keeps_the_types_that_new_data_does_not_mark(f1, old, tmp_path, caplog, more):  # case 104
    unlabelled = ["--unlabelled", raw(tmp_path / "raw.txt", texts(30, 5))] * more
    new = export(tmp_path / "new.jsonl", texts(50, 4, ["ORG"]))
    assert f1("--encoder", old, "--train", new, *unlabelled, *QUICK) == ALL
    assert "model fills in LOC, PER" in caplog.text


def test_forget_drops_a_type(f1, run, old, tmp_path):
    new = ["--encoder", old, "--train", export(tmp_path / "new.jsonl", texts(50, 4, ["ORG", "PER"]))]
    for name, message in [("ORG", "which here has LOC, PER; got ORG"), ("PER", "marks PER, which --forget names")]:
        assert message in run("train", *new, "--forget", name, "--output", tmp_path / "none", status=1)
    assert f1(*new, "--forget", "LOC", *QUICK) == ALL | {"LOC": 0}
    assert not any("LOC" in label for label in Tagger.from_pretrained(tmp_path / "model").model.config.labels)


@pytest.mark.parametrize("write", [export, write_conll])
def test_texts_that_nobody_opened_teach_nothing(f1, tmp_path, caplog, write):  # case 105
    project = texts(40, 1) + texts(80, 2, types=[])
    random.Random(0).shuffle(project)
    assert f1("--train", write(tmp_path / "all", project), *SMALL) == ALL
    assert "without spans are taken as never opened" in caplog.text


def test_unclear_empty_texts_stop_the_run_until_the_option_says(run, tmp_path):
    labelled = [sentence_from_text(f"Name{n} came", [(0, 5, "PER")]) for n in range(8)]
    data = export(tmp_path / "all.jsonl", labelled + [sentence_from_text(f"Other{n} left", []) for n in range(20)])
    options = ["train", "--train", data, "--epochs", 1, "--validation-size", 0]
    assert "--empty-texts negative or unlabelled" in run(*options, "--output", tmp_path / "none", status=1)
    for choice, count in [("negative", 28), ("unlabelled", 8)]:
        run(*options, "--empty-texts", choice, "--output", tmp_path / choice)
        assert f"{count} texts" in (tmp_path / choice / "README.md").read_text()


def test_stats_audit_and_suggest_know_what_was_left_open(run, old, tmp_path, caplog):
    unopened = texts(30, 2, types=[])
    project = export(tmp_path / "all.jsonl", texts(30, 1, ["PER"]) + unopened)
    places = export(tmp_path / "places.jsonl", texts(30, 3, ["LOC"]))
    run("stats", project, places)
    assert "taken as never opened" in caplog.text
    assert "places.jsonl: taken to mark LOC" in caplog.text
    assert json.loads(run("audit", project, places, "--model", old, "--json")) == []
    chosen = run("suggest", old, raw(tmp_path / "pool.txt", unopened), "--labelled", project, "--count", 5)
    assert len(chosen.splitlines()) == 5


def test_a_student_learns_the_types_of_its_teacher_and_of_the_gold_data(f1, old, tmp_path):  # case 108
    new, pool = export(tmp_path / "new.jsonl", texts(50, 4, ["ORG"])), raw(tmp_path / "raw.txt", texts(60, 5))
    assert f1("--teacher", old, "--unlabelled", pool, "--train", new, *SMALL) == ALL


def test_evaluate_scores_only_the_types_that_are_named(run, old, gold, tmp_path, caplog):  # case 108
    people = export(tmp_path / "people.jsonl", texts(40, 9, ["PER"]))
    assert json.loads(run("evaluate", old, people, "--json"))["f1"] < 0.8
    assert "if nobody looked for it, give --types PER" in caplog.text
    for data in (people, gold, write_conll(tmp_path / "gold.conll", texts(40, 9))):
        scores = json.loads(run("evaluate", old, data, "--types", "PER", "--json"))
        assert (scores["f1"], scores["accuracy"], list(scores["types"])) == (1, 1, ["PER"])
    assert "neither the data nor the model has PERSON" in run("evaluate", old, gold, "--types", "PERSON", status=1)


def test_partial_labels_teach_the_spans_that_they_missed(f1, tmp_path, caplog):
    assert f1("--partial", export(tmp_path / "some.jsonl", texts(150, 1, share=0.3)), *SMALL) == ALL
    assert "to measure its precision, give --validation or --test" in caplog.text
    assert "partial labels" in (tmp_path / "model" / "README.md").read_text()


def test_terms_and_patterns_teach_more_than_they_list(run, tmp_path):
    towns = [f"{a}{b}{c}ton".title() for a in "bdfgklm" for b in "aeiou" for c in "lnrs"]
    random.Random(0).shuffle(towns)
    (listed := tmp_path / "towns.txt").write_text("\n".join(towns[:60]).lower())
    (pool := tmp_path / "raw.txt").write_text(
        "".join(f"we paid {n} euros in {town} today\n" for n, town in enumerate(towns[:120]))
    )
    options = ["--terms", f"LOC={listed}", "--pattern", r"PRICE=\d*[02468] euros", "--output", tmp_path / "model"]
    assert "--terms and --unlabelled" in run("train", *options, status=1)
    assert "pattern marks any X" in run("train", *options, "--pattern", "X=zzz", "--unlabelled", pool, status=1)
    run("train", *options, "--unlabelled", pool, *SMALL)
    found = Tagger.from_pretrained(tmp_path / "model")([f"we paid 901 euros in {town} today" for town in towns[120:]])
    assert [[each["word"] for each in entities] for entities in found] == [["901 euros", town] for town in towns[120:]]
    assert str(tmp_path) not in (tmp_path / "model" / "README.md").read_text()


def test_yes_or_no_answers_alone_train_a_model(f1, tmp_path):
    records = [
        {"text": each.source.text, "_input_hash": number, "_view_id": "ner", "answer": answer, "spans": [span]}
        for number, each in enumerate(texts(150, 1, share=0.5))
        for start, end, label in each.source.spans
        for answer, shift in [("accept", 0), ("reject", 1)]
        for span in [{"start": start, "end": end, "label": [*NAMES][([*NAMES].index(label) + shift) % 3]}]
    ]
    (data := tmp_path / "answers.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    assert f1("--train", data, *SMALL) == ALL


@pytest.mark.parametrize("types", [list(NAMES), ["ORG"]])
def test_validation_data_of_any_types_leaves_the_old_ones_kept(f1, old, tmp_path, caplog, types):
    new, held_out = (
        export(tmp_path / "new.jsonl", texts(50, 4, ["ORG"])),
        export(tmp_path / "v.jsonl", texts(20, 6, types)),
    )
    assert f1("--encoder", old, "--train", new, "--validation", held_out, *QUICK) == ALL
    card = (tmp_path / "model" / "README.md").read_text()
    assert "| types kept from the saved model | LOC, PER |" in card
    assert "value: 1.0" in card  # the old types' spans are no false alarms in data that does not mark them
    assert "but not in the training data" not in caplog.text


def test_a_partial_file_stays_partial_when_its_types_are_named(f1, run, tmp_path):
    some = export(tmp_path / "some.jsonl", texts(150, 1, share=0.3))
    assert f1("--partial", some, "--types", "some.jsonl=PER,LOC", *SMALL) == ALL | {"ORG": 0}
    assert "scored on validation data" in run("search", "--partial", some, "--output", tmp_path / "search", status=1)


def test_negatives_alone_keep_a_models_scheme_and_types(f1, old, tmp_path):
    negatives = export(tmp_path / "no.jsonl", [sentence_from_text(f"Nothing fell on Day {n}", []) for n in range(12)])
    assert f1("--encoder", old, "--train", negatives) == ALL | {"ORG": 0}
    assert Tagger.from_pretrained(tmp_path / "model").tag([["Ada", "Lund", "flew"]]) == [["B-PER", "I-PER", "O"]]


def test_a_type_can_be_forgotten_with_raw_texts_alone(f1, old, tmp_path):
    pool = raw(tmp_path / "raw.txt", texts(50, 5))
    assert f1("--encoder", old, "--unlabelled", pool, "--forget", "LOC", *QUICK) == {"PER": 1, "LOC": 0, "ORG": 0}


def test_score_counts_nested_spans_as_evaluate_does(run, old, tmp_path):
    nested = export(tmp_path / "n.jsonl", [sentence_from_text("Ada Lund flew to Tarn", [(0, 8, "PER"), (4, 8, "LOC")])])
    evaluated = json.loads(run("evaluate", old, nested, "--json", "--predictions", tmp_path / "found.jsonl"))
    assert json.loads(run("score", tmp_path / "found.jsonl", "--json"))["types"] == evaluated["types"]
