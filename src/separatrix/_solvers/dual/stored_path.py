"""The paths of a pair whose whole kernel matrix is stored.

Its folds share that matrix, so they run side by side. A solve from a neighbour can take less time than
a call from Python, so one compiled loop makes many. It stops at LIBSVM's test of the largest violation,
and leaves any solve that SMO finds hard to the workshop.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix._rows.kernel.base import KernelRows, pieces
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.parallel import parallel_ranges
from separatrix._runtime.simd import at, put
from separatrix._solvers.dual.path import PairPaths
from separatrix._solvers.dual.problem import Settings
from separatrix._solvers.dual.smo import NO_VACANCY, KernelCache, Stored, add_rows, take_steps
from separatrix._solvers.dual.state import BETA, DIAGONAL, LOWER, UPPER, Dual, extremes, pivot_between

MOST_VARIABLES = 6000  # With more, working sets take far cheaper steps.

_VALUES_PER_CALL = 1e9  # At worst, and short enough for Ctrl-C.
_ROUNDS = 3  # Of SMO, each checked against a fresh gradient.


class _Limits(NamedTuple):
    precision: float
    tol: float
    most_steps: int


class _Scratch(NamedTuple):
    work: Array
    masks: Array
    support: Array
    weights: Array
    sums: Array


def follow_stored_paths(
    rows: KernelRows, members: Array, split: int, memory: Array, paths: PairPaths, Cs: Array, settings: Settings,
    tick: Callable[[int], None],
) -> None:  # fmt: skip
    """As `follow_paths`, with `memory` for a padded square of kernel values."""
    count, length = len(members), rows.padded(len(members))
    rows.square(members, memory)
    cache = KernelCache(memory, np.arange(count) * np.array([[length], [length]]), NO_VACANCY)
    limits = _Limits(float(np.finfo(rows.dtype).epsneg), settings.tol, min(settings.most_steps, 20_000 + 40 * count))
    per_call = 1 + int(_VALUES_PER_CALL / (length * limits.most_steps + 1))

    def follow(first: int, last: int) -> None:
        dual = Dual(np.empty((5, count)), split, False)
        dual.table[DIAGONAL] = rows.diagonal.take(members)
        work, masks = aligned_empty((2, length), rows.dtype), np.empty((3, length // rows.padded(1)), np.int64)
        scratch = _Scratch(work, masks, np.empty(count, np.intp), np.empty(count), np.empty(length))
        for start, stop in pieces(first * len(Cs), last * len(Cs), per_call):
            tick(_walk(dual, cache, Stored(), paths, Cs, limits, scratch, start, stop))

    parallel_ranges(follow, len(paths.weights), paths.converged.size * count**2 / 4 * (count > 500))


@compiled_without_allocation
def _walk(
    dual: Dual, cache: KernelCache, block: Stored, paths: PairPaths, Cs: Array, limits: _Limits, scratch: _Scratch,
    first: int, last: int,
) -> int:  # fmt: skip
    """Make solves `first` to `last`, counted by fold and then by C, and return how many converged."""
    table, n, solved, drift = dual.table, dual.table.shape[1], 0, limits.tol
    for number in range(first, last):
        fold, k = number // Cs.size, number % Cs.size
        if (k and not paths.converged[fold, k - 1]) or not _pose(dual, paths.weights, fold, at(Cs, k)):
            continue
        factor = _best_multiple(dual, at(Cs, k) / at(Cs, k - 1)) if k else 0.0
        for t in range(n):
            sign = 1.0 if t < dual.split else -1.0
            put(table, t, sign - factor * (sign - at(table, t)) if k else sign)
            put(table, BETA * n + t, _scaled(table, t, factor) if k else 0.0)
        steps, drift = 0, drift * factor
        for attempt in range(_ROUNDS + 1):
            if drift > limits.tol / 2:
                drift = _refresh_gradient(dual, cache, scratch)
            top, bottom, total, free = extremes(table, np.intp(0), n)
            pivot = pivot_between(top, bottom, total, free)
            if top - bottom <= limits.tol or attempt == _ROUNDS or steps >= limits.most_steps:
                break
            taken, rounded = take_steps(
                dual, (pivot, pivot), cache, block, scratch.work, scratch.masks, limits.precision,
                0.9 * limits.tol, limits.most_steps - steps,
            )  # fmt: skip
            steps, drift = steps + taken, drift + rounded
        for t in range(n):
            put(paths.beta, number * n + t, at(table, BETA * n + t))
            put(paths.values, number * n + t, (1.0 if t < dual.split else -1.0) - at(table, t) + pivot)
        paths.intercepts[fold, k], paths.converged[fold, k] = pivot, top - bottom <= limits.tol
        solved += top - bottom <= limits.tol
    return solved


@inlined
def _pose(dual: Dual, weights: Array, fold: int, C: float) -> bool:
    """Set the bounds. False for a hard margin, or if a class has no weight."""
    n, positive, negative = dual.table.shape[1], 0.0, 0.0
    for t in range(n):
        cost = C * at(weights, fold * n + t)
        upper, lower = (cost, 0.0) if t < dual.split else (0.0, -cost)
        put(dual.table, UPPER * n + t, upper)
        put(dual.table, LOWER * n + t, lower)
        positive, negative = positive + upper, negative - lower
    return 0 < positive < np.inf and negative > 0


@inlined
def _best_multiple(dual: Dual, most: float) -> float:
    """Of the last solution. Any from 1 to the ratio of the two values of C is feasible."""
    n, mass, square = dual.table.shape[1], 0.0, 0.0
    for t in range(n):
        beta = at(dual.table, BETA * n + t)
        mass += abs(beta)
        square += abs(beta) - beta * at(dual.table, t)
    return most if mass >= most * square else mass / square if mass > 1.001 * square else 1.0


@inlined
def _scaled(table: Array, t: int, factor: float) -> float:
    """Being at a bound is tested with ==, so a β that reaches one must land on it."""
    n = table.shape[1]
    beta, bound = factor * at(table, BETA * n + t), at(table, UPPER * n + t) + at(table, LOWER * n + t)
    return float(bound if abs(beta) >= (1 - 1e-14) * abs(bound) else beta)


@inlined
def _refresh_gradient(dual: Dual, cache: KernelCache, scratch: _Scratch) -> float:
    """Sum it again in double precision, which leaves no drift to speak of."""
    n, count = dual.table.shape[1], 0
    for t in range(n):
        put(scratch.support, count, t)
        put(scratch.weights, count, at(dual.table, BETA * n + t))
        count += at(dual.table, BETA * n + t) != 0
    for t in range(scratch.sums.size):
        put(scratch.sums, t, 0.0)
    add_rows(cache, np.intp(0), scratch.support[:count], scratch.weights, scratch.sums)
    for t in range(n):
        put(dual.table, t, (1.0 if t < dual.split else -1.0) - at(scratch.sums, t))
    return 0.0
