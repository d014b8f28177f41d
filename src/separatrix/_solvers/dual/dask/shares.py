"""What runs beside a partition. No share is altered in place, so Dask can make a lost one again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.base import DOUBLE_ROUNDOFF, single_sum
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.kernel.expansion import BuiltInExpansion, LinearExpansion
from separatrix._rows.kernel.extended import ERROR_RATIO, extended_sums
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.dual.gap import objective_noise, overflow, worst_case
from separatrix._solvers.dual.pairs import pose_pair
from separatrix._solvers.dual.qp import BETA, DIAGONAL, GRADIENT, KKT, QP, TARGET, extremes, objective_sums
from separatrix._solvers.dual.selection import kkt_violations, sample_working_set, unshrunk

_FEWEST_CANDIDATES = 64
_UPDATE_ROUNDING = 2.0**-52  # Of a gradient and of its change, each time that it is updated.

Pair = tuple[int, int]


class Share(NamedTuple):
    """One partition's variables of one pair of classes."""

    rows: Array  # Positions in the partition.
    qp: QP
    errors: Array  # Bounds on those of the gradient.


Shares = dict[Pair, Share]


class Change(NamedTuple):
    """The variables that moved. The gradient falls by `steps @ K(vectors, ·)`.

    Under the linear kernel there is one step of 1, and `vectors` holds the new w, from which the gradient is made anew.
    """

    numbers: Array  # Of their rows in the whole collection.
    beta: Array
    vectors: Matrix
    steps: Array


class Recomputation(NamedTuple):
    """The whole model, from which the gradient is to be made anew in extended precision, near this `kkt`."""

    vectors: Matrix
    beta: Array
    kkt: KKT


class Proposal(NamedTuple):
    """A partition's part of `ObjectiveSums` and of `WorstCase`, and its candidates for the working set."""

    sums: tuple[float, float, float]
    doubt: tuple[float, float, float]
    objective_noise: float
    is_complete: bool  # Whether it has no other variable that is likely to move.
    numbers: Array
    table: Array
    X: Matrix


def first_shares(pairs: Sequence[Pair], kernel: Kernel, C: float, part: Part) -> Shares:
    measured = BuiltInRows(part.X, kernel)
    if not (np.isfinite(measured.sizes).all() and np.isfinite(measured.diagonal).all()):
        raise overflow()
    members = {k: np.flatnonzero((part.labels == k) & (part.weights > 0)) for k in np.unique(pairs)}
    shares = {}
    for pair in pairs:
        if len(rows := np.concatenate([members[k] for k in pair])):
            signs = np.where(part.labels[rows] == pair[0], 1.0, -1.0)
            qp = pose_pair(signs, part.weights[rows], measured.diagonal[rows], C, by_sign=False)
            shares[pair] = Share(rows, qp, np.zeros(len(rows)))
    return shares


def count(shares: Shares) -> dict[Pair, tuple[int, float]]:
    """The variables, and the largest kernel value of one with itself."""
    return {pair: (len(share.rows), float(np.abs(share.qp.table[DIAGONAL]).max())) for pair, share in shares.items()}


def follow(kernel: Kernel, values: tuple[tuple[Part, Shares], Mapping[Pair, Change | Recomputation]]) -> Shares:
    """The shares after the changes. Those of pairs that are finished are dropped."""
    (part, shares), changes = values
    followed = {}
    for pair in changes.keys() & shares.keys():
        change = changes[pair]
        if isinstance(change, Recomputation):
            followed[pair] = _recomputed(part, shares[pair], change, kernel)
        else:
            followed[pair] = _changed(part, shares[pair], change, kernel) if len(change.numbers) else shares[pair]
    return followed


def _changed(part: Part, share: Share, change: Change, kernel: Kernel) -> Share:
    rows = share.rows
    table = share.qp.table.copy()
    is_whole = len(rows) == len(part.labels)
    sums, errors = _sums_and_errors(kernel, change.vectors, change.steps, part.X if is_whole else part.X[rows])
    if is_whole:
        sums = sums[rows]
        errors = errors[rows]
    table[GRADIENT] = table[TARGET if kernel.is_linear else GRADIENT] - sums
    errors += _UPDATE_ROUNDING * np.abs(table[GRADIENT]) + (0.0 if kernel.is_linear else share.errors)
    places = np.empty(len(part.labels), np.intp)
    places[rows] = np.arange(len(rows))
    is_own = (change.numbers >= part.first_row) & (change.numbers < part.first_row + len(places))
    table[BETA, places[change.numbers[is_own] - part.first_row]] = change.beta[is_own]
    return Share(rows, QP(table, by_sign=False), errors)


def _sums_and_errors(kernel: Kernel, vectors: Matrix, weights: Array, X: Matrix) -> tuple[Array, Array]:
    if kernel.is_linear:
        sizes = LinearExpansion(np.abs(vectors)).sums(abs(X))[0]
        return LinearExpansion(vectors).sums(X)[0], sizes * (X.shape[1] + 1) * DOUBLE_ROUNDOFF
    sums, errors = BuiltInExpansion(single_sum(weights), vectors, kernel).sums_and_errors(X)
    return sums[0], errors


def _recomputed(part: Part, share: Share, model: Recomputation, kernel: Kernel) -> Share:
    table = share.qp.table.copy()
    errors = share.errors.copy()
    if len(chosen := np.flatnonzero(kkt_violations(share.qp, model.kkt) > -errors)):
        X = part.X[share.rows[chosen]]
        sums = extended_sums(kernel, model.vectors, model.beta, X, np.zeros(X.shape[1]))
        table[GRADIENT, chosen] = table[TARGET, chosen] - sums
        errors[chosen] = ERROR_RATIO * _sums_and_errors(kernel, model.vectors, model.beta, X)[1]
        errors[chosen] += _UPDATE_ROUNDING * np.abs(table[GRADIENT, chosen])
    return Share(share.rows, QP(table, by_sign=False), errors)


def find_extremes(shares: Shares) -> dict[Pair, tuple[float, float, float, float]]:
    return {pair: extremes(share.qp.table, 0.0) for pair, share in shares.items()}


def support_vectors(pair: Pair, values: tuple[Part, Shares]) -> tuple[Matrix, Array] | None:
    part, shares = values
    if pair not in shares:
        return None
    beta = shares[pair].qp.table[BETA]
    return part.X[shares[pair].rows[beta != 0]], beta[beta != 0]


def propose(requests: Mapping[Pair, tuple[KKT, float]], seed: int, values: tuple[Part, Shares]) -> dict[Pair, Proposal]:
    """A request holds the state of the whole problem, and the fraction of the variables to offer."""
    part, shares = values
    return {pair: _proposal(part, shares[pair], *requests[pair], seed) for pair in requests.keys() & shares.keys()}


def _proposal(part: Part, share: Share, kkt: KKT, fraction: float, seed: int) -> Proposal:
    rows, qp, errors = share
    size = max(_FEWEST_CANDIDATES, int(fraction * len(rows) + 1))
    violations = kkt_violations(qp, kkt)
    chosen = np.arange(len(rows)) if fraction >= 1 else unshrunk(violations, kkt)
    is_complete = len(chosen) <= size
    if not is_complete:
        chosen = sample_working_set(qp, kkt, violations, size, seed)
    sums = objective_sums(qp.table, kkt.intercepts)
    doubt = worst_case(qp.table, kkt.intercepts, errors)
    offered = part.first_row + rows[chosen], qp.table[:, chosen], part.X[rows[chosen]]
    return Proposal(sums, doubt, objective_noise(qp), is_complete, *offered)
