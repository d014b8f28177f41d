"""Scores that allow for the uncertainty of the coefficients."""

import numpy as np

from separatrix._rows.inference.local import batches
from separatrix._rows.inference.products import centred, logit_covariances, with_ones
from separatrix._rows.inference.responses import moderated_scores
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host

_LARGEST = 1e100  # Of a row's values, so that its variance does not overflow. The result is by then at its limit.


def moderate(X: Matrix, scores: Array, centre: Array, covariance: Array) -> Array:
    """Apply `moderated_scores` in place, to scores of shape (n_scores, n_rows)."""
    for rows in batches(np.arange(X.shape[0]), max(len(covariance), len(scores) ** 2)):
        some = slice(rows[0], rows[-1] + 1)
        Z = with_ones(centred(to_host(X[some]), centre))
        modes = scores[:, some]
        if max(Z.max(), -Z.min()) > _LARGEST:
            shrink = _LARGEST / np.maximum(np.abs(as_dense(Z)).max(axis=1, keepdims=True), _LARGEST)
            Z = as_dense(Z) * shrink
            modes = modes * shrink.T
        scores[:, some] = moderated_scores(modes.T, logit_covariances(Z, covariance)).T
    return scores
