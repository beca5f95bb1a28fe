"""Each small encoder, with its defaults and no vectors, on the POS tags of 1,500 newswire sentences."""

from pathlib import Path

from examples.experiments.commands import CHUNKING_TEST, Commands, training_on
from examples.experiments.tables import minutes, score, table
from hf_neurocrf import Columns, read_corpus

ENCODERS, SENTENCES, SEEDS = ["features", "window", "bilstm"], 1500, 3


def run(commands: Commands) -> None:
    sentences = read_corpus(commands.file("conll2000/train.txt"), Columns(tag=2))
    with training_on(sentences[:SENTENCES]) as sample:
        shared = f"{sample} {CHUNKING_TEST} --tag-column 2"
        commands.compare("small-corpus", shared, {name: f"--encoder {name}" for name in ENCODERS}, SEEDS)


def render(results: Path) -> str:
    folder = results / "small-corpus"
    rows = [[f"`{name}`", score(folder, name), minutes(folder, name)] for name in ENCODERS]
    return table(["Encoder", "Test accuracy", "Minutes"], rows)
