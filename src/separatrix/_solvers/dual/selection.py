"""Which variables to work on next."""

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief
from separatrix._runtime.simd import (
    at,
    lanes,
    load,
    load_first,
    lowest_bit,
    maximum,
    narrow,
    put,
    splat,
    store,
    store_first,
    to_bits,
    where,
)
from separatrix._solvers.dual.qp import BETA, GRADIENT, KKT, LOWER, QP, UPPER

_SHRINKING_SHARE = 0.25  # Of the violation. A variable pressed this hard against its bound is unlikely to leave it.
_FREE_SHARE = 0.7  # Of a working set, at most.
_RANDOM_SHARE = 0.95  # Of the rest of it, at most.
_FEWEST_WORST = 32  # Places that are kept for the worst violators: one Vector for each sign and direction.


def kkt_violations(qp: QP, kkt: KKT) -> Array:
    """How far each variable's gradient lies beyond the intercept, on a side to which it can move."""
    out = np.empty(qp.table.shape[1])
    _write_violations(qp.table, kkt.intercepts, out)
    return out


@compiled_brief
def _write_violations(table: Array, intercepts: tuple[float, float], out: Array) -> None:
    zero = narrow(out)
    n = out.size
    for t in range(0, n, lanes(zero)):
        beta = load_first(zero, table, BETA * n + t, n - t)
        upper = load_first(zero, table, UPPER * n + t, n - t)
        intercept = where(upper > 0.0, splat(zero, intercepts[0]), splat(zero, intercepts[1]))
        residual = load_first(zero, table, GRADIENT * n + t, n - t) - intercept
        up = where(beta < upper, residual, -np.inf)
        down = where(beta > load_first(zero, table, LOWER * n + t, n - t), -residual, -np.inf)
        store_first(out, t, maximum(up, down), n - t)


def unshrunk(violations: Array, kkt: KKT) -> Array:
    """Shrinking (Joachims, 1999): the variables that are not pressed hard against a bound."""
    return np.flatnonzero(violations > -_SHRINKING_SHARE * kkt.violation)


def sample_working_set(qp: QP, kkt: KKT, violations: Array, size: int, seed: int) -> Array:
    """Free variables, random violators, and the worst violators.

    Without the free variables, rounds undo each other. The worst violators are all alike, so that few of them
    would move, while a random sample of violators is not.
    """
    is_chosen = np.zeros(len(violations), np.int8)
    random = np.random.default_rng(seed)
    is_free = qp.is_free()
    room = size
    for is_candidate, share in (is_free, _FREE_SHARE), ((violations > 0) & ~is_free, _RANDOM_SHARE):
        candidates = np.flatnonzero(is_candidate)
        count = min(len(candidates), int(share * (room - _FEWEST_WORST)))
        is_chosen[random.choice(candidates, count, replace=False, shuffle=False)] = 1
        room -= count
    worst_violators(qp, kkt, is_chosen, room // _FEWEST_WORST * 8, -kkt.violation / 2)
    return np.flatnonzero(is_chosen.view(bool))


def worst_violators(qp: QP, kkt: KKT, is_chosen: Array, n_strata: int, least_violation: float) -> Array:
    """For each sign and direction, the worst violator not yet chosen in each of `n_strata` samples, now marked.

    They are nearly the worst `4 * n_strata`, include the very worst, and need no sort.
    """
    n_strata = -(-n_strata // 8) * 8
    out = np.empty(4 * n_strata, np.intp)
    best = np.full((2, 4 * n_strata), least_violation)
    return out[: _list_worst(qp.table, kkt.intercepts, is_chosen, least_violation, best, out)]


@compiled_brief
def _list_worst(
    table: Array, intercepts: tuple[float, float], is_chosen: Array, least_violation: float, best: Array, out: Array
) -> int:
    """The first line of `best` keeps each sample's worst violation, and the second where its Vector starts."""
    zero = narrow(best)
    n = is_chosen.size
    n_places = best.shape[1]
    n_strata = n_places // 4
    stratum = 0
    for t in range(0, n, lanes(zero)):
        gradient = load_first(zero, table, GRADIENT * n + t, n - t)
        beta = load_first(zero, table, BETA * n + t, n - t)
        lower = load_first(zero, table, LOWER * n + t, n - t)
        upper = load_first(zero, table, UPPER * n + t, n - t)
        is_open = load_first(zero, is_chosen, t, n - t) == 0.0
        for negative in range(2):
            is_candidate = is_open & ((upper <= 0.0) if negative else (upper > 0.0))
            if not to_bits(is_candidate):
                continue
            residual = gradient - intercepts[negative]
            for down in range(2):
                violation = -residual if down else residual
                place = (2 * negative + down) * n_strata + stratum
                is_worse = is_candidate & (beta != (lower if down else upper)) & (violation > load(zero, best, place))
                store(best, place, where(is_worse, violation, load(zero, best, place)))
                store(best, n_places + place, where(is_worse, splat(zero, t), load(zero, best, n_places + place)))
        stratum = stratum + lanes(zero) if stratum + lanes(zero) < n_strata else 0
    found = 0
    for place in range(0, n_places, lanes(zero)):
        filled = to_bits(load(zero, best, place) > least_violation)
        while filled:
            t = np.intp(at(best, n_places + place + lowest_bit(filled))) + lowest_bit(filled)
            put(out, found, t)
            found += at(is_chosen, t) == 0  # A free variable may have won in both directions.
            put(is_chosen, t, 1)
            filled &= filled - 1
    return found
