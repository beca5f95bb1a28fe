"""Ways to help the full-rank head, beside the low-rank one. It is a choice, so only validation data is scored.

Three of them exist in this process alone, so the runs are made one at a time.
"""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import linear

from examples.experiments.commands import Commands
from examples.experiments.tables import gain, score, table
from hf_neurocrf import Columns, FullRankCRFHead, compare, read_corpus
from hf_neurocrf.models.heads import HEADS

SEEDS, HELD_OUT = 3, 1000


class Variant(FullRankCRFHead):
    def pair_term(self) -> Tensor:
        raise NotImplementedError

    def _edge_scores(self, hidden_states: Tensor) -> Tensor:
        return linear(hidden_states, self.pair_term(), self.transition_scale * self.transition_bias)


class WarmStart(Variant):
    """Low-rank for the first thousand steps, two fifths of the run, and then full-rank."""

    steps = 0

    def pair_term(self) -> Tensor:
        self.steps += self.training
        return self.pair_weight if self.steps > 1000 else self.pair_weight.detach()


class Shrunk(Variant):
    """Each step pulls the pair weights a hundredth of the way to the label's."""

    def pair_term(self) -> Tensor:
        if self.training:
            with torch.no_grad():
                self.pair_weight.mul_(0.99)
        return self.pair_weight


class Factored(Variant):
    """The pair term has rank 32."""

    def _shapes(self, hidden_size: int) -> dict[str, tuple[int, ...]]:
        shapes = super()._shapes(hidden_size)
        return shapes | {"pair_weight": (shapes["pair_weight"][0], 32), "factor_weight": (32, hidden_size)}

    def pair_term(self) -> Tensor:
        return self.pair_weight @ self.factor_weight


VARIANTS = {"warm start": WarmStart, "shrunk": Shrunk, "factored": Factored}
NO_LABEL_TERM = "full-rank, no label term"
ROUNDS = {  # by task and training, the heads to compare
    ("chunking", "plain"): ["low-rank", NO_LABEL_TERM, "full-rank", *VARIANTS],
    ("chunking", "adversarial"): ["low-rank", "full-rank"],
    ("NER", "adversarial"): ["low-rank", NO_LABEL_TERM, "full-rank"],
}


def run(commands: Commands) -> None:
    def read(name: str) -> list:
        return read_corpus(commands.file(name), Columns(extra={"pos": 2}))

    data: dict[str, dict[str, Any]] = {
        "chunking": {"sentences": read("conll2000/train.txt"), "validation_size": HELD_OUT},
        "NER": {"sentences": read("conll2003/eng.train"), "validation": read("conll2003/eng.testa")},
    }
    papers = {"head": "full-rank", "model_settings": {"label_term": False}}
    with patch.dict(HEADS, VARIANTS):
        for (task, training), names in ROUNDS.items():
            compare(
                {name: papers if name == NO_LABEL_TERM else {"head": name} for name in names},
                _folder(commands.results, task, training),
                seeds=SEEDS,
                jobs=1,
                adversarial=0 if training == "plain" else 0.05,
                model_settings={"vectors": [commands.file("vectors/glove.6B.50d.txt")]},
                **data[task],
            )


def render(results: Path) -> str:
    rows = []
    for (task, training), names in ROUNDS.items():
        folder = _folder(results, task, training)
        for name in names:
            gained = "" if name == "low-rank" else gain(folder, "low-rank", name)
            rows.append([f"{task}, {training}", name, score(folder, name), gained])
    return table(["Task and training", "Head", "Validation F1", "Gain over low-rank"], rows)


def _folder(results: Path, task: str, training: str) -> Path:
    return results / "heads" / f"{task.lower()}-{training}"
