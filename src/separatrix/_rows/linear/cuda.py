"""`LinearRows` in a GPU's memory. Only coefficients, gradients and small matrices leave it."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import cuda

from separatrix._math.links import ArrayLoss
from separatrix._math.losses import CrammerSinger, Loss
from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.linear.protocol import Costs, Margins, Sampling
from separatrix._rows.linear.sweeps import pearson_statistic
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.cuda import device_function, kernel_family, launch_over
from separatrix._runtime.devices import DeviceArray, scratch_bytes, to_device, to_host


@kernel_family
def loss_of_rows(formula: Any) -> Any:
    of_row = device_function(formula)

    @cuda.jit
    def apply(loss: Loss, scores: Any, labels: Any, values: Any, slopes: Any) -> None:
        for row in range(cuda.grid(1), labels.size, cuda.gridsize(1)):
            values[row] = of_row(loss, scores[:, row], labels[row], slopes[:, row])

    return apply


class CudaLinearRows:
    """The methods are described in `LinearRows`, and the per-row arrays in `sweeps.State`."""

    def __init__(
        self, X: DeviceMatrix, labels: Array, weights: Array, *, has_intercept: bool, offsets: Array | None = None
    ) -> None:
        self._X, self._xp, self.has_intercept = X, X.xp, has_intercept
        self._host_labels, self._host_weights, self._offsets = labels, weights, offsets
        self._kept = np.flatnonzero(weights)
        self.class_weights, self.least_weight = np.bincount(labels, weights), float(weights[self._kept].min())
        n_classes = len(self.class_weights)
        self.n_rows, self.n_columns, self.n_scores = len(self._kept), X.shape[1], 1 if n_classes == 2 else n_classes
        self._labels, self._weights = to_device(labels), to_device(weights)
        self._members = (self._labels == self._xp.arange(n_classes)[:, None]).astype(np.float64)
        self._signs, self._shifts = 2.0 * self._labels - 1, 0.0 if offsets is None else to_device(offsets)
        self._before = self._scores = self._slopes = self._bends = self._xp.zeros((self.n_scores, len(labels)))
        few = np.sort(to_host(X.rows(to_device(self._kept[:: 1 + self.n_rows // 32]))), axis=0)
        self.centre, self.sizes = few[len(few) // 2] * has_intercept, np.abs(few).mean(axis=0)
        entries = X.X.nnz if X.is_sparse else self.n_rows * self.n_columns
        # Launching a pass takes a fixed time. A problem that is tiny on a CPU counts as tiny here too.
        self.costs = Costs(min(entries * self.n_scores / 4, 5e5 + entries / 100), X.is_sparse, is_on_device=True)

    def evaluate(self, loss: Loss, coef: Array) -> tuple[float, Array]:
        self._before, self._scores = self._scores, self._scores_of(coef)
        value, self._slopes, self._bends = self._apply(loss, self._scores + self._shifts)
        return float(value + 0 * self._scores.sum()), self._gradient(self._slopes)

    def between(self, loss: Loss, length: float, *, shifted: bool = True) -> tuple[float, float]:
        change = self._scores - self._before
        value, slopes, _ = self._apply(loss, self._scores + (length - 1) * change + (self._shifts if shifted else 0))
        return float(value), float((slopes * change).sum())

    def _scores_of(self, coef: Array) -> DeviceArray:
        coef = to_device(coef)
        return self._X.scores(coef[:, :-1]) + coef[:, -1:]

    def _gradient(self, slopes: DeviceArray) -> Array:
        intercepts = slopes.sum(axis=1, keepdims=True) * self.has_intercept
        return np.asarray(to_host(self._xp.concatenate([self._X.sums(slopes), intercepts], axis=1)))

    def _apply(self, loss: Loss, scores: DeviceArray) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """The weighted loss, the slopes and the bends."""
        xp, weights = self._xp, self._weights
        if isinstance(loss, ArrayLoss):  # SciPy's distributions know only main memory.
            values, slopes, bends = map(to_device, loss.derivatives(to_host(scores), 2.0 * self._host_labels - 1))
        elif self.n_scores == 1:
            values, slopes, bends = loss.derivatives(scores, self._signs)
        else:
            values, slopes = xp.empty(len(weights)), xp.empty_like(scores)
            launch_over(loss_of_rows(type(loss).of_row), len(weights), loss, scores, self._labels, values, slopes)
            shares = slopes + self._members
            if isinstance(loss, CrammerSinger):
                shares = shares > 1e-12 * self._members
                tied = shares.sum(axis=0)
                shares = shares * (tied > 1) / xp.sqrt(loss.width * xp.maximum(tied, 1))
            bends = xp.maximum(shares, 0) * xp.sqrt(weights)
        return xp.where(weights > 0, weights * values, 0).sum(), weights * slopes, bends * (weights > 0)

    def _curvatures(self, pairs: Array) -> DeviceArray:
        """A line for each pair of scores. Either all pairs are a score with itself, or none is."""
        if self.n_scores == 1:
            return self._bends * self._weights
        k, m = to_device(pairs.T)
        own = self._bends[k]
        return own * (self._bends[m] if pairs[0, 0] != pairs[0, 1] else (self._bends.sum(axis=0) - own).clip(0))

    def curvatures(self, pairs: Array) -> Array:
        if pairs[0, 0] != pairs[0, 1]:
            return np.asarray(to_host(self._bends @ self._bends.T))[pairs[:, 0], pairs[:, 1]]
        return np.asarray(to_host(self._curvatures(pairs).sum(axis=1)))

    def grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: Any) -> Array:
        return np.asarray(to_host(self.grams_on_device(pairs, columns, sampling, dtype)))

    def grams_on_device(self, pairs: Array, columns: Array, sampling: Sampling, dtype: Any) -> DeviceArray:
        grams = self._xp.zeros((len(pairs), len(columns) + 1, len(columns) + 1), dtype)
        step, chosen = scratch_bytes() // (48 * len(self._weights)) + 1, to_device(columns)
        for some in (slice(first, first + step) for first in range(0, len(pairs), step)):
            self._add_grams(grams[some], *self._sample(pairs[some], sampling.shares[some]), chosen)
        return grams

    def _sample(self, pairs: Array, shares: Array) -> tuple[DeviceArray, DeviceArray, Array]:
        """The rows of one pair after another, the roots of their weights, and the bounds between the pairs."""
        xp, curvatures = self._xp, self._curvatures(pairs)
        least, shifts = to_device(np.array([shares, pairs @ [0.377, 0.119]]))
        is_taken = curvatures > least[:, None] * ((self._draws + shifts[:, None]) % 1)
        (owners, rows), bounds = is_taken.nonzero(), np.append(0, to_host(is_taken.sum(axis=1)).cumsum())
        return rows, xp.sqrt(xp.maximum(curvatures[owners, rows], least[owners]))[:, None], bounds

    def _add_grams(
        self, grams: DeviceArray, rows: DeviceArray, roots: DeviceArray, bounds: Array, columns: DeviceArray
    ) -> None:
        for part, block in self._X.blocks(rows):
            block -= to_device(self.centre)
            scaled = self._xp.empty((len(block), len(columns) + 1), grams.dtype)
            self._xp.multiply(
                block if len(columns) == self.n_columns else block[:, columns], roots[part], scaled[:, :-1]
            )
            scaled[:, -1:] = roots[part]
            for pair, (first, last) in enumerate(
                itertools.pairwise((bounds - part.start).clip(0, len(block)).tolist())
            ):
                if first < last:
                    gram = grams[pair]
                    gram += scaled[first:last].T @ scaled[first:last]

    @cached_property
    def _draws(self) -> DeviceArray:
        """Multiples of the golden ratio are spread more evenly than random numbers."""
        return self._xp.arange(len(self._weights)) * ((5**0.5 - 1) / 2) % 1

    def gram_cost(self, n_columns: int) -> float:
        return 0.1 + self.n_columns / 50 + n_columns**2 / 2e4

    def moments(self, *, curved: bool) -> tuple[float, Array, Array]:
        if not curved:
            return self._plain_moments
        return self._moments(self._curvatures(np.arange(self.n_scores).repeat(2).reshape(-1, 2)).mean(axis=0))

    @cached_property
    def _plain_moments(self) -> tuple[float, Array, Array]:
        return self._moments(self._weights)

    def _moments(self, factors: DeviceArray) -> tuple[float, Array, Array]:
        sums, squares = self._X.power_sums(factors, to_device(self.centre))
        return float(factors.sum()), to_host(sums), to_host(squares)

    def count_curved(self) -> int:
        return int((self._bends > 0).sum(axis=1).max())

    def curved_rows(self, score: int, most: int) -> tuple[Matrix, Array]:
        curvatures = to_host(self._curvatures(np.full((1, 2), score))[0])
        rows = np.sort(np.argsort(-curvatures)[: min(most, np.count_nonzero(curvatures))])
        return self._centred(rows), curvatures[rows]

    def _centred(self, rows: Array) -> Matrix:
        block = to_host(self._X.X[to_device(rows)])
        if not self._X.is_sparse:
            return block - self.centre
        return sp.csr_array(block) - sp.csr_array(np.ones((len(rows), 1))) @ sp.csr_array(self.centre[None])

    def class_slopes(self) -> Array:
        return np.asarray(to_host(self._members @ self._slopes.T))

    def scaled_gradient(self, class_factors: Array) -> Array:
        return self._gradient(self._slopes * to_device(class_factors)[self._labels])

    def class_squares(self) -> Array:
        return np.asarray(to_host(self._members @ (self._unweighted_slopes() * self._slopes).sum(axis=0)))

    def pearson_statistic(self) -> float:
        return pearson_statistic(self._slopes, self._bends, self._weights, self._labels, self._xp)

    def _unweighted_slopes(self) -> DeviceArray:
        return self._slopes / self._xp.where(self._weights > 0, self._weights, 1)

    def shift_scores(self, factor: float) -> None:
        self._shifts = factor * self._unweighted_slopes()

    def largest_change(self, step: Array) -> float:
        xp, changes = self._xp, self._scores_of(step) * (self._weights > 0)
        if self.n_scores > 1:
            return float((changes.max(axis=0) - changes.min(axis=0)).max())
        return float(xp.abs(changes * self._bends * self._weights / xp.where(self._slopes != 0, self._slopes, 1)).max())

    def least_margins(self, coef: Array, count: int) -> Margins:
        xp, scores = self._xp, self._scores_of(coef)
        if self.n_scores == 1:
            leads, rivals = scores[0] * self._signs, 1 - self._labels
        else:
            others = xp.where(self._members > 0, -np.inf, scores)
            leads, rivals = (scores * self._members).sum(axis=0) - others.max(axis=0), others.argmax(axis=0)
        rows = xp.where(self._weights > 0, leads, np.inf).argsort()[: min(count, self.n_rows)]
        return Margins(self._centred(to_host(rows)), *(to_host(line[rows]) for line in (self._labels, rivals, leads)))

    def thinned(self, stride: int) -> "CudaLinearRows":
        """A GPU sweeps all the rows about as soon as a sample of them."""
        return self
