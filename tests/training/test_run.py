import json

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import BertConfig, T5Config, pipeline

from hf_neurocrf import NeuroCRFError, Sentence, Tagger, convert_tags, encode_sentences, train
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.training.preparing.run_data import RunData
from tests.tiny import SENTENCES


def test_illegal_gold_tags_are_repaired_and_counted(tmp_path, caplog):
    """`O I-LOC` and `B-PER I-LOC` would each make the loss infinite."""
    slips = [Sentence(["to", "Paris"], ["O", "I-LOC"]), Sentence(["Ada", "Paris"], ["B-PER", "I-LOC"])]
    result = train([*SENTENCES, *slips], tmp_path, validation=SENTENCES, max_steps=1)
    model, tokenizer = result.model, result.tokenizer
    assert "repaired 2 transitions that IOB2 forbids" in caplog.text
    repaired = [
        [model.config.labels[i] for i in row["labels"]] for row in encode_sentences(slips, tokenizer, model.config)
    ]
    assert repaired == [["O", "S-LOC"], ["S-PER", "S-LOC"]]


@pytest.mark.parametrize("scheme", ["IOB1", "BILOU"])
def test_the_model_learns_bioes_and_answers_in_the_datas_scheme(tmp_path, scheme):
    data = [Sentence(s.words, convert_tags(s.tags, scheme)) for s in SENTENCES]
    data.append(Sentence(["Paris", "Paris"], convert_tags(["B-LOC", "B-LOC"], scheme)))
    model = train(data * 8, tmp_path, validation=data, head="full-rank").model
    assert (model.config.scheme, model.config.data_scheme, model.config.num_labels) == ("BIOES", scheme, 9)
    assert Tagger.from_pretrained(tmp_path).tag([s.words for s in data]) == [s.tags for s in data]


def test_training_stops_early_and_keeps_the_best_checkpoint(tmp_path):
    """The validation tags contradict the training tags, so the loss on them soon grows."""
    contrary = [Sentence(s.words, ["O" if tag != "O" else "B-PER" for tag in s.tags]) for s in SENTENCES]
    options = {"output_dir": str(tmp_path / "steps"), "save_total_limit": None, "metric_for_best_model": "loss"}
    train(SENTENCES, tmp_path / "model", validation=contrary, patience=2, num_train_epochs=40, **options)
    states = [json.loads(path.read_text()) for path in tmp_path.glob("steps/*/trainer_state.json")]
    best = max(state["best_global_step"] for state in states)
    assert len(states) == best + 2 < 40
    saved, expected = (
        load_file(tmp_path / name / "model.safetensors") for name in ("model", f"steps/checkpoint-{best}")
    )
    assert_close(saved, expected, rtol=0, atol=0)


def test_the_head_has_its_own_learning_rate(tmp_path, backbone):
    options = {"encoder": backbone(), "max_steps": 2, "warmup_steps": 0, "eval_strategy": "no"}
    still = train(SENTENCES, tmp_path / "a", learning_rate=0.0, head_learning_rate=0.0, **options).model
    head = train(SENTENCES, tmp_path / "b", learning_rate=0.0, **options).model
    encoder = train(SENTENCES, tmp_path / "c", head_learning_rate=0.0, **options).model

    def moved(model):
        return {
            name.split(".")[0]
            for name, value in model.state_dict().items()
            if not value.equal(still.state_dict()[name])
        }

    assert (moved(head), moved(encoder)) == ({"classifier"}, {"encoder"})


@pytest.mark.parametrize(
    ("config", "frozen", "rate"),
    [
        (BertConfig(hidden_size=384), False, 2e-4),
        (BertConfig(hidden_size=768), False, 5e-5),
        (T5Config(d_model=256), False, 2e-4),
        (BertConfig(hidden_size=384), True, 3e-3),
    ],
)
def test_a_narrow_transformer_gets_a_higher_rate(config, frozen, rate):
    assert profile_of(config, frozen).recipe.learning_rate == rate


def test_a_tenth_is_held_out_up_to_500():
    for size, held in [(2, 1), (95, 10), (9000, 500)]:
        data = RunData.prepare([Sentence([str(number)], ["O"]) for number in range(size)], None, None, None)
        assert len(data.validation) == held
        assert sorted(int(each.words[0]) for each in [*data.training, *data.validation]) == list(range(size))


def test_a_model_trained_on_characters_splits_text_into_them(tmp_path):
    data = [
        Sentence(list("abcab"), list("BESBE")),
        Sentence(list("cab"), list("SBE")),
        Sentence(list("abdc"), list("BMES")),
    ]
    train(data * 10, tmp_path, validation=data)
    tagger = Tagger.from_pretrained(tmp_path)
    assert [entity["word"] for entity in pipeline("ner", str(tmp_path), aggregation_strategy="simple")("abcab")] == [
        "ab",
        "c",
        "ab",
    ]
    assert tagger.tag([list("abdc")]) == [list("BMES")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sentences": []}, "must each hold a sentence"),
        ({"sentences": SENTENCES[:1]}, "cannot hold 1 of 1"),
        ({"validation": [Sentence(["a"], ["DT"])]}, "these tags are plain"),
        ({"model_scheme": "plain"}, "cannot be written in the model"),
        ({"lr_scheduler_type": "wavy"}, "wavy"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(NeuroCRFError, match=message):
        train(**{"sentences": SENTENCES, "output": tmp_path / "model"} | arguments)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epochs": 1}, "unexpected keyword argument 'epochs'"),
        ({"metric_for_best_model": "eval_F1"}, "must be one of f1"),
        ({"seed": -1}, "seed must be"),
        ({"dataloader_drop_last": True}, "smaller than one batch"),
        ({"gradient_checkpointing": True}, "could not start"),
        ({"resume_from_checkpoint": "nowhere"}, "could not start"),
        ({"per_device_train_batch_size": 0}, "batch_size must be a finite number of at least 1"),
    ],
)
def test_settings_that_the_trainer_cannot_use_give_our_error_and_leave_nothing(tmp_path, arguments, message):
    with pytest.raises(NeuroCRFError, match=message):
        train(SENTENCES, tmp_path, **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments", [{"prediction_loss_only": True}, {"eval_do_concat_batches": False}, {"bf16": True}]
)
def test_settings_that_change_evaluation_still_train(tmp_path, arguments):
    assert train(SENTENCES * 8, tmp_path, validation=SENTENCES, num_train_epochs=12, **arguments).scores.f1 == 1
