"""Platt's sigmoid (1999) for each pair of classes, fitted to the decision values of rows that were held out."""

import itertools
import math

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled, inlined
from separatrix._runtime.parallel import parallel_ranges
from separatrix._runtime.simd import exp, log1p
from separatrix._solvers.dual.task import Task

_FOLDS = 5
# A few held-out rows can even suggest that the scores point the wrong way. So the model's own scores for its
# training rows count too, all together as this many rows.
_OWN_SCORES_WEIGHT = 10.0
_LEAST_SLOPE = 0.01  # In log-odds, across the range of the scores.
_MAX_STEPS = 100
_ARMIJO = 1e-4  # The share of the promised decrease that a step must achieve.
_RIDGE = 1e-14  # Keeps the Hessian invertible where all scores are equal.
_NANOSECONDS_PER_VALUE = 200
_LEAST_DECREMENT = 1e-20  # Of the mean loss.
_SAFE_DECREMENT = 1e-10  # Below this, a full Newton step is safe, and rounding would confuse a line search.


def with_folds(task: Task, rows: KernelRows, seed: int) -> Task:
    """The task with a further weighting for each fold. A class's only row is never held out."""
    random = np.random.RandomState(seed)
    folds = np.empty(len(task.examples), np.intp)
    for first, last in itertools.pairwise(task.bounds.tolist()):
        folds[first + rows.shuffled(task.examples[first:last], random)] = np.arange(last - first) % _FOLDS
    in_fold = folds == np.arange(folds.max() + 1)[:, None]
    sizes = np.diff(task.bounds)
    weights = task.weights * ~(in_fold & np.repeat(sizes > 1, sizes))
    wants_value = np.vstack([np.ones(len(folds), bool), in_fold])
    return task._replace(weights=np.vstack([task.weights, weights]), wants_value=wants_value)


def fit_sigmoids(bounds: Array, values: Array, weights: Array) -> Array:
    """A and B for each pair, such that its first class has the probability 1 / (1 + exp(A f + B)).

    `values` has the model's own decision values and then the held-out ones, each in the layout of `Answers`.
    """
    pairs = np.ascontiguousarray(pairwise.classes_of_pairs(len(bounds) - 1).T)
    out = np.empty((len(pairs), 2))
    values = np.ascontiguousarray(values)

    def fit_range(first: int, last: int) -> None:
        _fit_pairs(pairs[first:last], bounds, values, weights, out[first:last])

    parallel_ranges(fit_range, len(pairs), nanoseconds=_NANOSECONDS_PER_VALUE * values.size)
    return np.ascontiguousarray(out.T)


@compiled
def _fit_pairs(pairs: Array, bounds: Array, values: Array, weights: Array, out: Array) -> None:
    for p in range(len(pairs)):
        a = pairs[p, 0]
        b = pairs[p, 1]
        n_first = bounds[a + 1] - bounds[a]
        n_second = bounds[b + 1] - bounds[b]
        positives = negatives = size = 0.0
        points = np.empty((2 * (n_first + n_second), 3))  # A score, a target and a weight.
        for t in range(n_first + n_second):
            line, variable = (b - 1, bounds[a] + t) if t < n_first else (a, bounds[b] + t - n_first)
            positives += weights[variable] if t < n_first else 0.0
            negatives += 0.0 if t < n_first else weights[variable]
            for is_held_out in range(2):
                points[2 * t + is_held_out, 0] = values[is_held_out, line, variable]
                points[2 * t + is_held_out, 2] = weights[variable]
                size = max(size, abs(values[is_held_out, line, variable]))
        size = size if size > 0 else 1.0
        total = positives + negatives
        for k in range(len(points)):
            points[k, 0] /= size
            # Platt's targets fall short of 0 and 1, so the optimum is finite even if the scores separate the classes.
            points[k, 1] = (positives + 1) / (positives + 2) if k < 2 * n_first else 1 / (negatives + 2)
            points[k, 2] *= (1.0 if k % 2 else _OWN_SCORES_WEIGHT / total) / (total + _OWN_SCORES_WEIGHT)
        slope, intercept = _fit_line(points, math.log((positives + 1) / (negatives + 1)))
        out[p, 0] = -slope / size
        out[p, 1] = -intercept


@inlined
def _fit_line(points: Array, intercept: float) -> tuple[float, float]:
    """Logistic regression by Newton's method, with a slope of at least `_LEAST_SLOPE`."""
    slope = _LEAST_SLOPE
    loss, gradient, hessian = _derivatives(points, slope, intercept)
    for _ in range(_MAX_STEPS):
        determinant = hessian[0] * hessian[2] - hessian[1] ** 2
        slope_step = max((hessian[1] * gradient[1] - hessian[2] * gradient[0]) / determinant, _LEAST_SLOPE - slope)
        intercept_step = -(gradient[1] + hessian[1] * slope_step) / hessian[2]
        decrement = -(gradient[0] * slope_step + gradient[1] * intercept_step)
        if not decrement > _LEAST_DECREMENT:
            break
        before = loss
        length = 2.0
        while length == 2 or (length * decrement > _SAFE_DECREMENT and loss > before - _ARMIJO * length * decrement):
            length /= 2
            loss, gradient, hessian = _derivatives(
                points, slope + length * slope_step, intercept + length * intercept_step
            )
        slope += length * slope_step
        intercept += length * intercept_step
    return slope, intercept


@inlined
def _derivatives(
    points: Array, slope: float, intercept: float
) -> tuple[float, tuple[float, float], tuple[float, float, float]]:
    """The loss, its gradient, and the upper triangle of its Hessian."""
    loss = by_slope = by_intercept = mixed = 0.0
    slope_curvature = intercept_curvature = _RIDGE
    for k in range(len(points)):
        score = points[k, 0]
        target = points[k, 1]
        weight = points[k, 2]
        logit = slope * score + intercept
        odds = exp(-abs(logit))  # Of the less likely class.
        probability = (1.0 if logit > 0 else odds) / (1 + odds)
        curvature = weight * odds / (1 + odds) ** 2
        loss += weight * (log1p(odds) + max(logit, 0.0) - target * logit)
        by_slope += weight * (probability - target) * score
        by_intercept += weight * (probability - target)
        slope_curvature += curvature * score * score
        mixed += curvature * score
        intercept_curvature += curvature
    return loss, (by_slope, by_intercept), (slope_curvature, mixed, intercept_curvature)
