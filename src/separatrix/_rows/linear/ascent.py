"""Dual coordinate ascent, which wins where rows are nearly orthogonal, as they are in wide data.

The dual asks that the slopes sum to zero. The intercept is the multiplier of that constraint in an
augmented Lagrangian, which acts like one more column whose coefficient is re-centred after each pass.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows.linear.sweeps import State
from separatrix._rows.order import shuffle
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import check_cancelled
from separatrix._runtime.simd import at, put

_ROWS_PER_CALL = 4096
_IDLE_PASSES = 3  # A row that a pass did not move sits out this many.


def ascend(
    X: Any, loss: Loss, state: State, l2: float, has_intercept: bool, slopes: Array
) -> Iterator[tuple[Any, float]]:
    """Improve the unweighted `slopes`, of shape (n_rows, n_scores), in place.

    After each pass over all rows, yield a function that gives the coefficients, and the pass's gain.
    """
    n_rows, n_scores = slopes.shape
    norms, coef, intercepts = np.empty(n_rows), X.blank_gradient(n_scores), np.zeros(n_scores)
    _squared_norms(X, norms)
    coupling = 0.03 * norms.mean() * has_intercept  # A large one would tie all the rows together.
    costs, seed, moved = state.weights / l2, 0, np.ones(n_rows, bool)
    reaches = costs * (norms + coupling)
    visit = _visit_two_classes if n_scores == 1 else _visit_many_classes

    def coefficients() -> Array:
        return np.column_stack([X.as_lines(coef, n_scores)[:, :-1], intercepts])

    for number in count():
        everyone = number % (_IDLE_PASSES + 1) == 0
        order, gain = np.arange(n_rows) if everyone else moved.nonzero()[0], 0.0
        seed = shuffle(order, seed)
        for start in range(0, len(order), _ROWS_PER_CALL):
            check_cancelled()
            rows = order[start : start + _ROWS_PER_CALL]
            gain += visit(X, loss, state, rows, (costs, reaches, coupling), slopes, moved, coef, intercepts)
        intercepts -= coupling * np.einsum("i,ik", costs, slopes)
        if everyone or len(order) == n_rows:
            yield coefficients, gain * l2


@compiled_without_allocation
def _squared_norms(X: Any, norms: Array) -> None:
    for row in range(len(norms)):
        norms[row] = X.squared_norm(row)


@compiled_without_allocation
def _visit_two_classes(
    X: Any,
    loss: Loss,
    state: State,
    rows: Array,
    scales: Any,
    slopes: Array,
    moved: Array,
    coef: Array,
    intercepts: Array,
) -> float:
    costs, reaches, coupling = scales
    gain = 0.0
    for position in range(len(rows)):
        row = rows[position]
        X.fetch(rows[min(position + 4, len(rows) - 1)])
        score = X.dot(row, coef) + intercepts[0] + (at(state.shifts, row) if state.shifts.size else 0.0)
        slope = loss.dual_step(score, at(state.targets, row), at(slopes, row), at(reaches, row))
        change = slope - at(slopes, row)
        moved[row] = change != 0
        if change != 0:
            put(slopes, row, slope)
            X.add(row, -at(costs, row) * change, coef)
            intercepts[0] -= coupling * at(costs, row) * change
            gain += 0.5 * at(costs, row) * at(reaches, row) * change * change
    return gain


@compiled_without_allocation
def _visit_many_classes(
    X: Any,
    loss: Loss,
    state: State,
    rows: Array,
    scales: Any,
    slopes: Array,
    moved: Array,
    coef: Array,
    intercepts: Array,
) -> float:
    costs, reaches, coupling = scales
    gain = 0.0
    for row in rows:
        scores, better = state.scores[:, row], state.slopes[:, row]
        X.score(coef, intercepts, row, row + 1, state.scores)
        for k in range(len(scores)):
            scores[k] += state.shifts[k, row] if state.shifts.size else 0.0
        loss.dual_step(scores, int(state.targets[row]), slopes[row], reaches[row], better)
        squares = 0.0
        for k in range(len(scores)):
            change = better[k] - slopes[row, k]
            slopes[row, k], better[k] = better[k], -costs[row] * change
            intercepts[k] -= coupling * costs[row] * change
            squares += change * change
        moved[row] = squares > 0
        if squares > 0:
            X.accumulate(state.slopes, row, row + 1, coef)
            gain += 0.5 * costs[row] * reaches[row] * squares
    return gain
