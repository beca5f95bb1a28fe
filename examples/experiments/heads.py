"""Four ways to help the full-rank head, beside the two stock heads. It is a choice, so only validation data is scored.

The variants exist in this process alone, so the runs are made one at a time.
"""

from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from examples.experiments.commands import Commands
from examples.experiments.tables import gain, minutes, score, table
from hf_neurocrf import Columns, FullRankCRFHead, compare, read_corpus
from hf_neurocrf.models.heads import HEADS

TRAINING = {"seeds": 3, "validation_size": 1000}


class SharedLabelTerm(FullRankCRFHead):
    """The lecture's potential: a pair term, which starts at 0, and a term for the label that the pair leads to."""

    def _shapes(self, hidden_size: int) -> dict[str, tuple[int, ...]]:
        return super()._shapes(hidden_size) | {"label_weight": (self.num_labels, hidden_size)}

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.zeros_(self.pair_weight)

    def pair_term(self) -> Tensor:
        return self.pair_weight

    def _edge_scores(self, hidden_states: Tensor) -> Tensor:
        weights = self.pair_term() + self.label_weight[self.legal_pairs.nonzero()[:, 1]]
        return linear(hidden_states, weights, self.transition_scale * self.transition_bias)


class WarmStart(SharedLabelTerm):
    """Low-rank for the first thousand steps, two fifths of the run, and then full-rank."""

    steps = 0

    def pair_term(self) -> Tensor:
        self.steps += self.training
        return self.pair_weight if self.steps > 1000 else self.pair_weight.detach()


class Shrunk(SharedLabelTerm):
    """Each step pulls the pair weights a hundredth of the way to the label's."""

    def pair_term(self) -> Tensor:
        if self.training:
            with torch.no_grad():
                self.pair_weight.mul_(0.99)
        return self.pair_weight


class Factored(SharedLabelTerm):
    """The pair term has rank 32."""

    def _shapes(self, hidden_size: int) -> dict[str, tuple[int, ...]]:
        shapes = super()._shapes(hidden_size)
        return shapes | {"pair_weight": (shapes["pair_weight"][0], 32), "factor_weight": (32, hidden_size)}

    def pair_term(self) -> Tensor:
        return self.pair_weight @ self.factor_weight


VARIANTS = {"shared label term": SharedLabelTerm, "warm start": WarmStart, "shrunk": Shrunk, "factored": Factored}
ROUNDS = {  # the size of adversarial moves, and the heads: first all of them, then the best under the default recipe
    "plain": (0, ["low-rank", "full-rank", *VARIANTS]),
    "adversarial": (0.05, ["low-rank", "shared label term"]),
}


def run(commands: Commands) -> None:
    with patch.dict(HEADS, VARIANTS):
        for recipe, (adversarial, names) in ROUNDS.items():
            _compare(commands, recipe, adversarial, names)


def _compare(commands: Commands, recipe: str, adversarial: float, names: list[str]) -> None:
    compare(
        {name: {"head": name} for name in names},
        commands.results / "heads" / recipe,
        jobs=1,
        adversarial=adversarial,
        sentences=read_corpus(commands.file("conll2000/train.txt"), Columns(extra={"pos": 2})),
        model_settings={"vectors": [commands.file("vectors/glove.6B.50d.txt")]},
        **TRAINING,
    )


def render(results: Path) -> str:
    rows = []
    for recipe, (_, names) in ROUNDS.items():
        folder = results / "heads" / recipe
        for name in names:
            gained = "" if name == "low-rank" else gain(folder, "low-rank", name)
            rows.append([recipe, name, score(folder, name), gained, minutes(folder, name)])
    return table(["Training", "Head", "Validation F1", "Gain over low-rank", "Minutes"], rows)
