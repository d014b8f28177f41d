"""One machine for each pair of classes, gathered in LIBSVM's layout."""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import LINEAR
from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._runtime import progress
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.calibration import FOLDS, calibrate
from separatrix._solvers.dual.desks import open_desks
from separatrix._solvers.dual.linear import LinearWorkshop
from separatrix._solvers.dual.problem import Settings
from separatrix._solvers.dual.workshop import Pair, Workshop

_TINY = 400  # Up to this many rows, solving to rounding error costs next to nothing.
_TALL = 1500  # Rows in a pair, beyond which the linear kernel goes to the Newton engine.


class Machines(NamedTuple):
    """Pairs run (0, 1), (0, 2), …, (1, 2), …, and a positive value favours the first class."""

    support: Array  # Grouped by class.
    n_support: Array
    dual_coef: Array  # For pair i < j, class i's β is in row j - 1 and class j's in row i.
    coef: Matrix | None  # Under the linear kernel.
    intercepts: Array
    norms: Array
    steps: Array
    sigmoids: Array  # Platt's A and B in two rows, if asked for.
    certificate: Certificate


class Machine(NamedTuple):
    examples: Array
    beta: Array
    coef: Matrix | None
    intercept: float
    norm: float
    steps: int
    sigmoid: tuple[float, ...]
    certificate: Certificate


class TrainingSet(NamedTuple):
    """The rows that carry weight. Equal rows of a class are one variable, which one of them stands for."""

    labels: Array
    weights: Array
    weighted: Array
    stand_ins: Array  # For each of `weighted`.
    classes: list[Array]  # The stand-ins of each class.
    totals: Array  # The weight that each row stands for.

    @classmethod
    def of(cls, rows: KernelRows, labels: Array, weights: Array) -> Self:
        weighted = np.flatnonzero(weights)
        distinct, positions = rows.distinct(weighted, labels)
        stand_ins, sorted_labels = distinct[positions], labels[distinct]
        classes = np.split(distinct, sorted_labels.searchsorted(range(1, sorted_labels[-1] + 1)))
        return cls(
            labels, weights, weighted, stand_ins, classes, np.bincount(stand_ins, weights[weighted], len(weights))
        )


def with_polish(settings: Settings, n_variables: int) -> Settings:
    return settings._replace(polish=n_variables <= _TINY)


def fit_one_vs_one(rows: KernelRows, training: TrainingSet, settings: Settings, seed: int | None) -> Machines:
    """With a `seed`, each pair is calibrated too."""
    sizes = sorted(map(len, training.classes))
    settings = with_polish(settings, sum(sizes))
    has_engine = isinstance(rows, BuiltInRows) and rows.kernel is LINEAR and settings.nu is None
    if not (has_engine and (sum(sizes[-2:]) > _TALL or math.inf == settings.C)):
        workshop = open_desks(rows, training.classes, training.totals, settings)
        machines = gather(_fit_pairs(workshop, settings, seed), training, settings)
        # Under a huge C, rounding error in β can be too large for it to express w, which the engine holds itself.
        if machines.certificate.converged or machines.steps.max() >= settings.most_steps or not has_engine:
            return machines
    assert isinstance(rows, BuiltInRows)
    return gather(
        _fit_pairs(LinearWorkshop(rows, training.classes, training.totals), settings, seed), training, settings
    )


def _fit_pairs(workshop: Workshop, settings: Settings, seed: int | None) -> list[Machine]:
    pairs, finished = list(itertools.combinations(range(len(workshop.classes)), 2)), itertools.count(1)
    rows = workshop.rows

    def fit_pair(pair: Pair) -> Machine:
        with workshop.pair(*pair) as problem:
            weights = workshop.weights(*pair)
            solution = workshop.solve(problem, weights, settings)
            sigmoid = () if seed is None else calibrate(workshop, problem, weights, settings, solution, seed)
        progress.report("Fitting", solution.certificate.gap, next(finished), len(pairs))
        used = solution.beta.nonzero()[0]
        examples, beta, coef, intercept = (
            problem.members.take(used),
            solution.beta.take(used),
            solution.w,
            solution.intercept,
        )
        if isinstance(rows, MeasuredRows) and rows.kernel is LINEAR:
            if coef is None:
                coef, offset = rows.linear_function(examples, beta)
                intercept += offset
            coef = sp.csr_matrix(coef[None]) if sp.issparse(rows.X) else coef
        return Machine(examples, beta, coef, intercept, solution.norm, solution.steps, sigmoid, solution.certificate)

    return workshop.map(fit_pair, pairs, solves=1 if seed is None else 1 + FOLDS)


def gather(machines: list[Machine], training: TrainingSet, settings: Settings) -> Machines:
    examples, beta, coef, intercepts, norms, steps, sigmoids, certificates = zip(*machines, strict=True)
    count, sizes = len(training.classes), [len(some) for some in examples]
    firsts, seconds = (np.repeat(side, sizes) for side in np.triu_indices(count, 1))
    stand_ins, signed = np.concatenate(examples), np.concatenate(beta)
    is_used = np.bincount(stand_ins, minlength=len(training.weights)) > 0
    column = is_used.cumsum() - 1
    merged = np.zeros((count - 1, column[-1] + 1))
    merged[np.where(signed > 0, seconds - 1, firsts), column[stand_ins]] = signed

    kept = np.flatnonzero(is_used[training.stand_ins])
    kept = kept[np.argsort(training.labels[training.weighted[kept]].astype(np.uint16), kind="stable")]
    support, stand_ins = training.weighted[kept], training.stand_ins[kept]
    dual_coef, weights, totals = (
        merged.take(column[stand_ins], axis=1),
        training.weights[support],
        training.totals[stand_ins],
    )
    # Equal rows share their variable's β in proportion to their weights, and reach their own bounds exactly.
    shared = np.flatnonzero(weights != totals)
    shares = dual_coef[:, shared] / totals[shared]
    shares = np.where(
        np.abs(dual_coef[:, shared]) == settings.C * totals[shared], np.copysign(settings.C, shares), shares
    )
    dual_coef[:, shared] = shares * weights[shared]
    return Machines(
        support,
        np.bincount(training.labels[support], minlength=count),
        dual_coef,
        None if coef[0] is None else sp.vstack(coef, "csr") if sp.issparse(coef[0]) else np.array(coef),
        np.array(intercepts),
        np.array(norms),
        np.array(steps),
        np.array(sigmoids).T,
        Certificate.of_all(certificates),
    )
