"""Which rows a Hessian is built from, and which coefficients it covers."""

import math

import numpy as np

from separatrix._rows.linear.hessian import score_pairs
from separatrix._rows.linear.protocol import LinearRows, Sampling
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.plan import NewtonPlan, Route

_NEGLIGIBLE = 1e-22  # Of the total weight. In single precision, less curvature would make slow subnormal products.
_THIN_FRACTION = 0.1  # About how much of the terms is left of a Hessian whose negligible ones are left to chance.
_LEAKAGE = 1e-13  # It keeps the Laplacian of a disconnected network invertible.


def sample_by_curvature(rows: LinearRows, plan: NewtonPlan, pairs: Array, n_rows: float, dtype: type) -> Sampling:
    """About `n_rows` for each free score.

    The pairs of classes are the edges of a network, and their curvatures its conductances. An edge needs rows
    only as far as no other path stands in for it (Spielman and Srivastava, 2011).
    """
    fraction = min(n_rows * plan.shape.n_free_scores / (len(pairs) * rows.n_rows), 1.0)
    least = _least_share(rows, dtype)
    if n_rows == math.inf or (fraction == 1 and len(pairs) == 1):
        return Sampling(np.full(len(pairs), least), fraction)
    totals = rows.curvatures(pairs)
    if pairs.item(0) != pairs.item(1) and 0 < totals.sum() < math.inf and Route.RESISTANCES in plan.routes:
        totals = 1 / _effective_resistances(rows.n_scores, pairs, totals)
    return Sampling(np.maximum(totals / n_rows, least), fraction)


def sample_by_length(rows: LinearRows, negligible: float, dtype: type) -> Sampling:
    """Every term h z zᵀ whose norm exceeds `negligible`, and the others by chance.

    Near separation most pairs of classes have next to no curvature in most rows, but one row of huge values and
    tiny curvature may alone hold a direction.
    """
    shares = np.full(len(score_pairs(rows.n_scores)), max(negligible, _least_share(rows, dtype)))
    return Sampling(shares, _THIN_FRACTION, is_by_length=True)


def _least_share(rows: LinearRows, dtype: type) -> float:
    return _NEGLIGIBLE * sum(rows.class_weights.tolist()) if dtype == np.float32 else 0.0


def _effective_resistances(n_nodes: int, edges: Array, conductances: Array) -> Array:
    k, m = edges.T
    unit = conductances.sum()
    laplacian = np.zeros((n_nodes, n_nodes))
    laplacian[k, m] = laplacian[m, k] = -conductances / unit
    degrees = -laplacian.sum(axis=1)
    np.fill_diagonal(laplacian, degrees + _LEAKAGE + (np.arange(n_nodes) == degrees.argmax()))  # One node is earthed.
    inverse = np.linalg.inv(laplacian)
    return np.maximum(inverse[k, k] + inverse[m, m] - 2 * inverse[k, m], 1.0) / unit


def identified(rows: LinearRows, columns: Array | slice = slice(None)) -> Array:
    """A mask of the intercepts and of these columns' coefficients, in all classes but one.

    Only differences between scores matter, so one class is held still. Holding the one with the most slope also
    anchors those that it is confused with.
    """
    chosen = np.zeros((rows.n_scores, rows.n_columns + 1), bool)
    chosen[:, columns] = True
    chosen[:, -1] = rows.has_intercept
    if rows.n_scores > 1:
        chosen[rows.class_slopes().diagonal().argmin()] = False
    return chosen
