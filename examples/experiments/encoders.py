"""The small encoders on the standard corpora. Each row is one `neurocrf train` command, over three seeds."""

from dataclasses import dataclass
from pathlib import Path

from examples.experiments.commands import CHUNKING, CHUNKING_TEST, NER, NER_TEST, VECTORS, Commands
from examples.experiments.tables import score, table

SEEDS = 3


@dataclass(frozen=True)
class Recipe:
    name: str  # of its results and its card
    title: str
    options: str
    published: str = ""


# CoNLL-2000 has no validation file. As in the paper, the final models train on all its training sentences.
_CHUNKING, _NER = f"{CHUNKING} {CHUNKING_TEST} --validation-size 0", f"{NER} {NER_TEST}"

RECIPES = [
    Recipe("conll2003-features", "Features; CoNLL-2003", f"{_NER} --encoder features"),
    Recipe("conll2003-window", "Window; CoNLL-2003", f"{_NER} {VECTORS}", "88.65 (Rondeau and Su)"),
    Recipe("conll2000-features", "Features; CoNLL-2000", f"{_CHUNKING} --encoder features"),
]


def run(commands: Commands) -> None:
    for recipe in RECIPES:
        commands.compare(recipe.name, recipe.options, {recipe.name: ""}, SEEDS)


def render(results: Path) -> str:
    rows = [[recipe.title, score(results / recipe.name, recipe.name), recipe.published] for recipe in RECIPES]
    return table(["Model and data", "Test F1", "Published"], rows)
