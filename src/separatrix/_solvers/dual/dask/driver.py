"""The driver's side of one pair of classes: it judges the whole problem, and solves each working set."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.part import stacked
from separatrix._runtime import progress
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.dual.dask.shares import Change, Proposal
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.desks import open_desks
from separatrix._solvers.dual.newton import NewtonDecomposition, newton_nanoseconds, smo_nanoseconds
from separatrix._solvers.dual.problem import Machine, Settings, most_mass
from separatrix._solvers.dual.state import BETA, DIAGONAL, LOWER, UPPER, Balance, Dual, balance
from separatrix._solvers.dual.verdict import judge_sums

_STALLS = 8  # Rounds without gain, after which only rounding error is left.


class Driver:
    def __init__(self, kernel: Kernel, settings: Settings, n_variables: int, largest_diagonal: float) -> None:
        self.kernel, self.settings, self.n_variables = kernel, settings, n_variables
        self.convex, self.most_mass = kernel.is_positive_semidefinite, most_mass(np.array([largest_diagonal]))
        self.steps = self.stalls = 0
        self.crawls, self.best, self.least_violation = False, -math.inf, math.inf
        self.support, self.beta, self.w = np.empty(0, np.intp), np.empty(0), 0.0

    def advance(self, state: Balance, proposals: Sequence[Proposal]) -> Change | None:
        """The next change, or None once the problem is solved."""
        mass, square, excess, squares = np.sum([proposal.terms for proposal in proposals], axis=0).tolist()
        self.verdict = judge_sums(state, (mass, square, excess), self.most_mass, self.settings, self.convex)
        progress.report("Fitting", self.verdict.gap)
        self._note_progress(mass - square / 2, state.violation)
        if self.verdict.error <= self.settings.aim or self.steps >= self.settings.most_steps or self.stalls > _STALLS:
            self.verdict = self.verdict.with_rounding(squares, self.settings.tol)
            return None
        # The rows that were not offered will move the target, unless they are all settled.
        ambition = 0.01 if all(proposal.is_complete for proposal in proposals) else 0.3
        goal = max(0.9 * self.verdict.goal(self.settings.aim, by_class=False), ambition * state.violation)
        return self._solve(proposals, goal)

    def _note_progress(self, objective: float, violation: float) -> None:
        gained = objective > self.best + 1e-13 * abs(objective) or violation < self.least_violation / 2
        self.stalls += not gained
        self.best, self.least_violation = max(self.best, objective), min(self.least_violation, violation)

    def _solve(self, proposals: Sequence[Proposal], goal: float) -> Change:
        X, table = stacked([one.X for one in proposals]), np.hstack([one.table for one in proposals])
        numbers = np.concatenate([one.numbers for one in proposals])
        is_positive = np.concatenate([one.is_positive for one in proposals])
        rows, costs = BuiltInRows(X, self.kernel), table[UPPER] - table[LOWER]
        table[DIAGONAL] = rows.diagonal
        settings = self.settings._replace(polish=self.settings.polish or self.stalls > 0 or self.crawls)
        weights = np.ones(len(costs)) if math.isinf(settings.C) else costs / settings.C
        workshop = open_desks(rows, [np.flatnonzero(is_positive), np.flatnonzero(~is_positive)], weights, settings)
        with workshop.pair(0, 1) as descent:
            assert isinstance(descent, Descent)
            dual, is_real = Dual(table.take(descent.members, axis=1), descent.split, False), workshop.weights(0, 1) > 0
            dual.table[[BETA, LOWER, UPPER]] *= is_real
            self._descend(descent, dual, goal)
        members, beta = descent.members[is_real], dual.table[BETA, is_real]
        steps = beta - table[BETA, members]
        moved = np.flatnonzero(steps)
        return self._record(numbers[members[moved]], beta[moved], X[members[moved]], steps[moved])

    def _descend(self, descent: Descent, dual: Dual, goal: float) -> None:
        count, taken = len(descent.members), 0
        while (state := balance(dual)).violation >= goal and (left := self.settings.most_steps - self.steps) > 0:
            self.crawls |= self.convex and smo_nanoseconds(count, taken) > newton_nanoseconds(count, state.free)
            if self.crawls:
                self.steps += NewtonDecomposition(descent, state.free).improve(dual, state, goal, min(left, 200)).steps
                return
            allowance = min(left, max(20_000, 2 * count))
            steps = descent.improve(dual, state, goal, allowance).steps
            self.steps, taken = self.steps + steps, taken + steps
            if steps < allowance:
                return

    def _record(self, numbers: Array, beta: Array, vectors: Matrix, steps: Array) -> Change:
        kept, used = ~np.isin(self.support, numbers), beta != 0
        self.support, self.beta = np.append(self.support[kept], numbers[used]), np.append(self.beta[kept], beta[used])
        if not self.kernel.is_linear:
            return Change(numbers, beta, vectors, steps)
        # The steps sum to zero, so any origin will do, and one among the rows keeps the digits.
        w = steps @ (vectors if sp.issparse(vectors) else vectors - vectors[:1].astype(np.float64))
        self.w = self.w + w
        return Change(numbers, beta, w[None], None)

    def machine(self, width: int) -> Machine:
        """Its examples are row numbers in the whole collection."""
        divisor, intercept, norm = self.verdict.scaling()
        coef = (np.zeros(width) + self.w) / divisor if self.kernel.is_linear else None
        certificate = self.verdict.certificate(self.settings.tol)
        return Machine(self.support, self.beta / divisor, coef, intercept, norm, self.steps, (), certificate)
