"""Splines and polynomials, each as the same kind of piecewise polynomial."""

import math

import numpy as np
from scipy.interpolate import BSpline, CubicSpline

from separatrix._runtime.arrays import Array, are_whole
from separatrix._tables.formulas.design import Basis


def quantiles(x: Array, weights: Array | None, shares: Array) -> Array:
    """Interpolated as NumPy and R do. A whole weight counts as that many rows."""
    if weights is None:
        return np.quantile(x, shares)
    order = x.argsort()
    counts = weights if are_whole(weights) else weights / weights.mean()
    ends = counts[order].cumsum()
    ranks = shares * (ends[-1] - 1)
    below, above = (
        x[order[ends.searchsorted(np.floor(ranks) + step, "right").clip(max=len(x) - 1)]] for step in (0, 1)
    )
    return below + ranks % 1 * (above - below)


def inner_quantiles(x: Array, weights: Array | None, count: int) -> Array:
    return quantiles(x, weights, np.linspace(0, 1, count + 2)[1:-1])


def b_splines(knots: Array, degree: int) -> Basis:
    """All but the first, which the intercept makes up for. `knots` include the two ends."""
    padded = np.pad(knots, degree, "edge")
    spline = BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)
    return _basis(knots[:-1], [spline(knots[:-1], order) / math.factorial(order) for order in range(degree, -1, -1)])


def natural_splines(knots: Array) -> Basis:
    """Cubic splines that are straight beyond the end knots. Each is 1 at one later knot, and 0 at the others."""
    spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    span = knots[-1] - knots[0]
    coefficients = np.pad(spline.c, [(0, 0), (1, 1), (0, 0)])
    coefficients[2:, 0] = spline(knots[0], 1), spline(knots[0]) - span * spline(knots[0], 1)
    coefficients[2:, -1] = spline(knots[-1], 1), spline(knots[-1])
    return _basis(np.append(knots[0] - span, knots), coefficients)


def powers(degree: int) -> Basis:
    return _basis(np.zeros(1), np.eye(degree + 1)[::-1, None, 1:])


def orthogonal_polynomials(x: Array, weights: Array | None, degree: int) -> Basis:
    """Orthonormal over the rows, as R's poly, by the three-term recurrence (Forsythe, 1957)."""
    weights = np.ones(len(x)) if weights is None else weights
    centre = np.average(x, weights=weights)
    x = x - centre
    coefficients = np.zeros((degree + 2, degree + 1))  # Lowest power first. Row 0 is the zero before the constant.
    coefficients[1, 0] = 1 / math.sqrt(weights.sum())
    previous = np.zeros(len(x))
    current = np.full(len(x), coefficients[1, 0])
    norm = 0.0
    for row in range(1, degree + 1):
        shift = weights @ (x * current**2)
        following = (x - shift) * current - norm * previous
        coefficients[row + 1] = np.roll(coefficients[row], 1) - shift * coefficients[row] - norm * coefficients[row - 1]
        norm = math.sqrt(weights @ following**2)
        coefficients[row + 1] /= norm
        previous = current
        current = following / norm
    return _basis(np.array([centre]), coefficients[2:].T[::-1, None, :])


def _basis(breaks: Array, coefficients: Array | list[Array]) -> Basis:
    table = np.asarray(coefficients)
    return Basis(tuple(breaks.tolist()), table.shape[2], tuple(table.ravel().tolist()))
