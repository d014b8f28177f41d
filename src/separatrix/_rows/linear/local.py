"""`LinearRows` in this process's memory, dense or sparse."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from separatrix._math.links import ArrayLoss
from separatrix._math.losses import Loss
from separatrix._rows.linear.ascent import ascend
from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.grams import column_moments, total_weights, weighted_grams
from separatrix._rows.linear.protocol import Costs, Margins, Sampling
from separatrix._rows.linear.scores import Storage, score_rows
from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.linear.sweeps import (
    State,
    add_by_class,
    between_workspace,
    pearson_statistic,
    sweep,
    sweep_between,
    sweep_slopes,
)
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.parallel import Chunking

_NO_SHIFTS = np.empty((0, 0))
_SMALL_CLASS = 200


class LocalRows:
    """The methods are described in `LinearRows`.

    X is shared, never copied, so rows for another fold or other labels are cheap to make. Rows of zero
    weight are left out. `offsets` has the shape of the scores, (n_scores, n_rows). A partition may lack some
    of its `n_classes`.
    """

    def __init__(
        self,
        X: Storage,
        labels: Array,
        weights: Array,
        *,
        has_intercept: bool,
        offsets: Array | None = None,
        n_classes: int = 0,
    ) -> None:
        self._given, self._kept = len(labels), slice(None) if weights.all() else np.flatnonzero(weights)
        if isinstance(self._kept, np.ndarray):
            X, labels, weights = X.take(self._kept), labels[self._kept], weights[self._kept]
        self._X, self._labels, self.has_intercept = X, labels, has_intercept
        self.class_weights, self.least_weight = np.bincount(labels, weights, n_classes), float(weights.min())
        n_classes = len(self.class_weights)
        self.n_rows, self.n_columns, self.n_scores = len(labels), X.width, 1 if n_classes == 2 else n_classes
        centre, self.sizes = X.centre_and_sizes()
        self.centre = centre if has_intercept else np.zeros(X.width)
        row_cost = 2 * X.row_cost(self.n_scores) + self.n_scores
        self.costs = Costs(self.n_rows * row_cost, isinstance(X, Sparse), is_local=True)
        self._block = int(min(max(4000 / row_cost, 16 if self.n_scores == 1 else 48), 256)) // 8 * 8
        most = 2 * int(min(max(self.costs.sweep / (1e5 + 40 * X.width * self.n_scores), 1), 16))
        self._chunking = Chunking.of(self.n_rows, self.costs.sweep, most=most, multiple=8)
        self._gradients = X.blank_gradient(self.n_scores, self._chunking.n_chunks)
        self._before, scores, slopes, bends = np.empty((4, self.n_scores, self.n_rows))
        targets = 2.0 * labels - 1 if n_classes == 2 else labels.astype(np.float64)
        shifts = _NO_SHIFTS if offsets is None else np.array(offsets[:, self._kept], order="C")
        self._state = State(targets, np.array(weights), shifts, scores, slopes, bends)

    def evaluate(self, loss: Loss, coef: Array) -> tuple[float, Array]:
        targets, weights, shifts, scores, slopes, bends = self._state
        self._state, self._before = State(targets, weights, shifts, self._before, slopes, bends), scores
        if isinstance(loss, ArrayLoss):
            return self._evaluate_with_arrays(loss, coef)
        X, block, intercepts = self._X, self._block, coef[:, -1].copy()
        value = self._chunking.run(sweep, X, loss, self._state, X.arrange(coef), intercepts, block, self._gradients)
        return value, self._summed_gradients()

    def _evaluate_with_arrays(self, loss: ArrayLoss, coef: Array) -> tuple[float, Array]:
        state = self._state
        state.scores[:], finite = self._scores_of(coef)
        scores = state.scores + state.shifts if state.shifts.size else state.scores
        values, slopes, state.bends[0] = loss.derivatives(scores[0], state.targets)
        np.multiply(slopes, state.weights, out=state.slopes[0])
        return float(np.einsum("i,i", values, state.weights)) if finite else np.nan, self._gradient(state.slopes)

    def _scores_of(self, coef: Array) -> tuple[Array, bool]:
        return score_rows(self._X, coef, coef[:, -1])

    def _gradient(self, slopes: Array) -> Array:
        self._chunking.run(sweep_slopes, self._X, slopes, self._gradients)
        return self._summed_gradients()

    def _summed_gradients(self) -> Array:
        gradient = np.ascontiguousarray(self._X.as_lines(np.add.reduce(self._gradients), self.n_scores))
        if not self.has_intercept:
            gradient[:, -1] = 0
        return gradient

    def between(self, loss: Loss, length: float, *, shifted: bool = True) -> tuple[float, float]:
        state = self._state if shifted else self._state._replace(shifts=_NO_SHIFTS)
        if isinstance(loss, ArrayLoss):
            change = (state.scores - self._before)[0]
            scores = self._before[0] + length * change + (state.shifts[0] if state.shifts.size else 0)
            values, slopes, _ = loss.derivatives(scores, state.targets)
            return float((values * state.weights).sum()), float((slopes * change * state.weights).sum())
        chunking = Chunking.of(self.n_rows, 3.0 * state.scores.size, most=16, multiple=8)
        workspace, slopes = between_workspace(chunking.n_chunks, self.n_scores), np.empty(chunking.n_chunks)
        return chunking.run(sweep_between, loss, state, self._before, length, workspace, slopes), sum(slopes.tolist())

    def _own_curvature_factors(self) -> tuple[Array, Array]:
        """Two arrays whose product is the weighted second derivative in each score by itself."""
        bends = self._state.bends
        if self.n_scores == 1:
            return bends, self._state.weights[None]
        return bends, np.maximum(bends.sum(axis=0) - bends, 0)

    def _curvature_factors(self, pairs: Array) -> tuple[Array, Array]:
        is_own = pairs.item(0) == pairs.item(1)
        return self._own_curvature_factors() if is_own else (self._state.bends, self._state.bends)

    def curvatures(self, pairs: Array) -> Array:
        return total_weights(self._curvature_factors(pairs), pairs)

    def grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: Any) -> Array:
        return weighted_grams(self._X, self._curvature_factors(pairs), pairs, columns, self.centre, sampling, dtype)

    def gram_cost(self, n_columns: int) -> float:
        return self._X.gram_cost(n_columns)

    def moments(self, *, curved: bool) -> tuple[float, Array, Array]:
        if not curved:
            return self._plain_moments
        return column_moments(self._X, np.multiply(*self._own_curvature_factors()).mean(axis=0), self.centre)

    @cached_property
    def _plain_moments(self) -> tuple[float, Array, Array]:
        return column_moments(self._X, self._state.weights, self.centre)

    def count_curved(self) -> int:
        return max(int(np.count_nonzero(line > 0)) for line in self._state.bends)

    def curved_rows(self, score: int, most: int) -> tuple[Matrix, Array]:
        left, right = self._own_curvature_factors()
        curvatures = left[score] * right[score]
        rows = np.flatnonzero(curvatures)
        if len(rows) > most:
            rows = np.sort(np.argpartition(curvatures, -most)[-most:])
        return self._X.matrix(rows, self.centre), curvatures[rows]

    def class_slopes(self) -> Array:
        sums = np.zeros((len(self.class_weights), self.n_scores))
        add_by_class(self._state.slopes, self._labels, sums)
        return sums

    def scaled_gradient(self, class_factors: Array) -> Array:
        return self._gradient(self._state.slopes * class_factors.take(self._labels))

    def class_squares(self) -> Array:
        slopes = self._state.slopes
        return np.bincount(
            self._labels, np.einsum("ki,ki->i", slopes, slopes) / self._state.weights, len(self.class_weights)
        )

    def pearson_statistic(self) -> float:
        return pearson_statistic(self._state.slopes, self._state.bends, self._state.weights, self._labels)

    def multipliers(self, class_factors: Array) -> Array:
        """The magnitude of the scaled slope of every row that was given, for two classes."""
        values = np.zeros(self._given)
        values[self._kept] = np.abs(self._state.slopes[0]) * class_factors.take(self._labels)
        return values

    def shift_scores(self, factor: float) -> None:
        state = self._state
        self._state = state._replace(shifts=state.slopes * (factor / state.weights) if factor else _NO_SHIFTS)

    def largest_change(self, step: Array) -> float:
        changes, state = self._scores_of(step)[0], self._state
        if self.n_scores > 1:
            return float(np.ptp(changes, axis=0).max())
        changes *= state.bends * state.weights
        return float(np.abs(np.divide(changes, state.slopes, out=changes, where=state.slopes != 0)).max())

    def least_margins(self, coef: Array, count: int) -> Margins:
        scores, labels = self._scores_of(coef)[0], self._labels
        if self.n_scores == 1:
            leads = scores[0] * self._state.targets
        else:
            own = labels, np.arange(self.n_rows)
            leads, scores[own] = scores[own], -np.inf
            leads -= scores.max(axis=0)
        rows = np.argpartition(leads, min(count, self.n_rows) - 1)[:count]
        rivals = 1 - labels[rows] if self.n_scores == 1 else scores[:, rows].argmax(axis=0)
        return Margins(self._X.matrix(rows, self.centre), labels[rows], rivals, leads[rows])

    def thinned(self, stride: int) -> "LocalRows":
        state, labels = self._state, self._labels
        rows = stride * np.arange(self.n_rows // stride)
        rows += np.random.default_rng(0).integers(stride, size=len(rows))  # The data may be periodic.
        small = np.bincount(labels[rows], minlength=len(self.class_weights)) * stride < _SMALL_CLASS
        if small.any():
            rows = np.union1d(rows, np.flatnonzero(small[labels]))
        labels, weights = labels[rows], state.weights[rows]
        weights *= (self.class_weights / np.bincount(labels, weights))[labels]
        offsets = state.shifts[:, rows] if state.shifts.size else None
        return LocalRows(self._X.take(rows), labels, weights, has_intercept=self.has_intercept, offsets=offsets)

    def centred_matrix(self) -> Matrix:
        return self._X.matrix(np.arange(self.n_rows), self.centre)

    def with_values(self, X: Array) -> "LocalRows":
        weights, offsets = self._state.weights, self._state.shifts if self._state.shifts.size else None
        return LocalRows(Dense.of(X), self._labels, weights, has_intercept=self.has_intercept, offsets=offsets)

    def dual_ascent(self, loss: Loss, l2: float) -> Iterator[tuple[Callable[[], Array], float]]:
        self._ascent = np.zeros((self.n_rows, self.n_scores))
        return ascend(self._X, loss, self._state, l2, self.has_intercept, self._ascent)

    def adopt_ascent(self) -> None:
        np.multiply(self._ascent.T, self._state.weights, out=self._state.slopes)
