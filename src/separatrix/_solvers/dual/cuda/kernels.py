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
from separatrix._solvers.dual.state import BETA, DIAGONAL, GRADIENT, LOWER, UPPER

THREADS = 2 if SIMULATED else 512
LARGEST_SET = 64 if SIMULATED else 4096
_EACH = LARGEST_SET // THREADS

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
def _freedom(beta: float, lower: float, upper: float, group: int) -> int:
    """Two bits, for whether a variable can rise and can fall, in the place of its group."""
    return ((beta < upper) + 2 * (beta > lower)) << 2 * group


if SIMULATED:  # The simulator has no warps.

    def _vote(votes: Any, place: int, best: Any) -> None:
        cuda.atomic.max(votes, place, best)

else:

    @cuda.jit(device=True)
    def _vote(votes: Any, place: int, best: Any) -> None:
        """Raise `votes[place]` to the largest of the block's values."""
        for shift in range(5):
            other = np.uint32(cuda.shfl_xor_sync(0xFFFFFFFF, np.int32(best), 1 << shift))
            best = other if other > best else best
        if cuda.laneid == 0:
            cuda.atomic.max(votes, place, best)


@cache
def take_steps(dtype: Any) -> Any:
    """SMO on each working set, in one precision."""
    number, precision = dtype.type, float(np.finfo(dtype).epsneg)

    @cuda.jit(**({} if SIMULATED else {"launch_bounds": THREADS}))
    def smo_on_sets(
        table: Any, spans: Any, by_class: bool, chosen: Any, squares: Any, boxes: Any, aims: Any, out: Any
    ) -> None:
        """Row p of `aims` holds the goal, the pivots and the most steps; of `out`, the changes and the steps.

        A step waits mostly for memory. So each thread asks for all its entries of a kernel row at once, and
        `boxes[p, v]` keeps a variable's β, bounds and diagonal in one cache line.
        """
        p, me, size = cuda.blockIdx.x, cuda.threadIdx.x, chosen.shape[1]
        K, box, goal, most_steps = squares[p], boxes[p], number(aims[p, 0]), int(aims[p, 3])
        f = cuda.shared.array(LARGEST_SET, number)
        freedom = cuda.shared.array(LARGEST_SET, np.uint8)
        votes = cuda.shared.array(5, np.uint32)  # For i and j in even steps and in odd, and if the goal is missed.
        news = cuda.shared.array(1, number)  # The last step.
        diagonal, row_i, row_j = (
            cuda.local.array(_EACH, number),
            cuda.local.array(_EACH, number),
            cuda.local.array(_EACH, number),
        )
        for e in range(_EACH):
            v = me + e * THREADS
            t = chosen[p, v] if v < size else -1
            f[v], freedom[v], diagonal[e], row_i[e], row_j[e] = 0, 0, 0, 0, 0
            if t >= 0:
                negative, beta, lower, upper = t >= spans[p, 1], table[BETA, t], table[LOWER, t], table[UPPER, t]
                f[v], diagonal[e] = table[GRADIENT, t] - aims[p, 2 if negative else 1], table[DIAGONAL, t]
                box[v, 0], box[v, 1], box[v, 2], box[v, 3] = beta, lower, upper, diagonal[e]
                freedom[v] = _freedom(beta, lower, upper, negative and by_class)
        for v in range(me, 5, THREADS):
            votes[v] = 0
        cuda.syncthreads()
        taken, settled, group, turn, step, last = 0, 0, 0, 0, number(0), size - 1
        while taken < most_steps and settled <= by_class:
            best, can_rise, can_fall = np.uint32(0), 1 << 2 * group, 2 << 2 * group
            for e in range(_EACH):
                v = me + e * THREADS
                f[v] = moved = f[v] + step * (row_j[e] - row_i[e])
                rank = _ranked(moved, v)
                best = rank if freedom[v] & can_rise and rank > best else best
            _vote(votes, turn, best)
            cuda.syncthreads()
            i = int(votes[turn]) & (LARGEST_SET - 1)
            for e in range(_EACH):
                row_i[e] = K[i, np.uint32((me + e * THREADS) & last)]
            top, own = f[i] if votes[turn] else number(-math.inf), number(box[i, 3])
            flattest, best, is_missed = number(2 * precision) * abs(own) + number(1e-30), np.uint32(0), False
            for e in range(_EACH):
                v = me + e * THREADS
                slope, curvature = top - f[v], (own + diagonal[e]) * number(0.5) - row_i[e]
                is_able = (freedom[v] & can_fall != 0) & (slope > 0)
                rank = _ranked(slope * slope / (curvature if curvature > flattest else flattest), v)
                best, is_missed = rank if is_able and rank > best else best, is_missed | (is_able & (slope >= goal))
            if is_missed:
                votes[4] = 1
            _vote(votes, turn + 1, best)
            cuda.syncthreads()
            j = int(votes[turn + 1]) & (LARGEST_SET - 1)
            for e in range(_EACH):
                row_j[e] = K[j, np.uint32((me + e * THREADS) & last)]
            if me == 0:
                news[0] = 0
                if votes[4]:
                    bounds = box[i, 1], box[i, 2], box[j, 1], box[j, 2]
                    news[0], rising, falling = _step(
                        float(top - f[j]), float(K[i, j]), (float(own) + box[j, 3]) / 2, precision,
                        box[i, 0], bounds[1], box[j, 0], bounds[2],
                    )  # fmt: skip
                    box[i, 0], box[j, 0] = rising, falling
                    freedom[i] = _freedom(rising, bounds[0], bounds[1], group)
                    freedom[j] = _freedom(falling, bounds[2], bounds[3], group)
                votes[2 - turn], votes[3 - turn], votes[4] = 0, 0, 0
            cuda.syncthreads()
            step, turn, group = news[0], 2 - turn, (1 - group) * by_class
            taken, settled = taken + (step != 0), 0 if step != 0 else settled + 1
        for place in range(me, size, THREADS):
            variable, change = chosen[p, place], 0.0
            if variable >= 0:
                change = box[place, 0] - table[BETA, variable]
                table[BETA, variable] = box[place, 0]
            out[p, place] = change
        if me == 0:
            out[p, size] = taken

    return smo_on_sets
