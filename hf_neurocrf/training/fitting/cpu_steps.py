"""Shortcuts in a small encoder's training steps on the CPU. Their gradients are the usual ones, up to rounding.

They go round layers and `.grad` in ways that adapters, hooks and distributed training would not expect, so only
`train`, which made the model, takes them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from hf_neurocrf.encoders.base import WordModel


@contextmanager
def cpu_shortcuts(trainer: "transformers.Trainer") -> Iterator[None]:
    """Take the shortcuts while the context is open, if the trainer runs one plain process on the CPU."""
    arguments, model = trainer.args, trainer.model
    encoder: Any = model.encoder  # type: ignore[union-attr]
    is_plain = arguments.device.type == "cpu" and arguments.world_size == 1 and not arguments.torch_compile
    if not (is_plain and isinstance(encoder, WordModel) and encoder.dtype == torch.float32):
        yield
        return
    table: Any = encoder.get_input_embeddings()
    if table.weight.requires_grad:
        trainer.add_callback(_OneGradient(table.weight))
    table.sparse, encoder.takes_shortcuts = True, not (arguments.bf16 or arguments.fp16)
    try:
        yield
    finally:
        table.sparse = encoder.takes_shortcuts = False


class _OneGradient(transformers.TrainerCallback):
    """Gives a table the same dense gradient at each step, into which the backward passes add their few rows.

    A new one for each pass is fresh memory, and getting that from the system takes up to a quarter of the step.
    """

    def __init__(self, weight: torch.Tensor) -> None:
        self.weight, self.gradient = weight, torch.empty_like(weight)

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.weight.grad = self.gradient.zero_()
