"""The passes of the cumulative model over rows in main memory, dense or sparse.

Its parameters are flat: a coefficient for each centred column, and then the thresholds.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._math.cumulative import IntervalLoss, interval_loss
from separatrix._math.losses import Loss
from separatrix._rows.inference.products import side_by_side, weighted_rows
from separatrix._rows.inference.protocol import block_length
from separatrix._rows.linear.storage import training_storage
from separatrix._rows.moments.memory import LINE
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import Chunk, Chunking, pieces, run_chunks
from separatrix._runtime.simd import lanes, load_first, narrow, store_first

_NANOSECONDS_PER_ROW = 12.0


class Ends(NamedTuple):
    """A number for the upper and for the lower end of each row's interval."""

    upper: Array
    lower: Array


class OrdinalRows:
    """A centred copy of the rows that carry weight. Every class has some."""

    def __init__(self, X: Matrix, labels: Array, weights: Array, offsets: Array | None) -> None:
        self.kept = np.flatnonzero(weights)
        storage = training_storage(X).take(self.kept)
        self.centre = storage.centre_and_sizes()[0]
        self.X = storage.matrix(np.arange(len(self.kept)), self.centre)
        self.labels = labels[self.kept]
        self.weights = weights[self.kept]
        self.offsets = np.zeros(len(self.kept)) if offsets is None else offsets[self.kept]
        self.class_totals = np.bincount(self.labels, self.weights)
        self.n_rows, self.n_columns = self.X.shape
        self.n_thresholds = len(self.class_totals) - 1
        self.size = self.n_columns + self.n_thresholds

    def losses(self, link: Loss, parameters: Array, open_ends: Ends | None = None) -> IntervalLoss:
        """Each row's weighted loss and derivatives, with the ends that `open_ends` marks moved to infinity."""
        scores = self.X @ parameters[: self.n_columns] + self.offsets
        upper, lower = interval_ends(parameters[self.n_columns :], scores, self.labels, np.inf)
        weights = self.weights
        if open_ends is not None:
            is_certain = open_ends.upper & open_ends.lower  # Such a row has no loss. It keeps its ends, and no weight.
            upper[open_ends.upper & ~is_certain] = np.inf
            lower[open_ends.lower & ~is_certain] = -np.inf
            weights = weights * ~is_certain
        lines = np.empty((len(IntervalLoss._fields), self.n_rows))
        chunking = Chunking.of(self.n_rows, _NANOSECONDS_PER_ROW * self.n_rows, multiple=LINE)
        chunking.run(_weighted_losses, link, upper, lower, weights, lines)
        return IntervalLoss(*lines)

    def ends(self, parameters: Array) -> Ends:
        """The linear map from the parameters to the ends, without offsets. A missing threshold counts as 0."""
        return interval_ends(parameters[self.n_columns :], self.X @ parameters[: self.n_columns], self.labels, 0.0)

    def gradient(self, slopes: Ends) -> Array:
        """The transpose of `ends`."""
        return np.append(-(slopes.upper + slopes.lower) @ self.X, self._by_threshold(slopes))

    def gradient_magnitudes(self, slopes: Ends) -> Array:
        """The sums of the magnitudes of the terms of `gradient`, which set its rounding error."""
        sizes = Ends(np.abs(slopes.upper), np.abs(slopes.lower))
        return np.append((sizes.upper + sizes.lower) @ abs(self.X), self._by_threshold(sizes))

    def slope_changes(self, losses: IntervalLoss, step: Array) -> Ends:
        """What a step adds to the slopes, to first order. Its `gradient` is the Hessian's product with the step."""
        upper, lower = self.ends(step)
        return Ends(
            losses.upper_curvature * upper + losses.cross_curvature * lower,
            losses.lower_curvature * lower + losses.cross_curvature * upper,
        )

    def hessian(self, losses: IntervalLoss, columns: Array) -> Array:
        """In the coefficients of these columns, and the thresholds."""
        X = self.X if len(columns) == self.n_columns else self.X[:, columns]
        shared = _curvatures_with_score(losses)
        roots = np.sqrt(np.maximum(shared.upper + shared.lower, 0))
        gram = np.zeros((len(columns), len(columns)))
        for first, last in pieces(0, self.n_rows, block_length(len(columns) + 1)):
            rows = slice(first, last)
            weighted = weighted_rows(roots[rows], X[rows])
            gram += as_dense(weighted.T @ weighted)
        mixed = -as_dense(threshold_matrix(shared, self.labels, self.n_thresholds).T @ X)
        return np.block([[gram, mixed.T], [mixed, self.threshold_hessian(losses)]])

    def threshold_hessian(self, losses: IntervalLoss) -> Array:
        diagonal = self._by_threshold(Ends(losses.upper_curvature, losses.lower_curvature))
        beside = np.bincount(self.labels, losses.cross_curvature)[1:-1]
        return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)

    def hessian_diagonal(self, losses: IntervalLoss) -> Array:
        shared = _curvatures_with_score(losses)
        return np.append((shared.upper + shared.lower) @ self._squares, self.threshold_hessian(losses).diagonal())

    @cached_property
    def _squares(self) -> Matrix:
        return self.X * self.X

    def as_two_classes(self, columns: Array) -> tuple[Matrix, Array]:
        """A row for each end that a row has, labelled 1 for a lower end. Columns for the thresholds come last.

        With an intercept, these are separated exactly if the ordered classes are.
        """
        has_upper = np.flatnonzero(self.labels < self.n_thresholds)
        has_lower = np.flatnonzero(self.labels > 0)
        thresholds = np.append(self.labels[has_upper], self.labels[has_lower] - 1)
        indicators = sp.eye_array(self.n_thresholds, format="csr")[thresholds][:, 1:]
        X = side_by_side(self.X[:, columns][np.append(has_upper, has_lower)], indicators)
        return X, np.repeat([0, 1], [len(has_upper), len(has_lower)])

    def _by_threshold(self, values: Ends) -> Array:
        return np.bincount(self.labels, values.upper)[:-1] + np.bincount(self.labels, values.lower)[1:]


def interval_ends(thresholds: Array, scores: Array, labels: Array, outermost: float) -> Ends:
    """`outermost` stands for the last class's upper threshold, and its negative for the first's lower one."""
    edges = np.concatenate([[-outermost], thresholds, [outermost]])
    return Ends(edges[1:].take(labels) - scores, edges[:-1].take(labels) - scores)


@compiled_without_allocation
def _weighted_losses(chunk: Chunk, link: Loss, upper: Array, lower: Array, weights: Array, lines: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    zero = narrow(upper)
    for row in range(chunk.first, chunk.last, lanes(zero)):
        count = chunk.last - row
        weight = load_first(zero, weights, row, count)
        losses = interval_loss(link, load_first(zero, upper, row, count), load_first(zero, lower, row, count))
        for line in range(len(losses)):
            store_first(lines, line * len(upper) + row, weight * losses[line], count)
    return 0.0


def threshold_matrix(values: Ends, labels: Array, n_thresholds: int) -> sp.csr_array:
    """Each row's two values in the columns of its thresholds. That of an end which it lacks must be zero."""
    columns = np.column_stack([np.maximum(labels - 1, 0), np.minimum(labels, n_thresholds - 1)])
    entries = np.column_stack([values.lower, values.upper])
    starts = np.arange(0, entries.size + 1, 2)
    return sp.csr_array((entries.ravel(), columns.ravel(), starts), (len(labels), n_thresholds))


def _curvatures_with_score(losses: IntervalLoss) -> Ends:
    """The second derivatives in each end and in a shift of both."""
    return Ends(losses.upper_curvature + losses.cross_curvature, losses.lower_curvature + losses.cross_curvature)
