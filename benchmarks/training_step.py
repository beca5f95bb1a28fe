"""What a 400,000-word vector table, and Winograd's method, do to a training step's CPU time. The models take turns.

python -m benchmarks.training_step TRAIN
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
for case, size in {"plain": len(words), "400,000 words": 400_000, "Winograd's method": len(words)}.items():
    names = words + [f"filler{n}" for n in range(size - len(words))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "vectors.txt"
        with path.open("w", encoding="utf-8") as file:
            for name, row in zip(names, np.random.default_rng(0).normal(size=(size, 50)).round(3), strict=True):
                print(name, *row.tolist(), file=file)
        model, tokenizer = build_model(sentences, vectors=path)
    model.encoder.takes_shortcuts = case == "Winograd's method"
    runs[case] = model.train(), torch.optim.AdamW(model.parameters(), fused=True), []

# The training words have the same ids in all the models.
features, collate = encode_sentences(sentences, tokenizer, model.config), DataCollatorForTokenClassification(tokenizer)
for first in range(0, len(features), 32):
    batch = collate(features[first : first + 32])
    for model, optimizer, times in runs.values():
        started = time.process_time()
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.process_time() - started)

plain = runs.pop("plain")[-1][5:]
print(f"{len(words):,} words: {1000 * statistics.median(plain):.1f} ms a step")
for case, (*_, times) in runs.items():
    low, middle, high = statistics.quantiles([b / a for a, b in zip(plain, times[5:], strict=True)], n=4)
    print(f"{case}: {middle:.2f} times that (quartiles {low:.2f} to {high:.2f}, over {len(plain)} steps)")
