"""The results page's tables and the model cards, from the committed runs."""

import re
from dataclasses import replace
from pathlib import Path

from examples.experiments import encoders, little_data, paper
from examples.experiments.tables import score
from hf_neurocrf.hub.card import Card, Evaluation
from hf_neurocrf.training.experiments.log import RunLog

ROOT = Path(__file__).parents[2]
RESULTS, PAGE = ROOT / "benchmarks/results", "docs/results.md"
TABLES = {"encoders": encoders, "little-data": little_data, "paper": paper}


def publish() -> dict[str, str]:
    """Each file's text, by its path. In the page, a table stands between `<!-- its name -->` and `<!-- end -->`."""
    page = re.sub(
        r"<!-- ([\w-]+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{TABLES[found[1]].render(RESULTS)}\n<!-- end -->",
        (ROOT / PAGE).read_text("utf-8"),
        flags=re.DOTALL,
    )
    return {PAGE: page} | {f"model_cards/{recipe.name}.md": _card(recipe) for recipe in encoders.RECIPES}


def _card(recipe: encoders.Recipe) -> str:
    folder = RESULTS / recipe.name
    log = RunLog(folder)
    fields = log.configurations[recipe.name].card
    scored = Evaluation(**fields["evaluation"])
    if len(log.runs) > 1:
        spread = f"Over seeds, the mean, standard deviation and count are {score(folder, recipe.name)}."
        scored = replace(scored, method=f"{scored.method} {spread}")
    command = f"neurocrf train --output {recipe.name} {recipe.options} --seed {fields['settings']['seed']}"
    return Card(**fields | {"evaluation": scored, "command": command}).text()
