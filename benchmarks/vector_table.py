"""Does a 400,000-word vector table slow a training step? Two models that differ in nothing else take turns.

python benchmarks/vector_table.py TRAIN
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import DataCollatorForTokenClassification

from hf_neurocrf import build_model, encode_sentences, read_corpus

torch.set_num_threads(1)
sentences = read_corpus(sys.argv[1])
words = sorted({word.lower() for sentence in sentences for word in sentence.words})
runs = {}
for size in (len(words), 400_000):
    names = words + [f"filler{n}" for n in range(size - len(words))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "vectors.txt"
        with path.open("w", encoding="utf-8") as file:
            for name, row in zip(names, np.random.default_rng(0).normal(size=(size, 50)).round(3), strict=True):
                print(name, *row.tolist(), file=file)
        model, tokenizer = build_model(sentences, vectors=path)
    runs[size] = model.train(), torch.optim.AdamW(model.parameters(), fused=True), []

# The training words have the same ids in both models.
features, collate = encode_sentences(sentences, tokenizer, model.config), DataCollatorForTokenClassification(tokenizer)
for first in range(0, len(features), 32):
    batch = collate(features[first : first + 32])
    for model, optimizer, times in runs.values():
        started = time.perf_counter()
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - started)

small, large = (times[5:] for *_, times in runs.values())
low, middle, high = statistics.quantiles([b / a for a, b in zip(small, large, strict=True)], n=4)
print(f"{len(words):,} words: {1000 * statistics.median(small):.1f} ms a step")
print(f"400,000 words: {middle:.2f} times that (quartiles {low:.2f} to {high:.2f}, over {len(small)} steps)")
