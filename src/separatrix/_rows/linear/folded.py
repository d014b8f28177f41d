"""Rows of two classes under several weightings, whose models share each read of X."""

from typing import Any

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows.linear.grams import weighted_grams
from separatrix._rows.linear.protocol import NEGLIGIBLE, Sampling
from separatrix._rows.linear.scores import Storage
from separatrix._rows.linear.sweeps import State, add_gradient, apply_loss, cleared
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks

_BLOCK = 64  # Rows that are still in the cache when they are used again.


class FoldedRows:
    """`weights`, coefficients and gradients have a line for each fold. The passes are those of `LinearRows`."""

    def __init__(self, X: Storage, labels: Array, weights: Array, *, has_intercept: bool) -> None:
        self._X, self._weights, self.has_intercept = X, weights, has_intercept
        (self.n_folds, self.n_rows), self.n_columns = weights.shape, X.width
        self.class_weights = np.array([np.bincount(labels, line, 2) for line in weights])
        self.centre = X.centre_and_sizes()[0] if has_intercept else np.zeros(X.width)
        cost = self.n_rows * (2 * X.row_cost(self.n_folds) + self.n_folds)
        self._chunking = Chunking.of(self.n_rows, cost, most=8, multiple=_BLOCK)
        self._gradients = X.blank_gradient(self.n_folds, self._chunking.n_chunks)
        signs = np.tile(2.0 * labels - 1, self.n_folds)
        self._state = State(signs, weights.reshape(-1), np.empty((0, 0)), *np.empty((3, *weights.shape)))

    def evaluate(self, loss: Loss, coef: Array) -> tuple[Array, Array]:
        X, losses = self._X, np.zeros((self._chunking.n_chunks, self.n_folds))
        self._chunking.run(_sweep, X, loss, self._state, X.arrange(coef), coef[:, -1].copy(), self._gradients, losses)
        gradients = np.ascontiguousarray(X.as_lines(np.add.reduce(self._gradients), self.n_folds))
        gradients[:, -1] *= self.has_intercept
        return np.add.reduce(losses), gradients

    def grams(self, folds: Array) -> Array:
        """In single precision, from every row: a sample would miss the rare columns that a large C sets free."""
        factors, pairs = (self._state.bends, self._weights), np.column_stack([folds, folds])
        columns, sampling = np.arange(self.n_columns), Sampling(NEGLIGIBLE * self.class_weights[folds].sum(axis=1))
        return weighted_grams(self._X, factors, pairs, columns, self.centre, sampling, np.float32)


@compiled_without_allocation
def _sweep(
    chunk: Chunk, X: Any, loss: Loss, state: State, coef: Array, intercepts: Array, gradients: Array, losses: Array
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    gradient, (n_folds, n_rows) = cleared(gradients[chunk.number]), state.scores.shape
    for first in range(chunk.first, chunk.last, _BLOCK):
        last = min(first + _BLOCK, chunk.last)
        X.score(coef, intercepts, first, last, state.scores)
        for fold in range(n_folds):
            losses[chunk.number, fold] += apply_loss(loss, state, fold * n_rows + first, fold * n_rows + last)
        add_gradient(X, state.slopes, first, last, gradient)
    return 0.0
