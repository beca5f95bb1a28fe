"""The calibration error on test data, before and after a temperature is fitted on validation data.

python -m benchmarks.calibration DATA [--seeds 1 2 3] [--cases NAME ...]
"""

import json
import random
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from transformers import AutoTokenizer

from benchmarks.news import find
from hf_neurocrf import NeuroCRFForTokenClassification, Tagger, calibrate, read_corpus, train
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.evaluation import evaluate
from hf_neurocrf.tags.calibration import measure_calibration
from hf_neurocrf.training.preparing.examples import origins
from hf_neurocrf.training.preparing.run_data import RunData

CONLL = ("conll2003/eng.train", "conll2003/eng.testa", "conll2003/eng.testb")
UPGRADED = "dslim/bert-base-NER"
# The training, validation and test files, the most training sentences, the encoder, and its epochs.
CASES = {
    "conll2003": (*CONLL, 14041, "window", 1),
    "conll2003-few": (*CONLL, 300, "window", None),
    "conll2000": ("conll2000/train.txt", None, "conll2000/test.txt", 2000, "window", 4),
    "wnut17": ("wnut17/train.conll", "wnut17/dev.conll", "wnut17/test.conll", 3394, "window", 6),
    "wnut17-few": ("wnut17/train.conll", "wnut17/dev.conll", "wnut17/test.conll", 2000, "window", 8),
    "snips": ("snips/train.conll", "snips/dev.conll", "snips/test.conll", 3000, "window", 4),
    "ewt": ("ud_ewt/train.conllu", "ud_ewt/dev.conllu", "ud_ewt/test.conllu", 3000, "window", 4),
    "chinese": ("zh_segmentation/train.bmes", None, "zh_segmentation/test.bmes", 500, "features", 10),
}


def read(name: str) -> list:
    return read_corpus(find(arguments.data, name))


def trained(case: str, seed: int) -> tuple[Tagger, list, list]:
    training, validation, test, size, encoder, epochs = CASES[case]
    sentences = random.Random(0).sample(read(training), size)
    data = RunData.prepare(sentences, None, None, None, 0 if validation else None)
    sentences, held_out = origins(data.training), read(validation) if validation else data.validation
    settings = {"num_train_epochs": epochs} if epochs else {}
    if encoder == "window":
        settings["model_settings"] = {"vectors": [find(arguments.data, "vectors/glove.6B.50d.txt")]}
    with TemporaryDirectory() as folder:
        settings |= {"validation_size": 0, "save_strategy": "no", "adversarial": 0, "seed": seed}
        result = train(sentences, folder, encoder=encoder, **settings)
    return Tagger(result.model, result.tokenizer), held_out, read(test)


def upgraded() -> tuple[Tagger, list, list]:
    model = NeuroCRFForTokenClassification.from_token_classifier(UPGRADED)
    return Tagger(model, AutoTokenizer.from_pretrained(UPGRADED)), read(CONLL[1])[::6], read(CONLL[2])[::3]


def measure(tagger: Tagger, validation: list, test: list) -> dict:
    temperature = calibrate(tagger, validation)
    # One pass gives the scores as they are now, and with the temperature undone.
    found = evaluate(tagger.core, test, None, False, Decoding(), [1 / temperature, 1])
    scores, is_right, gold = found.judged
    row = {"temperature": temperature, "score": found.scores.f1 or found.scores.accuracy, "spans": len(scores)}
    for name, column in zip(("before", "after"), scores.T, strict=True):
        calibration = measure_calibration(column, is_right, gold)
        row |= {f"error_{name}": calibration.error, f"brier_{name}": calibration.brier}
    return {name: round(value, 5) for name, value in row.items()}


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "upgraded"], default=[*CASES, "upgraded"])
    arguments = parser.parse_args()

    for case in arguments.cases:
        for seed in arguments.seeds if case in CASES else [None]:
            parts = trained(case, seed) if case in CASES else upgraded()
            print(json.dumps({"case": case, "seed": seed, **measure(*parts)}), flush=True)
