"""Newton's iteration for an objective that is no sum over linear scores: ordered classes, Firth's and profiles.

`Descent` searches along scores that the rows remember, and this loop evaluates each trial afresh. The test for the
full step, the line search and the test for a stall are the same. The caller supplies the step, and stops the loop.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Generic, NamedTuple, Protocol, TypeVar

from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.history import History
from separatrix._solvers.newton.line_search import NOISY_DECREMENT, line_search, suits_full_step
from separatrix._solvers.newton.problem import Step

_PATIENCE = 8  # Steps without any sign of progress, after which only rounding error is left.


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
    history = History(point.value)
    for n_iter in count():
        check_cancelled()
        step = propose(point)
        is_last = n_iter == max_iter or history.idle_steps == _PATIENCE or not step.decrement > 0
        yield NewtonIterate(n_iter, point, step, is_last)
        if is_last:
            return
        point = _move(point, step, evaluate)
        history = history.after(point.value, step.decrement)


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

    if suits_full_step(point.value, step.decrement, along(1.0), NOISY_DECREMENT * (1 + abs(point.value))):
        return at(1.0) or point
    return at(line_search(along, point.value, step.decrement, is_convex=False)) or point
