"""What a model's vectors add to a window model that has little training data: F1 with `vectors` and without.

python -m benchmarks.unseen_words DATA [--seeds 1 2 3] [--cases NAME ...]
"""

import json
from argparse import ArgumentParser
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.data_folder import find
from hf_neurocrf import Tagger, read_corpus, train

BERT, MULTILINGUAL = "google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"
XLM_R = "FacebookAI/xlm-roberta-base"
PARTS = ("train", "dev", "test")
# The training, validation and test files; how many training sentences or texts are drawn; and the models to try.
CASES = {
    "conll2003": ([f"conll2003/eng.{part}" for part in ("train", "testa", "testb")], 500, [BERT]),
    "bc5cdr": ([f"bc5cdr/{part}.jsonl" for part in PARTS], 60, [BERT]),
    "meddocan": ([f"meddocan/{part}.jsonl" for part in PARTS], 50, [MULTILINGUAL, XLM_R]),
    "klue": ([f"raw_text/klue_{part}.jsonl" for part in PARTS], 1000, [MULTILINGUAL, XLM_R]),
}


def measure(data: Path, case: str, model: str | None, seed: int) -> dict:
    """Train on a sample that the seed draws. The validation file takes no part in training, and is only scored."""
    files, size, _ = CASES[case]
    training, validation, test = (read_corpus(find(data, name)) for name in files)
    with TemporaryDirectory() as folder:
        settings = {"vectors": [model]} if model else {}
        run = train(Random(seed).sample(training, size), folder, model_settings=settings, seed=seed, test=test)
        megabytes = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
    on_validation = Tagger(run.model, run.tokenizer).evaluate(validation)[0]
    return {"validation": round(on_validation.f1, 5), "test": round(run.scores.f1, 5), "megabytes": round(megabytes)}


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()

    for case in arguments.cases:
        for model in (None, *CASES[case][2]):
            for seed in arguments.seeds:
                row = {"case": case, "vectors": model, "seed": seed}
                print(json.dumps(row | measure(arguments.data, case, model, seed)), flush=True)
