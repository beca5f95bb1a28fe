"""Taking over fine-tuned checkpoints that have more than one linear layer after their encoder."""

import shutil

import pytest
import torch
import torchcrf
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close
from transformers import (
    CONFIG_MAPPING,
    AutoConfig,
    AutoModelForTokenClassification,
    AutoTokenizer,
    BertForSequenceClassification,
    BertModel,
    BertPreTrainedModel,
    pipeline,
)

from hf_neurocrf import (
    NeuroCRFError,
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    export_bundle,
    export_onnx,
    train,
)
from hf_neurocrf.cli import main
from tests.tiny import LABELS, SENTENCES, save_token_classifier, shake

TEXTS = [" ".join(sentence.words) for sentence in SENTENCES]


def save_crf(backbone, folder, linear="classifier", crf="crf", **others):
    class Theirs(BertPreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.bert = BertModel(config)
            own = {linear: nn.Linear(config.hidden_size, len(LABELS)), crf: torchcrf.CRF(len(LABELS), True)}
            for name, layer in (own | others).items():
                self.add_module(name, layer)
            self.post_init()

    model = Theirs.from_pretrained(backbone, id2label=dict(enumerate(LABELS)))
    for name in (linear, crf):
        for weight in model.get_submodule(name).parameters():
            nn.init.normal_(weight, std=0.5)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(backbone).save_pretrained(folder)
    return model


@pytest.mark.parametrize(("linear", "crf", "head"), [("classifier", "crf", "low-rank"), ("fc", "chain", "full-rank")])
def test_a_model_made_with_pytorch_crf_keeps_its_paths(backbone, tmp_path, linear, crf, head):
    theirs = save_crf(backbone(), tmp_path / "theirs", linear, crf)
    with pytest.raises(SystemExit, match="0"):
        main(["upgrade", str(tmp_path / "theirs"), "--output", str(tmp_path / "ours"), "--head", head])
    ours = AutoModelForTokenClassification.from_pretrained(tmp_path / "ours")
    batch = AutoTokenizer.from_pretrained(backbone())(TEXTS, padding=True, return_tensors="pt")
    emissions, mask = getattr(theirs, linear)(theirs.bert(**batch)[0]), batch["attention_mask"].bool()
    paths = ours(**batch).logits.argmax(-1)
    assert [path[kept].tolist() for path, kept in zip(paths, mask, strict=True)] == getattr(theirs, crf).decode(
        emissions, mask
    )
    assert not torch.equal(paths[mask], emissions.argmax(-1)[mask])
    assert_close(ours.distribution(**batch).log_prob(paths), getattr(theirs, crf)(emissions, paths, mask, "none"))


@pytest.mark.parametrize("prefix", ["encoder.", "module.bert."])
def test_the_encoder_may_have_any_name(backbone, tmp_path, prefix):
    theirs = save_crf(backbone(), tmp_path)
    outer = "module." if prefix.startswith("module") else ""
    weights = theirs.state_dict()
    save_file(
        {prefix + k[5:] if k.startswith("bert.") else outer + k: v for k, v in weights.items()},
        tmp_path / "model.safetensors",
    )
    NeuroCRFForTokenClassification.from_token_classifier(tmp_path).save_pretrained(tmp_path / "ours")
    ours, ids = AutoModelForTokenClassification.from_pretrained(tmp_path / "ours"), torch.arange(2, 20)[None]
    emissions = theirs.classifier(theirs.bert(ids)[0])
    assert_close(ours.distribution(ids).emissions, emissions)
    assert ours(ids).logits.argmax(-1).tolist() == theirs.crf.decode(emissions)


def test_a_sequence_classifier_and_a_config_without_its_labels_are_refused(backbone, tmp_path):
    BertForSequenceClassification.from_pretrained(backbone()).save_pretrained(tmp_path / "sequences")
    with pytest.raises(NeuroCRFError, match="BertForSequenceClassification, no tagger"):
        NeuroCRFForTokenClassification.from_token_classifier(tmp_path / "sequences")
    save_crf(backbone(), tmp_path / "crf")
    shutil.copy(f"{backbone()}/config.json", tmp_path / "crf")
    with pytest.raises(NeuroCRFError, match="give that file the right id2label"):
        NeuroCRFForTokenClassification.from_token_classifier(tmp_path / "crf")


def test_an_encoder_that_needs_boxes_is_taken_over(tmp_path):
    config = AutoConfig.for_model("bros", vocab_size=30, hidden_size=64, num_hidden_layers=1, num_attention_heads=1)
    stock = AutoModelForTokenClassification.from_config(config).eval()
    stock.save_pretrained(tmp_path)
    inputs = {"input_ids": torch.arange(6)[None], "bbox": torch.rand(1, 6, 4)}
    ours = NeuroCRFForTokenClassification.from_token_classifier(tmp_path, steps="tokens")
    assert_close(ours.distribution(**inputs).emissions, stock(**inputs).logits)


def test_weights_that_would_be_dropped_are_refused(backbone, tmp_path):
    save_crf(backbone(), tmp_path / "lstm", lstm=nn.LSTM(16, 16))
    with pytest.raises(NeuroCRFError, match=r"would drop, such as lstm\."):
        NeuroCRFForTokenClassification.from_token_classifier(tmp_path / "lstm")
    save_crf(backbone(), tmp_path / "crf")
    with pytest.raises(NeuroCRFError, match="cannot become a softmax"):
        NeuroCRFForTokenClassification.from_token_classifier(tmp_path / "crf", head="softmax")


def test_modernberts_two_layers_are_kept_through_saving_and_extending(backbone, tmp_path):
    stock = AutoModelForTokenClassification.from_pretrained(save_token_classifier(backbone("modernbert"), tmp_path))
    shake(stock.head)
    stock.save_pretrained(tmp_path)
    model = NeuroCRFForTokenClassification.from_token_classifier(tmp_path)
    model.save_pretrained(tmp_path / "ours")
    batch = AutoTokenizer.from_pretrained(tmp_path)(TEXTS, padding=True, return_tensors="pt")
    AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path / "ours")
    for each in (model, AutoModelForTokenClassification.from_pretrained(tmp_path / "ours"), model.extended(["B-X"])):
        chain = each.distribution(**batch)
        assert_close(chain.emissions[chain.mask][:, : len(LABELS)], stock(**batch).logits[chain.mask])


@pytest.fixture
def privacy_filter(backbone, tmp_path):
    """A tagger with experts, attention sinks and its own 33 labels in BIOES."""
    if "openai_privacy_filter" not in CONFIG_MAPPING:
        pytest.skip("this Transformers lacks the architecture")
    sizes = {"vocab_size": 300, "hidden_size": 16, "intermediate_size": 16, "head_dim": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "num_local_experts": 4, "num_experts_per_tok": 2}
    config = AutoConfig.for_model(
        "openai_privacy_filter", **sizes, sliding_window=4, pad_token_id=3, eos_token_id=3, initializer_range=0.3
    )
    AutoModelForTokenClassification.from_config(config).save_pretrained(tmp_path / "stock")
    AutoTokenizer.from_pretrained(backbone("gpt2"), pad_token="[SEP]").save_pretrained(tmp_path / "stock")
    return tmp_path / "stock"


@pytest.fixture
def modernbert(backbone, tmp_path):
    return save_token_classifier(backbone("modernbert"), tmp_path / "stock")


@pytest.mark.parametrize(("family", "scheme"), [("privacy_filter", "BIOES"), ("modernbert", "IOB2")])
def test_an_upgraded_tagger_keeps_its_scores_tags_text_and_trains_further(request, tmp_path, family, scheme):
    source = request.getfixturevalue(family)
    with pytest.raises(SystemExit, match="0"):
        main(["upgrade", str(source), "--output", str(tmp_path / "ours")])
    stock, ours = map(AutoModelForTokenClassification.from_pretrained, (source, tmp_path / "ours"))
    assert (ours.config.scheme, ours.config.id2label) == (scheme, stock.config.id2label)
    batch = AutoTokenizer.from_pretrained(tmp_path / "ours")(TEXTS, padding=True, return_tensors="pt")
    chain = ours.distribution(**batch)
    assert_close(chain.emissions[chain.mask], stock(batch["input_ids"], batch["attention_mask"]).logits[chain.mask])
    found = pipeline("ner", model=str(tmp_path / "ours"), aggregation_strategy="simple")(TEXTS[0])
    assert found
    assert all(TEXTS[0][each["start"] : each["end"]] == each["word"] for each in found)
    trained = train(SENTENCES * 4, tmp_path / "trained", encoder=str(tmp_path / "ours"), max_steps=3).model
    assert trained.config.labels[: stock.config.num_labels] == ours.config.labels
    before, after = (each.model.layers[0].mlp.parameters() for each in (ours, trained))
    assert not any(map(torch.equal, before, after))


@pytest.mark.slow
@pytest.mark.parametrize("export", [export_bundle, export_onnx])
def test_an_encoder_that_routes_tokens_to_experts_is_refused_for_export_in_one_line(
    privacy_filter, tmp_path, capfd, export
):
    model = NeuroCRFForTokenClassification.from_token_classifier(privacy_filter)
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(privacy_filter)
    capfd.readouterr()
    with pytest.raises(NeuroCRFError, match="cannot export this openai_privacy_filter encoder"):
        export(model, tokenizer, tmp_path / "exported")
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == [privacy_filter]
