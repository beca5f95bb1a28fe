"""Gradients for the results that the kernels compute without one. They are found only if they are asked for.

A CPU kernel finds those of marginals and expectations, wherever the scores are. The reference finds all others.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from hf_neurocrf.chain import cpu, reference
from hf_neurocrf.chain.potentials import Potentials
from hf_neurocrf.errors import NeuroCRFError


def _path_log_probs(potentials: Potentials, paths: Tensor) -> list[Tensor]:
    scores = [reference.log_partition(potentials.given(path, None)) for path in paths.unbind(1)]
    return [torch.stack(scores, 1) - reference.log_partition(potentials)[:, None]]


def _no_gradient(_potentials: Potentials, _paths: Tensor) -> list[Tensor]:
    raise NeuroCRFError("segment_probabilities has no gradient: detach its result, or use log_prob(allowed=...)")


# How the reference computes each query's results, from the scores and any paths.
_QUERIES: dict[str, Callable[[Potentials, Any], list[Tensor]]] = {
    "marginals": lambda potentials, _: [reference.marginals(potentials)],
    "expectations": lambda potentials, _: reference.expectations(potentials),
    "gaps": lambda potentials, _: [reference.gaps(potentials)],
    "paths": _path_log_probs,
    "segments": _no_gradient,
}


def with_gradient(result: Tensor, query: str, potentials: Potentials, paths: Tensor | None = None) -> Tensor:
    """Join the result of one of the queries above to the autograd graph of the scores, unless it is there already."""
    return with_gradients([result], query, potentials, paths)[0]


def with_gradients(
    results: Sequence[Tensor], query: str, potentials: Potentials, paths: Tensor | None = None
) -> Sequence[Tensor]:
    """Do what `with_gradient` does, for a query that has several results."""
    if results[0].requires_grad or not potentials.needs_gradient:
        return results
    return _LateGradient.apply(query, *potentials, paths, *results)


class _LateGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: str, *tensors: Any) -> tuple[Tensor, ...]:
        ctx.query = query
        ctx.save_for_backward(*tensors[:7])
        return tuple(result.clone() for result in tensors[7:])

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> tuple[Tensor | None, ...]:
        gradients = (_gradients_op if is_compiling() else _gradients)(ctx.query, list(weights), *ctx.saved_tensors)
        return None, *gradients, *[None] * (3 + len(weights))


def _gradients(query: str, weights: list[Tensor], *inputs: Any) -> list[Tensor]:
    """Return the gradients of the weighted results for the emissions, transitions, start and end scores."""
    *scores, mask, legal, paths = inputs
    if not any(each.any() for each in weights):  # compiled code asks about every output, whether or not it is used
        return [each.new_zeros(each.shape) for each in scores]
    # Gradients are enabled here if these are to be differentiated in turn, which the kernel's cannot be.
    if query in ("marginals", "expectations") and not torch.is_grad_enabled():
        of_log_z = [weights[0].new_zeros(len(mask))] if query == "marginals" else []
        return [each.to(mask.device) for each in cpu.second_derivatives(Potentials(*inputs[:6]), of_log_z + weights)]

    def weighted(*variables: Any) -> Tensor:
        results = _QUERIES[query](Potentials._make([*variables, mask, legal]), paths)
        return torch.stack([(result * weight).sum() for result, weight in zip(results, weights, strict=True)]).sum()

    return [gradient.contiguous() for gradient in torch.func.grad(weighted, argnums=(0, 1, 2, 3))(*scores)]


_gradients_op = torch.library.custom_op(
    "hf_neurocrf::late_gradients",
    _gradients,
    mutates_args=(),
    schema="(str query, Tensor[] weights, Tensor emissions, Tensor transitions, Tensor start, Tensor end, Tensor mask, "
    "Tensor? legal, Tensor? paths) -> Tensor[]",
    tags=(torch.Tag.cudagraph_unsafe,),
)
_gradients_op.register_fake(lambda _query, _weights, *inputs: [each.new_empty(each.shape) for each in inputs[:4]])
