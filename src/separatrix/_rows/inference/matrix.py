"""`Blocks` of a plain matrix in main memory, at given parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix._rows.inference.local import add_up, batches, in_clusters, numbered_clusters
from separatrix._rows.inference.products import centred, with_ones
from separatrix._rows.inference.protocol import Block, Pass
from separatrix._runtime.arrays import Array, Matrix


@dataclass(frozen=True)
class MatrixBlocks:
    """Rows of zero weight are left out. Other weights may have either sign."""

    X: Matrix  # Dense or CSR.
    centre: Array
    parameters: Array  # Shape (n_logits, n_columns + 1).
    weights: Array
    labels: Array
    offsets: Array | None = None  # Shape (n_rows, n_logits).
    clusters: Array | None = None

    @property
    def n_clusters(self) -> int:
        return self._numbered_clusters[1]

    def total(self, task: Pass, clusters: range | None = None) -> Array:
        places = in_clusters(len(self._kept), self._numbered_clusters[0], clusters)
        return add_up(task(self._block(some)) for some in batches(places, self.parameters.size))

    @cached_property
    def _kept(self) -> Array:
        return np.flatnonzero(self.weights)

    @cached_property
    def _numbered_clusters(self) -> tuple[Array | None, int]:
        return numbered_clusters(self.clusters, self._kept)

    def _block(self, places: Array) -> Block:
        rows = self._kept[places]
        numbers = self._numbered_clusters[0]
        Z = with_ones(centred(self.X[rows], self.centre))
        logits = Z @ self.parameters.T + (0 if self.offsets is None else self.offsets[rows])
        return Block(Z, logits, self.labels[rows], self.weights[rows], None if numbers is None else numbers[places])
