"""Our two classic CRFs beside python-crfsuite, on one thread: the drop-in, and the `features` encoder.

    OMP_NUM_THREADS=1 python -m benchmarks.classic DATA RESULTS.jsonl [CORPUS...]

It measures what RESULTS.jsonl lacks, and prints both tables. Each fit has a process of its own.
"""

import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

import pycrfsuite

from benchmarks.classic_corpora import TASKS
from hf_neurocrf.tags.spans import read_spans

ITERATIONS, SEEDS = 100, (1, 2, 3)
USUAL = {"c1": 0.1, "c2": 0.1, "max_iterations": ITERATIONS}  # as most users of sklearn-crfsuite set it


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def in_turn(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Return each call's median time, over five rounds after one that warms up."""
    rounds = [{name: timed(call)[1] for name, call in calls.items()} for _ in range(6)]
    return {name: median(each[name] for each in rounds[1:]) for name in calls}


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def fit_peer(sequences: Any, tags: list, path: str, settings: dict) -> float:
    trainer = pycrfsuite.Trainer("lbfgs", settings | {"feature.possible_transitions": True}, verbose=False)
    trainer.message = lambda line: losses.extend(re.findall(r"^Loss: (\S+)", line))
    losses = []
    for items, own in zip(sequences, tags, strict=True):
        trainer.append(items, own)
    trainer.train(path)
    return float(losses[-1])


def open_peer(path: str) -> Any:
    tagger = pycrfsuite.Tagger()
    tagger.open(path)
    return tagger


def fit_drop_in(data: Path, corpus: str, threads: int, path: str, settings: dict) -> dict:
    """Fit ours, or with no `threads` the peer. Memory is in megabytes, of the whole process."""
    task = TASKS[corpus]._replace(scheme="IOB2")
    training = task.as_words(task.read(data)[0])
    sequences, tags = list(map(task.features, training)), [each.tags for each in training]
    bare = megabytes("VmRSS")
    if threads:
        from hf_neurocrf.crfsuite import CRF

        CRF(max_iterations=1).fit(sequences[:50], tags[:50])  # which loads the kernels
        crf = CRF(**settings, all_possible_transitions=True, n_jobs=threads, model_filename=path)
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    loaded = megabytes("VmRSS")
    if threads:
        loss, seconds = timed(lambda: crf.fit(sequences, tags).training_log_.last_iteration["loss"])
    else:
        loss, seconds = timed(lambda: fit_peer(sequences, tags, path, settings))
    memory = {"features": bare, "loaded": loaded, "peak": megabytes("VmHWM")}
    return {"loss": loss, "seconds": seconds, "bytes": Path(path).stat().st_size} | memory


def tag_with_both(data: Path, corpus: str, ours: str, theirs: str) -> dict:
    from hf_neurocrf.crfsuite import CRF

    task, crf, peer = TASKS[corpus], CRF.load(ours), open_peer(theirs)
    test = list(map(task.features, task.as_words(task.read(data)[2])))
    calls = {"peer": lambda: list(map(peer.tag, test)), "batch": lambda: crf.predict(test)}
    pairs = zip(calls["peer"](), calls["batch"](), strict=True)
    agreement = mean(a == b for one, other in pairs for a, b in zip(one, other, strict=True))
    return in_turn(calls | {"single": lambda: list(map(crf.predict_single, test))}) | {"agreement": agreement}


def apart(function: Callable[..., dict], *arguments: Any) -> dict:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def drop_in(data: Path, corpus: str, folder: str) -> dict:
    row, ours, theirs = {}, f"{folder}/ours", f"{folder}/theirs"
    for name, settings in (("usual", USUAL), ("converged", {})):
        fits = {"peer": (0, theirs), "ours": (1, ours)} | ({"two": (2, ours)} if settings else {})
        row[name] = {who: apart(fit_drop_in, data, corpus, *how, settings) for who, how in fits.items()}
        row[name]["tagging"] = apart(tag_with_both, data, corpus, ours, theirs)
    return row


def scores(gold: list, found: list) -> dict:
    right = sum(len(set(a) & set(b)) for a, b in zip(gold, found, strict=True))
    whole = mean(set(a) == set(b) for a, b in zip(gold, found, strict=True))
    return {"f1": 2 * right / sum(map(len, [*gold, *found])), "records": whole}


def encoder(data: Path, corpus: str, folder: str) -> dict:
    """Ours gets texts where the corpus has them. The peer gets their words, and is scored against those words' tags."""
    import torch

    from hf_neurocrf import Tagger, train

    torch.set_num_threads(1)
    task, rows = TASKS[corpus], []
    training, validation, test = task.read(data)
    words, test_words = task.as_words(training), task.as_words(test)
    settings, path = {"c1": task.c1, "c2": task.c2, "max_iterations": ITERATIONS}, f"{folder}/peer"
    _, seconds = timed(lambda: fit_peer(map(task.features, words), [each.tags for each in words], path, settings))
    peer = open_peer(path)
    calls = {"peer": lambda: [peer.tag(task.features(each)) for each in test_words]}
    gold = [read_spans(each.tags) for each in test_words]
    theirs = scores(gold, list(map(read_spans, calls["peer"]()))) | {
        "seconds": seconds,
        "bytes": Path(path).stat().st_size,
    }
    train(training[:50], f"{folder}/warm", encoder="features")  # for the imports, and to load the kernels
    for seed in SEEDS:
        output = Path(folder, str(seed))
        _, seconds = timed(lambda: train(training, output, validation=validation, encoder="features", seed=seed))  # noqa: B023
        tagger = Tagger.from_pretrained(output)
        if task.split:
            found = [
                [(e["start"], e["end"], e["entity_group"]) for e in own]
                for own in tagger([s.source.text for s in test])
            ]
            row = scores([each.source.spans for each in test], found)
        else:
            row = scores(gold, list(map(read_spans, tagger.tag(test))))
        rows.append(row | {"seconds": seconds, "bytes": sum(file.stat().st_size for file in output.iterdir())})
    splits = [tagger.tokenizer.split(each.source.text) if task.split else each for each in test]
    jobs = [([list(each.words)], [dict(each.columns)]) for each in splits]
    calls["words"] = lambda: [tagger.tag(*job) for job in jobs]
    if task.split:
        calls["text"] = lambda: [tagger(each.source.text) for each in test]
    return {"peer": theirs, "ours": rows, "tagging": {name: each / len(test) for name, each in in_turn(calls).items()}}


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), end="\n\n")


def drop_in_column(row: dict) -> list[str]:
    (peer, ours, two, tagging), converged = row["usual"].values(), row["converged"]
    return [
        f"{converged['ours']['loss'] / converged['peer']['loss'] - 1:+.4%}",
        f"{converged['tagging']['agreement']:.2%}",
        f"{peer['seconds'] / ours['seconds']:.1f}x ({ours['seconds']:.1f} s)",
        f"{peer['seconds'] / two['seconds']:.1f}x",
        f"{converged['peer']['seconds'] / converged['ours']['seconds']:.1f}x",
        *(f"{tagging['peer'] / tagging[way]:.1f}x" for way in ("batch", "single")),
        f"{ours['peak']:.0f} to {peer['peak']:.0f} MB",
        f"{ours['peak'] - ours['loaded']:.0f} to {peer['peak'] - peer['loaded']:.0f} MB",
        f"{ours['bytes'] / peer['bytes']:.2f}",
    ]


def encoder_column(row: dict) -> list[str]:
    peer, tagging = row["peer"], row["tagging"]
    ours = {name: [each[name] for each in row["ours"]] for name in peer}
    return [
        *(f"{100 * mean(ours[n]):.2f} ± {100 * stdev(ours[n]):.2f} to {100 * peer[n]:.2f}" for n in ("f1", "records")),
        f"{mean(ours['seconds']):.1f} to {peer['seconds']:.1f} s",
        f"{1e6 * tagging['words']:.0f} to {1e6 * tagging['peer']:.0f} µs",
        f"{1e6 * tagging['text']:.0f} µs" if "text" in tagging else "",
        f"{mean(ours['bytes']) / 1e6:.2f} to {peer['bytes'] / 1e6:.2f} MB",
    ]


DROP_IN_ROWS = [
    "The loss at convergence",
    "Tags that then agree",
    f"`fit`, {ITERATIONS} iterations",
    "With two threads",
]
DROP_IN_ROWS += [
    "`fit` to convergence",
    "`predict`",
    "`predict_single`",
    "Peak memory",
    "Of that, from `fit`",
    "Saved size",
]
ENCODER_ROWS = [
    "F1",
    "Sentences all right, %",
    "Training",
    "One sentence a call",
    "The same from raw text",
    "Saved size",
]
TABLES = {
    "drop-in": (drop_in, drop_in_column, DROP_IN_ROWS, ("conll2000", "conll2003", "addresses")),
    "encoder": (encoder, encoder_column, ENCODER_ROWS, tuple(TASKS)),
}


def main(data: str, results: str, *chosen: str) -> None:
    Path(results).touch()
    done = {(row["table"], row["corpus"]): row for row in map(json.loads, Path(results).read_text().splitlines())}
    for table, (measure, as_column, names, corpora) in TABLES.items():
        corpora = [corpus for corpus in corpora if corpus in (chosen or corpora)]
        for corpus in (corpus for corpus in corpora if (table, corpus) not in done):
            with tempfile.TemporaryDirectory() as folder, Path(results).open("a") as file:
                done[table, corpus] = {"table": table, "corpus": corpus} | measure(Path(data), corpus, folder)
                print(json.dumps(done[table, corpus]), file=file)
        columns = [as_column(done[table, corpus]) for corpus in corpora]
        print_table([table, *corpora], list(map(list, zip(names, *columns, strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
