"""The support vector machine of one pair of classes, solved and certified.

It descends, corrects the gradient, and judges. Where single precision stops gaining it goes on in
double, and where SMO crawls it goes on with Newton's method, from an interior-point start if the rank is low.
"""

import math

import numpy as np

from separatrix._runtime import progress
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.correction import Correction
from separatrix._solvers.dual.decomposition import WORKING_SET, PreciseDecomposition, product_rounding
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.interior import affordable_rank, interior_point
from separatrix._solvers.dual.low_rank import LowRank
from separatrix._solvers.dual.newton import NewtonDecomposition, newton_nanoseconds, smo_nanoseconds
from separatrix._solvers.dual.problem import Settings, Solution, feasible_point, most_mass, pose
from separatrix._solvers.dual.state import BETA, DIAGONAL, GRADIENT, LOWER, UPPER, Dual, rounding_squares
from separatrix._solvers.dual.verdict import judge

_CORRECTIONS = 4  # If single precision needs more, it is not converging.
_STALLS = 5  # Descents without gain, after which only rounding error is left.


def solve(descent: Descent, weights: Array, settings: Settings, start: Solution | None = None) -> Solution:
    """Solve with 0 ≤ α ≤ C × `weights`. `start` may be the solution under other weights or another C."""
    dual, drift = pose(descent.rows.diagonal.take(descent.members), descent.split, weights, settings), 0.0
    if start is not None or settings.nu is not None:
        beta = feasible_point(dual, settings, start and start.dual)
        # The neighbour's gradient saves work, but nothing bounds its error.
        if start and not settings.certify and np.count_nonzero(beta - start.dual.table[BETA]) < np.count_nonzero(beta):
            dual.table[[GRADIENT, BETA]] = start.dual.table[[GRADIENT, BETA]]
        descent.move(dual, beta)
        drift = product_rounding(descent.rows, dual, np.abs(beta).sum())
    return _Solver(descent, dual, settings, drift).run()


class _Solver:
    def __init__(self, descent: Descent, dual: Dual, settings: Settings, drift: float) -> None:
        self.descent, self.dual, self.settings = descent, dual, settings
        self.correction = Correction(descent, dual, drift)
        self.steps = self.stalls = 0
        self.low_rank: LowRank | None = None
        self.verdict, self.best = judge(dual, settings, descent.rows.convex), -math.inf

    def run(self) -> Solution:
        settings, aim = self.settings, self.settings.aim
        # It is no use converging below the error of single precision before that has been corrected.
        target = rough_aim = max(aim, min(0.1, self._typical_error()))
        while True:
            exhausted = self.steps >= settings.most_steps or self.stalls >= _STALLS
            if exhausted or self.verdict.error <= target:
                if settings.certify or rough_aim > aim:
                    self._correct(np.abs(self.dual.table[BETA]) @ self.descent.rows.magnitudes[self.descent.members])
                if exhausted or self.verdict.error <= aim:
                    break
                target = aim
            self._choose_descent()
            if self.settings.nu is not None and self._has_vanished():
                raise self._no_margin()
            self._descend(target)
        if settings.nu is not None and self.steps < settings.most_steps and not self.verdict.error < 1:
            raise self._no_margin()
        verdict = self.verdict.with_rounding(rounding_squares(self.dual), settings.tol)
        return verdict.solution(self.dual, self.steps, settings.tol)

    @property
    def _is_precise(self) -> bool:
        return self.descent.rows is self.descent.rows.precise

    def _typical_error(self) -> float:
        """Errors in single precision add up like a random walk."""
        if self._is_precise:
            return 0.0
        table = self.dual.table
        first = (table[UPPER, :64] - table[LOWER, :64]) * table[DIAGONAL, :64]
        return 5e-7 * float(first.sum()) / len(first) * math.sqrt(table.shape[1])

    def _correct(self, mass: float) -> None:
        while self.correction.apply(self.verdict.state, mass):
            self.verdict = judge(self.dual, self.settings, self.descent.rows.convex)
            self.best = self.best if self._is_precise else self._objective()

    def _objective(self) -> float:
        return self.verdict.mass * (self.settings.nu is None) - self.verdict.square / 2

    def _choose_descent(self) -> None:
        descent, count = self.descent, len(self.descent.members)
        if isinstance(descent, NewtonDecomposition) or not self.steps + self.stalls:
            return
        # Change method once SMO has taken as long as Newton's would for the same progress.
        spent, free = smo_nanoseconds(count, self.steps), self.verdict.state.free
        crawls = spent > max(0.1, 1 - self.verdict.gap) * newton_nanoseconds(count, free)
        is_blurred = self.dual.by_class and self.verdict.margin < 10 * self._typical_error()
        if (beta := self._low_rank_start(spent)) is not None:
            is_free = (beta > self.dual.table[LOWER]) & (beta < self.dual.table[UPPER])
            self.descent = NewtonDecomposition(descent, int(is_free.sum()))
            self._restart_at(beta)
        elif descent.rows.convex and (crawls or (self.stalls and self._is_precise)):
            self.descent = NewtonDecomposition(descent, free)
        elif not self._is_precise and (self.stalls or is_blurred or self.correction.rounds > _CORRECTIONS):
            self.descent = PreciseDecomposition(descent, WORKING_SET)
        else:
            return
        self.stalls, self.best = 0, -math.inf
        self._correct(math.inf)

    def _low_rank_start(self, spent: float) -> Array | None:
        """It is tried for about as long as SMO has had, where the cache has room to spare."""
        descent, table = self.descent, self.dual.table
        count = len(descent.members)
        spare = descent.memory.nbytes - (0 if descent.rows.is_cheap else descent.memory.itemsize * count**2)
        most, is_near = min(affordable_rank(count, spent), spare // (24 * count)), self.verdict.gap < 0.01
        if is_near or most < 100 or math.isinf(self.settings.C) or not descent.rows.convex:
            return None
        self.low_rank = self.low_rank or LowRank(descent.rows, descent.members)
        error = 0.0 if self.dual.by_class else 1e-3 / (table[UPPER] - table[LOWER]).max()
        if not self.low_rank.reaches(error, most):
            return None
        return interior_point(self.dual, self.low_rank.factor, self.low_rank.remainder)

    def _restart_at(self, beta: Array) -> None:
        dual = self.dual
        dual.table[BETA], dual.table[GRADIENT] = 0, np.where(np.arange(len(beta)) < dual.split, 1, -1)
        self.descent.move(dual, beta)
        self.correction = Correction(self.descent, dual, product_rounding(self.descent.rows, dual, np.abs(beta).sum()))
        self.verdict = judge(dual, self.settings, convex=True)

    def _descend(self, target: float) -> None:
        before, most_steps = self.verdict, min(self.settings.most_steps - self.steps, self._allowance())
        goal = before.goal(target, self.dual.by_class)
        run = self.descent.improve(self.dual, before.state, goal, most_steps)
        self.steps += run.steps
        self.correction.drift += run.drift
        self.verdict = judge(self.dual, self.settings, self.descent.rows.convex)
        objective = self._objective()
        gained = objective > self.best + 1e-13 * abs(objective)
        self.stalls += not (gained or self.verdict.state.violation < before.state.violation / 2)
        self.best = max(self.best, objective)
        progress.report("Fitting", self.verdict.gap)

    def _allowance(self) -> int:
        """The steps to take before looking again at whether the method suits the problem."""
        if isinstance(self.descent, NewtonDecomposition):
            return 8 if len(self.descent.members) <= self.descent.size else 100
        return max(20_000, 2 * len(self.descent.members), self.steps)

    def _has_vanished(self) -> bool:
        """Whether the classes' reduced hulls are too close to tell apart."""
        noise = (self.verdict.mass / 2) ** 2 / most_mass(self.dual.table[DIAGONAL])
        return bool(self._is_precise and self.descent.rows.convex and self.verdict.square <= noise)

    def _no_margin(self) -> ValueError:
        return ValueError(f"With nu={self.settings.nu} the classes overlap too much to leave any margin. Raise nu.")
