"""Shortcuts in training steps on the CPU. Their gradients are the usual ones, up to rounding.

They go round layers and `.grad` in ways that adapters, hooks and distributed training would not expect, so only
`train`, which made the model, takes them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from hf_neurocrf.encoders.base import WordModel
from hf_neurocrf.encoders.layers import dropout


@contextmanager
def cpu_shortcuts(trainer: "transformers.Trainer") -> Iterator[None]:
    """Take the shortcuts while the context is open, if the trainer runs one plain process on the CPU."""
    arguments, model = trainer.args, trainer.model
    encoder: Any = model.encoder  # type: ignore[union-attr]
    is_plain = arguments.device.type == "cpu" and arguments.world_size == 1 and not arguments.torch_compile
    if not (is_plain and encoder.dtype == torch.float32):
        yield
        return
    with _of_small_encoder(trainer, encoder) if isinstance(encoder, WordModel) else _quick_dropout(encoder):
        yield


@contextmanager
def _of_small_encoder(trainer: "transformers.Trainer", encoder: WordModel) -> Iterator[None]:
    table: Any = encoder.get_input_embeddings()
    if table.weight.requires_grad:
        trainer.add_callback(_OneGradient(table.weight))
    table.sparse, encoder.takes_shortcuts = True, not (trainer.args.bf16 or trainer.args.fp16)
    try:
        yield
    finally:
        table.sparse = encoder.takes_shortcuts = False


@contextmanager
def _quick_dropout(transformer: nn.Module) -> Iterator[None]:
    """Have a transformer's dropout layers draw their masks as the small encoders do."""

    def forward(layer: nn.Dropout, values: Tensor) -> Tensor:
        return dropout(values, layer.p, layer.training)

    layers = [layer for layer in transformer.modules() if type(layer) is nn.Dropout and layer.p < 1]
    for layer in layers:
        vars(layer)["forward"] = partial(forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


class _OneGradient(transformers.TrainerCallback):
    """Gives a table the same dense gradient at each step, into which the backward passes add their few rows.

    A new one for each pass is fresh memory, and getting that from the system takes up to a quarter of the step.
    """

    def __init__(self, weight: torch.Tensor) -> None:
        self.weight, self.gradient = weight, torch.empty_like(weight)

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.weight.grad = self.gradient.zero_()
