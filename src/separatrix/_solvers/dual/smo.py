"""Sequential minimal optimisation, with the second-order choice of pairs of Fan, Chen and Lin (2005)."""

from typing import Any, NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import compiled_without_allocation as compiled
from separatrix._runtime.compile import inlined
from separatrix._runtime.parallel import check_cancelled
from separatrix._runtime.simd import (
    WIDE_BYTES,
    at,
    fma,
    from_bits,
    lane,
    lane_max,
    lanes,
    load,
    lowest_bit,
    maximum,
    minimum,
    put,
    splat,
    store,
    to_bits,
    where,
    wide,
)
from separatrix._solvers.dual.state import BETA, DIAGONAL, LOWER, UPPER, Dual

_VALUES_PER_CALL = 5e7  # Short enough for Ctrl-C.


class Stored(NamedTuple):
    """In place of a lazy block: only the variables whose kernel row is already stored may move."""

    @inlined
    def write_row(self, r: int, out: Array, target: int) -> None:
        pass


class KernelCache(NamedTuple):
    """Kernel rows in two parts, cut at the last whole Vector of the positive class.

    `slots[part, t]` is where variable t's row would start if all of it lay with that part.
    """

    memory: Array
    slots: Array  # ABSENT for a row that is not stored.
    vacancy: Array  # Holds where the next lazily computed row goes, or ABSENT if none is ever computed.


ABSENT = np.iinfo(np.intp).min
NO_VACANCY = np.full(1, ABSENT)


class Run(NamedTuple):
    steps: int
    drift: float  # Bounds the rounding error that the steps added to the gradient.


def run_smo(
    dual: Dual, pivots: tuple[float, float], cache: KernelCache, block: Any, goal: float, most_steps: int
) -> Run:
    """Take steps, updating `dual`, until the violation among the movable variables is below `goal`."""
    dtype = cache.memory.dtype
    lanes = WIDE_BYTES // dtype.itemsize
    vectors = -(-dual.table.shape[1] // lanes)
    work, masks = aligned_empty((2, vectors * lanes), dtype), np.empty((3, vectors), np.int64)
    precision, steps, drift = 2.0**-24 if dtype.itemsize == 4 else 2.0**-53, 0, 0.0
    while True:
        check_cancelled()
        limit = min(int(_VALUES_PER_CALL / work.size) + 1, most_steps - steps)
        taken, rounded = take_steps(dual, pivots, cache, block, work, masks, precision, goal, limit)
        steps, drift = steps + taken, drift + rounded
        if taken < limit or steps >= most_steps:
            return Run(steps, drift)


@inlined
def step_between(
    slope: float,
    shared: float,
    mean: float,
    precision: float,
    rising: float,
    upper: float,
    falling: float,
    lower: float,
) -> tuple[float, float, float]:
    """The step and the new β of two variables, given their kernel value and the mean of their own."""
    curvature = 2 * maximum(mean - shared, 2 * precision * abs(mean) + 1e-300)
    # Any multiple of the exact step below 2 still gains. Between similar rows, a longer one zigzags less.
    step = (1 + (shared / mean / 2 if 0 < shared <= mean else 0.0)) * slope / curvature
    step = minimum(minimum(step, upper - rising), falling - lower)
    # Land on a bound exactly, also from a rounding error away, since being at it is tested with ==.
    reach = step + 1e-14 * (abs(rising) + abs(falling) + step)
    return (
        step,
        upper if upper - rising <= reach else rising + step,
        lower if falling - lower <= reach else falling - step,
    )


@inlined
def _best(values: Any, starts: Any) -> tuple[Any, int]:
    """The largest lane, and its variable's number, given where each lane's Vector started."""
    value = lane_max(values)
    number = lowest_bit(to_bits(values == value))
    return value, number + np.intp(lane(starts, number))


@compiled
def take_steps(
    dual: Dual, pivots: tuple[float, float], cache: KernelCache, block: Any, work: Array, masks: Array,
    precision: float, goal: float, most_steps: int,
) -> tuple[int, float]:  # fmt: skip
    table, K, slots, zero = dual.table, cache.memory, cache.slots, wide(work)
    n, length, vectors, count = table.shape[1], work.shape[1], masks.shape[1], lanes(zero)
    cut, lazy, lowest = dual.split // count, at(cache.vacancy, 0) != ABSENT, splat(zero, -np.inf)
    # One bit a variable says whether it can rise, can fall, and is positive. The gradient is held
    # relative to the pivot, because the values that decide lie near it and floats are finest near 0.
    largest, uniform = 0.0, True
    for v in range(vectors):
        rising = falling = positive = 0
        store(work, v * count, zero)
        store(work, length + v * count, zero)
        for t in range(v * count, v * count + count if v < vectors - 1 else n):
            bit, beta, diagonal = 1 << (t - v * count), at(table, BETA * n + t), at(table, DIAGONAL * n + t)
            positive |= bit * (t < dual.split)
            bit *= lazy | (at(slots, t) != ABSENT)
            rising |= bit * (beta < at(table, UPPER * n + t))
            falling |= bit * (beta > at(table, LOWER * n + t))
            put(work, t, at(table, t) - (pivots[0] if t < dual.split else pivots[1]))
            put(work, length + t, diagonal)
            largest, uniform = maximum(abs(diagonal), largest), uniform & (diagonal == 1)
        put(masks, v, rising)
        put(masks, vectors + v, falling)
        put(masks, 2 * vectors + v, positive)

    i = j = taken = settled = flip = 0
    everyone = dual.by_class - 1  # All bits, unless the classes take turns.
    step = travel = 0.0
    peak = zero
    while True:
        # Apply the previous step, and find the variable that most wants to rise, in the same pass.
        best, start = lowest, zero
        for part in range(2):
            row_i, row_j = at(slots, part * n + i), at(slots, part * n + j)
            for v in range(cut * part, vectors if part else cut):
                t = v * count
                f = load(zero, work, t)
                if step:
                    f = fma(step, load(zero, K, row_j + t) - load(zero, K, row_i + t), f)
                    store(work, t, f)
                peak = maximum(abs(f), peak)
                better = (f > best) & from_bits(zero, at(masks, v) & (at(masks, 2 * vectors + v) ^ flip | everyone))
                best, start = where(better, f, best), where(better, splat(zero, t), start)
        top, i = _best(best, start)
        step = violation = 0.0
        if taken == most_steps:
            break
        for turn in range(2 * (top > -np.inf)):  # One body fetches the row of i, and then that of j.
            wanted = j if turn else i
            if at(slots, wanted) == ABSENT:
                block.write_row(wanted, K, at(cache.vacancy, 0))
                put(slots, wanted, at(cache.vacancy, 0))
                put(slots, n + wanted, at(cache.vacancy, 0))
                put(cache.vacancy, 0, at(cache.vacancy, 0) + length)
            if turn:
                break
            # The partner is the one that promises the largest gain, slope² / curvature.
            own = at(work, length + i)
            best, start, steepest = lowest, zero, zero
            flattest = splat(zero, 2 * precision * abs(own) + 1e-30)
            for part in range(2):
                row_i = at(slots, part * n + i)
                for v in range(cut * part, vectors if part else cut):
                    t = v * count
                    able = at(masks, vectors + v) & (at(masks, 2 * vectors + v) ^ flip | everyone)
                    slope = where(from_bits(zero, able), maximum(top - load(zero, work, t), zero), zero)
                    mean = splat(zero, 1) if uniform else (load(zero, work, length + t) + own) * 0.5
                    gain = slope * slope / maximum(mean - load(zero, K, row_i + t), flattest)
                    steepest = maximum(slope, steepest)
                    start = where(gain > best, splat(zero, t), start)
                    best = maximum(gain, best)
            violation, j = lane_max(steepest), _best(best, start)[1]
            if not violation >= goal or not at(work, j) < top:
                violation = 0.0
                break
        flip = ~flip
        if not violation:
            settled += 1
            if settled > dual.by_class:
                break
            continue

        shared = np.float64(at(K, at(slots, (j >= cut * count) * n + i) + j))
        mean = (np.float64(at(work, length + i)) + at(work, length + j)) / 2
        step, beta_i, beta_j = step_between(
            np.float64(top - at(work, j)), shared, mean, precision,
            at(table, BETA * n + i), at(table, UPPER * n + i), at(table, BETA * n + j), at(table, LOWER * n + j),
        )  # fmt: skip
        put(table, BETA * n + i, beta_i)
        put(table, BETA * n + j, beta_j)
        for t in (i, j):
            v, bit, beta = t // count, 1 << (t % count), at(table, BETA * n + t)
            put(masks, v, at(masks, v) & ~bit | bit * (beta < at(table, UPPER * n + t)))
            put(masks, vectors + v, at(masks, vectors + v) & ~bit | bit * (beta > at(table, LOWER * n + t)))
        taken, settled, travel = taken + 1, 0, travel + step

    for t in range(n):
        put(table, t, at(work, t) + (pivots[0] if t < dual.split else pivots[1]))
    return taken, precision * ((taken + 1) * lane_max(peak) + 6 * travel * largest)


def stored_product(cache: KernelCache, split: int, variables: Array, weights: Array) -> Array:
    """`weights @ K(variables, all)`, for variables whose rows are stored."""
    count, lanes = cache.slots.shape[1], WIDE_BYTES // cache.memory.itemsize
    out = np.zeros(-(-count // lanes) * lanes)
    add_rows(cache, split // lanes * lanes, variables, weights, out)
    return out[:count]


@compiled
def add_rows(cache: KernelCache, cut: int, variables: Array, weights: Array, out: Array) -> None:
    like = wide(out)
    for k in range(variables.size):
        for part in range(2):
            row = at(cache.slots, part * cache.slots.shape[1] + at(variables, k))
            for t in range(cut * part, out.size if part else cut, lanes(like)):
                store(out, t, fma(at(weights, k), load(like, cache.memory, row + t), load(like, out, t)))
