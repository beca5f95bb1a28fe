"""Rondeau and Su's Table 4: two tasks and two ranks, with and without dropout, each after a random search."""

from itertools import product
from pathlib import Path

from examples.experiments.commands import CHUNKING, CHUNKING_TEST, GLOVE, NER, NER_TEST, Commands
from examples.experiments.tables import gain, score, table

NETWORK = (
    f"--encoder window --window 5 --activation hardtanh --feature caps {GLOVE} --model-scheme BIOES --unconstrained "
    "--set feature_dim=5 --input-dropout 0 --set word_dropout=0 --set rare_word_dropout=0 --set column_dropout=0 "
    "--optim sgd --set word_update_scale=10 --set feature_scale=5 --max-grad-norm 0.5 --adversarial 0"
)
SEARCH = "--trials 6 --learning-rate-range 1 5 --weight-decay-range 1e-6 2e-4 --hidden-size-range 150 400"
EPOCHS = 8
HEADS = {"low-rank": "--head low-rank", "full-rank": "--head full-rank --set label_term=false"}
CONTROL = "low-rank, with full rank's settings"
PUBLISHED = {  # low rank, then full rank
    ("chunking", "without"): ("94.45", "94.61"),
    ("chunking", "with"): ("94.33", "94.57"),
    ("ner", "without"): ("88.53", "87.92"),
    ("ner", "with"): ("88.63", "88.65"),
}


def run(commands: Commands) -> None:
    for (task, dropout), head in product(PUBLISHED, HEADS):
        model = f"{NETWORK} {HEADS[head]}" + (" --dropout 0" if dropout == "without" else "")
        data = f"{CHUNKING} --validation-size 1000" if task == "chunking" else NER
        ranges = SEARCH + (" --dropout-range 0.05 0.65" if dropout == "with" else "")
        found = commands.search(f"paper/search/{task}-{dropout}-{head}", f"{data} {model} {ranges} --epochs {EPOCHS}")
        if task == "chunking":  # the validation sentences rejoin the rest, so training stops where the best trial did
            data = f"{CHUNKING} {CHUNKING_TEST} --validation-size 0 --epochs {round(found['best']['epoch'])}"
        else:
            data = f"{NER} {NER_TEST} --epochs {EPOCHS}"
        seeds = 10 if (task, dropout) == ("chunking", "without") else 5
        commands.compare(f"paper/{task}-{dropout}", data, {head: f"{model} {found['options']}"}, seeds)
        if (task, dropout, head) == ("chunking", "without", "full-rank"):
            # Each rank has its own short search, so part of the gain could be its luck.
            commands.compare(
                "paper/chunking-without", data, {CONTROL: f"{model} {found['options']} --head low-rank"}, 5
            )


def render(results: Path) -> str:
    rows = []
    for (task, dropout), published in PUBLISHED.items():
        folder, title = results / "paper" / f"{task}-{dropout}", "Chunking" if task == "chunking" else "NER"
        ours = [*(score(folder, head) for head in HEADS), gain(folder, *HEADS)]
        rows.append([f"{title}, {dropout} dropout", *ours, " / ".join(published)])
    folder = results / "paper/chunking-without"
    control = [score(folder, CONTROL), score(folder, "full-rank"), gain(folder, CONTROL, "full-rank")]
    rows.insert(1, ["The same, both with full rank's settings", *control, ""])
    return table(["", "Low rank", "Full rank", "Full rank's gain", "The paper"], rows)
