"""Every command, and every public function that takes data, on a small input and on one a hundred times as large.

python -m benchmarks.interfaces commands|functions CORPUS [NAME...]

CORPUS has at least 10,000 sentences with the types PER and LOC, as CoNLL-2003's training file has. Each line of output
has the seconds for 100 of them and for 10,000, with the kernels compiled. Training takes one epoch.
"""

import gc
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
from transformers import pipeline

import hf_neurocrf as crf
from hf_neurocrf.runtime import load

SIZES = 100, 10_000
Calls = dict[str, Callable[[], object]]

_TRAINING = "--train data.conll --epochs 1 --output new"
COMMANDS = {
    "train": f"train {_TRAINING}",
    "train, features": "train --train data.conll --encoder features --output new",
    "train, from spans": "train --train data.jsonl --epochs 1 --output new",
    "train, partial": "train --partial data.conll --epochs 1 --output new",
    "search": f"search {_TRAINING} --trials 2",
    "compare": f"compare {_TRAINING} --config a= --seeds 2",
    "evaluate": "evaluate ../model data.conll",
    "tag": "tag ../model data.txt",
    "tag, a bundle": "tag ../bundle data.txt",
    "tag, with rules": "tag ../model data.txt --pattern YEAR=\\d{4} --once PER",
    "redact": "redact ../model data.txt --threshold 0.1",
    "suggest": "suggest ../model data.txt",
    "audit": "audit data.conll --model ../model",
    "audit, without a model": "audit data.conll",
    "score": "score data.conll data.conll",
    "stats": "stats data.conll",
    "convert": "convert data.conll new.jsonl",
    "inspect": "inspect ../model",
    "export": "export ../model --bundle --output new",
}


def commands(folder: Path, _sentences: list) -> Calls:
    def run(arguments: str) -> None:
        with tempfile.TemporaryDirectory(dir=folder.parent) as own:
            for file in folder.iterdir():
                Path(own, file.name).symlink_to(file)
            command = [sys.executable, "-m", "hf_neurocrf", *arguments.split()]
            if (done := subprocess.run(command, cwd=own, capture_output=True, text=True, check=False)).returncode:
                sys.exit(done.stderr)

    return {name: partial(run, arguments) for name, arguments in COMMANDS.items()}


def functions(folder: Path, sentences: list) -> Calls:
    words, texts = [each.words for each in sentences], [" ".join(each.words) for each in sentences]
    model, documents = str(folder.parent / "model"), crf.read_corpus(folder / "data.jsonl")
    tagger, bundle = crf.Tagger.from_pretrained(model), load(folder.parent / "bundle")
    stock = pipeline("token-classification", model, aggregation_strategy="simple")
    terms, found = {"LOC": [" ".join(each[:2]) for each in words if len(each) > 2]}, tagger(texts)
    arrow, rules = crf.ArrowTagger(model), crf.Rules(terms)
    return {
        "read_corpus": lambda: crf.read_corpus(folder / "data.conll"),
        "read_corpus, spans": lambda: crf.read_corpus(folder / "data.jsonl"),
        "write_corpus": lambda: crf.write_corpus(folder / f"{time.time_ns()}.conll", sentences),
        "sentence_from_text": lambda: [
            crf.sentence_from_text(each.source.text, each.source.spans) for each in documents
        ],
        "change_scheme": lambda: list(crf.change_scheme(sentences, "BIOES")),
        "convert_tags": lambda: [crf.convert_tags(each.tags, "BIOES") for each in sentences],
        "only_types": lambda: crf.only_types(sentences, ["PER"]),
        "partly_labelled": lambda: crf.partly_labelled(sentences),
        "label_by_terms": lambda: crf.label_by_terms(texts, terms),
        "build_model": lambda: crf.build_model(sentences),
        "encode_sentences": lambda: crf.encode_sentences(sentences, tagger.tokenizer, tagger.model.config),
        "the tokenizer": lambda: tagger.tokenizer(words, is_split_into_words=True),
        "pipeline": lambda: stock(texts),
        "a bundle": lambda: bundle(texts),
        "a bundle, with rules": lambda: bundle(texts, rules=rules),
        "ArrowTagger": lambda: arrow(pa.table({"text": texts})),
        "Tagger.tag": lambda: tagger.tag(words),
        "Tagger.scored_words": lambda: tagger.scored_words(words),
        "Tagger.n_best": lambda: tagger.n_best(words, 3),
        "Tagger.evaluate": lambda: tagger.evaluate(sentences),
        "calibrate": lambda: crf.calibrate(crf.Tagger.from_pretrained(model), sentences),
        "choose_threshold": lambda: crf.choose_threshold(tagger, sentences, 0.1),
        "Redactor": lambda: crf.Redactor(tagger, 0.1)(texts),
        "suggest": lambda: crf.suggest(tagger, texts, 20),
        "audit": lambda: crf.audit(sentences, tagger),
        "highlight": lambda: list(map(crf.highlight, texts, found)),
    }


def measure(kind: Callable[[Path, list], Calls], corpus: str, names: list[str]) -> Iterator[dict]:
    sentences = crf.read_corpus(corpus)[: max(SIZES)]
    with tempfile.TemporaryDirectory() as root:
        run = crf.train(sentences, Path(root, "model"), num_train_epochs=1, disable_tqdm=True)
        crf.export_bundle(run.model, run.tokenizer, Path(root, "bundle"))
        by_size = []
        for size in SIZES:
            (folder := Path(root, str(size))).mkdir()
            crf.write_corpus(folder / "data.conll", sentences[:size])
            crf.write_corpus(folder / "data.jsonl", sentences[:size], "spans")
            (folder / "data.txt").write_text("".join(f"{' '.join(each.words)}\n" for each in sentences[:size]), "utf-8")
            by_size.append(kind(folder, sentences[:size]))
        for name in names or by_size[0]:
            by_size[0][name]()  # which compiles what it needs
            yield {"name": name, "seconds": [seconds(calls[name]) for calls in by_size]}


def seconds(call: Callable[[], object]) -> float:
    gc.collect()  # or a call would pay for the garbage of those before it
    started = time.perf_counter()
    call()
    return round(time.perf_counter() - started, 4)


if __name__ == "__main__":
    kinds = {"commands": commands, "functions": functions}
    if len(sys.argv) < 3 or sys.argv[1] not in kinds:
        sys.exit(__doc__)
    for row in measure(kinds[sys.argv[1]], sys.argv[2], sys.argv[3:]):
        print(json.dumps({"kind": sys.argv[1], **row}), flush=True)
