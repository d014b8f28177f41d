"""Sequential minimal optimisation (Platt, 1998), with the second-order choice of pairs of Fan, Chen and Lin (2005).

A step raises β[i] and lowers β[j] by the same amount δ, which keeps their sum. The objective gains

    δ slope - δ² curvature / 2,  where slope = g[i] - g[j] and curvature = K[i, i] + K[j, j] - 2 K[i, j].

The best δ is slope / curvature, or less if a bound is in the way, and it gains slope² / 2 curvature. So i is the
variable with the largest gradient that can rise, and j is the one that can fall with the largest such gain.
Every gradient then moves by δ (K[j] - K[i]).
"""

from typing import NamedTuple, Protocol

import numpy as np

from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import compiled_without_allocation as compiled
from separatrix._runtime.compile import inlined
from separatrix._runtime.parallel import check_cancelled
from separatrix._runtime.simd import (
    WIDE_BYTES,
    Lanes,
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
from separatrix._solvers.dual.qp import BETA, DIAGONAL, KKT, LANDING_SLACK, LOWER, QP, UPPER

_VALUES_PER_CALL = 5e7  # Short enough for Ctrl-C.

INNER_SLACK = 0.9  # Of the goal of a whole problem. Its parts go this far, since the rest will undo a little.
ABSENT = np.iinfo(np.intp).min
NO_VACANCY = ABSENT


class RowSource(Protocol):
    def write_row(self, t: int, out: Array, target: int, /) -> None:
        """Compute variable t's kernel row, from `out[target]` on."""


class Stored(NamedTuple):
    """In place of a `RowSource`: only the variables whose kernel row is already stored may move."""

    @inlined
    def write_row(self, r: int, out: Array, target: int) -> None:
        pass


class KernelCache(NamedTuple):
    """Kernel rows in two parts, the second of which starts at variable `split`, a whole number of Vectors.

    `slots[part, t]` is where variable t's row would start if all of it lay with that part.
    """

    memory: Array
    slots: Array  # ABSENT for a row that is not stored.
    vacancy: Array  # Holds where the next lazily computed row goes, or NO_VACANCY if none is ever computed.
    split: int

    @staticmethod
    def empty(memory: Array, n: int, *, vacancy: int = NO_VACANCY, split: int = 0) -> "KernelCache":
        return KernelCache(memory, np.full((2, n), ABSENT), np.full(1, vacancy), split)


class SmoProgress(NamedTuple):
    n_iter: int
    drift: float  # Bounds the rounding error that the steps' running sums added to the gradient.

    def plus(self, other: "SmoProgress") -> "SmoProgress":
        return SmoProgress(self.n_iter + other.n_iter, self.drift + other.drift)


def inner_goal(goal: float, share: float, kkt: KKT) -> float:
    """For a part of a problem: a share of the violation, and at the end a little below the goal of the whole."""
    return max(INNER_SLACK * goal, share * kkt.violation)


def run_smo(qp: QP, kkt: KKT, cache: KernelCache, block: RowSource, goal: float, max_iter: int) -> SmoProgress:
    """Take steps, updating `qp`, until the violation among the movable variables is below `goal`."""
    dtype = cache.memory.dtype
    lanes = WIDE_BYTES // dtype.itemsize
    n_vectors = -(-qp.table.shape[1] // lanes)
    work = aligned_empty((2, n_vectors * lanes), dtype)
    masks = np.empty((3, n_vectors), np.int64)
    precision = float(np.finfo(dtype).epsneg)
    total = SmoProgress(0, 0.0)
    while True:
        check_cancelled()
        limit = min(int(_VALUES_PER_CALL / work.size) + 1, max_iter - total.n_iter)
        progress = SmoProgress(
            *take_steps(qp, kkt.intercepts, cache, block, work, masks, precision, float(goal), limit)
        )
        total = total.plus(progress)
        if progress.n_iter < limit or total.n_iter >= max_iter:
            return total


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
    reach = step + LANDING_SLACK * (abs(rising) + abs(falling) + step)
    return (
        step,
        upper if upper - rising <= reach else rising + step,
        lower if falling - lower <= reach else falling - step,
    )


@inlined
def fetch_row(cache: KernelCache, block: RowSource, t: int, length: int) -> None:
    """Compute variable t's kernel row, unless it is stored."""
    if at(cache.slots, t) == ABSENT:
        place = at(cache.vacancy, 0)
        block.write_row(t, cache.memory, place)
        put(cache.slots, t, place)
        put(cache.slots, cache.slots.shape[1] + t, place)
        put(cache.vacancy, 0, place + length)


@inlined
def _best(values: Lanes, starts: Lanes) -> tuple[float, int]:
    """The largest lane, and its variable's number, given where each lane's Vector started."""
    value = lane_max(values)
    number = lowest_bit(to_bits(values == value))
    return value, number + np.intp(lane(starts, number))


@compiled
def take_steps(
    qp: QP, intercepts: tuple[float, float], cache: KernelCache, block: RowSource, work: Array, masks: Array,
    precision: float, goal: float, max_iter: int,
) -> tuple[int, float]:  # fmt: skip
    """The fields of `SmoProgress`. `work` gets the gradient and the diagonal, in the precision of the kernel values."""
    table = qp.table
    K = cache.memory
    slots = cache.slots
    zero = wide(work)
    n = table.shape[1]
    length = work.shape[1]
    vectors = masks.shape[1]
    count = lanes(zero)
    cut = cache.split // count
    lazy = at(cache.vacancy, 0) != ABSENT
    lowest = splat(zero, -np.inf)
    # One bit a variable says whether it can rise, can fall, and is positive. The gradient is held
    # relative to the intercept, because the values that decide lie near it and floats are finest near 0.
    largest = 0.0
    uniform = True
    for v in range(vectors):
        rising = falling = positive = 0
        store(work, v * count, zero)
        store(work, length + v * count, zero)
        for t in range(v * count, v * count + count if v < vectors - 1 else n):
            bit = 1 << (t - v * count)
            beta = at(table, BETA * n + t)
            diagonal = at(table, DIAGONAL * n + t)
            is_positive = at(table, UPPER * n + t) > 0
            positive |= bit * is_positive
            bit *= lazy | (at(slots, t) != ABSENT)
            rising |= bit * (beta < at(table, UPPER * n + t))
            falling |= bit * (beta > at(table, LOWER * n + t))
            put(work, t, at(table, t) - (intercepts[0] if is_positive else intercepts[1]))
            put(work, length + t, diagonal)
            largest = maximum(abs(diagonal), largest)
            uniform = uniform & (diagonal == 1)
        put(masks, v, rising)
        put(masks, vectors + v, falling)
        put(masks, 2 * vectors + v, positive)

    i = j = taken = settled = flip = 0
    # If each sign keeps its own sum, the signs take turns, and `flip` says whose it is. `settled` counts the turns
    # in a row that found nothing to do.
    everyone = qp.by_sign - 1  # All bits, unless the signs take turns.
    step = travel = 0.0
    peak = zero
    while True:
        # Apply the previous step, and find the variable that most wants to rise, in the same pass.
        best = lowest
        start = zero
        for part in range(2):
            row_i = at(slots, part * n + i)
            row_j = at(slots, part * n + j)
            for v in range(cut * part, vectors if part else cut):
                t = v * count
                f = load(zero, work, t)
                if step:
                    f = fma(step, load(zero, K, row_j + t) - load(zero, K, row_i + t), f)
                    store(work, t, f)
                peak = maximum(abs(f), peak)
                better = (f > best) & from_bits(zero, at(masks, v) & (at(masks, 2 * vectors + v) ^ flip | everyone))
                best = where(better, f, best)
                start = where(better, splat(zero, t), start)
        top, i = _best(best, start)
        step = violation = 0.0
        if taken == max_iter:
            break
        for turn in range(2 * (top > -np.inf)):  # One body fetches the row of i, and then that of j.
            fetch_row(cache, block, j if turn else i, length)
            if turn:
                break
            # The partner is the one that promises the largest gain, slope² / curvature.
            own = at(work, length + i)
            best = lowest
            start = zero
            steepest = zero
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
            violation = lane_max(steepest)
            j = _best(best, start)[1]
            if not violation >= goal or not at(work, j) < top:
                violation = 0.0
                break
        flip = ~flip
        if not violation:
            settled += 1
            if settled > qp.by_sign:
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
            v = t // count
            bit = 1 << (t % count)
            beta = at(table, BETA * n + t)
            put(masks, v, at(masks, v) & ~bit | bit * (beta < at(table, UPPER * n + t)))
            put(masks, vectors + v, at(masks, vectors + v) & ~bit | bit * (beta > at(table, LOWER * n + t)))
        taken = taken + 1
        settled = 0
        travel = travel + step

    for t in range(n):
        put(table, t, at(work, t) + (intercepts[0] if at(table, UPPER * n + t) > 0 else intercepts[1]))
    # Each update rounds the gradient once, and the step and the difference of two kernel values a few times.
    return taken, precision * ((taken + 1) * lane_max(peak) + 6 * travel * largest)


def stored_product(cache: KernelCache, variables: Array, weights: Array) -> Array:
    """`weights @ K(variables, all)`, for variables whose rows are stored."""
    count = cache.slots.shape[1]
    lanes = WIDE_BYTES // cache.memory.itemsize
    out = np.zeros(-(-count // lanes) * lanes)
    add_rows(cache, variables, weights, out)
    return out[:count]


@compiled
def add_rows(cache: KernelCache, variables: Array, weights: Array, out: Array) -> None:
    like = wide(out)
    for k in range(variables.size):
        for part in range(2):
            row = at(cache.slots, part * cache.slots.shape[1] + at(variables, k))
            for t in range(cache.split * part, out.size if part else cache.split, lanes(like)):
                store(out, t, fma(at(weights, k), load(like, cache.memory, row + t), load(like, out, t)))
