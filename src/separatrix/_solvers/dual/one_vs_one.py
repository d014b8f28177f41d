"""One machine for each pair of classes, gathered in LIBSVM's layout."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._math import pairwise
from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._runtime import progress
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual import plan as planning
from separatrix._solvers.dual.calibration import fit_sigmoids, with_folds
from separatrix._solvers.dual.pairs import PairSolver
from separatrix._solvers.dual.plan import DualSettings, DualShape, Routes
from separatrix._solvers.dual.task import (
    CONVERGED,
    DUAL,
    GAP,
    INTERCEPT,
    N_ITER,
    NORM,
    PRIMAL,
    Answers,
    Task,
    Variables,
)


class Machines(NamedTuple):
    """Pairs are in the order of `task.py`. Regression and one class have a single machine."""

    support: Array  # Grouped by class.
    n_support: Array
    dual_coef: Array
    intercepts: Array
    norms: Array
    n_iter: Array
    certificate: Certificate
    routes: Counter[Routes]  # How many machines took each sequence.
    coef: Matrix | None = None  # Under the linear kernel.
    sigmoids: Array | None = None  # Platt's A and B, in two lines.


class Calibration(NamedTuple):
    sample_weights: Array  # Without the class weights, which would distort the probabilities.
    seed: int


def fit_one_vs_one(
    rows: KernelRows, labels: Array, weights: Array, settings: DualSettings, calibration: Calibration | None
) -> Machines:
    """Pose a problem for each pair of classes, plan the routes, solve, and gather the answers."""
    training = Variables.of(rows, labels, weights)
    merged = training.merged(weights)[None]
    no_values = np.zeros(merged.shape, bool)
    Cs = np.array([settings.C])
    task = Task(training.examples, training.bounds, merged, Cs, no_values, settings.nu or 0.0, n_certified=1)
    task = with_folds(task, rows, calibration.seed) if calibration else task
    largest_term = settings.C * merged.max() * float(rows.diagonal.max())
    plan = planning.plan_dual(DualShape(np.diff(training.bounds), rows.traits, largest_term), settings)

    answers = Answers.blank(task, n_betas=1, n_values=2 if calibration else 0)
    solver = PairSolver(rows, task, settings, plan, answers, _reporter(answers.figures[..., 0].size))
    routes = solver.solve()

    beta = answers.beta[0, 0]
    figures = answers.figures[0, 0]
    machines = gather(training, weights, beta, figures, settings.C, routes)
    if isinstance(rows, MeasuredRows) and rows.kernel.is_linear:
        coef, offsets = _linear_functions(rows, training, beta, solver.coefs)
        machines = machines._replace(coef=coef, intercepts=machines.intercepts + offsets)
    if calibration:
        sample_weights = training.merged(calibration.sample_weights)
        machines = machines._replace(sigmoids=fit_sigmoids(training.bounds, answers.values[:, 0], sample_weights))
    return machines


def _reporter(total: int) -> Callable[[int], None]:
    counts: list[int] = []  # Any thread may append.

    def report(count: int) -> None:
        counts.append(count)
        progress.report("Fitting", done=sum(counts), total=total)

    return report


def gather(
    training: Variables,
    weights: Array,
    beta: Array,
    figures: Array,
    C: float,
    routes: Counter[Routes],
) -> Machines:
    """From the variables' `beta` and the machines' `figures`, as in `Answers`, to the rows' own coefficients."""
    kept = np.flatnonzero(np.take(beta.any(axis=0), training.variable_of))
    kept = kept[np.argsort(training.labels[training.weighted[kept]].astype(np.uint16), kind="stable")]
    support = training.weighted[kept]
    variables = training.variable_of[kept]
    dual_coef = beta.take(variables, axis=1)
    # Equal rows share their variable's β in proportion to their weights, and reach their own bounds exactly.
    totals = training.merged(weights)[variables]
    if len(shared := np.flatnonzero(weights[support] != totals)):
        whole = dual_coef[:, shared]
        per_weight = np.where(np.abs(whole) == C * totals[shared], np.copysign(C, whole), whole / totals[shared])
        dual_coef[:, shared] = per_weight * weights[support[shared]]
    primal = figures[:, PRIMAL].sum()
    dual = figures[:, DUAL].sum()
    certificate = Certificate(
        float(primal), float(dual), float(figures[:, GAP].max()), bool(figures[:, CONVERGED].all())
    )
    return Machines(
        support,
        np.bincount(training.labels[support], minlength=len(training.bounds) - 1),
        dual_coef,
        figures[:, INTERCEPT].copy(),
        figures[:, NORM].copy(),
        figures[:, N_ITER].astype(np.intp),
        certificate,
        routes,
    )


def _linear_functions(
    rows: MeasuredRows, training: Variables, beta: Array, known: dict[int, Array]
) -> tuple[Matrix, Array]:
    """Each pair's w, and what to add to its intercept. `known` has those that were found directly."""
    n_classes = len(training.bounds) - 1
    n_pairs = n_classes * (n_classes - 1) // 2
    lines, variables = beta.nonzero()
    pairs = pairwise.pairs_of_class(n_classes)[0][training.labels[training.examples[variables]], lines]
    weights = np.where(np.isin(pairs, list(known)), 0.0, beta[lines, variables])
    support, columns = np.unique(variables, return_inverse=True)
    by_pair = sp.csr_array((weights, (pairs, columns)), (n_pairs, len(support)))
    return rows.linear_functions(training.examples[support], by_pair, known)
