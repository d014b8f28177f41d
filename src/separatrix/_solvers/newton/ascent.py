"""Dual coordinate ascent (Hsieh and others, 2008), which wins where rows are nearly orthogonal, as wide ones are.

The dual asks that the slopes sum to zero. The intercept is the multiplier of that constraint in an augmented
Lagrangian, which acts like one more column whose coefficient is updated after each pass.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows.linear.grams import squared_lengths
from separatrix._rows.linear.storage import Storage
from separatrix._rows.linear.sweeps import State
from separatrix._rows.order import shuffle
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import pieces
from separatrix._runtime.progress import report
from separatrix._runtime.simd import at, put
from separatrix._solvers.newton.bounds import Bound
from separatrix._solvers.newton.problem import Problem, about_mean
from separatrix._solvers.newton.proof import prove_at
from separatrix._solvers.newton.run import STAGE, Run

_ROWS_PER_CALL = 4096
# Between full passes come passes over the rows that still move, until those add up to this share of all rows.
_PARTIAL_SHARE = 0.7
_LEAST_PARTIAL = 3
_MOST_PARTIAL = 20
# A proof is first tried when a pass gains this share of `tol`, relative to all passes. After a failure, the gain must
# fall as far as the gap had to, but no further than the second share.
_FIRST_PROOF = 0.1
_LONGEST_WAIT = 0.01
_COUPLING = 0.03  # The square of the intercept's column, relative to a row's. More would tie all the rows together.
# The ascent gives up when so many full passes have not divided its gain by this. A hinge's gain falls unevenly.
_LEAST_PROGRESS = 3
_SMOOTH_WINDOW = 3
_PIECEWISE_WINDOW = 25
_FETCH_AHEAD = 4  # Rows.


def ascend(problem: Problem, tol: float, run: Run) -> tuple[Array, Bound]:
    """Coefficients and their bound, once the gap is within `tol` or progress has become slow."""
    is_piecewise = problem.loss.properties.is_piecewise
    window = _PIECEWISE_WINDOW if is_piecewise else _SMOOTH_WINDOW
    state = problem.rows.in_memory().exposed()[1]
    slopes = np.zeros(state.slopes.shape[::-1])
    gains: list[float] = []
    worth_proving = _FIRST_PROOF * tol
    for coefficients, gain in _full_passes(problem, slopes):
        gains.append(gain)
        run.n_iter += 1
        is_slow = len(gains) > window + 1 and not gain < gains[-window - 1] / _LEAST_PROGRESS
        must_stop = is_slow or run.is_spent or not 0 < gain < math.inf
        if must_stop or gain <= worth_proving * sum(gains):
            point = problem.evaluate_finite(about_mean(coefficients()))
            if is_piecewise:  # The ascent's own slopes are a better dual point than those at a kink.
                np.multiply(slopes.T, state.weights, out=state.slopes)
            bound = prove_at(problem, point, tol)
            report(STAGE, bound.gap)
            if must_stop or bound.gap <= tol:
                return point.coef, bound
            worth_proving = gain / sum(gains) * max(0.5 * tol / bound.gap, _LONGEST_WAIT)
    raise AssertionError("The passes have no end of their own.")


class _Dual(NamedTuple):
    """What the ascent changes, in place."""

    slopes: Array  # Unweighted, of shape (n_rows, n_scores).
    coef: Array  # In the layout of the rows' gradients.
    intercepts: Array
    moved: Array  # Whether each row's last visit changed its slopes.


class _Scales(NamedTuple):
    costs: Array  # Each row's weight over the ridge.
    diagonal: Array  # Of the dual's Hessian.
    coupling: float  # The square of the intercept's column.


def _full_passes(problem: Problem, slopes: Array) -> Iterator[tuple[Callable[[], Array], float]]:
    """Improve the `slopes` in place. After each full pass, yield a way to get the coefficients, and the gain."""
    X, state = problem.rows.in_memory().exposed()
    n_rows, n_scores = slopes.shape
    dual = _Dual(slopes, X.blank_gradient(n_scores), np.zeros(n_scores), np.ones(n_rows, bool))
    lengths = squared_lengths(X, np.zeros(X.width))
    coupling = float(_COUPLING * lengths.mean() * problem.rows.has_intercept)
    costs = state.weights / problem.penalty.l2
    scales = _Scales(costs, costs * (lengths + coupling), coupling)
    visit = _visit_two_classes if n_scores == 1 else _visit_many_classes
    seed = 0
    n_partial = 0
    n_visits = 0  # Since the last full pass.

    def coefficients() -> Array:
        return np.column_stack([X.as_lines(dual.coef, n_scores)[:, :-1], dual.intercepts])

    while True:
        is_full_due = n_partial >= _MOST_PARTIAL or (
            n_partial >= _LEAST_PARTIAL and n_visits >= _PARTIAL_SHARE * n_rows
        )
        order = np.arange(n_rows) if is_full_due else dual.moved.nonzero()[0]
        n_partial = 0 if is_full_due else n_partial + 1
        n_visits = 0 if is_full_due else n_visits + len(order)
        seed = shuffle(order, seed)
        gain = 0.0
        for start, stop in pieces(0, len(order), _ROWS_PER_CALL):
            gain += visit(X, problem.loss, state, order[start:stop], scales, dual)
        dual.intercepts[:] -= coupling * (costs @ slopes)
        if len(order) == n_rows:
            yield coefficients, gain * problem.penalty.l2


@compiled_without_allocation
def _visit_two_classes(X: Storage, loss: Loss, state: State, rows: Array, scales: _Scales, dual: _Dual) -> float:
    slopes, coef, intercepts, moved = dual
    costs, diagonal, coupling = scales
    gain = 0.0
    for position in range(len(rows)):
        row = rows[position]
        X.fetch(rows[min(position + _FETCH_AHEAD, len(rows) - 1)])
        score = X.dot(row, coef) + intercepts[0] + (at(state.shifts, row) if state.shifts.size else 0.0)
        slope = loss.dual_step(score, at(state.targets, row), at(slopes, row), at(diagonal, row))
        change = slope - at(slopes, row)
        moved[row] = change != 0
        if change != 0:
            put(slopes, row, slope)
            X.add(row, -at(costs, row) * change, coef)
            intercepts[0] -= coupling * at(costs, row) * change
            gain += 0.5 * at(costs, row) * at(diagonal, row) * change * change
    return gain


@compiled_without_allocation
def _visit_many_classes(X: Storage, loss: Loss, state: State, rows: Array, scales: _Scales, dual: _Dual) -> float:
    slopes, coef, intercepts, moved = dual
    costs, diagonal, coupling = scales
    gain = 0.0
    for row in rows:
        scores = state.scores[:, row]
        better = state.slopes[:, row]
        X.score(coef, intercepts, row, row + 1, state.scores)
        for k in range(len(scores)):
            scores[k] += state.shifts[k, row] if state.shifts.size else 0.0
        loss.dual_step(scores, int(state.targets[row]), slopes[row], diagonal[row], better)
        squares = 0.0
        for k in range(len(scores)):
            change = better[k] - slopes[row, k]
            slopes[row, k] = better[k]
            better[k] = -costs[row] * change
            intercepts[k] -= coupling * costs[row] * change
            squares += change * change
        moved[row] = squares > 0
        if squares > 0:
            X.accumulate(state.slopes, row, row + 1, coef)
            gain += 0.5 * costs[row] * diagonal[row] * squares
    return gain
