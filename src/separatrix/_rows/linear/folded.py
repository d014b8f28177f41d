"""Rows of two classes under several weightings, whose models share each read of X."""

from typing import Any

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows.linear.grams import weighted_grams
from separatrix._rows.linear.scores import Storage
from separatrix._rows.linear.sweeps import State, apply_loss
from separatrix._runtime.arrays import Array
from separatrix._runtime.compiler import compiled_without_allocation
from separatrix._runtime.simd import at
from separatrix._runtime.threads import parallel_ranges

_BLOCK = 64  # Rows that are still in the cache when they are used again.


class FoldedRows:
    """`weights`, coefficients and gradients have a line for each fold. The passes are those of `LinearRows`."""

    def __init__(self, X: Storage, labels: Array, weights: Array, *, has_intercept: bool) -> None:
        self._X, self._weights, self.has_intercept = X, weights, has_intercept
        (self.n_folds, self.n_rows), self.n_columns = weights.shape, X.width
        self.class_weights = np.array([np.bincount(labels, line, 2) for line in weights])
        self.centre = X.centre_and_sizes()[0] if has_intercept else np.zeros(X.width)
        self._cost = self.n_rows * (2 * X.row_cost(self.n_folds) + self.n_folds)
        signs = np.tile(2.0 * labels - 1, self.n_folds)
        self._state = State(signs, weights.reshape(-1), np.empty((0, 0)), *np.empty((3, *weights.shape)))

    def evaluate(self, loss: Loss, coef: Array) -> tuple[Array, Array]:
        X, arranged, intercepts = self._X, self._X.arrange(coef), coef[:, -1].copy()

        def piece(first: int, last: int) -> Array:
            gradient, result = X.blank_gradient(self.n_folds), np.zeros((self.n_folds, self.n_columns + 2))
            _sweep(X, loss, self._state, arranged, intercepts, first, last, gradient, result)
            result[:, :-2] = X.as_lines(gradient, self.n_folds)
            return result

        total = np.add.reduce(parallel_ranges(piece, self.n_rows, 0.4 * self._cost, most=8, multiple=_BLOCK))
        total[:, -2] *= self.has_intercept
        return total[:, -1], total[:, :-1]

    def grams(self, folds: Array) -> Array:
        """In single precision, from every row: a sample would miss the rare columns that a large C sets free."""
        factors, pairs = (self._state.bends, self._weights), np.column_stack([folds, folds])
        columns = np.arange(self.n_columns)
        return weighted_grams(self._X, factors, pairs, columns, self.centre, (np.inf, 0.0), np.float32)


@compiled_without_allocation
def _sweep(
    X: Any, loss: Loss, state: State, coef: Array, intercepts: Array, first: int, last: int, gradient: Array,
    totals: Array,
) -> None:  # fmt: skip
    """The last two columns of `totals` gather each fold's slopes and its loss."""
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        X.score(coef, intercepts, start, stop, state.scores)
        for fold in range(len(totals)):
            line, slope = fold * state.scores.shape[1], 0.0
            totals[fold, -1] += apply_loss(loss, state, line + start, line + stop)
            for index in range(line + start, line + stop):
                slope += at(state.slopes, index)
            totals[fold, -2] += slope
        X.accumulate(state.slopes, start, stop, gradient)
