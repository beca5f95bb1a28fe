"""Tagging speed on one thread, beside a peer in the same run. Each command prints a JSON line for each thing timed.

python -m benchmarks.tagging crfsuite TRAIN TEST MODEL...   CoNLL-2000, and models trained on it with POS
python -m benchmarks.tagging spacy TEST MODEL               CoNLL-2003; needs spaCy and en_core_web_sm
python -m benchmarks.tagging stock TAGGER FILE...           a Hub tagger's stock pipeline, and ours after `upgrade`
python -m benchmarks.tagging gpu TAGGER TEST                the same on a CUDA GPU, in float32 and bfloat16
python -m benchmarks.tagging bundle TAGGER TEST             the same tagger as a model, a bundle and an int8 bundle
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import pipeline

from benchmarks.speed.timing import race
from hf_neurocrf import (
    Columns,
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    Sentence,
    Tagger,
    export_bundle,
    read_corpus,
)
from hf_neurocrf.runtime import load
from hf_neurocrf.tags.scoring import score_tags

_SAMPLE = 50  # sentences that a transformer is timed on, taken at even steps through the file
_STOCK_BATCH_SIZES, _STOCK_GPU_BATCH_SIZES = (1, 2, 4, 8), (64, 256)


def beside_crfsuite(train_file: str, test_file: str, *folders: str) -> Iterator[dict]:
    """CRFsuite trains briefly, which changes no size. A cold call is the first of a new tagger, which it also makes."""
    import pycrfsuite

    from benchmarks.crfsuite import features, fit

    training, test = (read_corpus(path, Columns(extra={"pos": 2})) for path in (train_file, test_file))
    theirs = pycrfsuite.Tagger()
    with tempfile.TemporaryDirectory() as folder:
        fit(training, "IOB2", f"{folder}/model", iterations=2)
        theirs.open(f"{folder}/model")
    ready = [pycrfsuite.ItemSequence(features(sentence)) for sentence in test]
    calls = {
        "python-crfsuite": lambda: [theirs.tag(features(sentence)) for sentence in test],
        "python-crfsuite, features ready": lambda: list(map(theirs.tag, ready)),
    }
    for folder in folders:
        saved = Tagger.from_pretrained(folder)
        name = f"{saved.model.config.text_config.model_type.removeprefix('neurocrf-')} {saved.model.config.head}"
        for work, (new, call) in _works(saved, test).items():
            calls[f"{name}, {work}, warm"] = partial(call, new())
            calls[f"{name}, {work}, cold"] = lambda new=new, call=call: call(new())
    return _rates(calls, test, test_file)


def _works(saved: Tagger, test: list[Sentence]) -> dict[str, tuple[Callable, Callable]]:
    """For each kind of work, how to make a new tagger, and how to call it."""
    words, columns, texts = [s.words for s in test], [s.columns for s in test], _texts(test)
    new_tagger = partial(Tagger, saved.model, saved.tokenizer)
    return {
        "in batches": (new_tagger, lambda tagger: tagger.tag(words, columns)),
        "pipeline": (partial(_pipeline, saved.model, saved.tokenizer), lambda tagger: tagger(texts)),
        "one a call": (new_tagger, lambda tagger: [tagger.tag([s.words], [s.columns]) for s in test]),
    }


def beside_spacy(test_file: str, folder: str) -> Iterator[dict]:
    """spaCy runs its tokenizer and its entity recogniser alone, which has an encoder of its own."""
    import spacy

    test, theirs, ours = read_corpus(test_file), spacy.load("en_core_web_sm", enable=["ner"]), _pipeline(folder)
    texts = _texts(test)
    calls = {"spaCy": lambda: [doc.ents for doc in theirs.pipe(texts, batch_size=256)], "pipeline": lambda: ours(texts)}
    return _rates(calls, test, test_file)


def beside_the_stock_pipeline(name: str, *files: str) -> Iterator[dict]:
    stock, ours = _pipeline(name), _pipeline(*_upgraded(name))
    for file in files:
        texts = _texts(sample := _sample(read_corpus(file)))
        calls = {f"stock, batches of {size}": partial(stock, texts, batch_size=size) for size in _STOCK_BATCH_SIZES}
        yield from _rates(calls | {"pipeline": partial(ours, texts)}, sample, file)


def on_a_gpu(name: str, test_file: str) -> Iterator[dict]:
    """The texts are sorted by length, which spares the stock pipeline its padding."""
    stock, ours = _pipeline(name, device="cuda"), _pipeline(*_upgraded(name), device="cuda")
    test = sorted(read_corpus(test_file), key=lambda sentence: len(sentence.words))
    texts, sample = _texts(test), _sample(test)
    for dtype in ("float32", "bfloat16"):
        stock.model.to(getattr(torch, dtype))
        ours.model.encoder.to(getattr(torch, dtype))
        calls = {
            f"stock, {dtype}, batches of {size}": partial(stock, texts, batch_size=size)
            for size in _STOCK_GPU_BATCH_SIZES
        }
        yield from _rates(calls | {f"pipeline, {dtype}": partial(ours, texts)}, test, test_file)
    taggers = {"stock, one a call": stock, "pipeline, one a call": ours}
    calls = {name: lambda tagger=tagger: list(map(tagger, _texts(sample))) for name, tagger in taggers.items()}
    yield from _rates(calls, sample, test_file)


def as_bundles(name: str, test_file: str) -> Iterator[dict]:
    """Speed is of a sample, and F1 of the whole file, as split words."""
    (model, tokenizer), test = _upgraded(name), read_corpus(test_file)
    taggers, megabytes = {"model": Tagger(model, tokenizer)}, {}
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("bundle", "int8 bundle"):
            export_bundle(model, tokenizer, path := Path(folder, kind), int8=kind != "bundle")
            taggers[kind], megabytes[kind] = load(path), round(sum(f.stat().st_size for f in path.iterdir()) / 1e6)
    sample, scheme = _sample(test), model.config.tag_scheme
    yield from _rates({kind: partial(tagger, _texts(sample)) for kind, tagger in taggers.items()}, sample, test_file)
    for kind in reversed(megabytes):
        tagged = taggers[kind].word_tags([{"tokens": sentence.words} for sentence in test])
        scores = score_tags([scheme.rewrite(s.tags) for s in test], [paths[0] for _, paths in tagged], scheme)
        yield {"name": kind, "f1": scores.f1, "megabytes": megabytes[kind]}


def _rates(calls: Mapping[str, Callable], sentences: list[Sentence], file: str) -> Iterator[dict]:
    """Yield each call's words a second, with their quartiles, and its speed against the first call's."""
    timings, words = race(calls), sum(len(sentence.words) for sentence in sentences)
    peer = next(iter(timings.values())).milliseconds
    for name, timing in timings.items():
        rate, high, low = (round(1000 * words / milliseconds) for milliseconds in timing)
        found = {"words_a_second": rate, "quartiles": [low, high], "ratio": round(peer / timing.milliseconds, 2)}
        yield {"file": "/".join(Path(file).parts[-2:]), "name": name, **found}


def _upgraded(name: str) -> tuple:
    model = NeuroCRFForTokenClassification.from_token_classifier(name)
    return model, NeuroCRFTokenizer.from_encoder_pretrained(name)


def _pipeline(model: object, tokenizer: object = None, device: str = "cpu") -> Any:
    return pipeline("token-classification", model, tokenizer=tokenizer, aggregation_strategy="simple", device=device)


def _texts(sentences: list[Sentence]) -> list[str]:
    return [" ".join(sentence.words) for sentence in sentences]


def _sample(sentences: list[Sentence]) -> list[Sentence]:
    return sentences[:: max(len(sentences) // _SAMPLE, 1)][:_SAMPLE]


COMMANDS = {
    "crfsuite": beside_crfsuite,
    "spacy": beside_spacy,
    "stock": beside_the_stock_pipeline,
    "gpu": on_a_gpu,
    "bundle": as_bundles,
}

if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    for row in COMMANDS[sys.argv[1]](*sys.argv[2:]):
        print(json.dumps({"peer": sys.argv[1], **row}), flush=True)
