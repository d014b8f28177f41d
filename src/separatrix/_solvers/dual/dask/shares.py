"""What runs beside a partition. No share is altered in place, so Dask can make a lost one again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.base import single_sum
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.kernel.expansion import BuiltInExpansion, LinearExpansion
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.dual.decomposition import is_unsettled, sample_working_set
from separatrix._solvers.dual.problem import Settings, overflow, pose
from separatrix._solvers.dual.selection import urges
from separatrix._solvers.dual.state import (
    BETA,
    DIAGONAL,
    GRADIENT,
    Balance,
    Dual,
    extremes,
    objective_terms,
    rounding_squares,
)
from separatrix._solvers.dual.workshop import Pair

_FEWEST_CANDIDATES = 64


class Share(NamedTuple):
    """One partition's variables of one pair of classes."""

    rows: Array  # Positions in the partition, the positive class first.
    dual: Dual


Shares = dict[Pair, Share]


class Change(NamedTuple):
    """The variables that moved. Under the linear kernel, `vectors` is the change in w and there are no `steps`."""

    numbers: Array  # Of their rows in the whole collection.
    beta: Array
    vectors: Matrix
    steps: Array | None


class Proposal(NamedTuple):
    terms: Array  # This partition's part of `objective_terms` and of `rounding_squares`.
    is_complete: bool  # Whether it has no other variable that is likely to move.
    numbers: Array
    is_positive: Array
    table: Array
    X: Matrix


def first_shares(pairs: Sequence[Pair], kernel: Kernel, settings: Settings, part: Part) -> Shares:
    measured = BuiltInRows(part.X, kernel)
    if not (np.isfinite(measured.sizes).all() and np.isfinite(measured.diagonal).all()):
        raise overflow()
    members = {k: np.flatnonzero((part.labels == k) & (part.weights > 0)) for k in np.unique(pairs)}
    shares = {}
    for pair in pairs:
        if len(rows := np.concatenate([members[k] for k in pair])):
            split = len(members[pair[0]])
            shares[pair] = Share(rows, pose(measured.diagonal[rows], split, part.weights[rows], settings))
    return shares


def count(shares: Shares) -> dict[Pair, tuple[int, float]]:
    """The variables, and the largest kernel value of one with itself."""
    return {pair: (len(rows), float(np.abs(dual.table[DIAGONAL]).max())) for pair, (rows, dual) in shares.items()}


def follow(kernel: Kernel, values: tuple[tuple[Part, Shares], Mapping[Pair, Change]]) -> Shares:
    """The shares after the changes. The gradient is kept in double precision, so it needs no correction."""
    (part, shares), changes = values
    return {pair: _changed(part, shares[pair], changes[pair], kernel) for pair in changes.keys() & shares.keys()}


def _changed(part: Part, share: Share, change: Change, kernel: Kernel) -> Share:
    if not len(change.numbers):
        return share
    rows, table = share.rows, share.dual.table.copy()
    expansion = (
        LinearExpansion(change.vectors)
        if change.steps is None
        else BuiltInExpansion(single_sum(change.steps), change.vectors, kernel)
    )
    is_whole = len(rows) == len(part.labels)
    table[GRADIENT] -= expansion.sums(part.X)[0, rows] if is_whole else expansion.sums(part.X[rows])[0]
    places = np.empty(len(part.labels), np.intp)
    places[rows] = np.arange(len(rows))
    own = (change.numbers >= part.first_row) & (change.numbers < part.first_row + len(places))
    table[BETA, places[change.numbers[own] - part.first_row]] = change.beta[own]
    return Share(rows, share.dual._replace(table=table))


def find_extremes(shares: Shares) -> dict[Pair, tuple[float, float, float, float]]:
    return {pair: extremes(dual.table, 0, len(rows)) for pair, (rows, dual) in shares.items()}


def propose(
    requests: Mapping[Pair, tuple[Balance, float]], seed: int, values: tuple[Part, Shares]
) -> dict[Pair, Proposal]:
    """A request holds the state of the whole problem, and the fraction of the variables to offer."""
    part, shares = values
    return {pair: _proposal(part, shares[pair], *requests[pair], seed) for pair in requests.keys() & shares.keys()}


def _proposal(part: Part, share: Share, state: Balance, fraction: float, seed: int) -> Proposal:
    rows, dual = share
    size, urge = max(_FEWEST_CANDIDATES, int(fraction * len(rows) + 1)), urges(dual, state.pivots)
    chosen = np.arange(len(rows)) if fraction >= 1 else np.flatnonzero(is_unsettled(urge, state))
    is_complete = len(chosen) <= size
    if not is_complete:
        chosen = sample_working_set(dual, state, urge, size, seed)
    chosen = np.union1d(chosen, [0, len(rows) - 1])  # So that a working set has both classes.
    terms, offered = np.array([*objective_terms(dual, state.pivots), rounding_squares(dual)]), rows[chosen]
    table = dual.table[:, chosen]
    return Proposal(terms, is_complete, part.first_row + offered, chosen < dual.split, table, part.X[offered])
