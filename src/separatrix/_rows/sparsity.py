"""Operations on a matrix whether it is dense or sparse, so that the layers above need not ask."""

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix


def as_dense(X: Matrix) -> Array:
    return X.toarray() if sp.issparse(X) else X


def as_matrix(X: Matrix) -> Matrix:
    """A NumPy array or a CSR array."""
    return sp.csr_array(X) if sp.issparse(X) else np.asarray(X)


def in_format_of(template: Matrix, values: Matrix) -> Matrix:
    """`values`, as a sparse matrix of the template's class if that is sparse."""
    return type(template)(values) if sp.issparse(template) else values


def is_numeric_matrix(X: object) -> bool:
    return bool(sp.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"))


def refuse_sparse(X: object, what: str) -> None:
    if sp.issparse(X):
        raise TypeError(f"Sparse {what} are not supported.")


def stored_values(X: Matrix) -> Array:
    """A view that can be written to."""
    return X.data if sp.issparse(X) else X


def shifted_if_dense(X: Matrix, origin: Matrix) -> Matrix:
    """For results that any origin gives, but one among the rows gives best. Sparse rows keep their zeros instead."""
    return X if sp.issparse(X) else X - origin


def column_spreads(X: Matrix) -> Array:
    """Standard deviations."""
    from sklearn.utils.sparsefuncs import mean_variance_axis

    return np.asarray(np.sqrt(mean_variance_axis(X, axis=0)[1]) if sp.issparse(X) else X.std(axis=0))


def column_squares(X: Matrix, weights: Array) -> Array:
    """Σ weight × x², for each column."""
    return np.asarray(weights @ X.power(2) if sp.issparse(X) else np.einsum("i,ij,ij->j", weights, X, X))


def scale_in_place(X: Matrix, row_factors: Array, column_factors: Array) -> None:
    """A sparse X must be CSR."""
    if sp.issparse(X):
        X.data *= np.repeat(row_factors, np.diff(X.indptr)) * column_factors[X.indices]
    else:
        X *= row_factors[:, None]
        X *= column_factors


def where_columns(is_first: Array, first: Matrix, second: Matrix) -> Matrix:
    """Each column from one matrix or from the other."""
    if sp.issparse(first):
        return first @ sp.diags_array(1.0 * is_first) + second @ sp.diags_array(1.0 - is_first)
    return np.where(is_first, first, second)
