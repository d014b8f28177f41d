"""Approximate inverses of the Hessian in centred columns. They affect the speed, never the answer.

They form a ladder from cheap to exact, and a fit takes the best one that costs about what the fit has
spent so far. So easy problems never pay for a large factor, and hard ones waste a bounded share of
their time before they get it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix._solvers.newton.cholesky import Solve, cholesky, diagonal_of
from separatrix._solvers.newton.hessian import (
    WORKSPACE,
    FullInverse,
    build_cost,
    factor_cost,
    fits,
    full_cost,
    needs_double,
    sample_size,
    sampling_of,
)
from separatrix._solvers.newton.low_rank import SPIKE_ROWS, diagonal_inverse, inverse_by_rows, spiked_inverse
from separatrix._solvers.newton.problem import NotFiniteError, Problem


class Rung(NamedTuple):
    build: Callable[[], Solve]
    cost: float
    is_complete: bool  # Whether it tends to the true inverse as the effort grows.
    is_needed: bool = False  # Whether cheaper ones are known to crawl.
    is_sampled: bool = False


class Ladder:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._effort = problem, 0.0
        self._by_columns: list[Rung] = []

    def choose(self, allowance: float, effort: float, *, is_correlated: bool) -> Rung:
        """The best preconditioner for about `allowance` nanoseconds. `effort` scales its samples of rows."""
        problem, rows = self._problem, self._problem.rows
        has_few_curved = rows.n_columns >= 400 and rows.n_scores == 1 and problem.is_hinge
        curved = rows.count_curved() if has_few_curved else rows.n_rows
        if effort != self._effort or has_few_curved:
            self._effort, self._by_columns = effort, [] if is_wide(problem) else _column_rungs(problem, effort, curved)
        rungs = self._by_columns
        if has_few_curved or not rungs:
            rungs = [*rungs, _row_rung(problem, curved if has_few_curved else rows.count_curved())]
        # Without a partial one, several scores or a hinge would crawl.
        lenience = 5 if rows.n_scores > 1 or problem.is_hinge else 1
        # The partial ones are applied in main memory, which takes longer than a sweep on a GPU.
        for_complete = lenience if rows.costs.is_on_device else 1
        affordable = [
            r for r in rungs if r.is_needed or r.cost <= allowance * (for_complete if r.is_complete else lenience)
        ]
        if affordable:
            return min(affordable, key=lambda rung: (not rung.is_complete, rung.cost))
        if is_correlated and not rows.costs.sparse and min(rows.n_columns, rows.n_rows / 2) > SPIKE_ROWS:
            return Rung(partial(spiked_inverse, problem), 8 * rows.costs.sweep, False)
        return Rung(partial(diagonal_inverse, problem), rows.costs.sweep, False)


def is_wide(problem: Problem) -> bool:
    return problem.rows.n_columns > max(problem.rows.n_rows, 100)


def _column_rungs(problem: Problem, effort: float, n_curved: int) -> list[Rung]:
    rows, rungs = problem.rows, []
    n_columns, n_scores = rows.n_columns, rows.n_scores
    size = max(1, n_scores - 1) * (n_columns + 1)
    double = needs_double(problem, size, effort)
    dtype = np.float64 if double and fits(size, n_columns, np.float64) else np.float32
    if fits(size, n_columns, dtype) and n_scores > 2 and size > 1000 and (spread := _spread(problem)) > 10 * n_columns:
        # Near separation most pairs of classes have no curvature in most rows, but one row of tiny weight
        # may alone hold a direction. So leave a row to chance only if it bends less than the penalty does.
        cost = full_cost(rows, size, rows.n_rows * n_scores / 20) / 3
        return [Rung(partial(_full_inverse, problem, np.inf, dtype, negligible=2 / spread), cost, True, True)]
    if fits(size, n_columns, dtype):
        samples = sample_size(rows, n_columns, effort)
        cost = full_cost(rows, size, min(samples, n_curved * n_scores))
        is_sampled = samples < n_curved * max(1, n_scores / 2)
        rungs.append(Rung(partial(_full_inverse, problem, samples, dtype), cost, True, is_sampled=is_sampled))
    if n_scores > 3 and 2 * n_scores * n_columns**2 * np.dtype(dtype).itemsize < WORKSPACE:
        samples = min(sample_size(rows, n_columns, 0.5), rows.n_rows)
        cost = build_cost(rows, n_columns, n_scores, samples) + n_scores * factor_cost(n_columns)
        rungs.append(Rung(partial(_inverse_by_class, problem, samples, dtype), cost, False))
    return rungs


def _spread(problem: Problem) -> float:
    """A typical row's squared length, relative to the ridge penalty. It is 0 without one."""
    total, _, squares = problem.rows.moments(curved=False)
    return float(squares.sum()) / total / problem.penalty.l2 if problem.penalty.l2 else 0.0


def _row_rung(problem: Problem, curved: int) -> Rung:
    rows = problem.rows
    room = WORKSPACE / 8 / rows.n_scores
    row_size = rows.costs.sweep / rows.n_rows if rows.costs.sparse else rows.n_columns
    used = max(1, min(curved, int((room / 6) ** 0.5), int(room / 2 / row_size)))
    product = used**2 * (10 + row_size / 10 if rows.costs.sparse else row_size / 40) + 5 * used * row_size
    cost = rows.n_scores * (product + factor_cost(used) + 1e5)
    return Rung(partial(inverse_by_rows, problem, used), cost, rows.n_scores == 1 and used >= curved)


def _full_inverse(problem: Problem, samples: float, dtype: Any, negligible: float = 0.0) -> Solve:
    if dtype == np.float32:
        with suppress(NotFiniteError):  # It overflowed.
            return FullInverse(problem, samples, dtype, negligible)
    return FullInverse(problem, samples, np.float64, negligible)


def _inverse_by_class(problem: Problem, samples: float, dtype: Any) -> Solve:
    """The diagonal blocks of the Hessian: each class against the rest."""
    rows = problem.rows
    own = np.repeat(np.arange(rows.n_scores), 2).reshape(-1, 2)
    factors = []
    for gram in rows.grams(own, np.arange(rows.n_columns), sampling_of(rows, own, samples, dtype), dtype):
        diagonal_of(gram)[:-1] += problem.penalty.l2
        if not rows.has_intercept:
            gram[-1] = gram[:, -1] = 0
        factors.append(cholesky(gram, fallback=rows.class_weights.sum()))
    return lambda gradient: np.array([f(line) for f, line in zip(factors, gradient, strict=True)], float)
