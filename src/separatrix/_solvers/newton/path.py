"""One problem under many values of C, each solved from its neighbours.

A lasso on many columns uses few of them. So its path is solved on candidate columns alone, and the others are
checked afterwards, for several values of C in one pass over X (Tibshirani and others, 2012). A dual point that
satisfies their constraints proves the same gap for the whole problem.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.problem import Problem, Solution
from separatrix._solvers.newton.run import plan_for
from separatrix._solvers.newton.solve import minimise

_LEAST_L1_RATIO = 1e-3  # A ridge has no C at which all coefficients are zero, so its path starts as this one's would.
_OVERWHELMING = 1e-100  # A C at which only what is not penalised can move.
_BATCH_RANGE = 2.2  # The most that C grows within one batch. Beyond it, the candidates would miss too many.
_LONGEST_BATCH = 24
_CANDIDATES_PER_COLUMN = 1.5  # In use.
_LEAST_CANDIDATES = 300  # Beside those.


class Settings(NamedTuple):
    """The arguments of `minimise` that stay the same along a path."""

    l1_ratio: float
    tol: float
    max_iter: int | None = None
    penalty_weights: Array | None = None


class Path(NamedTuple):
    """The first axis is C."""

    coefs: Array
    n_iter: Array
    certificates: list[Certificate]


def strongest_C(rows: LinearRows, loss: Loss, settings: Settings) -> float:
    """The largest C at which every penalised coefficient is zero."""
    largest = _null_gradient_ratios(rows, loss, settings)[1].max()
    return max(settings.l1_ratio, _LEAST_L1_RATIO) / largest if largest > 0 else 1.0


def _null_gradient_ratios(rows: LinearRows, loss: Loss, settings: Settings) -> tuple[Array, Array]:
    """The fit of the intercepts and the unpenalised columns, and the `_gradient_ratios` there."""
    coef = minimise(rows, loss, C=_OVERWHELMING, **settings._replace(l1_ratio=1.0)._asdict()).coef
    return coef, _gradient_ratios(rows.evaluate(loss, coef)[1][:, :-1], settings)


def _gradient_ratios(gradients: Array, settings: Settings) -> Array:
    """Each column's largest gradient over the scores, relative to its penalty's weight. It is 0 without a penalty."""
    largest = np.abs(gradients).max(axis=-2)
    weights = settings.penalty_weights
    return largest if weights is None else largest / np.where(weights > 0, weights, np.inf)


def follow_path(
    rows: LinearRows,
    loss: Loss,
    Cs: Array,
    settings: Settings,
    *,
    guide: Array | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Path:
    """`Cs` ascend. `tick` is called after each solve.

    `guide` holds the coefficients of a similar problem's path, such as another fold's. This one is expected to run
    beside it.
    """
    routes = plan_for(Problem(rows, loss, Penalty.of(Cs[-1], settings.l1_ratio, settings.penalty_weights))).routes
    if Route.SCREENING in routes:
        return _follow_screened(rows.in_memory(), loss, Cs, settings, tick)
    is_sooner_cold = loss.properties.is_piecewise and Route.DUAL_ASCENT in routes  # The ascent takes no start.
    path = _blank_path(rows, Cs)
    for k, C in enumerate(Cs):
        start = _predicted(path.coefs[max(k - 2, 0) : k], Cs[max(k - 2, 0) : k + 1], settings)
        if guide is not None:
            start = guide[k] + path.coefs[k - 1] - guide[k - 1] if k else guide[0]
        start = None if is_sooner_cold else start
        solution = minimise(rows, loss, C=C, start=start, is_known_to_exist=k > 0, **settings._asdict())
        _append(path, solution, slice(None))
        tick()
    return path


def _blank_path(rows: LinearRows, Cs: Array) -> Path:
    return Path(np.zeros((len(Cs), rows.n_scores, rows.n_columns + 1)), np.zeros(len(Cs), np.int32), [])


def _append(path: Path, solution: Solution, columns: Array | slice) -> None:
    k = len(path.certificates)
    path.coefs[k][:, columns] = solution.coef
    path.n_iter[k] = solution.n_iter
    path.certificates.append(solution.certificate)


def _predicted(earlier: Array | Sequence[Array], Cs: Array, settings: Settings) -> Array | None:
    """A start for the last C, from the solutions at the one or two before it.

    Over short steps the path is nearly straight in log C, except that a lasso's coefficients stop at zero.
    """
    if len(earlier) < 2 or not Cs[0] < Cs[1] <= Cs[2] <= _BATCH_RANGE * Cs[1]:
        return earlier[-1] if len(earlier) else None
    start = earlier[1] + (earlier[1] - earlier[0]) * min(math.log(Cs[2] / Cs[1]) / math.log(Cs[1] / Cs[0]), 2.0)
    if settings.l1_ratio:
        start[:, :-1] *= start[:, :-1] * earlier[1][:, :-1] > 0
    return start


def _follow_screened(rows: LocalRows, loss: Loss, Cs: Array, settings: Settings, tick: Callable[[], None]) -> Path:
    path = _blank_path(rows, Cs)
    is_free = np.zeros(rows.n_columns, bool) if settings.penalty_weights is None else settings.penalty_weights == 0
    latest, gradient_ratios = _null_gradient_ratios(rows, loss, settings)
    is_kept = is_free
    is_retry = False
    while (first := len(path.certificates)) < len(Cs):
        last = min(int(Cs.searchsorted(_BATCH_RANGE * Cs[first], side="right")), first + _LONGEST_BATCH)
        columns = _candidates(is_kept | latest[:, :-1].any(axis=0), gradient_ratios)
        places = np.append(columns, -1)
        some = rows.with_columns(rows.exposed()[0].take_columns(columns))
        weights = None if settings.penalty_weights is None else settings.penalty_weights[columns]
        options = settings._replace(penalty_weights=weights)._asdict()
        coefs = list(path.coefs[max(first - 2, 0) : first][..., places])
        solutions = []
        duals = []
        for k in range(first, last):
            start = _predicted(coefs[-2:], Cs[max(k - 2, 0) : k + 1], settings)
            if start is None or (is_retry and k == first):
                start = latest[:, places]
            solution = minimise(some, loss, C=Cs[k], start=start, is_known_to_exist=True, **options)
            assert solution.class_factors is not None
            solutions.append(solution)
            coefs.append(solution.coef)
            duals.append(some.scaled_slopes(solution.class_factors))
        gradients = rows.gradients_of(np.concatenate(duals)).reshape(len(duals), rows.n_scores, -1)
        is_kept = is_free
        for solution, gradient_ratios in zip(solutions, _gradient_ratios(gradients, settings), strict=True):
            latest = np.zeros_like(latest)
            latest[:, places] = solution.coef
            is_missed = gradient_ratios > settings.l1_ratio
            is_missed[columns] = False
            is_retry = bool(is_missed.any())
            if is_retry:  # This C is solved again, with more candidates.
                is_kept = is_free.copy()
                is_kept[columns] = True
                break
            _append(path, solution, places)
            tick()
    return path


def _candidates(is_kept: Array, gradient_ratios: Array) -> Array:
    """The columns that are kept, and the others that are nearest to leaving zero."""
    count = min(int(_CANDIDATES_PER_COLUMN * is_kept.sum()) + _LEAST_CANDIDATES, len(gradient_ratios))
    return np.sort(np.argpartition(np.where(is_kept, np.inf, gradient_ratios), -count)[-count:])
