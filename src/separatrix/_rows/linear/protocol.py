"""What the Newton engine asks of the rows of a training set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from separatrix._math.losses import Loss
from separatrix._runtime.arrays import Array, Matrix

if TYPE_CHECKING:
    from separatrix._rows.linear.local import LocalRows

Solve = Callable[[Array], Array]  # Multiplies by the inverse of a matrix.

SURVEYED_ROWS = 32  # From so many come each column's typical value and size.
# Nanoseconds.
_CHOICE_COST = 0.3  # To decide whether a row enters a Gram matrix.
_ENTRY_COST = 2  # To move an entry of a Gram matrix or a factor.
_CALL_COST = 6e4  # In main memory.
_CHOLESKY_COST = 1 / 200  # Times the cube of the size.


class Precision(Enum):
    """Of the products with X."""

    SINGLE = 1  # For a softmax, where `costs.has_single_sweeps`. Only `between` and a sampled Hessian may follow.
    DOUBLE = 2
    COMPENSATED = 3  # Slow, but sums whose terms cancel lose no digits.


@dataclass(frozen=True)
class Costs:
    """What the passes take, in rough nanoseconds on one core.

    They steer the choice of method, so they never come from a clock: a fit is the same on every run.
    """

    sweep: float  # One call of `evaluate`.
    gram_row: Callable[[int], float]  # One row of one Gram matrix, given its number of columns.
    is_sparse: bool
    has_random_access: bool = False  # Whether `in_memory` works, so that rows can be visited one at a time.
    has_single_sweeps: bool = False
    is_host_slower: bool = False  # Whether a preconditioner that is applied in main memory takes longer than a sweep.
    call: float = _CALL_COST  # One call of `grams`, however little it computes.

    def gram(self, n_rows: float, n_columns: int) -> float:
        """One Gram matrix from a sample of so many rows, and adding it to the Hessian."""
        return n_rows * self.gram_row(n_columns) + _ENTRY_COST * n_columns**2

    def assembly(self, n_rows: int, n_columns: int, n_grams: int) -> float:
        """Choosing the rows of so many Gram matrices, and adding those to the Hessian."""
        return n_grams * (_CHOICE_COST * n_rows + _ENTRY_COST * n_columns**2)

    def hessian_solver(self, n_rows: int, n_columns: int, n_grams: int, size: int) -> float:
        """`LinearRows.hessian_solver`, less the rows of its Gram matrices."""
        return self.assembly(n_rows, n_columns, n_grams) + cholesky_cost(size)


def cholesky_cost(size: int) -> float:
    return _CHOLESKY_COST * size**3 + _ENTRY_COST * size**2


class Sampling(NamedTuple):
    """Importance sampling. A row whose curvature h is below its pair's share is taken with the chance h / share."""

    shares: Array  # One for each pair of scores. Zeros give exact sums.
    fraction: float = 1.0  # About how much of the rows that leaves, on average.
    is_by_length: bool = False  # Whether h is first multiplied by the squared length of (x - centre, 1).


class Margins(NamedTuple):
    """Some rows, centred, each with the margin by which its own class leads one rival."""

    X: Matrix
    labels: Array
    rivals: Array
    margins: Array


class LinearRows(Protocol):
    """Weighted rows with targets, which remember the scores and the loss's derivatives of the last `evaluate`.

    Coefficients and gradients have the shape (n_scores, n_columns + 1), with the intercepts last. `n_scores` is 1
    for two classes. Nothing that is passed or returned grows with the number of rows, and what is returned is a
    sum or an extreme over the rows, so they may live anywhere.

    With one score, the "class" of a slope is its sign: 0 if it is positive and 1 if it is negative. For a
    classifier that is the row's own class.
    """

    n_rows: int
    n_columns: int
    n_scores: int
    class_weights: Array  # The total weight of each class.
    least_weight: float
    centre: Array  # A typical row, or zeros without an intercept. Second moments are taken about it.
    sizes: Array  # A typical magnitude of each column, from a sample. No certificate depends on it.
    has_intercept: bool
    costs: Costs

    def evaluate(self, loss: Loss, coef: Array, precision: Precision = Precision.DOUBLE) -> tuple[float, Array]:
        """The weighted sum of the loss, and its gradient."""

    def between(self, loss: Loss, length: float, *, multipliers: bool = True) -> tuple[float, float]:
        """The loss and its slope on the line from the last `evaluate` but one (0) to the last (1)."""

    def update_multipliers(self, factor: float) -> None:
        """From now on, add `factor` times each row's present slopes to its scores and offsets."""

    # Second derivatives.

    def curvatures(self, pairs: Array) -> Array:
        """For each pair of scores (k, m), Σ h. That is the magnitude of a row's weighted second derivative in them."""

    def grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: DTypeLike) -> Array:
        """For each pair of scores, an unbiased estimate of Σ h z zᵀ with z = ((x - centre)[columns], 1)."""

    def hessian(self, chosen: Array, sampling: Sampling | None = None, dtype: DTypeLike = np.float64) -> Array:
        """The loss's Hessian for centred columns, in the coefficients that the mask `chosen` picks."""

    def hessian_solver(self, chosen: Array, sampling: Sampling, dtype: DTypeLike, ridge: Array | float) -> Solve:
        """The inverse of `hessian` plus a ridge. `chosen` picks every column, in all classes but one."""

    def hessian_product(self, step: Array) -> Array:
        """The change in the gradient that the loss's Hessian predicts for a step."""

    def damp_curvatures(self, loss: Loss, damping: float) -> None:
        """Give a piecewise loss the curvature of a barrier at its kinks: damping × width / (distance² + width²)."""

    def moments(self, *, curved: bool) -> tuple[float, Array, Array]:
        """Σ h, Σ h (x - centre) and Σ h (x - centre)², where h is the mean curvature, or else the weight."""

    def count_curved(self) -> int:
        """The most rows that have any curvature in one score."""

    def curved_rows(self, score: int, most: int) -> tuple[Matrix, Array]:
        """The centred rows with the most curvature in one score, and that curvature."""

    # The slopes as a dual point.

    def class_slopes(self) -> Array:
        """The weighted slopes, summed within each class: shape (n_classes, n_scores)."""

    def scaled_gradient(self, class_factors: Array, compensated: bool = False) -> Array:
        """The gradient, with each row's slopes multiplied by its class's factor."""

    def gradient_magnitudes(self) -> Array:
        """Σ |slope| |x| for each entry of the gradient. Its rounding error is relative to that."""

    def dual_terms(self, loss: Loss, class_factors: Array | None) -> float:
        """Σ weight × (g × (score + offset) - ℓ*(g)) for a piecewise loss, at the slopes g times any class factors."""

    def pearson_statistic(self) -> float:
        """Σ weight × slope² / curvature, in the score of each row's own class."""

    def correct_slopes(self, loss: Loss, step: Array) -> float:
        """Change the slopes as the curvature predicts for a step, within their limits. Returns Σ change² / h."""

    def largest_change(self, step: Array) -> float:
        """A bound on the relative change in any row's slopes that its curvature predicts for this step."""

    def score_change(self, step: Array) -> float:
        """The root mean square of the changes that a step makes to the scores, or to their differences."""

    # Some of the rows.

    def least_margins(self, coef: Array, count: int) -> Margins:
        """The rows whose own class leads by least under `coef`, without offsets."""

    def subsample(self, stride: int) -> LinearRows:
        """About one row in `stride`, weighted to stand for all. Small classes are kept whole."""

    def in_memory(self) -> LocalRows:
        """These very rows, if `costs.has_random_access`."""
