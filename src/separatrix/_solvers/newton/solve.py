"""`minimise` plans a fit, and picks the driver that suits its loss and penalty."""

import math

import numpy as np

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.hinge import fit_hard_margin, fit_piecewise
from separatrix._solvers.newton.problem import Problem, Solution, about_mean
from separatrix._solvers.newton.run import Run, plan_for
from separatrix._solvers.newton.smooth import fit_likelihood
from separatrix._solvers.newton.unpenalised import fit_free_columns, fit_unpenalised


def minimise(
    rows: LinearRows,
    loss: Loss,
    *,
    C: float,
    l1_ratio: float = 0.0,
    penalty_weights: Array | None = None,
    tol: float,
    max_iter: int | None = None,
    start: Array | None = None,
    is_known_to_exist: bool = False,
) -> Solution:
    """Minimise C Σ weight × loss + (1 - l1_ratio) |w|² / 2 + l1_ratio |w|₁, to a relative gap of `tol`.

    An infinite C is maximum likelihood, or for a hinge the hard margin. A likelihood's `penalty_weights` multiply
    each column's penalty. The same rows may be used again with another C, and with the last solution's coefficients
    as the `start`. The optimum is then known to exist, which saves checking the unpenalised columns again.

    Raises `SeparatedError` or `InseparableError` if there is no solution, and `NotFiniteError`.
    """
    problem = Problem(rows, loss, Penalty.of(C, l1_ratio, penalty_weights))
    run = Run(plan_for(problem), math.inf if max_iter is None else max_iter)
    if start is not None and not problem.penalty.l1:
        start = about_mean(start)
    try:
        with np.errstate(all="ignore"), blas_threads():  # Trial steps may overflow. What is kept is checked.
            if math.inf == C and loss.properties.is_piecewise:
                return fit_hard_margin(problem._replace(penalty=Penalty.of(1.0, l1_ratio)), tol, run)
            solution = _solve(problem, start, tol, run, is_known_to_exist)
    except np.linalg.LinAlgError:
        raise NotFiniteError from None
    return solution if math.inf == C else solution.with_objective_times(C)


def _solve(problem: Problem, start: Array | None, tol: float, run: Run, is_known_to_exist: bool) -> Solution:
    if problem.loss.properties.is_piecewise:
        return fit_piecewise(problem, start, tol, run)
    if not problem.penalty:
        return fit_unpenalised(problem, start, tol, run)
    if len(problem.penalty.free_columns) and not is_known_to_exist:
        unpenalised = fit_free_columns(problem, run)
        start = unpenalised if start is None and problem.penalty.l1 else start
    return fit_likelihood(problem, start, tol, run)
