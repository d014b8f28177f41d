"""Many small pairs of classes. One takes less time than its calls from Python, so a compiled loop solves many.

It works in double precision, so nothing needs correcting, and leaves any pair that SMO finds hard to a workshop.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.kernel.base import pieces
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.kernel.tiles import LazyBlock, Panels
from separatrix._runtime import progress
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import compiled, inlined
from separatrix._runtime.parallel import parallel_ranges
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.problem import Machine, Settings
from separatrix._solvers.dual.smo import ABSENT, KernelCache, take_steps
from separatrix._solvers.dual.state import BETA, DIAGONAL, GRADIENT, LOWER, UPPER, Dual, balance, objective_terms
from separatrix._solvers.dual.verdict import verdict_on
from separatrix._solvers.dual.workshop import Pair

_FEWEST_PAIRS = 6
_MOST_NANOSECONDS = 2.5e5  # For one pair. Beyond this, single precision gains more than Python costs.
_STEPS_A_VARIABLE = 50
_VALUES_PER_CALL = 1e9  # At worst, and short enough for Ctrl-C.


class _Classes(NamedTuple):
    """Class k is `members[bounds[k] : bounds[k + 1]]`."""

    members: Array
    bounds: Array
    costs: Array
    diagonal: Array


class _Scratch(NamedTuple):
    memory: Array
    panels: Panels
    work: Array


class _Results(NamedTuple):
    """Pair p has the places from `starts[p]` on for its support vectors, and a line of `figures`.

    Those are whether it is solved, the intercept, ‖w‖, the steps, and the primal, dual and gap.
    """

    starts: Array
    examples: Array
    beta: Array
    figures: Array


def are_small(rows: BuiltInRows, classes: Sequence[Array], settings: Settings) -> bool:
    if rows.rare is not None or math.isinf(settings.C):
        return False
    sizes = sorted(map(len, classes))
    longest, typical = rows.padded(sum(sizes[-2:])), 2 * math.hypot(*sizes) / len(sizes) ** 0.5
    cost = typical * (typical * rows.nanoseconds / 5 + rows.width)
    fits = 16 * 8 * longest * (longest + rows.width) <= settings.cache_bytes
    are_many = len(sizes) * (len(sizes) - 1) >= 2 * _FEWEST_PAIRS
    return (are_many or settings.polish) and cost < _MOST_NANOSECONDS and fits


def solve_small_pairs(
    rows: BuiltInRows, classes: Sequence[Array], weights: Array, pairs: Sequence[Pair], settings: Settings
) -> list[Machine | None]:
    members, sizes = np.concatenate(classes), np.array([len(some) for some in classes])
    known = _Classes(members, np.append(0, sizes.cumsum()), settings.C * weights[members], rows.diagonal[members])
    numbers = np.array(pairs)
    counts, nu = sizes[numbers].sum(axis=1), float(settings.nu or 0.0)
    longest, formula, all_rows = rows.padded(int(counts.max())), rows.formula, rows.all_rows
    per_call = 1 + int(_VALUES_PER_CALL / (_STEPS_A_VARIABLE * longest**2))
    finished: list[int] = []

    def solve_range(first: int, last: int) -> list[Machine | None]:
        memory, work = aligned_empty(longest**2, np.float64), aligned_empty(2 * longest, np.float64)
        scratch, solved = _Scratch(memory, rows.empty_panels(longest), work), []
        for start, stop in pieces(first, last, per_call):
            room = counts[start:stop].sum()
            out = _Results(
                np.zeros(stop - start + 1, np.intp),
                np.empty(room, np.intp),
                np.empty(room),
                np.empty((stop - start, 7)),
            )
            limits = nu, settings.aim, settings.most_steps, rows.convex
            _solve(formula, rows.source, all_rows, known, numbers[start:stop], limits, scratch, out)
            solved += _machines(out)
            finished.append(stop - start)
            progress.report("Fitting", done=sum(finished), total=len(pairs))
        return solved

    cost = float(np.square(counts).sum()) * rows.nanoseconds / 4
    return [one for some in parallel_ranges(solve_range, len(pairs), cost, most=16) for one in some]


def _machines(out: _Results) -> list[Machine | None]:
    starts, (examples, beta) = out.starts.tolist(), out[1:3]
    return [
        Machine(examples[a:b], beta[a:b], None, intercept, norm, int(steps), (), Certificate(primal, dual, gap, True))
        if is_solved
        else None
        for a, b, is_solved, intercept, norm, steps, primal, dual, gap in zip(
            starts, starts[1:], *out.figures.T.tolist(), strict=False
        )
    ]


@compiled
def _solve(
    formula: Any, source: Any, all_rows: Any, classes: _Classes, pairs: Array, limits: tuple[float, float, int, bool],
    scratch: _Scratch, out: _Results,
) -> None:  # fmt: skip
    (nu, aim, most_steps, convex), lanes, used = limits, scratch.panels.values.shape[2], 0
    for p in range(len(pairs)):
        members, dual = _pose(classes, pairs[p, 0], pairs[p, 1], nu > 0)
        n, table, vectors = len(members), dual.table, (len(members) + lanes - 1) // lanes
        panels = Panels(scratch.panels.values[:vectors], scratch.panels.offsets)
        for v in range(vectors):
            source.pack(members, v * lanes, panels, v)
        block = LazyBlock(formula, all_rows, members, panels)
        slots, vacancy = np.empty((2, n), np.intp), np.empty(1, np.intp)
        vacancy[0] = 0
        for t in range(n):
            slots[0, t] = slots[1, t] = ABSENT
        cache = KernelCache(scratch.memory, slots, vacancy)
        if nu:
            _fill(dual, nu, block, cache, vectors * lanes)
        work, masks = scratch.work[: 2 * vectors * lanes].reshape(2, -1), np.empty((3, vectors), np.int64)
        steps, drift, taken, left = 0, 0.0, 1, min(_STEPS_A_VARIABLE * n, most_steps)
        while True:
            state = balance(dual)
            verdict = verdict_on(state, objective_terms(dual, state.pivots), np.bool_(False), convex, np.bool_(True))
            if verdict.error <= aim or not taken or steps >= left:
                break
            goal = verdict.goal(aim, dual.by_class)
            taken, rounded = take_steps(dual, state.pivots, cache, block, work, masks, 2.0**-53, goal, left - steps)
            steps, drift = steps + taken, drift + rounded
        margin, intercept, norm = verdict.scaling()
        for t in range(n):
            out.examples[used], out.beta[used] = members[t], table[BETA, t] / margin
            used += table[BETA, t] != 0
        out.starts[p + 1] = used
        is_solved = verdict.error <= aim and drift < 1e-9 * verdict.margin and math.isfinite(verdict.square)
        figures = 1.0 * is_solved, intercept, norm, 1.0 * steps, verdict.primal, verdict.dual, verdict.gap
        for place, figure in enumerate(figures):
            out.figures[p, place] = figure


@inlined
def _pose(classes: _Classes, positive: int, negative: int, by_class: bool) -> tuple[Array, Dual]:
    bounds = classes.bounds
    split = bounds[positive + 1] - bounds[positive]
    n = split + bounds[negative + 1] - bounds[negative]
    members, table = np.empty(n, np.intp), np.empty((5, n))
    for t in range(n):
        place = bounds[positive] + t if t < split else bounds[negative] + t - split
        members[t], table[DIAGONAL, t], table[BETA, t] = classes.members[place], classes.diagonal[place], 0.0
        table[GRADIENT, t] = 1.0 if t < split else -1.0
        table[UPPER, t], table[LOWER, t] = (classes.costs[place], 0.0) if t < split else (0.0, -classes.costs[place])
    return members, Dual(table, split, by_class)


@inlined
def _fill(dual: Dual, nu: float, block: LazyBlock, cache: KernelCache, length: int) -> None:
    """The ν-SVM's start: each class supplies half of Σα, from its first variables."""
    table, total = dual.table, 0.0
    for t in range(table.shape[1]):
        total += table[UPPER, t] - table[LOWER, t]
    lacking = 0.0
    for t in range(table.shape[1]):
        lacking = nu * total / 2 if t in (0, dual.split) else lacking
        if lacking > 1e-14 * total:
            cost, place = table[UPPER, t] - table[LOWER, t], cache.vacancy[0]
            alpha = cost if cost < lacking + 1e-14 * total else lacking
            table[BETA, t], lacking = alpha if t < dual.split else -alpha, lacking - alpha
            block.write_row(t, cache.memory, place)
            cache.slots[0, t], cache.slots[1, t], cache.vacancy[0] = place, place, place + length
            beta, row, gradient = table[BETA, t], cache.memory[place:], table[GRADIENT]
            for s in range(np.uint64(table.shape[1])):
                gradient[s] -= beta * row[s]
