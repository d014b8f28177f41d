"""The moments passes over rows in a GPU's memory."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.moments.dense import DenseRows
from separatrix._rows.moments.whole import Whole
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_device, to_host


class CudaClassRows(Whole):
    def __init__(self, X: Matrix, labels: Array, weights: Array, n_classes: int) -> None:
        self.X, self.labels, self.weights, self.n_classes, self.shape = X, labels, weights, n_classes, X.shape
        self._matrix = DeviceMatrix(X)

    def counts(self) -> Array:
        return np.bincount(self.labels, self.weights, self.n_classes)[:, None]

    def sums(self, threshold: float | None = None) -> Sums:
        xp, totals, least = self._matrix.xp, np.zeros((self.n_classes, self.shape[1])), 0.0
        for k in range(self.n_classes):
            rows = np.flatnonzero(self.labels == k)
            weights = to_device(self.weights[rows])
            for part, block in self._matrix.blocks(to_device(rows)):
                least += min(float(block.min()), 0.0) + 0 * float(xp.abs(block).max())
                totals[k] += to_host(
                    weights[part] @ (block if threshold is None else (block > threshold).astype(float))
                )
        return Sums(self.counts(), totals, least)

    def reduce(self, summarise: Callable[[DenseRows], Any]) -> Any:
        """Summaries are written for NumPy, so each block visits main memory."""
        summaries = (
            DenseRows(to_host(block), self.labels[part], self.weights[part], self.n_classes).reduce(summarise)
            for part, block in self._matrix.blocks(self._matrix.xp.arange(self.shape[0]))
        )
        return reduce(lambda one, other: one.merge(other), summaries)

    def moments(self, form: Form) -> Moments:
        xp, (_, width) = self._matrix.xp, self.shape
        origins, sums = xp.zeros((self.n_classes, width)), xp.zeros((self.n_classes, width))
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
