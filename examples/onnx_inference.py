"""Tag words with an exported graph. It needs neither torch nor hf_neurocrf.

pip install onnxruntime 'tokenizers<1'
neurocrf export runs/demo --output runs/demo.onnx
python examples/onnx_inference.py runs/demo.onnx runs/demo Mira Oduya flew to Lisbon .
"""

import json
import sys
import unicodedata
from itertools import accumulate, groupby, takewhile
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

if not hasattr(Tokenizer, "encode"):
    sys.exit("tokenizers 1.0 has another interface: pip install 'tokenizers<1'")

graph, folder, *words = sys.argv[1:]
session = onnxruntime.InferenceSession(graph)
metadata = session.get_modelmeta().custom_metadata_map
settings = json.loads(Path(folder, "tokenizer_config.json").read_text("utf-8"))
splitting = json.loads(metadata.get("splitting", "{}"))
if splitting.get("marks_places") and splitting["unit"] not in ("words", "token-words"):
    sys.exit(f"this model reads {splitting['unit']}, not words: give the graph what its own tokenizer makes of a text")
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
tokenizer.no_padding()
tokenizer.no_truncation()
tokenizer.encode_special_tokens = settings.get("split_special_tokens", False)
piece_tokenizers = [Tokenizer.from_str(saved) for saved, _ in settings.get("word_pieces", [])]


def characters(word: str) -> list[int]:
    """The BiLSTM's. Known ones are numbered from 2, and a long word loses its middle."""
    size = settings.get("word_length", 0)
    kept = word if len(word) <= size else word[: size // 2] + word[len(word) - (size + 1) // 2 :]
    return [settings["alphabet"].find(c) + 2 for c in kept] + [0] * (size - len(kept))


def pieces(word: str) -> list[int]:
    """Six for each model that gave vectors, numbered from 1. A long word loses its middle, and unknown pieces go."""
    found = []
    for each in piece_tokenizers:
        special = {index for index, token in each.get_added_tokens_decoder().items() if token.special}
        ids = [index + 1 for index in each.encode(f" {word}", add_special_tokens=False).ids if index not in special]
        del ids[3:-3]
        found += ids + [0] * (6 - len(ids))
    return found


def spelling(feature: str, word: str) -> str:
    if feature == "caps":
        cases = {"upper": word.isupper(), "initial": word[:1].isupper(), "inner": any(map(str.isupper, word))}
        return next((name for name, holds in cases.items() if holds), "lower")
    if feature == "shape":
        kinds = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
        return "".join(kind for kind, _ in groupby(kinds))
    size = int(feature[-1])
    return word.lower()[:size] if feature.startswith("prefix") else word.lower()[-size:]


def places(phrases: set[str]) -> list[int]:
    """In the longest matches, from the left: 1 begins one, 2 is inside, 3 ends it, and 4 is a match of one word."""
    keys = ["".join(unicodedata.normalize("NFKD", word).casefold().replace("\u2019", "'").split()) for word in words]
    found = []
    while rest := keys[len(found) :]:
        texts = accumulate(takewhile(bool, rest))
        size = max((size for size, text in enumerate(texts, 1) if text in phrases), default=0)
        found += [1, *[2] * (size - 2), 3] if size > 1 else [4 * size]
    return found


def feature_ids(word: str, *matches: int) -> list[int]:
    """Values are numbered from 1. An unknown one is 0, and so is a column that we lack, such as POS."""
    found = [(spelling(name, word), values) for name, values in settings.get("spelling_values", [])]
    spelt = [values.index(value) + 1 if value in values else 0 for value, values in found]
    return [*characters(word), *pieces(word), *spelt, *matches, *[0] * len(settings.get("column_values", []))]


by_word = list(map(feature_ids, words, *(places(set(phrases)) for _, phrases in settings.get("gazetteers", []))))
encoding = tokenizer.encode(words, is_pretokenized=True)
if len(encoding) > int(metadata["max_length"]):
    sys.exit(f"the graph takes up to {metadata['max_length']} tokens")
owners = encoding.word_ids
row = {
    "input_ids": encoding.ids,
    "attention_mask": encoding.attention_mask,
    "word_mask": [word not in (None, before) for before, word in zip([None, *owners], owners, strict=False)],
    "feature_ids": [by_word[word or 0] for word in owners],  # those of special tokens are never read
}
((tags,),) = session.run(None, {given.name: np.array([row[given.name]], np.int64) for given in session.get_inputs()})

labels = json.loads(metadata["labels"])
for word, tag in zip(words, tags[tags != -100], strict=True):
    print(word, labels[tag])
