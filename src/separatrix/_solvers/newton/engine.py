"""The engine's front door."""

import math
from dataclasses import replace

import numpy as np

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.hinge import fit_hard_margin, fit_hinge
from separatrix._solvers.newton.likelihood import fit_likelihood
from separatrix._solvers.newton.problem import Budget, Problem, Solution
from separatrix._solvers.newton.unpenalised import fit_unpenalised


def minimise(
    rows: LinearRows,
    loss: Loss,
    *,
    C: float,
    l1_ratio: float = 0.0,
    tol: float,
    max_iter: int | None = None,
    start: Array | None = None,
) -> Solution:
    """Minimise C Σ weight × loss + (1 - l1_ratio) |w|² / 2 + l1_ratio |w|₁, to a relative gap of `tol`.

    An infinite C is maximum likelihood, or for a hinge the hard margin. The same rows may be used again
    with another C, and with the last solution's coefficients as the `start`.

    Raises `SeparatedError` or `InseparableError` if there is no solution, and `NotFiniteError`.
    """
    problem = Problem(rows, loss, Penalty.of(C, l1_ratio))
    budget = Budget(math.inf if max_iter is None else max_iter)
    if start is not None and len(start) > 1 and not problem.penalty.l1:
        start = start - start.mean(axis=0)
    with np.errstate(all="ignore"):  # Trial steps may overflow. What is kept is checked.
        if math.inf == C and problem.is_hinge:
            return fit_hard_margin(problem._replace(penalty=Penalty.of(1.0, l1_ratio)), tol, budget)
        if math.inf == C:
            return fit_unpenalised(problem, start, tol, budget)
        solution = (fit_hinge if problem.is_hinge else fit_likelihood)(problem, start, tol, budget)
    proof, factors = solution.certificate, solution.class_factors
    return solution._replace(
        certificate=replace(proof, primal=C * proof.primal, dual=C * proof.dual),
        class_factors=None if factors is None else C * factors,
    )
