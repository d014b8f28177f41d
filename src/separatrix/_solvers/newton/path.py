"""One problem under many values of C, each solved from its neighbours."""

from collections.abc import Callable

from separatrix._math.losses import Loss
from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.engine import minimise
from separatrix._solvers.newton.problem import Solution


def follow_path(
    rows: LinearRows, loss: Loss, Cs: Array, l1_ratio: float, tol: float, max_iter: int | None, tick: Callable[[], None]
) -> list[Solution]:
    """A solution for each of `Cs`, which ascend. `tick` is called after each."""
    solutions: list[Solution] = []
    for C in Cs:
        start = solutions[-1].coef if solutions else None
        solutions.append(minimise(rows, loss, C=C, l1_ratio=l1_ratio, tol=tol, max_iter=max_iter, start=start))
        tick()
    return solutions
