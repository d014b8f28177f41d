"""The Hessian of a loss, assembled from one Gram matrix for each pair of scores, wherever the rows are."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from separatrix._rows.linear.protocol import LinearRows, Sampling, Solve
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.devices import placed_like
from separatrix._runtime.linalg import cholesky
from separatrix._runtime.parallel import pieces

if TYPE_CHECKING:
    from separatrix._rows.linear.local import LocalRows

GRAM_BATCH_BYTES = 48e6  # Of the Gram matrices that are asked for at once.


@cache
def score_pairs(n_scores: int) -> Array:
    """The pairs of scores whose Gram matrices make up the Hessian."""
    if n_scores == 1:
        return own_pairs(1)
    return np.ascontiguousarray(np.transpose(np.triu_indices(n_scores, 1)), np.int64)


def own_pairs(n_scores: int) -> Array:
    """Each score with itself. Their Gram matrices are the diagonal blocks of the Hessian."""
    return np.arange(n_scores, dtype=np.int64).repeat(2).reshape(-1, 2)


class AssembledRows(LinearRows):
    """The methods of `LinearRows` that need only its other methods."""

    def hessian(self, chosen: Array, sampling: Sampling | None = None, dtype: DTypeLike = np.float64) -> Array:
        pairs = score_pairs(len(chosen))
        sampling = sampling or Sampling(np.zeros(len(pairs)))
        if len(chosen) == 1 and chosen[0, -1] and len(columns := chosen[0, :-1].nonzero()[0]):
            return self.grams(pairs, columns, sampling, dtype)[0]
        used = np.append(np.flatnonzero(chosen[:, :-1].any(axis=0)), -1)  # The columns, and then the intercept.
        chosen = chosen[:, used]
        places = np.where(chosen, np.cumsum(chosen).reshape(chosen.shape) - 1, -1)
        hessian = np.zeros((np.count_nonzero(chosen),) * 2, dtype)
        has_columns = np.count_nonzero(chosen[:, :-1], axis=1)[pairs].sum(axis=1) > 0
        if len(bare := pairs[~has_columns]):
            totals = self.curvatures(bare).astype(dtype).reshape(-1, 1, 1)
            _scatter(totals, bare, places.take([-1], axis=1), hessian)
        pairs = pairs[has_columns]
        shares = sampling.shares[has_columns]
        chosen[:, -1] = True  # Every Gram matrix has the intercept.
        for first, last in pieces(0, len(pairs), self._batch_size(chosen, sampling, hessian.itemsize)):
            some = pairs[first:last]
            needed = np.flatnonzero(chosen[some].any(axis=(0, 1)))
            grams = self.grams(some, used[needed[:-1]], sampling._replace(shares=shares[first:last]), dtype)
            _scatter(grams, some, places.take(needed, axis=1), hessian)
        return hessian

    def _batch_size(self, chosen: Array, sampling: Sampling, itemsize: int) -> int:
        """How many pairs of scores share a call of `grams`.

        Under a lasso each class has few columns of its own, and a pair that is alone needs only those of its two.
        """
        n_scores, n_columns = chosen.shape
        of_a_pair = min(n_columns, 2 * np.count_nonzero(chosen) // n_scores)
        n_rows = sampling.fraction * self.n_rows
        if self.costs.call + self.costs.gram(n_rows, of_a_pair) < self.costs.gram(n_rows, n_columns):
            return 1
        return max(1, int(GRAM_BATCH_BYTES / (itemsize * n_columns**2)))

    def hessian_solver(self, chosen: Array, sampling: Sampling, dtype: DTypeLike, ridge: Array | float) -> Solve:
        hessian = self.hessian(chosen, sampling, dtype)
        add_ridge(hessian, self.n_scores, self.n_columns, ridge)
        return cholesky(hessian, zero_diagonal=sum(self.class_weights.tolist())).solve

    def in_memory(self) -> "LocalRows":
        raise NotImplementedError("These rows have no random access.")


def add_ridge(hessian: Array, n_scores: int, n_columns: int, ridge: Array | float) -> None:
    """To a Hessian in all classes but one. The ridge acts on each class's distance from the mean of all."""
    if n_scores == 1:
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        diagonal[:n_columns] += ridge if isinstance(ridge, float) else placed_like(ridge, hessian)
        return
    n_free = n_scores - 1
    columns = np.arange(n_columns)
    blocks = hessian.reshape(n_free, -1, n_free, len(hessian) // n_free)
    blocks[:, columns, :, columns] += placed_like(
        np.reshape(ridge, (-1, 1, 1)) * (np.eye(n_free) - 1 / n_scores), hessian
    )


@compiled_without_allocation
def _scatter(grams: Array, pairs: Array, places: Array, hessian: Array) -> None:
    """Pair (k, m) adds its Gram matrix to blocks (k, k) and (m, m), and takes it from (k, m) and (m, k)."""
    for pair in range(len(pairs)):
        for block in range(1 if pairs[pair, 0] == pairs[pair, 1] else 4):
            k = pairs[pair, block & 1]
            m = pairs[pair, block >> 1]
            sign = 1.0 if k == m else -1.0
            for i in range(places.shape[1]):
                if places[k, i] >= 0:
                    line = np.uint64(places[k, i])
                    for j in range(places.shape[1]):
                        if places[m, j] >= 0:
                            hessian[line, np.uint64(places[m, j])] += sign * grams[pair, i, j]
