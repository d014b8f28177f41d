"""`LinearRows` in this process's memory, dense or sparse."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from separatrix._math.links import ArrayLoss
from separatrix._math.losses import Loss
from separatrix._rows.linear.blocked import blocked_gradient
from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.grams import column_moments, squared_lengths, weighted_grams
from separatrix._rows.linear.protocol import Costs, Precision, Sampling
from separatrix._rows.linear.resident import NO_SHIFTS, ResidentRows
from separatrix._rows.linear.sampled_hessian import SampledHessian
from separatrix._rows.linear.scores import score_rows
from separatrix._rows.linear.single_softmax import SingleSoftmax
from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.linear.storage import Storage
from separatrix._rows.linear.sweeps import (
    State,
    add_by_class,
    apply_loss,
    between_workspace,
    sweep,
    sweep_between,
    sweep_slopes,
)
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.parallel import Chunking, parallel_map, parallel_ranges

_SMALL_CLASS = 200  # A class of fewer rows is kept whole in a sample.
_BLOCK_NANOSECONDS = 4000  # A block of rows that takes no longer is still in the cache for its gradient.
_BLOCK_ROWS = 16, 256
_LEAST_SOFTMAX_BLOCK_ROWS = 48
# Each chunk of a sweep clears and adds a gradient of its own.
_CHUNK_NANOSECONDS = 1e5
_COEFFICIENT_NANOSECONDS = 40
_MOST_CHUNKS = 16
_SCORE_NANOSECONDS = 3.0  # For its loss.
_COLUMNS_AT_ONCE = 1024  # Their sums stay in the cache.
# With fewer scores or columns, a sweep waits for memory or for the loss, and BLAS gains nothing.
_BLOCKED_SCORES = 8
_BLOCKED_COLUMNS = 128
_CACHED_SCORES = 2**15  # Several arrays of so many fit the cache.
_LEAST_BLOCK = 128  # Rows. NumPy is slow along shorter lines.
_NO_IMPORTANCES = np.empty(0)


class LocalRows(ResidentRows):
    """The methods are described in `LinearRows`.

    X is shared, never copied, so rows for another fold or other labels are cheap to make. Rows of zero weight are
    left out. `offsets` has the shape of the scores, (n_scores, n_rows). A partition may lack some of its
    `n_classes`. A regression gives its `targets`, and then the two `labels` only stratify samples.
    """

    _xp = np

    def __init__(
        self,
        X: Storage,
        labels: Array,
        weights: Array,
        *,
        has_intercept: bool,
        offsets: Array | None = None,
        n_classes: int = 0,
        targets: Array | None = None,
    ) -> None:
        self._n_given = len(labels)
        self._kept = slice(None) if weights.all() else np.flatnonzero(weights)
        if isinstance(self._kept, np.ndarray):
            X = X.take(self._kept)
            labels = labels[self._kept]
            weights = weights[self._kept]
        self._X = X
        self._labels = labels
        self.has_intercept = has_intercept
        self.class_weights = np.bincount(labels, weights, n_classes)
        self.least_weight = float(weights.min())
        self.n_rows = len(labels)
        self.n_columns = X.width
        self.n_scores = 1 if len(self.class_weights) == 2 else len(self.class_weights)
        centre, self.sizes = X.centre_and_sizes()
        self.centre = centre if has_intercept else np.zeros(X.width)

        row_cost = 2 * X.row_cost(self.n_scores) + self.n_scores
        is_blocked = self.n_scores >= _BLOCKED_SCORES and X.width >= _BLOCKED_COLUMNS
        self._blocked = X if isinstance(X, Dense) and is_blocked else None
        self._is_single = False  # Whether the last `evaluate` was.
        self.costs = Costs(
            self.n_rows * row_cost,
            X.gram_cost,
            isinstance(X, Sparse),
            has_random_access=True,
            has_single_sweeps=isinstance(X, Dense) and self.n_scores > 1 and offsets is None,
        )
        least_block = _BLOCK_ROWS[0] if self.n_scores == 1 else _LEAST_SOFTMAX_BLOCK_ROWS
        self._block = int(min(max(_BLOCK_NANOSECONDS / row_cost, least_block), _BLOCK_ROWS[1])) // 8 * 8
        chunk_overhead = _CHUNK_NANOSECONDS + _COEFFICIENT_NANOSECONDS * X.width * self.n_scores
        most = 2 * int(min(max(self.costs.sweep / chunk_overhead, 1), _MOST_CHUNKS))
        self._chunking = Chunking.of(self.n_rows, self.costs.sweep, most=most, multiple=8)

        if targets is not None:
            targets = np.array(targets[self._kept], np.float64)
        else:
            targets = 2.0 * labels - 1 if self.n_scores == 1 else labels.astype(np.float64)
        self._offsets = NO_SHIFTS if offsets is None else np.array(offsets[:, self._kept], order="C")
        self._before, scores, slopes, curvatures = np.empty((4, self.n_scores, self.n_rows))
        self._state = State(targets, np.array(weights), self._offsets, scores, slopes, curvatures)

    def evaluate(self, loss: Loss, coef: Array, precision: Precision = Precision.DOUBLE) -> tuple[float, Array]:
        self._is_single = precision == Precision.SINGLE
        if self._is_single:
            return self._single.evaluate(coef)
        targets, weights, shifts, scores, slopes, curvatures = self._state
        self._state = State(targets, weights, shifts, self._before, slopes, curvatures)
        self._before = scores
        if precision == Precision.COMPENSATED or isinstance(loss, ArrayLoss):
            return self._evaluate_in_stages(loss, coef, compensated=precision == Precision.COMPENSATED)
        if self._blocked is not None:
            return self._evaluate_by_blas(loss, coef)
        return self._evaluate_in_one_sweep(loss, coef)

    def _evaluate_in_one_sweep(self, loss: Loss, coef: Array) -> tuple[float, Array]:
        """The usual way: one compiled pass finds the scores, the loss and the gradient."""
        X = self._X
        intercepts = coef[:, -1].copy()
        value = self._chunking.run(
            sweep, X, loss, self._state, X.arrange(coef), intercepts, self._block, self._gradients
        )
        return value, self._summed_gradients()

    def _evaluate_by_blas(self, loss: Loss, coef: Array) -> tuple[float, Array]:
        state = self._state

        def loss_and_slopes(rows: slice, block: Array) -> tuple[float, Array]:
            scores = np.add(coef[:, :-1] @ block.T, coef[:, -1:], out=state.scores[:, rows])
            nan_unless_finite = 0 * float(scores[0].sum())  # The loss alone could hide a bad value in X.
            return apply_loss(loss, state, rows.start, rows.stop) + nan_unless_finite, state.slopes[:, rows]

        return self._blocked_pass(loss_and_slopes)

    def _evaluate_in_stages(self, loss: Loss, coef: Array, *, compensated: bool) -> tuple[float, Array]:
        """For compensated sums, and for a loss that is not compiled."""
        state = self._state
        targets, weights, _, scores, slopes, curvatures = state
        scores[:] = self._compensated_scores(coef) if compensated else self._scores_of(coef)
        if isinstance(loss, ArrayLoss):
            values, slopes[0], curvatures[0] = loss.derivatives(self._with_shifts(scores), targets)
            slopes *= weights
            value = float(values @ weights)
        else:
            value = apply_loss(loss, state, 0, self.n_rows)
        return value if np.isfinite(scores).all() else np.nan, self._gradient(slopes, compensated)

    @cached_property
    def _gradients(self) -> Array:
        return self._X.blank_gradient(self.n_scores, self._chunking.n_chunks)

    @cached_property
    def _single(self) -> SingleSoftmax:
        assert isinstance(self._X, Dense)
        return SingleSoftmax(self._X, self.centre, self._labels, self._state.weights, self.n_scores, self.has_intercept)

    def _with_shifts(self, scores: Array) -> Array:
        return scores[0] + self._state.shifts[0] if self._state.shifts.size else scores[0]

    def _storage(self) -> Storage:
        return self._X

    def _scores_of(self, coef: Array) -> Array:
        return score_rows(self._X, coef, coef[:, -1])[0]

    def _centred(self, rows: Array) -> Matrix:
        return self._X.matrix(rows, self.centre)

    def _sum_over_blocks(self, task: Callable[[slice], float]) -> float:
        size = max(_CACHED_SCORES // self.n_scores, _LEAST_BLOCK)
        return sum(parallel_map(task, [slice(first, first + size) for first in range(0, self.n_rows, size)]))

    def _plain_gradient(self, slopes: Array) -> Array:
        if self._blocked is not None:
            return self._blocked_pass(lambda rows, _: (0.0, slopes[:, rows]))[1]
        self._chunking.run(sweep_slopes, self._X, slopes, self._gradients)
        return self._summed_gradients()

    def scaled_gradient(self, class_factors: Array, compensated: bool = False) -> Array:
        if self._blocked is None or compensated:
            return super().scaled_gradient(class_factors, compensated)
        slopes = self._state.slopes
        return self._blocked_pass(lambda rows, _: (0.0, slopes[:, rows] * class_factors[self._labels[rows]]))[1]

    def _blocked_pass(self, loss_and_slopes: Callable[[slice, Array], tuple[float, Array]]) -> tuple[float, Array]:
        assert self._blocked is not None
        value, gradient = blocked_gradient(self._blocked, self.n_scores, loss_and_slopes)
        gradient[:, -1] *= self.has_intercept
        return value, gradient

    def _summed_gradients(self) -> Array:
        gradient = np.ascontiguousarray(self._X.as_lines(np.add.reduce(self._gradients), self.n_scores))
        if not self.has_intercept:
            gradient[:, -1] = 0
        return gradient

    def between(self, loss: Loss, length: float, *, multipliers: bool = True) -> tuple[float, float]:
        if self._is_single:
            return self._single.between(length)
        state = self._state if multipliers else self._state._replace(shifts=self._offsets)
        if isinstance(loss, ArrayLoss):
            change = state.scores - self._before
            values, slopes, _ = loss.derivatives(self._with_shifts(self._before + length * change), state.targets)
            return float(values @ state.weights), float((slopes * change[0]) @ state.weights)
        chunking = Chunking.of(self.n_rows, _SCORE_NANOSECONDS * state.scores.size, most=_MOST_CHUNKS, multiple=8)
        workspace = between_workspace(chunking.n_chunks, self.n_scores)
        slopes = np.empty(chunking.n_chunks)
        return chunking.run(sweep_between, loss, state, self._before, length, workspace, slopes), sum(slopes.tolist())

    def _curvature_factors(self, *, own: bool) -> tuple[Array, Array]:
        """Two arrays whose product is h, for each score with itself or else for two different scores."""
        curvatures = self._state.curvatures
        if self.n_scores == 1:
            return curvatures, self._state.weights[None]
        return curvatures, np.maximum(curvatures.sum(axis=0) - curvatures, 0) if own else curvatures

    def grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: DTypeLike) -> Array:
        factors = self._curvature_factors(own=pairs.item(0) == pairs.item(1))
        importances = _NO_IMPORTANCES
        if sampling.is_by_length:
            importances = self._squared_lengths
        elif self.n_scores > 1 and sampling.fraction < 1:  # A pair of classes has few rows, and may miss a rare value.
            importances = self._outlyingness
        return weighted_grams(self._X, factors, pairs, columns, self.centre, sampling, importances, dtype)

    @cached_property
    def _squared_lengths(self) -> Array:
        return squared_lengths(self._X, self.centre) + 1

    @cached_property
    def _outlyingness(self) -> Array:
        """A row's squared length in standardised columns, over the mean of those, and at least 1."""
        squares = self._plain_moments[2]
        lengths = squared_lengths(self._X, self.centre, 1 / np.where(squares > 0, squares, np.inf))
        return np.fmax(lengths / lengths.mean(), 1.0)

    def moments(self, *, curved: bool) -> tuple[float, Array, Array]:
        if not curved:
            return self._plain_moments
        return column_moments(self._X, np.multiply(*self._curvature_factors(own=True)).mean(axis=0), self.centre)

    @cached_property
    def _plain_moments(self) -> tuple[float, Array, Array]:
        return column_moments(self._X, self._state.weights, self.centre)

    def curved_rows(self, score: int, most: int) -> tuple[Matrix, Array]:
        left, right = self._curvature_factors(own=True)
        curvatures = left[score] * right[score]
        rows = np.flatnonzero(curvatures)
        if len(rows) > most:
            rows = np.sort(np.argpartition(curvatures, -most)[-most:])
        return self._centred(rows), curvatures[rows]

    def class_slopes(self) -> Array:
        sums = np.zeros((len(self.class_weights), self.n_scores))
        add_by_class(self._state.slopes, self._labels, sums)
        return sums

    def subsample(self, stride: int) -> "LocalRows":
        labels = self._labels
        rows = stride * np.arange(self.n_rows // stride)
        rows += np.random.default_rng(0).integers(stride, size=len(rows))  # The data may be periodic.
        n_classes = len(self.class_weights)
        is_small = np.bincount(labels[rows], minlength=n_classes) * stride < _SMALL_CLASS
        if is_small.any():
            rows = np.union1d(rows, np.flatnonzero(is_small[labels]))
        weights = self._state.weights[rows]
        weights *= self.class_weights[labels[rows]] / np.bincount(labels[rows], weights)[labels[rows]]
        return self._remade(self._X.take(rows), rows, weights)

    def _remade(self, X: Storage, rows: Array | slice, weights: Array) -> "LocalRows":
        return LocalRows(
            X,
            self._labels[rows],
            weights,
            has_intercept=self.has_intercept,
            offsets=self._offsets[:, rows] if self._offsets.size else None,
            n_classes=len(self.class_weights),
            targets=self._state.targets[rows],
        )

    # What only rows in main memory offer.

    def in_memory(self) -> "LocalRows":
        return self

    def exposed(self) -> tuple[Storage, State]:
        """For a solver that visits one row at a time."""
        return self._X, self._state

    def with_columns(self, X: Storage) -> "LocalRows":
        """The same targets, weights and offsets, with other columns."""
        return self._remade(X, slice(None), self._state.weights)

    def sampled_hessian(self, n_terms: float, negligible: float) -> SampledHessian:
        """Of a softmax, at the last `evaluate`, where `costs.has_single_sweeps`."""
        single = self._single
        if not self._is_single:
            scales = np.sqrt(self._state.weights) / single.mean_weight
            np.multiply(self._state.curvatures.T, scales[:, None], out=single.masses[:, : self.n_scores])
        return SampledHessian(single, n_terms, negligible)

    def gradients_of(self, slopes: Array) -> Array:
        """Σ slope × x for each of any number of lines of slopes, in one pass over X."""
        X = self._X
        n_lines = len(slopes)
        if isinstance(X, Dense) and X.values.dtype == np.float64:  # Long rows need the blocking that BLAS has.
            whole = X.values.reshape(-1, X.width)
            factors = np.zeros((n_lines, len(whole)))
            factors[:, X.starts // X.width] = slopes
            sums = np.empty((n_lines, X.width))

            def sum_columns(first: int, last: int) -> None:
                for start in range(first, last, _COLUMNS_AT_ONCE):
                    some = slice(start, min(start + _COLUMNS_AT_ONCE, last))
                    np.matmul(factors, whole[:, some], out=sums[:, some])

            with blas_threads():
                parallel_ranges(sum_columns, X.width, self.costs.sweep, multiple=_COLUMNS_AT_ONCE)
            return sums
        chunking = Chunking.of(self.n_rows, self.n_rows * X.row_cost(n_lines), most=2, multiple=8)
        sums = X.blank_gradient(n_lines, chunking.n_chunks)
        chunking.run(sweep_slopes, X, slopes, sums)
        return X.as_lines(np.add.reduce(sums), n_lines)[:, :-1]

    def multipliers(self, class_factors: Array) -> Array:
        """The magnitude of the scaled slope of every row that was given, for two classes."""
        values = np.zeros(self._n_given)
        values[self._kept] = np.abs(self.scaled_slopes(class_factors)[0])
        return values
