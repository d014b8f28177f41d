"""For code that takes a matrix whether it is dense or sparse."""

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix


def as_dense(X: Matrix) -> Array:
    return X.toarray() if sp.issparse(X) else X


def in_format_of(template: Matrix, values: Matrix) -> Matrix:
    """`values`, as a sparse matrix of the template's class if that is sparse."""
    return type(template)(values) if sp.issparse(template) else values


def is_numeric_matrix(X: object) -> bool:
    return bool(sp.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"))


def refuse_sparse(X: object, what: str) -> None:
    if sp.issparse(X):
        raise TypeError(f"Sparse {what} are not supported.")
