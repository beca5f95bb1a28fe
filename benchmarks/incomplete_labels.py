"""Test F1 from labels that are not complete, through the command line, with the window model's defaults and vectors.

python -m benchmarks.incomplete_labels DATA WORK [--seeds 1 2 3] [--cases NAME ...]

Each result is a line of WORK/results.jsonl, and a case that has one is not run again.
"""

import json
import random
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.data_folder import find
from benchmarks.resuming import measure_once
from hf_neurocrf import label_by_terms, only_types, read_corpus, read_gazetteer, sentence_from_text, write_corpus

BERT = "google-bert/bert-base-uncased"
OLD, NEW = "PER,LOC,MISC", "ORG"


def write_data(data: Path, folder: Path, seed: int) -> None:
    """Draw one seed's samples, and write them as a user would have them: with no sign of what they leave out."""
    generator = random.Random(seed)
    sentences = generator.sample(read_corpus(find(data, "conll2003/eng.train")), 4200)
    documents = generator.sample(read_corpus(find(data, "raw_text/conll2003_train.jsonl")), 180)
    export = documents[:60] + [sentence_from_text(each.source.text, []) for each in documents[60:]]
    generator.shuffle(export)
    files = {
        "all.conll": sentences[:4000],
        "first.conll": only_types(sentences[:2000], ["PER", "LOC"]),
        "second.conll": only_types(sentences[2000:4000], ["ORG", "MISC"]),
        "old.conll": only_types(sentences[:4000], OLD.split(",")),
        "new.conll": only_types(sentences[4000:], [NEW]),
        "labelled.jsonl": documents[:60],
        "export.jsonl": export,
    }
    folder.mkdir(parents=True)
    for name, part in files.items():
        write_corpus(folder / name, [replace(each, marked=None, document=None) for each in part])


def cases(data: Path) -> dict[str, tuple[list, Path]]:
    """Return each case's options of `train`, and its test file."""
    vectors = ["--vectors", find(data, "vectors/glove.6B.50d.txt"), "--vectors", BERT]
    words, news, abstracts = (
        find(data, name) for name in ("conll2003/eng.testb", "raw_text/conll2003_test.jsonl", "bc5cdr/test.jsonl")
    )
    two_files = ["--train", "first.conll", "--train", "second.conll", *vectors]
    terms = [*term_options(data), *vectors]
    return {
        "all-types": (["--train", "all.conll", *vectors], words),
        "two-files": (two_files, words),
        "two-files-softmax": ([*two_files, "--head", "softmax"], words),
        "old": (["--train", "old.conll", *vectors], words),
        "added": (["--encoder", "old", "--train", "new.conll"], words),
        "from-scratch": (["--train", "old.conll", "--train", "new.conll", *vectors], words),
        "labelled-alone": (["--train", "labelled.jsonl", *vectors], news),
        "export": (["--train", "export.jsonl", *vectors], news),
        "terms": (terms, abstracts),
    }


def term_files(data: Path) -> dict[str, Path]:
    return {kind: find(data, f"bc5cdr/{kind.lower()}_terms.txt") for kind in ("Chemical", "Disease")}


def term_options(data: Path) -> list:
    """Return the options that train on BC5CDR's texts from its lists alone."""
    terms = [word for kind, path in term_files(data).items() for word in ("--terms", f"{kind}={path}")]
    return [*terms, "--unlabelled", find(data, "bc5cdr/train.jsonl")]


def matching_f1(data: Path) -> float:
    """Return the F1 of the lists alone."""
    gold = {each.source.text: set(each.source.spans) for each in read_corpus(find(data, "bc5cdr/test.jsonl"))}
    found = label_by_terms(list(gold), {kind: read_gazetteer(path) for kind, path in term_files(data).items()})
    right = sum(len(gold[each.source.text].intersection(each.source.spans)) for each in found)
    return 2 * right / (sum(map(len, gold.values())) + sum(len(each.source.spans) for each in found))


def measure(name: str, options: list, test: Path, folder: Path, seed: int) -> dict[str, float]:
    def run(*args: object) -> dict:
        command = [sys.executable, "-m", "hf_neurocrf", *map(str, args), "--json"]
        return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)

    shutil.rmtree(folder / name, ignore_errors=True)
    run("train", *options, "--output", name, "--seed", seed)
    parts = {"f1": []}
    if {"old", "old.conll"} & set(options):
        parts = {"old_types": ["--types", OLD], "new_type": ["--types", NEW]}
    return {part: round(run("evaluate", name, test, *types)["f1"], 5) for part, types in parts.items()}


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=lambda name: Path(name).resolve())
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cases", nargs="+")
    arguments = parser.parse_args()

    every, results = cases(arguments.data), arguments.work / "results.jsonl"
    print(f"matching the terms alone: {matching_f1(arguments.data):.4f}")
    for seed in arguments.seeds:
        if not (folder := arguments.work / f"seed-{seed}").exists():
            write_data(arguments.data, folder, seed)
        for name in arguments.cases or every:
            measure_once(results, {"case": name, "seed": seed}, partial(measure, name, *every[name], folder, seed))
