"""The support vector machine of one pair of classes, solved and certified.

It descends, corrects the gradient, and judges. Where single precision stops gaining it goes on in
double, and where SMO crawls it goes on with Newton's method.
"""

import math

import numpy as np

from separatrix._runtime import progress
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.correction import Correction
from separatrix._solvers.dual.decomposition import WORKING_SET, PreciseDecomposition, product_rounding
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.newton import NewtonDecomposition, newton_nanoseconds, smo_nanoseconds
from separatrix._solvers.dual.problem import Settings, Solution, feasible_point, pose
from separatrix._solvers.dual.state import BETA, DIAGONAL, GRADIENT, LOWER, UPPER, Dual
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
        self.verdict, self.best = judge(dual, settings, descent.rows.convex), -math.inf

    def run(self) -> Solution:
        settings, aim = self.settings, self.settings.aim
        # It is no use converging below the error of single precision before that has been corrected.
        target = rough_aim = max(aim, min(0.1, self._typical_error()))
        while True:
            exhausted = self.steps >= settings.most_steps or self.stalls >= _STALLS
            if exhausted or self.verdict.error <= target:
                if settings.certify or rough_aim > aim:
                    self._correct(self.verdict.mass)
                if exhausted or self.verdict.error <= aim:
                    break
                target = aim
            self._choose_descent()
            self._descend(target)
        if settings.nu is not None and self.steps < settings.most_steps and not self.verdict.error < 1:
            raise self._no_margin()
        return self.verdict.solution(self.dual, self.steps, settings.tol)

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
        if descent.rows.convex and (crawls or (self.stalls and self._is_precise)):
            self.descent = NewtonDecomposition(descent, free)
        elif not self._is_precise and (self.stalls or self.correction.rounds > _CORRECTIONS):
            self.descent = PreciseDecomposition(descent, WORKING_SET)
        else:
            return
        self.stalls, self.best = 0, -math.inf
        self._correct(math.inf)

    def _descend(self, target: float) -> None:
        before, most_steps = self.verdict, min(self.settings.most_steps - self.steps, self._allowance())
        goal = before.goal(target, by_class=self.dual.by_class)
        run = self.descent.improve(self.dual, before.state, goal, most_steps)
        self.steps += run.steps
        self.correction.drift += run.drift
        self.verdict = judge(self.dual, self.settings, self.descent.rows.convex)
        if self.settings.nu is not None and self._has_vanished():
            raise self._no_margin()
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
        """Whether w is lost in rounding error."""
        noise = 1e-14 * self.dual.table[DIAGONAL].max() * np.square(self.dual.table[BETA]).sum()
        return bool(self._is_precise and self.descent.rows.convex and self.verdict.square <= noise)

    def _no_margin(self) -> ValueError:
        return ValueError(f"With nu={self.settings.nu} the classes overlap too much to leave any margin. Raise nu.")
