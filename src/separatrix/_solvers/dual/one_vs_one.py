"""One machine for each pair of classes, gathered in LIBSVM's layout."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime import progress
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.calibration import calibrate
from separatrix._solvers.dual.solve import Settings, solve
from separatrix._solvers.dual.workshop import Workshop

_TINY = 400  # Up to this many rows, solving to rounding error costs next to nothing.


class Machines(NamedTuple):
    """Pairs run (0, 1), (0, 2), …, (1, 2), …, and a positive value favours the first class."""

    support: Array  # Grouped by class.
    n_support: Array
    dual_coef: Array  # For pair i < j, class i's β is in row j - 1 and class j's in row i.
    intercepts: Array
    norms: Array
    steps: Array
    sigmoids: Array  # Platt's A and B in two rows, if asked for.
    certificate: Certificate


class _Machine(NamedTuple):
    examples: Array
    beta: Array
    intercept: float
    norm: float
    steps: int
    sigmoid: tuple[float, ...]
    certificate: Certificate


def fit_one_vs_one(
    rows: KernelRows, labels: Array, weights: Array, settings: Settings, cache_bytes: float, seed: int | None
) -> Machines:
    """With a `seed`, each pair is calibrated too."""
    weighted = np.flatnonzero(weights)
    distinct, positions = rows.distinct(weighted, labels)
    totals = np.bincount(distinct[positions], weights[weighted], len(weights))
    count = int(labels[distinct[-1]]) + 1
    settings = settings._replace(polish=len(distinct) <= _TINY)
    workshop = Workshop(
        working_rows(rows, settings, totals.max()),
        np.split(distinct, labels[distinct].searchsorted(range(1, count))),
        cache_bytes,
    )
    pairs, finished = list(itertools.combinations(range(count), 2)), itertools.count(1)

    def fit_pair(pair: tuple[int, int]) -> _Machine:
        with workshop.pair(*pair) as descent:
            pair_weights = workshop.weights(descent, *pair, totals)
            solution = solve(descent, pair_weights, settings)
            sigmoid = () if seed is None else calibrate(descent, pair_weights, settings, seed)
        progress.report("Fitting", solution.certificate.gap, next(finished), len(pairs))
        used = solution.beta.nonzero()[0]
        summary = solution.intercept, solution.norm, solution.steps, sigmoid, solution.certificate
        return _Machine(descent.members.take(used), solution.beta.take(used), *summary)

    machines = workshop.map(fit_pair, pairs)
    examples, beta, intercepts, norms, steps, sigmoids, certificates = zip(*machines, strict=True)
    firsts, seconds = np.repeat(pairs, [len(some) for some in examples], axis=0).T
    used, places = np.unique(np.concatenate(examples), return_inverse=True)
    signed = np.concatenate(beta)
    merged = np.zeros((count - 1, len(used)))
    merged[np.where(signed > 0, seconds - 1, firsts), places] = signed

    # Equal rows share their variable's β in proportion to their weights.
    column = np.full(len(weights), -1)
    column[used] = np.arange(len(used))
    columns = column[distinct[positions]]
    kept = np.flatnonzero(columns >= 0)
    kept = kept[np.argsort(labels[weighted[kept]], kind="stable")]
    support, columns = weighted[kept], columns[kept]
    dual_coef = merged.take(columns, axis=1) * (weights[support] / totals[used[columns]])
    if settings.nu is None and math.inf > settings.C:
        bounds = settings.C * weights[support]  # A bounded variable's rows must lie exactly on their own bounds.
        np.copyto(dual_coef, np.sign(dual_coef) * bounds, where=np.abs(dual_coef) > bounds * (1 - 1e-15))
    return Machines(
        support,
        np.bincount(labels[support], minlength=count),
        dual_coef,
        *map(np.array, (intercepts, norms, steps)),
        np.array(sigmoids).T,
        Certificate.of_all(certificates),
    )


def working_rows(rows: KernelRows, settings: Settings, largest_weight: float) -> KernelRows:
    """Single precision, unless one rounding error times a full α could upset the solution."""
    if settings.polish or settings.tol < 1e-5:
        return rows
    return rows.working(0.1 / max(1.0, settings.C * largest_weight**0.5))
