"""The Hessian in centred columns: how many rows it is built from, what that costs, its assembly and its inverse."""

import math
from functools import cache
from typing import Any, cast

import numpy as np

from separatrix._rows.linear.protocol import NEGLIGIBLE, LinearRows, RowsOnDevice, Sampling
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.devices import SIMULATED, DeviceArray, array_module, placed_like, to_device, to_host
from separatrix._solvers.newton.cholesky import cholesky, diagonal_of, solver_on_device
from separatrix._solvers.newton.problem import Problem

WORKSPACE = 480e6  # Bytes.
_BATCH = 48e6  # Bytes of Gram matrices that are asked for at once.
_LEAST_ON_DEVICE = 8 if SIMULATED else 400  # A smaller Hessian is factored sooner in main memory.


@cache
def score_pairs(n_scores: int) -> Array:
    """The pairs of scores whose Gram matrices make up the Hessian."""
    if n_scores == 1:
        return np.zeros((1, 2), np.int64)
    return np.ascontiguousarray(np.transpose(np.triu_indices(n_scores, 1)), np.int64)


def sample_size(rows: LinearRows, n_columns: int, effort: float) -> float:
    """Rows for each free score: all if that is cheap, else what a sweep's time buys, times `effort`."""
    affordable = max(rows.costs.sweep, 2e5) / rows.gram_cost(n_columns)
    if 2 * affordable > rows.n_rows * len(score_pairs(rows.n_scores)):
        return math.inf
    return effort * max(affordable / max(1, rows.n_scores - 1), 8 * (n_columns + 1))


def build_cost(rows: LinearRows, n_columns: int, n_grams: int, samples: float) -> float:
    return _rows_cost(rows, n_columns, n_grams, samples) + n_grams * (0.3 * rows.n_rows + 2 * n_columns**2)


def _rows_cost(rows: LinearRows, n_columns: int, n_grams: int, samples: float) -> float:
    return min(samples * max(1, rows.n_scores - 1), n_grams * rows.n_rows) * rows.gram_cost(n_columns)


def sampling_of(rows: LinearRows, pairs: Array, samples: float, dtype: Any, negligible: float = 0.0) -> Sampling:
    """About `samples` rows for each free score. Rows whose curvature is below `negligible` are left to chance anyway.

    The pairs of classes are the edges of a network, and their curvatures its conductances. An edge needs rows
    only as far as no other path stands in for it (Spielman and Srivastava).
    """
    fraction = min(samples * max(1, rows.n_scores - 1) / (len(pairs) * rows.n_rows), 0.1 if negligible else 1.0)
    least = max(negligible, NEGLIGIBLE * sum(rows.class_weights.tolist()) * (dtype == np.float32))
    if samples == math.inf or (fraction == 1 and len(pairs) == 1):
        return Sampling(np.zeros(len(pairs)) + least, fraction)
    totals = rows.curvatures(pairs)
    is_network = pairs.item(0) != pairs.item(1) and 0 < totals.sum() < math.inf
    shares = (1 / _resistances(rows.n_scores, pairs, totals) if is_network else totals) / samples
    return Sampling(np.maximum(shares, least), fraction)


def laplacian(n_nodes: int, edges: Array, conductances: Array) -> Array:
    """Of the pairs of classes, it is the Hessian in the intercepts."""
    matrix, (k, m) = np.zeros((n_nodes, n_nodes)), edges.T
    matrix[k, m] = matrix[m, k] = -conductances
    diagonal_of(matrix)[:] = -matrix.sum(axis=1)
    return matrix


def _resistances(n_nodes: int, edges: Array, conductances: Array) -> Array:
    (k, m), unit = edges.T, conductances.sum()
    matrix = laplacian(n_nodes, edges, conductances / unit)
    diagonal_of(matrix)[:] += 1e-13 + (np.arange(n_nodes) == matrix.diagonal().argmax())  # One node is earthed.
    inverse = np.linalg.inv(matrix)
    return np.maximum(inverse[k, k] + inverse[m, m] - 2 * inverse[k, m], 1.0) / unit


def factor_cost(size: int) -> float:
    return size**3 / 200 + 2 * size**2


def factors_on_device(rows: LinearRows, size: int) -> bool:
    return rows.costs.is_on_device and size >= _LEAST_ON_DEVICE


def full_cost(rows: LinearRows, size: int, samples: float) -> float:
    """Of a `FullInverse`."""
    n_grams = len(score_pairs(rows.n_scores))
    if not factors_on_device(rows, size):
        return build_cost(rows, rows.n_columns, n_grams, samples) + factor_cost(size)
    return _rows_cost(rows, rows.n_columns, n_grams, samples) + n_grams * 8e4 + 2e6 + size**3 / 1.5e4


def needs_double(problem: Problem, size: int, effort: float) -> bool:
    """Whether single precision would gain nothing, or is likely to cost iterations."""
    rows = problem.rows
    gains_nothing = size < 24 or problem.is_tiny or (rows.costs.sparse and size < 1000)
    is_sharp = problem.is_hinge and (not problem.penalty.l2 or problem.loss.width < 0.1)
    return gains_nothing or is_sharp or effort > 8 or _exceeds_single(rows)


def _exceeds_single(rows: LinearRows) -> bool:
    """Whether the weighted squares of some column come near either end of single precision's range."""
    least = rows.sizes.min(initial=1.0, where=rows.sizes > 0)
    return bool(rows.sizes.max() > 1e12 or least**2 * rows.class_weights.sum() < 1e-15 * rows.n_rows)


def fits(size: int, n_columns: int, dtype: Any) -> bool:
    itemsize = np.dtype(dtype).itemsize
    return size**2 * itemsize + 2 * max(_BATCH, n_columns**2 * itemsize) <= WORKSPACE


class FullInverse:
    """Only differences between scores matter, so one class is held still and the steps are centred later.

    Holding the class with the most slope also anchors those that it is confused with.
    """

    def __init__(
        self, problem: Problem, samples: float, dtype: Any, negligible: float = 0.0, jitter: float = 8.0
    ) -> None:
        rows, n_scores = problem.rows, problem.rows.n_scores
        self.chosen = np.empty((n_scores, rows.n_columns + 1), bool)
        self.chosen[:], self.chosen[:, -1] = True, rows.has_intercept
        if n_scores > 1:
            self.chosen[rows.class_slopes().diagonal().argmin()] = False
        on_device = factors_on_device(rows, int(np.count_nonzero(self.chosen)))
        hessian = (_assemble_on_device if on_device else assemble)(rows, self.chosen, samples, dtype, negligible)
        if n_scores == 1:
            diagonal_of(hessian)[: rows.n_columns] += problem.penalty.l2
        else:
            free, columns = n_scores - 1, np.arange(rows.n_columns)
            blocks = hessian.reshape(free, -1, free, len(hessian) // free)
            blocks[:, columns, :, columns] += placed_like(problem.penalty.l2 * (np.eye(free) - 1 / n_scores), hessian)
        self.diagonal, self._is_whole = to_host(hessian.diagonal().copy()), len(hessian) == self.chosen.size
        factor = solver_on_device if on_device else cholesky
        self._solve = factor(hessian, fallback=sum(rows.class_weights.tolist()), jitter=jitter)

    def __call__(self, gradient: Array) -> Array:
        if self._is_whole:
            return self._solve(gradient[0])[None].astype(np.float64, copy=False)
        step = np.zeros(gradient.shape)
        step[self.chosen] = self._solve(gradient[self.chosen])
        return step


def assemble(rows: LinearRows, chosen: Array, samples: float, dtype: Any, negligible: float = 0.0) -> Array:
    """The loss's Hessian in the coefficients that the mask `chosen` picks, in their order."""
    pairs = score_pairs(len(chosen))
    shares, fraction = sampling = sampling_of(rows, pairs, samples, dtype, negligible)
    if len(chosen) == 1 and chosen[0, -1]:
        return rows.grams(pairs, chosen[0, :-1].nonzero()[0], sampling, dtype)[0]
    columns = np.flatnonzero(chosen[:, :-1].any(axis=0))
    chosen = chosen[:, np.append(columns, -1)]
    places = np.where(chosen, np.cumsum(chosen).reshape(chosen.shape) - 1, -1)
    hessian = np.zeros((np.count_nonzero(chosen),) * 2, dtype)
    batch = max(1, int(_BATCH / (hessian.itemsize * chosen.shape[1] ** 2)))
    for start in range(0, len(pairs), batch):
        some = slice(start, start + batch)
        grams = rows.grams(pairs[some], columns, Sampling(shares[some], fraction), dtype)
        _scatter(grams, pairs[some], np.ascontiguousarray(places), hessian)
    return hessian


def _assemble_on_device(rows: LinearRows, chosen: Array, samples: float, dtype: Any, negligible: float) -> DeviceArray:
    xp, pairs, kept = array_module(), score_pairs(len(chosen)), to_device(np.flatnonzero(chosen))
    sampling = sampling_of(rows, pairs, samples, dtype, negligible)
    blocks = grams = cast(RowsOnDevice, rows).grams_on_device(pairs, np.arange(rows.n_columns), sampling, dtype)
    if len(chosen) > 1:
        blocks, (k, m), own = xp.zeros(chosen.shape * 2, dtype), to_device(pairs.T), xp.arange(len(chosen))
        blocks[k, :, m] = blocks[m, :, k] = -grams
        blocks[own, :, own] = -blocks.sum(axis=2)
    return blocks.reshape(chosen.size, -1)[kept[:, None], kept]


@compiled_without_allocation
def _scatter(grams: Array, pairs: Array, places: Array, hessian: Array) -> None:
    """Pair (k, m) adds its Gram matrix to blocks (k, k) and (m, m), and takes it from (k, m) and (m, k)."""
    for pair in range(len(pairs)):
        for block in range(1 if pairs[pair, 0] == pairs[pair, 1] else 4):
            k, m = pairs[pair, block & 1], pairs[pair, block >> 1]
            sign = 1.0 if k == m else -1.0
            for i in range(places.shape[1]):
                if places[k, i] >= 0:
                    line = np.uint64(places[k, i])
                    for j in range(places.shape[1]):
                        if places[m, j] >= 0:
                            hessian[line, np.uint64(places[m, j])] += sign * grams[pair, i, j]
