"""Class moments, with square roots of their scatter for when the scatter itself is too coarse.

Forming XᵀX squares the condition number. The difference of two timestamps may have 1e-10 of their spread, and so
1e-20 of their variance, which is lost in the scatter's rounding error. A factor F with FᵀF = scatter keeps it.
It is found as in CholeskyQR2 (Fukaya et al., 2014): each nearly dependent column is replaced by its residual on
the others, and measured again from the rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from separatrix._math.moments import Moments, share
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.memory import RowsInMemory
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads, pivoted_cholesky

_NEARLY_DEPENDENT = 1e-8  # A column with less of its variance unexplained has lost half its digits in the scatter.
_SCATTER_ERROR = 1e-12  # Less than this share of a variance may be nothing but the scatter's rounding error.
_MOST_PASSES = 4  # Each gains four digits of the sixteen.
_VALUE_ERROR = 16 * np.finfo(np.float64).eps  # Of a value that came from a few operations, such as a total.
_FACTOR_ERROR = 1e-13  # Of a factor and its singular values, in units of a column's spread.


class Factored(NamedTuple):
    """`factors` has a square matrix for each scatter matrix. The means obey any dependence among the columns."""

    moments: Moments
    factors: Array


class Scatter:
    """Pooled or separate moments. They are factored only on request, since that may take passes over the rows."""

    def __init__(self, moments: Moments, factorise: Callable[[], Factored]) -> None:
        self.moments = moments
        self.factors: Array | None = None
        self._factorise = factorise

    @classmethod
    def of_rows(cls, rows: ClassRows, moments: Moments) -> Self:
        return cls(moments, partial(_factor_rows, rows, moments))

    @classmethod
    def restored(cls, moments: Moments, factors: Array | None) -> Self:
        """From a model's attributes. It has no factors if the scatter was accurate enough."""
        scatter = cls(moments, lambda: Factored(moments, np.array([gram_factor(one) for one in _matrices(moments)])))
        scatter.factors = factors
        return scatter

    def factored(self) -> Factored:
        if self.factors is None:
            self.moments, self.factors = self._factorise()
        return Factored(self.moments, self.factors)

    def merge(self, other: "Scatter") -> "Scatter":
        return Scatter(self.moments.merge(other.moments), lambda: _merge_factors(self.factored(), other.factored()))


def gram_factor(gram: Array) -> Array:
    """A square F with FᵀF = gram, less the directions that are within the rounding error of `gram`."""
    return _PivotedCholesky.of(gram, np.flatnonzero(gram.diagonal() > 0), _SCATTER_ERROR).factor(len(gram))


def rounding_spread(directions: Array, magnitudes: Array) -> Array:
    """The standard deviation that rounding alone could give each column of `directions`.

    `magnitudes` are the typical sizes of the table's values. Both are in units of each column's spread.
    """
    return np.linalg.norm((_FACTOR_ERROR + _VALUE_ERROR * magnitudes)[:, None] * directions, axis=0)


class _PivotedCholesky(NamedTuple):
    """The factor's rows for the `independent` columns, which explain all but a small share of the `dependent`."""

    independent: Array
    dependent: Array
    upper: Array  # Its columns are the independent ones, and then the dependent.

    @classmethod
    def of(cls, gram: Array, columns: Array, least_share: float) -> "_PivotedCholesky":
        if not len(columns):
            return cls(columns, columns, np.empty((0, 0)))
        upper, order = pivoted_cholesky(gram[np.ix_(columns, columns)], least_share * gram.diagonal()[columns])
        return cls(columns[order[: len(upper)]], columns[order[len(upper) :]], upper)

    def regression(self) -> Array:
        """The coefficients of each dependent column on the independent ones."""
        rank = len(self.independent)
        return scipy.linalg.solve_triangular(self.upper[:, :rank], self.upper[:, rank:], check_finite=False)

    def factor(self, width: int) -> Array:
        factor = np.zeros((width, width))
        factor[: len(self.upper), np.append(self.independent, self.dependent)] = self.upper
        return factor


class _Residuals(NamedTuple):
    """Weighted sums over rows, of some residual columns E and of the deviations Z from the class means."""

    totals: Array  # Of E, by class.
    squares: Array  # EᵀE
    products: Array  # ZᵀE


class _Basis:
    """One scatter matrix, for the columns `Z @ transform`. The `replaced` ones are residuals."""

    def __init__(self, gram: Array, counts: Array, means: Array) -> None:
        self.gram = gram.copy()
        self.counts = counts
        self.transform = np.eye(len(gram))
        self.inverse = np.eye(len(gram))
        self.replaced = np.empty(0, np.intp)
        norms = np.sqrt(np.maximum(gram.diagonal(), 0) + counts[:, 0] @ means**2)
        self.column_errors = _VALUE_ERROR * norms

    def decompose(self, least_share: float) -> _PivotedCholesky:
        least = np.zeros(len(self.gram))
        least[self.replaced] = np.square(self.column_errors[:, None] * self.transform[:, self.replaced]).sum(axis=0)
        return _PivotedCholesky.of(self.gram, np.flatnonzero(self.gram.diagonal() > least), least_share)

    def replace(self, found: _PivotedCholesky) -> None:
        coefficients = found.regression()
        self.transform[:, found.dependent] -= self.transform[:, found.independent] @ coefficients
        self.inverse[found.independent] += coefficients @ self.inverse[found.dependent]
        self.replaced = np.union1d(self.replaced, found.dependent)

    def update(self, residuals: _Residuals) -> Array:
        """Take in a pass. It returns the correction to the class means, under which each residual averages zero."""
        shifts = share(residuals.totals, self.counts)
        self.gram[:, self.replaced] = residuals.products
        self.gram[self.replaced] = residuals.products.T
        self.gram[np.ix_(self.replaced, self.replaced)] = residuals.squares - shifts.T @ residuals.totals
        return shifts @ self.inverse[self.replaced]


def _factor_rows(rows: ClassRows, moments: Moments) -> Factored:
    n_classes, width = moments.means.shape
    members = np.ones((1, n_classes)) if moments.form == "pooled" else np.eye(n_classes)
    grams = _matrices(moments)
    bases = [
        _Basis(gram, moments.counts * own[:, None], moments.means) for gram, own in zip(grams, members, strict=True)
    ]
    factors = np.empty((len(bases), width, width))
    unsettled = list(range(len(bases)))
    for n_passes in range(_MOST_PASSES + 1):
        transforms = {}
        for number in unsettled:
            basis = bases[number]
            found = basis.decompose(_NEARLY_DEPENDENT)
            if len(found.dependent) and n_passes < _MOST_PASSES:
                basis.replace(found)
                transforms[number] = basis.transform[:, basis.replaced]
            else:
                factors[number] = found.factor(width) @ basis.inverse
        if not (unsettled := list(transforms)):
            break
        with blas_threads():  # The blocks are shared among our own threads.
            measured = rows.reduce(partial(_Measured.of, moments.means, moments.form == "pooled", transforms))
        corrections = [bases[number].update(residuals) for number, residuals in measured.by_matrix.items()]
        moments = moments._replace(means=moments.means + sum(corrections))
    return Factored(moments, factors)


class _Measured(NamedTuple):
    by_matrix: dict[int, _Residuals]

    @classmethod
    def of(cls, means: Array, is_pooled: bool, transforms: dict[int, Array], block: RowsInMemory) -> "_Measured":
        by_matrix = {}
        for number, transform in transforms.items():
            own = slice(None) if is_pooled else block.labels == number
            labels = block.labels[own]
            deviations = block.X[own] - means[labels]
            residuals = deviations @ transform
            weighted = residuals * block.weights[own, None]
            totals = (labels == np.arange(len(means))[:, None]) @ weighted
            by_matrix[number] = _Residuals(totals, residuals.T @ weighted, deviations.T @ weighted)
        return cls(by_matrix)

    def merge(self, other: "_Measured") -> "_Measured":
        pairs = self.by_matrix.items()
        return _Measured({number: _Residuals(*map(np.add, own, other.by_matrix[number])) for number, own in pairs})


def _merge_factors(one: Factored, other: Factored) -> Factored:
    """Chan's update of the scatter adds a row for each class. QR makes the stacked rows square again."""
    merged = one.moments.merge(other.moments)
    roots = np.sqrt(share(one.moments.counts * other.moments.counts, merged.counts))
    gaps = roots * (other.moments.means - one.moments.means)
    added = gaps[None] if merged.form == "pooled" else gaps[:, None]
    stacked = np.concatenate([one.factors, other.factors, added], axis=1)
    return Factored(merged, np.asarray(np.linalg.qr(stacked, mode="r")))


def _matrices(moments: Moments) -> Array:
    return moments.scatter[None] if moments.form == "pooled" else moments.scatter
