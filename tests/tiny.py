"""Tiny backbones and data, built without any download."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from string import ascii_lowercase

import pytest
import torch
from datasets import Dataset
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification, AutoTokenizer, TokenizersBackend

from hf_neurocrf import Sentence
from tests.chain.oracle import Problem

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the public corpora are not beside this checkout")

HEADS = ["softmax", "low-rank", "full-rank"]
SMALL_ENCODERS = ["window", "bilstm", "features"]
ENCODERS = [*SMALL_ENCODERS, "bert", "bert+bilstm"]
PLACES = {"places": ["New Harbour", "paris", "U. S."]}
LABELS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
SENTENCES = [
    Sentence(words.split(), tags.split())
    for words, tags in [
        ("Ada Okafor flew to New Harbour .", "B-PER I-PER O O B-LOC I-LOC O"),
        ("Paris", "B-LOC"),
        ("We met Bartholomew in the U.S. today", "O O B-PER O O B-LOC O"),
        ("Nobody came", "O O"),
        ("Ada left Paris , Okafor stayed .", "B-PER O B-LOC O B-PER O O"),
    ]
]

WITH_POS = [Sentence(s.words, s.tags, {"pos": ["N" if w.istitle() else "X" for w in s.words]}) for s in SENTENCES]
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "classifier_dropout": 0.0}
SAVED_FILES = {
    "README.md",
    "config.json",
    "model.safetensors",
    "neurocrf_loader.py",
    "tokenizer.json",
    "tokenizer_config.json",
}

_BERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
FAMILIES = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "mpnet": _BERT,
    "layoutlm": _BERT,
    "deberta-v2": _BERT,
    "electra": _BERT | {"embedding_size": 8},
    "albert": _BERT | {"embedding_size": 8},
    "modernbert": _BERT | {"cls_token_id": 2, "sep_token_id": 3},
    "llama": _BERT | {"num_key_value_heads": 2},
    "distilbert": {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32},
    "gpt2": {"n_embd": 16, "n_layer": 1, "n_head": 2},
    "opt": {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "ffn_dim": 32,
        "word_embed_proj_dim": 8,
    },
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2},
    "bart": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32},
}
POSITIONS = 48


def save_backbone(folder, family, letters=""):
    """A random backbone with 48 positions, and a tokenizer of its family's kind, which knows any further letters."""
    torch.manual_seed(0)
    limit = {} if family == "t5" else {"max_position_embeddings": POSITIONS}
    ids = {"pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3}
    AutoModel.from_config(
        AutoConfig.for_model(family, vocab_size=300, **ids, **limit, **FAMILIES[family])
    ).save_pretrained(folder)
    _tokenizer(family, letters).save_pretrained(folder)
    return folder


def save_token_classifier(backbone, folder, labels=LABELS):
    """A stock softmax tagger, whose random predictions are varied and often illegal."""
    model = AutoModelForTokenClassification.from_pretrained(backbone, id2label=dict(enumerate(labels)))
    torch.manual_seed(1)
    for parameter in list(model.children())[-1].parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(backbone).save_pretrained(folder)
    return folder


def _tokenizer(family, more_letters):
    special = {"unk_token": "[UNK]", "pad_token": "[PAD]", "bos_token": "[CLS]", "eos_token": "[SEP]"}
    options = {"special_tokens": list(special.values()), "show_progress": False}
    if family in ("roberta", "gpt2", "bart", "opt", "modernbert"):
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        trainer = trainers.BpeTrainer(vocab_size=300, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options)
        backend.train_from_iterator([" ".join(sentence.words) for sentence in SENTENCES], trainer)
    else:
        letters = dict.fromkeys(ascii_lowercase + normalizers.BertNormalizer().normalize_str(more_letters))
        letters = [letter for letter in letters if letter not in " .,"]
        pieces = [
            *special.values(),
            "ada",
            "paris",
            "the",
            "to",
            "new",
            ".",
            ",",
            *letters,
            *(f"##{c}" for c in letters),
        ]
        backend = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
        backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece()
    if family == "roberta":  # as in roberta-base
        backend.add_special_tokens([AddedToken(token, special=True, normalized=True) for token in special.values()])
    if family == "gpt2":
        return TokenizersBackend(tokenizer_object=backend, eos_token="[SEP]")
    backend.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return TokenizersBackend(tokenizer_object=backend, **special)


@cache
def start_lazy_device():
    """torch's lazy device stands in for another one: its tensors cannot be mixed with the CPU's, nor read by numpy."""
    import_module("torch._lazy.ts_backend").init()


def shake(module):
    """Fresh heads are near 0, which would hide many faults."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            parameter.normal_(std=1 / module.transition_scale if name.endswith("_bias") else 0.5)
    return module


def enumerated(model, tokenizer, words, temperature=1):
    """The probability of each legal list of a sentence's labels, from a sum over all of them in float64."""
    batch, labels = tokenizer.encode_batch([words], [{}]), model.config.labels
    steps, states = batch["word_mask"].bool(), []
    hook = model.classifier.register_forward_pre_hook(lambda _head, inputs: states.append(inputs[0]))
    with torch.no_grad():
        model.distribution(**batch)
        scores = [each.double() / temperature for each in model.classifier.dense_scores(states[0], steps)]
    hook.remove()
    posterior = Problem(*scores, steps, tags=None, allowed=None).posterior(0)
    return {tuple(labels[label] for label in path): probability for path, probability in posterior.items()}


def approx_entities(entities):
    """Entities to compare with ==, whose scores need only agree to float32's precision.

    Loaded weights are views of the mapped safetensors file, at whatever alignment the file gives them. MKL orders its
    sums by that alignment, so a loaded model may differ in the last bit from the one that was saved.
    """
    return [entity | {"score": pytest.approx(entity["score"], rel=1e-5)} for entity in entities]


def as_dataset(sentences):
    return Dataset.from_list([{"tokens": s.words, "ner_tags": s.tags, **s.columns} for s in sentences])


def write_conll(path, sentences):
    rows = (zip(s.words, *s.columns.values(), s.tags, strict=True) for s in sentences)
    path.write_text("".join("".join(" ".join(row) + "\n" for row in block) + "\n" for block in rows), encoding="utf-8")
    return path


def twice(sentences):
    """Each sentence, and one that differs only in its first word's case, so that it does not count as a copy."""
    return sentences + [replace(each, words=[each.words[0].swapcase(), *each.words[1:]]) for each in sentences]
