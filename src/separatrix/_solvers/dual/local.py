"""A QP whose variables are all in this process, and the methods that it may go through.

It starts with SMO. Where single precision stops gaining it goes on in double. Where SMO crawls it goes on with
Newton's method, from an interior-point start if the kernel's rank is low.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.decomposition import DoubleStore
from separatrix._solvers.dual.gap import (
    NU_MARGIN,
    THINNEST_MARGIN,
    Status,
    StoppingRule,
    WorstCase,
    objective_noise,
    proved,
    status_of,
    worst_case,
)
from separatrix._solvers.dual.interior import interior_point
from separatrix._solvers.dual.low_rank import LowRank
from separatrix._solvers.dual.newton import NewtonStore
from separatrix._solvers.dual.plan import DualRoute, Routes
from separatrix._solvers.dual.qp import BETA, DIAGONAL, GRADIENT, LOWER, QP, TARGET, UPPER, make_feasible
from separatrix._solvers.dual.refine import Refiner
from separatrix._solvers.dual.solve import solve_dual
from separatrix._solvers.dual.store import KernelStore, precision_routes

_NOISE_SAMPLE = 64  # Variables from which the noise is estimated. It decides when to correct, and never what is proved.
_REMAINDER_SHARE = 1e-3  # Of the margin: how far what a low-rank factor leaves of one variable may move its row.
_FACTOR_BYTES = 24  # For each of its entries, with two copies.
# A ν-SVM with this many rows exactly on its margin, far more than it has columns, is threading its boundary through
# noise. If even that leaves a margin this thin, it is refused. Following it to `THINNEST_MARGIN` would take minutes.
_MANY_FREE = 400
_FREE_PER_COLUMN = 10
_THINNEST_AMONG_NOISE = 3e-4


class NoMarginError(Exception):
    """The ν-SVM leaves no margin that can be resolved."""


class DualSolution(NamedTuple):
    beta: Array
    values: Array  # Of the decision function at each variable's example, in the working precision.
    intercept: float
    norm: float  # ‖w‖
    n_iter: int
    certificate: Certificate
    routes: Routes
    qp: QP | None  # At its last point, from which a similar problem can start.
    w: Array | None = None  # If the solver found it directly.

    def figures(self) -> tuple[float, ...]:
        """As in `Answers`."""
        proof = self.certificate
        return self.intercept, self.norm, self.n_iter, proof.primal, proof.dual, proof.gap, proof.converged

    @staticmethod
    def constant(value: float, n_variables: int) -> "DualSolution":
        certificate = Certificate(0.0, 0.0, 0.0, converged=True)
        return DualSolution(np.zeros(n_variables), np.full(n_variables, value), value, 0.0, 0, certificate, (), None)


def solve_qp(
    store: KernelStore, qp: QP, rule: StoppingRule, nu: float | None = None, near: QP | None = None
) -> DualSolution:
    """Solve a QP that is at zero, from a point like that of `near`. See `make_feasible` for `nu`."""
    drift = 0.0
    if nu or near:
        start = _feasible_start(qp, nu, near)
        # The neighbour's gradient saves work, but nothing bounds its error.
        if near and not rule.certify and np.count_nonzero(start - near.table[BETA]) < np.count_nonzero(start):
            qp.table[[GRADIENT, BETA]] = near.table[[GRADIENT, BETA]]
        drift = store.move(qp, start)
    iterate = _LocalIterate(store, qp, rule, drift)
    status, n_iter = solve_dual(iterate, rule)
    if rule.kind == NU_MARGIN and n_iter < rule.max_iter and not status.error < 1:
        raise NoMarginError
    margin, intercept, norm = status.scaling()
    values = (qp.table[TARGET] - qp.table[GRADIENT]) / margin + intercept
    certificate = status.certificate(rule.tol)
    routes = *iterate.routes, *rule_routes(rule)
    return DualSolution(qp.table[BETA] / margin, values, intercept, norm, n_iter, certificate, routes, qp)


def rule_routes(rule: StoppingRule) -> Routes:
    return (DualRoute.POLISH,) if rule.aim < rule.tol else ()


def _feasible_start(qp: QP, nu: float | None, near: QP | None) -> Array:
    """Variables that `near` has at a bound start at their own."""
    table = qp.table.copy()
    if near:
        before = near.table[BETA]
        was_at_bound = (before != 0) & (before == near.table[LOWER] + near.table[UPPER])
        table[BETA] = np.where(was_at_bound, table[LOWER] + table[UPPER], before.clip(table[LOWER], table[UPPER]))
    make_feasible(table, float(nu or 0))
    return np.asarray(table[BETA])


class _LocalIterate:
    def __init__(self, store: KernelStore, qp: QP, rule: StoppingRule, drift: float) -> None:
        self.store = store
        self.qp = qp
        self.rule = rule
        self.plan = store.plan
        self.routes = [store.route, *precision_routes(store.rows)]
        self.refiner = Refiner(store.rows, store.members, qp, drift)
        self.low_rank: LowRank | None = None
        self.n_iter = 0

    @property
    def is_rough(self) -> bool:
        return self.store.rows is not self.store.rows.precise

    @property
    def noise(self) -> float:
        if not self.is_rough:
            return 0.0
        sample = self.qp.table[:, :_NOISE_SAMPLE]
        typical_term = np.abs((sample[UPPER] - sample[LOWER]) * sample[DIAGONAL]).mean()
        # Errors add up like a random walk.
        return self.store.rows.noise * float(typical_term) * math.sqrt(len(self.store.members))

    def status(self) -> Status:
        return status_of(self.qp, self.rule)

    def objective_noise(self) -> float:
        return objective_noise(self.qp)

    def descend(self, status: Status, goal: float, max_iter: int) -> int:
        if self.rule.kind == NU_MARGIN and self.rule.is_convex and not self.is_rough and self._has_no_margin(status):
            raise NoMarginError
        if isinstance(self.store, NewtonStore):
            allowance = self.store.steps_between_checks
        else:
            allowance = max(self.plan.steps_between_checks, 2 * len(self.store.members), self.n_iter)
        progress = self.store.improve(self.qp, status.kkt, goal, min(max_iter, allowance))
        self.refiner.drift += progress.drift
        self.n_iter += progress.n_iter
        return progress.n_iter

    def _has_no_margin(self, status: Status) -> bool:
        """Whether the classes' reduced hulls nearly touch. They are at most ‖w‖ over half of Σα apart."""
        longest = math.sqrt(np.abs(self.qp.table[DIAGONAL]).max())
        distance = math.sqrt(max(status.sums.square, 0.0)) / (status.sums.linear / 2)
        has_many_free = status.kkt.n_free > max(_MANY_FREE, _FREE_PER_COLUMN * self.store.rows.traits.width)
        is_hopeless = has_many_free and status.margin < status.kkt.violation
        return distance <= longest * (_THINNEST_AMONG_NOISE if is_hopeless else THINNEST_MARGIN)

    def change_method(self, status: Status, n_iter: int, has_stalled: bool) -> bool:
        store = self.store
        plan = self.plan
        if isinstance(store, NewtonStore):
            return False
        rule = self.rule
        n_variables = len(store.members)
        n_free = status.kkt.n_free
        spent = plan.smo_nanoseconds(n_variables, n_iter)
        # Beyond `tol`, the free variables are all but known, and Newton's method needs only a few steps.
        is_polishing = rule.aim < rule.tol and status.error <= rule.tol
        suits_newton = plan.newton and (is_polishing or plan.smo_crawls(n_variables, n_free, n_iter, status.gap))
        is_margin_within_noise = rule.kind == NU_MARGIN and status.margin < plan.least_margin_to_noise * self.noise
        if (start := self._interior_start(status, spent)) is not None:
            self._restart_at(start, spent)
        elif rule.is_convex and (suits_newton or (has_stalled and not self.is_rough)):
            self.store = NewtonStore(store, n_free)
        elif self.is_rough and (has_stalled or is_margin_within_noise or self.refiner.n_rounds > plan.max_corrections):
            self.store = DoubleStore(store, plan.working_set_size)
        else:
            return False
        if self.store is not store:
            self.routes.append(self.store.route)
        while self.refiner.correct(self.status().kkt, everywhere=True):
            pass
        return True

    def _interior_start(self, status: Status, spent: float) -> Array | None:
        """It is tried for about as long as SMO has had, where the cache has room to spare."""
        store = self.store
        table = self.qp.table
        if DualRoute.INTERIOR in self.routes:
            return None
        n = len(store.members)
        cached_values = n**2 if store.route is DualRoute.CACHED else 0
        spare_bytes = store.memory.nbytes - store.memory.itemsize * cached_values
        max_rank = int(min(self.plan.affordable_rank(n, spent), spare_bytes / (_FACTOR_BYTES * n)))
        if not (self.plan.interior_start and self.rule.is_convex) or max_rank < self.plan.least_rank:
            return None
        is_long = self.n_iter >= self.plan.long_crawl
        if status.gap < self.plan.interior_above_gap and not is_long:
            return None
        self.low_rank = self.low_rank or LowRank(store.rows, store.members)
        error = 0.0 if self.rule.kind == NU_MARGIN else _REMAINDER_SHARE / (table[UPPER] - table[LOWER]).max()
        with blas_threads():
            if not self.low_rank.reaches(error, max_rank):
                return None
            # A few more ranks leave fewer variables free.
            self.low_rank.reaches(0.0, min(max_rank, len(self.low_rank.factor) + self.plan.least_rank))
            start = interior_point(self.qp, self.low_rank.factor, self.low_rank.remainder)
        # On a nearly flat optimum the start is its centre, where most rows are support vectors. SMO would find a
        # sparser point, so only a long crawl is worth that.
        is_crowded = start is not None and self.qp.is_free(start).sum() > self.plan.few_free
        return None if is_crowded and not is_long else start

    def _restart_at(self, beta: Array, spent: float) -> None:
        """With many free variables, SMO goes on from there sooner than Newton's method."""
        table = self.qp.table
        self.routes.append(DualRoute.INTERIOR)
        n_free = int(self.qp.is_free(beta).sum())
        if n_free <= self.plan.few_free or self.plan.newton_nanoseconds(len(beta), n_free) < spent:
            self.store = NewtonStore(self.store, n_free)
        table[BETA] = 0
        table[GRADIENT] = table[TARGET]
        self.refiner = Refiner(self.store.rows, self.store.members, self.qp, self.store.move(self.qp, beta))

    def corrected(self, status: Status) -> Status:
        while self.refiner.correct(status.kkt):
            status = self.status()
        return status

    def proved(self, status: Status) -> Status:
        result = self._allowing_for(self.refiner.errors(), status)
        if not result.gap > self.rule.tol >= status.gap:
            return result
        chosen, errors = self.refiner.extended_errors(status.kkt)
        if not (len(chosen) and self._allowing_for(errors, status).gap <= self.rule.tol):
            return result  # Extended precision could not vouch for it either.
        if DualRoute.EXTENDED not in self.routes:
            self.routes.append(DualRoute.EXTENDED)
        self.refiner.extend(chosen)
        return self._allowing_for(self.refiner.errors(), self.status())

    def _allowing_for(self, errors: Array, status: Status) -> Status:
        return proved(status, WorstCase(*worst_case(self.qp.table, status.kkt.intercepts, errors)), self.rule)
