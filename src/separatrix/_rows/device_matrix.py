"""A dense or sparse matrix on a GPU, read a bounded block at a time in double precision."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Matrix
from separatrix._runtime.devices import DeviceArray, array_module, scratch_bytes, to_device

_SCRATCH_PER_ENTRY = 24  # Bytes: a block of rows in double precision, and two temporaries.
_SUM_ERROR = 1e-13  # Of a sum of weights, relatively.


class DeviceMatrix:
    """Make and use it within `on_device`. An array that is on the device already is not copied."""

    def __init__(self, X: Matrix) -> None:
        self.xp = array_module()
        self.shape = X.shape
        self.is_sparse = hasattr(X, "toarray")
        if sp.issparse(X):
            from cupyx.scipy.sparse import csr_matrix

            X = csr_matrix(sp.csr_matrix(X, dtype=np.float64))
        self.X = X if self.is_sparse else to_device(X)
        self.anchor = self.X.data if self.is_sparse else self.X
        self.step = max(1, scratch_bytes() // (_SCRATCH_PER_ENTRY * self.shape[1]))

    def take(self, rows: Any) -> "DeviceMatrix":
        return DeviceMatrix(self.X[to_device(rows)])

    def rows(self, which: Any) -> DeviceArray:
        """A dense copy of some rows."""
        block = self.X[which]
        return block.toarray().astype(np.float64, copy=False) if self.is_sparse else block.astype(np.float64)

    def blocks(self, which: DeviceArray) -> Iterator[tuple[slice, DeviceArray]]:
        """Dense copies of these rows, each with its place in `which`."""
        for first in range(0, len(which), self.step):
            part = slice(first, first + self.step)
            yield part, self.rows(which[part])

    def scores(self, coef: DeviceArray) -> DeviceArray:
        """`coef @ X.T`."""
        if self.is_sparse:
            return self._rows.times(coef)
        return self.xp.concatenate([coef @ block.T for _, block in self._in_place()], axis=1)

    def sums(self, factors: DeviceArray) -> DeviceArray:
        """`factors @ X`."""
        if self.is_sparse:
            return self._columns.times(factors)
        return sum(factors[:, part] @ block for part, block in self._in_place())

    def power_sums(self, factors: DeviceArray, centre: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """`factors @ (X - centre)` and `factors @ (X - centre) ** 2`, for one line of factors."""
        if not self.is_sparse:
            sums = self.xp.zeros((2, self.shape[1]))
            for part, block in self._in_place(bounded=True):
                deviations = block - centre
                sums += self.xp.stack([factors[part] @ deviations, factors[part] @ (deviations * deviations)])
            return sums[0], sums[1]
        deviations = self._columns.values - centre[self._columns.owners()]
        found = [self._columns.times(factors[None], deviations**power)[0] for power in range(3)]
        absent = self.xp.maximum(factors.sum() - found[0], 0)  # The weight of each column's zeros.
        absent *= absent > _SUM_ERROR * factors.sum()
        return found[1] - absent * centre, found[2] + absent * centre * centre

    @cached_property
    def _rows(self) -> Any:
        return _lines_of(self.X)

    @cached_property
    def _columns(self) -> Any:
        return _lines_of(self.X.tocsc())

    def _in_place(self, *, bounded: bool = False) -> Iterator[tuple[slice, DeviceArray]]:
        step = self.shape[0] if self.X.dtype == np.float64 and not bounded else self.step
        for first in range(0, self.shape[0], step):
            yield slice(first, first + step), self.X[first : first + step].astype(np.float64, copy=False)


def _lines_of(matrix: Any) -> Any:
    from separatrix._rows.device_sparse import SparseLines

    return SparseLines(matrix)
