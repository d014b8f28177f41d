"""Steps for an objective with an L1 penalty: proximal Newton on a working set of coefficients."""

import math

import numpy as np

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._solvers.newton.cholesky import diagonal_of
from separatrix._solvers.newton.hessian import assemble, build_cost, needs_double, sample_size, score_pairs
from separatrix._solvers.newton.lasso import solve_lasso
from separatrix._solvers.newton.problem import PYTHON_COST, NotFiniteError, Point, Problem

# The Hessian and the factor of its support must both fit the workspace.
_MOST_IN_DOUBLE = 4400
_MOST_IN_SINGLE = 7000
_MOST_COLUMNS = 4400


class ProximalNewton:
    """The Hessian of the working set gets BFGS updates until it is worth rebuilding."""

    def __init__(self, problem: Problem) -> None:
        self._effort, self._damping = 1.0, 0.0
        self.restart(problem)

    def restart(self, problem: Problem) -> None:
        self._problem, self._previous, self._before = problem, math.inf, math.inf
        self._n_free = problem.size - problem.rows.n_scores * (not problem.rows.has_intercept)
        self._places = np.empty(0, np.intp)  # Of the working set, among the flattened coefficients.
        self._hessian, self._credit, self._n_builds = np.empty((0, 0)), 0.0, 0

    def propose(self, point: Point) -> tuple[Array, float]:
        """A step, and the decrease that its slope promises."""
        problem, l1 = self._problem, self._problem.penalty.l1
        gradient = problem.centred(point.gradient)
        is_slow = self._previous > 0.02 * self._before
        misses = len(self._places) < self._n_free and self._misses(_violations(point.coef, gradient, l1))
        if not self._n_builds or misses or (is_slow and self._credit <= 0):
            if self._n_builds and not misses and (self._previous < 1e-4 * point.value or self._n_builds > 12):
                self._effort *= 2
            self._rebuild(self._working_set(point.coef, gradient))
        start, slope, step = point.coef.take(self._places), gradient.take(self._places), np.zeros(gradient.shape)
        end = solve_lasso(self._hessian, slope, start, self._strengths)
        step.put(self._places, end - start)
        decrement = -inner(gradient, step) - float(self._strengths.dot(np.abs(end) - np.abs(start)))
        self._before, self._previous = self._previous, decrement
        return problem.uncentred(step), decrement

    def _misses(self, violations: Array) -> bool:
        """Whether the coefficient that most wants to move is outside the working set."""
        return bool(violations.max() > violations.take(self._places).max(initial=0))

    def _working_set(self, coef: Array, gradient: Array) -> Array:
        """What is not zero, and as many again of the zeros that are the nearest to moving."""
        chosen, l1 = coef != 0, self._problem.penalty.l1
        if chosen.size <= 700 and chosen.shape[1] <= min(200, self._problem.rows.n_rows):
            chosen[:] = True
        else:
            violations = _violations(coef, gradient, l1)
            candidates = np.flatnonzero(~chosen & (violations > -0.2 * l1))
            chosen.flat[_largest(candidates, violations, max(100, int(chosen.sum())))] = True
            most = _MOST_IN_SINGLE if chosen.shape[1] < _MOST_COLUMNS / 2 else _MOST_COLUMNS
            kept = _largest(np.flatnonzero(chosen), violations, most)
            chosen[:] = False
            chosen.flat[kept] = True
        chosen[:, -1] = self._problem.rows.has_intercept
        if not chosen.any():
            chosen[0, 0] = True
        return chosen

    def _rebuild(self, chosen: Array) -> None:
        problem, rows = self._problem, self._problem.rows
        self._hessian = np.empty((0, 0))  # It can take hundreds of megabytes.
        self._places = chosen.ravel().nonzero()[0]
        columns = self._places % chosen.shape[1]
        n_columns, n_pairs = int(np.count_nonzero(chosen.any(axis=0))), len(score_pairs(rows.n_scores))
        samples = sample_size(rows, n_columns, 2 * self._effort)
        is_precise = needs_double(problem, len(columns), self._effort)
        dtype = np.float64 if is_precise and len(columns) <= _MOST_IN_DOUBLE else np.float32
        self._hessian, is_penalised = assemble(rows, chosen, samples, dtype), columns < rows.n_columns
        if dtype == np.float32 and not np.isfinite(self._hessian.diagonal()).all():  # It overflowed.
            self._hessian = assemble(rows, chosen, samples, np.float64)
        self._strengths, diagonal = problem.penalty.l1 * is_penalised, diagonal_of(self._hessian)
        if not math.isfinite(diagonal.item(diagonal.argmax())):
            raise NotFiniteError
        diagonal += problem.penalty.l2 * is_penalised + (1e-11 if diagonal.itemsize == 8 else 2e-6) * diagonal
        if self._damping or not diagonal.all():
            # Levenberg and Marquardt's damping, in the units of each column.
            total, _, squares = rows.moments(curved=False)
            units = np.append(np.where(squares > 0, squares, 1.0), total)[columns]
            diagonal += units * np.where(diagonal > 0, self._damping, max(self._damping, 1e-3))
        self._credit = build_cost(rows, n_columns, n_pairs, samples) / 2
        self._n_builds += 1

    def learn(self, old: Point, new: Point, length: float) -> None:
        self._credit -= self._problem.rows.costs.sweep + PYTHON_COST + 20 * self._hessian.size
        if length < 0.3:
            self._damping, self._credit = max(10 * self._damping, 1e-7), 0.0
            self._effort *= 1 if self._problem.is_hinge else 2
        elif length == 1:
            self._damping = self._damping / 10 if self._damping > 1e-12 else 0.0
        if not self._hessian.size:
            return
        step = new.coef - old.coef
        step[:, -1] += np.einsum("kj,j", step[:, :-1], self._problem.rows.centre)
        change = self._problem.centred(new.gradient - old.gradient).take(self._places)
        if new.value < old.value * (1 - 1e-14):
            _update(self._hessian, step.take(self._places), change, np.empty(len(change)))


@compiled_without_allocation
def _update(hessian: Array, step: Array, change: Array, expected: Array) -> None:
    """BFGS, unless the gradient changed by far less than was expected."""
    bend = expected_bend = 0.0
    for i in range(len(step)):
        total = 0.0
        for j in range(len(step)):
            total += hessian[i, j] * step[j]
        expected[i], bend, expected_bend = total, bend + step[i] * change[i], expected_bend + step[i] * total
    for i in range(len(step) if bend > 0.05 * expected_bend > 0 else 0):
        gained, lost = change[i] / bend, expected[i] / expected_bend
        for j in range(len(step)):
            hessian[i, j] += gained * change[j] - lost * expected[j]


def _violations(coef: Array, gradient: Array, l1: float) -> Array:
    violations = np.abs(gradient + l1 * np.sign(coef)) - l1 * (coef == 0)
    violations[:, -1] = 0
    return violations


def _largest(places: Array, values: Array, count: int) -> Array:
    return places if len(places) <= count else places[np.argpartition(values.flat[places], -count)[-count:]]
