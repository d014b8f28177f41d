"""The passes behind sandwich estimators of the covariance.

A row's weight is its sample weight times its class's weight. `class_weights` is None if there are none.
"""

import numpy as np
import scipy.sparse as sp

from separatrix._rows.inference.outcomes import Outcome
from separatrix._rows.inference.protocol import Block
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array

_WHOLE = 1e-12  # Relative distance from a whole number that is put down to rounding.
_LEVERAGE_SLACK = 1e-12  # It keeps a leverage of 1 from dividing by zero.
_MAX_INFLATION = 1e8  # Beyond it, the leverage counts as 1.


def tally_weights(class_weights: Array | None, block: Block) -> Array:
    """The number of rows, the sum of their sample weights, and how many of those are not whole."""
    weights = block.weights / _class_factors(class_weights, block)
    return np.array([len(weights), weights.sum(), np.sum(np.abs(weights - np.round(weights)) > _WHOLE * weights)])


def gradient_squares(
    outcome: Outcome, class_weights: Array | None, are_counts: bool, jackknife: Array | None, block: Block
) -> Array:
    """The sum of the outer squares of the observations' weighted gradients.

    A row is one observation, or as many as its sample weight if those `are_counts`. If `jackknife` is the inverse
    Hessian, each gradient is inflated by its leverage, so that it is what one Newton step without it would undo.
    """
    slopes = outcome.slopes(block)
    weight_of_one = _class_factors(class_weights, block) if are_counts else block.weights
    if jackknife is not None:
        curvatures = np.minimum(weight_of_one, block.weights)[:, None, None] * outcome.curvatures(block)
        slopes = _inflated(slopes, curvatures @ outcome.predictor_covariances(jackknife, block))
    gradients = outcome.gradients(slopes * np.sqrt(block.weights * weight_of_one)[:, None], block)
    return as_dense(gradients.T @ gradients)


def cluster_gradients(outcome: Outcome, clusters: range, block: Block) -> Array:
    """A line for each of the clusters, to which all the block's rows belong."""
    assert block.clusters is not None
    n_rows = len(block.weights)
    members = sp.csr_array(
        (block.weights, (block.clusters - clusters.start, np.arange(n_rows))), (len(clusters), n_rows)
    )
    return as_dense(members @ outcome.gradients(outcome.slopes(block), block))


def _class_factors(class_weights: Array | None, block: Block) -> Array:
    return np.ones(len(block.weights)) if class_weights is None else class_weights[block.labels]


def _inflated(slopes: Array, leverages: Array) -> Array:
    """NaN for a leverage of 1."""
    rest = (1 + _LEVERAGE_SLACK) * np.eye(slopes.shape[1]) - leverages
    inflated = slopes / rest[:, 0] if slopes.shape[1] == 1 else np.linalg.solve(rest, slopes[..., None])[..., 0]
    return np.where(np.abs(inflated) <= _MAX_INFLATION * np.abs(slopes).max(axis=1, keepdims=True), inflated, np.nan)
