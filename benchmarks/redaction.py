"""What redaction misses and masks at a miss rate, over random splits of held-out documents, and how fast it is.

python -m benchmarks.redaction DATA FOLDER [--parts meddocan speed english once] [--seeds 1 2 3]

The models are kept in FOLDER, and are not trained again. The part "english" needs Presidio and en_core_web_lg.
"""

import json
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, product
from operator import ne
from pathlib import Path
from random import Random
from statistics import mean, median

import numpy as np

from benchmarks.data_folder import find
from benchmarks.real_text import BERT
from hf_neurocrf import (
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    Redactor,
    Rules,
    Sentence,
    Tagger,
    export_bundle,
    read_corpus,
    train,
)
from hf_neurocrf.cli import main
from hf_neurocrf.runtime import load
from hf_neurocrf.runtime.redaction.miss_rate import Exposure, exposure, exposures, figures_at, highest_threshold

SPLITS, ROUNDS = 200, 5


def corpus(data: Path, name: str, *parts: str) -> list[Sentence]:
    return [each for part in parts for each in read_corpus(find(data, f"{name}/{part}.jsonl"))]


def trained(folder: Path, training: list[Sentence], **options) -> Tagger:
    if not (folder / "config.json").exists():
        train(training, folder, **options)
    return Tagger.from_pretrained(folder)


def over_splits(documents: list[Exposure], rate: float) -> dict[str, float]:
    """Choose the threshold on a random half of the documents, and measure it on the other half."""
    generator, found = Random(0), []
    for _ in range(SPLITS):
        order, half = generator.sample(documents, len(documents)), len(documents) // 2
        found.append(figures_at(order[half:], highest_threshold([e.spans for e in order[:half] if e.spans], rate)))
    missed = [each.miss_rate for each in found]
    return {
        "miss_rate": mean(missed),
        "miss_rate_in_9_of_10_under": float(np.quantile(missed, 0.9)),
        "other_words_masked": mean(each.other_words_masked for each in found),
        "threshold": median(each.threshold for each in found),
    }


def meddocan(data: Path, folder: Path, seeds: Sequence[int]) -> Iterator[dict]:
    training, held_out = corpus(data, "meddocan", "train"), corpus(data, "meddocan", "dev", "test")
    for seed in seeds:
        crf, softmax = (trained(folder / f"{h}-{seed}", training, head=h, seed=seed) for h in ("low-rank", "softmax"))
        constrained = Tagger(softmax.model.extended(constrained=True), softmax.tokenizer)
        for head, tagger in {"CRF": crf, "softmax with constraints": constrained, "softmax": softmax}.items():
            yield {"head": head, "seed": seed} | over_splits(exposures(Redactor(tagger, 1), held_out), 0.01)


def ratio(ours: Callable[[], object], other: Callable[[], object]) -> float:
    """Return how many times as fast as the `other` call ours is."""

    def seconds(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return median([seconds(other) / seconds(ours) for _ in range(ROUNDS + 1)][1:])


def speed(data: Path, folder: Path, seeds: Sequence[int]) -> Iterator[dict]:
    if not (bundle := folder / "bundle").exists():
        tagger = trained(folder / f"low-rank-{seeds[0]}", corpus(data, "meddocan", "train"), seed=seeds[0])
        export_bundle(tagger.model, tagger.tokenizer, bundle)
    documents, tagger = [each.annotation.text for each in corpus(data, "meddocan", "dev", "test")], load(bundle)
    redactor, source, output = Redactor(tagger, 0.01), folder / "texts.jsonl", folder / "output.jsonl"

    def command(*words: str) -> None:
        output.unlink(missing_ok=True)
        try:
            main([*words, str(bundle), str(source), "--output", str(output)])
        except SystemExit as stop:
            if stop.code:
                raise

    for name, texts in {"documents": documents, "lines": "\n".join(documents).splitlines()}.items():
        source.write_text("".join(f"{json.dumps({'text': text})}\n" for text in texts))
        of_calls = ratio(partial(redactor, texts), partial(tagger, texts))
        of_commands = ratio(lambda: command("redact", "--threshold", "0.01"), lambda: command("tag"))
        yield {"texts": name, "redact_over_tag_in_python": of_calls, "redact_over_tag_by_command": of_commands}


def english(data: Path, _folder: Path, _seeds: Sequence[int]) -> Iterator[dict]:
    documents = read_corpus(find(data, "raw_text/uner_ewt_dev.jsonl"))
    model = NeuroCRFForTokenClassification.from_token_classifier(BERT)
    tagger = Tagger(model, NeuroCRFTokenizer.from_encoder_pretrained(BERT))
    yield {"system": "upgraded BERT"} | over_splits(exposures(Redactor(tagger, 1), documents), 0.05)
    analyse = presidio()
    for name, types in {"all": None, "names": ["PERSON", "LOCATION", "ORGANIZATION"]}.items():
        by_document = []
        for text, spans in (each.as_text() for each in documents):
            risks = np.zeros(len(text))
            for found in analyse(text, "en", types):
                risks[found.start : found.end] = 1
            by_document.append(exposure(text, risks, spans))
        found = figures_at(by_document, 1)
        figures = {"miss_rate": found.miss_rate, "other_words_masked": found.other_words_masked, "missed": found.missed}
        yield {"system": f"Presidio, {name}"} | figures


def presidio() -> Callable:
    """Return the default analyser, which is kept from fetching a list of domains."""
    import tldextract
    from presidio_analyzer import AnalyzerEngine

    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    return AnalyzerEngine().analyze


def repeats(spans: set[tuple[int, int, str]], rules: Rules) -> bool:
    return any(count > 1 for kind, count in Counter(kind for *_, kind in spans).items() if kind in rules.once)


def once(data: Path, folder: Path, seeds: Sequence[int]) -> Iterator[dict]:
    """The types that occur once are those that at most a `limit` of the training addresses with them repeat."""
    training, validation, test = (corpus(data, "addresses", part) for part in ("train", "dev", "test"))
    counts = [Counter(span.type for span in each.annotation.spans) for each in training]
    repeating = {kind: mean(each[kind] > 1 for each in counts if kind in each) for kind in sum(counts, Counter())}
    texts, gold = [each.annotation.text for each in test], [set(each.annotation.spans) for each in test]
    for encoder, limit, seed in product(["window", "features"], [0.01, 0.05], seeds):
        rules = Rules(once=[kind for kind, share in repeating.items() if share <= limit])
        options = {"validation": validation, "encoder": encoder, "seed": seed}
        tagger = trained(folder / f"addresses-{encoder}-{seed}", training, **options)
        true = [not repeats(spans, rules) for spans in gold]
        row = {"encoder": encoder, "limit": limit, "seed": seed, "types": len(rules.once), "rule_is_true": sum(true)}
        keeping = []
        for name, own in [("without", None), ("with", rules)]:
            found = [{(e["start"], e["end"], e["entity_group"]) for e in each} for each in tagger(texts, rules=own)]
            breaks, wrong = [repeats(spans, rules) for spans in found], list(map(ne, found, gold))
            row |= {f"breaking_{name}": sum(breaks), f"wrong_{name}": sum(wrong)}
            row[f"wrong_where_true_{name}"] = sum(compress(wrong, true))
            keeping = keeping or [text for text, broken in zip(texts, breaks, strict=True) if not broken]
        for name, own in [("keeping", keeping * 10), ("all", texts * 10)]:
            row[f"time_with_over_without_{name}"] = ratio(partial(tagger, own), partial(tagger, own, rules=rules))
        yield row


PARTS = {"meddocan": meddocan, "speed": speed, "english": english, "once": once}

if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    for part in arguments.parts:
        for row in PARTS[part](arguments.data, arguments.folder, arguments.seeds):
            rounded = {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in row.items()}
            print(json.dumps({"part": part} | rounded), flush=True)
