"""`InferenceRows` in this process's memory, dense or sparse."""

from collections.abc import Iterator

import numpy as np

from separatrix._rows.inference.products import with_ones
from separatrix._rows.inference.protocol import Block, Pass, block_length
from separatrix._rows.inference.responses import logits_of
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.storage import Storage
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import pieces


class LocalInferenceRows(LocalRows):
    """`clusters` holds a number for each row. They need not be consecutive."""

    def __init__(
        self,
        X: Storage,
        labels: Array,
        weights: Array,
        *,
        has_intercept: bool,
        offsets: Array | None = None,
        clusters: Array | None = None,
        n_classes: int = 0,
    ) -> None:
        super().__init__(X, labels, weights, has_intercept=has_intercept, offsets=offsets, n_classes=n_classes)
        self._clusters, self.n_clusters = numbered_clusters(clusters, self._kept)

    def total(self, task: Pass, clusters: range | None = None) -> Array:
        return self.total_of(task, in_clusters(self.n_rows, self._clusters, clusters), self._clusters)

    def total_of(self, task: Pass, rows: Array, clusters: Array | None) -> Array:
        """The sum over some of the rows that carry weight. `clusters` has a number for each of those."""
        size = self.n_scores * (self.n_columns + 1)
        return add_up(task(self._block_of(some, clusters)) for some in batches(rows, size))

    def _block_of(self, rows: Array, clusters: Array | None) -> Block:
        state = self._state
        scores = state.scores[:, rows] + (state.shifts[:, rows] if state.shifts.size else 0)
        clusters = None if clusters is None else clusters[rows]
        Z = with_ones(self._X.matrix(rows, self.centre))
        return Block(Z, logits_of(scores).T, self._labels[rows], state.weights[rows], clusters)


def numbered_clusters(clusters: Array | None, kept: Array | slice) -> tuple[Array | None, int]:
    """Consecutive numbers for the clusters of the rows that carry weight, and how many there are."""
    if clusters is None:
        return None, 0
    found, numbers = np.unique(clusters[kept], return_inverse=True)
    return numbers, len(found)


def in_clusters(n_rows: int, numbers: Array | None, wanted: range | None) -> Array:
    """The rows whose cluster is among the wanted ones, or all."""
    if wanted is None or numbers is None:
        return np.arange(n_rows)
    return np.flatnonzero((wanted.start <= numbers) & (numbers < wanted.stop))


def add_up(results: Iterator[Array]) -> Array:
    total = next(results)
    for result in results:
        total += result
    return total


def batches(rows: Array, n_parameters: int) -> Iterator[Array]:
    for first, last in pieces(0, len(rows), block_length(n_parameters)):
        yield rows[first:last]
