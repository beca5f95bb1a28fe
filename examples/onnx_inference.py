"""Tag words with an exported graph. It needs onnxruntime, tokenizers and numpy, and neither torch nor hf_neurocrf.

neurocrf export runs/demo --output runs/demo.onnx
python examples/onnx_inference.py runs/demo.onnx runs/demo Mira Oduya flew to Lisbon .
"""

import json
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

graph, folder, *words = sys.argv[1:]
session = onnxruntime.InferenceSession(graph)
metadata = session.get_modelmeta().custom_metadata_map
settings = json.loads(Path(folder, "tokenizer_config.json").read_text("utf-8"))
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
tokenizer.no_padding()
tokenizer.no_truncation()
tokenizer.encode_special_tokens = settings.get("split_special_tokens", False)


def spelling(feature: str, word: str) -> str:
    """The window encoder's features. A transformer has none."""
    if feature == "caps":
        return (
            "upper"
            if word.isupper()
            else "initial"
            if word[:1].isupper()
            else "inner"
            if any(map(str.isupper, word))
            else "lower"
        )
    if feature == "shape":
        kinds = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
        return "".join(kind for kind, _ in groupby(kinds))
    size = int(feature[-1])
    return word.lower()[:size] if feature.startswith("prefix") else word.lower()[-size:]


def feature_ids(word: str) -> list[int]:
    """Values are numbered from 1. An unknown one is 0, and so is a column that we lack, such as POS."""
    found = [(spelling(name, word), values) for name, values in settings.get("spelling_values", [])]
    return [values.index(value) + 1 if value in values else 0 for value, values in found] + [0] * len(
        settings.get("column_values", [])
    )


encoding = tokenizer.encode(words, is_pretokenized=True)
if len(encoding) > int(metadata["max_length"]):
    sys.exit(f"the graph takes up to {metadata['max_length']} tokens")
owners = encoding.word_ids
row = {
    "input_ids": encoding.ids,
    "attention_mask": encoding.attention_mask,
    "word_mask": [word not in (None, before) for before, word in zip([None, *owners], owners, strict=False)],
    "feature_ids": [feature_ids(word) for word in words],
}
((tags,),) = session.run(None, {given.name: np.array([row[given.name]], np.int64) for given in session.get_inputs()})

labels = json.loads(metadata["labels"])
for word, tag in zip(words, tags[tags != -100], strict=True):
    print(word, labels[tag])
