"""The linear kernel on many rows, where the Newton engine finds w far sooner than working sets find β."""

import math
from collections.abc import Sequence

import numpy as np

from separatrix._math.losses import NO_WIDTH, SmoothHinge
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.scores import score_rows
from separatrix._rows.linear.storage import training_storage
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.problem import Settings, Solution, not_separable
from separatrix._solvers.dual.state import BETA, GRADIENT, LOWER, UPPER, Dual, balance
from separatrix._solvers.dual.workshop import Problem, Workshop
from separatrix._solvers.newton.hinge import InseparableError
from separatrix._solvers.newton.solve import minimise

_GAPS = 1e-5, 1e-9  # Of `tol`. The conditions on single rows need a much smaller gap than the objective does.


class LinearWorkshop(Workshop):
    rows: BuiltInRows

    def __init__(self, rows: BuiltInRows, classes: Sequence[Array], weights: Array) -> None:
        super().__init__(rows, classes, weights)
        self._storage = training_storage(rows.X)

    def solve(self, problem: Problem, weights: Array, settings: Settings, start: Solution | None = None) -> Solution:
        storage, positive = self._storage.take(problem.members), np.arange(len(weights)) < problem.split
        rows = LocalRows(storage, positive.astype(np.intp), weights, has_intercept=True)
        steps, coef = 0, None if start is None or start.w is None else np.append(start.w, start.intercept)[None]
        for share in _GAPS:
            try:
                fit = minimise(
                    rows,
                    SmoothHinge(NO_WIDTH),
                    C=settings.C,
                    tol=max(share * settings.tol, 1e-13),
                    max_iter=settings.most_steps - steps,
                    start=coef,
                )
            except InseparableError:
                raise not_separable() from None
            assert fit.class_factors is not None
            steps, coef = steps + fit.n_iter, fit.coef
            dual = _dual_point(rows.multipliers(fit.class_factors), weights, problem.split, settings.C)
            dual.table[GRADIENT] -= score_rows(storage, coef, coef[:, -1])[0][0]
            state = balance(dual)
            if state.violation <= settings.tol or steps >= settings.most_steps:
                break
        proof = fit.certificate
        certificate = Certificate(proof.primal, proof.dual, proof.gap, max(state.violation, proof.gap) <= settings.tol)
        w, intercept = fit.coef[0, :-1], float(fit.coef[0, -1])
        # With no free variable, any intercept in an interval is optimal. Its midpoint is the convention.
        move = state.pivots[0] if state.violation <= 0 else 0.0
        dual.table[GRADIENT] += intercept
        return Solution(dual.table[BETA], intercept + move, float(np.linalg.norm(w)), steps, certificate, dual, 1.0, w)


def _dual_point(alpha: Array, weights: Array, split: int, C: float) -> Dual:
    """The engine scales one class's α to balance the other's. This moves that change to the free variables."""
    signs = np.where(np.arange(len(alpha)) < split, 1.0, -1.0)
    costs = np.where(weights > 0, math.inf, 0.0) if math.inf == C else C * weights
    landed = np.where(alpha > (1 - 1e-7) * costs, costs, alpha)
    room = np.minimum(landed, costs - landed)
    if (excess := np.einsum("i,i", signs, landed)) and abs(excess) < room.sum():
        landed -= signs * room * (excess / room.sum())
    elif abs(excess) > 1e-12 * landed.sum():
        landed = alpha
    table = np.zeros((5, len(alpha)))
    table[GRADIENT], table[BETA] = signs, signs * landed
    table[UPPER, :split], table[LOWER, split:] = costs[:split], -costs[split:]
    return Dual(table, split, False)
