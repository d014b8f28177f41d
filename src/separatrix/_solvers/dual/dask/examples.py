"""One machine for each pair of classes of a Dask collection. Only working sets and support vectors reach the driver."""

import itertools
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._math.kernels import Kernel
from separatrix._math.moments import merged_spread
from separatrix._rows.dask.training import PartitionedSet
from separatrix._rows.input.matrices import require_finite
from separatrix._rows.kernel.spread import entry_variance
from separatrix._rows.part import Part, stacked
from separatrix._rows.sparsity import in_format_of
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.dual import plan as planning
from separatrix._solvers.dual.dask.rounds import solve_pairs
from separatrix._solvers.dual.one_vs_one import Machines, gather
from separatrix._solvers.dual.plan import DualSettings, Routes
from separatrix._solvers.dual.task import Variables


class DaskExamples(PartitionedSet):
    def __init__(self, estimator: BaseEstimator, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        super().__init__(estimator, X, y, sample_weight)
        self.parts = self.parts.kept_if_they_fit()
        self._entries = self.parts.reduce(partial(_Entries.of, self.stand_in), _Entries.merge)
        self.variance = self._entries.variance

    def fit(self, kernel: Kernel, settings: DualSettings) -> tuple[Array, Matrix, Machines]:
        """The numbers of the support vectors' rows, those rows, and the machines in terms of them."""
        (n_rows, width) = self.shape
        n_classes = len(self.classes)
        plan = planning.plan_partitions(n_rows, settings)
        solutions = solve_pairs(self.parts, n_classes, self._entries.bytes / n_rows, kernel, settings, plan)
        numbers = np.unique(np.concatenate([solution.support for solution in solutions]))
        pieces = [piece for piece in self.parts.beside_value(numbers).each(_take) if piece is not None]
        X = stacked([piece.X for piece in pieces])
        labels = np.concatenate([piece.labels for piece in pieces])

        beta = np.zeros((n_classes - 1, len(numbers)))
        for (a, b), solution in zip(itertools.combinations(range(n_classes), 2), solutions, strict=True):
            beta[np.where(solution.beta > 0, b - 1, a), numbers.searchsorted(solution.support)] = solution.beta
        everyone = np.arange(len(numbers))
        training = Variables(labels, everyone, everyone, everyone, np.zeros(n_classes + 1))
        figures = np.array([solution.figures for solution in solutions])
        routes: Counter[Routes] = Counter({(plan.store,): len(solutions)})
        machines = gather(training, np.ones(len(numbers)), beta, figures, settings.C, routes)
        if kernel.is_linear:
            coef = np.array([np.zeros(width) if solution.w is None else solution.w for solution in solutions])
            machines = machines._replace(coef=in_format_of(X, coef))
        return numbers, X, machines


class _Entries(NamedTuple):
    """Of all the entries of X, under the sample weights."""

    weight: float
    mean: float
    variance: float
    bytes: int

    @classmethod
    def of(cls, estimator: BaseEstimator, part: Part) -> "_Entries":
        require_finite(estimator, part.X)
        weights = part.sample_weights
        total = float(part.sample_weights.sum())
        mean = float(weights @ np.ravel(part.X.sum(axis=1, dtype=np.float64))) / (total * part.X.shape[1])
        return cls(total, mean, entry_variance(part.X, weights), sizeof(part.X))

    def merge(self, other: "_Entries") -> "_Entries":
        return _Entries(*merged_spread(self, other), self.bytes + other.bytes)


def _take(values: tuple[Part, Array]) -> Part:
    part, numbers = values
    first, last = numbers.searchsorted([part.first_row, part.first_row + len(part.labels)])
    rows = numbers[first:last] - part.first_row
    return Part(part.X[rows], part.labels[rows], part.weights[rows], part.sample_weights[rows])
