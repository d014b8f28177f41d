"""What the Newton engine must know of all the rows before its first pass."""

from typing import NamedTuple

import numpy as np

from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.linear.storage import Storage, training_storage
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array


class Survey(NamedTuple):
    """Of the rows that carry weight."""

    counts: Array  # The rows of each class.
    totals: Array  # Their weight.
    least_weight: float
    centre: Array
    has_zeros: Array  # The columns that some sparse partition cannot centre.
    sizes: Array
    n_bytes: int
    is_sparse: bool
    longest: int  # The rows of the partition that lends its centre, its kind and its costs.
    costs: Array  # Of one row: with one score, with all scores, and in a Gram matrix of no, half or all columns.

    @classmethod
    def of(cls, n_classes: int, part: Part) -> "Survey":
        X = training_storage(part.X)
        labels = part.labels
        weights = part.weights
        if not weights.all():
            kept = np.flatnonzero(weights)
            X = X.take(kept)
            labels = labels[kept]
            weights = weights[kept]
        (centre, sizes) = X.centre_and_sizes()
        is_sparse = isinstance(X, Sparse)
        counts = np.bincount(labels, None, n_classes)
        totals = np.bincount(labels, weights, n_classes)
        has_zeros = (centre == 0) & is_sparse
        least = float(weights.min())
        n_bytes = part.__sizeof__() * len(labels) // len(part.labels)
        costs = _costs(X, n_classes)
        return cls(counts, totals, least, centre, has_zeros, sizes, n_bytes, is_sparse, len(labels), costs)

    def merge(self, other: "Survey") -> "Survey":
        share = other.counts.sum() / (self.counts.sum() + other.counts.sum())
        return (other if other.longest > self.longest else self)._replace(
            counts=self.counts + other.counts,
            totals=self.totals + other.totals,
            least_weight=min(self.least_weight, other.least_weight),
            has_zeros=self.has_zeros | other.has_zeros,
            sizes=(1 - share) * self.sizes + share * other.sizes,
            n_bytes=self.n_bytes + other.n_bytes,
        )

    def row_cost(self, n_scores: int) -> float:
        return float(self.costs[int(n_scores > 1)])

    def gram_cost(self, n_columns: int) -> float:
        return float(np.interp(n_columns / len(self.centre), [0, 0.5, 1], self.costs[2:]))


def _costs(X: Storage, n_classes: int) -> Array:
    return np.array([X.row_cost(1), X.row_cost(n_classes), *(X.gram_cost(X.width * k // 2) for k in range(3))])
