"""Many classification problems over the same rows, and where their answers go.

There is a problem for each pair of classes, each weighting of the rows and each C. A fit has one weighting and one
C. Calibration adds a weighting for each fold, and a search has several of both. Pairs run (0, 1), (0, 2), …,
(1, 2), …, and a positive decision value favours the first class.
"""

from typing import NamedTuple, Self

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array

INTERCEPT, NORM, N_ITER, PRIMAL, DUAL, GAP, CONVERGED = range(7)
N_FIGURES = 7


class Variables(NamedTuple):
    """The rows that carry weight, as variables. Equal rows of a class are one variable."""

    labels: Array  # Of all rows.
    weighted: Array  # The rows that carry weight...
    variable_of: Array  # ...and the variable of each.
    examples: Array  # A row that stands for each variable.
    bounds: Array  # Class k has the variables from `bounds[k]` to `bounds[k + 1]`.

    @classmethod
    def of(cls, rows: KernelRows, labels: Array, weights: Array) -> Self:
        weighted = np.flatnonzero(weights)
        examples, variable_of = rows.distinct(weighted, labels)
        sorted_labels = labels[examples]
        return cls(
            labels, weighted, variable_of, examples, sorted_labels.searchsorted(np.arange(sorted_labels[-1] + 2))
        )

    def merged(self, weights: Array) -> Array:
        """The weight of each variable, from that of each row."""
        return np.bincount(self.variable_of, weights[self.weighted], len(self.examples))


class Task(NamedTuple):
    examples: Array
    bounds: Array
    weights: Array  # By weighting and variable.
    Cs: Array  # Ascending.
    wants_value: Array  # By weighting and variable: whether its decision values are to be kept.
    nu: float  # Or 0.
    n_certified: int  # Leading weightings whose answers need a certificate.


class Answers(NamedTuple):
    """`beta` and `values` end in LIBSVM's layout: of the pair a < b, class a is in line b - 1 and b in line a."""

    beta: Array  # By weighting, C, line and variable. Weightings beyond its length are not kept.
    values: Array  # Likewise. Weightings beyond its length share its last entry.
    figures: Array  # By weighting, C, pair and figure.

    @classmethod
    def blank(cls, task: Task, n_betas: int, n_values: int) -> Self:
        n_classes = len(task.bounds) - 1
        layout = len(task.Cs), n_classes - 1, len(task.examples)
        figures = np.zeros((len(task.weights), len(task.Cs), n_classes * (n_classes - 1) // 2, N_FIGURES))
        return cls(np.zeros((n_betas, *layout)), np.zeros((n_values, *layout)), figures)
