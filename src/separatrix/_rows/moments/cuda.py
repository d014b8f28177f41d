"""The moments passes over rows in a GPU's memory."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.device_scores import category_places
from separatrix._rows.moments.whole import LabelledMatrix
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_device, to_host

_BLOCK_ENTRIES = 2**22


def exact_terms(weights: Array) -> Iterator[Array]:
    """Arrays that add up to `weights`. Within one of them, no sum of entries is rounded."""
    while weights.any():
        rest = weights % np.spacing(min(2 * float(weights.sum()), np.finfo(float).max / 2))
        yield weights - rest
        weights = rest


class CudaClassRows(LabelledMatrix):
    @cached_property
    def _matrix(self) -> DeviceMatrix:
        return DeviceMatrix(self.X)

    def sums(self, threshold: float | None = None) -> Sums:
        xp = self._matrix.xp
        totals = np.zeros((self.n_classes, self.shape[1]))
        least = 0.0
        for k in range(self.n_classes):
            rows = np.flatnonzero(self.labels == k)
            weights = to_device(self.weights[rows])
            for part, block in self._matrix.blocks(to_device(rows)):
                least += min(float(block.min()), 0.0) + 0 * float(xp.abs(block).max())
                totals[k] += to_host(
                    weights[part] @ (block if threshold is None else (block > threshold).astype(float))
                )
        return Sums(self.counts(), totals, least)

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        """Summaries transform the values with NumPy, so each block is in main memory until it is summed."""
        step = max(1, _BLOCK_ENTRIES // self.shape[1])

        def block(first: int) -> CudaClassRows:
            part = slice(first, first + step)
            X = np.asarray(as_dense(to_host(self.X[part])), np.float64)
            return CudaClassRows(X, self.labels[part], self.weights[part], self.n_classes)

        blocks = map(block, range(0, self.shape[0], step))
        return reduce(lambda one, other: one.merge(other), map(summarise, blocks))

    def largest_values(self) -> Array:
        largest = self._matrix.xp.zeros(self.shape[1])
        for _, block in self._matrix.blocks(to_device(np.flatnonzero(self.weights))):
            largest = self._matrix.xp.maximum(largest, self._matrix.xp.where(block > 0, block, 0).max(axis=0))
        return np.asarray(to_host(largest))

    def count_categories(self, starts: Array) -> Sums:
        xp = self._matrix.xp
        size = int(starts[-1]) + 1
        irregular = 0
        totals = xp.zeros(self.n_classes * size)
        lines = to_device(self.labels * size)
        for part, block in self._matrix.blocks(xp.arange(self.shape[0])):
            places, count = category_places(block, starts)
            cells = (places + lines[part, None]).ravel()
            irregular = irregular + count
            for weights in exact_terms(self.weights[part]):  # A GPU's threads add to a cell in no set order.
                totals += xp.bincount(cells, xp.repeat(to_device(weights), self.shape[1]), len(totals))
        return Sums(self.counts(), to_host(totals).reshape(-1, size)[:, :-1].copy(), -float(irregular))

    def moments(self, form: Form) -> Moments:
        xp = self._matrix.xp
        (_, width) = self.shape
        origins = xp.zeros((self.n_classes, width))
        sums = xp.zeros((self.n_classes, width))
        products = xp.zeros((1 if form == "pooled" else self.n_classes, width, *[width] * (form != "diagonal")))
        for k in range(self.n_classes):
            if not len(rows := np.flatnonzero(self.labels == k)):
                continue
            # Deviations from one of the class's own rows are free of any offset.
            origins[k] = self._matrix.rows(to_device(rows[[self.weights[rows].argmax()]]))[0]
            roots = to_device(np.sqrt(self.weights[rows]))
            for part, block in self._matrix.blocks(to_device(rows)):
                block -= origins[k]
                block *= roots[part, None]
                sums[k] += roots[part] @ block
                products[k % len(products)] += (block * block).sum(axis=0) if form == "diagonal" else block.T @ block
        found = to_host(products[0] if form == "pooled" else products)
        return Moments.about(form, self.counts(), to_host(origins), to_host(sums), found)
