"""The kernel SVM on a Dask collection. Only working sets and support vectors reach the driver."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from dask.sizeof import sizeof

from separatrix._math.moments import merged_spread
from separatrix._models.dask.training import PartitionedSet
from separatrix._models.validation import Targets, require_finite
from separatrix._rows.kernel.prepare import entry_variance
from separatrix._rows.part import Part, stacked
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.dual.dask.rounds import solve_pairs
from separatrix._solvers.dual.one_vs_one import Machines, TrainingSet, gather, with_polish


class DaskExamples(PartitionedSet):
    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        super().__init__(estimator, X, y, sample_weight)
        self.parts = self.parts.kept_if_they_fit()
        self._entries = self.parts.reduce(partial(_Entries.of, self.stand_in), _Entries.merge)
        self.variance = self._entries.variance

    def fit(self, kernel: Any, settings: Any) -> tuple[Array, Matrix, Machines, Targets]:
        """The numbers of the support vectors' rows, those rows, and the machines and targets in terms of them."""
        (n_rows, width), n_classes = self.shape, len(self.classes)
        settings = with_polish(settings, n_rows)
        drivers = solve_pairs(self.parts, n_classes, self._entries.bytes / n_rows, kernel, settings)
        machines = [driver.machine(width) for driver in drivers]
        numbers = np.unique(np.concatenate([machine.examples for machine in machines]))
        pieces = [piece for piece in self.parts.beside_value(numbers).each(_take) if piece is not None]
        X = stacked([piece.X for piece in pieces])
        labels, weights = (np.concatenate([getattr(p, name) for p in pieces]) for name in ("labels", "weights"))
        machines = [
            machine._replace(
                examples=numbers.searchsorted(machine.examples),
                coef=sp.csr_matrix(machine.coef[None]) if machine.coef is not None and sp.issparse(X) else machine.coef,
            )
            for machine in machines
        ]
        everyone = np.arange(len(numbers))
        classes = [np.flatnonzero(labels == k) for k in range(n_classes)]
        gathered = gather(machines, TrainingSet(labels, weights, everyone, everyone, classes, weights), settings)
        return numbers, X, gathered, Targets(self.classes, labels, weights, weights, self.class_weights)


class _Entries(NamedTuple):
    """Of all the entries of X, under the sample weights."""

    weight: float
    mean: float
    variance: float
    bytes: int

    @classmethod
    def of(cls, estimator: Any, part: Part) -> "_Entries":
        require_finite(estimator, part.X)
        weights, total = part.sample_weights, float(part.sample_weights.sum())
        mean = float(weights @ np.ravel(part.X.sum(axis=1, dtype=np.float64))) / (total * part.X.shape[1])
        return cls(total, mean, entry_variance(part.X, weights), sizeof(part.X))

    def merge(self, other: "_Entries") -> "_Entries":
        return _Entries(*merged_spread(self, other), self.bytes + other.bytes)


def _take(values: tuple[Part, Array]) -> Part:
    part, numbers = values
    first, last = numbers.searchsorted([part.first_row, part.first_row + len(part.labels)])
    rows = numbers[first:last] - part.first_row
    return Part(part.X[rows], part.labels[rows], part.weights[rows], part.sample_weights[rows])
