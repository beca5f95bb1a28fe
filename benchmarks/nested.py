"""Spans inside spans on LitBank: a nested window model beside a flat one and spaCy's `spancat`, on raw text.

python -m benchmarks.nested DATA FOLDER [--seeds 1 2 3] [--only-train NAME ...]

The models are kept in FOLDER, and are not trained again. All are timed in one run, in turn, each on texts that it has
just met for the first time, and then again on the same.
"""

import json
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import spancat
from benchmarks.data_folder import find
from benchmarks.real_text import GLOVE, VECTORS
from hf_neurocrf import Sentence, Tagger, read_corpus, train
from hf_neurocrf.tags.layers import inner_spans
from hf_neurocrf.tags.spans import Span

LAYERS = {"nested": None, "flat": 1}
ROUNDS = 3

Find = Callable[[Sequence[str]], list[list[tuple[int, int, str]]]]


def fit(name: str, folder: Path, data: Path, training: list[Sentence], validation: list[Sentence]) -> None:
    """Train the model of this name, such as nested-1 or spancat, unless it is there."""
    kind, _, seed = name.partition("-")
    if kind == "spancat" and not (folder / "done").exists():
        texts = ([each.annotation for each in part] for part in (training, validation))
        spancat.fit(*texts, "en_core_web_lg", folder)
        (folder / "done").touch()
    elif kind in LAYERS and not (folder / "config.json").exists():
        settings = {"vectors": [find(data, GLOVE), VECTORS], "span_layers": LAYERS[kind]}
        train(training, folder, validation=validation, model_settings=settings, seed=int(seed))


def opener(name: str, folder: Path, validation: list[Sentence]) -> Callable[[], Find]:
    """Return a function that loads the model anew."""

    def of_spacy(threshold: float) -> Find:
        return partial(spancat.find, spancat.load(folder, threshold))

    def of_ours() -> Find:
        tagger = Tagger.from_pretrained(folder)
        return lambda texts: [[(e["start"], e["end"], e["entity_group"]) for e in row] for row in tagger(texts)]

    if name == "spancat":
        return partial(of_spacy, max(spancat.THRESHOLDS, key=lambda each: scores(of_spacy(each), validation)["f1"]))
    return of_ours


def scores(find_spans: Find, test: list[Sentence]) -> dict[str, float]:
    gold, inner, found = set(), set(), set()
    for number, (each, spans) in enumerate(zip(test, find_spans([s.annotation.text for s in test]), strict=True)):
        gold |= {(number, span) for span in each.annotation.spans}
        inner |= {(number, span) for span in inner_spans(each.annotation.spans)}
        found |= {(number, Span(*span)) for span in spans}
    return {"f1": 2 * len(gold & found) / (len(gold) + len(found)), "inner_recall": len(inner & found) / len(inner)}


def seconds(load: Callable[[], Find], texts: list[str]) -> tuple[float, float]:
    """Return the times of a first pass over the texts, and of a second."""
    find_spans, times = load(), []
    find_spans(["It was a dark night in the old town of London."])
    for _ in range(2):
        start = time.perf_counter()
        find_spans(texts)
        times.append(time.perf_counter() - start)
    return times[0], times[1]


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--only-train", nargs="+", metavar="NAME")
    arguments = parser.parse_args()

    training, validation, test = (
        read_corpus(find(arguments.data, f"litbank/{part}.jsonl")) for part in ("train", "dev", "test")
    )
    names = [f"{kind}-{seed}" for kind in LAYERS for seed in arguments.seeds]
    names.append("spancat")
    for name in arguments.only_train or names:
        fit(name, arguments.folder / name, arguments.data, training, validation)
    loaders = {name: opener(name, arguments.folder / name, validation) for name in names if not arguments.only_train}
    texts, words = [each.annotation.text for each in test], sum(len(each.words) for each in test)
    rounds = [{name: seconds(load, texts) for name, load in loaders.items()} for _ in range(ROUNDS)]
    for name, load in loaders.items():
        first, second = (round(words / median(each[name][which] for each in rounds)) for which in (0, 1))
        row = {"model": name, **scores(load(), test), "words_per_second": first, "words_per_second_again": second}
        if name != "spancat":
            row["calibration_error"] = Tagger.from_pretrained(arguments.folder / name).calibration(test).error
        print(json.dumps({key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}))
