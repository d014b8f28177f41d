"""The linear kernel by the Newton engine, which on many rows finds w far sooner than working sets find β.

It also holds w itself. Under a huge C or on columns of very different sizes, β cannot express w accurately enough.
"""

import numpy as np

from separatrix._math.losses import NO_WIDTH, SmoothHinge
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.scores import Storage, score_rows
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.gap import StoppingRule, not_separable
from separatrix._solvers.dual.local import Solution
from separatrix._solvers.dual.plan import Route
from separatrix._solvers.dual.qp import BETA, GRADIENT, QP, kkt_of
from separatrix._solvers.newton.hinge import InseparableError
from separatrix._solvers.newton.solve import minimise

_GAP_SHARES = 1e-5, 1e-9  # Of `tol`. The conditions on single rows need a much smaller gap than the objective does.
_LEAST_GAP = 1e-13
_AT_BOUND = 1e-7  # The engine scales one class's α to balance the other's, which moves it off its bounds by less.
_NO_BOUND = 1e300


def solve_primal(
    storage: Storage, signs: Array, weights: Array, C: float, rule: StoppingRule, near: Solution | None
) -> Solution:
    """The certificate is about w. The fit aims for a violation within `tol` too, but does not depend on it."""
    rows = LocalRows(storage, (signs > 0).astype(np.intp), weights, has_intercept=True)
    coef = None if near is None or near.w is None else np.append(near.w, near.intercept)[None]
    costs = np.where(weights > 0, _NO_BOUND, 0.0) if np.isinf(C) else C * weights
    n_iter, best = 0, None
    for share in _GAP_SHARES:
        tol = max(share * rule.tol, _LEAST_GAP)
        try:
            fit = minimise(rows, SmoothHinge(NO_WIDTH), C=C, tol=tol, max_iter=rule.max_iter - n_iter, start=coef)
        except InseparableError:
            raise not_separable() from None
        n_iter += fit.n_iter
        if best is not None and not fit.certificate.gap < best.certificate.gap:
            break
        assert fit.class_factors is not None
        coef, proof = fit.coef, fit.certificate
        values = score_rows(storage, coef, coef[:, -1])[0][0]
        qp = QP.at_zero(signs, signs * costs, np.zeros(len(signs)), by_sign=False)
        qp.table[BETA] = signs * _on_bounds(rows.multipliers(fit.class_factors), signs, costs)
        qp.table[GRADIENT] -= values
        kkt = kkt_of(qp)
        # With no free variable, any intercept in an interval is optimal. Its midpoint is the convention.
        move = kkt.intercepts[0] if kkt.violation <= 0 else 0.0
        w, intercept = coef[0, :-1], float(coef[0, -1]) + move
        certificate = Certificate(proof.primal, proof.dual, proof.gap, proof.gap <= rule.tol)
        norm = float(np.linalg.norm(w))
        best = Solution(qp.table[BETA], values + move, intercept, norm, n_iter, certificate, (Route.PRIMAL,), qp, w)
        if kkt.violation <= rule.tol or n_iter >= rule.max_iter or not (proof.converged and rule.certify):
            break
    assert best is not None
    return best._replace(n_iter=n_iter)


def _on_bounds(alpha: Array, signs: Array, costs: Array) -> Array:
    """Put α exactly on the bounds that it nearly reaches, and let the free variables keep the classes balanced."""
    landed = np.where(alpha > (1 - _AT_BOUND) * costs, costs, alpha)
    room = np.minimum(landed, costs - landed)
    excess = np.einsum("i,i", signs, landed)
    if excess and abs(excess) < room.sum():
        return np.asarray(landed - signs * room * (excess / room.sum()))
    return alpha if abs(excess) > 1e-12 * landed.sum() else landed
