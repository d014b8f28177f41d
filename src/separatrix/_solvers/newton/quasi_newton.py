"""Steps for a smooth objective: L-BFGS on top of a preconditioner that is rebuilt when it goes stale.

A fresh, exact Hessian makes this Newton's method. A sampled, partial or old one is corrected by the
L-BFGS pairs, and is rebuilt once the sweeps spent on slow progress have cost about as much as it did.
"""

import math

import numpy as np

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief, compiled_without_allocation
from separatrix._runtime.simd import at
from separatrix._solvers.newton.cholesky import Solve
from separatrix._solvers.newton.preconditioners import Ladder
from separatrix._solvers.newton.problem import PYTHON_COST, Point, Problem


class QuasiNewton:
    def __init__(self, problem: Problem) -> None:
        self._memory = 40 if problem.size < 20_000 else 10
        self._history = np.empty((self._memory, 3, problem.size))  # Step, change of gradient, its solve.
        self._scratch = np.empty((2, self._memory))
        self._spent, self._effort, self._due = 0.0, 1.0, 0.0
        self._solved, self._n_pairs, self._age, self._is_complete = np.empty(0), 0, 0, False
        self._is_correlated = self._is_sampled = False
        self.restart(problem)

    def restart(self, problem: Problem) -> None:
        """Turn to a related problem, remembering how hard the last one was."""
        self._problem, self._n_builds, self._previous = problem, 0, math.inf
        self._ladder, self._sweep_cost = Ladder(problem), problem.rows.costs.sweep + PYTHON_COST + 10 * problem.size
        self._solve: Solve | None = None

    def propose(self, point: Point) -> tuple[Array, float]:
        """A step, and the decrease that its slope promises."""
        if self._solve is None:
            self._rebuild(point)
        step, decrement = self._step(point)
        # Near the optimum, what slows a sampled Hessian is its noise, which the pairs mend and a new one would not.
        is_noisy = self._is_sampled and decrement < 0.1 * point.value
        is_slow = not 0 < decrement < (0.2 if is_noisy else 0.02) * self._previous
        if is_slow and self._age and (self._spent >= self._due or not decrement > 0):
            if self._is_complete and (decrement < 1e-4 * point.value or self._n_builds > 8):
                self._effort *= 2
            self._rebuild(point)
            step, decrement = self._step(point)
        self._previous = decrement
        return step, decrement

    def learn(self, old: Point, new: Point, length: float) -> None:
        if self._solve is None:
            return
        if length < 0.7 and not self._age and self._is_complete and not self._problem.is_hinge:
            self._effort *= 2
        if length < 0.05 and not (self._age or self._is_complete or self._is_correlated):
            # A fresh diagonal overshoots so far only if the columns are correlated, and then it would crawl.
            self._is_correlated, self._solve, self._spent = True, None, self._spent + 30 * self._sweep_cost
            return
        solved = self._precondition(self._solve, new.gradient)
        before = old.coef.ravel(), old.gradient.ravel(), self._solved.ravel()
        after = new.coef.ravel(), new.gradient.ravel(), solved.ravel()
        self._n_pairs += _remember(before, after, self._history[self._n_pairs % self._memory])
        self._solved, self._age = solved, self._age + 1
        self._spent += (1 if length == 1 else 2) * self._sweep_cost

    def _rebuild(self, point: Point) -> None:
        self._solve = None  # A factor can take hundreds of megabytes.
        rung = self._ladder.choose(
            max(10 * self._sweep_cost, self._spent), self._effort, is_correlated=self._is_correlated
        )
        self._solve, self._is_complete, self._is_sampled = rung.build(), rung.is_complete, rung.is_sampled
        self._solved = self._precondition(self._solve, point.gradient)
        self._n_pairs, self._age, self._n_builds = 0, 0, self._n_builds + 1
        # A partial one relies on its pairs, so they are thrown away ever less often.
        wait = rung.cost / 2 if rung.is_complete else max(rung.cost, self._spent, 4 * self._sweep_cost)
        self._due = self._spent + wait

    def _precondition(self, solve: Solve, gradient: Array) -> Array:
        step = self._problem.uncentred(solve(self._problem.centred(gradient)))
        if len(step) > 1:  # The optimum sums to zero over the classes, so never leave that subspace.
            step -= step.sum(axis=0) / len(step)
        return np.ascontiguousarray(step)

    def _step(self, point: Point) -> tuple[Array, float]:
        step = -self._solved
        if self._n_pairs:
            rescales = not (self._is_complete and self._problem.is_hinge)  # One kink would shrink every step.
            _two_loops(self._history, self._n_pairs, rescales, -point.gradient.ravel(), step.ravel(), self._scratch)
        return step, -inner(step, point.gradient)


@compiled_brief
def _remember(before: tuple[Array, ...], after: tuple[Array, ...], pair: Array) -> bool:
    """Store the three differences, unless the objective failed to bend upwards between the points."""
    bend = 0.0
    for j in range(pair.shape[1]):
        bend += (at(after[0], j) - at(before[0], j)) * (at(after[1], j) - at(before[1], j))
    for line in range(3 if bend > 0 else 0):
        for j in range(pair.shape[1]):
            pair[line, j] = at(after[line], j) - at(before[line], j)
    return bend > 0


@compiled_without_allocation
def _two_loops(history: Array, n_pairs: int, rescales: bool, residual: Array, step: Array, scratch: Array) -> None:
    """The L-BFGS recursion. Solves are linear, so the stored ones stand in for a new one."""
    oldest, scale = max(0, n_pairs - len(history)), 1.0
    for number in range(n_pairs - 1, oldest - 1, -1):
        pair = number % len(history)
        bend = along = expected = 0.0
        for j in range(len(step)):
            bend += history[pair, 0, j] * history[pair, 1, j]
            along += history[pair, 0, j] * residual[j]
            expected += history[pair, 1, j] * history[pair, 2, j]
        if rescales and number == n_pairs - 1 and expected > 0:
            scale = bend / expected
        scratch[0, pair], scratch[1, pair], along = bend, along / bend, along / bend
        for j in range(len(step)):
            residual[j] -= along * history[pair, 1, j]
            step[j] -= along * history[pair, 2, j]
    for j in range(len(step)):
        step[j] *= scale
    for number in range(oldest, n_pairs):
        pair, along = number % len(history), 0.0
        for j in range(len(step)):
            along += history[pair, 1, j] * step[j]
        along = scratch[1, pair] - along / scratch[0, pair]
        for j in range(len(step)):
            step[j] += along * history[pair, 0, j]
