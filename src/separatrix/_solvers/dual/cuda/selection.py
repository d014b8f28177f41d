"""The GPU kernels that choose the working sets. A block's first index says which pair of classes it serves.

`table` holds the variables of all pairs side by side, and row p of `spans` says where pair p's
start and where they end.
"""

import math
from typing import Any

import numpy as np
from numba import cuda

from separatrix._runtime import gpu_sizes
from separatrix._runtime.cuda import device_function
from separatrix._solvers.dual import qp
from separatrix._solvers.dual.qp import BETA, GRADIENT, LOWER, UPPER

THREADS = gpu_sizes.SELECTION_THREADS

_intercept = device_function(qp.intercept_between)


@cuda.jit(device=True)
def _scramble(a: int, b: int) -> int:
    """Sixteen bits that look random."""
    mixed = ((a + 1) * 40503 + b * 9973) & 0xFFFFFF
    mixed = (mixed ^ (mixed >> 11)) * 0x9E3779B1 & 0xFFFFFFFF
    return (mixed ^ (mixed >> 15)) * 0x2C1B3C6D >> 16 & 0xFFFF


@cuda.jit(device=True)
def _read(table: Any, t: int) -> tuple[float, bool, bool]:
    """The gradient, and whether the variable can rise and can fall."""
    t = np.uint64(t)  # type: ignore[assignment]
    return table[GRADIENT, t], table[BETA, t] < table[UPPER, t], table[BETA, t] > table[LOWER, t]


@cuda.jit(device=True)
def _merge(found: Any) -> None:
    """Gather the threads' columns in the first.

    Each group of variables that keeps its sum has four rows: the top, minus the bottom, and the free ones' sum
    and number.
    """
    me = cuda.threadIdx.x
    half = THREADS // 2
    while half:
        cuda.syncthreads()
        for row in range(8):
            if me < half:
                a = found[row, me]
                b = found[row, me + half]
                found[row, me] = max(a, b) if row % 4 < 2 else a + b
        half //= 2
    cuda.syncthreads()


@cuda.jit
def survey(table: Any, spans: Any, by_sign: bool, parts: Any) -> None:
    """Write the extremes of one part of a pair's variables. There are at most as many parts as a block has threads."""
    p = cuda.blockIdx.x
    part = cuda.blockIdx.y
    me = cuda.threadIdx.x
    found = cuda.shared.array((8, THREADS), np.float64)
    for group in range(2):
        top = -math.inf
        minus_bottom = -math.inf
        total = 0.0
        free = 0.0
        last = spans[p, 1] if by_sign or group == 0 else 0
        for t in range(spans[p, 0] + part * THREADS + me, last, parts.shape[1] * THREADS):
            if by_sign and (table[UPPER, t] > 0) == (group == 1):
                continue
            f, can_rise, can_fall = _read(table, t)
            top = max(top, f) if can_rise else top
            minus_bottom = max(minus_bottom, -f) if can_fall else minus_bottom
            if can_rise and can_fall:
                total = total + f
                free = free + 1
        row = 4 * group
        found[row, me] = top
        found[row + 1, me] = minus_bottom
        found[row + 2, me] = total
        found[row + 3, me] = free
    _merge(found)
    for row in range(me, 8, THREADS):
        parts[p, part, row] = found[row, 0]


@cuda.jit
def choose(
    table: Any, spans: Any, by_sign: bool, parts: Any, members: Any, seed: int, states: Any, chosen: Any
) -> None:
    """Write each pair's violation and intercepts to `states`, and its working set to `chosen`.

    That has a variable for each place, or -1 for none, and then an example for each place. A place picks from its own
    sample of the variables, so nothing is sorted.
    """
    p = cuda.blockIdx.x
    me = cuda.threadIdx.x
    size = chosen.shape[2]
    start = spans[p, 0]
    stop = spans[p, 1]
    found = cuda.shared.array((8, THREADS), np.float64)
    for row in range(8):
        found[row, me] = parts[p, me, row] if me < parts.shape[1] else -math.inf if row % 4 < 2 else 0.0
    _merge(found)
    place = cuda.blockIdx.y * THREADS + me
    other = 4 if by_sign else 0
    violation = max(found[0, 0] + found[1, 0], found[other, 0] + found[other + 1, 0])
    positive_intercept = _intercept(found[0, 0], -found[1, 0], found[2, 0], found[3, 0])
    negative_intercept = _intercept(found[other, 0], -found[other + 1, 0], found[other + 2, 0], found[other + 3, 0])
    if place == 0:
        states[p, 0] = violation
        states[p, 1] = positive_intercept
        states[p, 2] = negative_intercept

    best = -math.inf
    winner = -1
    unit = 1 / (abs(violation) + 1e-300)
    for turn in range((stop - start + size - 1) // size):
        t = start + turn * size + ((place + _scramble(turn, seed)) & (size - 1))
        f, can_rise, can_fall = _read(table, min(t, stop - 1))
        is_negative = by_sign and table[UPPER, min(t, stop - 1)] <= 0
        row, residual = (other, f - negative_intercept) if is_negative else (0, f - positive_intercept)
        rise = residual if can_rise else -math.inf
        fall = -residual if can_fall else -math.inf
        rank = max(rise, fall) * unit
        luck = _scramble(t, seed) / 65536
        # As on the CPU: the extremes, then free variables, random violators, and the worst.
        if (can_rise and f == found[row, 0]) or (can_fall and -f == found[row + 1, 0]):
            rank = 8 + luck + ((rise > fall) == (place & 1))
        elif can_rise and can_fall and place % 8 < 4:
            rank = 4 + rank * luck
        elif rank > 0 and place % 8 >= 2:
            rank = 2 + luck + ((rise > fall) == (place & 1))
        if t < stop and rank > best:
            best = rank
            winner = t
    chosen[0, p, place] = winner
    chosen[1, p, place] = members[max(winner, start)]
