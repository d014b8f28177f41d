"""Inverses of information matrices, whatever the units, and which columns they cannot tell apart."""

from typing import NamedTuple, Self

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads, cholesky, try_cholesky
from separatrix._solvers.errors import NearlyDependentError

_JITTER = 50.0  # In units of rounding error. It lets dependent columns be factored.
_DEPENDENT = 1e12  # The variance inflation at which rounding error could pass for information.
_MAX_CHANCE_GAIN = 8.0  # In log-likelihood. A column of rounding errors gains more less than once in 10,000 times.
_MAX_INFLATION = 1e-10  # A matrix whose diagonal needs more than this share added is not positive semidefinite.


def _with_unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """The scaled matrix, and the roots of the diagonal that it was divided by."""
    if not ((matrix.diagonal() > 0).all() and np.isfinite(matrix).all()):
        raise np.linalg.LinAlgError("The information matrix is not positive definite.")
    roots = np.sqrt(matrix.diagonal())
    return matrix / roots / roots[:, None], roots


def invert(matrix: Array, kept: Array | None = None) -> tuple[Array, float]:
    """The inverse and the log-determinant of the part that `kept` marks. The rest of the inverse is zero."""
    if kept is not None and not kept.all():
        part = np.ix_(kept, kept)
        inverse = np.zeros_like(matrix)
        inverse[part], log_determinant = invert(matrix[part])
        return inverse, log_determinant
    if not matrix.size:
        return matrix, 0.0
    scaled, roots = _with_unit_diagonal(matrix)
    factor = try_cholesky(scaled) or cholesky(scaled)
    if factor.lower[0, 0] > 1 + _MAX_INFLATION:
        raise np.linalg.LinAlgError("The information matrix is not positive definite.")
    inverse_factor = factor.inverse_factor() / roots
    with blas_threads(len(matrix) ** 3):
        return inverse_factor.T @ inverse_factor, -2 * float(np.log(inverse_factor.diagonal()).sum())


class ColumnBasis(NamedTuple):
    """The columns of Z, the column of ones among them, that do not depend on those before."""

    kept: Array
    makeup: Array  # A line for each of the others: the combination of the kept columns that equals it.
    has_constant: bool  # Whether the model can add a constant to its scores.
    means: Array  # Of the columns of Z but the last, with each row weighted by its information.
    variances: Array

    @classmethod
    def of(cls, information: Array, width: int, has_intercept: bool, order: Array | None = None) -> Self:
        n_logits = len(information) // width
        gram = np.einsum("kikj->ij", information.reshape(n_logits, width, n_logits, width))
        order = np.arange(width - 1) if order is None else order
        order = np.append(width - 1, order) if has_intercept else np.append(order, width - 1)
        order = order[gram.diagonal()[order] > 0]
        scaled = _with_unit_diagonal(gram[np.ix_(order, order)])[0]
        inverse_factor = cholesky(scaled, jitter=_JITTER).inverse_factor()
        kept = np.zeros(width, bool)
        kept[order] = np.einsum("ij,ij->i", inverse_factor, inverse_factor) < _DEPENDENT
        has_constant = has_intercept or not kept[-1]
        kept[-1] = has_intercept
        makeup = gram[~kept] if kept.all() else gram[~kept] @ invert(gram, kept)[0]
        means = gram[-1, :-1] / gram[-1, -1]
        return cls(kept, makeup, has_constant, means, np.maximum(gram.diagonal()[:-1] / gram[-1, -1] - means**2, 0))

    def fold(self, parameters: Array) -> Array:
        """The parameters that give the same scores with the kept columns alone."""
        return parameters * self.kept + parameters[:, ~self.kept] @ self.makeup

    def constants(self, n_logits: int) -> Array:
        """As columns, the changes of the parameters that add 1 to each logit. There may be none."""
        ones = np.eye(1, len(self.kept), len(self.kept) - 1)
        return np.kron(np.eye(n_logits, n_logits * self.has_constant), self.fold(ones).T)


def require_chance_gain(gain: float, mean_weight: float, dependent: Array) -> None:
    """Raise if the `dependent` columns add more to the log-likelihood than their rounding errors could."""
    if gain > _MAX_CHANCE_GAIN * mean_weight * len(dependent):
        raise NearlyDependentError(dependent)
