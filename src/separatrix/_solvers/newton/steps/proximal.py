"""Steps for an objective with an L1 penalty: proximal Newton (Lee, Sun and Saunders, 2014) on a working set."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.penalty import inner
from separatrix._rows.linear.hessian import score_pairs
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.plan import PYTHON_COST, Route, is_sharp
from separatrix._solvers.newton.problem import Point, Problem, Step
from separatrix._solvers.newton.run import Run
from separatrix._solvers.newton.sampling import sample_by_curvature
from separatrix._solvers.newton.steps.lasso import FINEST_ACCURACY, solve_lasso
from separatrix._solvers.newton.steps.working_set import kkt_violations, of_coefficients, working_set

# The Hessian and the factor of its support must both fit the workspace, beside the Gram matrices.
_MOST_IN_DOUBLE = 4400
_MOST_IN_SINGLE = 7000
# So few coefficients and columns all make the working set, since choosing among them would save nothing.
_FEW_COEFFICIENTS = 700
_FEW_COLUMNS = 200
# The share of its gain that a step may leave. Far from the optimum the quadratic model is itself rough, so this
# follows the last relative decrement, like the forcing term of Dembo, Eisenstat and Steihaug (1982).
_ROUGHEST_ACCURACY = 0.1
_SLOW = 0.02  # A step that leaves more of the last one's decrement calls for a new Hessian.
# A Hessian that must be rebuilt this near to the optimum, or this often, had too few rows.
_SETTLED_DECREMENT = 1e-4
_MANY_BUILDS = 12
_OVERSHOOT = 0.3  # A step that is cut to less calls for damping.
_FIRST_DAMPING = 1e-7
_LAST_DAMPING = 1e-12
_DAMPING_FACTOR = 10
_FLAT_DAMPING = 1e-3  # For a coefficient in which no row has curvature.
_JITTER = {4: 2e-6, 8: 1e-11}  # Of the diagonal, by the bytes of a number. It outweighs the Hessian's rounding.
_ENTRY_COST = 20  # Nanoseconds that a step spends on each entry of the Hessian.
_LEAST_GAIN = 1e-14  # After a step that gains less, the change of the gradient is rounding error.
_LEAST_CURVATURE = 0.05  # Of the expected, for an update of the Hessian.


class _Model(NamedTuple):
    """The objective's curvature and L1 strengths in the working set."""

    places: Array  # Among the flattened coefficients.
    hessian: Array
    lasso: Array
    due: float  # What the fit will have spent when it may be replaced.


class ProximalNewton:
    """The Hessian of the working set gets BFGS updates until it is worth rebuilding."""

    def __init__(self, problem: Problem, run: Run) -> None:
        run.record(Route.PROXIMAL)
        self._plan = run.plan
        self._sample_scale = 1.0  # Of the Hessian's sample of rows. It doubles when the steps are poor.
        self._damping = 0.0
        self.spent = 0.0
        self.restart(problem)

    def restart(self, problem: Problem) -> None:
        self._problem = problem
        self._model: _Model | None = None
        self._decrements = math.inf, math.inf  # Of the last step but one, and of the last.
        self._n_builds = 0

    def propose(self, point: Point) -> Step:
        gradient = self._problem.centred(point.gradient)
        earlier, last = self._decrements
        if self._model is not None and self._misses(self._model.places, point.coef, gradient):
            self._model = None
        elif self._model is not None and last > _SLOW * earlier and self.spent >= self._model.due:
            if last < _SETTLED_DECREMENT * point.value or self._n_builds > _MANY_BUILDS:
                self._sample_scale *= 2
            self._model = None  # It can take hundreds of megabytes.
        places, hessian, lasso, _ = self._model = self._model or self._build(point.coef, gradient)
        start = point.coef.take(places)
        accuracy = min(max(last / point.value, FINEST_ACCURACY), _ROUGHEST_ACCURACY)
        end = solve_lasso(hessian, gradient.take(places), start, lasso, accuracy)
        step = np.zeros(gradient.shape)
        step.put(places, end - start)
        decrement = -inner(gradient, step) - float(lasso.dot(np.abs(end) - np.abs(start)))
        self._decrements = last, decrement
        return Step(self._problem.uncentred(step), decrement)

    def _misses(self, places: Array, coef: Array, gradient: Array) -> bool:
        """Whether the coefficient that violates its optimality condition most is outside the working set."""
        if len(places) == coef.size:
            return False
        violations = kkt_violations(self._problem.penalty, coef, gradient)
        return bool(violations.max() > violations.take(places).max(initial=0))

    def _build(self, coef: Array, gradient: Array) -> _Model:
        problem = self._problem
        plan = self._plan
        rows = self._problem.rows
        if coef.size <= _FEW_COEFFICIENTS and rows.n_columns < min(_FEW_COLUMNS, rows.n_rows):
            chosen = np.ones(coef.shape, bool)
            chosen[:, -1] = rows.has_intercept
        else:
            most = _MOST_IN_SINGLE if 2 * rows.n_columns < _MOST_IN_DOUBLE else _MOST_IN_DOUBLE
            chosen = working_set(problem, coef, gradient, most)
        places = chosen.ravel().nonzero()[0]
        columns = places % (rows.n_columns + 1)
        n_columns = int(np.count_nonzero(chosen.any(axis=0)))
        n_rows = plan.hessian_rows(n_columns, 2 * self._sample_scale)
        dtype = plan.hessian_dtype(len(places), self._sample_scale, is_sharp=is_sharp(problem.loss, problem.penalty))
        for precision in dict.fromkeys([np.float32 if len(places) > _MOST_IN_DOUBLE else dtype, np.float64]):
            sampling = sample_by_curvature(rows, plan, score_pairs(rows.n_scores), n_rows, precision)
            hessian = rows.hessian(chosen, sampling, precision)
            if np.isfinite(hessian.diagonal()).all():  # Single precision may overflow.
                break
        else:
            raise NotFiniteError
        weights = of_coefficients(problem.penalty.weights, columns, rows.n_columns)
        diagonal = hessian.diagonal() * (1 + _JITTER[hessian.itemsize]) + problem.penalty.l2 * weights
        if self._damping or not diagonal.all():
            # Levenberg and Marquardt's damping, in the units of each column.
            total, _, squares = rows.moments(curved=False)
            units = np.append(np.where(squares > 0, squares, 1.0), total)[columns]
            diagonal += units * np.where(diagonal > 0, self._damping, max(self._damping, _FLAT_DAMPING))
        np.fill_diagonal(hessian, diagonal)
        cost = plan.assembly_cost(n_columns, plan.shape.n_pairs, n_rows)
        self._n_builds += 1
        self.spent += cost
        return _Model(places, hessian, problem.penalty.l1 * weights, self.spent + cost / 2)

    def learn(self, old: Point, new: Point, length: float) -> None:
        if self._model is None:
            return
        places, hessian, _, _ = self._model
        self.spent += self._plan.shape.costs.sweep + PYTHON_COST + _ENTRY_COST * hessian.size
        if length < _OVERSHOOT:
            self._damping = max(_DAMPING_FACTOR * self._damping, _FIRST_DAMPING)
            self._model = self._model._replace(due=0.0)
            self._sample_scale *= 1 if self._plan.is_piecewise else 2
        elif length == 1:
            self._damping = self._damping / _DAMPING_FACTOR if self._damping > _LAST_DAMPING else 0.0
        if new.value < old.value * (1 - _LEAST_GAIN):
            step = new.coef - old.coef
            step[:, -1] += step[:, :-1] @ self._problem.rows.centre
            change = self._problem.centred(new.gradient - old.gradient).take(places)
            _update(hessian, step.take(places), change, np.empty(len(change)))


@compiled_without_allocation
def _update(hessian: Array, step: Array, change: Array, expected: Array) -> None:
    """BFGS, unless the gradient changed by far less than was expected."""
    curvature = expected_curvature = 0.0
    for i in range(len(step)):
        total = 0.0
        for j in range(len(step)):
            total += hessian[i, j] * step[j]
        expected[i] = total
        curvature += step[i] * change[i]
        expected_curvature += step[i] * total
    for i in range(len(step) if curvature > _LEAST_CURVATURE * expected_curvature > 0 else 0):
        gained = change[i] / curvature
        lost = expected[i] / expected_curvature
        for j in range(len(step)):
            hessian[i, j] += gained * change[j] - lost * expected[j]
