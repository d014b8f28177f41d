"""Inverses of a diagonal matrix plus one of low rank, for Hessians that are too large to form."""

from typing import NamedTuple

import numpy as np

from separatrix._rows.linear.hessian import own_pairs
from separatrix._rows.linear.protocol import Solve
from separatrix._rows.sparsity import as_dense, column_squares, scale_in_place
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads, cholesky
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.plan import SPIKE_ROWS
from separatrix._solvers.newton.problem import Problem

_LEAST_VARIANCE = 1e-12  # Of a column's mean square. Below it, the variance is rounding error.
_LEAST_SINGLE_VARIANCE = 1e-5
_LEAST_CLASS_CURVATURE = 1e-4  # Of the mean. A sample may have missed a class.
_SPIKE_HEIGHT = 2  # Times the median eigenvalue.
_SPIKE_RANGE = 1e-6  # Of the largest eigenvalue. Smaller ones are not told from the bulk.
_WOODBURY_DAMPING = 1e-11  # Of the diagonal. It bounds the condition number, whatever the units of the columns.


def _about_mean(problem: Problem, total: float | Array, mean: Array, solve_columns: Solve) -> Solve:
    """About the curvature-weighted mean of the rows, the intercept is independent of the columns."""
    if not problem.rows.has_intercept:
        mean = np.zeros_like(mean)
        total = np.inf
    total = np.where(total, total, problem.rows.class_weights.sum())

    def solve(gradient: Array) -> Array:
        step = np.empty_like(gradient)
        step[..., :-1] = columns = solve_columns(gradient[..., :-1] - gradient[..., -1:] * mean)
        step[..., -1] = gradient[..., -1] / total - columns @ mean
        return step

    return solve


def _curved_moments(problem: Problem) -> tuple[float, Array, Array]:
    """The total curvature, the mean of the rows under it, and the loss's diagonal about that mean."""
    total, sums, squares = problem.rows.moments(curved=True)
    mean = sums / total if total and problem.rows.has_intercept else np.zeros_like(sums)
    diagonal = np.maximum(squares - sums * mean, _LEAST_VARIANCE * squares)
    if not np.isfinite(diagonal).all():
        raise NotFiniteError
    return total, mean, diagonal


def _reciprocals(values: Array) -> Array:
    return 1 / np.where(values > 0, values, np.inf)


def diagonal_inverse(problem: Problem, scores: int | slice = slice(None)) -> Solve:
    total, mean, diagonal = _curved_moments(problem)
    inverse = _reciprocals(diagonal + problem.penalty.ridge)
    # No ridge holds an intercept, so that of a rare class has far less curvature than the mean.
    totals = np.maximum(problem.rows.curvatures(own_pairs(problem.rows.n_scores)), _LEAST_CLASS_CURVATURE * total)
    return _about_mean(problem, totals[scores], mean, lambda gradient: gradient * inverse)


class Spikes(NamedTuple):
    """The scaled Hessian is about `unexplained` times its diagonal, plus `heights` along orthonormal `directions`."""

    directions: Array
    heights: Array
    unexplained: float


def _spikes(A: Array) -> Spikes:
    """The directions in which a few dense rows vary far more than in the others."""
    if len(A) < 2:
        return Spikes(A[:0], np.empty(0), 1.0)
    values, vectors = np.linalg.eigh(A @ A.T)
    bulk = max(float(np.median(values)), _SPIKE_RANGE * values[-1])
    is_spike = values > _SPIKE_HEIGHT * bulk
    heights = values[is_spike] - bulk
    directions = (vectors[:, is_spike] / np.sqrt(values[is_spike])).T @ A
    return Spikes(directions, heights, float(1 - heights.sum() / values.sum()) if len(heights) else 1.0)


def spiked_inverse(problem: Problem) -> Solve:
    """The diagonal and the dominant directions, the same for every score."""
    total, mean, diagonal = _curved_moments(problem)
    scales = np.sqrt(_reciprocals(diagonal + problem.penalty.ridge))
    A, curvatures = problem.rows.curved_rows(0, SPIKE_ROWS)
    A -= mean
    A *= np.sqrt(curvatures * total * _reciprocals(curvatures.sum()))[:, None]
    directions, heights, unexplained = _spikes(A * scales)
    inverse = _reciprocals((unexplained * diagonal + problem.penalty.ridge) * scales**2)
    images = directions * inverse
    core = np.linalg.inv(np.diag(1 / heights) + images @ directions.T)

    def solve_columns(gradient: Array) -> Array:
        scaled = gradient * scales
        return scales * (scaled * inverse - scaled @ images.T @ core @ images)

    return _about_mean(problem, total, mean, solve_columns)


def correlation_spikes(problem: Problem, A: Array, curvatures: Array) -> Spikes:
    """Those of the correlations of a few rows' columns, which all classes are taken to share."""
    total = float(curvatures.sum())
    if not total:
        return Spikes(A[:0], np.empty(0), 1.0)
    A -= curvatures @ A / total * problem.rows.has_intercept
    A *= np.sqrt(curvatures)[:, None]
    return _spikes(A * np.sqrt(_reciprocals(np.einsum("ij,ij->j", A, A))))


def class_spiked_inverse(problem: Problem, spikes: Spikes, totals: Array, sums: Array, squares: Array) -> Solve:
    """Each class has its own mean and diagonal, from its moments under the curvature. It works in single precision."""
    ridge = problem.penalty.ridge
    totals = np.maximum(totals, _LEAST_CLASS_CURVATURE * totals.mean())[:, None]
    inverse_totals = (problem.rows.has_intercept * _reciprocals(totals)).astype(np.float32)
    means = sums * inverse_totals
    diagonal = np.maximum(squares - sums * means, _LEAST_SINGLE_VARIANCE * squares)
    inverse = _reciprocals(spikes.unexplained * diagonal + ridge).astype(np.float32)
    scales = np.sqrt(inverse)
    directions = spikes.directions.astype(np.float32)
    heights = spikes.heights.astype(np.float32) * ((diagonal * inverse) @ (directions**2).T)
    shrinkage = heights / (1 + heights)

    def solve(gradient: Array) -> Array:
        scaled = (gradient[:, :-1] - gradient[:, -1:] * means) * scales
        scaled -= (scaled @ directions.T * shrinkage) @ directions
        step = np.empty_like(gradient)
        columns = np.multiply(scaled, scales, out=step[:, :-1])
        step[:, -1] = gradient[:, -1] * inverse_totals[:, 0] - np.einsum("kj,kj->k", columns, means)
        return step

    return solve


def woodbury_inverse(problem: Problem, most: int) -> Solve:
    solves = [_woodbury(problem, score, most) for score in range(problem.rows.n_scores)]
    return lambda gradient: np.array([solve(line) for solve, line in zip(solves, gradient, strict=True)])


def _woodbury(problem: Problem, score: int, most: int) -> Solve:
    """(D + AᵀA)⁻¹ through a matrix with a line for each row that has curvature."""
    A, curvatures = problem.rows.curved_rows(score, most)
    total = float(curvatures.sum())
    roots = np.sqrt(curvatures)
    if not total:
        return diagonal_inverse(problem, score)
    mean = curvatures @ A / total
    damping = problem.penalty.ridge + _WOODBURY_DAMPING * column_squares(A, curvatures)
    scales = np.sqrt(_reciprocals(damping))
    scale_in_place(A, roots, scales)
    with blas_threads(A.shape[0] * A.size):
        kernel = as_dense(A @ A.T)
    unit = roots / total**0.5 * problem.rows.has_intercept  # Subtracting the mean projects this out.
    along = kernel @ unit
    along -= 0.5 * (unit @ along) * unit
    kernel -= np.column_stack([unit, along]) @ np.array([along, unit])
    np.fill_diagonal(kernel, kernel.diagonal() + 1)
    solve = cholesky(kernel).solve

    def solve_columns(gradient: Array) -> Array:
        scaled = scales * gradient
        image = A @ scaled
        weights = solve(image - (unit @ image) * unit)
        return scales * (scaled - (weights - (unit @ weights) * unit) @ A)

    return _about_mean(problem, total, mean, solve_columns)
