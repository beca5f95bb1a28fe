"""The same scripts on a stock token classifier and on ours, in which only the model's line differs."""

import copy

import pandas
import pytest
import torch
from datasets import Dataset
from huggingface_hub import ModelCard
from peft import LoraConfig, PeftModel, get_peft_model, prepare_model_for_kbit_training
from tokenizers import Regex, pre_tokenizers
from torch.testing import assert_close
from transformers import (
    AutoConfig,
    AutoModelForTokenClassification,
    AutoTokenizer,
    BitsAndBytesConfig,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hf_neurocrf import NeuroCRFError, NeuroCRFForTokenClassification, NeuroCRFPipeline, NeuroCRFTokenizer, train
from tests.tiny import HEADS, LABELS, NO_DROPOUT, SENTENCES

ID2LABEL = dict(enumerate(LABELS))
LORA = {"task_type": "TOKEN_CLS", "target_modules": ["query", "value"], "r": 2}


@pytest.fixture(params=["stock", "ours"])
def load(request):
    """The model's line."""
    ours = NeuroCRFForTokenClassification.from_encoder_pretrained
    function = AutoModelForTokenClassification.from_pretrained if request.param == "stock" else ours
    return lambda name, **options: function(name, id2label=ID2LABEL, **options)


def rows_for(tokenizer, labels=LABELS):
    """As the task guide makes them: a word's first token has its label."""
    rows = []
    for sentence in SENTENCES:
        row = tokenizer(sentence.words, is_split_into_words=True)
        words = row.word_ids()
        firsts = [word if word != before else None for before, word in zip([None, *words], words, strict=False)]
        rows.append({**row, "labels": [-100 if w is None else labels.index(sentence.tags[w]) for w in firsts]})
    return rows


def fit(model, tokenizer, folder, rows=None, **options):
    defaults = {"learning_rate": 0.02, "max_steps": 40, "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    arguments = TrainingArguments(folder, **defaults | options)
    data = Dataset.from_list(rows or rows_for(tokenizer))
    trainer = Trainer(model, arguments, DataCollatorForTokenClassification(tokenizer), data, processing_class=tokenizer)
    trainer.train()
    return trainer


def batch_for(tokenizer):
    return DataCollatorForTokenClassification(tokenizer)(rows_for(tokenizer))


def is_right(model, batch):
    known = batch["labels"] != -100
    return torch.equal(model.eval()(**batch).logits.argmax(-1)[known], batch["labels"][known])


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_task_guides_inference_with_the_backbones_tokenizer(load, backbone, tmp_path, family):
    model = load(backbone(family), **NO_DROPOUT)
    tokenizer = AutoTokenizer.from_pretrained(backbone(family))
    tokenizer.backend_tokenizer.pre_tokenizer.add_prefix_space = True  # as the guide asks of byte-level models
    fit(model, tokenizer, tmp_path, max_steps=80).save_model()
    tokenizer, reloaded = (auto.from_pretrained(tmp_path) for auto in (AutoTokenizer, AutoModelForTokenClassification))
    labels = torch.tensor(rows_for(tokenizer)[0]["labels"])
    for each in (model.eval(), reloaded):
        found = each(**tokenizer(" ".join(SENTENCES[0].words), return_tensors="pt")).logits.argmax(-1)[0]
        assert found[labels != -100].tolist() == labels[labels != -100].tolist()


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_words_are_told_from_ids_as_the_tokenizer_tells_them(build, backbone, family):
    (model, _), stock = build(family), AutoTokenizer.from_pretrained(backbone(family))
    batch = stock("Ada Okafor, of New Harbour (Paris), flew.", return_tensors="pt")
    words = batch.word_ids()
    firsts = [word not in (None, before) for before, word in zip([None, *words], words, strict=False)]
    # The tokenizer takes ")," for one word, where ids can show only two signs.
    steps = model.distribution(**batch).mask[0].tolist()
    extra = [batch.tokens()[i] for i, (ours, theirs) in enumerate(zip(steps, firsts, strict=True)) if ours != theirs]
    assert extra == ([] if family == "bert" else [","])


def test_boxes_reach_layoutlm_through_the_trainers_filter_and_bert_drops_them(load, backbone, tmp_path):
    """The rows differ only in their boxes."""
    tokenizer = AutoTokenizer.from_pretrained(backbone("layoutlm"))
    row = {"input_ids": [2, 4, 3], "attention_mask": [1, 1, 1]}
    rows = [row | {"bbox": [[0, y, 9, y + 9]] * 3, "labels": [-100, tag, -100]} for y, tag in [(0, 1), (500, 3)]]
    model = load(backbone("layoutlm"))
    fit(model, tokenizer, tmp_path, rows)
    assert is_right(model, DataCollatorForTokenClassification(tokenizer)(rows))
    assert fit(load(backbone()), tokenizer, tmp_path, rows, max_steps=1).state.global_step == 1


def test_boxes_follow_their_tokens_into_windows_and_an_unknown_input_is_refused(build):
    model, _ = build("layoutlm", encoder_window=8)
    seen = []
    model.encoder.register_forward_pre_hook(lambda _module, _args, given: seen.append(given), with_kwargs=True)
    ids = torch.arange(4, 34).view(2, 15)
    model(ids, word_mask=ids > 0, bbox=ids[..., None].expand(-1, -1, 4))
    assert seen
    assert all(torch.equal(given["bbox"][..., 0], given["input_ids"]) for given in seen)
    with pytest.raises(NeuroCRFError, match="position_ids is for rows of up to 8"):
        model(ids, word_mask=ids > 0, position_ids=ids)
    for encoder, name in [("bert", "bbox"), ("window", "position_ids")]:
        with pytest.raises(NeuroCRFError, match=f"takes no {name}"):
            build(encoder)[0](ids, word_mask=ids > 0, **{name: ids})


def test_position_ids_reach_the_encoder(load, backbone):
    model, batch = load(backbone()), batch_for(AutoTokenizer.from_pretrained(backbone()))
    positions = torch.arange(batch["input_ids"].shape[1]).expand_as(batch["input_ids"])
    assert_close(model(**batch, position_ids=positions).loss, model(**batch).loss)
    assert model(**batch, position_ids=positions.flip(1)).loss != model(**batch).loss


@pytest.mark.parametrize("head", ["stock", *HEADS])
@pytest.mark.parametrize("old_types", [["X"], ["X", "Y"]], ids=["as many", "more"])
def test_run_ner_gives_a_saved_model_other_labels(backbone, tmp_path, head, old_types):
    """It loads with `num_labels`, and assigns the labels afterwards. Our saved ones are in BIOES."""
    old = dict(enumerate(["O", *(f"{prefix}-{kind}" for kind in old_types for prefix in "BIES")]))
    if head == "stock":
        saved = AutoModelForTokenClassification.from_pretrained(backbone(), id2label=old, **NO_DROPOUT)
    else:
        options = {"id2label": old, "head": head, "data_scheme": "IOB2", **NO_DROPOUT}
        saved = NeuroCRFForTokenClassification.from_encoder_pretrained(backbone(), **options)
    saved.save_pretrained(tmp_path)
    tokenizer, labels = AutoTokenizer.from_pretrained(backbone()), sorted(LABELS)

    config = AutoConfig.from_pretrained(tmp_path, num_labels=len(labels), finetuning_task="ner")
    model = AutoModelForTokenClassification.from_pretrained(tmp_path, config=config, ignore_mismatched_sizes=True)
    model = copy.deepcopy(model)
    model.config.label2id = {label: index for index, label in enumerate(labels)}
    model.config.id2label = dict(enumerate(labels))
    fit(model, tokenizer, tmp_path / "new", rows_for(tokenizer, labels), max_steps=80).save_model()

    reloaded = AutoModelForTokenClassification.from_pretrained(tmp_path / "new")
    assert is_right(reloaded, DataCollatorForTokenClassification(tokenizer)(rows_for(tokenizer, labels)))
    if head.endswith("rank"):
        assert not reloaded.classifier.legal_pairs[labels.index("O"), labels.index("I-PER")]
    again = AutoModelForTokenClassification.from_pretrained(tmp_path, id2label=ID2LABEL, ignore_mismatched_sizes=True)
    assert again(**batch_for(tokenizer)).loss.isfinite()


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("unit", [None, "token-words"])
def test_offsets_are_the_backbones(backbone, family, unit):
    text, stock = "Ada saw  Paris, Okafor.", AutoTokenizer.from_pretrained(backbone(family))
    stock.backend_tokenizer.pre_tokenizer.add_prefix_space = True
    ours = NeuroCRFTokenizer.from_encoder_pretrained(backbone(family), unit)
    for encoded in (each(text, return_offsets_mapping=True) for each in (stock, ours)):
        tokens = [token.strip("#Ġ") for token in encoded.tokens()]
        for index, (start, end) in enumerate(encoded["offset_mapping"][1:-1], 1):
            assert not tokens[index] or text[start:end].strip().lower() == tokens[index].lower()
            assert encoded.token_to_chars(index) == (start, end)
        assert "paris".startswith(tokens[encoded.char_to_token(text.index("aris") - 1)].lower())
        assert text[slice(*encoded.word_to_chars(encoded.char_to_word(text.index("for"))))].strip() == "Okafor"


def test_a_byte_level_step_is_found_after_many_others(backbone, tmp_path):
    stock = AutoTokenizer.from_pretrained(backbone("roberta"))
    steps = [pre_tokenizers.Split(Regex(f"{n}{{9}}"), "isolated") for n in range(8)]
    stock.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(False)])
    stock.save_pretrained(tmp_path)
    ours = NeuroCRFTokenizer.from_encoder_pretrained(tmp_path)
    assert ours(["to", "Paris"], is_split_into_words=True)["input_ids"] == stock(" to Paris")["input_ids"]


def test_cards_name_the_base_model(load, backbone, tmp_path):
    model = load(backbone())
    assert model.name_or_path == model.config.name_or_path == backbone()
    adapted = get_peft_model(model, LoraConfig(**LORA))
    adapted.save_pretrained(tmp_path)
    assert ModelCard.load(tmp_path / "README.md").data.base_model == backbone()
    assert LoraConfig.from_pretrained(tmp_path).base_model_name_or_path == backbone()


@pytest.mark.slow
def test_qlora_trains_and_merges(load, backbone, monkeypatch, tmp_path):
    pytest.importorskip("bitsandbytes")
    # With these instructions bitsandbytes repacks the weights, which it cannot do for layers as narrow as these.
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: False)
    in_4_bits = BitsAndBytesConfig(load_in_4bit=True, llm_int8_skip_modules=["classifier"])
    options = {"quantization_config": in_4_bits, "device_map": "cpu"}
    tokenizer = AutoTokenizer.from_pretrained(backbone())
    base = prepare_model_for_kbit_training(load(backbone(), **options), use_gradient_checkpointing=False)
    model, batch = get_peft_model(base, LoraConfig(**LORA)), batch_for(tokenizer)
    before = model.eval()(**batch).loss
    fit(model, tokenizer, tmp_path, max_steps=10).save_model()
    trained = model.eval()(**batch).loss
    assert trained < 0.8 * before
    merged = PeftModel.from_pretrained(load(backbone(), **options), tmp_path).merge_and_unload()
    assert_close(merged(**batch).loss, trained, rtol=0.1, atol=0)  # the merged weights are quantised anew
    merged.save_pretrained(tmp_path / "merged")
    assert_close(
        AutoModelForTokenClassification.from_pretrained(tmp_path / "merged")(**batch).loss, merged(**batch).loss
    )


def test_an_offloaded_encoder_gives_the_same_answers_and_is_saved_whole(load, backbone, tmp_path):
    batch, plain = batch_for(AutoTokenizer.from_pretrained(backbone())), load(backbone())
    prefix = "" if isinstance(plain, NeuroCRFForTokenClassification) else "bert."
    places = {f"{prefix}embeddings": "cpu", f"{prefix}encoder": "disk"}
    places |= {"classifier": "cpu"} if prefix else {"pooler": "cpu"}
    model = load(backbone(), device_map=places, offload_folder=tmp_path / "offload")
    model.classifier.load_state_dict(plain.classifier.state_dict())
    assert "disk" in model.hf_device_map.values()
    assert any(weight.is_meta for weight in model.parameters())
    assert_close(model(**batch).logits, plain(**batch).logits)
    model.save_pretrained(tmp_path / "saved")
    assert_close(AutoModelForTokenClassification.from_pretrained(tmp_path / "saved").state_dict(), plain.state_dict())


def test_the_pipeline_names_an_input_that_it_cannot_take(build):
    model, tokenizer = build("window")
    tag = pipeline("ner", model, tokenizer=tokenizer)
    table = pandas.DataFrame({"text": ["Ada left"]})
    assert list(tag(table["text"])) == tag(["Ada left"])
    for given, message in [
        (table, "DataFrame: give one of its columns"),
        (None, "None"),
        ("a \ud83d", r"ud83d', at 2"),
    ]:
        with pytest.raises(NeuroCRFError, match=message):
            tag(given)


def test_a_stage_of_the_pipeline_that_would_never_run_is_refused(build):
    class Mine(NeuroCRFPipeline):
        def postprocess(self, *args, **kwargs):
            return []

    with pytest.raises(NeuroCRFError, match=r"Mine\.postprocess would never run"):
        Mine(*build("window"))


@pytest.mark.parametrize("encoder", ["window", "features", "bert"])
def test_neftune_works_or_is_refused_by_name(backbone, tmp_path, encoder):
    options = {"neftune_noise_alpha": 5.0, "max_steps": 1, "validation_size": 0}
    if encoder == "bert":
        assert train(SENTENCES, tmp_path, encoder=backbone(), **options).kept["epoch"] == 1
    else:
        with pytest.raises(NeuroCRFError, match="cannot take neftune_noise_alpha"):
            train(SENTENCES, tmp_path, encoder=encoder, **options)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("bert", "bert"),
        ("xlm-roberta", "roberta"),
        ("distilbert", "distilbert"),
        ("deberta-v2", "deberta"),
        ("gpt2", "transformer"),
        ("t5", "transformer"),
        ("modernbert", "model"),
        ("llama", "model"),
    ],
)
def test_the_backbone_is_frozen_and_replaced_under_its_stock_name(load, backbone, family, name):
    model = load(backbone(family))
    names = list(model.state_dict())
    assert getattr(model, name) is model.base_model
    setattr(model, name, frozen := copy.deepcopy(getattr(model, name)).requires_grad_(False))
    assert model.base_model is frozen
    assert list(model.state_dict()) == names
    trained = {key.split(".")[0] for key, weight in model.named_parameters() if weight.requires_grad}
    assert trained - {"head"} in ({"classifier"}, {"score"})
    assert not hasattr(model, "electra")
