"""Inverses of information matrices, whatever the units, and which columns they cannot tell apart."""

from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from separatrix._runtime.arrays import Array

_INFLATIONS = (0.0, 1e-14, 1e-13, 1e-12, 1e-10)
_DEPENDENT = 1e12  # The variance inflation at which rounding error could pass for information.


def _inverse_factor(matrix: Array, inflations: tuple[float, ...] = _INFLATIONS) -> tuple[Array, Array]:
    """The inverse of the lower Cholesky factor of the matrix with a unit diagonal, and the roots of its diagonal."""
    if (matrix.diagonal() > 0).all() and np.isfinite(matrix).all():
        roots = np.sqrt(matrix.diagonal())
        for inflation in inflations:
            scaled = matrix / roots / roots[:, None]
            np.fill_diagonal(scaled, 1 + inflation)
            with suppress(np.linalg.LinAlgError):
                return _invert_lower(np.linalg.cholesky(scaled)), roots
    raise np.linalg.LinAlgError("The information matrix is not positive definite.")


def _invert_lower(lower: Array) -> Array:
    """In place. SciPy's routine would wake a second pool of BLAS threads, to spin against NumPy's."""
    half = len(lower) // 2
    if half < 16:
        lower[:] = np.linalg.inv(lower.T).T  # An upper triangle needs no pivots, so its zeros stay exact.
    else:
        first, second = _invert_lower(lower[:half, :half]), _invert_lower(lower[half:, half:])
        lower[half:, :half] = -second @ lower[half:, :half] @ first
    return lower


def invert(matrix: Array, kept: Array | None = None) -> tuple[Array, float]:
    """The inverse and the log-determinant of the part that `kept` marks. The rest of the inverse is zero."""
    if kept is not None and not kept.all():
        inverse, part = np.zeros_like(matrix), np.ix_(kept, kept)
        inverse[part], log_determinant = invert(matrix[part])
        return inverse, log_determinant
    if not matrix.size:
        return matrix, 0.0
    factor, roots = _inverse_factor(matrix)
    factor /= roots
    return factor.T @ factor, -2 * float(np.log(factor.diagonal()).sum())


class Basis(NamedTuple):
    """The columns of Z, the column of ones among them, that do not depend on those before."""

    kept: Array
    makeup: Array  # A line for each of the others: the combination of the kept columns that equals it.
    has_constant: bool  # Whether the model can add a constant to its scores.

    @classmethod
    def of(cls, information: Array, width: int, has_intercept: bool, order: Array | None = None) -> Self:
        n_leads, order = len(information) // width, np.arange(width - 1) if order is None else order
        gram = np.einsum("kikj->ij", information.reshape(n_leads, width, n_leads, width))
        order = np.append(width - 1, order) if has_intercept else np.append(order, width - 1)
        order, kept = order[gram.diagonal()[order] > 0], np.zeros(width, bool)
        factor = _inverse_factor(gram[order][:, order], _INFLATIONS[1:])[0]
        kept[order] = np.einsum("ij,ij->i", factor, factor) < _DEPENDENT
        has_constant, kept[-1] = has_intercept or not kept[-1], has_intercept
        makeup = gram[~kept] if kept.all() else gram[~kept] @ invert(gram, kept)[0]
        return cls(kept, makeup, has_constant)

    def fold(self, parameters: Array) -> Array:
        """The parameters that give the same scores with the kept columns alone."""
        return parameters * self.kept + parameters[:, ~self.kept] @ self.makeup

    def constants(self, n_leads: int) -> Array:
        """As columns, the changes of the parameters that add 1 to each lead. There may be none."""
        ones = np.eye(1, len(self.kept), len(self.kept) - 1)
        return np.kron(np.eye(n_leads, n_leads * self.has_constant), self.fold(ones).T)
