"""What cleaning costs text that needs none: the time to tag with it, against the time without, on one thread.

python -m benchmarks.cleaning_time MODEL TEXTS...
"""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks.speed.timing import race
from hf_neurocrf import Tagger, read_corpus

torch.set_num_threads(1)
folder, *files = sys.argv[1:]
cleaning, plain = Tagger.from_pretrained(folder), Tagger.from_pretrained(folder)
plain.tokenizer.splitting = replace(plain.splitting, cleanings=())
plain = Tagger(plain.model, plain.tokenizer)
for file in files:
    texts = [sentence.as_text()[0] for sentence in read_corpus(file)]
    timings = race({"with": partial(cleaning, texts), "without": partial(plain, texts)})
    ratio = timings["with"].milliseconds / timings["without"].milliseconds
    print(json.dumps({"file": Path(file).name, "ratio": round(ratio, 3)}))
