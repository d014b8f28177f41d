"""The linear kernel by the Newton engine, which on many rows finds w far sooner than working sets find β.

It also holds w itself. Under a huge C or on columns of very different sizes, β cannot express w accurately enough.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import NO_WIDTH, EpsilonInsensitive, SmoothHinge
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.scores import score_rows
from separatrix._rows.linear.storage import Storage
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.gap import StoppingRule, not_separable
from separatrix._solvers.dual.local import DualSolution
from separatrix._solvers.dual.plan import DualRoute, DualSettings
from separatrix._solvers.dual.qp import BETA, GRADIENT, QP, kkt_of
from separatrix._solvers.errors import InseparableError
from separatrix._solvers.newton.solve import minimise

_GAP_SHARES = 1e-5, 1e-9  # Of `tol`. The conditions on single rows need a much smaller gap than the objective does.
_LEAST_GAP = 1e-13
_AT_BOUND = 1e-7  # The engine scales one class's α to balance the other's, which moves it off its bounds by less.
_NO_BOUND = 1e300
_MAX_TUBES = 60  # Each about halves the range of ε.


def solve_primal(
    storage: Storage, signs: Array, weights: Array, C: float, rule: StoppingRule, near: DualSolution | None
) -> DualSolution:
    """The certificate is about w. The fit aims for a violation within `tol` too, but does not depend on it."""
    rows = LocalRows(storage, (signs > 0).astype(np.intp), weights, has_intercept=True)
    coef = None if near is None or near.w is None else np.append(near.w, near.intercept)[None]
    costs = np.where(weights > 0, _NO_BOUND, 0.0) if np.isinf(C) else C * weights
    n_iter = 0
    best = None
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
        coef = fit.coef
        proof = fit.certificate
        values = score_rows(storage, coef, coef[:, -1])[0][0]
        qp = QP.at_zero(signs, signs * costs, np.zeros(len(signs)), by_sign=False)
        qp.table[BETA] = signs * _on_bounds(rows.multipliers(fit.class_factors), signs, costs)
        qp.table[GRADIENT] -= values
        kkt = kkt_of(qp)
        # With no free variable, any intercept in an interval is optimal. Its midpoint is the convention.
        move = kkt.intercepts[0] if kkt.violation <= 0 else 0.0
        w = coef[0, :-1]
        intercept = float(coef[0, -1]) + move
        certificate = replace(proof, converged=proof.gap <= rule.tol)
        norm = float(np.linalg.norm(w))
        best = DualSolution(
            qp.table[BETA], values + move, intercept, norm, n_iter, certificate, (DualRoute.PRIMAL,), qp, w
        )
        if kkt.violation <= rule.tol or n_iter >= rule.max_iter or not (proof.converged and rule.certify):
            break
    assert best is not None
    return best._replace(n_iter=n_iter)


class _Tube(NamedTuple):
    """A regression at one ε. At any ε, its β has the dual objective `dual_at_zero` - ε Σ|β|."""

    epsilon: float
    coef: Array
    beta: Array
    dual_at_zero: float


def solve_primal_regression(
    storage: Storage, targets: Array, weights: Array, epsilon: float, settings: DualSettings
) -> DualSolution:
    """The `targets` are centred, and the weights positive."""
    unit = 2.0 ** math.frexp(float(np.average(np.abs(targets), weights=weights)))[1]  # The engine expects about 1.
    labels = (targets > 0).astype(np.intp)
    rows = LocalRows(storage, labels, weights, has_intercept=True, n_classes=2, targets=targets / unit)
    costs = settings.C * weights
    aim = max(_GAP_SHARES[0] * settings.tol, _LEAST_GAP)
    budget = (settings.nu or 0.0) * costs.sum()  # What a unit of ε costs.
    n_iter = 0

    def fit_tube(epsilon: float, start: Array | None = None) -> _Tube:
        nonlocal n_iter
        loss = EpsilonInsensitive(NO_WIDTH, 1.0, epsilon / unit)
        left = settings.max_iter - n_iter
        fit = minimise(rows, loss, C=settings.C / unit, tol=aim, max_iter=left, start=start)
        assert fit.class_factors is not None
        n_iter += fit.n_iter
        beta = -unit * rows.scaled_slopes(fit.class_factors)[0]
        return _Tube(epsilon, unit * fit.coef, beta, unit**2 * fit.certificate.dual + epsilon * np.abs(beta).sum())

    def solution_of(tube: _Tube) -> DualSolution:
        values = score_rows(storage, tube.coef, tube.coef[:, -1])[0][0]
        w = tube.coef[0, :-1]
        losses = np.maximum(np.abs(targets - values) - tube.epsilon, 0)
        primal = float(w @ w / 2 + np.einsum("i,i", costs, losses) + budget * tube.epsilon)
        dual = min(primal, float(tube.dual_at_zero - epsilon * np.abs(tube.beta).sum()))
        gap = 1 - dual / primal if primal else 0.0
        signs = np.sign(tube.beta)
        beta = signs * _on_bounds(np.abs(tube.beta), signs, costs)
        certificate = Certificate(primal, dual, gap, gap <= settings.tol)
        norm = float(np.linalg.norm(w))
        intercept = float(tube.coef[0, -1])
        return DualSolution(beta, values, intercept, norm, n_iter, certificate, (DualRoute.PRIMAL,), None, w)

    narrow = fit_tube(epsilon)
    if not budget or np.abs(narrow.beta).sum() <= budget:
        return solution_of(narrow)
    # The ν-machine's ε is the one at which Σ|β| meets the budget. A mixture of two tubes that bracket it meets the
    # budget exactly, and by concavity its dual objective is at least the mixture of theirs.
    wide = _Tube(float(np.abs(targets).max()), np.zeros_like(narrow.coef), np.zeros(len(targets)), 0.0)
    for _ in range(_MAX_TUBES):
        most = np.abs(narrow.beta).sum()
        least = np.abs(wide.beta).sum()
        share = (budget - least) / (most - least)
        solution = solution_of(
            _Tube(*(share * one + (1 - share) * other for one, other in zip(narrow, wide, strict=True)))
        )
        if solution.certificate.gap <= 10 * aim or n_iter >= settings.max_iter:
            break
        crossing = (narrow.dual_at_zero - wide.dual_at_zero) / (most - least)  # Of their two lower bounds.
        if not narrow.epsilon < crossing < wide.epsilon:
            break
        tube = fit_tube(crossing, narrow.coef / unit)
        narrow, wide = (tube, wide) if np.abs(tube.beta).sum() > budget else (narrow, tube)
    return solution


def _on_bounds(alpha: Array, signs: Array, costs: Array) -> Array:
    """Put α exactly on the bounds that it nearly reaches, and let the free variables keep the classes balanced."""
    landed = np.where(alpha > (1 - _AT_BOUND) * costs, costs, alpha)
    room = np.minimum(landed, costs - landed)
    excess = np.einsum("i,i", signs, landed)
    if excess and abs(excess) < room.sum():
        return np.asarray(landed - signs * room * (excess / room.sum()))
    return alpha if abs(excess) > 1e-12 * landed.sum() else landed
