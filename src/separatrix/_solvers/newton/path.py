"""One problem under many values of C, each solved from its neighbours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.problem import Problem
from separatrix._solvers.newton.run import plan_for
from separatrix._solvers.newton.solve import minimise


class Path(NamedTuple):
    """The first axis is C."""

    coefs: Array
    n_iter: Array
    converged: Array


def follow_path(
    rows: LinearRows, loss: Loss, Cs: Array, *, guide: Array | None, tick: Callable[[], None], **options: Any
) -> Path:
    """`Cs` ascend, and `options` go to `minimise`. `tick` is called after each solve.

    `guide` holds the coefficients of a similar problem's path, such as another fold's. This one is
    expected to run beside it.
    """
    problem = Problem(rows, loss, Penalty.of(1.0, options["l1_ratio"]))
    # The ascent takes no start.
    is_sooner_cold = loss.properties.is_piecewise and Route.DUAL_ASCENT in plan_for(problem).routes
    coefs: list[Array] = []
    path = []
    for k, C in enumerate(Cs):
        start = coefs[-1] if k else None
        if guide is not None:
            start = guide[k] + coefs[-1] - guide[k - 1] if k else guide[0]
        solution = minimise(rows, loss, C=C, start=None if is_sooner_cold else start, **options)
        coefs.append(solution.coef)
        path.append((solution.n_iter, solution.certificate.converged))
        tick()
    return Path(np.array(coefs), *map(np.array, zip(*path, strict=True)))
