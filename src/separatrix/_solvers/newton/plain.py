"""Newton's iteration for an objective that is no sum over linear scores: ordered classes, Firth's and profiles.

It shares the engine's line search, and leaves the step and the stopping rule to its caller.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Generic, NamedTuple, Protocol, TypeVar

from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.line_search import VALUE_NOISE, line_search
from separatrix._solvers.newton.problem import Step

_PATIENCE = 8  # Steps without any sign of progress, after which only rounding error is left.
_ENOUGH_DECREASE = 0.1  # Of the decrement, for the full step to be taken.
_NOISY_DECREMENT = 1e-8  # Relative. Below it, rounding can hide the decrease, and only the slope is to be trusted.


class Evaluated(Protocol):
    @property
    def parameters(self) -> Array: ...

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Array:
        """Of all but an L1 penalty."""


Point = TypeVar("Point", bound=Evaluated)


class NewtonIterate(NamedTuple, Generic[Point]):
    n_iter: int
    point: Point
    step: Step
    is_last: bool


def iterates(
    point: Point, evaluate: Callable[[Array], Point | None], propose: Callable[[Point], Step], max_iter: int | None
) -> Iterator[NewtonIterate[Point]]:
    """Each point with the step proposed there, until `max_iter` or rounding error ends them.

    `evaluate` gives None outside the objective's domain.
    """
    n_iter = 0
    idle_steps = 0
    least_decrement = math.inf
    while True:
        check_cancelled()
        step = propose(point)
        is_last = n_iter == max_iter or idle_steps == _PATIENCE or not step.decrement > 0
        yield NewtonIterate(n_iter, point, step, is_last)
        if is_last:
            return
        moved = _move(point, step, evaluate)
        has_gained = moved.value < point.value - VALUE_NOISE * abs(point.value) or step.decrement < least_decrement / 2
        idle_steps = 0 if has_gained else idle_steps + 1
        least_decrement = min(least_decrement, step.decrement)
        point = moved
        n_iter += 1


def _move(point: Point, step: Step, evaluate: Callable[[Array], Point | None]) -> Point:
    """An L1 penalty enters the slope by its chord, which the decrement holds."""

    @cache
    def at(length: float) -> Point | None:
        return evaluate(point.parameters + length * step.direction) if length else point

    def along(length: float) -> tuple[float, float]:
        trial = at(length)
        if trial is None:
            return math.inf, math.inf
        return trial.value, float((trial.gradient - point.gradient) @ step.direction) - step.decrement

    value, slope = along(1.0)
    is_noisy = step.decrement < _NOISY_DECREMENT * (1 + abs(point.value))
    if value <= point.value - _ENOUGH_DECREASE * step.decrement or (is_noisy and abs(slope) < step.decrement):
        return at(1.0) or point
    return at(line_search(along, point.value, step.decrement, is_convex=False)) or point
