"""SMO on a GPU: a block of threads for each working set, with the gradient in their registers.

A step waits for two kernel rows and three barriers, so all else is kept to few instructions on 32-bit numbers.
"""

from typing import Any

import numpy as np
from numba import cuda

from separatrix._runtime import gpu_sizes
from separatrix._runtime.cuda import device_function, kernel_family
from separatrix._runtime.cuda_memory import RUN, at, load_run
from separatrix._solvers.dual import smo
from separatrix._solvers.dual.qp import BETA, DIAGONAL, GRADIENT, LOWER, UPPER

LARGEST_SET = gpu_sizes.MAX_WORKING_SET
EACH = 8  # Variables of a thread.

_PLACE = LARGEST_SET - 1  # The bits of a vote that name a variable. The others hold a value.
_NO_VOTE = -(2**31)
_LOWEST = -1e30
_RISER, _FALLER, _MOVE = range(3)
_INNER_TOL = 0.15  # The share of the violation at which a working set is left.

_step = device_function(smo.step_between)


@cuda.jit(device=True)
def _bits(value: Any) -> Any:
    """Of a positive number, they rise as its logarithm does."""
    return np.float32(value).view(np.int32)


@cuda.jit(device=True)
def _ordered(bits: Any) -> Any:
    """Turns the bits of any float into an integer of the same order, and back."""
    return np.int32(bits ^ np.int32(bits >> 31) & 0x7FFFFFFF)


@cuda.jit(device=True)
def _load_row(squares: Any, start: int, row: Any) -> None:
    for e in range(0, EACH, RUN):
        load_run(squares, start + e, row[e:])


@cuda.jit(device=True)
def _freedom(beta: float, bound: float) -> Any:
    """A bit for whether a variable can rise, and one 16 places up for whether it can fall. Its other bound is 0."""
    return np.int32(((beta < bound) | (beta < 0)) + ((beta > bound) | (beta > 0)) * 0x10000)


@cuda.jit(device=True)
def _with_freedom(freedoms: Any, e: Any, freedom: Any) -> Any:
    return np.int32(freedoms & ~np.int32(np.int32(0x10001) << np.int32(e)) | np.int32(freedom << np.int32(e)))


@kernel_family
def take_steps(number: Any) -> Any:
    precision = float(np.finfo(number).epsneg)

    @cuda.jit(launch_bounds=LARGEST_SET // EACH)
    def smo_on_sets(
        table: Any, spans: Any, by_sign: bool, states: Any, chosen: Any, squares: Any, goals: Any, out: Any
    ) -> None:
        """Row p of `out` gets the changes, their examples, the number of steps, and the violation before them.

        `spans` has the most steps in a third column. Row p of `goals` has the violation below which there is nothing
        to do, and the least violation to aim for.
        """
        p = cuda.blockIdx.x
        size = np.int32(chosen.shape[2])
        first = np.int32(cuda.threadIdx.x * EACH)
        # The box has bounds and diagonal for now.
        K = squares[p * size * size :]
        box = out[p]
        violation = states[p, 0]
        goal = number(max(goals[p, 1], _INNER_TOL * violation))
        max_iter = np.int32(min(spans[p, 2], 4 * size) if violation >= goals[p, 0] else 0)
        betas = cuda.shared.array(LARGEST_SET, np.float64)
        votes = cuda.shared.array(3, np.int32)
        news = cuda.shared.array(2, number)  # The riser's gradient, and the step.
        f = cuda.local.array(EACH, number)
        halves = cuda.local.array(EACH, number)
        row_i = cuda.local.array(EACH, number)
        row_j = cuda.local.array(EACH, number)
        # The others wait while the signs take turns.
        freedoms = np.int32(0)
        others = np.int32(0)
        for e in range(EACH):
            t = chosen[0, p, first + e]
            f[e] = 0
            halves[e] = 0
            row_i[e] = 0
            row_j[e] = 0
            if t >= 0:
                bound = table[LOWER, t] + table[UPPER, t]
                is_negative = bound < 0
                f[e] = table[GRADIENT, t] - states[p, 1 + is_negative]
                halves[e] = table[DIAGONAL, t] / 2
                betas[first + e] = table[BETA, t]
                box[first + e] = bound
                box[size + first + e] = table[DIAGONAL, t]
                if is_negative and by_sign:
                    others = _with_freedom(others, e, _freedom(table[BETA, t], bound))
                else:
                    freedoms = _with_freedom(freedoms, e, _freedom(table[BETA, t], bound))
        votes[_RISER] = _NO_VOTE
        votes[_FALLER] = _NO_VOTE
        cuda.syncthreads()

        taken = np.int32(0)
        settled = np.int32(0)
        step = number(0)
        while taken < max_iter and settled <= by_sign:
            best = number(_LOWEST)
            mine = np.int32(0)
            for e in range(EACH):
                f[e] += step * (row_j[e] - row_i[e])
                is_better = (np.int32(freedoms & 1 << e) != 0) & (f[e] > best)
                best = f[e] if is_better else best
                mine = np.int32(e) if is_better else mine
            cuda.atomic.max(votes, _RISER, np.int32(_ordered(_bits(best)) & ~_PLACE | first | mine))
            cuda.syncthreads()

            i = np.int32(votes[_RISER] & _PLACE)
            line = np.uint32((votes[_RISER] & _PLACE) * size)
            _load_row(K, np.uint32(line + first), row_i)
            own = at(K, np.uint32(line + i)) * number(0.5)
            is_riser = i == np.int32(first | mine)
            if is_riser:
                news[0] = best
            # The partner is chosen by a top that is a little too low, so that its true slope is positive too.
            top = number(_ordered(np.int32((votes[_RISER] & ~_PLACE) - 1)).view(np.float32))
            flattest = number(4 * precision) * abs(own) + number(1e-30)
            steepest = number(0)
            vote = np.int32(_NO_VOTE)
            for e in range(EACH):
                slope = top - f[e] if np.int32(freedoms & 0x10000 << e) else number(0)
                gain = np.int32(_bits(slope) - np.int32(_bits(max(own + halves[e] - row_i[e], flattest)) >> 1))
                steepest = max(steepest, slope)
                vote = max(vote, np.int32(gain & ~_PLACE | e)) if slope > 0 else vote
            cuda.atomic.max(votes, _FALLER, np.int32(vote | first))
            is_missed = cuda.syncthreads_or(np.int32(steepest >= goal))

            j = np.int32(votes[_FALLER] & _PLACE)
            _load_row(K, np.uint32(j * size + first), row_j)
            if np.int32(j & -EACH) == first:
                slope = news[0] - f[j % EACH]
                votes[_RISER] = _NO_VOTE
                votes[_MOVE] = 0
                news[1] = 0
                if is_missed and slope > 0:
                    upper = at(box, i)
                    lower = at(box, j)
                    mean = (at(box, size + i) + at(box, size + j)) / 2
                    news[1], rising, falling = _step(
                        float(slope), float(row_i[j % EACH]), mean, precision,
                        at(betas, i), upper if upper > 0 else 0.0, at(betas, j), lower if lower < 0 else 0.0,
                    )  # fmt: skip
                    betas[i] = rising
                    betas[j] = falling
                    votes[_MOVE] = _freedom(rising, upper)
                    freedoms = _with_freedom(freedoms, j % EACH, _freedom(falling, lower))
            cuda.syncthreads()

            step = news[1]
            has_moved = votes[_MOVE] != 0
            if is_riser:
                votes[_FALLER] = _NO_VOTE
                freedoms = _with_freedom(freedoms, mine, votes[_MOVE]) if has_moved else freedoms
            taken = np.int32(taken + has_moved)
            settled = np.int32(0 if has_moved else settled + 1)
            if by_sign:
                freedoms, others = others, freedoms

        for v in range(first, first + EACH):
            variable = chosen[0, p, v]
            box[v] = 0
            box[size + v] = chosen[1, p, v]
            if variable >= 0:
                box[v] = betas[v] - table[BETA, variable]
                table[BETA, variable] = betas[v]
        box[2 * size] = taken
        box[2 * size + 1] = violation

    return smo_on_sets
