"""Tables whose rows are each one recipe: a `neurocrf train` command, over some seeds."""

from dataclasses import dataclass
from pathlib import Path

from examples.experiments.commands import CHUNKING, CHUNKING_TEST, GLOVE, MINILM, NER, NER_TEST, VECTORS, Commands
from examples.experiments.tables import score, table


@dataclass(frozen=True)
class Recipe:
    name: str  # of its results and its card
    title: str
    options: str
    seeds: int
    published: str = ""


@dataclass(frozen=True)
class Recipes:
    recipes: list[Recipe]

    def run(self, commands: Commands) -> None:
        for recipe in self.recipes:
            commands.compare(recipe.name, recipe.options, {recipe.name: ""}, recipe.seeds)

    def render(self, results: Path) -> str:
        rows = [[r.title, score(results / r.name, r.name), r.published] for r in self.recipes]
        commands = "\n".join(command(recipe) for recipe in self.recipes)
        return f"{table(['Model and data', 'Test score', 'Published'], rows)}\n\n```sh\n{commands}\n```"


def command(recipe: Recipe) -> str:
    lines = ["neurocrf train"]
    for option in f"--output {recipe.name} {recipe.options}".replace(" --", "\0--").split("\0"):
        if len(lines[-1]) + len(option) > 112:
            lines.append("   ")
        lines[-1] += f" {option}"
    return " \\\n".join(lines)


def _splits(folder: str, suffix: str) -> str:
    return f"--train {folder}/train.{suffix} --validation {folder}/dev.{suffix} --test {folder}/test.{suffix}"


# CoNLL-2000 has no validation file. As in the paper, the final models train on all its training sentences.
_CHUNKING, _NER = f"{CHUNKING} {CHUNKING_TEST} --validation-size 0", f"{NER} {NER_TEST}"
_CHARACTERS = "--train zh_segmentation/train.bmes --test zh_segmentation/test.bmes"

TASKS = Recipes(
    [
        Recipe(
            "conll2000-features", "Features; CoNLL-2000 chunks", f"{CHUNKING} {CHUNKING_TEST} --encoder features", 3
        ),
        Recipe(
            "ewt-window",
            "Window; UD English EWT, POS",
            f"{_splits('ud_ewt', 'conllu')} {GLOVE} --adversarial 0",
            1,
        ),
        Recipe("chinese-features", "Features; Chinese word segmentation", f"{_CHARACTERS} --encoder features", 3),
        Recipe(
            "snips-window",
            "Window, full-rank; SNIPS slots",
            f"{_splits('snips', 'conll')} {GLOVE} --head full-rank --set label_term=false --adversarial 0",
            1,
        ),
        Recipe(
            "wnut17-bilstm",
            "BiLSTM; WNUT-17 entities",
            f"{_splits('wnut17', 'conll')} {VECTORS} --encoder bilstm --adversarial 0",
            1,
            "41.86 (the task's winner)",
        ),
    ]
)
WINDOW = Recipes(
    [
        Recipe("conll2000-window", "Window; CoNLL-2000", f"{_CHUNKING} {VECTORS}", 5, "94.61 (Rondeau and Su)"),
        Recipe(
            "conll2003-window",
            "Window; CoNLL-2003",
            f"{_NER} {VECTORS}",
            5,
            "88.65 (Rondeau and Su); 89.59 (SENNA, with gazetteers)",
        ),
    ]
)
BILSTM = Recipes(
    [
        Recipe(
            "conll2000-bilstm",
            "BiLSTM; CoNLL-2000",
            f"{_CHUNKING} {VECTORS} --encoder bilstm",
            3,
            "94.46 (Huang et al.)",
        ),
        Recipe(
            "conll2003-bilstm", "BiLSTM; CoNLL-2003", f"{_NER} {VECTORS} --encoder bilstm", 3, "90.94 (Lample et al.)"
        ),
    ]
)
_MINILM, _FLAIR = f"{_CHUNKING} --encoder {MINILM}", "96.72 (Flair, far larger)"
TRANSFORMER = Recipes(
    [
        *(
            Recipe(f"conll2000-minilm-{head}", f"MiniLM, {head}", f"{_MINILM} --head {head} --constrained", 1, _FLAIR)
            for head in ("softmax", "low-rank", "full-rank")
        ),
        Recipe(
            "conll2000-minilm-adversarial", "MiniLM, low-rank, adversarial", f"{_MINILM} --adversarial 0.05", 1, _FLAIR
        ),
    ]
)
