"""The covariance of the parameters, classical and robust."""

from functools import partial

import numpy as np

from separatrix._math.responses import has_observed_curvature
from separatrix._rows.inference.protocol import block_length
from separatrix._rows.inference.spread import cluster_gradients, gradient_squares, observed_information
from separatrix._runtime.arrays import Array
from separatrix._solvers.inference.likelihood import Expansion, Likelihood

KINDS = ("classical", "HC0", "HC1", "HC3", "cluster")


def curvature(likelihood: Likelihood, expansion: Expansion) -> Array:
    """The observed information, at the point of the last expansion."""
    if has_observed_curvature(likelihood.loss):
        return expansion.information
    return likelihood.rows.total(partial(observed_information, likelihood.loss))


def gradient_covariance(
    likelihood: Likelihood, kind: str, inverse: Array, class_weights: Array, n_parameters: float
) -> Array:
    """The filling of the sandwich, whose bread is `inverse`."""
    rows, loss = likelihood.rows, likelihood.loss
    n_obs = count_observations(likelihood, class_weights)
    if kind in ("HC1", "cluster") and n_obs <= max(n_parameters, 1):
        raise ValueError(
            f"cov={kind!r} needs more observations than coefficients, but the weights add up to {n_obs:g}. "
            "A weight counts as that many rows."
        )
    if kind == "cluster":
        return _cluster_squares(likelihood) * ((n_obs - 1) / (n_obs - n_parameters))
    squares = rows.total(partial(gradient_squares, loss, class_weights, inverse if kind == "HC3" else None))
    if kind == "HC3" and np.isnan(squares).any():
        raise ValueError("cov='HC3' leaves out each row in turn, but one row alone determines a coefficient. Use HC1.")
    return squares * (n_obs / (n_obs - n_parameters)) if kind == "HC1" else squares


def count_observations(likelihood: Likelihood, class_weights: Array) -> float:
    return float((likelihood.rows.class_weights / class_weights).sum())


def _cluster_squares(likelihood: Likelihood) -> Array:
    rows, batch = likelihood.rows, block_length(likelihood.size)
    if rows.n_clusters < 2:
        raise ValueError("cov='cluster' needs at least two groups, but all rows are in one.")
    squares = np.zeros((likelihood.size, likelihood.size))
    for first in range(0, rows.n_clusters, batch):
        clusters = range(first, min(first + batch, rows.n_clusters))
        gradients = rows.total(partial(cluster_gradients, likelihood.loss, clusters), clusters)
        squares += gradients.T @ gradients
    return squares * (rows.n_clusters / (rows.n_clusters - 1))
