"""Small random corpora, with every form of feature, and python-crfsuite's model of one."""

import random
import re

import pycrfsuite

LABELS = ["O", "B-X", "I-X", "B-é"]


def item(draw, tag):
    word = f"{tag if draw.random() < 0.7 else ''}{draw.randrange(6)}"
    if draw.random() < 0.2:
        return [f"word:{word}", "bias", b"bytes", "bias"]
    return {
        "bias": 1.0,
        "word": word,
        "raw": word.encode(),
        "title": tag != "O" and draw.random() < 0.8,
        "size": draw.randrange(-3, 300) / 100 if tag == "O" else draw.randrange(-1, 3),
        "next": {"word": str(draw.randrange(4)), "odd": draw.random() < 0.5, "set": {"a", word}},
        "list": ["長" * draw.randrange(1, 40), ""],
    }


def corpus(seed, count=40):
    """Sequences, and tags that IOB2 allows."""
    draw, tags = random.Random(seed), []
    for _ in range(count):
        tags.append([])
        for _ in range(draw.randrange(1, 9)):
            tags[-1].append(draw.choice([tag for tag in LABELS if tag != "I-X" or tags[-1][-1:] in (["B-X"], ["I-X"])]))
    return [[item(draw, tag) for tag in own] for own in tags], tags


def crfsuite_model(path, sequences, tags, **parameters):
    """python-crfsuite's tagger and its last loss."""
    renamed = {
        "min_freq": "feature.minfreq",
        "all_possible_states": "feature.possible_states",
        "all_possible_transitions": "feature.possible_transitions",
    }
    trainer, log = pycrfsuite.Trainer("lbfgs", {renamed.get(k, k): v for k, v in parameters.items()}, False), []
    trainer.message = log.append
    for items, own in zip(sequences, tags, strict=True):
        trainer.append(items, own)
    trainer.train(str(path))
    (tagger := pycrfsuite.Tagger()).open(str(path))
    return tagger, float(re.findall(r"Loss: (\S+)", "".join(log))[-1])
