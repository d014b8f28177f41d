"""One machine for each pair of classes, gathered in LIBSVM's layout."""

import itertools
import math
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._runtime import progress
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.calibration import FOLDS, calibrate
from separatrix._solvers.dual.desks import open_desks
from separatrix._solvers.dual.linear import LinearWorkshop
from separatrix._solvers.dual.problem import Machine, Settings
from separatrix._solvers.dual.small_pairs import are_small, solve_small_pairs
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
        bounds = sorted_labels.searchsorted(np.arange(sorted_labels[-1] + 2)).tolist()
        classes = [distinct[first:last] for first, last in itertools.pairwise(bounds)]
        return cls(
            labels, weights, weighted, stand_ins, classes, np.bincount(stand_ins, weights[weighted], len(weights))
        )


def with_polish(settings: Settings, n_variables: int) -> Settings:
    return settings._replace(polish=n_variables <= _TINY)


def fit_one_vs_one(rows: KernelRows, training: TrainingSet, settings: Settings, seed: int | None) -> Machines:
    """With a `seed`, each pair is calibrated too."""
    sizes = sorted(map(len, training.classes))
    settings = with_polish(settings, sum(sizes))
    has_engine = isinstance(rows, BuiltInRows) and rows.kernel.is_linear and settings.nu is None
    if not (has_engine and (sum(sizes[-2:]) > _TALL or math.inf == settings.C)):
        machines = gather(_fit_by_smo(rows, training, settings, seed), training, settings)
        # Under a huge C, rounding error in β can be too large for it to express w, which the engine holds itself.
        if machines.certificate.converged or machines.steps.max() >= settings.most_steps or not has_engine:
            return machines
    assert isinstance(rows, BuiltInRows)
    workshop = LinearWorkshop(rows, training.classes, training.totals)
    return gather(_fit_pairs(workshop, _pairs_of(training), settings, seed), training, settings)


def _pairs_of(training: TrainingSet) -> list[Pair]:
    return list(itertools.combinations(range(len(training.classes)), 2))


def _fit_by_smo(rows: KernelRows, training: TrainingSet, settings: Settings, seed: int | None) -> list[Machine]:
    pairs = _pairs_of(training)
    machines: list[Any] = [None] * len(pairs)
    if seed is None and isinstance(rows, BuiltInRows) and are_small(rows, training.classes, settings):
        machines = solve_small_pairs(rows, training.classes, training.totals, pairs, settings)
        if rows.kernel.is_linear:
            machines = [machine and _with_coef(rows, machine) for machine in machines]
    if left := [place for place, machine in enumerate(machines) if machine is None]:
        workshop = open_desks(rows, training.classes, training.totals, settings)
        for place, machine in zip(left, _fit_pairs(workshop, [pairs[p] for p in left], settings, seed), strict=True):
            machines[place] = machine
    return machines


def _fit_pairs(workshop: Workshop, pairs: list[Pair], settings: Settings, seed: int | None) -> list[Machine]:
    finished = itertools.count(1)

    def fit_pair(pair: Pair) -> Machine:
        with workshop.pair(*pair) as problem:
            weights = workshop.weights(*pair)
            solution = workshop.solve(problem, weights, settings)
            sigmoid = () if seed is None else calibrate(workshop, problem, weights, settings, solution, seed)
        progress.report("Fitting", solution.certificate.gap, next(finished), len(pairs))
        used, (beta, intercept, norm, steps, proof, *_) = solution.beta.nonzero()[0], solution
        machine = Machine(
            problem.members.take(used), beta.take(used), solution.w, intercept, norm, steps, sigmoid, proof
        )
        return _with_coef(workshop.rows, machine)

    return workshop.map(fit_pair, pairs, solves=1 if seed is None else 1 + FOLDS)


def _with_coef(rows: KernelRows, machine: Machine) -> Machine:
    if not (isinstance(rows, MeasuredRows) and rows.kernel.is_linear):
        return machine
    coef, offset = rows.linear_function(machine.examples, machine.beta) if machine.coef is None else (machine.coef, 0.0)
    coef = sp.csr_matrix(coef[None]) if sp.issparse(rows.X) else coef
    return machine._replace(coef=coef, intercept=machine.intercept + offset)


def gather(machines: list[Machine], training: TrainingSet, settings: Settings) -> Machines:
    examples, beta, coef, intercepts, norms, steps, sigmoids, certificates = zip(*machines, strict=True)
    count, sizes = len(training.classes), [len(some) for some in examples]
    firsts, seconds = (side.repeat(sizes) for side in (np.arange(count)[:, None] < np.arange(count)).nonzero())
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
    if len(shared := (weights != totals).nonzero()[0]):
        whole = dual_coef[:, shared]
        is_bound = np.abs(whole) == settings.C * totals[shared]
        shares = np.where(is_bound, np.copysign(settings.C, whole), whole / totals[shared])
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
