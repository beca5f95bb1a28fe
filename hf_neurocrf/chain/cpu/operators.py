"""The launchers under autograd and `torch.compile`.

Compiled code sees each launcher as one custom operator. Eager code calls it directly, because dispatching an operator
takes about as long as a small batch does.
"""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from hf_neurocrf.chain.cpu import launchers
from hf_neurocrf.chain.potentials import Potentials
from hf_neurocrf.errors import NeuroCRFError


def log_partition(potentials: Potentials) -> Tensor:
    return _value(potentials, None)


def log_prob(potentials: Potentials, tags: Tensor) -> Tensor:
    return _value(potentials, tags)


def marginals(potentials: Potentials) -> Tensor:
    return _marginals_op(list(potentials)) if is_compiling() else launchers.marginals(potentials)


def argmax(potentials: Potentials) -> Tensor:
    return _decode(potentials, with_gaps=False)[0]


def max_marginals(potentials: Potentials) -> list[Tensor]:
    return _decode(potentials, with_gaps=True)


def _decode(potentials: Potentials, with_gaps: bool) -> list[Tensor]:
    return _decode_op(list(potentials), with_gaps) if is_compiling() else launchers.decode(potentials, with_gaps)


def _value(potentials: Potentials, tags: Tensor | None) -> Tensor:
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in potentials):
        return _FusedGradient.apply(*potentials, tags)
    return _value_and_gradients(potentials, tags, differentiate=False)[0]


def _value_and_gradients(potentials: Potentials, tags: Tensor | None, differentiate: bool) -> list[Tensor]:
    if is_compiling():
        return _value_op(list(potentials), tags, differentiate)
    return launchers.value_and_gradients(potentials, tags, differentiate)


class _FusedGradient(torch.autograd.Function):
    """The forward call yields each row's gradient too, so the backward call only weights the rows."""

    @staticmethod
    def forward(
        ctx: Any,
        emissions: Tensor,
        transitions: Tensor,
        start: Tensor,
        end: Tensor,
        mask: Tensor,
        legal: Tensor,
        tags: Tensor | None,
    ) -> Tensor:
        potentials = Potentials(emissions, transitions, start, end, mask, legal)
        value, *gradients = _value_and_gradients(potentials, tags, differentiate=True)
        ctx.save_for_backward(mask, *gradients)
        ctx.ranks = (transitions.ndim, start.ndim, end.ndim)
        return value

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NeuroCRFError('the numba backend has no second derivatives: pass backend="torch"')
        mask, d_emissions, d_transitions, d_start, d_end = ctx.saved_tensors
        transitions_rank, start_rank, end_rank = ctx.ranks
        if transitions_rank == 2:
            d_transitions = (
                d_transitions * weights.repeat_interleave(mask.sum(1), output_size=d_transitions.shape[0])[:, None]
            )
        else:
            d_transitions = _weigh_rows(d_transitions, weights, transitions_rank)
        d_start, d_end = _weigh_rows(d_start, weights, start_rank), _weigh_rows(d_end, weights, end_rank)
        return _weigh_rows(d_emissions, weights, 3), d_transitions, d_start, d_end, None, None, None


def _weigh_rows(gradients: Tensor, weights: Tensor, rank: int) -> Tensor:
    """An input of rank 1 is shared by the rows, so their gradients add up."""
    weighted = gradients * weights.reshape(-1, *[1] * (gradients.ndim - 1))
    return weighted.sum(0) if rank == 1 else weighted


@torch.library.custom_op("hf_neurocrf::value_and_gradients", mutates_args=(), device_types="cpu")
def _value_op(potentials: list[Tensor], tags: Tensor | None, differentiate: bool) -> list[Tensor]:
    return launchers.value_and_gradients(Potentials(*potentials), tags, differentiate)


@_value_op.register_fake
def _value_shapes(potentials: list[Tensor], tags: Tensor | None, differentiate: bool) -> list[Tensor]:
    emissions, transitions, *_ = potentials
    batch, _length, labels = emissions.shape
    counts = (batch, *transitions.shape) if transitions.ndim == 1 else transitions.shape
    gradients = [emissions.shape, counts, (batch, labels), (batch, labels)] if differentiate else []
    return [emissions.new_empty(shape) for shape in [(batch,), *gradients]]


@torch.library.custom_op("hf_neurocrf::marginals", mutates_args=(), device_types="cpu")
def _marginals_op(potentials: list[Tensor]) -> Tensor:
    return launchers.marginals(Potentials(*potentials))


@_marginals_op.register_fake
def _marginals_shape(potentials: list[Tensor]) -> Tensor:
    return potentials[0].new_empty(potentials[0].shape)


@torch.library.custom_op("hf_neurocrf::decode", mutates_args=(), device_types="cpu")
def _decode_op(potentials: list[Tensor], with_gaps: bool) -> list[Tensor]:
    return launchers.decode(Potentials(*potentials), with_gaps)


@_decode_op.register_fake
def _decode_shapes(potentials: list[Tensor], with_gaps: bool) -> list[Tensor]:
    emissions = potentials[0]
    gaps = [emissions.new_empty(emissions.shape)] if with_gaps else []
    return [emissions.new_empty(emissions.shape[:2], dtype=torch.int64), *gaps]
