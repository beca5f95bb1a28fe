"""L-BFGS, and with an L1 penalty its orthant-wise form, OWL-QN (Andrew and Gao, 2007).

scipy's has no L1 penalty, and is not in the slim install. The vectors are float32, as the kernels' scores are.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]  # a convex function's value and gradient

_SUFFICIENT = 1e-4  # the share of the fall that the slope promises, which a step must achieve


@dataclass(frozen=True)
class Search:
    """The penalties, and when to stop. The names and the defaults are CRFsuite's.

    Attributes:
        c1, c2: the penalty is c1 times the sum of the weights' sizes, plus c2 times the sum of their squares.
        max_iterations: the most iterations, or 0 for no limit.
        num_memories: how many steps the curvature is estimated from.
        epsilon: stop once the gradient's norm is under this share of the weights' norm, or of 1.
        period, delta: stop once `period` iterations lower the objective by under the share `delta`.
        max_linesearch: the most sizes to try for one step.
    """

    c1: float = 0.0
    c2: float = 1.0
    max_iterations: int = 0
    num_memories: int = 6
    epsilon: float = 1e-5
    period: int = 10
    delta: float = 1e-5
    max_linesearch: int = 20


class Point(NamedTuple):
    """Weights, with the objective there."""

    weights: np.ndarray
    value: float  # with both penalties
    gradient: np.ndarray  # without the L1 penalty


def minimise(function: Function, paces: np.ndarray, search: Search) -> Iterator[Point]:
    """Yield the start, where every weight is 0, and then the result of each iteration.

    `paces` has an entry for each weight: 1, or less where the function is known to curve so much more sharply.
    """

    def at(weights: np.ndarray) -> Point:
        value, gradient = function(weights)
        gradient += np.float32(2 * search.c2) * weights
        sizes = float(np.abs(weights).sum(dtype=float)) if search.c1 else 0.0
        return Point(
            weights, value + search.c1 * sizes + search.c2 * float(np.square(weights).sum(dtype=float)), gradient
        )

    yield (point := at(np.zeros(len(paces), np.float32)))
    memories: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=search.num_memories)
    values = [point.value]
    while len(values) - 1 < (search.max_iterations or np.inf):
        slope = _steepest(point, search.c1)
        if _dot(slope, slope) <= search.epsilon**2 * max(_dot(point.weights, point.weights), 1):
            return
        if (new := _step(at, point, slope, _direction(slope, memories, paces), search)) is None:
            if not memories:  # nothing falls any more, within the precision of float32
                return
            memories.clear()
            continue
        moved, turned = new.weights - point.weights, new.gradient - point.gradient
        if (curvature := _dot(moved, turned)) > 0:
            memories.append((moved, turned, curvature))
        yield (point := new)
        values.append(point.value)
        if 0 < search.period < len(values) and values[-1 - search.period] - point.value < search.delta * point.value:
            return


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    """BLAS would use threads, on whose number the result would depend."""
    return float(np.einsum("i,i", one, other))


def _steepest(point: Point, c1: float) -> np.ndarray:
    """Return the gradient with the L1 penalty's. At a weight of 0, that is whichever value makes it the smallest."""
    if not c1:
        return point.gradient
    slope = np.sign(point.weights) * np.float32(c1) + point.gradient
    slope -= point.gradient.clip(-c1, c1) * (point.weights == 0)
    return slope


def _direction(
    slope: np.ndarray, memories: deque[tuple[np.ndarray, np.ndarray, float]], paces: np.ndarray
) -> np.ndarray:
    """Return -H slope, where H is the inverse Hessian as the memories estimate it, by the two-loop recursion."""
    direction, shares = -slope, []
    if not memories:
        return direction * paces / np.float32(sqrt(_dot(slope * paces, slope)))
    for moved, turned, curvature in reversed(memories):
        shares.append(_dot(moved, direction) / curvature)
        direction -= np.float32(shares[-1]) * turned
    _, turned, curvature = memories[-1]
    direction *= paces * np.float32(curvature / _dot(turned * paces, turned))
    for (moved, turned, curvature), share in zip(memories, reversed(shares), strict=True):
        direction += np.float32(share - _dot(turned, direction) / curvature) * moved
    return direction


def _step(
    at: Callable[[np.ndarray], Point], point: Point, slope: np.ndarray, direction: np.ndarray, search: Search
) -> Point | None:
    """Halve the step until the objective falls enough, or return None. Under L1, no weight changes its sign."""
    if search.c1:
        direction *= direction * slope < 0
    for _ in range(search.max_linesearch):
        weights = point.weights + direction
        if search.c1:
            weights *= weights * point.weights >= 0
        new = at(weights)
        if new.value < point.value + _SUFFICIENT * min(_dot(weights - point.weights, slope), 0):
            return new
        direction *= np.float32(0.5)
    return None
