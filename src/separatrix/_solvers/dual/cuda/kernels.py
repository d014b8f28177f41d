"""The GPU kernels of the dual engine. One block of threads serves one pair of classes.

`table` holds the variables of all pairs side by side, and row p of `spans` says where pair p's
start, where its negative class starts, and where they end.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from separatrix._runtime.cuda import device_function
from separatrix._runtime.devices import SIMULATED
from separatrix._solvers.dual import smo, state
from separatrix._solvers.dual.state import BETA, GRADIENT, LOWER, UPPER

THREADS = 2 if SIMULATED else 512
LARGEST_SET = 64 if SIMULATED else 4096

_pivot, _step = device_function(state.pivot_between), device_function(smo.step_between)


@cuda.jit(device=True)
def _scramble(a: int, b: int) -> int:
    """Sixteen bits that look random."""
    mixed = ((a + 1) * 40503 + b * 9973) & 0xFFFFFF
    mixed = (mixed ^ (mixed >> 11)) * 0x9E3779B1 & 0xFFFFFFFF
    return (mixed ^ (mixed >> 15)) * 0x2C1B3C6D >> 16 & 0xFFFF


@cuda.jit
def choose(table: Any, spans: Any, by_class: bool, seed: int, states: Any, chosen: Any) -> None:
    """Write each pair's violation and pivots to `states`, and its working set to `chosen`, or -1 for none.

    Each place in the working set picks from its own sample of the variables, so nothing is sorted.
    """
    p, me, size = cuda.blockIdx.x, cuda.threadIdx.x, chosen.shape[1]
    start, split, stop = spans[p, 0], spans[p, 1], spans[p, 2]
    # For each group of variables that keeps its sum: the top, minus the bottom, and the free ones' sum and number.
    found = cuda.shared.array((8, THREADS), np.float64)
    for group in range(2):
        top, minus_bottom, total, free = -math.inf, -math.inf, 0.0, 0.0
        first, last = (split, stop) if group else (start, split)
        for t in range((first if by_class else start) + me, last if by_class else stop * (1 - group), THREADS):
            f, can_rise, can_fall = (
                table[GRADIENT, t],
                table[BETA, t] < table[UPPER, t],
                table[BETA, t] > table[LOWER, t],
            )
            top, minus_bottom = max(top, f) if can_rise else top, max(minus_bottom, -f) if can_fall else minus_bottom
            if can_rise and can_fall:
                total, free = total + f, free + 1
        row = 4 * group
        found[row, me], found[row + 1, me], found[row + 2, me], found[row + 3, me] = top, minus_bottom, total, free
    half = THREADS // 2
    while half:
        cuda.syncthreads()
        for row in range(8 * (me < half)):
            a, b = found[row, me], found[row, me + half]
            found[row, me] = max(a, b) if row % 4 < 2 else a + b
        half //= 2
    cuda.syncthreads()
    other = 4 if by_class else 0
    violation = max(found[0, 0] + found[1, 0], found[other, 0] + found[other + 1, 0])
    positive_pivot = _pivot(found[0, 0], -found[1, 0], found[2, 0], found[3, 0])
    negative_pivot = _pivot(found[other, 0], -found[other + 1, 0], found[other + 2, 0], found[other + 3, 0])
    if me == 0:
        states[p, 0], states[p, 1], states[p, 2] = violation, positive_pivot, negative_pivot

    for place in range(me, size, THREADS):
        best, winner = -math.inf, -1
        for turn in range((stop - start + size - 1) // size):
            t = start + turn * size + ((place + _scramble(turn, seed)) & (size - 1))
            if t >= stop:
                continue
            f, can_rise, can_fall = (
                table[GRADIENT, t],
                table[BETA, t] < table[UPPER, t],
                table[BETA, t] > table[LOWER, t],
            )
            row, excess = (0, f - positive_pivot) if t < split else (other, f - negative_pivot)
            rise, fall = excess if can_rise else -math.inf, -excess if can_fall else -math.inf
            rank, luck = max(rise, fall) / (abs(violation) + 1e-300), _scramble(t, seed) / 65536
            # As on the CPU: the extremes, then most of the free variables, random violators, and the worst.
            if (can_rise and f == found[row, 0]) or (can_fall and -f == found[row + 1, 0]):
                rank = 8 + luck + ((rise > fall) == (place & 1))
            elif can_rise and can_fall and place % 8 < 6:
                rank = 4 + luck
            elif rank > 0 and place % 8 > 0:
                rank = 2 + luck + ((rise > fall) == (place & 1))
            if rank > best:
                best, winner = rank, t
        chosen[p, place] = winner


@cuda.jit(device=True)
def _ranked(value: Any, place: int) -> Any:
    """An integer that is larger for a clearly larger value, and holds `place` in its low bits. Never zero."""
    bits = np.float32(value).view(np.uint32)
    ordered = bits ^ np.uint32(0xFFFFFFFF if bits >> 31 else 0x80000000)
    return np.uint32(ordered & np.uint32(2**32 - LARGEST_SET) | np.uint32(place))


@cuda.jit(device=True)
def _freedom(table: Any, t: int, group: int) -> int:
    """Two bits, for whether a variable can rise and can fall, in the place of its group."""
    return ((table[BETA, t] < table[UPPER, t]) + 2 * (table[BETA, t] > table[LOWER, t])) << 2 * group


@cache
def take_steps(dtype: Any) -> Any:
    """SMO on each working set, in one precision."""
    number, precision = dtype.type, float(np.finfo(dtype).epsneg)

    @cuda.jit
    def smo_on_sets(
        table: Any, spans: Any, by_class: bool, chosen: Any, squares: Any, diagonals: Any, aims: Any, out: Any
    ) -> None:
        """Row p of `aims` holds the goal, the pivots and the most steps; of `out`, the changes and the steps."""
        p, me, size = cuda.blockIdx.x, cuda.threadIdx.x, chosen.shape[1]
        K, diagonal, goal, most_steps = squares[p], diagonals[p], number(aims[p, 0]), int(aims[p, 3])
        f = cuda.shared.array(LARGEST_SET, number)
        freedom = cuda.shared.array(LARGEST_SET, np.uint8)
        votes = cuda.shared.array(4, np.uint32)  # For i, for j, whether the goal is missed, and the last j.
        news = cuda.shared.array(1, number)  # The last step.
        for v in range(me, size, THREADS):
            t, f[v], freedom[v] = chosen[p, v], 0, 0
            if t >= 0:
                negative = t >= spans[p, 1]
                f[v], out[p, v] = table[GRADIENT, t] - aims[p, 2 if negative else 1], table[BETA, t]
                freedom[v] = _freedom(table, t, negative and by_class)
        for v in range(me, 4, THREADS):
            votes[v] = 0
        cuda.syncthreads()
        i, j, taken, settled, group, step = 0, 0, 0, 0, 0, number(0)
        while taken < most_steps and settled <= by_class:
            best, row_i, row_j = np.uint32(0), K[i], K[j]
            for v in range(me, size, THREADS):
                f[v] += step * (row_j[v] - row_i[v])
                if freedom[v] & (1 << 2 * group):
                    best = max(best, _ranked(f[v], v))
            cuda.atomic.max(votes, 0, best)
            cuda.syncthreads()
            i = int(votes[0]) & (LARGEST_SET - 1)
            top, own, row_i, best = f[i] if votes[0] else number(-math.inf), diagonal[i], K[i], np.uint32(0)
            flattest = number(2 * precision) * abs(own) + number(1e-30)
            for v in range(me, size, THREADS):
                slope, curvature = top - f[v], (own + diagonal[v]) * number(0.5) - row_i[v]
                if freedom[v] & (2 << 2 * group) and slope > 0:
                    best = max(best, _ranked(slope * slope / max(curvature, flattest), v))
                    if slope >= goal:
                        votes[2] = 1
            cuda.atomic.max(votes, 1, best)
            cuda.syncthreads()
            if me == 0:
                j, news[0] = int(votes[1]) & (LARGEST_SET - 1), 0
                if votes[2]:
                    a, b = chosen[p, i], chosen[p, j]
                    news[0], table[BETA, a], table[BETA, b] = _step(
                        float(top - f[j]), float(row_i[j]), float(own + diagonal[j]) / 2, precision,
                        table[BETA, a], table[UPPER, a], table[BETA, b], table[LOWER, b],
                    )  # fmt: skip
                    freedom[i], freedom[j] = _freedom(table, a, group), _freedom(table, b, group)
                votes[0], votes[1], votes[2], votes[3] = 0, 0, 0, j
            cuda.syncthreads()
            step, j, group = news[0], int(votes[3]), (1 - group) * by_class
            taken, settled = taken + (step != 0), 0 if step != 0 else settled + 1
        for v in range(me, size, THREADS):
            out[p, v] = table[BETA, chosen[p, v]] - out[p, v] if chosen[p, v] >= 0 else 0.0
        if me == 0:
            out[p, size] = taken

    return smo_on_sets
