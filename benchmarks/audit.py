"""How many of the first rows of an audit are sentences that were corrupted on purpose.

python -m benchmarks.audit CORPUS [--seeds 1 2 3] [--encoder E] [--epochs N]
"""

import json
import random
from argparse import ArgumentParser

from hf_neurocrf import Sentence, audit, read_corpus
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.tags.spans import read_spans

SHARE = 0.05
IOB2 = get_scheme("IOB2")


def corrupt(sentence: Sentence, types: list[str], draw: random.Random) -> Sentence:
    """Each span, with a chance of `SHARE`, gets another type, has one end moved by a word, or is dropped."""
    spans, length = read_spans(sentence.tags), len(sentence.words)
    for span in [span for span in spans if draw.random() < SHARE]:
        spans.remove(span)
        start, stop, kind = span
        taken = {word for other in spans for word in range(other.start, other.stop)}
        bounds = [(start - 1, stop), (start + 1, stop), (start, stop - 1), (start, stop + 1)]
        moved = [(a, b, kind) for a, b in bounds if 0 <= a < b <= length and taken.isdisjoint(range(a, b))]
        retyped = [(start, stop, other) for other in types if other != kind]
        if options := draw.choice([retyped, moved or retyped, []]):
            spans.append(span._make(draw.choice(options)))
    return Sentence(sentence.words, IOB2.write(sorted(spans), length))


parser = ArgumentParser()
parser.add_argument("corpus")
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
parser.add_argument("--encoder")
parser.add_argument("--epochs", type=float)
arguments = parser.parse_args()

clean = read_corpus(arguments.corpus)
types = sorted({span.type for sentence in clean for span in read_spans(sentence.tags)})
settings = {"encoder": arguments.encoder, "num_train_epochs": arguments.epochs}
settings = {name: value for name, value in settings.items() if value}
for seed in arguments.seeds:
    draw = random.Random(seed)
    noisy = [corrupt(sentence, types, draw) for sentence in clean]
    changed = {n for n, (a, b) in enumerate(zip(clean, noisy, strict=True), 1) if IOB2.rewrite(a.tags) != b.tags}
    hits = [row.sentence in changed for row in audit(noisy, count=len(changed), seed=seed, **settings)]
    counts = {"sentences": len(clean), "corrupted": len(changed), "in_first_100": sum(hits[:100])}
    print(json.dumps({"seed": seed, **settings, **counts, "in_as_many_rows": sum(hits)}), flush=True)
