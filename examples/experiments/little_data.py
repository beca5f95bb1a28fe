"""The lecture's claim that a CRF helps most with little data: six models on 150 training sentences."""

import random
from pathlib import Path

from examples.experiments.commands import MINILM, VECTORS, Commands, training_on
from examples.experiments.tables import gain, score, table
from hf_neurocrf import Columns, Sentence, read_corpus

SENTENCES, SEEDS = 150, 3
CORPORA = {  # the training file, the test file, and their column of POS
    "conll2003": ("conll2003/eng.train", "conll2003/eng.testb", 2),
    "snips": ("snips/train.conll", "snips/test.conll", None),
}
SPELLING = " ".join(f"--feature {name}" for name in ("caps", "shape", "prefix2", "prefix3", "suffix2", "suffix3"))
MODELS = {
    "CRF with features": "--encoder features {pos}",
    "BiLSTM-CRF": f"--encoder bilstm {VECTORS} --set features=[]",
    "BiLSTM-CRF with features": f"--encoder bilstm {VECTORS} {SPELLING} {{pos}}",
    "MiniLM, softmax": f"--encoder {MINILM} --head softmax",
    "MiniLM, softmax, constrained decoding": f"--encoder {MINILM} --head softmax --constrained",
    "MiniLM + BiLSTM + CRF": f"--encoder {MINILM} --lstm-size 128",
}


def few_sentences(sentences: list[Sentence]) -> list[Sentence]:
    """The sample that every model trains on."""
    return random.Random(0).sample(sentences, SENTENCES)


def run(commands: Commands) -> None:
    """So small a corpus has nothing to spare for validation: each model trains on all of it, with its defaults."""
    for name, (training, test, pos) in CORPORA.items():
        sentences = read_corpus(commands.file(training), Columns(extra={"pos": pos} if pos else {}))
        models = {model: options.format(pos=f"--pos-column {pos or 0}") for model, options in MODELS.items()}
        with training_on(few_sentences(sentences)) as sample:
            shared = f"{sample} --test {test} --validation-size 0 --save-strategy no"
            commands.compare(f"little-data/{name}", shared, models, SEEDS)


def render(results: Path) -> str:
    folders = [results / "little-data" / name for name in CORPORA]
    rows = [[model, *(score(folder, model) for folder in folders)] for model in MODELS]
    plain, constrained, crf = list(MODELS)[3:]
    for title, pair in [
        ("Gain from features, for the BiLSTM", list(MODELS)[1:3]),
        ("Gain from constrained decoding", (plain, constrained)),
        ("Further gain from BiLSTM + CRF", (constrained, crf)),
    ]:
        rows.append([f"*{title}*", *(gain(folder, *pair) for folder in folders)])
    return table(["Model", "CoNLL-2003", "SNIPS"], rows)
