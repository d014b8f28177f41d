"""Scores that allow for the uncertainty of the coefficients."""

import numpy as np
import scipy.sparse as sp

from separatrix._math.responses import moderated_scores
from separatrix._rows.inference.local import batches, with_ones
from separatrix._rows.inference.products import dense, lead_covariances
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host

_LARGEST = 1e100  # Of a row's values, so that its variance does not overflow. The result is by then at its limit.


def moderate(X: Matrix, scores: Array, centre: Array, covariance: Array) -> Array:
    """Apply `moderated_scores` in place, to scores of shape (n_scores, n_rows)."""
    for rows in batches(np.arange(X.shape[0]), max(len(covariance), len(scores) ** 2)):
        some = slice(rows[0], rows[-1] + 1)
        Z, modes = with_ones(_centred(to_host(X[some]), centre)), scores[:, some]
        if max(Z.max(), -Z.min()) > _LARGEST:
            shrink = _LARGEST / np.maximum(np.abs(dense(Z)).max(axis=1, keepdims=True), _LARGEST)
            Z, modes = dense(Z) * shrink, modes * shrink.T
        scores[:, some] = moderated_scores(modes.T, lead_covariances(Z, covariance)).T
    return scores


def _centred(X: Matrix, centre: Array) -> Matrix:
    if not sp.issparse(X):
        return X - centre
    return sp.csr_array(X) - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None])
