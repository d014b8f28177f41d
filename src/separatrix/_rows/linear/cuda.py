"""`LinearRows` in a GPU's memory. Only coefficients, gradients and small matrices leave it."""

import itertools
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import cuda
from numpy.typing import DTypeLike

from separatrix._math.links import ArrayLoss
from separatrix._math.losses import AT_KINK, CrammerSinger, Loss
from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.linear.cuda_cholesky import DeviceCosts, solver_on_device
from separatrix._rows.linear.hessian import add_ridge, own_pairs, score_pairs
from separatrix._rows.linear.protocol import SURVEYED_ROWS, Costs, Precision, Sampling, Solve
from separatrix._rows.linear.resident import NO_SHIFTS, ResidentRows
from separatrix._rows.linear.storage import Storage, training_storage
from separatrix._rows.linear.sweeps import State
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.cuda import device_function, kernel_family, launch_over
from separatrix._runtime.devices import DeviceArray, scratch_bytes, to_device, to_host
from separatrix._runtime.gpu_sizes import MIN_CHOLESKY_SIZE

_LAUNCH_NANOSECONDS = 5e5  # What a sweep takes, however few the rows.
# The rest of the cost model, in nanoseconds.
_ENTRY_COST = 0.01
_HOST_ENTRY_COST = 0.25
_GRAM_ROW_COST = 0.1
_GRAM_COLUMN_COST = 0.02
_GRAM_PAIR_COST = 5e-5


@kernel_family
def loss_of_rows(formula: Any) -> Any:
    of_row = device_function(formula)

    @cuda.jit
    def apply(loss: Loss, scores: Any, labels: Any, values: Any, slopes: Any) -> None:
        for row in range(cuda.grid(1), labels.size, cuda.gridsize(1)):
            values[row] = of_row(loss, scores[:, row], labels[row], slopes[:, row])

    return apply


def _gram_row_cost(width: int, n_columns: int) -> float:
    return _GRAM_ROW_COST + _GRAM_COLUMN_COST * width + _GRAM_PAIR_COST * n_columns**2


class CudaLinearRows(ResidentRows):
    """The methods are described in `LinearRows`. Rows of zero weight stay, without slope or curvature."""

    def __init__(
        self, X: DeviceMatrix, labels: Array, weights: Array, *, has_intercept: bool, offsets: Array | None = None
    ) -> None:
        self._X = X
        self._xp = xp = X.xp
        self._host_labels = labels
        self._host_weights = weights
        self._kept = np.flatnonzero(weights)
        self.has_intercept = has_intercept
        self.class_weights = np.bincount(labels, weights)
        self.least_weight = float(weights[self._kept].min())
        n_classes = len(self.class_weights)
        self.n_rows = len(self._kept)
        self.n_columns = X.shape[1]
        self.n_scores = 1 if n_classes == 2 else n_classes
        self._labels = to_device(labels)
        self._members = (self._labels == xp.arange(n_classes)[:, None]).astype(np.float64)
        self._offsets = NO_SHIFTS if offsets is None else to_device(offsets)
        self._before = zeros = xp.zeros((self.n_scores, len(labels)))
        self._state = State(2.0 * self._labels - 1, to_device(weights), self._offsets, zeros, zeros, zeros)
        few = np.sort(to_host(X.rows(to_device(self._kept[:: 1 + self.n_rows // SURVEYED_ROWS]))), axis=0)
        self.centre = few[len(few) // 2] * has_intercept
        self.sizes = np.abs(few).mean(axis=0)
        entries = X.X.nnz if X.is_sparse else self.n_rows * self.n_columns
        # A problem that is tiny on a CPU counts as tiny here too.
        sweep = min(_HOST_ENTRY_COST * entries * self.n_scores, _LAUNCH_NANOSECONDS + _ENTRY_COST * entries)
        self.costs: Costs = DeviceCosts(
            sweep, partial(_gram_row_cost, self.n_columns), X.is_sparse, is_host_slower=True, call=_LAUNCH_NANOSECONDS
        )

    def evaluate(self, loss: Loss, coef: Array, precision: Precision = Precision.DOUBLE) -> tuple[float, Array]:
        compensated = precision == Precision.COMPENSATED
        scores = self._compensated_scores(coef) if compensated else self._scores_of(coef)
        value, slopes, curvatures = self._apply(loss, scores, self._state.shifts)
        self._before = self._state.scores
        self._state = self._state._replace(scores=scores, slopes=slopes, curvatures=curvatures)
        return float(value + 0 * scores.sum()), self._gradient(slopes, compensated)

    def between(self, loss: Loss, length: float, *, multipliers: bool = True) -> tuple[float, float]:
        change = self._state.scores - self._before
        scores = self._state.scores if length == 1 else self._before + length * change
        value, slopes, _ = self._apply(loss, scores, self._state.shifts if multipliers else self._offsets)
        return float(value), float((slopes * change).sum())

    def _storage(self) -> Storage:
        return self._host_copy

    @cached_property
    def _host_copy(self) -> Storage:
        """Only fits that are badly conditioned need it."""
        return training_storage(to_host(self._X.X))

    @cached_property
    def _squared_lengths(self) -> DeviceArray:
        centre = to_device(self.centre)
        blocks = self._X.blocks(self._xp.arange(len(self._labels)))
        return 1 + self._xp.concatenate([((block - centre) ** 2).sum(axis=1) for _, block in blocks])

    def _scores_of(self, coef: Array) -> DeviceArray:
        coef = to_device(coef)
        return self._X.scores(coef[:, :-1]) + coef[:, -1:]

    def _plain_gradient(self, slopes: DeviceArray) -> Array:
        intercepts = slopes.sum(axis=1, keepdims=True) * self.has_intercept
        return np.asarray(to_host(self._xp.concatenate([self._X.sums(slopes), intercepts], axis=1)))

    def _apply(
        self, loss: Loss, scores: DeviceArray, shifts: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """The weighted loss, and the slopes and curvatures of a `State`."""
        xp = self._xp
        weights = self._state.weights
        scores = scores + shifts if shifts.size else scores
        if isinstance(loss, ArrayLoss):  # SciPy's distributions know only main memory.
            values, slopes, curvatures = map(to_device, loss.derivatives(to_host(scores), 2.0 * self._host_labels - 1))
        elif self.n_scores == 1:
            values, slopes, curvatures = loss.derivatives(scores, self._state.targets)
        else:
            values = xp.empty(len(weights))
            slopes = xp.empty_like(scores)
            launch_over(loss_of_rows(type(loss).of_row), len(weights), loss, scores, self._labels, values, slopes)
            shares = slopes + self._members
            if isinstance(loss, CrammerSinger):
                levels = scores + (1 - self._members) - loss.width * slopes
                top = levels.max(axis=0)
                shares = levels >= top - AT_KINK * (1 + xp.abs(top))
                tied = shares.sum(axis=0)
                shares = shares * (tied > 1) / xp.sqrt(loss.width * xp.maximum(tied, 1))
            curvatures = xp.maximum(shares, 0) * xp.sqrt(weights)
        return xp.where(weights > 0, weights * values, 0).sum(), weights * slopes, curvatures * (weights > 0)

    def _curvatures(self, pairs: Array) -> DeviceArray:
        """A line for each pair of scores. Either all pairs are a score with itself, or none is."""
        factors = self._state.curvatures
        if self.n_scores == 1:
            return factors * self._state.weights
        k, m = to_device(pairs.T)
        own = factors[k]
        return own * (factors[m] if pairs[0, 0] != pairs[0, 1] else (factors.sum(axis=0) - own).clip(0))

    def hessian_solver(self, chosen: Array, sampling: Sampling, dtype: DTypeLike, ridge: Array | float) -> Solve:
        if np.count_nonzero(chosen) < MIN_CHOLESKY_SIZE:
            return super().hessian_solver(chosen, sampling, dtype, ridge)
        xp = self._xp
        pairs = score_pairs(self.n_scores)
        blocks = grams = self._grams(pairs, np.arange(self.n_columns), sampling, dtype)
        if self.n_scores > 1:
            blocks = xp.zeros(chosen.shape * 2, dtype)
            k, m = to_device(pairs.T)
            own = xp.arange(self.n_scores)
            blocks[k, :, m] = blocks[m, :, k] = -grams
            blocks[own, :, own] = -blocks.sum(axis=2)
        kept = to_device(np.flatnonzero(chosen))
        hessian = blocks.reshape(chosen.size, -1)[kept[:, None], kept]
        add_ridge(hessian, self.n_scores, self.n_columns, ridge)
        return solver_on_device(hessian, zero_diagonal=self.class_weights.sum())

    def grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: DTypeLike) -> Array:
        return np.asarray(to_host(self._grams(pairs, columns, sampling, dtype)))

    def _grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: DTypeLike) -> DeviceArray:
        grams = self._xp.zeros((len(pairs), len(columns) + 1, len(columns) + 1), dtype)
        step = scratch_bytes() // (48 * len(self._labels)) + 1
        chosen = to_device(columns)
        for some in (slice(first, first + step) for first in range(0, len(pairs), step)):
            sample = self._sample(pairs[some], sampling.shares[some], sampling.is_by_length)
            self._add_grams(grams[some], *sample, chosen)
        return grams

    def _sample(self, pairs: Array, shares: Array, is_by_length: bool) -> tuple[DeviceArray, DeviceArray, Array]:
        """The rows of one pair after another, the roots of their weights, and the bounds between the pairs."""
        xp = self._xp
        curvatures = self._curvatures(pairs)
        lengths = self._squared_lengths if is_by_length else xp.ones(len(self._labels))
        least, shifts = to_device(np.array([shares, pairs @ [0.377, 0.119]]))
        is_taken = curvatures * lengths > least[:, None] * ((self._draws + shifts[:, None]) % 1)
        owners, rows = is_taken.nonzero()
        bounds = np.append(0, to_host(is_taken.sum(axis=1)).cumsum())
        return rows, xp.sqrt(xp.maximum(curvatures[owners, rows], least[owners] / lengths[rows]))[:, None], bounds

    def _add_grams(
        self, grams: DeviceArray, rows: DeviceArray, roots: DeviceArray, bounds: Array, columns: DeviceArray
    ) -> None:
        centre = to_device(self.centre)
        for part, block in self._X.blocks(rows):
            block -= centre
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
        return self._xp.arange(len(self._labels)) * ((5**0.5 - 1) / 2) % 1

    def moments(self, *, curved: bool) -> tuple[float, Array, Array]:
        if not curved:
            return self._plain_moments
        return self._moments(self._curvatures(own_pairs(self.n_scores)).mean(axis=0))

    @cached_property
    def _plain_moments(self) -> tuple[float, Array, Array]:
        return self._moments(self._state.weights)

    def _moments(self, factors: DeviceArray) -> tuple[float, Array, Array]:
        sums, squares = self._X.power_sums(factors, to_device(self.centre))
        return float(factors.sum()), to_host(sums), to_host(squares)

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
        return np.asarray(to_host(self._members @ self._state.slopes.T))

    def subsample(self, stride: int) -> "CudaLinearRows":
        """A GPU sweeps all the rows about as soon as a sample of them."""
        return self
