"""Below the limits, cost is linear and tagging's memory is flat; past them, the refusal is quick. Linux only.

python -m benchmarks.limits eng.train.gz
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from hf_neurocrf import Sentence, read_corpus, train, write_corpus
from hf_neurocrf.limits import MAX_CHARACTERS, MAX_LABELS, MAX_WORDS

MEMORY_CAP = 4 * 2**30  # of address space


def timed(call, *args, **kwargs):
    started = time.perf_counter()
    result = call(*args, **kwargs)
    return result, time.perf_counter() - started


def command(output: Path, *args: object, cap: int = MEMORY_CAP) -> dict:
    """Run `neurocrf` under the cap, on one thread."""
    started = time.perf_counter()
    with output.open("w") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(
            [sys.executable, "-m", "hf_neurocrf", *map(str, args)],
            stdout=out,
            stderr=err,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
        )
        peak = 0
        while process.poll() is None:  # the kernel's own figure would count this process's memory at the fork
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
            peak = int(status[0]) if status else peak
            time.sleep(0.02)
        err.seek(0)
        message = "".join(err.read().replace(f"{output.parent}/", "").splitlines()[-1:])
    seconds = time.perf_counter() - started
    return {"status": process.returncode, "seconds": round(seconds, 1), "megabytes": peak // 1024, "message": message}


def scaling(source: str, folder: Path):
    sentences = read_corpus(source)
    train(sentences[:100], folder / "warm-up", max_steps=2)  # loads the kernels and the Trainer
    one_epoch = {"num_train_epochs": 1, "per_device_train_batch_size": 32, "adversarial": 0}
    for times in (1, 10):
        corpus, text, model = folder / f"{times}.conll", folder / f"{times}.txt", folder / f"model-{times}"
        write_corpus(corpus, sentences * times)
        text.write_text("".join(" ".join(sentence.words) + "\n" for sentence in sentences) * times, encoding="utf-8")
        read, reading = timed(read_corpus, corpus)
        _, training = timed(train, read, model, disable_tqdm=True, **one_epoch)
        tagging = command(folder / "out", "tag", folder / "model-1", text)
        yield {
            "check": "scaling",
            "times": times,
            "read": round(reading, 2),
            "train": round(training, 1),
            "tag": tagging,
        }
    (folder / "empty.txt").touch()
    yield {"check": "start-up", **command(folder / "out", "tag", folder / "model-1", folder / "empty.txt")}

    words = [word for sentence in sentences for word in sentence.words if word.isalpha()][:100_000]
    (folder / "document.txt").write_text(" ".join(words) + "\n", encoding="utf-8")
    result = command(folder / "out", "tag", folder / "model-1", folder / "document.txt", "--format", "conll")
    tagged = [line.split()[0] for line in (folder / "out").read_text(encoding="utf-8").splitlines() if line]
    yield {"check": "one document", "words": len(words), "whole": tagged == words, **result}


def largest(source: str, folder: Path):
    """The most that the limits allow: what it takes, and what happens under the cap."""
    sentences = read_corpus(source)
    words = [word for sentence in sentences for word in sentence.words if word.isalpha()] * 7
    tags = [f"t{number}" for number in range(100)]
    train([Sentence(words[:100], tags)] * 2, folder / "full-rank", head="full-rank", max_steps=1)
    (folder / "sentences.txt").write_text("Ada went to the Bank of Lisbon at noon. " * (MAX_WORDS // 10 - 1) + "\n")
    (folder / "unbroken.txt").write_text(" ".join(words[: MAX_WORDS - 2]) + "\n", encoding="utf-8")
    (folder / "60000.txt").write_text(" ".join(words[:60_000]) + "\n", encoding="utf-8")
    write_corpus(folder / "uneven.conll", [*sentences[:300], Sentence(words[:20_000], ["O"] * 20_000)])
    cases = {
        "a text of sentences": ["tag", folder / "model-1", folder / "sentences.txt"],
        "one passage": ["tag", folder / "model-1", folder / "unbroken.txt"],
        "full rank, 100 labels": ["tag", folder / "full-rank", folder / "60000.txt"],
        "full rank, tags alone": ["tag", folder / "full-rank", folder / "60000.txt", "--format", "conll"],
        "one long sentence": ["train", "--train", folder / "uneven.conll", "--output", folder / "u", "--epochs", 1],
    }
    for case, args in cases.items():
        capped = command(folder / "out", *args)
        yield {"check": "largest", "case": case, **capped}
        if capped["status"]:
            yield {"check": "with no cap", "case": case, **command(folder / "out", *args, cap=resource.RLIM_INFINITY)}


def refusals(folder: Path):
    many = "".join(f"a t{n}\n\n" * 10 for n in range(MAX_LABELS))  # tags that never recur would be taken for prose
    training = ["train", "--output", folder / "refused", "--head", "full-rank", "--train"]
    cases = {
        "labels": ("".join(f"a t{n // 10}\n\n" for n in range(5 * MAX_WORDS)), ["stats"]),
        "words in a sentence": ("a O\n" * 5 * MAX_WORDS, ["stats"]),
        "words in a text": ("a " * 5 * MAX_WORDS, ["tag", folder / "model-1"]),
        "characters in a line": ("a" * 2 * MAX_CHARACTERS, ["stats"]),
        "full-rank weights": (many, training),
        "full-rank scores": ("a " * 120_000, ["tag", folder / "full-rank"]),
    }
    for limit, (content, args) in cases.items():
        (folder / "past.txt").write_text(content)
        yield {"check": "refusal", "limit": limit, **command(folder / "out", *args, folder / "past.txt")}


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (scaling(sys.argv[1], Path(scratch)), largest(sys.argv[1], Path(scratch)), refusals(Path(scratch))):
            for row in rows:
                print(json.dumps(row), flush=True)
