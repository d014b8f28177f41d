"""A kernel matrix as FᵀF plus a small remainder, by Cholesky's method with random pivots (Chen et al., 2022)."""

import numpy as np
from scipy.linalg import lapack

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.parallel import check_cancelled

_BLOCK = 48  # Pivots that are drawn at a time.
_NOISE = 3e-14  # Of the largest kernel value. A smaller remainder is rounding error.
_LEAST_PIVOT = 1e-4  # Of the block's first. A smaller one would magnify the rounding error of the others.


class LowRank:
    """It grows on request, so that finding the rank too high wastes little."""

    def __init__(self, rows: KernelRows, members: Array) -> None:
        self._rows = rows.precise
        self._members = members
        self._random = np.random.default_rng(0)
        self._columns = self._rows.columns(members)
        self.factor = np.empty((0, len(members)))
        self.remainder = self._rows.diagonal[members]
        self._noise = _NOISE * self.remainder.max()

    def reaches(self, error: float, most_rank: int) -> bool:
        """Whether, within that rank, the remainder's diagonal comes down to `error` on average."""
        while self.remainder.mean() > max(error, self._noise):
            check_cancelled()
            if len(self.factor) + _BLOCK > most_rank or not self._grow():
                return False
        return True

    def _grow(self) -> bool:
        chosen = np.unique(self._random.choice(len(self._members), _BLOCK, p=self.remainder / self.remainder.sum()))
        block = aligned_empty((len(chosen), self._columns.length), np.float64)
        self._rows.store(self._members[chosen], self._columns, block.ravel(), np.arange(0, block.size, block.shape[1]))
        block = block[:, : len(self._members)] - self.factor[:, chosen].T @ self.factor
        square = block[:, chosen]
        upper, order, rank, _ = lapack.dpstrf(square, tol=max(self._noise / 2, _LEAST_PIVOT * square.diagonal().max()))
        lines = np.linalg.inv(np.triu(upper[:rank, :rank])).T @ block[order[:rank] - 1]
        self.factor = np.vstack([self.factor, lines])
        self.remainder = np.maximum(self.remainder - np.einsum("ki,ki->i", lines, lines), 0)
        return bool(rank)
