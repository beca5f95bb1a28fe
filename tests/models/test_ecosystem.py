"""PEFT, torch.compile, autocast, and models saved earlier."""

import json

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch.testing import assert_close
from transformers import DataCollatorForTokenClassification, Trainer, TrainingArguments, pipeline

from hf_neurocrf import Sentence, Tagger, encode_sentences
from hf_neurocrf.runtime import load
from tests.tiny import ENCODERS, HEADS, ROOT, SENTENCES


@pytest.mark.parametrize(("encoder", "head"), [*(("bert", head) for head in HEADS), ("bert+bilstm", "low-rank")])
def test_lora_trains_and_saves_the_head(build, collate, tmp_path, encoder, head):
    model, tokenizer = build(encoder, head)
    batch = collate(model, tokenizer)
    before = model(**batch).loss
    adapted = get_peft_model(model, LoraConfig(task_type="TOKEN_CLS", target_modules=["query", "value"]))
    frozen = {name: value.clone() for name, value in adapted.named_parameters()}
    arguments = TrainingArguments(tmp_path, learning_rate=1e-2, max_steps=5, use_cpu=True, save_strategy="no")
    Trainer(
        adapted,
        arguments,
        DataCollatorForTokenClassification(tokenizer),
        encode_sentences(SENTENCES, tokenizer, model.config),
    ).train()
    moved = {name for name, value in adapted.named_parameters() if not value.equal(frozen[name])}
    assert moved == {name for name in frozen if "lora_" in name or "modules_to_save" in name}
    expected = adapted.eval()(**batch)
    assert expected.loss < before
    adapted.save_pretrained(tmp_path / "adapter")
    loaded = PeftModel.from_pretrained(build(encoder, head)[0], tmp_path / "adapter")
    assert_close(dict(loaded(**batch)), dict(expected))
    loaded.merge_and_unload().save_pretrained(tmp_path / "merged")
    assert_close(type(model).from_pretrained(tmp_path / "merged")(**batch).loss, expected.loss)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "head", "compiler"),
    [("bert", "low-rank", "inductor"), ("bert", "full-rank", "aot_eager"), ("window", "full-rank", "aot_eager")],
)
def test_a_compiled_model_gives_the_eager_results_at_any_length(build, collate, encoder, head, compiler):
    model, tokenizer = build(encoder, head)
    torch.compiler.reset()
    compiled = torch.compile(model, dynamic=True, backend=compiler)
    longer = [Sentence([*s.words, "to", "Ada"], [*s.tags, "O", "B-PER"]) for s in SENTENCES]
    for stance, sentences in [("default", SENTENCES[:4]), ("fail_on_recompile", longer)]:
        batch = collate(model, tokenizer, sentences)
        with torch.compiler.set_stance(stance):
            found = compiled(**batch)
        expected = model(**batch)
        assert_close(dict(found), dict(expected), atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad(output.loss, list(model.parameters())) for output in (found, expected)]
        assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("head", HEADS)
def test_bf16_autocast_gives_a_float32_loss_near_the_exact_one(build, collate, encoder, head):
    model, tokenizer = build(encoder, head)
    batch = collate(model, tokenizer)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = model(**batch).loss
    loss.backward()
    assert_close(loss, model(**batch).loss, rtol=0.02, atol=0)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", [f"{encoder}-{head}" for encoder in ENCODERS for head in HEADS])
def test_a_model_saved_earlier_gives_the_predictions_it_gave_then(name):
    """CI runs this under the oldest and the newest Transformers. Never write these folders again."""
    expected = json.loads((ROOT / "tests/saved/expected.json").read_text())
    found = pipeline("ner", model=str(ROOT / "tests/saved" / name), ignore_labels=[])(expected["text"])
    assert [word["entity"] for word in found] == expected[name]["labels"]
    assert [word["score"] for word in found] == pytest.approx(expected[name]["scores"], abs=1e-4)


@pytest.mark.parametrize("name", ["features-characters", "window-lexicon", "modernbert-upgraded"])
def test_a_model_saved_in_format_2_splits_and_tags_as_it_did_then(name):
    """Never write these folders again."""
    expected = json.loads((ROOT / "tests/saved/format-2/expected.json").read_text("utf-8"))
    found = pipeline("ner", model=str(ROOT / "tests/saved/format-2" / name), ignore_labels=[])(expected["text"])
    assert [word["word"] for word in found] == expected[name]["words"]
    assert [word["entity"] for word in found] == expected[name]["labels"]
    assert [word["score"] for word in found] == pytest.approx(expected[name]["scores"], abs=1e-4)


@pytest.mark.parametrize("name", ["window-pieces", "features-sparse", "roberta-upgraded"])
@pytest.mark.parametrize(("folder", "opened"), [("format-3", Tagger.from_pretrained), ("bundles-2", load)])
def test_a_model_in_format_3_and_its_bundle_clean_and_tag_as_they_did_then(folder, opened, name):
    """Between them they hold pieces' vectors, sparse weights, restored case and rules. Never write them again."""
    expected = json.loads((ROOT / "tests/saved/expected-format-3.json").read_text("utf-8"))
    close = [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in expected[name][folder]]
    assert opened(ROOT / "tests/saved" / folder / name)(expected["text"]) == close
