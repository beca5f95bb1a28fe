"""What masks, wide margins, partial labels and second derivatives cost, against an ordinary batch or a loss."""

from collections.abc import Callable, Iterator
from math import inf

import torch
from torch.nn.functional import one_hot

from benchmarks.speed.peers import Ragged, with_gradients
from benchmarks.speed.timing import race
from hf_neurocrf.chain import ChainCRF
from hf_neurocrf.models.constraints import Constraints
from hf_neurocrf.tags.schemes import get_scheme

_BIOES = Constraints.from_labels(get_scheme("BIOES").complete_labels(["O", *(f"B-{n}" for n in range(11))]))
_LABELS = len(_BIOES.start)

_SCORES = [
    ("Masks of -10,000 against -inf", (8, 2000), {"mask": -1e4}),
    ("Masks of -1,000 against -inf", (32, 200), {"mask": -1e3}),
    ("A margin of 100 for the gold labels, against none", (32, 50), {"margin": 100.0}),
    ("A margin of 100 for random labels, mostly illegal, against none", (32, 50), {"margin": 100.0, "at_random": True}),
    ("A margin of 1,000 for random labels, which needs log space", (32, 50), {"margin": 1e3, "at_random": True}),
    *(
        (f"{work}, against all tags known", size, options)
        for work, options in [("Half the tags unknown", {"unknown": 0.5}), ("Sets of allowed labels", {"sets": True})]
        for size in [(32, 50), (64, 400)]
    ),
]
_QUERIES = {
    "an entropy": lambda chain: chain.entropy().sum(),
    "the marginals": lambda chain: chain.marginals().square().sum(),
}


def measure() -> Iterator[dict]:
    for work, size, scores in _SCORES:
        timings = race({"measured": _call(size, **scores), "base": _call(size)})
        yield {"check": "cost", "work": f"{work}: loss and gradient at {(*size, _LABELS)}", "timings": timings}
    for name, query in _QUERIES.items():
        calls = {backend: _call((32, 50), query=query, backend=backend) for backend in ("torch", "numba")}
        work = f"The gradient of {name} at {(32, 50, _LABELS)}: the reference against the kernels"
        yield {"check": "cost", "work": work, "timings": race({"measured": calls["torch"], "base": calls["numba"]})}


def _call(
    size: tuple[int, int],
    mask: float = -inf,
    margin: float = 0.0,
    at_random: bool = False,
    unknown: float = 0.0,
    sets: bool = False,
    query: Callable[[ChainCRF], torch.Tensor] | None = None,
    backend: str = "numba",
) -> Callable[[], object]:
    """Return a call that differentiates `query`, or the loss, of a chain in which `mask` forbids what BIOES does."""
    emissions, random_tags, steps = Ragged.draw((*size, _LABELS))
    pairs, start, end = (torch.randn(legal.shape).masked_fill(~legal, mask).requires_grad_() for legal in _BIOES)

    def chain() -> ChainCRF:
        return ChainCRF(emissions, pairs, mask=steps, start=start, end=end, backend=backend)

    gold = chain().argmax().clamp(min=0)
    emissions.data += margin * one_hot(random_tags if at_random else gold, _LABELS)
    allowed = one_hot(gold, _LABELS).bool() | (torch.rand(emissions.shape) < 0.3) if sets else None
    tags = None if sets else gold.masked_fill(torch.rand(gold.shape) < unknown, -100)
    return with_gradients(
        lambda: query(chain()) if query else chain().log_prob(tags, allowed).sum(), emissions, pairs, start, end
    )
