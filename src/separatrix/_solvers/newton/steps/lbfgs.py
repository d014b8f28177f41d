"""Steps for a smooth objective: L-BFGS (Nocedal, 1980) on a preconditioner that is rebuilt when it goes stale.

A fresh, exact Hessian makes this Newton's method. A sampled, partial or old one is corrected by the L-BFGS pairs,
and is rebuilt once the sweeps spent on slow progress have cost about as much as it did.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.penalty import inner
from separatrix._rows.linear.protocol import Solve
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief, compiled_without_allocation
from separatrix._runtime.simd import at
from separatrix._solvers.newton.plan import Preconditioner, Route
from separatrix._solvers.newton.preconditioners import build_preconditioner, choose_preconditioner
from separatrix._solvers.newton.problem import Point, Problem, Step, about_mean
from separatrix._solvers.newton.run import Run
from separatrix._solvers.newton.steps.exact import QuadraticModel

_MEMORY = 40  # Pairs.
_SHORT_MEMORY = 10  # For more coefficients than `_LARGE_SIZE`, whose pairs would cost more than a sweep.
_LARGE_SIZE = 20_000
# A step is slow if it leaves more than this share of the last one's decrement. Near the optimum, what slows a
# sampled Hessian is its noise, which the pairs mend and a new sample would not.
_SLOW = 0.02
_SLOW_IF_NOISY = 0.2
_NOISY_DECREMENT = 0.1
# A Hessian that must be rebuilt this near to the optimum, or this often, had too few rows.
_SETTLED_DECREMENT = 1e-4
_MANY_BUILDS = 8
# A Hessian also had too few rows if its first step was cut to less than this.
# A diagonal's first step is cut far more if the columns are correlated.
_OVERSHOOT = 0.7
_CORRELATED_OVERSHOOT = 0.05
_CORRELATED_CRAWL = 30  # The iterations that the diagonal would then waste. They are counted as spent at once.
_LEAST_WAIT = 4  # Iterations for which a partial preconditioner is kept.


class _Built(NamedTuple):
    kind: Preconditioner
    solve: Solve
    exact_part: QuadraticModel | None
    due: float  # What the fit will have spent when it may be replaced.


class Lbfgs:
    """With `exact_columns`, an exact Newton step in those is added to the preconditioner's."""

    def __init__(self, problem: Problem, run: Run, exact_columns: Array | None = None) -> None:
        size = run.plan.shape.size
        self._run = run
        self._exact_columns = exact_columns
        self._history = np.empty((_MEMORY if size < _LARGE_SIZE else _SHORT_MEMORY, 3, size))
        self._scratch = np.empty((2, len(self._history)))
        self._solved = np.empty(0)  # The preconditioned gradient at the present point.
        self._n_pairs = 0
        self._age = 0  # Steps since the preconditioner was built.
        self._sample_scale = 1.0  # Of the Hessian's sample of rows. It doubles when the steps are poor.
        self._is_correlated = False
        self._stepping_cost = 0.0
        self.spent = 0.0
        run.record(Route.LBFGS)
        self.restart(problem)

    def restart(self, problem: Problem) -> None:
        """Turn to a related problem, remembering how hard the last one was."""
        self._problem = problem
        self._built: _Built | None = None
        self._n_builds = 0
        self._last_decrement = math.inf

    def propose(self, point: Point) -> Step:
        kind, _, _, due = self._built or self._rebuild(point)
        step = self._step(point, kind)
        is_noisy = kind.is_sampled and step.decrement < _NOISY_DECREMENT * point.value
        is_slow = not 0 < step.decrement < (_SLOW_IF_NOISY if is_noisy else _SLOW) * self._last_decrement
        if is_slow and self._age and (self._stepping_cost >= due or not step.decrement > 0):
            is_settled = step.decrement < _SETTLED_DECREMENT * point.value
            if kind.is_complete and (is_settled or self._n_builds > _MANY_BUILDS):
                self._sample_scale *= 2
            step = self._step(point, self._rebuild(point).kind)
        self._last_decrement = step.decrement
        return step

    def learn(self, old: Point, new: Point, length: float) -> None:
        """Take note of a step, which was `length` times the proposed one."""
        if self._built is None:
            return
        plan = self._run.plan
        is_complete = self._built.kind.is_complete
        if length < _OVERSHOOT and not self._age and is_complete and not plan.is_piecewise:
            self._sample_scale *= 2
        if length < _CORRELATED_OVERSHOOT and not (self._age or is_complete or self._is_correlated):
            self._is_correlated = True
            self._built = None
            self._stepping_cost += _CORRELATED_CRAWL * plan.iteration_cost
            return
        solved = self._precondition(self._built, new)
        before = old.coef.ravel(), old.gradient.ravel(), self._solved.ravel()
        after = new.coef.ravel(), new.gradient.ravel(), solved.ravel()
        self._n_pairs += _remember(before, after, self._history[self._n_pairs % len(self._history)])
        self._solved = solved
        self._age += 1
        cost = (1 if length == 1 else 2) * plan.iteration_cost
        self._stepping_cost += cost
        self.spent += cost

    def _rebuild(self, point: Point) -> _Built:
        problem = self._problem
        plan = self._run.plan
        last = self._built and self._built.kind
        self._built = None  # A factor can take hundreds of megabytes.
        if (
            last
            and last.route == Route.HESSIAN
            and last.n_rows == math.inf
            and last.dtype == np.float64
            and not plan.counts_curved_rows
        ):
            kind = last  # There is none better.
        else:
            spent = self._stepping_cost
            kind = choose_preconditioner(problem, plan, spent, self._sample_scale, is_correlated=self._is_correlated)
        self._run.record(kind.route)
        # A partial one relies on its pairs, so they are thrown away ever less often.
        partial_wait = max(kind.cost, self._stepping_cost, _LEAST_WAIT * plan.iteration_cost)
        wait = kind.cost / 2 if kind.is_complete else partial_wait
        exact_part = None if self._exact_columns is None else QuadraticModel.at(problem, point, self._exact_columns)
        self._built = _Built(kind, build_preconditioner(problem, plan, kind), exact_part, self._stepping_cost + wait)
        self._solved = self._precondition(self._built, point)
        self._n_pairs = self._age = 0
        self._n_builds += 1
        self.spent += kind.cost
        return self._built

    def _precondition(self, built: _Built, point: Point) -> Array:
        solved = about_mean(self._problem.uncentred(built.solve(self._problem.centred(point.gradient))))
        if built.exact_part is not None:
            solved -= built.exact_part.minimum(point.coef, point.gradient)[0].direction
        return np.ascontiguousarray(solved)

    def _step(self, point: Point, kind: Preconditioner) -> Step:
        step = -self._solved
        if self._n_pairs:
            rescales = not (kind.is_complete and self._run.plan.is_piecewise)  # One kink would shrink every step.
            _two_loops(self._history, self._n_pairs, rescales, -point.gradient.ravel(), step.ravel(), self._scratch)
        return Step(step, -inner(step, point.gradient))


@compiled_brief
def _remember(before: tuple[Array, ...], after: tuple[Array, ...], pair: Array) -> bool:
    """Store the three differences, unless the objective failed to curve upwards between the points."""
    curvature = 0.0
    for j in range(pair.shape[1]):
        curvature += (at(after[0], j) - at(before[0], j)) * (at(after[1], j) - at(before[1], j))
    for line in range(3 if curvature > 0 else 0):
        for j in range(pair.shape[1]):
            pair[line, j] = at(after[line], j) - at(before[line], j)
    return curvature > 0


@compiled_without_allocation
def _two_loops(history: Array, n_pairs: int, rescales: bool, residual: Array, step: Array, scratch: Array) -> None:
    """The L-BFGS recursion. A pair holds a step, its change of gradient, and that change preconditioned.

    The preconditioner is linear, so the stored results stand in for applying it again.
    """
    oldest = max(0, n_pairs - len(history))
    scale = 1.0
    for number in range(n_pairs - 1, oldest - 1, -1):
        pair = number % len(history)
        curvature = along = expected = 0.0
        for j in range(len(step)):
            curvature += history[pair, 0, j] * history[pair, 1, j]
            along += history[pair, 0, j] * residual[j]
            expected += history[pair, 1, j] * history[pair, 2, j]
        if rescales and number == n_pairs - 1 and expected > 0:
            scale = curvature / expected
        scratch[0, pair] = curvature
        scratch[1, pair] = along / curvature
        along = along / curvature
        for j in range(len(step)):
            residual[j] -= along * history[pair, 1, j]
            step[j] -= along * history[pair, 2, j]
    for j in range(len(step)):
        step[j] *= scale
    for number in range(oldest, n_pairs):
        pair = number % len(history)
        along = 0.0
        for j in range(len(step)):
            along += history[pair, 1, j] * step[j]
        along = scratch[1, pair] - along / scratch[0, pair]
        for j in range(len(step)):
            step[j] += along * history[pair, 0, j]
