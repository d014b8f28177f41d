"""Products with a block's matrix, dense or sparse."""

import numpy as np
import scipy.sparse as sp

from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix


def centred(X: Matrix, centre: Array) -> Matrix:
    if not sp.issparse(X):
        return X - centre
    return sp.csr_array(X) - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None])


def side_by_side(left: Matrix, right: Matrix) -> Matrix:
    """It is sparse if `left` is."""
    if sp.issparse(left):
        return sp.hstack([left, sp.csr_array(right)], format="csr")
    return np.hstack([left, as_dense(right)])


def with_ones(X: Matrix) -> Matrix:
    return side_by_side(X, np.ones((X.shape[0], 1)))


def weighted_rows(factors: Array, Z: Matrix) -> Matrix:
    return sp.diags_array(factors) @ Z if sp.issparse(Z) else factors[:, None] * Z


def row_products(factors: Array, Z: Matrix) -> Matrix:
    """Each row's outer product of its factors with its z, flattened."""
    if sp.issparse(Z):
        return sp.hstack([weighted_rows(factor, Z) for factor in factors.T], format="csr")
    return (factors[:, :, None] * Z[:, None]).reshape(len(Z), -1)


def logit_covariances(Z: Matrix, covariance: Array) -> Array:
    """The covariance matrix of each row's logits, given that of the parameters."""
    n_rows, width = Z.shape
    rows = as_dense(Z)
    lines = covariance.reshape(-1, width, len(covariance))
    return np.stack([np.einsum("imj,ij->im", (Z @ line).reshape(n_rows, -1, width), rows) for line in lines], axis=1)
