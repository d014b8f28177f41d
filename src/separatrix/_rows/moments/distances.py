"""The prediction passes of Gaussian classes. Each gives a line for each class, and whether X is finite.

A Vector holds one column of several rows, so that no lane idles however few the columns are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix._rows import device_scores
from separatrix._rows.linear.scores import linear_scores
from separatrix._rows.moments import costs
from separatrix._rows.moments.memory import LINE, run_over_rows
from separatrix._rows.moments.tile import TILE_ROWS, six_products
from separatrix._runtime.arrays import Array, Matrix, aligned_empty
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.devices import is_on_device
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
from separatrix._runtime.simd import (
    WIDE_BYTES,
    at,
    fma,
    lane_sum,
    load,
    minimum,
    prefetch,
    put,
    store,
    store_first,
    where,
    wide,
)

_CACHE_BYTES = 2**23
_FAR_MEAN = 100  # Standard deviations from zero. Expanding the square would cancel four digits.
Scorer = Callable[[Matrix], tuple[Array, bool]]

_ROWS = WIDE_BYTES // 8
_FARTHEST = 1e300


def diagonal_scorer(means: Array, scales: Array, constants: Array) -> Scorer:
    """`constants[k] - |(x - means[k]) scales[k]|² / 2`, leaving out the entries of x that are NaN."""
    arrays = _for_loops(means, scales, constants)
    cost = costs.diagonal_score_row(means.shape[1], len(means))

    def score(X: Matrix) -> tuple[Array, bool]:
        if is_on_device(X):
            return device_scores.diagonal(X, *arrays)
        if type(X) is not np.ndarray and np.isfinite(X.data).all():
            return _sparse_diagonal_scores(X, *arrays), True
        return _in_panels(_score_diagonal, X, arrays, cost)

    return score


def whitened_scorer(means: Array, whitenings: Array, used: Array, constants: Array) -> Scorer:
    """`constants[k] - |whitenings[k] ((x - means[k]) used)|² / 2`, for lower triangular whitenings."""
    arrays = _for_loops(means, whitenings, used, constants)
    cost = costs.whitened_score_row(means.shape[1], len(means))

    def score(X: Matrix) -> tuple[Array, bool]:
        if is_on_device(X):
            return device_scores.whitened(X, *arrays)
        if len(means) == 1 or whitenings.nbytes <= _CACHE_BYTES:
            return _in_panels(_score_whitened, X, arrays, cost)
        # One class at a time, so that its matrix stays in the cache.
        each = (
            whitened_scorer(means[k, None], whitenings[k, None], used, constants[k, None]) for k in range(len(means))
        )
        lines, finite = zip(*(score_one(X) for score_one in each), strict=True)
        return np.vstack(lines), all(finite)

    return score


def _for_loops(*arrays: Array) -> tuple[Array, ...]:
    return tuple(np.ascontiguousarray(array, np.float64) for array in arrays)


def _sparse_diagonal_scores(X: Matrix, means: Array, scales: Array, constants: Array) -> Array:
    """Expand the squares, except in the columns where that would cancel."""
    far = (np.abs(means * scales) > _FAR_MEAN).any(axis=0)
    near = np.where(far, 0.0, scales**2)
    with np.errstate(over="ignore", invalid="ignore"):
        scores = linear_scores(X, means * near, constants - 0.5 * (means**2 * near).sum(axis=1))[0]
        scores += linear_scores(X.astype(np.float64).power(2), -0.5 * near, np.zeros(len(means)))[0]
    if far.any():
        arrays = _for_loops(means[:, far], scales[:, far], np.zeros(len(means)))
        scores += _in_panels(_score_diagonal, X[:, far], arrays, far.sum())[0]
    return np.fmax(scores, -_FARTHEST, out=scores)


def _in_panels(
    loop: Callable[..., float], X: Matrix, arrays: tuple[Array, ...], nanoseconds_a_row: float
) -> tuple[Array, bool]:
    n, d = X.shape
    scores = np.empty((len(arrays[0]), n))
    chunking = Chunking.of(n, n * nanoseconds_a_row, most=costs.MOST_CHUNKS, multiple=_ROWS)
    panels = (np.empty if n <= _ROWS else aligned_empty)((chunking.n_chunks, 2 * d, _ROWS), np.float64)
    return scores, run_over_rows(X, chunking, loop, *arrays, panels, scores) == 0


@inlined
def _transpose(X: Array, first: int, n: int, panel: Array) -> Any:
    """Put the next rows in the panel's columns. Returns zeros, or NaN if a value is not finite."""
    d = X.shape[1]
    nan_if_bad = wide(panel)
    for j in range(d):
        for ahead in range(0, _ROWS, LINE):
            prefetch(X, (first + _ROWS) * d + j * _ROWS + ahead)
        for r in range(_ROWS):
            put(panel, j * _ROWS + r, at(X, min(first + r, n - 1) * d + j))
    for j in range(d):
        nan_if_bad += load(nan_if_bad, panel, j * _ROWS) * 0.0
    return nan_if_bad


@compiled_without_allocation
def _score_diagonal(
    chunk: Chunk, X: Array, offset: int, means: Array, scales: Array, constants: Array, panels: Array, scores: Array
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    n = chunk.last
    d = X.shape[1]
    panel = panels[chunk.number]
    zero = nan_if_bad = wide(panel)
    for first in range(chunk.first, n, _ROWS):
        nan_if_bad += _transpose(X, first, n, panel)
        for k in range(len(means)):
            total = zero
            for j in range(d):
                z = (load(zero, panel, j * _ROWS) - at(means, k * d + j)) * at(scales, k * d + j)
                z = where(z == z, z, 0.0)
                total = fma(z, z, total)
            score = constants[k] - 0.5 * minimum(total, _FARTHEST)
            store_first(scores, k * scores.shape[1] + offset + first, score, n - first)
    return lane_sum(nan_if_bad)


@compiled_without_allocation
def _score_whitened(
    chunk: Chunk,
    X: Array,
    offset: int,
    means: Array,
    whitenings: Array,
    used: Array,
    constants: Array,
    panels: Array,
    scores: Array,
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    n = chunk.last
    d = X.shape[1]
    panel = panels[chunk.number]
    zero = nan_if_bad = wide(panel)
    centred = d * _ROWS  # Where the panel's second half begins.
    for first in range(chunk.first, n, _ROWS):
        nan_if_bad += _transpose(X, first, n, panel)
        for k in range(len(means)):
            for j in range(d):
                deviation = load(zero, panel, j * _ROWS) - at(means, k * d + j)
                store(panel, centred + j * _ROWS, deviation * at(used, j))
            total = zero
            for i in range(d % TILE_ROWS):
                z = zero
                for j in range(i + 1):
                    z = fma(load(zero, panel, centred + j * _ROWS), at(whitenings, (k * d + i) * d + j), z)
                total = fma(z, z, total)
            for i in range(d % TILE_ROWS, d, TILE_ROWS):
                a, b, c, e, f, g = six_products(whitenings, (k * d + i) * d, d, 1, panel, centred, _ROWS, i + TILE_ROWS)
                total += a * a + b * b + c * c + e * e + f * f + g * g
            score = constants[k] - 0.5 * minimum(total, _FARTHEST)
            store_first(scores, k * scores.shape[1] + offset + first, score, n - first)
    return lane_sum(nan_if_bad)
