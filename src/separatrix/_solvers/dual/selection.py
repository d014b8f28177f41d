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
from separatrix._solvers.dual.state import BETA, LOWER, UPPER, Dual


def urges(dual: Dual, pivots: tuple[float, float]) -> Array:
    """How far each variable's gradient lies beyond its pivot, on a side to which it can move."""
    out = np.empty(dual.table.shape[1])
    _write_urges(dual, pivots, out)
    return out


@compiled_brief
def _write_urges(dual: Dual, pivots: tuple[float, float], out: Array) -> None:
    table, zero, n = dual.table, narrow(out), out.size
    for side in range(2):
        last = n if side else dual.split
        for t in range(dual.split * side, last, lanes(zero)):
            excess = load_first(zero, table, t, last - t) - pivots[side]
            beta = load_first(zero, table, BETA * n + t, last - t)
            up = where(beta < load_first(zero, table, UPPER * n + t, last - t), excess, -np.inf)
            down = where(beta > load_first(zero, table, LOWER * n + t, last - t), -excess, -np.inf)
            store_first(out, t, maximum(up, down), last - t)


def worst_violators(dual: Dual, pivots: tuple[float, float], held: Array, strata: int, least_urge: float) -> Array:
    """For each class and direction, the variable not `held` with the most urge in each of `strata` samples.

    They are nearly the worst `4 * strata`, include the very worst, and need no sort.
    """
    strata = -(-strata // 8) * 8
    out = np.empty(4 * strata, np.intp)
    return out[: _nominate(dual, pivots, held, least_urge, np.empty((4, strata)), out)]


@compiled_brief
def _nominate(dual: Dual, pivots: tuple[float, float], held: Array, least_urge: float, best: Array, out: Array) -> int:
    table, zero, n, strata, found = dual.table, narrow(best), held.size, best.shape[1], 0
    for side in range(2):
        first, last = dual.split * side, n if side else dual.split
        for s in range(0, 2 * strata, lanes(zero)):
            store(best, s, splat(zero, least_urge))
        s = 0
        for t in range(first, last, lanes(zero)):
            excess = load_first(zero, table, t, last - t) - pivots[side]
            beta = load_first(zero, table, BETA * n + t, last - t)
            vacant = load_first(zero, held, t, last - t) == 0.0
            for down in range(2):
                urge, place = -excess if down else excess, down * strata + s
                movable = beta != load_first(zero, table, (LOWER if down else UPPER) * n + t, last - t)
                better = vacant & movable & (urge > load(zero, best, place))
                store(best, place, where(better, urge, load(zero, best, place)))
                store(
                    best,
                    2 * strata + place,
                    where(better, splat(zero, t), load(zero, best, 2 * strata + place)),
                )
            s = s + lanes(zero) if s + lanes(zero) < strata else 0
        for s in range(0, 2 * strata, lanes(zero)):
            filled = to_bits(load(zero, best, s) > least_urge)
            while filled:
                t = np.intp(at(best, 2 * strata + s + lowest_bit(filled))) + lowest_bit(filled)
                put(out, found, t)
                found += at(held, t) == 0  # A free variable may have won in both directions.
                put(held, t, 1)
                filled &= filled - 1
    return found
