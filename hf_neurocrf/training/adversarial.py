"""Adversarial training (Miyato, Dai and Goodfellow; for tagging, Yasunaga, Kasai and Radev)."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from math import inf
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.words.modeling import EmbeddingModel, WordModel


class AdversarialTrainer(transformers.Trainer):
    """Learns from each batch twice: as it is, and with its embeddings moved the way that most raises the loss.

    The two gradients are averaged, and the loss that is logged is the first. All else is the stock Trainer's.

    Args:
        adversarial: the size of the move in each sentence, as a share of its embeddings' length. 0 makes none.
    """

    def __init__(self, *args: Any, adversarial: float = 0.05, **kwargs: Any) -> None:
        if not 0 <= adversarial < inf:
            raise NeuroCRFError(f"adversarial must be 0 or a positive number, got {adversarial!r}")
        super().__init__(*args, **kwargs)
        self.adversarial = adversarial

    def training_step(self, model: nn.Module, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        step = super().training_step
        if not self.adversarial:
            return step(model, inputs, num_items_in_batch)
        layers, moves = _embedding_layers(self.model), _Moves(self.adversarial)

        def half_step(hook: Callable[..., Tensor]) -> Tensor:
            with ExitStack() as hooks:
                for layer in layers:
                    hooks.enter_context(layer.register_forward_hook(torch.compiler.disable(hook)))
                return step(model, inputs, num_items_in_batch)

        loss = half_step(moves.watch)
        if not moves.probes:
            raise NeuroCRFError("adversarial training moves embeddings, and this encoder looked none up")
        half_step(moves.apply)
        return 2 * loss

    def compute_loss(self, model: nn.Module, *args: Any, **kwargs: Any) -> Any:
        loss: Any = super().compute_loss(model, *args, **kwargs)
        return loss / 2 if self.adversarial and model.training else loss


class _Moves:
    """A step may call the layer several times: for each window of a long row, and on each device."""

    def __init__(self, size: float) -> None:
        self.size = size
        self.probes: dict[torch.device, list[Tensor]] = defaultdict(list)

    def watch(self, _layer: nn.Module, _inputs: Any, embeddings: Tensor) -> Tensor:
        """A probe of zeros gets the embeddings' gradient, even if they are frozen."""
        self.probes[embeddings.device].append(probe := torch.zeros_like(embeddings, requires_grad=True))
        return embeddings + probe

    def apply(self, _layer: nn.Module, inputs: tuple[Tensor, ...], embeddings: Tensor) -> Tensor:
        gradient = self.probes[embeddings.device].pop(0).grad
        assert gradient is not None
        # A transformer's are (B, T, H). A small encoder's are (N, H), for the true places of a mask.
        places = inputs[1] if embeddings.ndim == 2 else torch.ones_like(embeddings[..., 0], dtype=torch.bool)
        move = _move(embeddings.detach().flatten(0, -2), gradient.flatten(0, -2), places, self.size)
        return embeddings + move.view_as(embeddings)


def _move(embeddings: Tensor, gradient: Tensor, places: Tensor, size: float) -> Tensor:
    """(N, H), along each sentence's gradient. Padding, which has none, neither moves nor counts."""
    sentences = places.nonzero()[:, 0]

    def by_sentence(values: Tensor) -> Tensor:
        return values.new_zeros(len(places)).index_add_(0, sentences, values)

    steepness, lengths = (part.float().square().sum(1) for part in (gradient, embeddings))
    scales = size * (by_sentence(lengths * (steepness > 0)) / by_sentence(steepness)).sqrt()
    # A sentence without a gradient stays. So does one whose gradient overflowed float16: the scaler skips that step.
    return (gradient * scales[sentences, None]).nan_to_num(0, 0, 0).to(embeddings.dtype)


def _embedding_layers(model: Any) -> list[nn.Module]:
    encoder = model.encoder
    if isinstance(encoder, EmbeddingModel):
        return [encoder.joined]
    if isinstance(encoder, WordModel):
        return []
    table = encoder.get_input_embeddings().weight  # T5 calls another layer, which shares it
    return [layer for layer in encoder.modules() if isinstance(layer, nn.Embedding) and layer.weight is table]
